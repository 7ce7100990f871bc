import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import tifffile
import zarr
from distributed import Client
from PIL import Image

import fastgabor as fg
from fastgabor.batch import job, process_runner, table, writer
from fastgabor.batch.journal import Journal

from helpers import run_python, save, slashed

TEXTURE = "--features", "texture"
BOTH = "--features", "texture,lbp"
REGIONS = "extract", "images", "--regions", "labels", *TEXTURE
SHAPE = 40, 48


def blocks(ids):
    """A label image of upright stripes, with an unlabelled one first."""
    return np.broadcast_to(np.resize(np.repeat(np.insert(ids, 0, 0), 6), SHAPE[1]), SHAPE).copy()


@pytest.fixture
def scenes(cli, rng):
    """Each image's path, with its pixels and labels. They have from 0 to 4 regions."""
    made = {}
    for number in range(12):
        name = f"{'ab'[number // 6]}/{number}"
        pixels = rng.integers(0, 256, SHAPE, np.uint8)
        labels = blocks(np.arange(number % 5, dtype=np.uint8) * 7 + 3)
        save(f"labels/{name}.tif", labels)
        made[slashed(save(f"images/{name}.png", pixels))] = pixels, labels
    return made


def features(frame):
    return frame.drop(columns=["path", "label", "region"], errors="ignore").to_numpy()


def check_regions(name, scenes):
    frame, texture = pd.read_parquet(name), fg.GaborTexture()
    found = {path: texture.regions(*pair) for path, pair in scenes.items()}
    assert list(frame) == ["path", "label", "region", *texture.get_feature_names_out()]
    assert list(zip(map(slashed, frame.path), frame.region, strict=True)) == [
        (path, region) for path, (ids, _) in found.items() for region in ids
    ]
    np.testing.assert_array_equal(features(frame), np.vstack([rows for _, rows in found.values()]))
    return frame


def test_a_table_is_one_file_with_named_columns_and_its_record(cli, scenes):
    options = *BOTH, "--bank", "textures", "--log", "--completed", "--grid", "1x2"
    record = cli.json("extract", "images", "-o", "t.parquet", *options)
    assert sorted(os.listdir()) == ["images", "labels", "t.parquet"]
    parts = (
        fg.GaborTexture(fg.GaborBank.for_textures(), log=True, grid=(1, 2)),
        fg.LocalBinaryPatterns(completed=True, grid=(1, 2)),
    )
    frame = pd.read_parquet("t.parquet")
    assert list(frame) == [
        "path",
        "label",
        *(n for part in parts for n in part.get_feature_names_out()),
    ]
    assert list(map(slashed, frame.path)) == list(scenes)
    assert list(frame.label) == list("aaaaaabbbbbb")
    expected = np.hstack([part.transform(list(scenes)) for part in parts])
    np.testing.assert_array_equal(features(frame), expected, strict=True)
    assert record == json.loads(pq.read_metadata("t.parquet").metadata[b"fastgabor"])
    assert (record["rows"], record["columns"]) == expected.shape

    assert "already exists" in cli.error("extract", "images", "-o", "t.parquet", *options)
    assert record == cli.json("extract", "images", "-o", "t.parquet", *options, "--resume")
    assert "parameters have" in cli.error("extract", "images", "-o", "t.parquet", *BOTH, "--resume")
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes()[:-9])
    assert "not the record" in cli.error("extract", "images", "-o", "t.parquet", *BOTH, "--resume")


def test_lbp_alone_equals_the_library(cli, scenes):
    cli("extract", "images", "-o", "l.npy", "--features", "lbp")
    expected = fg.LocalBinaryPatterns().transform(list(scenes))
    np.testing.assert_array_equal(np.load("l.npy"), expected)


def test_other_features_fit_a_table_if_they_are_few(cli, scenes):
    assert "81,920 features are too many" in cli.error("extract", "images", "-o", "p.parquet")
    for output in "p.npy", "p.parquet":
        cli("extract", "images", "-o", output, "--grid", "1x1")
    frame = pd.read_parquet("p.parquet")
    assert list(frame)[2:] == list(fg.LocalGaborPatterns(grid=(1, 1)).get_feature_names_out())
    np.testing.assert_array_equal(features(frame), np.load("p.npy"), strict=True)


