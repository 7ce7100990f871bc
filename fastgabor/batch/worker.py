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
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from .._runtime.errors import FastGaborError
from ..images.collection import Item, name_of
from .channel import receive, send


class _End(NamedTuple):
    """What follows a request's last result."""

    failure: Exception | None
    warned: list[Any]


class Worker:
    """One process, for one thread at a time."""

    def __init__(self) -> None:
        # It must find the same packages as this process, and has no use for a pool of BLAS threads.
        settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | settings,
                process_group=0,  # Out of reach of Ctrl-C, even while it starts.
            )

    def stream(
        self, function: Callable[..., Any], items: Sequence[Item], *arguments: Any
    ) -> Iterator[Any]:
        """What `function(items, *arguments)` yields in the process, or else its one result.

        It must be read to its end before the worker is used again.
        """
        try:
            send(self._channel, partial(function, items, *arguments))
            while not isinstance(reply := receive(self._channel), _End):
                yield reply
        except ConnectionError:
            status = self.process.wait()
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            raise FastGaborError(
                f"a worker process ended with {cause} at or after {name_of(items[0], 0)};"
                " run the command again to go on, with fewer --jobs if memory ran out"
            ) from None
        for warning in reply.warned:
            warnings.warn(warning, stacklevel=1)
        if reply.failure:
            raise reply.failure

    def close(self) -> None:
        """End the process, once no thread uses it."""
        self.process.kill()
        self.process.wait()
        self._channel.close()


def serve() -> None:
    """Answer the requests that come on standard input, until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel = socket.socket(fileno=0)
    requests: SimpleQueue[Callable[[], Any]] = SimpleQueue()

    def listen() -> None:
        # However the parent ends, its socket closes. This thread sees that even in mid-request.
        try:
            while True:
                requests.put(receive(channel))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(ConnectionError):
        while True:
            _answer(channel, requests.get())


def _answer(channel: socket.socket, request: Callable[[], Any]) -> None:
    failure = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            results = request()
            for result in results if isinstance(results, Iterator) else [results]:
                send(channel, result)
                del result  # It may be large, and need not wait for the next.
        except Exception as error:
            failure = error
    send(channel, _End(failure, [warning.message for warning in caught]))
