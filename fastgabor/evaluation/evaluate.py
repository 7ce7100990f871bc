"""`evaluate`: from a folder to figures, by whichever protocol is asked for."""

import json
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sklearn.base import clone

from .._runtime.errors import InputError
from .._runtime.files import PathLike, check_apart, check_output
from .._runtime.version import __version__
from ..images.collection import Images, as_items
from ..recognition.base import Recognizer
from ..recognition.labels import as_labels
from ..recognition.local import LocalGaborRecognizer
from . import identification, verification
from .datasets import Dataset, gallery_and_probes
from .listener import Listener, Progress, no_progress
from .training_set import Loader


def evaluate(
    data: PathLike | tuple[Images, Any] | None = None,
    recognizer: Recognizer | None = None,
    *,
    pairs: PathLike | None = None,
    gallery: PathLike | None = None,
    probes: PathLike | None = None,
    leave_one_out: bool = False,
    train_per_person: int | None = 5,
    splits: int = 5,
    seed: int = 0,
    open_set: bool = False,
    eyes: PathLike | None = None,
    label_pattern: str | None = None,
    train_list: PathLike | None = None,
    skip_bad: bool = False,
    report: PathLike | None = None,
    save_scores: PathLike | None = None,
    save_roc: PathLike | None = None,
    force: bool = False,
    message: Callable[[str], object] = warnings.warn,
    progress: Progress = no_progress,
    **parameters: Any,
) -> dict[str, Any]:
    """Measure how well faces are named, or pairs of faces told apart, as the command does.

    Parameters
    ----------
    data : path or (images, labels), optional
        A folder with one subfolder for each person, or a known set; or n images and their n
        labels. With `pairs` it is the folder of the images, by default the one that holds that
        file. With `gallery` it is what BFLD learns from, by default the gallery.
    recognizer : LocalGaborRecognizer or GaborDCVRecognizer, optional
        The settings to measure, by default those of `LocalGaborRecognizer()`. It is not changed,
        and nothing that it has learnt is used.
    pairs : path, optional
        Verify the pairs in this file: LFW's format, or two paths and same or different on each
        line. A fold's threshold, and all else that is learnt, come from the other folds. A pair
        with no usable face is called different.
    gallery, probes : path, optional
        Enrol the first folder, and test the second.
    leave_one_out : bool
        Test each image against all the others.
    train_per_person : int or None
        How many images of each person a random split enrols. None is half. Random splits are
        used unless one of the above is given, or the set has splits of its own.
    splits : int
        How many random splits.
    seed : int
        For the random splits, the strangers and the folds.
    open_set : bool
        Also leave 3 in 8 people out as strangers, and run `identify`.
    eyes : path, optional
        An eye file to align the faces by.
    label_pattern : str, optional
        A regular expression that captures the label in each file's name.
    train_list : path, optional
        For FERET, the stems of the training images.
    skip_bad : bool
        Report unusable images and go on. Otherwise the first is an error.
    report, save_scores, save_roc : path, optional
        Write an HTML page (`plot` extra), the scores as .npz, or the ROC as CSV.
    force : bool
        Overwrite those files.
    message : callable
        Gets a line of text for each image that is skipped, and the like. By default it warns.
    progress : callable
        Gets each long step's name and length. It returns a context manager, whose value is called
        with no argument after each unit of work.
    **parameters
        In place of the recogniser's own, such as `detector="yunet"`, `matcher` or `n_jobs`.

    Returns
    -------
    dict
        What `fastgabor evaluate --json` prints. Rates run from 0 to 1. It always has `protocol`,
        `version`, `settings`, `seed`, `matcher`, `images`, `copies`, `standard_error`, `auc`, `eer`
        and `faces_per_second`. With `pairs` it has `accuracy`, `true_accepts` by false accept rate,
        the rates of `verify` itself, and `pairs_without_face`. Otherwise it has `rank1`, `rank5`,
        `cmc` and, if asked for, `open_set`. No face is scored against a copy of itself.

    References
    ----------
    G. B. Huang, M. Ramesh, T. Berg and E. Learned-Miller, "Labeled Faces in the Wild: A Database
    for Studying Face Recognition in Unconstrained Environments", University of Massachusetts,
    Amherst, Technical Report 07-49, 2007.

    Examples
    --------
    >>> import fastgabor as fg
    >>> found = fg.evaluate(fg.generate_faces(6, 4), train_per_person=2, splits=3)
    >>> found["matcher"], found["probes"], found["rank1"]
    ('intersection', 36, 1.0)
    """
    if not isinstance(recognizer, Recognizer | None):
        raise InputError(f"recognizer must be one of fastgabor's, not {type(recognizer).__name__}")
    model = LocalGaborRecognizer() if recognizer is None else clone(recognizer)
    model.set_params(**parameters)
    for output in filter(None, (report, save_scores, save_roc)):
        for source in pairs, eyes, train_list:
            check_apart(output, source)
        check_output(output, force=force)
    check_apart(report, save_scores, save_roc)
    if report:  # A missing extra is found out before the work is done.
        from .report import write_report
    loader = Loader(
        eyes=eyes,
        label_pattern=label_pattern,
        train_list=train_list,
        detector=model.detector,
        skip_bad=skip_bad,
        n_jobs=model.n_jobs,
        listener=Listener(message, progress),
    )
    folder = data if isinstance(data, str | os.PathLike) else None

    found: verification.Verification | identification.Identification
    if pairs:
        others = {
            "gallery": gallery,
            "probes": probes,
            "train_list": train_list,
            "leave_one_out": leave_one_out,
            "open_set": open_set,
        }
        for name, value in others.items():
            if value:
                raise InputError(f"`{name}=` does not apply to `pairs=`")
        if folder is None and data is not None:
            raise InputError("pairs name image files, so data must be their folder")
        found = verification.measure(model, pairs, folder or Path(pairs).parent, loader, seed)
    else:
        dataset = _dataset(data, gallery, probes, model, loader)
        plan = identification.Plan(leave_one_out, train_per_person, splits, seed, bool(gallery))
        found = identification.measure(model, dataset, plan, loader, open_set or bool(report))

    found.summary.update(version=__version__, settings=_settings(model), seed=seed)
    if save_scores:
        found.save_scores(save_scores)
    if save_roc:
        found.roc.save(save_roc)
    if report:
        title = Path(pairs or probes or folder or "faces").resolve().name
        write_report(report, found, model, title)
    return found.summary


