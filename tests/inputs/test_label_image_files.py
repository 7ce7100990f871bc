"""Images find their label images by name, and the pages of a TIFF are images of their own."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile

from fastgabor import ImageError, InputError, read_array
from fastgabor.images.collection import name_of
from fastgabor.inputs.label_image_files import find_label_images, is_label_image
from fastgabor.inputs.listing import list_inputs

from helpers import slashed

PAGES = np.arange(2 * 9 * 8, dtype=np.uint8).reshape(2, 9, 8)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(names):
    """Every file is a TIFF of two pages, whatever it is called."""
    for path in map(Path, names.split()):
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, PAGES)


def matched(inputs, folder="m", suffix="", all_pages=False):
    """For each image, its label image's name or the problem."""
    sources = list_inputs(inputs.split(), None, all_pages, False)[0]
    sources = [one for one in sources if not (suffix and is_label_image(one, suffix))]
    folder = folder and Path(folder)
    found = find_label_images(sources, inputs.split(), folder, suffix, all_pages, False)
    return [slashed(match.problem or name_of(match.labels, 0)) for match in found]


def test_an_image_in_a_folder_needs_its_whole_path_and_a_named_file_takes_the_longest_end():
    write("in/a/1.tif in/b/1.tif m/a/1.png m/1.png")
    assert matched("in") == ["m/a/1.png", "there is no label image m/b/1.*"]
    assert matched("in/a/1.tif in/b/1.tif") == ["m/a/1.png", "m/1.png"]


def test_a_match_must_be_one_to_one():
    write("a/1.tif b/1.tif c/2.tif m/1.png m/2.png m/2.tif")
    first, second, third = matched("a b c")
    assert first == second
    assert first.endswith(
        slashed(f"serve both {Path('a/1.tif').absolute()} and {Path('b/1.tif').absolute()}")
    )
    assert third == "its label image could be m/2.png or m/2.tif"


@pytest.mark.parametrize("inputs", ["in", "in/1.ome.tif"])
def test_label_images_beside_the_images(inputs):
    write("in/1.ome.tif in/1_m.png")
    assert matched(inputs, None, "_m") == [slashed(Path("in/1_m.png").absolute())]


def test_pages_take_the_suffix_before_their_number():
    write("in/s.tif in/s_m.tif")
    assert matched("in", "in", "_m", all_pages=True) == ["in/s_m.tif/0", "in/s_m.tif/1"]


@pytest.mark.parametrize(("folder", "cause"), [("gone", "takes a folder"), ("in", "folder apart")])
def test_the_folder_of_label_images_must_exist_and_be_another(folder, cause):
    write("in/1.tif")
    with pytest.raises(InputError, match=cause):
        matched("in", folder)


def test_pages_of_files_and_of_members():
    write("a.tif")
    tifffile.imwrite("one.tif", PAGES[0])
    with zipfile.ZipFile("s.zip", "w") as archive:
        archive.write("a.tif")
    *pages, lone = list_inputs(["a.tif", "s.zip", "one.tif"], None, True, False)[0]
    assert lone == "one.tif"
    assert [page.name for page in pages] == ["a.tif/0", "a.tif/1", "s.zip/a.tif/0", "s.zip/a.tif/1"]
    assert [Path(page.file).name for page in pages] == ["a.tif", "a.tif", "s.zip", "s.zip"]
    np.testing.assert_array_equal([read_array(page.fetch()) for page in pages], [*PAGES, *PAGES])


def test_a_file_whose_pages_cannot_be_listed_is_one_bad_image():
    Path("a.tif").write_text("no")
    with pytest.raises(ImageError, match=r"a\.tif: not an image"):
        list_inputs(["a.tif"], None, True, False)
    (bad,), _ = list_inputs(["a.tif"], None, True, True)
    assert bad.name == "a.tif"
    with pytest.raises(ImageError, match="not an image"):
        bad.fetch()
