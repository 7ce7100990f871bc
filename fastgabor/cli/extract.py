"""The extract and show commands."""

import time
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import terminal


def extract(
    output: Annotated[
        Path, Option("--output", "-o", help="A .npy file, a .zarr store or a .parquet table.")
    ],
    inputs: Annotated[
        list[str] | None, Argument(help="Images, folders, and .zip, .tar or .npy shards.")
    ] = None,
    files_from: Annotated[
        Path | None, Option(metavar="LIST", help="A text file of inputs, one a line.")
    ] = None,
    features: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="patterns, wavelet, texture, lbp or texture,lbp. [default: patterns]",
        ),
    ] = None,
    model: Annotated[Path | None, Option(help="Give this model's compact BFLD embeddings.")] = None,
    size: Annotated[
        str | None,
        Option(metavar="HxW|native", help="[default: 88x80; wavelet 112x92; texture, lbp native]"),
    ] = None,
    illumination: Annotated[
        str | None,
        Option(metavar="gamma|tan-triggs|none", help="[default: gamma; texture, lbp none]"),
    ] = None,
    label_pattern: o.LabelPattern = None,
    pages: Annotated[
        str | None, Option(metavar="first|all", help="Of a TIFF that has several.")
    ] = None,
    raw: Annotated[
        bool | None,
        Option(
            "--raw/--scaled",
            help="The stored values, or 0..255 as a viewer shows them."
            " [default: scaled; texture, lbp raw]",
            show_default=False,
        ),
    ] = None,
    no_data: Annotated[
        str | None,
        Option(metavar="VALUE|false", help="For texture, lbp: the value of missing pixels."),
    ] = None,
    bands: Annotated[
        bool, Option("--bands", help="Describe each band or colour of a file apart.")
    ] = False,
    regions: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Label images, named as the images: a row for each region."),
    ] = None,
    regions_suffix: Annotated[
        str,
        Option(metavar="TEXT", help="Label images end so, as a_masks.tif does for a.tif."),
    ] = "",
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    patterns: o.Patterns = None,
    neighbors: o.Neighbors = None,
    grid: o.Grid = None,
    stride: Annotated[
        int | None, Option(help="For texture; 1 is exact. [default: suits each filter]")
    ] = None,
    bank: Annotated[
        str | None, Option(metavar="faces|textures", help="For texture. [default: faces]")
    ] = None,
    log: Annotated[bool | None, Option("--log", help="For texture: give logarithms.")] = None,
    response: Annotated[
        str | None,
        Option(metavar="magnitude|real|imag|absolute", help="For texture. [default: magnitude]"),
    ] = None,
    border: Annotated[
        str | None,
        Option(metavar="skip|zero", help="For lbp: zero counts every pixel. [default: skip]"),
    ] = None,
    completed: Annotated[
        bool | None, Option("--completed", help="For lbp: add magnitudes and centres.")
    ] = None,
    wavelet: o.Wavelet = None,
    source: o.Source = None,
    engine: o.Engine = None,
    skip_bad: o.SkipBad = False,
    resume: Annotated[bool, Option("--resume", help="Continue an interrupted job.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    force: o.Force = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Write one row of features for each image or region, with an index and a record."""
    from .._runtime.checks import check_choice
    from .._runtime.files import check_apart
    from ..batch.job import companions, extract_to_store
    from ..batch.preparing import BandPreparation
    from ..batch.regions import with_regions
    from ..faces.preparation import Preparation
    from ..images.entries import Entry
    from ..images.read_image import Reading
    from ..inputs.label_image_files import is_label_image
    from ..inputs.listing import list_inputs
    from ..inputs.lists import read_list

    if not inputs and not files_from:
        raise InputError("name some images or folders, or a list of them with --files-from")
    check_apart(output, *companions(output), eyes, files_from, model)
    settings = o.Settings.among(locals())
    if pages is not None:
        check_choice("--pages", pages, ("first", "all"))
    detector = o.detector(detect, detector)
    of_faces = bool(model or eyes or detector)
    by_region = bool(regions or regions_suffix)
    if of_faces and (bands or by_region):
        raise InputError("--bands and --regions do not go with --model, --eyes or --detect")
    reading = Reading(bool(raw), one_page=pages is None, one_band=not of_faces)
    kind = BandPreparation if bands else Preparation
    preparation = kind(detector=detector, reading=reading)
    job = _extraction(features, model, settings, preparation, raw, by_region, jobs)
    names = [*(inputs or ()), *(read_list(files_from) if files_from else ())]
    sources, labels = list_inputs(names, label_pattern, pages == "all", skip_bad)
    if regions_suffix:
        is_image = [not is_label_image(source, regions_suffix) for source in sources]
        sources = list(compress(sources, is_image))
        labels = list(compress(labels, is_image))
    for file in {found.file for found in sources if isinstance(found, Entry)}:
        check_apart(output, file)
    start, flags = time.perf_counter(), {"skip_bad": skip_bad, "resume": resume, "force": force}
    with terminal.progress("Extracting", len(sources)) as report:
        items = _with_eyes(sources, eyes)
        if by_region:
            items = with_regions(sources, names, regions, regions_suffix, pages == "all", skip_bad)
        record = extract_to_store(
            job, items, labels, output, scheduler=scheduler, n_jobs=jobs, report=report, **flags
        )
    terminal.list_skipped(record["skipped"])
    if as_json:
        terminal.result_json(record)
    else:
        shape = f"{record['rows']:,} x {record['columns']:,} {record['dtype']}"
        terminal.result(f"{output}: {shape}, in {time.perf_counter() - start:.1f} s")


def _with_eyes(sources: list[Any], eyes: Path | None) -> list[Any]:
    """An eye file knows an image in a shard by its name, as it does a file."""
    from ..images.collection import name_of

    if eyes is None:
        return sources
    faces = o.with_eyes([name_of(source, 0) for source in sources], eyes)
    return [replace(face, image=source) for face, source in zip(faces, sources, strict=True)]


def _extraction(
    features: str | None,
    model: Path | None,
    settings: o.Settings,
    preparation: Any,
    raw: bool | None,
    by_region: bool,
    jobs: int | None,
) -> Any:
    from .._runtime.checks import check_choice
    from ..batch.stream import Extraction, sharing_no_data
    from ..batch.textures import RegionExtraction
    from ..features.wavelet import WAVELET_FACE_SIZE, GaborWaveletFeatures
    from ..recognition.model_reader import load

    if model is not None:
        if features is not None:
            raise InputError("give --features or --model, not both")
        settings.check_used("--model, which brings its own settings")
        return Extraction.of(load(model), preparation, False, jobs)
    kinds = "patterns", "wavelet", "texture", "lbp", "texture,lbp", "lbp,texture"
    features = check_choice("--features", (features or "patterns").replace(" ", ""), kinds)
    if by_region and features in ("patterns", "wavelet"):
        raise InputError("--regions needs --features texture, lbp or texture,lbp")
    if features == "patterns":
        extractor = settings.descriptor()
    elif features == "wavelet":
        extractor = GaborWaveletFeatures(**settings.take("wavelet", "source", "engine"))
        preparation = replace(preparation, size=WAVELET_FACE_SIZE)
    else:
        reading, no_data = sharing_no_data(
            preparation.reading._replace(raw=raw is not False), _no_data(settings)
        )
        extractor = _textures(features.split(","), settings, no_data, by_region, jobs)
        preparation = replace(preparation, size=None, illumination=None, reading=reading)
    if settings.size == "native":
        preparation, settings.size = replace(preparation, size=None), None
    preparation = replace(preparation, **settings.take("size", "illumination"))
    settings.check_used(f"--features {features}")
    if by_region and preparation.size:
        raise InputError("--size does not apply to --regions, whose labels fit the native size")
    job = RegionExtraction if by_region else Extraction
    return job.of(extractor, preparation, features == "patterns", jobs)


def _no_data(settings: o.Settings) -> float | bool | None:
    text = settings.take("no_data").get("no_data")
    if text is None:
        return None
    if text.lower() == "false":
        return False
    try:
        return float(text)
    except ValueError:
        raise InputError(f"--no-data takes a number or false, not {text!r}") from None


def _textures(
    kinds: list[str], settings: o.Settings, no_data: Any, by_region: bool, jobs: int | None
) -> Any:
    """The extractor for texture, lbp or both."""
    from .._runtime.checks import check_choice
    from ..batch.textures import Joined
    from ..features.binary_patterns import LocalBinaryPatterns
    from ..features.texture import GaborTexture
    from ..filtering.bank import GaborBank

    # A job passes each band as an image of its own. With --regions it passes the bands together,
    # so that the regions are found only once.
    shared = {"channel_axis": 0 if by_region else None, "no_data": no_data, "n_jobs": jobs}
    shared |= settings.take("grid")

    def part(kind: str) -> Any:
        if kind == "lbp":
            return LocalBinaryPatterns(**settings.take("completed", "border"), **shared)
        name = settings.take("bank").get("bank", "faces")
        banks = {"faces": None, "textures": GaborBank.for_textures()}
        bank = banks[check_choice("--bank", name, banks)]
        return GaborTexture(bank, **settings.take("response", "stride", "log", "engine"), **shared)

    parts = list(map(part, kinds))
    return Joined(parts) if parts[1:] else parts[0]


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

    kind = check_choice("the output's ending", output.suffix.lower(), (".png", ".svg", ".pdf"))[1:]
    check_apart(output, image, eyes)
    check_output(output, force=force)
    settings = o.Settings(size, illumination).take("size", "illumination")
    preparation = Preparation(detector=o.detector(detect, detector), **settings)
    check_pair("--size", preparation.size, 512)
    with blaming(image, 0):
        framed = preparation.frame(o.with_eyes([image], eyes)[0]).pixels
    picture = draw_features(framed, preparation.correct(framed), kind)
    with atomic_write(output) as file:
        file.write(picture)
    terminal.result(output)
