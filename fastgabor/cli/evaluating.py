"""The demo, evaluate, reproduce and fetch commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import printing

Folder = Annotated[Path | None, Argument(help="One subfolder for each person, or a known set.")]

_OPEN_SET_SPLITS = 10


def _evaluated(recognizer: Any, dataset: Any, splits: list[Any]) -> Any:
    from ..evaluation import evaluate

    with printing.progress("Evaluating", len(splits)) as advance:
        return evaluate.evaluate(recognizer, dataset, splits, advance)


def _print_summary(summary: dict[str, Any], protocol: str, by_split: bool = False) -> None:
    printing.result(f"{summary['images']:,} images of {summary['people']:,} people; {protocol}")
    rows = [["matcher", summary["matcher"]], ["rank-1 accuracy", f"{summary['rank1']:.2%}"]]
    rows += [
        [f"  on {name}", f"{rate:.2%}"]
        for name, rate in summary["rank1_by_split"].items()
        if by_split
    ]
    rows += [
        ["rank-5 accuracy", f"{summary['rank5']:.2%}"],
        ["equal error rate", f"{summary['eer']:.2%}"],
    ]
    strangers = summary.get("open_set", {})
    if "error" in strangers:
        rows.append(["open set", f"not measured: {strangers['error']}"])
    elif strangers:
        rows.append(
            [
                "strangers named",
                f"{strangers['strangers_named']:.2%}, with {strangers['enrolled']} people enrolled",
            ]
        )
        rows.append(["known named rightly", f"{strangers['known_named_rightly']:.2%}"])
    rows.append(
        ["speed", f"{summary['faces_per_second']:,.0f} faces per second, from image to features"]
    )
    printing.table(rows, 2)


def _has_own_splits(dataset: Any) -> bool:
    """Whether a set says both what to enrol and what to test."""
    return "gallery" in dataset.parts and bool(set(dataset.parts) - {"gallery", "train"})


def _own_protocol(dataset: Any) -> str:
    probes = [name for name in dataset.parts if name not in ("gallery", "train")]
    return f"the set's own splits, testing on {', '.join(probes)}"


def _pooled(dataset: Any) -> Any:
    """The set without its parts, for a protocol that divides the images itself."""
    if dataset.parts:
        printing.message("the set's own splits are pooled, and its images divided afresh")
    return replace(dataset, parts={})


def demo(
    folder: Folder = None,
    label_pattern: o.LabelPattern = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Learn and recognise some faces, and print the accuracy and the speed."""
    from ..evaluation.datasets import Dataset
    from ..evaluation.protocols import prescribed_splits, random_splits
    from ..evaluation.synthetic import generate_faces

    if folder is None and label_pattern is not None:
        raise InputError("--label-pattern needs a folder")
    if folder is None:
        printing.message("The first run compiles the kernels, which takes a few seconds.")
        images, labels = generate_faces()
        dataset = Dataset("generated", list(images), labels)
    else:
        dataset = o.dataset(folder, None, None, False, jobs, label_pattern)
    recognizer = o.Settings().recognizer("patterns", None, jobs)
    if _has_own_splits(dataset):
        splits, protocol = prescribed_splits(dataset), _own_protocol(dataset)
    else:
        splits = random_splits(_pooled(dataset).labels, None, 1, 0)
        protocol = "training on half of each person's images"
    summary = _evaluated(recognizer, dataset, splits).summary
    if as_json:
        printing.result_json(summary)
        return
    if folder is None:
        printing.result(
            "These faces are generated, and easy. For photographs: fastgabor demo FOLDER"
        )
    _print_summary(summary, protocol)


