"""Whatever a file holds, a reader gives a result or one of our own errors."""

import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgabor import FastGaborError, ImageError, InputError, load, read_image
from fastgabor.inputs.eye_files import EyeFile
from fastgabor.inputs.folders import find_images
from fastgabor.inputs.lists import read_list

from helpers import ROOT, save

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
values = st.recursive(
    st.none()
    | st.booleans()
    | st.sampled_from([-1, 0, 1, 2, 3, 8, 10**6, 10**30])
    | st.floats()
    | st.sampled_from(["", "bfld", "dcv", "fft", "<f4", "lgxp"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["real", "name"]), inner, max_size=2)
    ),
    max_leaves=4,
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
def test_lists(cli, content):
    with open("list", "wb") as file:
        file.write(content)
    with pytest.raises(InputError):  # No such list names an image.
        names = list(read_list("list")) or ["nothing"]
        read_image(next(find_images(name for name in names if name.strip("./")), ("nothing",))[0])


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif", "jpg", "gif"])
@pytest.mark.filterwarnings("ignore")
def test_images(suffix, tmp_path, rng):
    path = save(tmp_path / f"a.{suffix}", rng.integers(0, 256, (9, 9), np.uint8))
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(100):
        damaged = whole.copy()
        damaged[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert read_image(path).ndim == 2
        except ImageError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["intersection", "bfld", "dcv"])
@settings(max_examples=200)
@given(st.randoms(use_true_random=False), values)
def test_model_headers_with_valid_checksums(name, version, tmp_path, people, random, value):
    path = ROOT / f"tests/data/version1-{name}.fgm"
    if version == 2 and not (tmp_path / "2").exists():
        load(path).save(tmp_path / "2")
    whole = (path if version == 1 else tmp_path / "2").read_bytes()
    (length,) = struct.unpack_from("<Q", whole, 12)
    node = fields = json.loads(whole[24 : 24 + length])
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.85):
            break
        node = node[key]
    node[key] = value
    header = json.dumps(fields).encode()
    (tmp_path / "m").write_bytes(
        whole[:12]
        + struct.pack("<QI", len(header), zlib.crc32(header))
        + header
        + whole[24 + length :]
    )
    try:
        assert len(load(tmp_path / "m").identify(people[0][0, :1])) == 1
    except FastGaborError as error:
        assert str(error)
