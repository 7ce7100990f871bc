"""The enrolled templates."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.errors import InputError
from ..matching.protocol import References

MAX_GALLERY = 100_000


def check_gallery_size(count: int) -> None:
    """Refuse more images than one model holds."""
    if count > MAX_GALLERY:
        raise InputError(
            f"a model holds at most {MAX_GALLERY:,} images, not {count:,}: for more, put the"
            " vectors from embed, or from fastgabor extract --model, in a vector index"
        )


@dataclass
class _Room:
    """Buffers with rows to spare, so that enrolling does not copy the whole gallery each time."""

    buffers: list[Array] = field(default_factory=list)
    used: int = -1


@dataclass(frozen=True)
class Gallery:
    """One row for each enrolled image. Changes give a new gallery, so searches need no lock."""

    labels: Array
    #: The counts, flattened.
    templates: Array
    #: What the matcher derives from each template to search by.
    keys: Array
    _room: _Room = field(default_factory=_Room, repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gallery, (self.labels, self.templates, self.keys)

    @cached_property
    def _people(self) -> tuple[Array, Array, Array]:
        return np.unique(self.labels, return_inverse=True, return_counts=True)

    @property
    def classes(self) -> Array:
        """The people, sorted."""
        return self._people[0]

    @property
    def owners(self) -> Array:
        """Each row's index in `classes`."""
        return self._people[1]

    @property
    def sizes(self) -> Array:
        """Each person's number of images."""
        return self._people[2]

    @property
    def distinct_sizes(self) -> Array:
        """The same, with an image that was enrolled twice counted once."""
        digests = [zlib.crc32(row.data) for row in self.templates]
        return np.bincount(np.unique([self.owners, digests], axis=1)[0])

    @cached_property
    def references(self) -> References:
        """The rows as matchers take them."""
        return References(self.templates, self.keys, self.owners)

    def added(self, labels: Array, templates: Array, keys: Array) -> "Gallery":
        """This gallery and more rows."""
        if not len(self):
            return Gallery(labels, templates, keys)
        if labels.dtype.kind != self.labels.dtype.kind:
            kind = "strings" if self.labels.dtype.kind == "U" else "integers"
            raise InputError(f"the enrolled labels are {kind}, so new ones must be too")
        count, room = len(self) + len(labels), self._room
        check_gallery_size(count)
        if room.used != len(self) or len(room.buffers[0]) < count:
            parts = self.templates, self.keys
            room = _Room([aligned((count * 3 // 2, part.shape[1]), part.dtype) for part in parts])
            for buffer, part in zip(room.buffers, parts, strict=True):
                buffer[: len(self)] = part
        for buffer, part in zip(room.buffers, (templates, keys), strict=True):
            buffer[len(self) : count] = part
        room.used = count
        all_templates, all_keys = (buffer[:count] for buffer in room.buffers)
        return Gallery(np.concatenate([self.labels, labels]), all_templates, all_keys, room)

    def selected(self, rows: Array) -> "Gallery":
        """A copy of some rows."""
        return Gallery(self.labels[rows], self.templates[rows], self.keys[rows])

    def wipe(self, rows: Array) -> None:
        """Overwrite some rows, so that they do not linger in freed memory."""
        for part in self.templates, self.keys:
            if part.flags.writeable:
                part[rows] = 0


def best_per_person(scores: Array, owners: Array) -> Array:
    """Scores (probes, images) as (probes, people), where `owners` names every person from 0 on."""
    order = np.argsort(owners, kind="stable")
    return np.maximum.reduceat(
        scores[:, order], np.flatnonzero(np.diff(owners[order], prepend=-1)), axis=1
    )
