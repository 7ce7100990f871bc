"""The cache of tables: what it counts, and what it drops first."""

import numpy as np
import pytest

from fastgabor._runtime import cache

MEGABYTE = 2**20
MADE = []


@pytest.fixture
def made(monkeypatch):
    """The tables that `table` has had to make, in a cache with room for three."""
    monkeypatch.setattr(cache, "_cache", cache._Cache(3.5 * MEGABYTE))
    MADE.clear()
    return MADE


@cache.remembered
def table(name, size=MEGABYTE):
    MADE.append(name)
    return 7, [np.empty(size, np.uint8)]  # The array counts, however deep it lies.


def test_the_oldest_entry_that_was_not_used_again_is_dropped(made):
    for name in "abcad":
        table(name)
    assert made == list("abcd")
    for name in "acdb":
        table(name)
    assert made == list("abcdb")


def test_entries_that_were_all_used_again_still_make_room(made):
    for name in "abcabcdd":
        table(name)
    assert made == list("abcd")
    assert len(cache._cache.entries) == 3


def test_a_table_larger_than_the_cache_is_not_kept_and_drops_nothing(made):
    table("a")
    table("huge", 4 * MEGABYTE)
    table("huge", 4 * MEGABYTE)
    table("a")
    assert made == ["a", "huge", "huge"]


def test_a_table_that_two_threads_made_is_counted_once(made):
    cache._cache.add("key", np.empty(MEGABYTE, np.uint8))
    room = cache._cache.room
    cache._cache.add("key", np.empty(MEGABYTE, np.uint8))
    assert cache._cache.room == room


def test_empty_entries_take_room_too(made):
    for number in range(2000):
        table(number, 0)
    assert len(cache._cache.entries) < 1000
