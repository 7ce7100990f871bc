"""From a photograph to named boxes."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data as pictures

import fastgabor as fg
from fastgabor.faces import cascades, yunet_weights
from fastgabor.faces.detection import only_face
from fastgabor.faces.eyes import Patch, darkest_spots, symmetry_roll
from fastgabor.inputs.eye_files import EyeFile

from helpers import ROOT, run_python, save

PORTRAIT = pictures.astronaut()[:256, 96:352]
EYES = np.array([[107.0, 101], [151, 103]])
# The height of the portrait's face.
FACE = 110


@pytest.fixture
def weights(data, monkeypatch):
    monkeypatch.setenv("FASTGABOR_MODELS", str(data / "models"))
    return data / "models" / yunet_weights.NAME


@pytest.fixture(params=["opencv", "yunet"])
def detector(request):
    if request.param == "yunet":
        request.getfixturevalue("weights")
    return request.param


def scene(shape, places):
    """Portraits at (x, y, the face's height) on a wall, and their eyes."""
    wall, eyes = Image.new("RGB", shape[::-1], (150, 140, 130)), []
    for x, y, height in places:
        side = round(256 * height / FACE)
        wall.paste(Image.fromarray(PORTRAIT).resize((side, side)), (x, y))
        eyes.append((EYES + 0.5) * side / 256 - 0.5 + (x, y))
    return np.asarray(wall), eyes


def error(face, eyes):
    """That of the worse eye, over the eyes' distance."""
    return np.hypot(*(face.eyes - np.array(eyes)).T).max() / np.hypot(*np.diff(eyes, axis=0)[0])


@pytest.mark.parametrize("zoom", [0.6, 1, 5])
def test_a_face_has_eyes_a_box_and_a_confidence(detector, zoom):
    image, (eyes,) = scene((int(300 * zoom),) * 2, [(0, 0, FACE * zoom)])
    (face,) = fg.find_faces(image, detector)
    x, y, width, height = face.box
    assert error(face, eyes) < 0.1 and 0.5 < face.confidence <= 1
    assert np.all((eyes > (x, y)) & (eyes < (x + width, y + height)))
    assert 0.7 < height / (FACE * zoom) < 1.3


def test_every_face_of_a_large_group_is_found(detector):
    # YuNet's tiles meet at about 1,110 and 1,365 pixels.
    places = [(50, 1040, 45), (300, 100, 300), (1060, 1070, 60), (1300, 30, 45), (1500, 700, 120)]
    image, eyes = scene((1500, 2000), places)
    faces = fg.find_faces(image, detector)
    assert len(faces) == 5 and max(map(error, faces, eyes, strict=True)) < 0.2
    large = fg.find_faces(image, detector, min_size=90)
    assert len(large) == 2 and max(map(error, large, eyes[1::3], strict=True)) < 0.2


def test_a_smaller_min_size_finds_smaller_faces(detector):
    image, (eyes,) = scene((200, 300), [(100, 50, 22)])
    (face,) = fg.find_faces(image, detector, min_size=15)
    assert error(face, eyes) < 0.25
    with pytest.raises(fg.InputError, match="min_size"):
        fg.find_faces(image, detector, min_size=0)


def test_much_the_largest_face_is_the_subject(detector):
    image, eyes = scene((480, 800), [(0, 0, 70), (300, 0, 200)])
    subject = only_face(image, detector)
    assert error(subject, eyes[1]) < 0.1
    assert subject.eyes == fg.find_faces(image, detector)[1].eyes
    with pytest.raises(fg.ImageError, match="2 faces"):
        only_face(scene((480, 900), [(0, 0, 170), (400, 0, 200)])[0], detector)
    with pytest.raises(fg.ImageError, match="no face"):
        only_face(pictures.brick(), detector)


def test_a_callable_gets_grey_and_has_a_subject_too():
    def two(image):
        assert (image.shape, image.dtype) == ((256, 256), np.float32)
        return [EYES / 2, EYES]

    assert only_face(PORTRAIT, two).eyes == EYES.tolist()
    assert fg.find_faces(PORTRAIT, two)[0].box is None


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 2), (64, 64)])
def test_tiny_and_blank_images_have_no_face(detector, shape):
    assert fg.find_faces(np.zeros(shape), detector) == []


@pytest.mark.parametrize("roll", [-40, -30, 30, 40])
def test_rolled_faces_are_found_and_named(weights, people, roll):
    strangers = [fg.Face(face, ((24, 34), (55, 34))) for face in people[0][:4, 0]]
    model = fg.LocalGaborRecognizer(detector="yunet").fit([PORTRAIT, *strangers], list("eabcd"))
    turn = cv2.getRotationMatrix2D((128, 128), roll, 1)
    (face,) = fg.find_faces(cv2.warpAffine(PORTRAIT, turn, (256, 256)), "yunet")
    assert error(face, EYES @ turn[:, :2].T + turn[:, 2]) < 0.1
    assert model.identify([face])[0].label == "e"


