"""Applies the decision rule to a recogniser's state: to searches, and to pairs."""

import zlib
from collections.abc import Callable
from dataclasses import fields

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.threads import parallel_map
from ..faces.face_batch import FaceBatch
from ..matching.layout import Layout
from ..matching.probe import Probe
from ..matching.short_list import search
from .calibration import REFERENCE_RATE
from .decision import Margins, Odds, weigh
from .evidence import measure, measure_pair
from .gallery import best_per_person
from .state import State

#: Gives the uncalibrated margins at a false-match rate.
type Weighing = Callable[[float], Margins]


def score_people(state: State, probes: list[Probe], short: bool, n_jobs: int | None) -> Array:
    """Scores (probes, people). With `short`, people who cannot come first may get -inf."""
    references = state.gallery.references
    return best_per_person(
        search(state.matcher, probes, references, short, n_jobs), references.owners
    )


def judge_search(
    state: State, faces: FaceBatch, short: bool, n_jobs: int | None
) -> tuple[Array, Weighing]:
    """The scores (faces, people), and the margins by which each face is its best candidate."""
    probes, standard = probes_of(state, faces, True)
    scores = score_people(state, probes, short, n_jobs)
    candidates = scores.argmax(axis=1)
    enrolled = state.gallery.standard_references
    evidence = measure(standard_of(state), enrolled, standard, candidates, n_jobs)
    return scores, lambda rate: weigh(evidence, Odds.of_search(rate, enrolled.sizes, candidates))


def probes_of(state: State, faces: FaceBatch, is_judged: bool) -> tuple[list[Probe], list[Probe]]:
    """Faces as the matcher takes them and, if they are to be judged, as the decision rule does."""
    probes = state.probes(faces)
    if not is_judged:
        return probes, []
    layout = standard_of(state)
    standard = probes if state.is_standard else state.standard_probes(faces)
    if faces.features is None:
        # The views include the plain counts, so making them first saves filtering a face twice.
        for probe in standard:
            probe.views(layout)
    return probes, standard


def judge_pair(state: State, pair: list[Probe], n_jobs: int | None) -> Weighing:
    """The margins by which two standard probes are one person: the mean of both ways."""
    ways = [_judge_one_way(state, a, b.features, n_jobs) for a, b in (pair, pair[::-1])]

    def both(rate: float) -> Margins:
        found = [way(rate) for way in ways]
        means = (np.mean([getattr(one, field.name) for one in found]) for field in fields(Margins))
        return Margins(*map(np.atleast_1d, means))

    return both


def _judge_one_way(state: State, probe: Probe, template: Array, n_jobs: int | None) -> Weighing:
    enrolled = state.gallery.standard_references
    evidence = measure_pair(standard_of(state), enrolled, probe, template, n_jobs)
    return lambda rate: weigh(evidence, Odds.of_pair(rate))


def search_margins(state: State, faces: FaceBatch, n_jobs: int | None) -> Array:
    """Both tests' margins (faces, tests) at the REFERENCE_RATE."""
    found = judge_search(state, faces, True, n_jobs)[1](REFERENCE_RATE)
    return np.column_stack([found.standing, found.floor])


def pair_margins(state: State, faces: FaceBatch, n_jobs: int | None) -> Array:
    """Both tests' margins (pairs, tests), for each face paired with one other.

    The pairs go by a hash of the pixels, so that the faces' order changes nothing.
    """
    hashes = [zlib.crc32(pixels.tobytes()) for pixels in faces.pixels]
    _, rows = np.unique(hashes, return_index=True)

    def work(at: int) -> list[float]:
        probe, other = state.standard_probes(faces[rows[[at - 1, at]]])
        found = _judge_one_way(state, probe, other.features, 1)(REFERENCE_RATE)
        return [found.standing[0], found.floor[0]]

    return np.array(parallel_map(len(rows), work, n_jobs)).reshape(-1, 2)


def standard_of(state: State) -> Layout:
    """The layout of the standard templates, without which there is no automatic threshold."""
    if state.standard is None:
        raise InputError(
            "this model comes from format 1, and lacks the templates that tell strangers apart:"
            " train it again, or give a threshold"
        )
    return state.standard
