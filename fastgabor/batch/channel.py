"""Sends objects between a process and its own worker, over a pair of sockets.

An array's bytes are sent after the pickle and not inside it, so the system can copy them into place
in one call that frees the GIL. `multiprocessing` would read them in pieces and copy them several
times, all while holding the GIL.
"""

import pickle
import socket
from typing import Any

import numpy as np

_LENGTH_BYTES = 8


def send(channel: socket.socket, message: object) -> None:
    """Send one object. It waits while the other end is not receiving."""
    buffers: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, 5, buffer_callback=buffers.append)
    head = pickle.dumps((body, [buffer.raw().nbytes for buffer in buffers]))
    channel.sendall(len(head).to_bytes(_LENGTH_BYTES) + head)
    for buffer in buffers:
        channel.sendall(buffer.raw())


def receive(channel: socket.socket) -> Any:
    """The next object. Raises `ConnectionError` once the other end has gone."""
    length = int.from_bytes(_read(channel, _LENGTH_BYTES))
    body, sizes = pickle.loads(_read(channel, length))
    return pickle.loads(body, buffers=[_read(channel, size) for size in sizes])


def _read(channel: socket.socket, size: int) -> memoryview:
    whole = np.empty(size, np.uint8).data
    rest = whole
    while rest:
        count = channel.recv_into(rest, 0, socket.MSG_WAITALL)
        if not count:
            raise ConnectionError("the other end has gone")
        rest = rest[count:]
    return whole
