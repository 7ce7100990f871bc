"""Draws the random galleries of the matrix, and spreads its cells over the cores."""

import multiprocessing
import zlib
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from fastgabor.faces.face_batch import as_collection
from fastgabor.matching.probe import Probe

PEOPLE, IMAGES = (1, 2, 3, 5, 9, 10, 20, 30), (1, 3, 5)
#: A mixed gallery has guests of the kind under test, and the others from one of these.
HOSTS = ("ORL", "Scrapshots", "Yale B, even", "IMM, aligned", "LFW A-M")
#: People, images each, and guests.
MIXED_SIZES = (
    (2, 1, 1),
    (2, 5, 1),
    (3, 3, 1),
    (6, 3, 3),
    (9, 3, 1),
    (9, 5, 1),
    (10, 1, 5),
    (16, 1, 1),
    (30, 1, 1),
)
_STRANGERS = 60


class Cell(NamedTuple):
    """People x images of one kind of photograph, or of `host` and some guests of that kind."""

    kind: str
    people: int
    images: int
    guests: int = 0
    host: str | None = None

    def __str__(self):
        return (
            f"{self.kind}, {self.people} x {self.images}"
            + f", {self.guests} among {self.host}" * bool(self.host)
        )


class Trial(NamedTuple):
    """A gallery, and probes of the kind under test. A stranger's `truth` is None."""

    gallery: object
    labels: list
    probes: object
    truth: np.ndarray
    #: Each probe's person, as a number in a random order.
    order: np.ndarray


def cells_of(name, kinds):
    """Those in which a kind is under test."""
    sizes = [(n, k) for n in PEOPLE for k in IMAGES] + [(25, 1), (25, 5)] * (name == "ORL")
    source = name.partition(",")[0].removesuffix(" N-Z")
    hosts = [host for host in HOSTS if host in kinds and not host.startswith(source)]
    mixed = [Cell(name, *size, host) for host in hosts for size in MIXED_SIZES]
    return [Cell(name, *size) for size in sizes] + mixed


def _enrol(kind, people, images, rng):
    """The rows of a random gallery, or None if the kind has too few with 3 people to spare."""
    allowed = np.ones(len(kind.labels), bool) if kind.enrolled is None else kind.enrolled
    names, sizes = np.unique(kind.labels[allowed], return_counts=True)
    if people > min(np.sum(sizes >= images), len(names) - 3):
        return None
    chosen = rng.permutation(names[sizes >= images])[:people]
    rows = [np.flatnonzero(allowed & (kind.labels == name)) for name in chosen]
    return np.concatenate([rng.permutation(some)[:images] for some in rows])


def trials(cell, kinds, faces, count, seed=0, strangers=_STRANGERS):
    """`count` galleries, or none if the cell cannot be filled. `faces` are the described kinds."""
    rng, kind = np.random.default_rng([seed, zlib.crc32(str(cell).encode())]), kinds[cell.kind]
    for _ in range(count):
        rows = _enrol(kind, cell.guests or cell.people, cell.images, rng)
        hosts = (
            _enrol(kinds[cell.host], cell.people - cell.guests, cell.images, rng)
            if cell.host
            else []
        )
        if rows is None or hosts is None:
            return
        gallery, labels = faces[cell.kind][rows], kind.labels[rows].tolist()
        if cell.host:
            gallery = as_collection([gallery, faces[cell.host][hosts]])
            labels += [f"host {name}" for name in kinds[cell.host].labels[hosts]]
        # As plain crops, so that aligned and other kinds can share a gallery.
        gallery = replace(gallery, framings=np.full(len(gallery), "untouched"))
        free = np.ones(len(kind.labels), bool) if kind.enrolled is None else ~kind.enrolled
        free[rows] = False
        known = np.isin(kind.labels, labels)
        others = rng.permutation(np.flatnonzero(free & ~known))[:strangers]
        probes = np.append(rng.permutation(np.flatnonzero(free & known))[:40], others)
        truth = np.where(known[probes], kind.labels[probes].astype(object), None)
        names, people = np.unique(kind.labels[probes], return_inverse=True)
        order = np.random.default_rng(probes).permutation(len(names))[people]
        yield Trial(gallery, labels, faces[cell.kind][probes], truth, order)


def describe(model, kinds):
    """Each kind's faces, described."""
    return {name: model.describe(kind.items) for name, kind in kinds.items()}


@contextmanager
def remembering():
    """Work out each probe's intersection with each template once, for all galleries.

    Every result stays the same. It takes about 7 MB for each probe.
    """
    real, probes, places = Probe.blocks, {}, {}

    def blocks(self, layout, templates, rows, angle, n_jobs):
        key = zlib.crc32(self.pixels), self.pixels[40].tobytes(), layout.mirror
        if key not in probes:
            probes[key] = self, {}
        probe, tables = probes[key]
        marks = templates[rows, ::677]
        at = np.array([places.setdefault(mark.tobytes(), len(places)) for mark in marks])
        table = tables.get(angle, np.empty((0, 16, 1 + layout.mirror)))
        if len(table) <= at.max():
            more = np.full((len(places) + 256 - len(table), *table.shape[1:]), np.nan)
            table = tables[angle] = np.concatenate([table, more])
        if (new := np.isnan(table[at, 0, 0])).any():
            table[at[new]] = real(probe, layout, templates, rows[new], angle, 1).transpose(2, 0, 1)
        return table[at].transpose(1, 2, 0)

    with mock.patch.object(Probe, "blocks", blocks):
        yield


_work = None


def _run(name):
    with threadpool_limits(1), remembering():
        return _work(name)


def for_each_kind(work, names):
    """`work(name)` in order, each in a process of its own. It needs `fork`."""
    global _work
    _work = work
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        yield from pool.imap(_run, names)
