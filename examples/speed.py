"""
Speed
=====

The first table of :doc:`/performance`, drawn. That page has the machine and the method.
Run this in the ``examples`` folder.
"""

from pathlib import Path

import matplotlib.pyplot as plt

page = Path("../docs/performance.md").read_text(encoding="utf-8")
table = page[page.index("| Work |") :].split("\n\n")[0].replace("*", "")
header, _, *lines = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
rows = [dict(zip(header, line, strict=True)) for line in lines]

names = [f"{row['Work']}\nagainst {row['Baseline']}" for row in rows]
ratios = [float(row["Ratio"].removesuffix("x").replace(",", "")) for row in rows]

figure, axes = plt.subplots(figsize=(8, 0.45 * len(rows) + 0.6), layout="constrained")
# Bars start at 1x, so those to the left are slower than their baselines.
bars = axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, tick_label=names)
axes.bar_label(bars, [row["Ratio"] for row in rows], padding=3)
axes.axvline(1, color="black", linewidth=1)
axes.set(xscale="log", xlim=(min(ratios) / 3, max(ratios) * 3), ylim=(len(rows) - 0.4, -0.6))
axes.set_xlabel("times as fast")
axes.xaxis.set_major_formatter("{x:g}x")
axes.tick_params(axis="y", labelsize=9, length=0)
axes.spines[["left", "top", "right"]].set_visible(False)
plt.show()
