"""Looks through a gallery for what would make it name the wrong people, or nobody."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.arrays import Array
from .._runtime.threads import parallel_map
from ..matching.layout import Layout
from ..matching.probe import Probe, TemplateProbe
from ..matching.references import References
from ..matching.sketches import Sketcher
from .decision import Margins, Odds, weigh
from .evidence import measure
from .labels import Label
from .state import State

# Each image that is examined is compared with all, so of a large gallery only a sample is.
_MOST_PAIRS = 2 * 10**7
_LEAST_EXAMINED = 200
# Each image is one more chance of a false alarm. So a finding that rests on a single image must
# hold at this strict false-match rate.
_RATE = 1e-3
# Only uncropped images of different people pass this usual score, or this `Evidence.scene`.
_SHARED_LEVEL = 0.69
_SHARED_SCENE = 0.06
_BATCH = 32


class OddPhotograph(NamedTuple):
    """An enrolled image that is unlike its person's others."""

    label: Label
    #: Its place among all the model's images, in the order of enrolment, from 0.
    place: int
    #: Whom it looks like instead, if anyone.
    resembles: Label | None


class Findings(NamedTuple):
    """What a recogniser's `check` found.

    Attributes
    ----------
    look_alikes : list of (label, label)
        Pairs of names that look like one person.
    odd_photographs : list of (label, place, resembles)
        Images that are unlike their person's others. `place` counts all the model's images in the
        order of enrolment, from 0. `resembles` is whom it looks like instead, or None.
    uncropped : bool
        Whether the images share so much background that different people look alike.
    expected_acceptance : float or None
        The share of enrolled images that are named when each is left out in turn, or None if
        nobody has two. Templates cannot be shifted as a photograph is, so it is low for loose
        crops.
    examined : int
        How many images were examined.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(2, 2)
    >>> model = fg.LocalGaborRecognizer().fit(images, labels)
    >>> findings = model.check()
    >>> findings.look_alikes, findings.examined
    ([], 4)
    """

    look_alikes: list[tuple[Label, Label]]
    odd_photographs: list[OddPhotograph]
    uncropped: bool
    expected_acceptance: float | None
    examined: int

    def messages(self, names: Sequence[str] = ()) -> list[str]:
        """The problems in words.

        Parameters
        ----------
        names : sequence of str, optional
            What to call each of the model's images, in the order of enrolment.

        Returns
        -------
        list of str

        Examples
        --------
        >>> import fastgabor as fg
        >>> fg.Findings([("Ann", "Anne")], [], False, None, 2).messages()
        ["'Ann' and 'Anne' look like one person"]
        """
        found = [f"{a!r} and {b!r} look like one person" for a, b in self.look_alikes]
        for label, place, resembles in self.odd_photographs:
            image = f"image {place} of the model"
            if names and names[place]:
                image = names[place]
            instead = "" if resembles is None else f", and like {resembles!r}"
            found.append(f"{image} may be misfiled: it looks unlike {label!r}{instead}")
        if self.uncropped:
            found.append(
                "the images share so much background that different people look alike, and known"
                " faces may be refused: crop them to the face, or use `detector=`"
            )
        return found


# What is found when one enrolled image is searched for with one person as its candidate.
_TRIAL = np.dtype(
    [
        ("row", int),  # The candidate's image that it is most like.
        ("score", float),
        ("lead", float),  # Over its scores for other people, in deviations.
        ("named", bool),  # At the model's false-match rate.
        ("sure", bool),  # Named even at _RATE.
        ("scene", float),  # As in `Evidence`.
    ]
)


