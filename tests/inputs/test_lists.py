"""Lists of names, as people and their tools save them."""

from pathlib import Path

import pytest

from fastgabor import InputError
from fastgabor.inputs.lists import read_list

from helpers import slashed

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffs/a.png\r\n\r\n"b, c.png"\r\n é.png ',
        "# my images\ns\\a.png\nb, c.png\n#old.png\n'é.png'\n",
        'sep=;\nFile name;\ns/a.png;\n"b, c.png";\né.png;\n;\n',
        ',path,label\n0,s/a.png,ann\n1,"b, c.png",bob\n2,é.png,eve\n',
        "s/a.png\ts\nb, c.png\tbob\ne\u0301.png\teve\n",
    ],
)
def test_lists_as_people_save_them(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["s/a.png", "b, c.png", "é.png"]
    Path("s").mkdir()
    for name in names:
        Path(name).touch()
    Path("list").write_bytes(text.encode())
    assert list(map(slashed, read_list("list"))) == names


def test_a_listed_file_that_exists_is_never_reinterpreted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["images", "#1", "'a'", "b;", "b;c"]
    for name in [*names, "b"]:
        Path(name).touch()
    Path("list").write_text("\n".join([*names, "b,gone.png"]))
    assert list(read_list("list")) == [*names, "b,gone.png"]


def test_an_empty_list_is_refused(tmp_path):
    (tmp_path / "list").write_text("filename\n# none yet\n")
    with pytest.raises(InputError, match="lists no image"):
        list(read_list(tmp_path / "list"))


@pytest.mark.parametrize(
    "above", ["Holiday\n", "My faces, 2020/21\n\npath\n", "Export of 1 May;;\nfile;;\n"]
)
def test_a_title_is_passed_over_with_a_warning(above, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ann").mkdir()
    Path("list").write_text(above + "ann\nno such folder\npath\n")
    with pytest.warns(match="list, line 1: .* passed over as a title") as warned:
        assert list(read_list("list")) == ["ann", "no such folder", "path"]
    assert len(warned) == 1


@pytest.mark.parametrize(
    "name", ["my gone.png", "my gone.zip", "scans/old", "00001fa010_930831", "gone.png,ann smith"]
)
def test_a_missing_file_is_no_title(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").touch()
    Path("list").write_text(f"{name}\n0,a.png\n")
    assert list(read_list("list")) == [name, "a.png"]
