import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]

HAS_FFT = find_spec("pyfftw") is not None
needs_fft = pytest.mark.skipif(not HAS_FFT, reason="pyFFTW is not installed")
#: An engine that serves every bank, and that "auto" does not choose for faces.
GENERAL_ENGINE = "fft" if HAS_FFT else "direct"

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
windows_only = pytest.mark.skipif(not WINDOWS, reason="only Windows refuses or does this")
needs_fork = pytest.mark.skipif(WINDOWS, reason="Windows has no fork")
needs_workers = pytest.mark.skipif(WINDOWS, reason="jobs start no worker processes on Windows")
#: What `os.stat` says of a missing file.
NOT_FOUND = ctypes.WinError(2).strerror.rstrip(".") if WINDOWS else "No such file"
#: The signal that ends a process at once.
KILL = signal.SIGTERM if WINDOWS else signal.SIGKILL


def _can_make_links():
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to("target")
        except OSError:
            return False
    return True


HAS_LINKS = _can_make_links()
needs_links = pytest.mark.skipif(
    not HAS_LINKS, reason="symbolic links need a privilege on Windows, and Wine 8 has none"
)


def usable(*methods):
    """Those of the `methods` that can run here."""
    return [method for method in methods if method != "fft" or HAS_FFT]


def slashed(text):
    """A path, or a message about paths, with "/" between folders on any system."""
    return str(text).replace(os.sep, "/")


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def take(people, who, which):
    return people[0][who, which].reshape(-1, 88, 80), people[1][who, which].ravel()


def first(people, count, each):
    return take(people, slice(count), slice(each))


def later(people, count):
    return take(people, slice(count), slice(4, None))


def names(matches):
    return [match.label for match in matches]


def start(*arguments, **options):
    """The command line in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", "fastgabor", *map(str, arguments)], **pipes, **options
    )


def run_python(code, *arguments, timeout=120, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


class Cli:
    """The command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def _run(self, arguments):
        from fastgabor.cli.app import run

        status = run([str(argument) for argument in arguments])
        out, self.stderr = self.capsys.readouterr()
        return status, out

    def __call__(self, *arguments):
        status, out = self._run(arguments)
        assert status == 0, self.stderr
        return out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        status, _ = self._run(arguments)
        assert status != 0
        assert self.stderr.count("\n") == 1, self.stderr
        return self.stderr


def in_oval(images):
    """Faces with black corners."""
    y, x = np.ogrid[-1:1:88j, -1:1:80j]
    return images * (x**2 + y**2 < 0.9)


def in_room(images):
    """Faces in the middle of one camera's frames, with its noise."""
    rng = np.random.default_rng(0)
    room = np.kron(rng.uniform(30, 220, (12, 15)), np.ones((13, 13)))
    frames = np.repeat(room[None], len(images), axis=0)
    frames[:, 34:122, 57:137] = images
    return frames + np.random.default_rng(len(images)).normal(0, 2, frames.shape)


#: The kernels that are compiled more than once, and how often. docs/architecture.md says why.
COMPILATIONS = {
    "add_counts": 4,
    "add_sums": 2,
    "_add_to_owners": 2,
    "_add_spans": 2,
    "_codes": 2,
    "_code_slab": 4,
    "_add_segments": 2,
}


def kernels():
    """The package's kernels that have been imported, by name."""
    jit = sys.modules.get("fastgabor._runtime.jit")
    found = jit.KERNELS if jit else []
    return {one.__name__: one for one in found if one.__module__.startswith("fastgabor")}
