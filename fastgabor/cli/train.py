"""The commands that make or change a model file."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import terminal
from .face_search import each_face
from .settings import Settings
from .wildcards import expanded

Name = Annotated[str, Argument(help="The person.")]


def _label(model: Any, name: str) -> str | int:
    """A name as the model holds it: one made in Python may have integers."""
    known: Any = getattr(model, "classes_", ())
    has_integers = len(known) > 0 and known.dtype.kind == "i"
    is_integer = name.strip().removeprefix("-").isdecimal()
    if has_integers and is_integer:
        return int(name)
    return name


def _contents(model: Any) -> str:
    matcher = getattr(model, "matcher_", "dcv")
    return f"{len(model.classes_):,} people, {model.counts_.sum():,} images, {matcher}"


def _mention_relearning(before: Any, model: Any) -> None:
    """`before` is the model's state before it was changed, or None for a new model."""
    if before is None or before.projection is None:
        return
    if before.projection is not model.fitted_state().projection:
        terminal.message("the projection has changed, so earlier embeddings must be made again")


def train(
    folder: Annotated[Path, Argument(help="One subfolder of images for each person.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file.")],
    label_pattern: o.LabelPattern = None,
    method: o.Method = "patterns",
    paper: o.Paper = False,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    size: o.Size = None,
    illumination: o.Illumination = None,
    patterns: o.Patterns = None,
    neighbors: o.Neighbors = None,
    grid: o.Grid = None,
    matcher: o.Matcher = None,
    fusion: o.Fusion = None,
    weight: o.Weight = None,
    tolerant: o.Tolerant = None,
    mirror: o.Mirror = None,
    framing: o.Framing = None,
    wavelet: o.Wavelet = None,
    source: o.Source = None,
    engine: o.Engine = None,
    threshold: o.Threshold = None,
    rate: o.Rate = None,
    skip_bad: o.SkipBad = False,
    force: o.Force = False,
    jobs: o.Jobs = None,
) -> None:
    """Learn the people in a folder, and save the model."""
    from .._runtime.files import check_output, check_writable
    from ..storage.container import editing

    check_writable(check_output(output, force=force))
    settings = Settings.among(locals())
    detector = o.detector(detect, detector)
    model = settings.recognizer(method, detector, jobs, paper)
    limits = {"threshold": threshold, "false_match_rate": rate}
    model.set_params(**{name: value for name, value in limits.items() if value is not None})
    loader = o.loader(eyes, detector, skip_bad, jobs, label_pattern)
    dataset = loader.load(folder, learnt=True)
    model.fit(dataset.items, dataset.labels)
    with editing(output):
        # The output is checked again, since it may have appeared while the model was learnt.
        model.save(check_output(output, force=force))
    terminal.warn(model.check().messages(dataset.names))
    terminal.result(f"{output}: {_contents(model)}")


def enroll(
    model: o.Model,
    name: Name,
    images: o.Images,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    jobs: o.Jobs = None,
) -> None:
    """Add images of one person to a model, which is created if need be."""
    from .._runtime.files import check_output
    from ..images.collection import name_of
    from ..inputs.folders import is_image
    from ..storage.container import editing

    check_output(model, force=True)
    if os.path.isfile(name) and is_image(name):
        raise InputError(
            f"{name}: is an image, not a name; give the person's name before the images"
        )
    items = o.images(images, eyes)
    with editing(model):
        if model.exists():
            recognizer = o.model(model, jobs, detect, detector, "enrol")
            before = recognizer.fitted_state()
        else:
            recognizer = Settings().recognizer("patterns", o.detector(detect, detector), jobs)
            before = None
        label = _label(recognizer, name)
        recognizer.enroll(items, label)
        recognizer.save(model)
    _mention_relearning(before, recognizer)
    # The new images come last in the gallery. The files of the earlier ones are not known.
    n_earlier = recognizer.counts_.sum() - len(items)
    names = [""] * n_earlier + [name_of(item, 0) for item in items]
    terminal.warn(recognizer.check(label).messages(names))
    terminal.result(f"{model}: enrolled {name}; {_contents(recognizer)}")


def remove(model: o.Model, name: Name) -> None:
    """Delete a person from a model."""
    from ..storage.container import editing

    model.stat()  # A missing model is reported before a lock is made for it.
    with editing(model):
        recognizer = o.model(model, needs_gallery="remove people")
        before = recognizer.fitted_state()
        try:
            recognizer.remove(_label(recognizer, name))
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        recognizer.save(model)
    _mention_relearning(before, recognizer)
    terminal.result(f"{model}: removed {name}; {_contents(recognizer)}")


def calibrate(
    model: o.Model,
    strangers: Annotated[
        list[str], Argument(help="Images of people who are not enrolled.", callback=expanded)
    ],
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    skip_bad: o.SkipBad = False,
    jobs: o.Jobs = None,
) -> None:
    """Set a model's thresholds by your own strangers."""
    from ..storage.container import editing

    model.stat()  # A missing model is reported before a lock is made for it.
    items = o.images(strangers, eyes)
    with editing(model):
        recognizer = o.model(model, jobs)
        # A detector that is asked for here serves the strangers alone. The model keeps its own.
        stored = recognizer.detector
        recognizer.detector = o.detector(detect, detector, stored)
        seen = [one for batch in each_face(recognizer, items, skip_bad) for one in batch]
        terminal.list_skipped(f"{one.path}: no face found" for one in seen if one.described is None)
        faces = [one.described for one in seen if one.described is not None]
        recognizer.calibrate(faces)
        recognizer.detector = stored
        recognizer.save(model)
    terminal.result(f"{model}: calibrated on {len(faces):,} faces; {_contents(recognizer)}")