def _settings(model: Recognizer) -> dict[str, Any]:
    """Every parameter, with those of any nested estimator, as plain data or as text."""
    plain = json.dumps(model.get_params(), default=repr)
    return dict(json.loads(plain))


def _dataset(
    data: Any, gallery: PathLike | None, probes: PathLike | None, model: Recognizer, loader: Loader
) -> Dataset:
    if bool(gallery) != bool(probes) or (data is None and not gallery):
        raise InputError("give a folder, or `pairs=`, or both `gallery=` and `probes=`")
    if not (gallery and probes):
        return _labelled(data, loader, None)
    if data is not None and not isinstance(model, LocalGaborRecognizer):
        raise InputError("a dcv model learns from the gallery itself: leave out the first folder")
    sides = loader.load(gallery, True), loader.load(probes, False)
    training = None if data is None else _labelled(data, loader, True)
    return gallery_and_probes(*sides, training)


def _labelled(data: Any, loader: Loader, learnt: bool | None) -> Dataset:
    if isinstance(data, str | os.PathLike):
        return loader.load(data, learnt)
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise InputError(f"data must be a folder or (images, labels), not {type(data).__name__}")
    if loader.eyes or loader.label_pattern or loader.train_list:
        raise InputError("eyes, label_pattern and train_list need a folder, not (images, labels)")
    items = as_items(data[0])
    return loader.usable(Dataset("images", items, as_labels(data[1], len(items))), "data")
