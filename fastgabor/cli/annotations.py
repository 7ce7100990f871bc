"""Draws the boxes and names of `identify --annotate` on copies of the photographs."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._runtime.arrays import Array
from .._runtime.errors import InputError
from .._runtime.files import atomic_write, check_output
from .._runtime.threads import parallel_for
from ..faces.alignment import Face
from ..images.collection import load_colour, name_of
from .options import Seen
from .terminal import printable

_NAMED, _UNKNOWN = "#00e060", "#ffb000"


def plan_copies(items: Sequence[Any], folder: Path, force: bool) -> dict[str, Path]:
    """Where each photograph's copy goes. They keep their subfolders, and none replaces an input."""
    paths = {name: Path(os.path.abspath(name)) for name in (name_of(item, 0) for item in items)}
    root = os.path.commonpath([path.parent for path in paths.values()] or [Path()])
    copies = {}
    for name, path in paths.items():
        suffix = "" if path.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
        copies[name] = folder / f"{path.relative_to(root)}{suffix}"
    inputs, owners = {path.resolve() for path in paths.values()}, dict[Path, Path]()
    for name, copy in copies.items():
        if copy.resolve() in inputs or owners.setdefault(copy, paths[name]) != paths[name]:
            raise InputError(f"{copy}: would replace a photograph; annotate into another folder")
        copy.parent.mkdir(parents=True, exist_ok=True)
        check_output(copy, force=force)
    return copies


def draw(faces: list[Seen], labels: list[Any], copies: dict[str, Path], jobs: int | None) -> None:
    """Write the copies of the photographs that these faces are in."""
    named = defaultdict(list)
    for seen, label in zip(faces, labels, strict=True):
        named[seen.path].append((seen.face, label))
    paths = list(named)

    def work(at: int) -> None:
        picture, copy = _picture(load_colour(paths[at])[1]), copies[paths[at]]
        for face, label in named[paths[at]]:
            _mark(picture, _box(face, picture), label)
        with atomic_write(copy) as file:
            picture.save(file, "PNG" if copy.suffix.lower() == ".png" else "JPEG", quality=90)

    parallel_for(len(paths), work, jobs)


def _picture(shown: Array) -> Image.Image:
    """In 8-bit RGB. Other depths are stretched to that."""
    low, high = min(0.0, float(shown.min())), float(shown.max())
    white = 255 if 2 < high <= 255 else high
    shades = (shown.astype(np.float32) - low) * (255 / (white - low or 1))
    return Image.fromarray(shades.round().astype(np.uint8)).convert("RGB")


def _box(face: Face, picture: Image.Image) -> Sequence[float]:
    """The detector's box, or else one about the eyes, or else the whole picture."""
    if face.box or face.eyes is None:
        return face.box or (0, 0, picture.width - 1, picture.height - 1)
    (x, y), gap = np.mean(face.eyes, axis=0), math.dist(*face.eyes)
    return x - 1.1 * gap, y - 1.1 * gap, 2.2 * gap, 2.9 * gap


def _mark(picture: Image.Image, box: Sequence[float], label: Any) -> None:
    (x, y, width, height), pen = box, ImageDraw.Draw(picture)
    colour, text = (_UNKNOWN, "unknown") if label is None else (_NAMED, printable(label))
    size = round(max(12, height / 6, min(picture.size) / 70))
    pen.rectangle((x, y, x + width, y + height), outline=colour, width=size // 8)
    font = ImageFont.load_default(size)
    left = max(0, min(x, picture.width - pen.textlength(text, font)))
    top = min(y + height, picture.height - 1.3 * size)
    pen.text((left, top), text, colour, font, stroke_width=size // 10, stroke_fill="black")
