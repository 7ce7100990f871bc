"""Runs work in forked children, for tests in this process and for programs that they start."""

import faulthandler
import os
import signal
import threading
import time
import traceback
import warnings
from contextlib import contextmanager


def start_child(check, seconds=20):
    """Fork a child that succeeds if `check()` is true within so many seconds."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        return child
    status = 1
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        # A child that hangs or crashes says where.
        faulthandler.enable(2)
        faulthandler.register(signal.SIGALRM, 2, chain=True)
        signal.alarm(seconds)
        if check():
            status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def outcome_of(child):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "right", 1: "wrong", -signal.SIGALRM: "hung"}.get(status, f"status {status}")


def in_child(check, seconds=20):
    return outcome_of(start_child(check, seconds))


class Pause:
    """Call it where another thread is to be at the moment of a fork. Only the first call pauses."""

    def __init__(self):
        self.reached = threading.Event()
        self.is_over = False

    def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            time.sleep(0.3)
            self.is_over = True

    @contextmanager
    def during(self, work):
        """Run `work` in another thread, and enter the block when that has come to the pause."""
        thread = threading.Thread(target=work)
        thread.start()
        try:
            assert self.reached.wait(60)
            yield
        finally:
            thread.join()


@contextmanager
def repeating(*works):
    """Run each of `works` again and again during the block, on a thread of its own."""
    done = threading.Event()
    errors = []

    def repeat(work):
        try:
            while not done.is_set():
                work()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=[work]) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]
