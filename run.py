"""Sets up .venv, and then runs the demo or the tests, on any system.

    python run.py demo
    python run.py test [PYTEST'S OPTIONS]
    python run.py setup    # Only sets up, with the tools for development.

The environment variable VENV names another folder than .venv. An old Python must be able to read
this file in order to say that it is too old, so the file keeps to syntax that Python 3.6 has.
"""

import os
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 14)
ROOT = Path(__file__).resolve().parent
VENV = ROOT / os.environ.get("VENV", ".venv")
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
# A change to any of these needs a new install.
SOURCES = ("pyproject.toml", "setup.py", "csrc/*.*", "csrc/loops/*")


def call(*command: object) -> None:
    """Run a command in the checkout, and stop if it fails."""
    status = subprocess.call([str(word) for word in command], cwd=ROOT)
    if status:
        sys.exit(status)


def venv_works() -> bool:
    """Not if it is missing or half made, or if its Python is too old or has been removed."""
    check = f"import pip, sys; sys.exit(sys.version_info < {OLDEST})"
    try:
        return subprocess.call([str(PYTHON), "-c", check], stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def make_venv() -> None:
    if VENV.exists() and any(VENV.iterdir()) and not (VENV / "pyvenv.cfg").exists():
        sys.exit(f"{VENV} is not a virtual environment: move it away")
    call(sys.executable, "-m", "venv", "--clear", VENV)


def install(target: str, stamps: list[str]) -> None:
    """Install `target`, unless the first of its stamp files is newer than the sources."""
    if not venv_works():
        make_venv()
    changed = max(path.stat().st_mtime for pattern in SOURCES for path in ROOT.glob(pattern))
    stamp = VENV / stamps[0]
    if stamp.exists() and stamp.stat().st_mtime >= changed:
        return
    print(f"Installing fastgabor in {VENV}. This takes a few minutes.", flush=True)
    call(PYTHON, "-m", "pip", "install", "-qq", "--no-compile", "--editable", target)
    for name in stamps:
        (VENV / name).touch()


def demo() -> None:
    install(".", [".runtime"])
    call(PYTHON, "-m", "fastgabor", "demo", *sys.argv[2:])


def setup() -> None:
    install(".[dev]", [".dev", ".runtime"])


def test() -> None:
    setup()
    # Tests run side by side. BLAS's idle threads spin, and would starve the other processes.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    side_by_side = "-n", "auto", "--maxprocesses=4", "--dist=worksteal"
    call(PYTHON, "-m", "pytest", "-q", *side_by_side, *sys.argv[2:])


def main() -> None:
    if sys.version_info < OLDEST:
        needed = ".".join(map(str, OLDEST))
        found = sys.version.split()[0]
        sys.exit(f"fastgabor needs Python {needed} or later, but {sys.executable} is {found}")
    sys.stdout.reconfigure(errors="backslashreplace")  # A path may not fit the code page.
    commands = {"demo": demo, "test": test, "setup": setup}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]]()


if __name__ == "__main__":
    main()
