"""The options that several commands share, and the objects that they stand for.

Commands import the library only when they run, so that --help is instant.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from ..patterns.gabor_table import DEFAULT_PATTERNS, PATTERNS
from . import terminal
from .wildcards import expanded

Model = Annotated[Path, Argument(help="The model file.")]
Images = Annotated[list[str], Argument(help="Image files and folders.", callback=expanded)]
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
