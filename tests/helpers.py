import json
import subprocess
import sys
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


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
