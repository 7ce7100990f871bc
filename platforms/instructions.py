"""Counts the instructions that each engine runs with SSE2 and with NEON, under QEMU.

    python platforms/instructions.py ARM_PYTHON

ARM_PYTHON is what arm.sh leaves. The planner's costs for NEON are its timed costs for SSE2, times
the ratios that this prints. Only instructions in the core and in pyFFTW are counted.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from fastgabor import GaborBank, gabor_filter

#: Each case's engine, bank, image shape and output.
CASES = {
    "separable, face": ("separable", GaborBank.for_faces(), (88, 80), "magnitude"),
    "separable, texture": ("separable", GaborBank(3, 4), (128, 128), "complex"),
    "direct, 21 x 21": ("direct", GaborBank(1, 4, aspect=0.5, window=21), (88, 80), "magnitude"),
    "direct, 9 x 9": ("direct", GaborBank(1, 4, aspect=0.5, window=9), (128, 128), "real"),
    "fft, face": ("fft", GaborBank.for_faces(), (88, 80), "magnitude"),
    "fft, texture": ("fft", GaborBank(2, 4, aspect=0.5), (200, 200), "complex"),
}

# QEMU logs a block's instructions when it translates them, and the block's address on each run.
# A long x86 instruction has a second line, with only bytes.
_INSTRUCTION = re.compile(r"0x([0-9a-f]+): +[0-9a-f]+( [0-9a-f]{2})*  +\S")
_RUN = re.compile(r"Trace .*? \[[0-9a-f]+/([0-9a-f]+)/")


def filter_cases() -> None:
    """The job under QEMU. It marks each case in the log, and prints where the libraries lie."""
    for name, (method, bank, shape, output) in CASES.items():
        image = np.random.default_rng(0).random(shape, np.float32)
        for mark in "first call", name:  # The first call also makes tables.
            os.write(2, f"case {mark}\n".encode())
            gabor_filter(image, bank, output=output, method=method, n_jobs=1)
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "fastgabor/_core" in line or "fftw" in line:
            print("0x" + line.split()[0].replace("-", "..0x"))


def count(python: list[str], variant: str) -> Counter[str]:
    """The instructions of each case."""
    settings = os.environ | {"FASTGABOR_SIMD": variant, "OPENBLAS_NUM_THREADS": "1"}
    command = [*python, __file__]
    # Under QEMU, the libraries lie at the same addresses in every run.
    ranges = subprocess.run(command, env=settings, text=True, capture_output=True, check=True)
    settings["QEMU_DFILTER"] = ",".join(ranges.stdout.split())
    settings["QEMU_LOG"] = "in_asm,exec,nochain"
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    counts: Counter[str] = Counter()
    lengths: dict[int, int] = {}
    case = ""
    block = None
    with subprocess.Popen(command, env=settings, text=True, **pipes) as job:
        for line in job.stderr:
            if run := _RUN.match(line):
                counts[case] += lengths[int(run[1], 16)]
            elif line.startswith("case "):
                case = line.removeprefix("case ").strip()
            elif line.startswith("IN:"):
                block = None
            elif instruction := _INSTRUCTION.match(line):
                if block is None:
                    block = int(instruction[1], 16)
                    lengths[block] = 0
                lengths[block] += 1
    return counts


def compare(arm_python: str) -> None:
    sse2 = count(["qemu-x86_64", sys.executable], "baseline")
    plain = count([arm_python], "baseline")
    neon = count([arm_python], "neon")
    print(f"{'':20}{'SSE2':>12}{'16 registers':>14}{'NEON':>12}{'NEON / SSE2':>13}")
    for name in CASES:
        ratio = neon[name] / sse2[name]
        print(f"{name:20}{sse2[name]:12,}{plain[name]:14,}{neon[name]:12,}{ratio:13.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        compare(sys.argv[1])
    else:
        filter_cases()
