"""The extract command."""

import time
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import feature_kinds, terminal
from . import options as o
from .settings import Settings
from .wildcards import expanded


def extract(
    output: Annotated[
        Path, Option("--output", "-o", help="A .npy file, a .zarr store or a .parquet table.")
    ],
    inputs: Annotated[
        list[str] | None,
        Argument(help="Images, folders, and .zip, .tar or .npy shards.", callback=expanded),
    ] = None,
    files_from: Annotated[
        Path | None, Option(metavar="LIST", help="A text file of inputs, one a line.")
    ] = None,
    features: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help=f"{feature_kinds.choices()}. [default: {feature_kinds.DEFAULT_KIND}]",
        ),
    ] = None,
    model: Annotated[Path | None, Option(help="Give this model's compact BFLD embeddings.")] = None,
    size: Annotated[
        str | None,
        Option(metavar="HxW|native", help=feature_kinds.size_help()),
    ] = None,
    illumination: Annotated[
        str | None,
        Option(metavar="gamma|tan-triggs|none", help=feature_kinds.illumination_help()),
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
        str | None,
        Option(
            metavar="default|textures",
            help="For texture: GaborBank() or GaborBank.for_textures(). [default: default]",
        ),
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
    from ..batch.job import extract_to_store
    from ..batch.loading import BandPreparation
    from ..batch.regions import with_regions
    from ..batch.stores import companions
    from ..faces.preparation import Preparation
    from ..images.entries import Entry
    from ..images.read_image import Reading
    from ..inputs.label_image_files import is_label_image
    from ..inputs.listing import list_inputs
    from ..inputs.lists import read_list

    if not inputs and not files_from:
        raise InputError("name some images or folders, or a list of them with --files-from")
    check_apart(output, *companions(output), eyes, files_from, model)
    settings = Settings.among(locals())
    if pages is not None:
        check_choice("--pages", pages, ("first", "all"))
    detector = o.detector(detect, detector)
    of_faces = bool(model or eyes or detector)
    by_region = bool(regions or regions_suffix)
    if of_faces and (bands or by_region):
        raise InputError("--bands and --regions do not go with --model, --eyes or --detect")
    if model is not None and features is not None:
        raise InputError("give --features or --model, not both")

    reading = Reading(bool(raw), one_page=pages is None, one_band=not of_faces)
    preparation_type = BandPreparation if bands else Preparation
    preparation = preparation_type(detector=detector, reading=reading)
    if model is not None:
        extraction = _of_model(model, settings, preparation, jobs)
    else:
        features = features or feature_kinds.DEFAULT_KIND
        extraction = _of_features(features, settings, preparation, raw, by_region, jobs)

    names = list(inputs or ())
    if files_from:
        names += read_list(files_from)
    sources, labels = list_inputs(names, label_pattern, pages == "all", skip_bad)
    if regions_suffix:
        is_image = [not is_label_image(source, regions_suffix) for source in sources]
        sources = list(compress(sources, is_image))
        labels = list(compress(labels, is_image))
    for shard in {source.file for source in sources if isinstance(source, Entry)}:
        check_apart(output, shard)

    start = time.perf_counter()
    with terminal.progress("Extracting", len(sources)) as report:
        items = _with_eyes(sources, eyes)
        if by_region:
            items = with_regions(sources, names, regions, regions_suffix, pages == "all", skip_bad)
        record = extract_to_store(
            extraction,
            items,
            labels,
            output,
            skip_bad=skip_bad,
            resume=resume,
            force=force,
            scheduler=scheduler,
            n_jobs=jobs,
            report=report,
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


def _of_model(model: Path, settings: Settings, preparation: Any, jobs: int | None) -> Any:
    """The extraction for --model."""
    from ..batch.extraction import choose_extraction
    from ..recognition.model_reader import load

    settings.check_used("--model, which brings its own settings")
    return choose_extraction(load(model), preparation, False, jobs)


def _of_features(
    features: str,
    settings: Settings,
    preparation: Any,
    raw: bool | None,
    by_region: bool,
    jobs: int | None,
) -> Any:
    """The extraction for --features."""
    from ..batch.extraction import RegionExtraction, TextureExtraction, choose_extraction

    kinds = feature_kinds.named_kinds(features)
    kind = kinds[0]  # If there are several, they all get the same images.
    if by_region and not kind.is_texture:
        textures = feature_kinds.texture_names()
        raise InputError(
            f"--regions needs --features {', '.join(textures)} or {','.join(textures)}"
        )
    extractors = [one.extractor(settings) for one in kinds]

    preparation = replace(preparation, size=kind.size, illumination=kind.illumination)
    if settings.size == "native":
        settings.size = None
        preparation = replace(preparation, size=None)
    preparation = replace(preparation, **settings.take("size", "illumination"))
    if by_region and preparation.size:
        raise InputError("--size does not apply to --regions, whose labels fit the native size")

    if kind.is_texture:
        if raw is None:
            preparation = replace(preparation, reading=preparation.reading._replace(raw=True))
        no_data = settings.take("no_data").get("no_data")
        extraction_type = RegionExtraction if by_region else TextureExtraction
        extraction: Any = extraction_type.of(extractors, preparation, no_data, jobs)
    else:
        extraction = choose_extraction(extractors[0], preparation, kind.counts, jobs)
    settings.check_used(f"--features {features}")
    return extraction
