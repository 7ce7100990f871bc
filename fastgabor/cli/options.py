"""The options that several commands share, and the objects that they stand for.

Commands import the library only when they run, so that --help is instant.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from .._runtime.errors import InputError
from ..patterns.gabor_table import DEFAULT_PATTERNS, PATTERNS
from . import terminal

# Photographs are searched this many at a time.
_BATCH = 128

Model = Annotated[Path, Argument(help="The model file.")]
Images = Annotated[list[str], Argument(help="Image files and folders.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Overwrite existing output.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="List unusable images and go on.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", help="Threads. [default: every core]")]
Eyes = Annotated[
    Path | None, Option(metavar="FILE", help="Align by the eyes in this file: name x y x y.")
]
Detect = Annotated[bool, Option("--detect", help="Find faces and align them.")]
Detector = Annotated[
    str | None,
    Option(metavar="opencv|yunet", help="The same, with this detector. yunet is the better."),
]
LabelPattern = Annotated[
    str | None,
    Option(metavar="REGEX", help='Take each label from the file\'s name, as with "^(\\d+)_".'),
]
Seed = Annotated[int, Option(help="For the random splits.")]
TrainList = Annotated[Path | None, Option(metavar="FILE", help="FERET's training images.")]
Threshold = Annotated[
    float | None, Option(help="The score that a match needs. [default: automatic]")
]
Rate = Annotated[
    float | None,
    Option("--false-match-rate", help="What the automatic threshold aims at. [default: 0.01]"),
]

Method = Annotated[str, Option(metavar="patterns|dcv", help="Paper 1 or paper 2.")]
Paper = Annotated[bool, Option("--paper", help="Start from the paper's own settings.")]
Size = Annotated[str | None, Option(metavar="HxW", help="[default: 88x80; 112x92 for wavelets]")]
Illumination = Annotated[
    str | None, Option(metavar="gamma|tan-triggs|none", help="[default: gamma]")
]
Engine = Annotated[str | None, Option(metavar="auto|fft|separable|direct", help="How to filter.")]
Patterns = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help=f"Any of {', '.join(PATTERNS)}. [default: {','.join(DEFAULT_PATTERNS)}]",
    ),
]
Neighbors = Annotated[int | None, Option(metavar="4|8", help="[default: 4]")]
Grid = Annotated[str | None, Option(metavar="RxC", help="Cells. [default: 8x8; 1x1 for texture]")]
Matcher = Annotated[str | None, Option(metavar="auto|bfld|intersection", help="[default: auto]")]
Fusion = Annotated[str | None, Option(metavar="score|feature", help="[default: score]")]
Weight = Annotated[float | None, Option(help="The first pattern's share. [default: 0.5]")]
Tolerant = Annotated[
    bool | None,
    Option("--tolerant/--no-tolerant", help="Try shifts, turns and mirrors. [default: yes]"),
]
Mirror = Annotated[
    bool | None,
    Option("--mirror/--no-mirror", help="Take a mirror image for the same face. [default: yes]"),
]
Framing = Annotated[
    str | None,
    Option(metavar="wide|paper", help="Of aligned faces. [default: wide; paper for dcv]"),
]
Wavelet = Annotated[str | None, Option(metavar="NAME", help="[default: haar]")]
Source = Annotated[
    str | None,
    Option(metavar="gabor|averaged|pixels", help="What the wavelet reduces. [default: gabor]"),
]


def detector(detect: bool, name: str | None, remembered: str | None = None) -> str | None:
    """The detector that --detect and --detector stand for, with a model that remembers one."""
    from .._runtime.checks import check_choice
    from ..faces.detection import DETECTORS

    if name is not None:
        return check_choice("--detector", name, DETECTORS)
    if remembered:
        return remembered
    return "opencv" if detect else None


def pair(name: str, text: str) -> tuple[int, int]:
    """88x80 as (88, 80). One number is a square."""
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?:[x,]\s*(\d{1,9})\s*)?", text.lower())
    if not found:
        raise InputError(f"--{name} must be rows x columns, such as 88x80, not {text!r}")
    return int(found[1]), int(found[2] or found[1])


def _pattern_names(text: str) -> tuple[str, ...]:
    return tuple(re.split(r"\s*[,+]\s*", text.strip().lower()))


def _bank(name: str) -> Any:
    """The bank that Python calls so. None stands for the extractor's default."""
    from .._runtime.checks import check_choice
    from ..filtering.bank import GaborBank

    banks = {"default": None, "textures": GaborBank.for_textures()}
    return banks[check_choice("--bank", name, banks)]


def _no_data(text: str) -> float | bool:
    if text.lower() == "false":
        return False
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--no-data takes a number or false, not {text!r}") from None


# The options whose text stands for another value in Python.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "size": partial(pair, "size"),
    "grid": partial(pair, "grid"),
    "patterns": _pattern_names,
    "bank": _bank,
    "no_data": _no_data,
}
# The options that have another name in Python.
_KEYWORDS = {"engine": "method", "response": "output"}


