"""The enrolled templates."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._runtime.arrays import Array, aligned
from .._runtime.errors import InputError
from .._runtime.threads import process_lock
from ..matching.cohort_scores import EarlierScores
from ..matching.references import References
from .labels import Label, as_enrolled

MAX_GALLERY = 100_000


def check_gallery_size(count: int) -> None:
    """Refuse more images than one model holds."""
    if count > MAX_GALLERY:
        raise InputError(
            f"a model holds at most {MAX_GALLERY:,} images, not {count:,}: for more, put the"
            " vectors from embed in a vector index"
        )


@dataclass
class _Room:
    """Buffers with rows to spare, so that enrolling does not copy the whole gallery each time."""

    buffers: list[Array] = field(default_factory=list)
    used: int = -1
    #: Galleries that share the buffers agree in their first rows, and so in those rows' scores.
    scores: EarlierScores = field(default_factory=dict)
    standard_scores: EarlierScores = field(default_factory=dict)


@dataclass(frozen=True)
class Gallery:
    """One row for each enrolled image. Changes give a new gallery, so searches need no lock."""

    labels: Array
    #: The counts, flattened.
    templates: Array
    #: What the matcher derives from each template to search by.
    keys: Array
    #: The standard templates, for the decision rule. This has no columns if `templates` are
    #: standard already, or if a format 1 model has none.
    standard: Array
    _room: _Room = field(default_factory=_Room, repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Gallery, (self.labels, *self._parts)

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        return self.templates, self.keys, self.standard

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

    def person(self, label: Label) -> int:
        """The index in `classes` of a label, in any spelling."""
        people = self.classes.tolist()
        name = label
        if isinstance(label, str) and label.strip():
            name = as_enrolled(np.array([label]), self.classes).item()
        if name not in people:
            raise InputError(f"{label!r} is not enrolled")
        return people.index(name)

    @cached_property
    def references(self) -> References:
        """The rows as matchers take them."""
        return References(self.templates, self.keys, self.owners, earlier_scores=self._room.scores)

    @cached_property
    def standard_references(self) -> References:
        """The rows as the decision rule takes them: a photograph enrolled twice counts once."""
        templates = self.standard if self.standard.shape[1] else self.templates
        earlier = self._room.standard_scores
        distinct = References(
            templates, self.keys, self.owners, ignores_copies=True, earlier_scores=earlier
        )
        if templates is self.templates and distinct.sizes.sum() == len(self):
            return self.references  # Then the matcher and the rule share one cohort.
        return distinct

    def added(self, labels: Array, *parts: Array) -> Gallery:
        """This gallery and more rows, given their templates, keys and standard templates."""
        if not len(self):
            return Gallery(labels, parts[0], parts[1], parts[2])
        if labels.dtype.kind != self.labels.dtype.kind:
            kind = "strings" if self.labels.dtype.kind == "U" else "integers"
            raise InputError(f"the enrolled labels are {kind}, so new ones must be too")
        count = len(self) + len(labels)
        room = self._room
        check_gallery_size(count)
        with process_lock:  # A copy of the recogniser shares the room, and may claim it first.
            is_claimed = room.used == len(self) and len(room.buffers[0]) >= count
            if is_claimed:
                room.used = count
        if not is_claimed:
            rows = count * 3 // 2
            buffers = [aligned((rows, part.shape[1]), part.dtype) for part in self._parts]
            room = _Room(buffers, count)
            for buffer, part in zip(room.buffers, self._parts, strict=True):
                buffer[: len(self)] = part
        for buffer, part in zip(room.buffers, parts, strict=True):
            buffer[len(self) : count] = part
        templates, keys, standard = (buffer[:count] for buffer in room.buffers)
        return Gallery(np.concatenate([self.labels, labels]), templates, keys, standard, room)

    def selected(self, rows: Array) -> Gallery:
        """A copy of some rows."""
        return Gallery(
            self.labels[rows], self.templates[rows], self.keys[rows], self.standard[rows]
        )

    def with_keys(self, keys: Array) -> Gallery:
        """The same rows, for another matcher."""
        return Gallery(self.labels, self.templates, keys, self.standard)


def best_per_person(scores: Array, owners: Array) -> Array:
    """Scores (probes, images) as (probes, people), where `owners` names every person from 0 on."""
    order = np.argsort(owners, kind="stable")
    starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
    return np.maximum.reduceat(scores[:, order], starts, axis=1)
