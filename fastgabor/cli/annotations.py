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
from .face_search import Seen
from .terminal import printable

_NAMED_COLOUR = "#00e060"
_UNKNOWN_COLOUR = "#ffb000"


def plan_copies(items: Sequence[Any], folder: Path, force: bool) -> dict[str, Path]:
    """Where each photograph's copy goes. They keep their subfolders, and none replaces an input."""
    names = [name_of(item, 0) for item in items]
    paths = {name: Path(os.path.abspath(name)) for name in names}
    if len({path.drive.lower() for path in paths.values()}) > 1:
        raise InputError("--annotate keeps the photographs' folders, so they must be on one drive")
    root = os.path.commonpath([path.parent for path in paths.values()] or [Path()])
    copies = {}
    for name, path in paths.items():
        suffix = "" if path.suffix.lower() in (".jpg", ".jpeg", ".png") else ".png"
        copies[name] = folder / f"{path.relative_to(root)}{suffix}"

    inputs = {path.resolve() for path in paths.values()}
    # Two photographs can want one copy, as a.pgm and a.pgm.png do.
    originals: dict[Path, Path] = {}
    for name, copy in copies.items():
        original = originals.setdefault(copy, paths[name])
        if copy.resolve() in inputs or original != paths[name]:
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
        path = paths[at]
        _, shown = load_colour(path)
        picture = _picture(shown)
        for face, label in named[path]:
            _mark(picture, _box(face, picture), label)
        copy = copies[path]
        file_format = "PNG" if copy.suffix.lower() == ".png" else "JPEG"
        with atomic_write(copy) as file:
            picture.save(file, file_format, quality=90)

    parallel_for(len(paths), work, jobs)


def _picture(shown: Array) -> Image.Image:
    """The pixels in 8-bit RGB. Those of other depths are stretched to fill that range."""
    black = min(0.0, float(shown.min()))
    white = float(shown.max())
    if 2 < white <= 255:
        white = 255  # These look like bytes, and not like floats from 0 to 1.
    contrast = white - black or 1
    shades = (shown.astype(np.float32) - black) * (255 / contrast)
    return Image.fromarray(shades.round().astype(np.uint8)).convert("RGB")


def _box(face: Face, picture: Image.Image) -> Sequence[float]:
    """The detector's box, or else one about the eyes, or else the whole picture."""
    if face.box:
        return face.box
    if face.eyes is None:
        return 0, 0, picture.width - 1, picture.height - 1
    x, y = np.mean(face.eyes, axis=0)
    gap = math.dist(*face.eyes)
    return x - 1.1 * gap, y - 1.1 * gap, 2.2 * gap, 2.9 * gap


def _mark(picture: Image.Image, box: Sequence[float], label: Any) -> None:
    """Draw a box (x, y, width, height), and the label under it."""
    if label is None:
        colour = _UNKNOWN_COLOUR
        text = "unknown"
    else:
        colour = _NAMED_COLOUR
        text = printable(label)
    x, y, width, height = box
    size = round(max(12, height / 6, min(picture.size) / 70))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((x, y, x + width, y + height), outline=colour, width=size // 8)
    # The text moves in from the picture's edges if it would not fit.
    font = ImageFont.load_default(size)
    left = max(0, min(x, picture.width - pen.textlength(text, font)))
    top = min(y + height, picture.height - 1.3 * size)
    pen.text((left, top), text, colour, font, stroke_width=size // 10, stroke_fill="black")
