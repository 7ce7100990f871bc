"""The commands that use a model file."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import terminal
from .face_search import Seen, each_face
from .flags import with_flags


def _threshold(answer: Any) -> float | None:
    """A match's or a verdict's threshold. None stands for infinity, which JSON lacks."""
    return answer.threshold if math.isfinite(answer.threshold) else None


def _as_json(seen: Seen, match: Any) -> dict[str, Any]:
    """`match` is None where no face was found."""
    answer: dict[str, Any] = {"label": None, "score": None, "threshold": None, "candidates": []}
    if match is not None:
        answer = {
            "label": match.label,
            "score": match.score,
            "threshold": _threshold(match),
            "candidates": [{"label": label, "score": score} for label, score in match.candidates],
        }
    place = {name: getattr(seen.face, name) for name in ("eyes", "box", "confidence")}
    return {"path": seen.path, "face_found": match is not None, **answer, **place}


def _as_columns(seen: Seen, match: Any, show_eyes: bool, show_threshold: bool) -> list[Any]:
    if match is None:
        return [seen.path, "(no face)"]
    label = "(unknown)" if match.label is None else match.label
    columns = [seen.path, label, f"{match.score:.3f}"]
    if show_eyes and seen.face.eyes:
        points = (f"({x:.0f}, {y:.0f})" for x, y in seen.face.eyes)
        columns.append("eyes at " + " and ".join(points))
    if show_threshold:
        columns.append(f"threshold {match.threshold:.3f}")
    return columns


def identify(
    model: o.Model,
    images: o.Images,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    min_size: Annotated[
        float | None, Option(metavar="PIXELS", help="Leave out smaller faces, which is quicker.")
    ] = None,
    annotate: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw the boxes and names on copies there.")
    ] = None,
    top: Annotated[int, Option(help="How many candidates --json lists.")] = 5,
    threshold: o.Threshold = None,
    rate: o.Rate = None,
    show_threshold: Annotated[
        bool, Option("--show-threshold", help="Add the score that each face needed.")
    ] = False,
    skip_bad: o.SkipBad = False,
    force: o.Force = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Name each face, or call it unknown."""
    recognizer = o.model(model, jobs, detect, detector)
    items = o.images(images, eyes)
    if min_size is not None and not recognizer.detector:
        raise InputError("--min-size needs --detect or --detector")
    if (eyes or recognizer.detector) and not recognizer.aligned_:
        terminal.message(f"{model}: its faces were not aligned, so aligned ones may not match them")
    copies = None
    if annotate:
        from .annotations import draw, plan_copies

        copies = plan_copies(items, annotate, force)
    show_eyes = bool(recognizer.detector)
    records = []
    for batch in each_face(recognizer, items, skip_bad, min_size):
        faces = [seen for seen in batch if seen.described is not None]
        described = [seen.described for seen in faces]
        matches = recognizer.identify(
            described, top=top, threshold=threshold, false_match_rate=rate
        )
        # An image without a face has no match, but keeps its place in the output.
        waiting = iter(matches)
        for seen in batch:
            match = None if seen.described is None else next(waiting)
            if as_json:
                records.append(_as_json(seen, match))
            else:
                terminal.result(*_as_columns(seen, match, show_eyes, show_threshold))
        if copies:
            draw(faces, [match.label for match in matches], copies, jobs)
    if as_json:
        terminal.result_json(records)


def verify(
    model: o.Model,
    a: Annotated[str, Argument(help="An image.")],
    b: Annotated[str, Argument(help="Another.")],
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    threshold: o.Threshold = None,
    rate: o.Rate = None,
    as_json: o.Json = False,
) -> None:
    """Say whether two images show the same person."""
    recognizer = o.model(model, None, detect, detector, "verify")
    first, second = o.with_eyes([a, b], eyes)
    verdict = recognizer.verify(first, second, threshold=threshold, false_match_rate=rate)
    if as_json:
        terminal.result_json(verdict._asdict() | {"threshold": _threshold(verdict)})
    else:
        answer = "same" if verdict else "different"
        terminal.result(answer, f"{verdict.score:.3f}")


def _method_facts(recognizer: Any) -> dict[str, str]:
    """What `info` says differently of the two kinds of model."""
    if hasattr(recognizer, "matcher_"):
        features = "+".join(recognizer.descriptor.patterns)
        return {"method": "patterns", "matcher": recognizer.matcher_, "features": features}
    features = f"{recognizer.source}, {recognizer.wavelet}"
    return {"method": "dcv", "matcher": "dcv", "features": features}


def info(model: o.Model, as_json: o.Json = False) -> None:
    """Describe a model and list its people."""
    from ..storage.container import version_of

    recognizer = o.model(model)
    names = "size", "illumination", "mirror", "detector", "threshold", "false_match_rate"
    facts = {
        "format_version": version_of(model),
        **_method_facts(recognizer),
        **{name: getattr(recognizer, name) for name in names},
        "aligned": recognizer.aligned_,
        "framing": recognizer.framing if recognizer.aligned_ else None,
        "calibrated": recognizer.calibrated_,
        "people": len(recognizer.classes_),
        "images": int(recognizer.counts_.sum()),
    }
    terminal.warn(recognizer.check().messages())
    labels = recognizer.classes_.tolist()
    counts = recognizer.counts_.tolist()
    if as_json:
        terminal.result_json({**facts, "labels": labels, "counts": counts})
        return
    rows = [[name.replace("_", " "), str(value)] for name, value in facts.items()]
    terminal.table(rows, text_columns=2)
    terminal.result()
    for label, count in zip(labels, counts, strict=True):
        terminal.result(label, count)


def check(model: o.Model, jobs: o.Jobs = None, as_json: o.Json = False) -> None:
    """Look for names that look alike, odd photographs and uncropped images."""
    recognizer = o.model(model, jobs)
    found = recognizer.check()
    messages = [with_flags(message) for message in found.messages()]
    if as_json:
        odd = [one._asdict() for one in found.odd_photographs]
        terminal.result_json(found._asdict() | {"odd_photographs": odd, "messages": messages})
        return
    terminal.result(f"examined {found.examined:,} of {recognizer.counts_.sum():,} images")
    for message in messages:
        terminal.result(message)
    if found.examined and not messages:
        terminal.result("no problems found")
    if found.expected_acceptance is not None:
        terminal.result(
            f"{found.expected_acceptance:.0%} of them are named when each is left out in turn"
        )