def evaluate(
    folder: Folder = None,
    train_per_person: Annotated[int, Option(help="Images to train on.")] = 5,
    splits: Annotated[int, Option(help="How many random splits.")] = 5,
    seed: o.Seed = 0,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Test each image against all others.")
    ] = False,
    gallery: Annotated[
        Path | None, Option(metavar="FOLDER", help="Enrol these; learn from FOLDER if given.")
    ] = None,
    probes: Annotated[Path | None, Option(metavar="FOLDER", help="Test these.")] = None,
    train_list: o.TrainList = None,
    label_pattern: o.LabelPattern = None,
    method: o.Method = "patterns",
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
    open_set: Annotated[
        bool, Option("--open-set", help="Also leave people out as strangers.")
    ] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    save_scores: Annotated[
        Path | None, Option(metavar="FILE", help="Write the splits and scores as .npz.")
    ] = None,
    skip_bad: o.SkipBad = False,
    force: o.Force = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Measure accuracy and speed on labelled faces."""
    from .._runtime.files import check_apart, check_output
    from ..evaluation import protocols
    from ..evaluation.datasets import gallery_and_probes

    if bool(gallery) != bool(probes) or not (folder or gallery):
        raise InputError("give a folder, or both --gallery and --probes")
    if folder and gallery and method == "dcv":
        raise InputError("--method dcv learns from the gallery itself: leave out the first folder")
    check_apart(report, save_scores, eyes, train_list)
    for output in filter(None, (report, save_scores)):
        check_output(output, force=force)
    if report:
        from ..evaluation.report import write_report
    settings = o.Settings.among(locals())
    recognizer = settings.recognizer(method, None, jobs)
    detector = o.detector(detect, detector)
    sides = [(gallery, True), (probes, False), (folder, True)] if gallery else [(folder, None)]
    sets = [
        o.dataset(path, eyes, detector, skip_bad, jobs, label_pattern, train_list, learnt)
        for path, learnt in sides
        if path
    ]
    dataset = gallery_and_probes(*sets) if gallery else sets[0]
    if leave_one_out or not _has_own_splits(dataset):
        dataset = _pooled(dataset)
    if leave_one_out:
        divisions, protocol = protocols.leave_one_out(dataset.labels), "leaving one out"
    elif dataset.parts:
        divisions = protocols.prescribed_splits(dataset)
        protocol = "a fixed gallery and probes" if gallery else _own_protocol(dataset)
    else:
        divisions = protocols.random_splits(dataset.labels, train_per_person, splits, seed)
        protocol = f"training on {train_per_person} of each, mean of {splits} random splits"

    evaluation = _evaluated(recognizer, dataset, divisions)
    if open_set or report:
        try:
            trials = (
                protocols.random_splits(dataset.labels, None, splits, seed)
                if leave_one_out
                else divisions
            )
            found = protocols.open_set(
                recognizer, evaluation.faces, dataset.labels, trials[:_OPEN_SET_SPLITS], seed
            )
        except InputError as error:
            found = {"error": str(error)}
        evaluation.summary["open_set"] = found
    if save_scores:
        evaluation.save_scores(save_scores)
    if report:
        write_report(
            report, evaluation, recognizer, (probes or folder or Path()).resolve().name, protocol
        )
    if as_json:
        printing.result_json(evaluation.summary)
    else:
        _print_summary(evaluation.summary, protocol, bool(dataset.parts) and not gallery)


def reproduce(
    paper: Annotated[str, Argument(metavar="patterns|dcv", help="Paper 1 or paper 2.")],
    folder: Annotated[Path, Argument(help="One subfolder for each person, or a known set.")],
    train_per_person: Annotated[int | None, Option(help="[default: half]")] = None,
    splits: Annotated[
        int | None, Option(help="[default: 3; for dcv on up to 400 images, 50]")
    ] = None,
    seed: o.Seed = 0,
    train_list: o.TrainList = None,
    label_pattern: o.LabelPattern = None,
    eyes: o.Eyes = None,
    detect: o.Detect = False,
    detector: o.Detector = None,
    skip_bad: o.SkipBad = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Print a paper's tables: as published, with its settings, and with our defaults."""
    from .._runtime.checks import check_choice
    from ..evaluation import reproduce as tables

    makers = {"patterns": tables.patterns_table, "dcv": tables.dcv_table}
    make = makers[check_choice("the paper", paper, makers)]
    dataset = o.dataset(
        folder, eyes, o.detector(detect, detector), skip_bad, jobs, label_pattern, train_list
    )
    if dataset.layout != "feret":  # The papers divide every other set at random.
        dataset = _pooled(dataset)
    table, rows = make(dataset, train_per_person, splits, seed, n_jobs=jobs), []
    with printing.progress("Reproducing", table.length) as advance:
        for row in table.rows:
            rows.append(row)
            advance()
    if as_json:
        printing.result_json(
            {
                "layout": dataset.layout,
                "protocol": table.protocol,
                "rows": [row._asdict() for row in rows],
            }
        )
        return
    printing.result(f"{dataset.layout}: {table.protocol}")
    for measure, digits in (tables.RANK1, 2), (tables.EPOCHS, 0), (tables.SECONDS, 3):
        cells = [
            [*row[:2], *("-" if figure is None else f"{figure:.{digits}f}" for figure in row[3:])]
            for row in rows
            if row.measure == measure
        ]
        if cells:
            printing.result()
            printing.table(
                [[measure, "", "published", "paper's settings", "our defaults"], *cells], 2
            )


def fetch(
    name: Annotated[str, Argument(metavar="orl", help="The data set.")],
    output: Annotated[Path, Option("--output", "-o", help="A new folder.")] = Path("orl"),
    url: Annotated[str | None, Option(help="A mirror of the same archive.")] = None,
) -> None:
    """Download a public set of faces, and verify it."""
    from .._runtime.checks import check_choice
    from ..evaluation.fetch import fetch_orl

    check_choice("the data set", name, ("orl",))
    count = fetch_orl(output, url)
    printing.message(
        f"{count} images. Credit: Olivetti Research Laboratory (AT&T Laboratories Cambridge)."
    )
    printing.result(output)
