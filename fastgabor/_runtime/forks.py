"""Makes `fork` wait for a moment at which its child can go on working.

A child has only the thread that forked. A lock that another thread held stays locked for ever, and
a module that it was importing stays half made. So a fork first waits until no other thread

- is importing a module,
- holds one of the `_SHARED_LOCKS`, or
- is inside `with unforked():`.

It keeps them out until the child exists. It never waits without a time limit for one lock while
it holds another, so other code may take these locks in any order.
"""

import _imp

# These two modules also take a lock before a fork, which the threads that we wait for may need.
# The last hook to be registered runs first, so they must be imported before ours is registered.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import Any
from weakref import WeakSet

# Each row is a module, and the path to a lock in it. Most are private to their libraries, so one
# that has gone is passed over. tests/runtime/test_forks.py then fails.
_SHARED_LOCKS = (
    ("fastgabor._runtime.threads", "process_lock"),
    # It covers compiling, loading from the cache, and the dispatchers' tables.
    ("numba.core.compiler_lock", "global_compiler_lock._lock"),
    # The garbage collector takes it, in any thread, to free LLVM's objects.
    ("llvmlite.binding.ffi", "lib._lock._lock"),
    ("huggingface_hub.utils._http", "_CLIENT_LOCK"),
    ("huggingface_hub.utils.tqdm", "tqdm._lock"),
    # Its own hook would wait for it while we hold up imports, which its holder may need.
    ("logging", "_lock"),
)

# The seconds that a fork first waits for a lock while it holds others.
_FIRST_PATIENCE = 0.05
# The seconds between two looks at the imports under way.
_IMPORT_PAUSE = 0.002
# A module may run a whole program as it is imported. Imports count as endless, and no fork waits
# for them any longer, once none has begun or ended for this many seconds.
_ENDLESS_AFTER = 10.0

_endless_imports: set[str] = set()

# Each thread's lock for `unforked`, and the lock that guards this set.
_thread_locks: WeakSet[Any] = WeakSet()
_thread_locks_guard = threading.RLock()


class _Own(threading.local):
    """A thread's lock for `unforked`, and what the thread holds while it forks."""

    lock: Any = None
    held: ExitStack | None = None


_own = _Own()


def unforked() -> Any:
    """A context during which no other thread can fork. Any number of threads may be in one.

    It is for libraries with threads or locks of their own, which we cannot reach. The code inside
    must end by itself: it may not yield, take a file lock, or wait for a pipe.
    """
    if _own.lock is None:
        lock = threading.RLock()
        with _thread_locks_guard:
            _thread_locks.add(lock)
        _own.lock = lock
    return _own.lock


def _imports_under_way() -> set[str]:
    """The modules that other threads are importing. Python has no public way to ask."""
    names = set()
    references = sys.modules["_frozen_importlib"]._module_locks.copy()
    for name, reference in references.items():
        lock = reference()
        # A lock without an owner is about to get one.
        if lock is not None and lock.owner != threading.get_ident():
            names.add(name)
    return names - _endless_imports


def _wait_for_imports() -> None:
    earlier: set[str] = set()
    changed_at = time.monotonic()
    while names := _imports_under_way():
        if names != earlier:
            earlier = names
            changed_at = time.monotonic()
        elif time.monotonic() - changed_at > _ENDLESS_AFTER:
            _endless_imports.update(names)
        time.sleep(_IMPORT_PAUSE)


def _shared_locks() -> list[Any]:
    """Those of the `_SHARED_LOCKS` whose modules are loaded."""
    locks = []
    for module, path in _SHARED_LOCKS:
        with suppress(KeyError, AttributeError):
            locks.append(attrgetter(path)(sys.modules[module]))
    return locks


def _release(lock: Any) -> None:
    with suppress(RuntimeError):  # In a child, the lock's own library may have reset it already.
        lock.release()


def _take(locks: list[Any], patience: float, held: ExitStack) -> Any:
    """Acquire locks into `held`. Stop at the first that stays busy, and return it."""
    for lock in locks:
        if not lock.acquire(timeout=patience):
            return lock
        held.callback(_release, lock)
    return None


def _stop_opencv_threads() -> None:
    """A child that lowers OpenCV's number of threads would wait for threads that it lacks.

    A limit of one ends them, and OpenCV starts them again when it next needs them.
    """
    with suppress(KeyError, AttributeError):  # OpenCV is not loaded.
        cv2 = sys.modules["cv2"]
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        cv2.setNumThreads(threads)


def _before_fork() -> None:
    patience = _FIRST_PATIENCE
    while True:
        _wait_for_imports()
        started = time.monotonic()
        with ExitStack() as held:
            _imp.acquire_lock()  # Now no import can begin.
            held.callback(_imp.release_lock)
            if _imports_under_way():
                continue
            busy = _take([_thread_locks_guard], patience, held)
            if busy is None:
                # The shared locks come last, since a thread may need them to leave `unforked`.
                busy = _take([*_thread_locks, *_shared_locks()], patience, held)
            if busy is None:
                _stop_opencv_threads()
                _own.held = held.pop_all()
                return
        # Its holder may be waiting for something that we held, so wait with empty hands.
        with busy:
            pass
        # Threads that are always at work can be stopped only by outwaiting each in turn.
        patience += time.monotonic() - started


def _after_fork() -> None:
    held = _own.held
    _own.held = None
    if held is not None:  # Python forks even if Ctrl-C has ended the wait.
        held.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
