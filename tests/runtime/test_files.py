"""Outputs are checked before any work, and appear whole or not at all."""

import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fastgabor import InputError
from fastgabor._runtime.file_locks import locked
from fastgabor._runtime.files import (
    atomic_write,
    check_apart,
    check_output,
    check_writable,
    rename_all,
)

from helpers import WINDOWS, needs_links, windows_only


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


def test_an_output_is_replaced_only_by_force(old):
    assert check_output(old.with_name("new"), force=False) == old.with_name("new")
    assert check_output(old, force=True) == old
    with pytest.raises(InputError, match="already exists; pass `force=True`"):
        check_output(old, force=False)


def test_force_replaces_no_folder_and_makes_none(tmp_path):
    with pytest.raises(InputError, match="not a regular file"):
        check_output(tmp_path, force=True)
    with pytest.raises(InputError, match="does not exist"):
        check_output(tmp_path / "missing" / "out", force=True)


def test_what_the_system_calls_unwritable_is_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(InputError, match="is not writable"):
        check_output(old, force=True)
    with pytest.raises(PermissionError, match="read-only"):
        check_writable(old)


def test_a_read_only_file_is_refused_even_to_root(old, monkeypatch):
    check_writable(old)
    check_writable(old.with_name("new"))
    old.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda *_: True)
    with pytest.raises(PermissionError, match="read-only"):
        check_writable(old)


@needs_links
def test_a_link_to_an_input_is_not_apart_from_it(old):
    link = old.with_name("link")
    link.symlink_to(old)
    check_apart(old, None, None, old.with_name("other"))
    with pytest.raises(InputError, match="also an input"):
        check_apart(old, link)


def test_a_failed_write_names_the_output_and_leaves_it_as_it_was(old):
    with pytest.raises(OSError) as caught, atomic_write(old) as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, "no space left")
    assert caught.value.filename == str(old)
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize("error", [OSError(errno.EIO, "unreadable", "input"), OSError("no code")])
def test_an_error_that_is_not_the_outputs_passes_unchanged(error, old):
    with pytest.raises(OSError) as caught, atomic_write(old):
        raise error
    assert caught.value is error


@pytest.mark.skipif(WINDOWS, reason="on Windows a file has its folder's permissions")
def test_a_private_file_is_its_owners_alone(tmp_path):
    with atomic_write(tmp_path / "new", private=True) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600


def test_a_held_lock_is_an_error_for_one_who_will_not_wait(old):
    with locked(old), pytest.raises(InputError, match="another process"), locked(old, wait=False):
        pass
    assert list(old.parent.iterdir()) == [old]


def test_those_who_wait_for_a_lock_take_turns_and_leave_no_file(old):
    def add_a_dot(_):
        with locked(old):
            text = old.read_text()
            time.sleep(0.002)
            old.write_text(f"{text}.")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_a_dot, range(9)))
    assert old.read_text() == "old" + "." * 9
    assert list(old.parent.iterdir()) == [old]


def test_renames_are_undone_if_a_later_one_fails(old):
    aside = old.with_name("aside")
    with pytest.raises(FileNotFoundError):
        rename_all([(old, aside), (old.with_name("missing"), old)])
    assert list(old.parent.iterdir()) == [old]


def test_a_file_that_is_open_for_a_moment_is_replaced(old):
    with old.open("rb") as reader, atomic_write(old) as file:
        file.write(b"new")
        threading.Timer(0.3, reader.close).start()
    assert old.read_bytes() == b"new"


@windows_only
def test_a_file_that_stays_open_is_named_and_kept(old):
    refusal = pytest.raises(PermissionError, match="a program has it open")
    with old.open("rb"), refusal as caught, atomic_write(old) as file:
        file.write(b"new")
    assert caught.value.filename == str(old)
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


@windows_only
def test_new_outputs_that_differ_only_in_letter_case_are_not_apart(tmp_path):
    with pytest.raises(InputError, match="another output"):
        check_apart(tmp_path / "out", tmp_path / "OUT")