def test_rows_keep_their_paths_and_regions_across_batches_and_groups(cli, scenes, monkeypatch):
    monkeypatch.setattr(job, "_BATCH_ROWS", 5)
    monkeypatch.setattr(table, "_GROUP_BYTES", 0)
    monkeypatch.setattr(table, "_LEAST_GROUP_ROWS", 5)
    monkeypatch.setattr(table, "_TRANSPOSED_ROWS", 2)
    cli(*REGIONS, "-o", "r.parquet")
    frame = check_regions("r.parquet", scenes)
    assert list(frame.label) == [Path(path).parent.name for path in frame.path]
    assert pq.read_metadata("r.parquet").num_row_groups > 3

    cli(
        "extract",
        "images/a/1.png",
        "missing.png",
        *scenes,
        "-o",
        "t.parquet",
        *TEXTURE,
        "--skip-bad",
    )
    frame = pd.read_parquet("t.parquet")
    assert list(map(slashed, frame.path)) == ["images/a/1.png", *scenes]
    np.testing.assert_array_equal(features(frame), fg.GaborTexture().transform(list(frame.path)))


def test_label_files_give_their_stored_values(cli, rng):
    stored = {
        "1.png": blocks(np.uint8([2, 9])),
        "2.png": blocks(np.uint16([256, 65535])),
        "3.tif": blocks(np.uint16([1, 257])),
        "4.tif": blocks(np.int32([-5, 2**24 + 1])),
        "5.tif": blocks(np.uint32([2**32 - 1])),
    }
    scenes = {}
    for name, labels in stored.items():
        pixels = rng.integers(0, 256, SHAPE, np.uint8)
        scenes[slashed(save(f"images/{name[0]}.bmp", pixels))] = pixels, labels
        Path("labels").mkdir(exist_ok=True)
        (tifffile.imwrite if name.endswith("tif") else save)(f"labels/{name}", labels)
    palette = Image.fromarray(stored["1.png"])
    palette.putpalette([200, 10, 10] * 256)
    palette.save("labels/1.png")
    cli(*REGIONS, "-o", "r.parquet")
    check_regions("r.parquet", scenes)


@pytest.mark.parametrize(
    ("name", "labels", "words"),
    [
        (None, None, "no label image labels/a/1.*"),
        ("1.png", np.ones(SHAPE, np.uint8), "could be labels/a/1.png or labels/a/1.tif"),
        ("1.jpg", np.ones(SHAPE, np.uint8), "JPEG"),
        ("1.tif", np.ones((9, 9), np.uint8), "is not the image's"),
        (
            "1.tif",
            np.full((*SHAPE, 3), (1, 2, 3), np.uint8),
            "a/1.tif: the labels cannot be in false",
        ),
        ("1.tif", np.full(SHAPE, 0.5, np.float32), "whole numbers"),
    ],
)
def test_an_unusable_label_image_is_an_error_or_skipped(cli, scenes, name, labels, words):
    if name != "1.png":
        os.remove("labels/a/1.tif")
    if name:
        save(f"labels/a/{name}", labels)
    assert words in slashed(cli.error(*REGIONS, "-o", "r.parquet"))
    assert "images/a/1.png" in slashed(cli.stderr)
    assert sorted(os.listdir()) == ["images", "labels"]
    (skipped,) = cli.json(*REGIONS, "-o", "r.parquet", "--skip-bad")["skipped"]
    assert words in slashed(skipped)
    del scenes["images/a/1.png"]
    check_regions("r.parquet", scenes)


