"""Applies the decision rule to a recogniser's state: to searches, and to pairs."""

import zlib
from collections.abc import Callable
from dataclasses import fields

import numpy as np

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.threads import parallel_map
from ..faces.described import Described
from ..matching.probe import Probe
from ..matching.references import References
from ..matching.short_list import search
from .calibration import REFERENCE_RATE, Calibration
from .decision import Margins, Odds, weigh, weigh_without_templates
from .evidence import Standing, measure
from .gallery import best_per_person
from .state import State

#: Gives the uncalibrated margins at a false-match rate.
type Weighing = Callable[[float], Margins]

# A model without standard templates needs this many people, or a calibration.
_LEAST_PEOPLE = 4


def score_people(state: State, probes: list[Probe], short: bool, n_jobs: int | None) -> Array:
    """Scores (probes, people). With `short`, people who cannot come first may get -inf."""
    references = state.gallery.references
    return best_per_person(
        search(state.matcher, probes, references, short, n_jobs), references.owners
    )


def judge_search(
    state: State, faces: Described, short: bool, n_jobs: int | None
) -> tuple[Array, Weighing]:
    """The scores (faces, people), and the margins by which each face is its best candidate."""
    probes, sizes = state.probes(faces), state.gallery.sizes
    if state.standard is None:
        scores = score_people(state, probes, short, n_jobs)
        chances = np.sqrt(sizes).sum()
        best = scores.max(axis=1), scores.argmax(axis=1)
        return scores, _without_templates(state, probes, *best, chances, n_jobs)
    standard = probes if state.is_standard else state.standard_probes(faces)
    if faces.features is None:
        # The views include the plain counts, so making them first saves filtering a face twice.
        for probe in standard:
            probe.views(state.standard)
    scores = score_people(state, probes, short, n_jobs)
    candidates = scores.argmax(axis=1)
    evidence = measure(
        state.standard, state.gallery.standard_references, standard, candidates, n_jobs
    )
    return scores, lambda rate: weigh(evidence, Odds.of_search(rate, sizes, candidates))


def judge_pair(state: State, pair: Described, score: float, n_jobs: int | None) -> Weighing:
    """The margins by which two faces with this score are one person: the mean of both ways."""
    if state.standard is None:
        probes = state.probes(pair)
        closest = (
            score_people(state, probes, True, n_jobs).argmax(axis=1)
            if len(state.gallery)
            else np.zeros(2, int)
        )
        ways = [_without_templates(state, probes, np.full(2, score), closest, 1, n_jobs)]
    else:
        probes = state.standard_probes(pair)
        ways = [_judge_one_way(state, a, b.features, n_jobs) for a, b in (probes, probes[::-1])]

    def both(rate: float) -> Margins:
        found = [way(rate) for way in ways]
        means = (np.mean([getattr(one, field.name) for one in found]) for field in fields(Margins))
        return Margins(*map(np.atleast_1d, means))

    return both


def _judge_one_way(state: State, probe: Probe, template: Array, n_jobs: int | None) -> Weighing:
    """Search for a probe among the cohort and a standard template, which is the candidate."""
    assert state.standard is not None
    layout, enrolled = state.standard, state.gallery.standard_references
    templates, owners = template[None], np.zeros(1, int)
    if len(enrolled):
        rows = enrolled.cohort_rows
        # The probe may be of someone who is enrolled, so the likeliest person is left out.
        scores = layout.pooled(probe.blocks(layout, enrolled.templates, rows, 0, n_jobs))
        rows = rows[enrolled.owners[rows] != enrolled.owners[rows[scores.argmax()]]]
        templates = np.concatenate([templates, enrolled.templates[rows]])
        owners = np.append(owners, 1 + np.unique(enrolled.owners[rows], return_inverse=True)[1])
    evidence = measure(
        layout, References(templates, templates[:, :0], owners), [probe], owners[:1], n_jobs
    )
    return lambda rate: weigh(evidence, Odds.of_pair(rate))


def _without_templates(
    state: State,
    probes: list[Probe],
    score: Array,
    candidates: Array,
    chances: float,
    n_jobs: int | None,
) -> Weighing:
    """For a model with no standard templates: how each `score` stands among the matcher's own."""
    references = state.gallery.references
    scores, owners = np.zeros((len(probes), 1)), np.full(1, -1)
    if len(references):
        owners = references.owners[references.cohort_rows]
        scores = state.matcher.score(probes, references, references.cohort_rows, n_jobs)
    standing = Standing.among(
        score, scores, (owners != candidates[:, None]) & (owners >= 0), owners
    )
    prior = state.searches.floor.scale if state.searches.floor else None
    return lambda rate: weigh_without_templates(standing, rate / chances, prior)


def search_margins(state: State, faces: Described, n_jobs: int | None) -> Array:
    """Both tests' margins (faces, tests) at the REFERENCE_RATE."""
    found = judge_search(state, faces, True, n_jobs)[1](REFERENCE_RATE)
    return np.column_stack([found.standing, found.floor])


def pair_margins(state: State, faces: Described, n_jobs: int | None) -> Array:
    """Both tests' margins (pairs, tests), for each face paired with one other.

    The pairs go by a hash of the pixels, so that the faces' order changes nothing.
    """
    rows = np.unique([zlib.crc32(pixels.tobytes()) for pixels in faces.pixels], return_index=True)[
        1
    ]

    def work(at: int) -> list[float]:
        probe, other = state.standard_probes(faces[rows[[at - 1, at]]])
        found = _judge_one_way(state, probe, other.features, 1)(REFERENCE_RATE)
        return [found.standing[0], found.floor[0]]

    return np.array(parallel_map(len(rows), work, n_jobs)).reshape(-1, 2)


def check_decidable(state: State, calibration: Calibration) -> None:
    """Refuse where no automatic threshold can be trusted."""
    if (
        state.standard is None
        and not any(calibration)
        and len(state.gallery.classes) < _LEAST_PEOPLE
    ):
        raise InputError(
            f"no safe threshold is known for this format 1 model with under {_LEAST_PEOPLE} people:"
            " train it again, calibrate it, or give a threshold"
        )
