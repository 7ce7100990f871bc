"""The exact text of tables and summaries."""

import re

import pytest

from fastgabor.cli import evaluate, terminal

COMMON = {
    "images": 1200,
    "people": 40,
    "protocol": "five splits",
    "matcher": "bfld",
    "copies": 0,
    "faces_per_second": 2500.4,
    "version": "9.9",
    "seed": 3,
}
NAMING = COMMON | {
    "rank1": 0.9,
    "rank5": 0.95,
    "eer": 0.01,
    "standard_error": None,
    "own_splits": False,
    "rank1_by_split": {"fb": 0.8},
}
PAIRS = COMMON | {
    "accuracy": 0.8,
    "standard_error": 0.01,
    "auc": 0.9,
    "pairs": 150,
    "same_pairs": 50,
    "pairs_without_face": 0,
    "true_accepts": {"0.01": 0.5, "0.008": 0.25},
    "verify": {"true_accepts": 0.6, "false_accepts": 0.02},
}


@pytest.fixture
def printed(capsys):
    def figures(summary):
        evaluate._print_summary(summary)
        lines = capsys.readouterr().out.splitlines()[1:]
        return dict(re.split(r" {2,}", line.strip()) for line in lines)

    return figures


def test_a_table_has_text_to_the_left_and_numbers_to_the_right(capsys):
    terminal.table([["a", "", "bb", "1", "22"], ["aaa", "", "b", "111", ""]], text_columns=3)
    assert capsys.readouterr().out == "a    bb    1  22\naaa  b   111\n"


@pytest.mark.parametrize(("count", "last"), [(10, "9"), (11, "and 1 more; see fastgabor check")])
def test_only_ten_problems_are_listed(capsys, count, last):
    terminal.warn([str(number) for number in range(count)])
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), lines[-1]) == (count, f"fastgabor: warning: {last}")


def test_a_summary_leaves_out_what_was_not_measured(printed):
    assert printed(NAMING) == {
        "matcher": "bfld",
        "rank-1 accuracy": "90.00%",
        "rank-5 accuracy": "95.00%",
        "equal error rate": "1.00%",
        "speed": "2,500 faces per second, from image to features",
        "version": "fastgabor 9.9, seed 3",
    }


@pytest.mark.parametrize(
    ("change", "added"),
    [
        ({"copies": 2}, {"copies, not scored": "2"}),
        ({"standard_error": 0.0}, {"standard error": "0.00%"}),
        ({"own_splits": True}, {"on fb": "80.00%"}),
        ({"open_set": {"error": "too few"}}, {"open set": "not measured: too few"}),
        (
            {
                "open_set": {
                    "matcher": "intersection",
                    "strangers_named": 0.02,
                    "enrolled": 7,
                    "known_named_rightly": 0.75,
                }
            },
            {
                "open-set matcher": "intersection",
                "strangers named": "2.00%, with 7 people enrolled",
                "known named rightly": "75.00%",
            },
        ),
    ],
)
def test_a_summary_adds_what_was_measured(printed, change, added):
    assert printed(NAMING | change) == printed(NAMING) | added


def test_a_summary_of_pairs_says_where_they_are_too_few_or_faceless(printed):
    figures = printed(PAIRS)
    assert figures["true accepts at 1% false"] == "50.00%"
    assert figures["true accepts at 0.8% false"] == (
        "25.00% (too few different pairs: this is at 0 of 100)"
    )
    assert figures["pairs without a face"] == "0"
    figures = printed(PAIRS | {"pairs_without_face": 4})
    assert figures["pairs without a face"] == "4, counted as different"
