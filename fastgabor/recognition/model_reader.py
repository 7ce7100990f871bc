"""Opens a model file as the recogniser that saved it. This undoes model_writer.py."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.arrays import Array, take
from .._runtime.checks import check_choice, check_integer, check_number
from .._runtime.files import PathLike
from ..faces.detection import DETECTORS
from ..features.local_patterns import LocalGaborPatterns
from ..filtering.engines.transforms import has_pyfftw
from ..learning.rbf import RBFNetwork
from ..matching.bfld import BfldMatcher
from ..matching.dcv import DcvMatcher
from ..storage import container, format3
from ..storage.format2 import as_parameters
from .calibration import REFERENCE_RATE, Calibration, Tail
from .dcv import GaborDCVRecognizer, gallery_of
from .decision import Odds, cohort_weight
from .evidence import STANDARD_WIDTH, gives_standard_templates, standard_layout
from .gallery import Gallery
from .labels import as_labels
from .local import LocalGaborRecognizer
from .state import State


def load(path: PathLike) -> LocalGaborRecognizer | GaborDCVRecognizer:
    """Read a recogniser that `save` wrote. The file holds no code, and none is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    LocalGaborRecognizer or GaborDCVRecognizer

    Raises
    ------
    ModelFileError
        If the file is truncated, damaged or from a newer release.

    Examples
    --------
    >>> import fastgabor as fg
    >>> images, labels = fg.generate_faces(2, 1)
    >>> model = fg.LocalGaborRecognizer().fit(images, labels)
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/people.fgm")
    ...     fg.load(f"{folder}/people.fgm").classes_.tolist()
    ['person1', 'person2']
    """
    with container.reading(path) as (fields, arrays):
        parameters = as_parameters(fields["parameters"])
        check_choice("detector", parameters["detector"], (None, *DETECTORS))
        restore: Any = {"patterns": _patterns_model, "dcv": _dcv_model}[fields["kind"]]
        model = restore(parameters, fields, arrays)
        model._state = _completed(model._state, model.framing, fields, arrays)
        return model


def _completed(
    state: State, framing: str, fields: dict[str, Any], arrays: dict[str, Array]
) -> State:
    """`state` with what both kinds store: standard templates, calibrations and the alignment."""
    aligned = bool(fields["aligned"])
    searches = Calibration.from_json(fields["searches"])
    pairs = Calibration.from_json(fields["pairs"])
    if "standard" in arrays:
        standard = take(arrays, "standard", np.uint8, len(state.gallery), STANDARD_WIDTH)
        state = replace(state, gallery=replace(state.gallery, standard=standard))
    elif not gives_standard_templates(state.descriptor, state.preparation):
        state = replace(state, standard=None)  # It began as format 1.
    if not aligned:
        framing = "paper"
    preparation = replace(state.preparation, aligned_only=aligned, framing=framing)
    if fields["version"] <= 3:
        sizes = state.gallery.sizes
        searches = _carried_over(searches, state, sizes)
        pairs = _carried_over(pairs, state, np.ones(1))
    return replace(state, preparation=preparation, searches=searches, pairs=pairs)


def _carried_over(calibration: Calibration, state: State, sizes: Array) -> Calibration:
    """A calibration of format 2 or 3, for trials against people with `sizes` images."""
    standing, floor = calibration
    if floor is not None:
        floor = floor._replace(location=floor.location + format3.FLOOR_RISE)
    if standing is not None:
        level, weight = _level_and_weight(state)
        if not len(sizes):  # With nobody enrolled, the odds are those of a pair.
            sizes = np.ones(1)
        odds = Odds.of_search(REFERENCE_RATE, sizes, np.zeros(1, int)).anyone[0]
        standing = Tail(*format3.moved_standing(*standing, float(odds), level, weight))
    return Calibration(standing, floor)


def _level_and_weight(state: State) -> tuple[float, float]:
    """The cohort's level, and how many scores it counts as. Both are 0 if there is none."""
    if state.standard is None or not len(state.gallery):
        return 0.0, 0.0
    cohort = state.gallery.standard_references.cohort(state.standard)
    # A probe is measured against the cohort without its candidate.
    others = cohort.owners[cohort.owners != cohort.owners[0]]
    return cohort.level, float(cohort_weight(len(others), len(np.unique(others))))


def _runnable(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with an engine that this machine has. All give the same features."""
    if parameters.get("method") == "fft" and not has_pyfftw():
        return parameters | {"method": "auto"}
    return parameters


def _patterns_model(
    parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
) -> LocalGaborRecognizer:
    descriptor = LocalGaborPatterns(**_runnable(as_parameters(parameters.pop("descriptor"))))
    model = LocalGaborRecognizer(descriptor, **parameters)
    state = model._blank()
    labels = as_labels(fields["labels"], len(arrays["templates"]))
    empty = state.gallery.templates
    templates = take(arrays, "templates", empty.dtype, len(labels), empty.shape[1])
    taught = check_integer("taught", fields["taught"], 0, 2**31)
    if taught:
        projection = BfldMatcher.from_arrays(arrays, state.intersection.layout)
        teachers = frozenset(fields["teachers"]).intersection(labels.tolist())
        state = replace(state, projection=projection, taught=taught, teachers=teachers)
        share = fields.get("share")
        if share is not None:
            state = replace(state, share=check_number("share", share, 0, 1))
    if fields["matcher"] != "intersection":
        state = replace(state, matcher=state.learnt_matcher())
    check_choice("matcher", fields["matcher"], [state.matcher.name])
    if state.has_embeddings:
        projection = state.required_projection()
        embeddings = take(arrays, "embeddings", np.int16, len(labels), projection.width)
        keys = projection.as_keys(embeddings)
    else:
        keys = state.matcher.encode(templates, None)
    gallery = Gallery(labels, templates, keys, np.empty((len(labels), 0), np.uint8))
    model._state = replace(state, gallery=gallery)
    return model


def _dcv_model(
    parameters: dict[str, Any], fields: dict[str, Any], arrays: dict[str, Array]
) -> GaborDCVRecognizer:
    network = RBFNetwork(**parameters.pop("network"))
    model = GaborDCVRecognizer(network=network, **_runnable(parameters))
    preparation = model._preparation()
    descriptor = model._descriptor()
    gallery = gallery_of(as_labels(fields["labels"], len(fields["labels"])))
    n_features = descriptor.settings.feature_count(model.size)
    model._state = State(
        preparation=preparation,
        descriptor=descriptor,
        gallery=gallery,
        matcher=DcvMatcher.from_arrays(arrays, len(gallery.classes), n_features, network),
        standard=standard_layout(bool(model.mirror)),
    )
    return model
