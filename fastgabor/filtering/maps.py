"""Scans images into maps: one for each filter or pooled, as floats or as rounded integers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._runtime import native
from .._runtime.arrays import Array, aligned
from .._runtime.checks import check_choice, check_integer
from .._runtime.native import core
from .._runtime.threads import for_each_batch
from .bank import BORDERS, GaborBank
from .basis import basis_for, search_cost
from .engines.costs import costs
from .engines.offers import METHODS, Request
from .pools import Pool, PoolTables, pool_tables
from .records import LANES, REAL
from .scan.driver import Sink, scan
from .scan.planner import Stage, plan
from .scan.thin_images import transposed

# The responses that one thread computes between two returns to Python.
_BATCH_RESPONSES = 2**24
# Nanoseconds to transpose one pixel or result.
_TRANSPOSING_COST = 1.0
# A thread keeps many planes at once only if all its buffers then fit in this many bytes.
_MOST_SPACE = 24 << 20

# The engines write floats to the maps themselves.
_FLOATS = Sink(planes=0)
# Integers are rounded from a plane.
_INTEGERS = Sink()

#: `write(stack, out)` fills the C-contiguous maps (n, maps, h, w) of a stack (n, H, W).
type Writer = Callable[[Array, Array], None]


def checked_request(bank: GaborBank, method: Any, form: int, stride: Any, border: Any) -> Request:
    """The request for a user's parameters."""
    border = bank.border if border is None else check_choice("border", border, BORDERS)
    method = check_choice("method", method, METHODS)
    return Request(method, form, check_integer("stride", stride), border)


def write_maps(
    bank: GaborBank,
    request: Request,
    pool: Pool | None,
    n_jobs: int | None,
    images: Array,
    out: Array,
) -> None:
    """Scan images (..., H, W) into (..., maps, h, w), in the dtype of `out`."""
    height, width = images.shape[-2:]
    responses = max(len(bank.filters) * out.shape[-2] * out.shape[-1], height * width)
    if pool is not None:
        tables = pool_tables(bank, pool)
        sink = Sink(pool=tables.pooling)
    elif out.dtype.kind in "iu":
        sink = _INTEGERS
    else:
        sink = _FLOATS

    if width < LANES and _is_quicker_transposed(bank, request, sink, height, width, out.shape[-3]):
        bank = transposed(bank)
        images = images.swapaxes(-1, -2)
        out = out.swapaxes(-1, -2)

    write: Writer
    if pool is None:
        write = partial(scan, bank, request, sink, n_jobs)
    else:
        bank, request, sink = _pooled_scan(bank, request, tables, images.shape[-2:])
        write = partial(_write_pooled, partial(scan, bank, request, sink, n_jobs), tables.starts)
    write_in_batches(write, images, out, _BATCH_RESPONSES // responses, n_jobs)


def _write_pooled(add: Writer, starts: Array, stack: Array, out: Array) -> None:
    """Filters are pooled as floats, and only the result is rounded."""
    floats = out if out.dtype == np.float32 else aligned(out.shape, np.float32, np.empty)
    floats[...] = starts
    add(stack, floats)
    if floats is not out:
        core.round_into(native.variant, floats.ravel(), out)


def _stages(bank: GaborBank, request: Request, sink: Sink, shape: tuple[int, ...]) -> list[Stage]:
    return plan(bank, (shape[0], shape[1]), request, sink.planes, bank.border, native.variant)


def _cost(stages: list[Stage]) -> float:
    return sum(stage.cost for stage in stages)


def _is_quicker_transposed(
    bank: GaborBank, request: Request, sink: Sink, height: int, width: int, maps: int
) -> bool:
    """Vectors run along the rows, so an image of a few columns may be quicker on its side."""
    if request.method != "auto" or request.margin or height <= 2 * width:
        return False
    upright = _cost(_stages(bank, request, sink, (height, width)))
    on_its_side = _cost(_stages(transposed(bank), request, sink, (width, height)))
    copies = _TRANSPOSING_COST * height * width * (1 + maps / request.stride**2)
    return on_its_side + copies < upright


def _fits(stages: list[Stage]) -> bool:
    return all(stage.tiling.space <= _MOST_SPACE for stage in stages)


def _pooled_scan(
    bank: GaborBank, request: Request, tables: PoolTables, shape: tuple[int, ...]
) -> tuple[GaborBank, Request, Sink]:
    """A scan of the bank itself or, if that is quicker, of a basis that is then mixed."""
    plain = bank, request, Sink(pool=tables.pooling, planes=tables.planes)
    if not _fits(_stages(*plain, shape)):
        plain = bank, request, Sink(pool=tables.pooling)
    plain_cost = _cost(_stages(*plain, shape))
    if request.method == "separable" or plain_cost < search_cost(bank):
        return plain
    basis = basis_for(bank, request.form)
    if basis is None:
        return plain

    mixed = (
        basis.bank,
        request._replace(form=REAL),
        Sink(pool=tables.pooling, mixing=basis.mixing, planes=len(basis.bank)),
    )
    stages = _stages(*mixed, shape)
    # A tile is mixed at once, so all its planes must come from one stage.
    if len(stages) > 1 or not _fits(stages):
        return plain
    outputs = shape[0] * shape[1] / request.stride**2
    mixing_cost = basis.products * outputs * costs().direct_tap
    return mixed if _cost(stages) + mixing_cost < plain_cost else plain


def write_in_batches(
    write: Writer, images: Array, out: Array, longest: int, n_jobs: int | None
) -> None:
    """Call `write` with batches of at most `longest` images, and C-contiguous maps for each."""
    if images.ndim == 2:
        _write_batch(write, images, out, None)  # As an index, None adds the axis of images.
        return
    for stack, results in _stacks(images, out):
        for_each_batch(len(stack), longest, partial(_write_batch, write, stack, results), n_jobs)


def _write_batch(write: Writer, stack: Array, out: Array, batch: slice | None) -> None:
    wanted = out[batch]
    if wanted.flags.carray:  # Contiguous, aligned and writable.
        write(stack[batch], wanted)
        return
    target = np.empty(wanted.shape, wanted.dtype)
    write(stack[batch], target)
    wanted[...] = target


def _stacks(images: Array, out: Array) -> Iterator[tuple[Array, Array]]:
    """Views of both with one leading axis."""
    if images.flags.c_contiguous and out.flags.c_contiguous:
        yield images.reshape(-1, *images.shape[-2:]), out.reshape(-1, *out.shape[-3:])
    else:
        for at in np.ndindex(images.shape[:-3]):
            yield images[at], out[at]
