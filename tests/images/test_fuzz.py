"""Whatever a file holds, a reader gives a result or one of our own errors."""

import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastgabor import FastGaborError, ImageError, load, read_image

from helpers import ROOT, save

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
