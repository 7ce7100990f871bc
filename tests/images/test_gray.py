"""Greying and warping in the core, beside their slow twins."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from fastgabor import ImageError, align_face, to_gray
from fastgabor._runtime import native

import naive

DTYPES = ["u1", "u2", "f4", "f8", ">u2", "i4", "f2", np.dtype("f4").newbyteorder("<")]
#: The same values (n, H, W, 3), lying in memory as users' arrays do.
LAYOUTS = {
    "packed": np.ascontiguousarray,
    "from OpenCV": lambda rgb: np.ascontiguousarray(rgb[..., ::-1])[..., ::-1],
    "without alpha": lambda rgb: np.concatenate([rgb, rgb[..., :1]], -1)[..., :3],
    "from BGRA": lambda rgb: np.concatenate([rgb[..., ::-1], rgb[..., :1]], -1)[..., 2::-1],
    "from PyTorch": lambda rgb: np.moveaxis(np.moveaxis(rgb, -1, 1).copy(), 1, -1),
    "cropped": lambda rgb: np.pad(rgb, [(0, 0), (1, 1), (2, 3), (0, 0)])[:, 1:-1, 2:-3],
    "mirrored": lambda rgb: rgb[:, ::-1, ::-1].copy()[:, ::-1, ::-1],
    "Fortran": np.asfortranarray,
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_grey_matches_its_twin_however_the_colours_lie(variant, dtype, rng):
    for height, width in (1, 1), (3, 16), (2, 17), (5, 71):
        rgb = rng.uniform(0, 255, (2, height, width, 3)).astype(dtype)
        expected = to_gray(rgb)
        np.testing.assert_allclose(expected, naive.gray(rgb), rtol=3e-7)
        for name, lay_out in LAYOUTS.items():
            np.testing.assert_array_equal(to_gray(lay_out(rgb)), expected, name)
            np.testing.assert_array_equal(to_gray(lay_out(rgb[..., ::-1]), "bgr"), expected, name)


def test_every_instruction_set_gives_the_same_grey(monkeypatch, rng):
    colour, found = rng.random((9, 37, 4), np.float32), []
    for variant in native.VARIANTS.values():
        monkeypatch.setattr(native, "variant", variant)
        found.append(to_gray(colour))
    assert all(np.array_equal(one, found[0]) for one in found)


def test_grey_bytes_keep_their_values(variant):
    shades = np.arange(256, dtype=np.uint8)[None]
    np.testing.assert_array_equal(to_gray(np.dstack([shades] * 3)), shades)


@pytest.mark.parametrize(("dtype", "full"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f8", 255)])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_opacity_lies_on_white_unless_it_is_only_padding(variant, dtype, full, order, rng):
    rgba = rng.uniform(0, full, (3, 6, 37, 4)).astype(dtype)
    rgba[1, ..., 3] = 0
    rgba[2, 0, 0, 3] = 0
    expected = naive.gray(rgba, full, full)
    expected[1] = naive.gray(rgba[1])
    given = rgba if order == "rgb" else rgba[..., [2, 1, 0, 3]]
    for lay_out in np.ascontiguousarray, np.asfortranarray:
        np.testing.assert_allclose(to_gray(lay_out(given), order), expected, atol=3e-7 * full)


def test_warping_matches_scipy(variant, rng):
    for _ in range(40):
        image = rng.random(rng.integers(1, 40, 2), np.float32)
        matrix, offset = rng.normal(size=(2, 2)), rng.normal(size=2) * 10
        found = np.empty(rng.integers(1, 50, 2), np.float32)
        rows, columns = np.column_stack([matrix, offset]).tolist()
        native.core.warp(native.variant, image, rows, columns, found)
        expected = ndimage.affine_transform(
            image, matrix, offset, found.shape, order=1, mode="nearest"
        )
        np.testing.assert_allclose(found, expected, atol=3e-7)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_face_in_a_frame_is_that_in_the_frames_grey(channels, dtype, rng):
    frame = rng.uniform(0, 255, (400, 600, channels)).astype(dtype)
    frame[:250, :300] //= 200  # Around the first face, the frame's scale cannot be seen,
    frame[:250, :300, 3:] = 0  # nor that it has any opacity.
    for eyes in ((100, 80), (130, 84)), ((520, 10), (599, 40)):
        np.testing.assert_array_equal(align_face(frame, eyes), align_face(to_gray(frame), eyes))


def test_aligning_reads_only_the_pixels_near_the_face():
    frame, eyes = np.ones((2000, 2000, 3), np.float32), ((100, 80), (140, 80))
    frame[-1, -1] = np.nan
    align_face(frame, eyes)
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(align_face(frame, eyes), 1)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    frame[90, 120] = np.nan
    with pytest.raises(ImageError, match="NaN"):
        align_face(frame, eyes)