def test_yunet_finds_the_eyes_of_old_portraits(weights, data):
    paths = sorted((data / "scrapshots").glob("*.pgm"))[::2]
    given = EyeFile(data / "scrapshots" / "coords.txt").locate(list(map(str, paths)))
    errors = [error(only_face(face.image, "yunet"), face.eyes) for face in given]
    assert len(errors) > 80 and np.mean(np.less(errors, 0.1)) >= 0.8


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_every_form_of_a_photograph_has_the_same_faces(weights, tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", PORTRAIT)
    forms = [path, path.read_bytes(), io.BytesIO(path.read_bytes()), Image.open(path)]
    faces = [fg.find_faces(form, "yunet")[0] for form in [*forms, fg.read_array(path)]]
    assert all(face.eyes == faces[0].eyes for face in faces)
    np.testing.assert_array_equal(faces[0].image, fg.read_image(path))
    for other in PORTRAIT / 255, PORTRAIT.astype(">u2") * 257:
        assert error(fg.find_faces(other, "yunet")[0], faces[0].eyes) < 0.01
    assert fg.find_faces(faces[0].image, "yunet")[0].confidence != faces[0].confidence


@pytest.mark.parametrize("roll", [-35, 0, 20])
def test_roll_and_eyes_of_a_drawn_face(roll):
    turn, points = np.exp(1j * np.radians(roll)), np.arange(200) + 1j * np.arange(200)[:, None]
    spots = 100 + 100j + turn * np.array([-20 - 15j, 20 - 15j, -5 + 25j, 25j, 5 + 25j])
    drawn = 200 - 150 * np.exp(-(abs(points[..., None] - spots) ** 2) / 18).max(axis=2)
    patch = Patch(np.dstack([drawn.astype(np.uint8)] * 3))
    assert np.degrees(symmetry_roll(patch, 103 + 98j, 100)) == pytest.approx(roll, abs=5)
    eyes = spots[:2].view(float).reshape(2, 2)
    found = darkest_spots(patch, eyes + np.array([2, -3])).view(complex).ravel()
    # A centre lies just below its spot, and a guess that is 3.6 pixels off still has some weight.
    assert abs(found - (spots[:2] + 1.1j * turn)).max() < 1.5


def test_opencv_obeys_n_jobs_and_is_left_as_it_was(monkeypatch):
    before, seen, search = cv2.getNumThreads(), set(), cascades.search

    def spy(*arguments):
        for sweep in search(*arguments):
            seen.add(cv2.getNumThreads())
            yield sweep

    monkeypatch.setattr(cascades, "search", spy)
    fg.find_faces(PORTRAIT, n_jobs=1)
    for n_jobs, count in (1, 1), (2, 2):  # Images side by side get one thread each.
        fg.LocalGaborRecognizer(detector="opencv", n_jobs=n_jobs).describe([PORTRAIT] * count)
    assert seen == {1}
    fg.find_faces(PORTRAIT, n_jobs=3)
    assert seen == {1, 3} and cv2.getNumThreads() == before


def test_a_model_remembers_yunet_and_shows_what_it_finds(weights, cli):
    image, _ = scene((300, 600), [(0, 0, FACE), (350, 30, 60)])
    save("one.jpg", PORTRAIT), save("in/a/group.png", image), save("in/b/group.bmp", image)
    cli("enroll", "m.fgm", "Eileen", "one.jpg", "--detector", "yunet")
    cli("enroll", "m.fgm", "Eileen", "in/a/group.png", "--detect")
    assert cli.json("info", "m.fgm")["detector"] == "yunet"
    found = cli.json("identify", "m.fgm", "in", "--annotate", "out")
    assert [(one["label"], one["confidence"] > 0.8) for one in found] == [("Eileen", True)] * 4
    x, y, width, height = found[0]["box"]
    for copy in "out/a/group.png", "out/b/group.bmp.png":
        changed = (fg.read_array(copy) != image).any(axis=2)
        assert changed[y, x : x + width].all() and changed[y + height + 3 :, x : x + width].any()
        assert not changed[y + 5 : y + height - 5, x + 5 : x + width - 5].any()
    assert "--force" in cli.error("identify", "m.fgm", "in", "--annotate", "out")
    assert "replace" in cli.error("identify", "m.fgm", "in", "--annotate", "in", "--force")
    assert len(cli.json("identify", "m.fgm", "in/a", "--min-size", 90)) == 1
    assert "--detector" in cli.error("identify", "m.fgm", "in", "--detector", "other")


def run_example(name, *arguments):
    ended = run_python((ROOT / "examples" / name).read_text(), *arguments)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.splitlines()


def test_the_video_example(weights, tmp_path):
    fg.LocalGaborRecognizer(detector="yunet").fit([PORTRAIT], ["Eileen"]).save(tmp_path / "m.fgm")
    video = cv2.VideoWriter(tmp_path / "a.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
    for places in [], [(0, 0, 120)], [(30, 9, 130)], []:
        video.write(scene((480, 640), places)[0][..., ::-1].copy())
    video.release()
    lines = run_example("name_faces_in_video.py", tmp_path / "m.fgm", tmp_path / "a.avi")
    assert [line[:18] for line in lines] == ["frame 0:", "frame 1: ('Eileen'", "frame 3:"]


def test_the_cascades_load_from_a_folder_with_an_accent(tmp_path, monkeypatch):
    (expected,) = fg.find_faces(PORTRAIT, "opencv")
    folder = shutil.copytree(cv2.data.haarcascades, tmp_path / "Zoë 李")
    monkeypatch.setattr(cv2.data, "haarcascades", str(folder))
    monkeypatch.setattr(cascades, "_cascades", cascades._Cascades())
    (found,) = fg.find_faces(PORTRAIT, "opencv")
    assert found.box == expected.box
