"""The demo, evaluate, reproduce and fetch commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._runtime.errors import InputError
from . import options as o
from . import terminal
from .settings import Settings

Folder = Annotated[Path | None, Argument(help="One subfolder for each person, or a known set.")]


def _evaluated(*arguments: Any, **options: Any) -> dict[str, Any]:
    from ..evaluation.evaluate import evaluate

    return evaluate(*arguments, **options, message=terminal.message, progress=terminal.progress)


def _print_summary(summary: dict[str, Any]) -> None:
    people = f" of {summary['people']:,} people" if summary["people"] else ""
    terminal.result(f"{summary['images']:,} images{people}; {summary['protocol']}")
    rows = [["matcher", summary["matcher"]]]
    if "pairs" in summary:
        rows += _pair_rows(summary)
    else:
        rows += _naming_rows(summary)
    if summary["copies"]:
        rows.append(["copies, not scored", f"{summary['copies']:,}"])
    speed = f"{summary['faces_per_second']:,.0f} faces per second, from image to features"
    rows.append(["speed", speed])
    rows.append(["version", f"fastgabor {summary['version']}, seed {summary['seed']}"])
    terminal.table(rows, text_columns=2)


def _pair_rows(summary: dict[str, Any]) -> list[list[str]]:
    rows = [
        ["accuracy", f"{summary['accuracy']:.2%}"],
        ["standard error", f"{summary['standard_error']:.2%}"],
        ["AUC", f"{summary['auc']:.4f}"],
    ]
    different = summary["pairs"] - summary["same_pairs"]
    for rate, share in summary["true_accepts"].items():
        figure = f"{share:.2%}"
        if different * float(rate) < 1:
            figure += f" (too few different pairs: this is at 0 of {different:,})"
        rows.append([f"true accepts at {100 * float(rate):g}% false", figure])

    passed = "{true_accepts:.2%} of same pairs, and {false_accepts:.2%} of different ones"
    rows.append(["verify itself passes", passed.format(**summary["verify"])])
    faceless = f"{summary['pairs_without_face']:,}"
    if summary["pairs_without_face"]:
        faceless += ", counted as different"
    rows.append(["pairs without a face", faceless])
    return rows


def _naming_rows(summary: dict[str, Any]) -> list[list[str]]:
    rows = [["rank-1 accuracy", f"{summary['rank1']:.2%}"]]
    if summary["own_splits"]:
        for name, rate in summary["rank1_by_split"].items():
            rows.append([f"  on {name}", f"{rate:.2%}"])
    if summary["standard_error"] is not None:
        rows.append(["standard error", f"{summary['standard_error']:.2%}"])
    rows += [
        ["rank-5 accuracy", f"{summary['rank5']:.2%}"],
        ["equal error rate", f"{summary['eer']:.2%}"],
    ]
    strangers = summary.get("open_set", {})
    if "error" in strangers:
        rows.append(["open set", f"not measured: {strangers['error']}"])
    elif strangers:
        rows.append(["open-set matcher", strangers["matcher"]])
        named = f"{strangers['strangers_named']:.2%}, with {strangers['enrolled']} people enrolled"
        rows.append(["strangers named", named])
        rows.append(["known named rightly", f"{strangers['known_named_rightly']:.2%}"])
    return rows


def demo(
    folder: Folder = None,
    label_pattern: o.LabelPattern = None,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Learn and recognise some faces, and print the accuracy and the speed."""
    from ..evaluation.synthetic import generate_faces

    if folder is None:
        if label_pattern is not None:
            raise InputError("--label-pattern needs a folder")
        terminal.message("The first run compiles Numba kernels, which takes a few seconds.")
    options = {"train_per_person": None, "splits": 1, "label_pattern": label_pattern}
    summary = _evaluated(folder or generate_faces(), n_jobs=jobs, **options)
    if folder is None:
        summary["layout"] = "generated"
    if as_json:
        terminal.result_json(summary)
        return
    if folder is None:
        terminal.result(
            "These faces are generated, and easy. For photographs: fastgabor demo FOLDER"
        )
    _print_summary(summary)


def evaluate(
    folder: Folder = None,
    pairs: Annotated[
        Path | None,
        Option(metavar="FILE", help="Verify these: LFW's format, or path path same|different."),
    ] = None,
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
    paper: o.Paper = False,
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
    save_roc: Annotated[Path | None, Option(metavar="FILE", help="Write the ROC as CSV.")] = None,
    skip_bad: o.SkipBad = False,
    force: o.Force = False,
    jobs: o.Jobs = None,
    as_json: o.Json = False,
) -> None:
    """Measure accuracy and speed on labelled faces, or on pairs."""
    settings = Settings.among(locals())
    summary = _evaluated(
        folder,
        settings.recognizer(method, o.detector(detect, detector), jobs, paper),
        pairs=pairs,
        gallery=gallery,
        probes=probes,
        leave_one_out=leave_one_out,
        train_per_person=train_per_person,
        splits=splits,
        seed=seed,
        open_set=open_set,
        eyes=eyes,
        label_pattern=label_pattern,
        train_list=train_list,
        skip_bad=skip_bad,
        report=report,
        save_scores=save_scores,
        save_roc=save_roc,
        force=force,
    )
    if as_json:
        terminal.result_json(summary)
    else:
        _print_summary(summary)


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
    loader = o.loader(eyes, o.detector(detect, detector), skip_bad, jobs, label_pattern, train_list)
    dataset = loader.load(folder)
    if dataset.layout != "feret":  # The papers divide every other set at random.
        dataset = loader.merged(dataset)
    table = make(dataset, train_per_person, splits, seed, n_jobs=jobs)
    rows = []
    with terminal.progress("Reproducing", table.length) as advance:
        for row in table.rows:
            rows.append(row)
            advance()
    if as_json:
        records = [row._asdict() for row in rows]
        terminal.result_json(
            {"layout": dataset.layout, "protocol": table.protocol, "rows": records}
        )
        return
    terminal.result(f"{dataset.layout}: {table.protocol}")
    for measure, digits in (tables.RANK1, 2), (tables.EPOCHS, 0), (tables.SECONDS, 3):
        lines = [_reproduced_line(row, digits) for row in rows if row.measure == measure]
        if lines:
            heading = [measure, "", "published", "paper's settings", "our defaults"]
            terminal.result()
            terminal.table([heading, *lines], text_columns=2)


def _reproduced_line(row: Any, digits: int) -> list[str]:
    """A row's two names and its three figures, with a dash for a figure that it lacks."""
    figures = row.published, row.paper_settings, row.defaults
    texts = ["-" if figure is None else f"{figure:.{digits}f}" for figure in figures]
    return [row.method, row.case, *texts]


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
    terminal.message(
        f"{count} images. Credit: Olivetti Research Laboratory (AT&T Laboratories Cambridge)."
    )
    terminal.result(output)
