"""How a Numba kernel reads a scan, without returning to Python between images.

A consumer is a Numba kernel of the form::

    now = record(address, RESPONSES)
    while advance(address):
        ...  # Read filter `now.filter` on the current tile of `now.image`, at `now.values`.

csrc/stepping.pxi says what each field means. Rows may be read in whole vectors, but the lanes past
the tile's width hold anything.
"""

from ..._runtime.jit import inlined
from ..._runtime.pointers import call, record
from ..records import RESPONSES


@inlined
def advance(address: int) -> bool:
    """Move on to the next filter's responses, if any."""
    return call(record(address, RESPONSES).advance, address) != 0
