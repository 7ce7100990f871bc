"""The less common ways of handing an image over, and what is said when one cannot be used."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

from fastgabor import ImageError, InputError, read_array, read_image
from fastgabor.images.batches import map_items
from fastgabor.images.collection import as_items, as_stack, load_colour, load_gray
from fastgabor.images.label_images import as_labels
from fastgabor.images.lazy_arrays import may_overlap
from fastgabor.images.pixels import as_numbers
from fastgabor.images.read_image import Reading

COLOUR = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)


def encoded(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def test_a_jpeg_has_the_same_grey_with_its_colours_as_alone():
    data = encoded(Image.fromarray(COLOUR), "JPEG")
    gray, colour = load_colour(data)
    np.testing.assert_array_equal(gray, read_image(data))
    np.testing.assert_array_equal(colour, Image.open(io.BytesIO(data)))


def test_an_array_keeps_its_colours_only_if_it_is_opaque():
    rgba = np.dstack([COLOUR, np.full(COLOUR.shape[:2], 255, np.uint8)])
    np.testing.assert_array_equal(load_colour(rgba)[1], COLOUR)
    rgba[0, 0, 3] = 0
    shown = load_colour(rgba)[1]
    assert shown.shape == (16, 24) and shown[0, 0] == 255


def test_a_plain_grey_array_is_measured_without_a_copy():
    gray = COLOUR[..., 0]
    assert load_gray(gray, Reading(raw=True)) is gray


def test_sources_that_cannot_be_read_say_why(tmp_path):
    file = io.BytesIO(encoded(Image.fromarray(COLOUR), "PNG"))
    picture = Image.open(file)
    file.close()
    for source, cause in (
        (file, "the file is closed"),
        (picture, "the Pillow image is closed"),
        (tmp_path, "not a regular file"),
        (b"II*\0" + struct.pack("<I", 4000), "cut off after 0 pages"),
    ):
        with pytest.raises(ImageError, match=cause):
            read_image(source)


@pytest.mark.parametrize(
    ("kinds", "wanted"), [("buifc", "numbers"), ("buif", "real numbers"), ("ui", "integers")]
)
def test_a_wrong_dtype_is_told_what_is_wanted(kinds, wanted):
    with pytest.raises(InputError, match=f"pixels must hold {wanted}, not <U1"):
        as_numbers(["a"], "pixels", kinds)


def test_a_row_of_numbers_is_no_image():
    with pytest.raises(InputError, match=r"must have shape \(H, W\)"):
        as_stack(np.zeros(5))


def test_a_stack_of_empty_images_is_refused():
    with pytest.raises(ImageError, match="image 0: an image must have 1 to"):
        map_items(lambda stack, first, place: place((), float), np.zeros((2, 0, 5)), 1)


def test_a_list_may_repeat_a_picture_that_is_on_its_first_page():
    first, second = (Image.fromarray(COLOUR[..., band]) for band in range(2))
    picture = Image.open(io.BytesIO(encoded(first, "GIF", save_all=True, append_images=[second])))
    assert as_items([picture, picture]) == [picture, picture]
    picture.seek(1)
    with pytest.raises(InputError, match="again and again"):
        as_items([picture, picture])


def test_a_palette_with_a_black_background_gives_its_indices():
    indices = np.uint8([[0, 1], [2, 2]])
    picture = Image.fromarray(indices)
    picture.putpalette([0, 0, 0, 200, 0, 0, 0, 90, 0])
    np.testing.assert_array_equal(as_labels(encoded(picture, "PNG")), indices)


def test_two_maps_of_a_file_overlap_only_where_their_bytes_do(tmp_path):
    np.zeros(20, np.uint8).tofile(tmp_path / "raw")
    one, other = (np.memmap(tmp_path / "raw", mode="r") for _ in range(2))
    assert may_overlap(one[:11], other[10:])
    assert not may_overlap(one[:10], other[10:])
    assert not may_overlap(one[10:], other[:10])


def test_a_few_narrow_pages_are_pages_and_many_may_be_rows():
    pages = np.zeros((7, 9, 3), np.uint8)
    assert read_image(tiff(pages[:6], photometric="minisblack", metadata=None)).shape == (9, 3)
    with pytest.raises(ImageError, match="may be the rows of one image"):
        read_image(tiff(pages, photometric="minisblack", metadata=None))


@pytest.mark.parametrize(("photometric", "is_masked"), [("rgb", True), ("minisblack", False)])
def test_an_untagged_fourth_band_is_opacity_only_beside_colours(photometric, is_masked):
    values = np.full((5, 6, 4), 255, np.uint8)
    values[0, 0, 3] = 0
    data = tiff(values, photometric=photometric, planarconfig="contig", byteorder="<")
    # The ExtraSamples tag, 338, becomes one that means nothing.
    data = data.replace(struct.pack("<HH", 338, 3), struct.pack("<HH", 65000, 3))
    assert np.ma.is_masked(read_array(data)) == is_masked


def test_a_description_that_cannot_be_parsed_leaves_the_pages_as_they_are():
    file = io.BytesIO()
    with tifffile.TiffWriter(file, ome=False) as writer:
        writer.write(COLOUR[..., 0], description="<?xml <OME></OME>", metadata=None)
        writer.write(COLOUR[:5, :7, 0], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(read_array(file.getvalue()), COLOUR[..., 0])
