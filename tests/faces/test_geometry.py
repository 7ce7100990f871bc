"""Eyes that cannot be, and where a patch's pixels lie in its photograph."""

import numpy as np
import pytest

import fastgabor as fg
from fastgabor.faces.detector_base import Sighting, is_seen
from fastgabor.faces.eyes import Patch


@pytest.mark.parametrize(
    ("eyes", "cause"),
    [
        (((10, 20), (61, 20)), "outside"),
        (((-1, 20), (40, 20)), "outside"),
        (((10, 20), (40, 91)), "outside"),
        (((10, 20), (10.5, 20)), "must be apart"),
        (((40, 20), (10, 20)), "must be apart"),
    ],
)
def test_impossible_eyes_are_refused(eyes, cause):
    with pytest.raises(fg.ImageError, match=cause):
        fg.align_face(np.zeros((90, 60)), eyes)


def test_an_unknown_detector_is_refused():
    with pytest.raises(fg.InputError, match="detector must be"):
        fg.find_faces(np.zeros((90, 60)), "haar")


@pytest.mark.parametrize("step", [1, 1.2j, 4, 3 + 2j])
def test_a_patch_of_a_patch_shows_the_points_that_it_names(step):
    """Each pixel of the photograph holds its own position."""
    photograph = np.indices((400, 500), np.float32)[::-1].transpose(1, 2, 0).copy()
    inner = Patch(photograph).cut(300 + 250j, 1, (200, 200)).cut(310 + 240j, step, (10, 12))
    points = inner.outside(np.arange(12) + 1j * np.arange(10)[:, None])
    np.testing.assert_allclose(inner.pixels @ [1, 1j], points, atol=0.3)
    assert points.mean() == pytest.approx(310 + 240j)


def test_a_thin_patch_keeps_a_pixel():
    assert Patch(np.zeros((3, 900), np.uint8)).scaled(0.01).pixels.shape == (1, 300)


@pytest.mark.parametrize("roll", [-60, -25, 25, 60])
def test_a_rolled_face_is_cut_whole_from_a_large_image(roll):
    """The image is a ramp, so each aligned pixel shows where it came from."""
    y, x = np.indices((400, 400), np.float32)
    turn = np.exp(1j * np.radians(roll))
    points = 200 + 200j + turn * (np.arange(80) - 20 + 1j * (np.arange(88)[:, None] - 24))
    eyes = [(point.real, point.imag) for point in points[24, [20, 59]]]
    expected = points.real + 2 * points.imag
    np.testing.assert_allclose(fg.align_face(x + 2 * y, eyes), expected, atol=0.6)


def test_a_small_box_in_a_face_has_been_seen():
    face, eye = np.array([0, 0, 100, 100]), np.array([20, 20, 10, 10])
    assert is_seen(eye, [Sighting(np.zeros((2, 2)), face, 1)])
    assert is_seen(face, [Sighting(np.zeros((2, 2)), eye, 1)])
    assert not is_seen(np.array([96, 20, 10, 10]), [Sighting(np.zeros((2, 2)), face, 1)])


def test_described_crops_of_the_right_size_suit_the_papers_framing(people):
    faces = [fg.Face(image, ((20, 24), (59, 24))) for image in people[0][:2, 0]]
    model = fg.LocalGaborRecognizer(framing="paper").fit(faces, [0, 1])
    crops = fg.LocalGaborRecognizer().describe(people[0][:2, 1])
    assert model.predict(crops).tolist() == [0, 1]
