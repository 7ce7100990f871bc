"""The manual's examples run, and its links and names are real. `make docs` runs examples/."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from skimage import data as pictures

import fastgabor
from fastgabor import generate_faces

from helpers import ROOT, save

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCKS.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_in_the_manual(page, cli, folder, people):
    shutil.copytree(folder, "faces")
    for name, place in {
        "photo": (0, 5),
        "ann1": (20, 0),
        "ann2": (20, 1),
        "stranger": (21, 0),
    }.items():
        save(f"{name}.png", people[0][place])
    for number, image in enumerate(generate_faces(40, 1, seed=11)[0]):
        save(f"strangers/{number}.png", image)
    save("portrait.jpg", pictures.astronaut())
    Path("list.txt").write_text("ann1.png\nann2.png\n")
    names = {"__name__": "manual"}
    for language, code in BLOCKS.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "fastgabor" and cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_every_public_name_loads_and_is_in_the_manual():
    manual = (ROOT / "docs/api.md").read_text()
    for name in fastgabor.__all__:
        assert getattr(fastgabor, name).__doc__ and name in manual, name
