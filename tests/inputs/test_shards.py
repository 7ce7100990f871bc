"""Images in zips, tars and .npy stacks give what their unpacked files give."""

import bz2
import csv
import gc
import io
import json
import multiprocessing
import os
import pickle
import shutil
import struct
import tarfile
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from distributed import LocalCluster
from PIL import Image

from fastgabor import GaborTexture, ImageError, InputError, LocalGaborPatterns, extract_batches
from fastgabor.batch import job, process_runner
from fastgabor.batch.journal import Journal
from fastgabor.batch.survey import stamps
from fastgabor.inputs.listing import list_inputs
from fastgabor.inputs.shards import find_inputs, list_shard
from fastgabor.inputs.zip_methods import UNPACKERS

from helpers import NOT_FOUND, WINDOWS, needs_fork, slashed

SMALL = "--grid", "2x2"
KINDS = pytest.mark.parametrize("kind", ["zip", "tar"])
EVERY_KIND = pytest.mark.parametrize("kind", ["zip", "tar", "npy"])
IMAGES = np.random.default_rng(0).integers(0, 256, (24, 20, 16), np.uint8)


def png(number):
    file = io.BytesIO()
    Image.fromarray(IMAGES[number]).save(file, "png")
    return file.getvalue()


def pack(path, members, **options):
    """An archive of (name, content) pairs. Content that is a dict gives a tar header's fields."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    members = members.items() if isinstance(members, dict) else members
    if path.lower().endswith("zip"):
        with zipfile.ZipFile(path, "w", **options) as archive:
            for name, content in members:
                archive.writestr(name, content)
        return path
    with tarfile.open(path, **{"mode": "w"} | options) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            fields = content if isinstance(content, dict) else {"size": len(content)}
            for field, value in {"mtime": 1.5, **fields}.items():
                setattr(info, field, value)
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return path


def shard(kind, stem="s", numbers=range(24)):
    if kind == "npy":
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        np.save(stem, IMAGES[list(numbers)])
        return f"{stem}.npy"
    return pack(f"{stem}.{kind}", {f"{at}.png": png(n) for at, n in enumerate(numbers)})


def patch(path, place, data):
    with open(path, "r+b") as file:
        file.seek(place)
        file.write(data)


def contents(path):
    return {entry.inner: entry.fetch() for entry in list_shard(path, False)}


def index(name="f.csv"):
    with open(name, newline="", encoding="utf-8") as file:
        return [(slashed(row["path"]), row["label"]) for row in csv.DictReader(file)]


def rows_of(numbers):
    options = {"size": (88, 80), "illumination": "gamma", "counts": True}
    extractor = LocalGaborPatterns(grid=(2, 2))
    return next(extract_batches(list(IMAGES[list(numbers)]), extractor, **options))[1]


def check_rows(numbers, name="f.npy"):
    rows = zarr.open_array(name, mode="r")[:] if name.endswith("zarr") else np.load(name)
    np.testing.assert_array_equal(rows, rows_of(numbers))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("faces.zip", {}),
        ("faces.ZIP", {"compression": zipfile.ZIP_DEFLATED}),
        ("faces.zip", {"compression": zipfile.ZIP_BZIP2}),
        ("faces.zip", {"compression": zipfile.ZIP_LZMA}),
        ("faces.zip", {"compression": zipfile.ZIP_ZSTANDARD}),
        ("faces.tar", {"format": tarfile.PAX_FORMAT}),
        ("faces.TAR", {"format": tarfile.GNU_FORMAT}),
        ("faces.tar", {"format": tarfile.USTAR_FORMAT}),
    ],
)
def test_an_archive_gives_the_rows_order_and_labels_of_its_folder(cli, path, options):
    wanted = [
        "0.png",
        "ann/2.PNG",
        "ann/10.png",
        "ann/deep/1.png",
        "ann b/no suffix",
        "Jose\u0301/1.png",
    ]
    wanted.append(f"{'l' * 90}/{'o' * 50}/{'n' * 90}.png")
    members = {name: png(number) for number, name in enumerate(wanted)}
    members |= dict.fromkeys(["__MACOSX/ann/2.png", "ann/._2.png", ".git/1.png"], png(9))
    members |= dict.fromkeys(["ann/2.json", "ann/2.cls", "ann/2.txt", "README"], b"7")
    for name, content in members.items():
        Path("faces", name).parent.mkdir(parents=True, exist_ok=True)
        Path("faces", name).write_bytes(content)
    cli("extract", "faces", "-o", "loose.npy", *SMALL)
    cli("extract", pack(path, reversed(members.items()), **options), "-o", "f.npy", *SMALL)
    check_rows(range(7), "loose.npy")
    check_rows(range(7))
    assert index() == [(name.replace("faces", path), label) for name, label in index("loose.csv")]


def test_zip64_long_headers_and_a_program_before_the_zip(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    members = {"a.png": png(0), f"{'b' * 900}.png": png(1)}
    data = Path(pack("s.zip", members)).read_bytes()
    assert b"PK\x06\x06" in data and contents("s.zip") == members
    Path("s.zip").write_bytes(b"MZ a program" + data)
    assert contents("s.zip") == members
    patch("s.zip", Path("s.zip").read_bytes().rindex(b"PK\1\2") + 29, b"\x7f")
    with pytest.raises(ImageError, match="breaks off"):
        contents("s.zip")


@pytest.mark.parametrize("encoding", ["cp437", "utf-8"])
def test_zip_names_without_a_mark_and_with_backslashes(encoding):
    name = "José\\1.png".encode(encoding)
    data = Path(pack("s.zip", {"x" * len(name): b"1", "empty.png\\": b""})).read_bytes()
    Path("s.zip").write_bytes(data.replace(b"x" * len(name), name))
    assert contents("s.zip") == {"José/1.png": b"1"}


@KINDS
def test_names_never_lead_out_of_the_archive(cli, kind):
    pack(f"s.{kind}", {"../a.png": png(0), "/b.png": png(1), "./=c//1.png": png(2)})
    cli("extract", f"s.{kind}", "-o", "f.npy", *SMALL)
    assert index() == [(f"s.{kind}/=c/1.png", "'=c"), *((f"s.{kind}/{n}.png", "s") for n in "ab")]
    assert sorted(os.listdir()) == ["f.csv", "f.json", "f.npy", f"s.{kind}"]


@KINDS
def test_a_member_that_is_named_as_the_archives_own_folder_is_passed_over(kind):
    assert contents(pack(f"s.{kind}", {"..": png(0), "a.png": b"1"})) == {"a.png": b"1"}


@pytest.mark.parametrize(
    ("given", "pattern", "labels"),
    [
        ("in/ann_1.npy", None, ["in"]),
        ("in/ann_1.npy", "([a-z]+)_", ["ann"]),
        ("in/bob_2.zip", None, ["bob_2", "eve"]),
        ("in/bob_2.zip", r"(\d)\.png", ["5", "6"]),
        ("in", None, ["bob_2", "eve", "in"]),
    ],
)
def test_labels_of_shards(given, pattern, labels):
    pack("in/bob_2.zip", {"5.png": png(0), "eve/6.png": png(1)})
    np.save("in/ann_1.npy", IMAGES[0])
    Path("in/cut.tar").touch()  # With skip_bad it is one bad image, which lies in "in".
    assert list_inputs([given], pattern, False, True)[1] == labels


@KINDS
def test_the_last_member_of_a_name_counts(kind):
    pack(f"s.{kind}", [("a.png", b"old"), ("./a.png", b"new")])
    with pytest.warns(match=r"1 left out, such as a\.png"):
        assert contents(f"s.{kind}") == {"a.png": b"new"}


def test_links_lead_only_to_members(cli):
    def link(target, kind=tarfile.SYMTYPE):
        return {"type": kind, "linkname": target}

    Path("outside.png").write_bytes(png(1))
    members = {
        "a/1.png": link("../c/1.png"),
        "b/1.png": png(0),
        "c/1.png": link("./b/1.png", tarfile.LNKTYPE),
        "folder.png": {"type": tarfile.DIRTYPE},
        "pipe.png": {"type": tarfile.FIFOTYPE},
        "circle.png": link("circle.png"),
        "out.png": link(os.path.abspath("outside.png")),
        "to folder": link("b"),
    }
    record = cli.json("extract", pack("s.tar", members), "-o", "f.npy", "--skip-bad", *SMALL)
    assert index() == [(f"s.tar/{name}/1.png", name) for name in "abc"]
    check_rows([0, 0, 0])
    assert [text.partition(": a link to no file")[0] for text in record["skipped"]] == [
        f"s.tar/{name}" for name in ("circle.png", "out.png", "to folder")
    ]
    info = zipfile.ZipInfo("b.png")
    info.external_attr = 0o120777 << 16
    assert contents(pack("s.zip", {"a.png": b"1", info: "a.png"})) == {"a.png": b"1", "b.png": b"1"}


def sparse_tar(size):
    headers = {"GNU.sparse.map": "1,2,6,1", "GNU.sparse.size": str(size)}
    info = tarfile.TarInfo("a.pgm")
    info.size, info.pax_headers = 3, headers
    Path("s.tar").write_bytes(info.tobuf() + b"abc".ljust(2048, b"\0"))
    return "s.tar"


def test_a_sparse_member_has_its_holes_filled():
    assert contents(sparse_tar(9)) == {"a.pgm": b"\0ab\0\0\0c\0\0"}
    with pytest.raises(ImageError, match="past the limit"):
        contents(sparse_tar(200 << 20))


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_tar_members_of_any_name_and_size(form):
    members = {f"{'n' * length}.png": b"x" * length * 8 for length in (1, 64, 96, 97, 200)}
    members["é.png"] = b""
    assert contents(pack("s.tar", members, format=form)) == members


@pytest.mark.parametrize(
    ("place", "data", "words"),
    [
        (8, b"\1", "encrypted"),
        (10, b"\x09", "Deflate64"),
        (16, b"oops", "damaged in the archive (Bad CRC-32"),
        (24, struct.pack("<I", 2**31), "past the limit of 1,024 MB"),
        (24, struct.pack("<I", 2**28), "grows more than 100 times"),
        (42, b"\1", "damaged in the archive (Bad magic number"),
    ],
)
def test_a_bad_zip_member_is_named_and_can_be_skipped(cli, place, data, words):
    path = shard("zip", numbers=range(3))
    patch(path, Path(path).read_bytes().rindex(b"PK\1\2") + place, data)
    message = cli.error("extract", path, "-o", "f.npy", *SMALL)
    assert "s.zip/2.png: " in message and words in message
    cli("extract", path, "-o", "f.npy", "--skip-bad", *SMALL)
    assert words in cli.stderr
    check_rows(range(2))


def test_members_are_decoded_as_files_are(cli):
    members = {"0.png.bz2": bz2.compress(png(0)), "1.png": b"no", "2.png": png(2)[:200]}
    cli("extract", pack("s.tar", members), "-o", "f.npy", "--skip-bad", *SMALL)
    assert "s.tar/1.png: not an image" in cli.stderr and "s.tar/2.png: " in cli.stderr
    check_rows([0])


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD]
)
@pytest.mark.parametrize("stated", [0, 100])
def test_a_member_unpacks_to_no_more_than_it_states(method, stated):
    pack("s.zip", {"a.png": bytes(12 << 20)}, compression=method)
    patch("s.zip", Path("s.zip").read_bytes().rindex(b"PK\1\2") + 24, struct.pack("<I", stated))
    tracemalloc.start()
    try:
        with pytest.raises(ImageError, match="damaged"):
            contents("s.zip")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20  # LZMA's dictionary takes 8 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("method", UNPACKERS)
def test_zip_members_of_any_length_are_read_whole(method, rng):
    members = {"0.png": b"", "1.png": b"a", "2.png": rng.bytes(70_000), "é.png": bytes(70_000)}
    assert contents(pack("s.zip", members, compression=method)) == members


def test_a_zip_member_whose_header_has_another_name_is_refused():
    pack("s.zip", {"a.png": png(0)})
    patch("s.zip", Path("s.zip").read_bytes().index(b"a.png"), b"b")
    with pytest.raises(ImageError, match="another name"):
        contents("s.zip")


def test_a_zips_list_must_be_whole_and_its_members_apart():
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr("a.png", bytes(1000))
        archive.filelist *= 5
    with pytest.raises(ImageError, match="overlap"):
        contents("bomb.zip")
    data = Path(shard("zip")).read_bytes()
    patch("s.zip", data.index(b"PK\1\2") + 33, b"\x7f")
    with pytest.raises(ImageError, match="breaks off"):
        contents("s.zip")
    whole = Path(pack("outer.zip", {"a.png": png(0), "inner.zip": data})).read_bytes()
    os.truncate("outer.zip", whole.index(data) + len(data))
    with pytest.raises(ImageError, match="cut off"):
        contents("outer.zip")


@EVERY_KIND
def test_a_shard_cut_off_anywhere_is_refused(kind):
    path = shard(kind, numbers=range(3))
    size = 3 * 2048 + 512 if kind == "tar" else os.path.getsize(path)  # Without spare zeros.
    for length in sorted({*range(0, size, 64), size - 1}, reverse=True):
        os.truncate(path, length)
        with pytest.raises(ImageError, match=rf"s\.{kind}: .*(cut off|damaged)"):
            list_shard(path, False)


@pytest.mark.parametrize(
    ("place", "data", "words"),
    [
        (2048 + 3, b"?", "no header at byte 2,048"),
        (2048 + 1024, b"?", "no header at byte 2,048"),
        (2048, bytes(2048), "data follows its end"),
        (2048, bytes(5 << 20), "did its download finish"),
    ],
    ids=["extended header", "header", "hole", "zeros to the end"],
)
def test_a_tar_damaged_in_the_middle_is_refused(place, data, words):
    patch(shard("tar"), place, data)
    with pytest.raises(ImageError, match=words):
        list_shard("s.tar", False)


@pytest.mark.parametrize(
    ("suffix", "mode", "remedy"),
    [
        ("tar.gz", "gz", "gzip"),
        ("tgz", "gz", "gzip"),
        ("tar", "gz", "gzip"),
        ("tar.bz2", "bz2", "bzip2"),
        ("tar.xz", "xz", "xz"),
    ],
)
def test_a_compressed_tar_is_refused_with_the_remedy(cli, suffix, mode, remedy):
    path = pack(f"s.{suffix}", {"a.png": png(0)}, mode=f"w:{mode}")
    assert f"plain .tar with {remedy} -dk" in cli.error("extract", path, "-o", "f.npy")


@KINDS
def test_a_bad_shard_stops_the_job_or_is_listed_as_skipped(cli, kind):
    good, empty, cut = shard(kind, "good", [3]), pack(f"empty.{kind}", {}), shard(kind, "cut")
    os.truncate(cut, 5000)
    bad = {empty: "no images", cut: "cut off", f"missing.{kind}": NOT_FOUND}
    for path, words in bad.items():
        assert f"{path}: {words}" in cli.error("extract", good, path, "-o", "f.npy")
    record = cli.json("extract", *bad, good, "-o", "f.zarr", "--skip-bad", *SMALL)
    assert [text.partition(":")[0] for text in record["skipped"]] == list(bad)
    check_rows([3], "f.zarr")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,)])
def test_a_stack_gives_the_rows_of_its_arrays(rng, order, channels):
    extractor = GaborTexture()
    for dtype in "?", "u1", ">u2", "<i4", ">i8", "f2", ">f4", "f8":
        stack = rng.integers(0, 5, (2, 12, 9, *channels)).astype(dtype, order=order)
        if channels == (4,):
            stack[..., 3] = stack[..., 3] > 0
        np.save(path := f"{np.dtype(dtype).name}.npy", stack)
        ((names, rows),) = extract_batches([Path(path)], extractor)
        assert names == [f"{path}/0", f"{path}/1"]
        native = stack.astype(stack.dtype.newbyteorder("="))
        np.testing.assert_array_equal(rows, extractor.transform(list(native)))


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.zeros((9, 9, 3)), r"array\[None\]"),
        (np.zeros((2, 3, 9, 9)), "channels go last"),
        (np.zeros(9), "expected shape"),
        (np.zeros((0, 9, 9)), "no images"),
        (np.zeros((2, 9, 9), complex), "not complex128"),
        (np.zeros((2, 9, 9), object), "not object"),
    ],
)
def test_other_arrays_are_refused(array, words, monkeypatch):
    np.save("s.npy", array)
    monkeypatch.delattr(pickle, "load")
    with pytest.raises(ImageError, match=words):
        list_shard("s.npy", False)


def test_arrays_saved_one_after_another_are_refused():
    with open("s.npy", "wb") as file:
        for part in IMAGES[:2], IMAGES[2:]:
            np.save(file, part)
    with pytest.raises(ImageError, match="one array in each file"):
        list_shard("s.npy", False)


@pytest.mark.skipif(WINDOWS, reason="a new file on Windows has no holes, so it would take 320 GB")
def test_a_stack_larger_than_memory_is_a_lazy_stream():
    stack = np.lib.format.open_memmap("s.npy", "w+", np.uint8, (10**9, 20, 16))  # All holes.
    stack[:3] = IMAGES[:3]
    paths = iter(["s.npy", "next.zip"])
    names, rows = next(extract_batches(paths, GaborTexture(), batch_size=3))
    os.remove("s.npy")
    assert names == ["s.npy/0", "s.npy/1", "s.npy/2"] and next(paths) == "next.zip"
    np.testing.assert_array_equal(rows, GaborTexture().transform(IMAGES[:3]))


def test_a_folder_stands_for_its_shards_only_without_loose_images(cli):
    shard("zip", "data/ann/a", [0])
    shard("tar", "data/s2", [1])
    shard("npy", "data/s10", [2])
    pack("data/s11.zip", {"bob/1.png": png(3)})
    np.save("data/labels.npy", np.array(["ann", None]))
    for _ in range(2):  # The second time, the output lies among the shards.
        cli("extract", "data", "-o", "data/f.npy", "--resume", *SMALL)
    check_rows(range(4), "data/f.npy")
    assert index("data/f.csv") == [
        ("data/ann/a.zip/0.png", "ann"),
        ("data/s2.tar/0.png", "s2"),
        ("data/s10.npy/0", "s10"),
        ("data/s11.zip/bob/1.png", "bob"),
    ]
    Path("data/z.png").write_bytes(png(4))
    with pytest.warns(match=r"4 left out, such as data.ann.a\.zip"):
        assert list(map(slashed, find_inputs(["data"], False))) == ["data/z.png"]


def test_lists_eyes_and_a_lone_array(cli):
    Path("a.png").write_bytes(png(0))
    Path("in").mkdir()
    np.save("in/one.npy", IMAGES[0])
    paths = "a.png", pack("s.zip", {"ann/1.png": png(0)}), shard("npy", "s", [0, 1]), "in/one.npy"
    Path("list.txt").write_text("\n".join(paths))
    names = "a", "ann/1.png", "s.npy/0", "one.npy"
    Path("eyes.txt").write_text("".join(f"{name} 4 6 11 7\n" for name in names))
    cli(
        "extract",
        "--files-from",
        "list.txt",
        "--eyes",
        "eyes.txt",
        "-o",
        "f.npy",
        "--skip-bad",
        *SMALL,
    )
    assert "s.npy/1: no eye positions" in cli.stderr and index()[-1] == ("in/one.npy", "in")
    rows = np.load("f.npy")
    assert len(rows) == 4 and (rows == rows[0]).all() and (rows != rows_of([0])).any()


def test_native_sizes_in_shards_never_overflow(cli):
    np.save("flat.npy", flat := np.zeros((1, 300, 200), np.uint8))
    options = "--size", "native", "--illumination", "none"
    cli("extract", shard("tar", "s", [0]), "flat.npy", "-o", "f.npy", *options)
    expected = LocalGaborPatterns().histograms([IMAGES[0], flat[0]]).reshape(2, -1)
    np.testing.assert_array_equal(np.load("f.npy"), expected)


def test_the_output_cannot_be_an_input(cli):
    path = shard("npy", "data/s")
    for given in path, "data":
        assert "also an input" in cli.error("extract", given, "-o", path, "--force")
    np.testing.assert_array_equal(np.load(path), IMAGES)


@EVERY_KIND
def test_a_stopped_job_resumes_unless_its_shard_has_changed(cli, kind, monkeypatch):
    def interrupt(_):
        raise OSError("the disk is full")

    monkeypatch.setattr(job, "_BATCH_ROWS", 5)
    command = "extract", shard(kind), "-o", "f.npy", "--resume", *SMALL
    with monkeypatch.context() as change:
        change.setattr(Journal, "checkpoint", interrupt)
        cli.error(*command)
    assert json.loads(Path("f.npy.progress").read_text())["progress"]["rows"] == 5
    cli(*command)
    check_rows(range(24))
    shard(kind, numbers=range(23, -1, -1))
    assert "input files have changed" in cli.error(*command)


@EVERY_KIND
def test_a_shard_that_changes_under_a_job_ends_it_even_with_skip_bad(kind):
    options = {"batch_size": 2, "size": (20, 16), "skip_bad": True}
    batches = extract_batches([shard(kind)], GaborTexture(), **options)
    next(batches)
    with open(f"s.{kind}", "ab") as file:  # Windows lets nobody shorten a mapped file.
        file.write(b"more")
    with pytest.raises(InputError, match=rf"s\.{kind}: changed"):
        next(batches)


def test_the_stamps_of_loose_files_are_as_released():
    Path("a.png").write_bytes(b"123")
    os.utime("a.png", ns=(0, 10**9))
    a, b = map(os.path.abspath, ["a.png", "b"])
    expected = f"({a!a}, 'x', (3, 1000000000), False)({b!a}, 'y', (-1, -1), False)"
    assert stamps(["a.png", "b"], "xy", 1) == expected.encode()


def test_worker_processes_and_a_cluster_read_shards(cli, monkeypatch):
    monkeypatch.setattr(process_runner, "MIN_FILES", 10)
    monkeypatch.setattr(job, "_BATCH_ROWS", 5)
    paths = [
        shard(kind, "s", range(at * 8, at * 8 + 8)) for at, kind in enumerate(["zip", "tar", "npy"])
    ]
    command = "extract", "missing.tar", *paths, "--skip-bad", *SMALL
    cli(*command, "-o", "f.npy", "-j", 2)
    check_rows(range(24))
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0", **local) as cluster:
        cli(*command, "-o", "c.zarr", "--scheduler", cluster.scheduler_address)
    check_rows(range(24), "c.zarr")
    assert index("c.csv") == index()


@EVERY_KIND
def test_entries_pickle_small_and_work_from_anywhere(kind, monkeypatch):
    entries = list(list_shard(shard(kind), False))
    expected = list(IMAGES) if kind == "npy" else [png(n) for n in range(24)]
    data = pickle.dumps([entry.absolute() for entry in entries])
    assert len(data) < 600 + 80 * len(entries)
    monkeypatch.chdir("/")
    monkeypatch.delattr(zipfile, "_EndRecData")  # No list is read again.
    monkeypatch.delattr(tarfile, "TarFile")
    fetch = type(entries[0]).fetch
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(list(threads.map(fetch, pickle.loads(data) * 5)), expected * 5)
    with multiprocessing.get_context("spawn" if WINDOWS else "fork").Pool(2) as children:
        np.testing.assert_equal(children.map(fetch, entries), expected)


def count_right(entries):
    return sum(entry.fetch() == bytes([int(entry.inner[:-4])]) * 70_000 for entry in entries)


@needs_fork
def test_a_forked_child_reads_a_zip_that_its_parent_has_open():
    entries = list_shard(pack("s.zip", {f"{n}.png": bytes([n]) * 70_000 for n in range(9)}), False)
    assert count_right(entries[:1]) == 1
    child = multiprocessing.get_context("fork").Process(target=count_right, args=[entries])
    child.start()
    child.join()
    assert child.exitcode == 0 and count_right(entries[1:]) == 8


def is_open(path):
    """Whether this process has a file open or mapped."""
    if not WINDOWS:
        return os.path.realpath(path) in [file.path for file in psutil.Process().open_files()]
    try:
        os.replace(path, f"{path}.moved")
    except PermissionError:
        return True
    os.replace(f"{path}.moved", path)
    return False


@EVERY_KIND
def test_many_shards_keep_few_files_open(kind):
    first = shard(kind, numbers=[0])
    paths = [shutil.copy(first, f"{n}.{kind}") for n in range(50)]
    entries = [entry for path in paths for entry in list_shard(path, False)]
    kept = [entry.fetch() for entry in entries]
    assert len(kept) == 50 and sum(map(is_open, paths)) <= 8


@EVERY_KIND
@pytest.mark.parametrize("jobs", [1, 3])
def test_a_shard_is_closed_when_its_job_ends(cli, kind, jobs, request):
    """Windows could not replace it otherwise. The garbage collector may not run for long."""
    gc.disable()
    request.addfinalizer(gc.enable)
    path = shard(kind)
    batches = list(extract_batches([path], GaborTexture(n_jobs=jobs)))
    assert batches and not is_open(path)
    cli("extract", path, "-o", "f.npy", "-j", jobs, *SMALL)
    assert not is_open(path)
