"""The show command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options as o
from . import terminal
from .settings import Settings


def show(
    image: Annotated[str, Argument(help="An image file.")],
    output: Annotated[Path, Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    size: Annotated[str | None, Option(metavar="HxW", help="[default: 88x80]")] = None,
    illumination: o.Illumination = None,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    force: o.Force = False,
) -> None:
    """Draw the bank, an image's responses and its pattern maps."""
    from .._runtime.checks import check_choice, check_pair
    from .._runtime.files import atomic_write, check_apart, check_output
    from ..evaluation.plots import draw_features
    from ..faces.preparation import Preparation
    from ..images.collection import blaming

    ending = check_choice("the output's ending", output.suffix.lower(), (".png", ".svg", ".pdf"))
    check_apart(output, image, eyes)
    check_output(output, force=force)
    settings = Settings(size=size, illumination=illumination).take("size", "illumination")
    preparation = Preparation(detector=o.detector(detect, detector), **settings)
    check_pair("--size", preparation.size, 512)
    with blaming(image, 0):
        framed = preparation.frame(o.with_eyes([image], eyes)[0]).pixels
    picture = draw_features(framed, preparation.correct(framed), ending.removeprefix("."))
    with atomic_write(output) as file:
        file.write(picture)
    terminal.result(output)