def test_named_files_shards_and_pages_find_their_labels(cli, scenes):
    options = "--regions", "labels", *TEXTURE, "-o", "r.parquet", "--force"
    save("labels/1.png", np.ones(SHAPE, np.uint8))  # A shorter end of the path, which loses.
    cli("extract", *scenes, *options)
    check_regions("r.parquet", scenes)
    shutil.copytree("images", "others")
    assert "would serve both" in cli.error("extract", "images", "others", *options)

    with zipfile.ZipFile("a.zip", "w") as shard:
        shard.write("images/a/2.png", "2.png")
    cli("extract", "a.zip", *options)
    check_regions("r.parquet", {"a.zip/2.png": scenes["images/a/2.png"]})

    pairs = [scenes["images/a/3.png"], scenes["images/a/4.png"]]
    for name, pages in zip(("z.v2.tif", "labels/z.v2.tiff"), zip(*pairs, strict=True), strict=True):
        tifffile.imwrite(name, np.stack(pages))
    cli("extract", "z.v2.tif", *options, "--pages", "all")
    check_regions("r.parquet", {"z.v2.tif/0": pairs[0], "z.v2.tif/1": pairs[1]})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((*REGIONS, "-o", "r.npy"), "end the output in .parquet"),
        ((*REGIONS, "--size", "20"), "--size does not apply"),
        ((*REGIONS, "--detect"), "do not go with"),
        ((*REGIONS, "--completed"), "--completed does not apply"),
        ((*REGIONS, "--bank", "big"), "--bank"),
        (REGIONS[:4], "--regions needs --features"),
        (("extract", "images", "--features", "lbp", "--log"), "--log does not apply"),
        (("extract", "images", "--features", "lbp,lbp"), "texture,lbp"),
        (("extract", "images", *TEXTURE, "--regions", "images"), "a folder apart"),
        (("extract", "images", *TEXTURE, "--regions", "none"), "takes a folder"),
        (("extract", "images/a/0.png", *REGIONS[2:]), "hold no regions"),
    ],
)
def test_refusals_name_the_cause_and_leave_nothing(cli, scenes, options, words):
    assert words in cli.error(*options, *(() if "-o" in options else ("-o", "r.parquet")))
    assert sorted(os.listdir()) == ["images", "labels"]


def test_a_table_needs_its_extra(cli, scenes, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "'parquet' extra" in cli.error(*REGIONS, "-o", "r.parquet")


@pytest.mark.skipif(sys.platform != "linux", reason="needs names that are not UTF-8")
def test_names_stay_text(cli, rng):
    save(os.fsdecode(b"images/=1+1/\xc3\xa9\xff.png"), rng.integers(0, 256, SHAPE, np.uint8))
    cli("extract", "images", "-o", "t.parquet", *TEXTURE)
    row = pd.read_parquet("t.parquet").iloc[0]
    assert (row.path, row.label) == ("images/=1+1/é\\xff.png", "=1+1")


@pytest.fixture
def cubes(cli, rng):
    """Three files of five bands, one of which is too large to wait for others."""
    made = [rng.integers(0, 4000, (5, *shape), np.uint16) for shape in (SHAPE, (150, 190), SHAPE)]
    Path("images").mkdir()
    for number, cube in enumerate(made):
        layout = {"photometric": "minisblack", "planarconfig": "separate"}
        tifffile.imwrite(f"images/{number}.tif", cube, **layout)
        save(f"labels/{number}.png", rng.integers(0, 3, cube.shape[1:], np.uint8))
    return made


def test_bands_are_outermost_and_named(cli, cubes):
    assert "5 bands: to describe each" in cli.error("extract", "images", "-o", "t.npy", *TEXTURE)
    cli("extract", "images", "-o", "t.parquet", *BOTH, "--bands", "--raw")
    cli("extract", "images", "-o", "r.parquet", *BOTH, "--bands", "--raw", "--regions", "labels")
    whole, by_region = pd.read_parquet("t.parquet"), pd.read_parquet("r.parquet")
    bands = [int(name.split("_")[0].removeprefix("band")) for name in list(whole)[2:]]
    assert bands == sorted(bands) and list(whole)[2:] == list(by_region)[3:]
    for part in fg.GaborTexture(channel_axis=0), fg.LocalBinaryPatterns(channel_axis=0):
        names = part.fit(cubes).get_feature_names_out()
        np.testing.assert_allclose(whole[names], part.transform(cubes), 1e-5)
        rows = [part.regions(cube, f"labels/{at}.png")[1] for at, cube in enumerate(cubes)]
        np.testing.assert_array_equal(by_region[names], np.vstack(rows))


@pytest.mark.parametrize("options", [TEXTURE, (*TEXTURE, "--size", "24"), ("--grid", "2x2")])
def test_a_colour_is_described_as_a_grey_file_would_be(cli, rng, options):
    colour = rng.integers(0, 256, (*SHAPE, 3), np.uint8)
    grays = [save(f"{band}.png", colour[..., band]) for band in range(3)]
    cli("extract", *grays, "-o", "gray.npy", *options)
    command = "extract", save("rgb.png", colour), grays[0], "-o", "rgb.zarr", "--bands", *options
    assert "0.png: its bands number 1, but the first image's 3" in cli.error(*command)
    cli(*command, "--skip-bad")
    np.testing.assert_array_equal(zarr.open_array("rgb.zarr"), np.load("gray.npy").reshape(1, -1))


def test_threads_workers_and_a_cluster_write_the_same_tables(cli, scenes, monkeypatch):
    Path("labels/a/2.tif").write_text("damaged")
    os.remove("labels/b/7.tif")
    monkeypatch.setattr(job, "_BATCH_ROWS", 5)
    monkeypatch.setattr(process_runner, "MIN_FILES", 10)
    quiet = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "protocol": "tcp"}
    with Client(n_workers=1, threads_per_worker=2, processes=False, **quiet) as client:
        ways = ("-j", 1), ("-j", 2), ("--scheduler", client.scheduler.address)
        for command, rows in (REGIONS, 17), (("extract", "images", *BOTH, "--bands"), 12):
            tables = []
            for way in ways:
                cli(*command, "-o", "t.parquet", "--skip-bad", "--force", *way)
                tables.append(pq.read_table("t.parquet"))
            assert tables[0] == tables[1] == tables[2] and len(tables[0]) == rows


