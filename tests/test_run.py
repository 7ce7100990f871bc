"""run.py sets up an environment, whatever was there before."""

import runpy
import subprocess
import sys
import venv

import pytest

from helpers import ROOT


@pytest.fixture
def script(tmp_path, monkeypatch):
    """The script's names, for a VENV of the test's own."""
    monkeypatch.setenv("VENV", str(tmp_path / "venv"))
    return runpy.run_path(str(ROOT / "run.py"))


def test_an_old_python_gets_one_line_and_leaves_nothing(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", "demo"])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 11, 7))
        with pytest.raises(SystemExit) as stop:
            script["main"]()
    assert stop.match(r"\Afastgabor needs Python 3\.14 or later[^\n]*\Z")
    assert not script["VENV"].exists()


def test_it_asks_for_the_python_that_the_package_does(script):
    oldest = ".".join(map(str, script["OLDEST"]))
    assert f'requires-python = ">={oldest}"' in (ROOT / "pyproject.toml").read_text()


def test_a_half_made_environment_is_made_again(script):
    assert not script["venv_works"]()
    venv.create(script["VENV"], with_pip=False)
    (script["VENV"] / ".runtime").touch()
    assert not script["venv_works"]()
    script["make_venv"]()
    assert script["venv_works"]()
    assert not (script["VENV"] / ".runtime").exists()


def test_a_folder_that_is_no_environment_is_kept(script):
    script["VENV"].mkdir()
    notes = script["VENV"] / "notes.txt"
    notes.write_text("mine")
    command = [sys.executable, ROOT / "run.py", "demo"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "is not a virtual environment" in ended.stderr
    assert notes.read_text() == "mine"
