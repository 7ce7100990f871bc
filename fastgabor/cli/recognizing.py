"""The commands that make, change and use a model file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import printing

Images = Annotated[list[str], Argument(help="Image files and folders.")]
Name = Annotated[str, Argument(help="The person.")]

# Photographs are searched this many at a time.
_BATCH = 128


def _load(
    path: Path, jobs: int | None = None, detect: bool = False, needs_gallery: str = ""
) -> Any:
    from ..recognition.loading import load

    model = load(path)
    if needs_gallery and not hasattr(model, "enroll"):
        raise InputError(f"{path}: a dcv model cannot {needs_gallery}; use --method patterns")
    return model.set_params(n_jobs=jobs, detector="opencv" if detect else model.detector)


def _items(inputs: list[str], eyes: Path | None) -> Any:
    from ..images.folders import find_images

    return o.with_eyes([path for path, _ in find_images(inputs)], eyes)


def _label(model: Any, name: str) -> str | int:
    """A name as the model holds it: one made in Python may have integers, or other accents."""
    from ..images.folders import as_label

    known: Any = getattr(model, "classes_", ())
    if len(known) and known.dtype.kind == "i" and name.removeprefix("-").isdecimal():
        return int(name)
    if not name.strip():
        raise InputError("the name is empty")
    return name if name in list(known) else as_label(name)


def _contents(model: Any) -> str:
    matcher = getattr(model, "matcher_", "dcv")
    return f"{len(model.classes_):,} people, {model.counts_.sum():,} images, {matcher}"


def train(
    folder: Annotated[Path, Argument(help="One subfolder of images for each person.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file.")],
    method: o.Method = "patterns",
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    size: o.Size = None,
    illumination: o.Illumination = None,
    patterns: o.Patterns = None,
    neighbors: o.Neighbors = None,
    grid: o.Grid = None,
    matcher: o.Matcher = None,
    fusion: o.Fusion = None,
    weight: o.Weight = None,
    tolerant: o.Tolerant = None,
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
    from .._runtime.files import check_output
    from ..storage.container import editing

    check_output(output, force=force)
    settings = o.Settings.among(locals())
    model = settings.recognizer(method, detect, jobs)
    limits = {"threshold": threshold, "false_match_rate": rate}
    model.set_params(**{name: value for name, value in limits.items() if value is not None})
    dataset = o.dataset(folder, eyes, detect, skip_bad, jobs)
    model.fit(dataset.items, dataset.labels)
    with editing(output):
        model.save(check_output(output, force=force))
    printing.result(f"{output}: {_contents(model)}")


def enroll(
    model: o.Model,
    name: Name,
    images: Images,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    jobs: o.Jobs = None,
) -> None:
    """Add images of one person to a model, which is created if need be."""
    from .._runtime.files import check_output
    from ..storage.container import editing

    check_output(model, force=True)
    items = _items(images, eyes)
    with editing(model):
        if model.exists():
            recognizer = _load(model, jobs, detect, "enrol")
        else:
            recognizer = o.Settings().recognizer("patterns", detect, jobs)
        before = recognizer.fitted_state() if model.exists() else None
        recognizer.enroll(items, _label(recognizer, name))
        recognizer.save(model)
    if (
        before
        and before.projection
        and before.projection is not recognizer.fitted_state().projection
    ):
        printing.message("the projection was relearnt, so earlier embeddings must be made again")
    printing.result(f"{model}: enrolled {name}; {_contents(recognizer)}")


def remove(model: o.Model, name: Name) -> None:
    """Delete a person from a model."""
    from ..storage.container import editing

    model.stat()
    with editing(model):
        recognizer = _load(model, needs_gallery="remove people")
        try:
            recognizer.remove(_label(recognizer, name))
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        recognizer.save(model)
    printing.result(f"{model}: removed {name}; {_contents(recognizer)}")


def identify(
    model: o.Model,
    images: Images,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    top: Annotated[int, Option(help="How many candidates --json lists.")] = 5,
    threshold: o.Threshold = None,
    rate: o.Rate = None,
    skip_bad: o.SkipBad = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Name each face, or call it unknown."""
    from ..batch.stream import attempt_each
    from ..images.collection import name_of

    recognizer, items, found = _load(model, jobs, detect), _items(images, eyes), []
    preparation = recognizer.fitted_state().preparation
    if (eyes or detect) and not preparation.aligned_only:
        printing.message(f"{model}: its faces were not aligned, so aligned ones may not match them")
    detector, recognizer.detector = recognizer.detector, None
    for at in range(0, len(items), _BATCH):
        batch = items[at : at + _BATCH]
        framed, skipped = attempt_each(
            lambda item: preparation.frame_each(item, detector), batch, skip_bad, jobs
        )
        printing.list_skipped(skipped.values())
        faces = [
            (name_of(batch[index], 0), place, pixels)
            for index, some in framed.items()
            for place, pixels in some
        ]
        matches = recognizer.identify(
            [pixels for *_, pixels in faces], top=top, threshold=threshold, false_match_rate=rate
        )
        for (path, place, _), match in zip(faces, matches, strict=True):
            candidates = [{"label": label, "score": score} for label, score in match.candidates]
            if as_json:
                found.append(
                    {
                        "path": path,
                        "label": match.label,
                        "score": match.score,
                        "candidates": candidates,
                        "eyes": place,
                    }
                )
                continue
            where = (
                ["eyes at " + " and ".join(f"({x:.0f}, {y:.0f})" for x, y in place)]
                if detector and place
                else []
            )
            printing.result(
                path,
                "(unknown)" if match.label is None else match.label,
                f"{match.score:.3f}",
                *where,
            )
    if as_json:
        printing.result_json(found)


def verify(
    model: o.Model,
    a: Annotated[str, Argument(help="An image.")],
    b: Annotated[str, Argument(help="Another.")],
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    threshold: o.Threshold = None,
    rate: o.Rate = None,
    as_json: o.Json = False,
) -> None:
    """Say whether two images show the same person."""
    recognizer = _load(model, None, detect, "verify")
    verdict = recognizer.verify(
        *o.with_eyes([a, b], eyes), threshold=threshold, false_match_rate=rate
    )
    if as_json:
        printing.result_json(verdict._asdict())
    else:
        printing.result("same" if verdict else "different", f"{verdict.score:.3f}")


def info(model: o.Model, as_json: o.Json = False) -> None:
    """Describe a model and list its people."""
    from ..storage.container import FORMAT_VERSION

    recognizer = _load(model)
    local = hasattr(recognizer, "matcher_")
    names = "size", "illumination", "detector", "threshold", "false_match_rate"
    facts = {
        "format_version": FORMAT_VERSION,
        "method": "patterns" if local else "dcv",
        "matcher": recognizer.matcher_ if local else "dcv",
        "features": "+".join(recognizer.descriptor.patterns)
        if local
        else f"{recognizer.source}, {recognizer.wavelet}",
        **{name: getattr(recognizer, name) for name in names},
        "aligned": recognizer.aligned_,
        "people": len(recognizer.classes_),
        "images": int(recognizer.counts_.sum()),
    }
    labels, counts = recognizer.classes_.tolist(), recognizer.counts_.tolist()
    if as_json:
        printing.result_json({**facts, "labels": labels, "counts": counts})
        return
    printing.table([[name.replace("_", " "), str(value)] for name, value in facts.items()], 2)
    printing.result()
    for label, count in zip(labels, counts, strict=True):
        printing.result(label, count)