def check(state: State, rate: float, person: int | None, n_jobs: int | None) -> Findings:
    """Try each image, or each of one person's, as its own person and as the nearest other."""
    layout = state.standard
    references = state.gallery.standard_references
    if layout is None or len(references) < 2:
        return Findings([], [], False, None, 0)
    owners = references.owners
    labels = state.gallery.classes.tolist()
    rows = references.in_order_of_content() if person is None else references.rows_of(person)
    rows = rows[: max(_LEAST_EXAMINED, _MOST_PAIRS // len(references))]
    own, rival = np.zeros((2, len(references)), _TRIAL)
    accompanied = rows[references.sizes[owners[rows]] > 1]  # Their person has other images.
    rivalled = rows if len(labels) > 1 else rows[:0]  # There are other people.
    own[accompanied] = _trials(state, accompanied, owners[accompanied], rate, n_jobs)
    rivals = _nearest_others(layout, references, rivalled, n_jobs)
    rival[rivalled] = _trials(state, rivalled, rivals, rate, n_jobs)

    # An image is odd if it is not named as its person, and either is named as someone else, or
    # is no more like its person than a stranger is although most of the others are named.
    refused = np.zeros(len(references), bool)
    refused[accompanied] = ~own["named"][accompanied]
    misfiled = refused & rival["sure"] & (rival["score"] > own["score"])
    named = np.bincount(owners, own["named"])[owners]
    lost = refused & (own["lead"] < 1) & (named >= np.maximum(2, 2 / 3 * references.sizes[owners]))

    pairs = _look_alikes(owners, rows, rival, misfiled)
    odd = []
    for row in np.flatnonzero(misfiled | lost):
        owner = owners[row]
        nearest = owners[rival["row"][row]]
        if (min(owner, nearest), max(owner, nearest)) in pairs:
            continue  # The two names explain it.
        resembles = labels[nearest] if misfiled[row] else None
        odd.append(OddPhotograph(labels[owner], int(row), resembles))

    scenes = rival["scene"][rivalled] if len(rivalled) else own["scene"][accompanied]
    is_uncropped = np.median(scenes) > _SHARED_SCENE
    if not pairs:  # Two names for one person raise the level too.
        is_uncropped |= references.cohort(layout).level > _SHARED_LEVEL
    acceptance = None
    if len(accompanied):
        acceptance = float(np.mean(own["named"][accompanied]))
    look_alikes = [(labels[one], labels[other]) for one, other in sorted(pairs)]
    return Findings(look_alikes, odd, bool(is_uncropped), acceptance, len(rows))


def _look_alikes(owners: Array, rows: Array, rival: Array, misfiled: Array) -> set[tuple[int, int]]:
    """Pairs of people of whom half of either's images are named as the other."""
    votes = defaultdict(list)
    pairs = set()
    examined = np.bincount(owners[rows])
    for row in rows[rival["named"][rows]]:
        votes[owners[row], owners[rival["row"][row]]].append(row)
    for (one, other), voters in votes.items():
        matched = rival["row"][voters]
        # One misfiled image must not explain it all.
        if len(voters) > 1:
            convincing = len(set(matched)) > 1 or not misfiled[matched[0]]
        else:
            convincing = rival["sure"][voters[0]] and not misfiled[[*voters, *matched]].any()
        if convincing and 2 * len(voters) >= examined[one]:
            pairs.add((min(one, other), max(one, other)))
    return pairs


def _nearest_others(
    layout: Layout, references: References, rows: Array, n_jobs: int | None
) -> Array:
    """For each of `rows`, the other person who has the nearest sketch."""
    sketcher = Sketcher(layout)
    owners = references.owners
    sketches = sketcher.sketch(references.templates, n_jobs)

    def nearest(part: int) -> Array:
        some = rows[part * _BATCH : (part + 1) * _BATCH]
        distances = sketcher.distances(layout.with_mirrors(references.templates[some]), sketches, 1)
        distances = distances.reshape(-1, len(some), len(owners)).min(axis=0)
        return owners[np.where(owners[some, None] == owners, np.inf, distances).argmin(axis=1)]

    return np.concatenate([rows[:0], *parallel_map(-(-len(rows) // _BATCH), nearest, n_jobs)])


def _trials(state: State, rows: Array, candidates: Array, rate: float, n_jobs: int | None) -> Array:
    """Apply the decision rule to enrolled images, each without itself."""
    layout = state.standard
    references = state.gallery.standard_references
    assert layout is not None
    out = np.zeros(len(rows), _TRIAL)

    def work(part: int) -> None:
        some = slice(part * _BATCH, (part + 1) * _BATCH)
        probes: list[Probe] = [
            TemplateProbe(layout, references.templates[row]) for row in rows[some]
        ]
        found = measure(layout, references, probes, candidates[some], 1, rows[some])

        def weighed(rate: float) -> Margins:
            return weigh(found, Odds.of_search(rate, references.sizes, candidates[some]))

        standing = found.standing
        sure = weighed(_RATE)
        trials = out[some]
        trials["row"] = found.row
        trials["score"] = standing.score
        trials["scene"] = found.scene
        trials["lead"] = np.where(
            standing.people, (standing.score - standing.level) / sure.deviation, np.inf
        )
        trials["named"] = state.searches.margins(weighed, rate).least >= 0
        trials["sure"] = sure.least >= 0

    parallel_map(-(-len(rows) // _BATCH), work, n_jobs)
    return out
