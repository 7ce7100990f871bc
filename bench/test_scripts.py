"""The scripts in this folder still run. Those that need outside faces are only imported."""

import importlib
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image
from skimage import data, util

import floors
import sizes

pytestmark = pytest.mark.skipif(not sizes.tiny, reason="the scripts print figures of their own")

FOLDER = Path(__file__).parent


@pytest.fixture
def script(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(FOLDER / name, run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "name", ["accuracy", "constants", "eyes", "matchers", "scoring", "strangers"]
)
def test_imports(name):
    assert importlib.import_module(name).__doc__


def test_stages(script):
    assert "intersection" in script("stages.py")


@pytest.mark.parametrize(
    ("job", "count"),
    [("train", 10), ("search", 10), ("texture", 64), ("slide", 64), ("extract", 9)],
)
def test_scale(script, job, count):
    assert script("scale.py", job, count).endswith("GB\n")


@pytest.mark.parametrize("name", ["kth_tips.py", "texture_errors.py"])
def test_textures(script, tmp_path, name):
    for material in "brick", "grass":
        (tmp_path / material).mkdir()
        patches = util.view_as_blocks(getattr(data, material)(), (64, 64)).reshape(-1, 64, 64)
        for number, patch in enumerate(patches[:42]):
            Image.fromarray(patch).save(tmp_path / material / f"{number}.png")
    assert script(name, tmp_path).startswith("84 images")


def test_every_floor_has_its_benchmark():
    for test in floors.read():
        module, _, name = test.partition("::")
        assert f"def {name.partition('[')[0]}(" in (FOLDER / f"{module}.py").read_text(), test
