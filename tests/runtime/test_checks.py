"""The checks of parameters: where each limit lies, and what its message says."""

import math
import re

import numpy as np
import pytest

from fastgabor import InputError
from fastgabor._runtime.arrays import address_of, aligned, take
from fastgabor._runtime.checks import check_choice, check_integer, check_number, check_pair


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


def test_an_integer_may_lie_on_either_limit():
    assert check_integer("n", 2, 2, 5) == 2
    assert check_integer("n", np.uint8(5), 2, 5) == 5


@pytest.mark.parametrize("value", [0, 6, True, 3.0, "3"])
def test_other_values_are_no_such_integer(value):
    with refused(f"n must be an integer from 1 to 5, not {value!r}"):
        check_integer("n", value, 1, 5)


def test_an_integer_without_an_upper_limit_says_so():
    with refused("n must be an integer of at least 1, not 0"):
        check_integer("n", 0)


def test_a_number_may_lie_on_either_limit():
    assert check_number("x", 0, 0, 1) == 0
    assert check_number("x", 1, 0, 1, exclude_low=True) == 1


@pytest.mark.parametrize(
    ("value", "limits", "span"),
    [
        (1.5, {"low": 0, "high": 1}, "[0, 1]"),
        (0, {"low": 0, "exclude_low": True}, "(0, inf)"),
        (math.inf, {"low": 0}, "[0, inf)"),
        (math.nan, {"high": 1}, "(-inf, 1]"),
        ("1", {}, "(-inf, inf)"),
    ],
)
def test_a_refused_number_is_told_its_interval(value, limits, span):
    with refused(f"x must be a finite number in {span}, not {value!r}"):
        check_number("x", value, **limits)


def test_a_pair_names_the_item_that_is_wrong():
    with refused("size[0] must be"):
        check_pair("size", (0, 1))
    with refused("size[1] must be"):
        check_pair("size", (1, 9), 8)


@pytest.mark.parametrize("value", [3, "1", np.array([1])])
def test_a_refused_choice_is_told_the_choices(value):
    with refused("mode must be one of 1, 2"):
        check_choice("mode", value, (1, 2))


def test_a_stored_array_must_have_its_type_and_its_fixed_sides():
    arrays = {"rows": np.zeros((3, 4), np.uint8)}
    assert take(arrays, "rows", np.uint8, None, 4) is arrays["rows"]
    for dtype, columns in (np.int8, 4), (np.uint8, 5):
        with refused("rows is uint8 (3, 4)"):
            take(arrays, "rows", dtype, None, columns)


@pytest.mark.parametrize(("size", "boundary"), [(1000, 64), (2**25, 2**21)])
def test_arrays_start_on_a_cache_line_or_a_huge_page(size, boundary):
    arrays = [aligned((size,), np.uint8, np.empty) for _ in range(4)]
    assert [address_of(array) % boundary for array in arrays] == [0] * 4
