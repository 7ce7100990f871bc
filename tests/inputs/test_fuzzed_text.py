"""Whatever a text file holds, a reader gives a result or one of our own errors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgabor import InputError, read_image
from fastgabor.inputs.eye_files import EyeFile
from fastgabor.inputs.folders import find_images
from fastgabor.inputs.lists import read_list
from fastgabor.inputs.pair_files import read_pairs

pieces = st.sampled_from(
    [
        "a",
        "s1/b.pgm",
        "70",
        "116.5",
        "1e999",
        "-3",
        "1,5",
        "٣",
        "nan",
        " ",
        "\t",
        ",",
        ";",
        '"',
        "\n",
        "\r",
        "#",
        "\0",
        "\\",
        " 7 9 20 9",
    ]
)
texts = st.binary(max_size=60) | st.lists(pieces, max_size=30).map(
    lambda parts: "".join(parts).encode()
)


@settings(max_examples=400)
@given(texts)
def test_eye_files(tmp_path, content):
    (tmp_path / "eyes").write_bytes(content)
    try:
        faces = EyeFile(tmp_path / "eyes").locate(["a.png", "s1/b.pgm"])
    except InputError as error:
        assert "eyes" in str(error)
    else:
        assert all(face.eyes is None or np.shape(face.eyes) == (2, 2) for face in faces)


@settings(max_examples=200)
@given(texts)
@pytest.mark.filterwarnings("ignore:.*passed over as a title")
def test_lists(cli, content):
    with open("list", "wb") as file:
        file.write(content)
    with pytest.raises(InputError):  # No such list names an image.
        names = list(read_list("list")) or ["nothing"]
        read_image(next(find_images(name for name in names if name.strip("./\\")), "nothing"))


@settings(max_examples=200)
@given(texts)
def test_pair_files(tmp_path, content):
    (tmp_path / "pairs").write_bytes(content)
    try:
        pairs = read_pairs(tmp_path / "pairs", tmp_path, skip_missing=True)
    except InputError as error:
        assert "pairs" in str(error)
    else:
        assert pairs.rows.shape == (len(pairs.same), 2)