@dataclass
class Settings:
    """The estimators' options as given. None leaves an estimator's own default."""

    size: str | None = None
    illumination: str | None = None
    engine: str | None = None
    patterns: str | None = None
    neighbors: int | None = None
    grid: str | None = None
    matcher: str | None = None
    fusion: str | None = None
    weight: float | None = None
    tolerant: bool | None = None
    mirror: bool | None = None
    framing: str | None = None
    wavelet: str | None = None
    source: str | None = None
    stride: int | None = None
    bank: str | None = None
    log: bool | None = None
    response: str | None = None
    completed: bool | None = None
    border: str | None = None
    no_data: str | None = None

    def __post_init__(self) -> None:
        self._used: set[str] = set()

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Settings:
        """Those that a command was given."""
        return cls(**{one.name: arguments.get(one.name) for one in fields(cls)})

    def take(self, *names: str) -> dict[str, Any]:
        """Those of some options that were given, as keyword arguments. They then count as used."""
        self._used.update(names)
        taken = {}
        for name in names:
            value = getattr(self, name)
            if value is None:
                continue
            if name in _PARSERS:
                value = _PARSERS[name](value)
            taken[_KEYWORDS.get(name, name)] = value
        return taken

    def check_used(self, purpose: str) -> None:
        """An option that would change nothing is a mistake."""
        for one in fields(self):
            if getattr(self, one.name) is not None and one.name not in self._used:
                raise InputError(f"--{one.name.replace('_', '-')} does not apply to {purpose}")

    def descriptor(self, start: Any = None) -> Any:
        """The descriptor `start`, or else the default one, with the options set."""
        from ..features.local_patterns import LocalGaborPatterns

        if start is None:
            start = LocalGaborPatterns()
        return start.set_params(**self.take("patterns", "neighbors", "grid", "engine"))

    def recognizer(
        self, method: str, detector: str | None, jobs: int | None, paper: bool = False
    ) -> Any:
        """With `paper`, the options change the paper's own settings, and not our defaults."""
        from .._runtime.checks import check_choice
        from ..recognition.dcv import GaborDCVRecognizer
        from ..recognition.local import LocalGaborRecognizer

        common = {
            "detector": detector,
            "n_jobs": jobs,
            **self.take("size", "illumination", "framing", "mirror"),
        }
        if check_choice("--method", method, ("patterns", "dcv")) == "dcv":
            made: Any = GaborDCVRecognizer.from_paper() if paper else GaborDCVRecognizer()
            made.set_params(**self.take("wavelet", "source", "engine"), **common)
        else:
            made = LocalGaborRecognizer.from_paper() if paper else LocalGaborRecognizer()
            made.descriptor = self.descriptor(made.descriptor)
            made.set_params(**self.take("matcher", "fusion", "weight", "tolerant"), **common)
        self.check_used(f"--method {method}")
        return made


def with_eyes(paths: Sequence[str], eyes: Path | None) -> Sequence[Any]:
    """The paths, as faces if there is an eye file."""
    from ..inputs.eye_files import EyeFile

    return paths if eyes is None else EyeFile(eyes).locate(paths)


def images(inputs: list[str], eyes: Path | None) -> Sequence[Any]:
    """The images in files and folders."""
    from ..inputs.folders import find_images

    return with_eyes(list(find_images(inputs)), eyes)


def model(
    path: Path,
    jobs: int | None = None,
    detect: bool = False,
    name: str | None = None,
    needs_gallery: str = "",
) -> Any:
    """Open a model file. `name` is a detector's; `needs_gallery` is what a dcv model cannot do."""
    from ..recognition.model_reader import load

    found = load(path)
    if needs_gallery and not hasattr(found, "enroll"):
        raise InputError(f"{path}: a dcv model cannot {needs_gallery}; use --method patterns")
    return found.set_params(n_jobs=jobs, detector=detector(detect, name, found.detector))


class Seen(NamedTuple):
    """One face of an image."""

    path: str
    #: A `Face` without its pixels. Its eyes are None if they are not known.
    face: Any
    #: None for an image in which no face was found.
    described: Any


def each_face(
    recognizer: Any, items: Sequence[Any], skip_bad: bool, min_size: float | None = None
) -> Iterator[list[Seen]]:
    """Every face in the images, in batches."""
    from ..batch.bad_images import attempt_each
    from ..faces.alignment import Face
    from ..faces.detection import find_faces
    from ..images.collection import name_of

    def describe(item: Any) -> list[Seen]:
        path = name_of(item, 0)
        faces = [item]
        if recognizer.detector is not None and not isinstance(item, Face):
            detector = recognizer.detector
            faces = find_faces(item, detector, min_size=min_size, n_jobs=recognizer.n_jobs)
            if not faces:
                return [Seen(path, Face(path, None), None)]
        return [Seen(path, place_of(face, path), recognizer.describe([face])) for face in faces]

    def place_of(face: Any, path: str) -> Face:
        return replace(face, image=path) if isinstance(face, Face) else Face(path, None)

    for at in range(0, len(items), _BATCH):
        found, skipped = attempt_each(
            describe, items[at : at + _BATCH], skip_bad, recognizer.n_jobs
        )
        terminal.list_skipped(skipped.values())
        yield [face for faces in found.values() for face in faces]


def loader(
    eyes: Path | None,
    detector: str | None,
    skip_bad: bool,
    jobs: int | None,
    label_pattern: str | None,
    train_list: Path | None = None,
) -> Any:
    """What reads folders of people."""
    from ..evaluation.listener import Listener
    from ..evaluation.training_set import Loader

    return Loader(
        eyes=eyes,
        label_pattern=label_pattern,
        train_list=train_list,
        detector=detector,
        skip_bad=skip_bad,
        n_jobs=jobs,
        listener=Listener(terminal.message, terminal.progress),
    )