def test_a_batch_of_regions_is_bounded_by_its_pixels(cli, scenes, monkeypatch):
    sizes, run = [], writer.make_rows

    def noting(extraction, items, *rest):
        sizes.append(len(items))
        return run(extraction, items, *rest)

    monkeypatch.setattr(writer, "make_rows", noting)
    monkeypatch.setattr(job, "_BATCH_PIXELS", 4 * SHAPE[0] * SHAPE[1])
    cli(*REGIONS, "-o", "r.parquet", "-j", 2)
    assert sizes == [4, 4, 4]

    # Each thread gets an image, however large. On a cluster, a batch has only one thread.
    monkeypatch.setattr(job, "_BATCH_PIXELS", 1)
    quiet = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "protocol": "tcp"}
    with Client(n_workers=1, processes=False, **quiet) as client:
        for way, expected in ((), [2] * 6), (("--scheduler", client.scheduler.address), [1] * 12):
            sizes.clear()
            cli(*REGIONS, "-o", "r.parquet", "-j", 2, "--force", *way)
            assert sizes == expected


def test_an_interrupted_job_goes_on_unless_a_label_image_changed(cli, scenes, monkeypatch):
    def interrupt(journal):
        raise OSError("the disk is full")

    monkeypatch.setattr(job, "_BATCH_ROWS", 5)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "checkpoint", interrupt)
        cli.error(*REGIONS, "-o", "r.parquet")
    progress = json.loads(Path("r.parquet.progress").read_text())["progress"]
    assert (progress["done"], progress["rows"]) == (5, 10) and not os.path.exists("r.parquet")

    with open("r.parquet.partial", "ab") as file:
        file.write(b"rows that no checkpoint counted" * 999)
    cli(*REGIONS, "-o", "r.parquet")
    check_regions("r.parquet", scenes)
    os.utime("labels/b/9.tif", ns=(0, 0))
    assert "input files have changed" in cli.error(*REGIONS, "-o", "r.parquet", "--resume")


def test_a_kill_while_the_table_is_written_keeps_the_old_one(cli, scenes, monkeypatch):
    Path("r.parquet").write_text("old")
    code = """if True:
        import os
        from pyarrow.parquet import ParquetWriter
        from fastgabor.__main__ import main
        ParquetWriter.close = lambda self: os._exit(9)
        main()"""
    assert run_python(code, *REGIONS, "-o", "r.parquet", "--force").returncode == 9
    assert Path("r.parquet").read_text() == "old"
    monkeypatch.setattr(writer, "make_rows", None)  # No row is computed again.
    cli(*REGIONS, "-o", "r.parquet")
    check_regions("r.parquet", scenes)
    assert sorted(os.listdir()) == ["images", "labels", "r.parquet"]


def test_the_record_names_only_the_options_that_are_on(cli, scenes):
    record = cli.json("extract", "images", "-o", "t.npy", *TEXTURE)
    assert set(record["parameters"]) == {
        *("features", "bank", "grid", "method", "rotation_invariant", "stride", "counts"),
        *("size", "illumination", "detector", "raw"),
    }
