"""A process that reads images for its parent: the program, and the parent's handle on it.

It is a plain subprocess: `multiprocessing` would import the user's main script again, or fork.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from .._runtime.errors import FastGaborError
from ..images.collection import Item, name_of
from .channel import receive, send


class _Call(NamedTuple):
    """What the parent asks for."""

    function: Callable[..., Any]
    #: The keywords under which the function takes its callbacks.
    callbacks: list[str]


class _Callback(NamedTuple):
    """A reply that says that the function has called one of its callbacks."""

    name: str
    argument: Any


class _Outcome(NamedTuple):
    """The last reply to a call."""

    result: Any
    failure: Exception | None
    warned: list[Any]


class Worker:
    """One process, for one thread at a time."""

    def __init__(self) -> None:
        # It must find the same packages as this process, and has no use for BLAS's threads.
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | settings,
                process_group=0,  # Ctrl-C cannot reach it there, even while it starts.
            )

    def call[R](
        self, function: Callable[..., R], items: Sequence[Item], *arguments: Any, **callbacks: Any
    ) -> R:
        """Run `function(items, *arguments, **callbacks, n_jobs=1)` in the process.

        Each callback takes one argument. It runs here, while the function goes on there.
        """
        call = _Call(partial(function, items, *arguments, n_jobs=1), list(callbacks))
        replies = self._replies(call, items[0])
        try:
            while isinstance(reply := next(replies), _Callback):
                callbacks[reply.name](reply.argument)
        finally:
            # Replies that a failed callback left unread must not reach the worker's next user.
            with suppress(FastGaborError):
                deque(replies, maxlen=0)
        for warning in reply.warned:
            warnings.warn(warning, stacklevel=1)
        if reply.failure:
            raise reply.failure
        return reply.result

    def _replies(self, call: _Call, first: Item) -> Iterator[_Callback | _Outcome]:
        try:
            send(self._channel, call)
            while isinstance(reply := receive(self._channel), _Callback):
                yield reply
            yield reply
        except ConnectionError:
            status = self.process.wait()
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            raise FastGaborError(
                f"a worker process ended with {cause} at or after {name_of(first, 0)};"
                " run the command again to go on, with fewer `n_jobs=` if memory ran out"
            ) from None

    def close(self) -> None:
        """End the process, once no thread uses it."""
        self.process.kill()
        self.process.wait()
        self._channel.close()


def serve() -> None:
    """Answer the calls that come on standard input, until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = socket.socket(fileno=0)
    calls: SimpleQueue[_Call] = SimpleQueue()

    def listen() -> None:
        # However the parent ends, its socket closes. This thread sees that even during a call.
        try:
            while True:
                calls.put(receive(channel))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(ConnectionError):
        while True:
            _answer(channel, calls.get())


def _answer(channel: socket.socket, call: _Call) -> None:
    def forward(name: str, argument: Any) -> None:
        send(channel, _Callback(name, argument))

    result = None
    failure = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            result = call.function(**{name: partial(forward, name) for name in call.callbacks})
        except Exception as error:
            failure = error
    send(channel, _Outcome(result, failure, [warning.message for warning in caught]))
