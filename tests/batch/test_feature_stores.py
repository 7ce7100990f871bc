"""load_features: every kind of store gives what the extractor's `transform` does."""

import csv
import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import fastgabor as fg
from fastgabor import InputError, load_features
from fastgabor.batch import feature_store, table

from helpers import NOT_FOUND, ROOT, WINDOWS, save

AS_THEY_ARE = "--size", "native", "--illumination", "none"
KINDS = {
    "counts": (("--grid", "2x3", *AS_THEY_ARE), fg.LocalGaborPatterns(grid=(2, 3))),
    "one pattern": (
        ("--patterns", "lgxp", "--neighbors", "8", "--grid", "1x1", *AS_THEY_ARE),
        fg.LocalGaborPatterns("lgxp", neighbors=8, grid=(1, 1)),
    ),
    "real": (("--features", "texture", "--response", "real"), fg.GaborTexture(output="real")),
    "lbp": (("--features", "lbp", "--border", "zero"), fg.LocalBinaryPatterns(border="zero")),
}
LBP = "--features", "lbp"
SUFFIXES = ".npy", ".zarr", ".parquet"


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", KINDS)
def test_features_are_those_of_transform(cli, folder, kind, suffix):
    options, extractor = KINDS[kind]
    record = cli.json("extract", folder, "-o", f"f{suffix}", *options)
    store = load_features(f"f{suffix}")
    assert store.features[:].dtype == store.features.dtype == np.float32
    np.testing.assert_array_equal(store.features, extractor.transform(store.paths))
    assert list(store.labels) == [Path(path).parent.name for path in store.paths]
    assert store.parameters == record["parameters"] and store.regions is None


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_are_indexed_as_an_array_s(cli, folder, suffix, monkeypatch):
    monkeypatch.setattr(table, "_LEAST_GROUP_ROWS", 10)
    monkeypatch.setattr(table, "_GROUP_BYTES", 1)
    monkeypatch.setattr(feature_store, "_PART_VALUES", 7 * 54)
    cli("extract", folder, "-o", f"f{suffix}", *LBP)
    store = load_features(f"f{suffix}")
    rows, whole = store.features, fg.LocalBinaryPatterns().transform(store.paths)
    at = np.s_
    keys = [
        *(3, -1, np.int8(5), at[:], at[40:5:-3], at[5:5], [], [47, 0, 13, 13, -2], ...),
        *(np.arange(48) % 5 == 0, np.array([[1, 30], [20, 2]]), range(4), np.uint8([9, 3])),
        *(at[4, 7], at[2:9, 3:5], at[[8, 1], [5, 6]], at[[8, 1], ...], at[..., 2], at[:, [1, 0]]),
    ]
    for key in keys:
        np.testing.assert_array_equal(rows[key], whole[key], strict=True)
    for key in 48, [0, -49], 1.5, np.ones(3, bool), "path", None, True:
        with pytest.raises(IndexError):
            rows[key]
    assert (len(rows), rows.shape) == (48, (48, 54))
    np.testing.assert_array_equal(list(rows), whole)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_scikit_learn_and_pickle_take_the_features(cli, folder, suffix, monkeypatch):
    cli("extract", folder, "-o", f"f{suffix}", "--grid", "2x2")
    store = load_features(f"f{suffix}")
    assert cross_val_score(KNeighborsClassifier(1), store.features, store.labels, cv=2).min() > 0.8
    pickled = pickle.dumps(store.features)
    assert len(pickled) < 2000
    with monkeypatch.context() as patch:
        patch.chdir(folder)
        np.testing.assert_array_equal(pickle.loads(pickled)[5:9], store.features[5:9])
    del store  # Windows does not replace a file that is open.
    cli("extract", folder, "-o", f"f{suffix}", "--grid", "1x4", "--force")
    with pytest.raises(InputError, match="written again"):
        pickle.loads(pickled)


def test_a_table_of_regions_names_them(cli, people):
    save("images/a.png", people[0][0, 0])
    labels = np.tile(np.uint8([0] * 20 + [9] * 30 + [4] * 30), (88, 1))
    save("labels/a.png", labels)
    cli("extract", "images", "--regions", "labels", "-o", "f.parquet", *LBP)
    store = load_features("f.parquet")
    ids, rows = fg.LocalBinaryPatterns().regions(people[0][0, 0], labels)
    np.testing.assert_array_equal(store.regions, ids)
    np.testing.assert_array_equal(store.features, rows)


