"""Delimited text: the choice of delimiter, and our own files as spreadsheets save them again."""

import pytest

from fastgabor import InputError
from fastgabor.inputs.delimited import DELIMITERS, read_columns, read_rows


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table"


def test_the_delimiter_is_the_one_that_gives_the_expected_cells(file):
    file.write_text('# a;b\n\n1,5;"2;"; 3\n;;\n4,5;6;7\n')
    rows = list(read_rows(file, DELIMITERS, lambda cells: len(cells) == 3))
    assert [row.cells for row in rows] == [["a", "b"], ["1,5", "2;", "3"], ["4,5", "6", "7"]]
    assert [(row.line, row.is_comment) for row in rows] == [(1, True), (3, False), (5, False)]


def test_lines_after_the_sample_are_read_too(file):
    file.write_text("".join(f"{number},x\n" for number in range(250)))
    assert [int(row.cells[0]) for row in read_rows(file, DELIMITERS, len)] == list(range(250))


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('path,label\n" a,\nb",ann\n', " a,\nb"),
        ("\ufeffLabel;size, px;Path\r\n;;\r\nann;3; a\r\n", " a"),
        ("path; label\n a; ann\n", "a"),
    ],
)
def test_columns_are_found_by_their_titles_and_keep_their_spaces(file, text, path):
    file.write_bytes(text.encode())
    assert [cells for _, cells in read_columns(file, ["path", "label"])] == [(path, "ann")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"path,name\na,b\n", "must name the columns path, label"),
        (b"path,label\na,b\nc\n", "line 3: it needs 2 cells"),
        (b'path,label\n"a"b,c\n', "line 2: "),
        (b"path,label\n\xe9,b\n", "not UTF-8"),
    ],
)
def test_damaged_columns_are_refused(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(InputError, match=cause):
        list(read_columns(file, ["path", "label"]))