@pytest.mark.parametrize("suffix", [".npy", ".zarr"])
def test_only_the_rows_that_are_indexed_take_memory(cli, people, suffix):
    np.save("faces.npy", people[0].reshape(-1, 88, 80).repeat(5, axis=0))
    cli("extract", "faces.npy", "-o", f"f{suffix}")
    load_features(f"f{suffix}").features[0]
    tracemalloc.start()
    rows = load_features(f"f{suffix}").features
    assert rows[[3, 5]].shape == (2, 81920)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.shape[0] * rows.shape[1] / 3


@pytest.mark.parametrize(
    "name", ["counts-0.1.npy", "chunks-0.1.zarr", "counts-0.4.npy", "table-0.4.parquet"]
)
def test_what_earlier_releases_stored_still_opens(name, tmp_path):
    """Of `generate_faces(2, 2)`, with `--patterns lgxp --grid 1x2`. Two folders have odd names."""
    shutil.unpack_archive(ROOT / "tests/data/stores.zip", tmp_path)
    store = load_features(tmp_path / name)
    counts = np.load(tmp_path / "counts-0.1.npy").reshape(4, 80, 16)
    expected = np.sqrt(counts / counts.sum(axis=2, keepdims=True)).reshape(4, -1)
    np.testing.assert_allclose(store.features, expected, atol=0.01)
    odd = "b\udcff" if "0.1" in name else "b\\xff"
    assert list(store.labels) == ["-1", "-1", odd, odd]
    assert store.paths[3] == f"faces/{odd}/1.png"


def test_names_come_back_without_their_guards(cli, people):
    names = ["+1", "'=2", "-1", "=a", "a,b", "é", "'b", " c", "007"]
    if not WINDOWS:  # It allows no such names.
        names += ['a"b', "a\nb"]
    for name in names:
        save(f"{name}/1.png", people[0][0, 0])
    for target in "f.npy", "f.parquet":
        cli("extract", "-o", target, *LBP, "--", *names)
        store = load_features(target)
        assert list(store.labels) == names
        assert list(store.paths) == [os.path.join(name, "1.png") for name in names]


def rewrite_index(change, encoding="utf-8", **dialect):
    with Path("f.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with Path("f.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(change(header, rows))


def test_an_index_that_a_spreadsheet_sorted_still_fits(cli, folder):
    cli("extract", folder, "-o", "f.npy", *LBP)
    before = load_features("f.npy")
    rewrite_index(
        lambda header, rows: [[*row[::-1], "x"] for row in [header, *rows[::-1]]] + [[""] * 4],
        "utf-8-sig",
        delimiter=";",
    )
    after = load_features("f.npy")
    assert list(after.paths) == list(before.paths) and list(after.labels) == list(before.labels)
    Path("f.csv").write_bytes(Path("f.csv").read_bytes().replace(b";", b"; ") + b"  \n")
    assert list(load_features("f.npy").labels) == list(before.labels)


def cut_short(path):
    os.truncate(path, os.path.getsize(path) // 10)


@pytest.mark.parametrize(
    ("suffix", "damage", "words"),
    [
        (".npy", lambda: os.remove("f.npy"), NOT_FOUND),
        (".npy", lambda: os.remove("f.json"), "f.json"),
        (".npy", lambda: os.remove("f.csv"), "f.csv"),
        (".npy", lambda: Path("f.json").write_text("[1]"), "no record"),
        (".npy", lambda: cut_short("f.npy"), "cannot be read"),
        (".npy", lambda: np.save("f.npy", np.zeros((47, 54), "f4")), "not what its record says"),
        (".npy", lambda: rewrite_index(lambda head, rows: [head, *rows[1:]]), "lacks 1 of"),
        (".npy", lambda: rewrite_index(lambda head, rows: [head, *rows, rows[0]]), "line 50"),
        (".npy", lambda: rewrite_index(lambda head, rows: [head, [48, "a", "b"]]), "no row of"),
        (".npy", lambda: rewrite_index(lambda head, rows: rows), "first line"),
        (".npy", lambda: rewrite_index(lambda head, rows: [head, [0, "é", 1]], "cp1252"), "UTF-8"),
        (".zarr", lambda: shutil.rmtree("f.zarr/c"), "cannot be read"),
        (".zarr", lambda: cut_short("f.zarr/c/0/0"), "cannot be read"),
        (".parquet", lambda: cut_short("f.parquet"), "no record"),
    ],
)
def test_a_damaged_store_is_refused(cli, folder, suffix, damage, words):
    cli("extract", folder, "-o", f"f{suffix}", *LBP)
    damage()
    with pytest.raises(InputError, match=words):
        load_features(f"f{suffix}").features[:]


def test_another_ending_is_refused():
    with pytest.raises(InputError, match=r"ends in \.npy"):
        load_features("features.csv")
