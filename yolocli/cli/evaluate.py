import shlex
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.terminal import print_report, print_table, say
from yolocli.cli.values import ANY_PATH, COUNT, FILE, FOLDER, fraction, one_of
from yolocli.core.errors import YoloError, counted, warn
from yolocli.core.text import printable
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.inference.survey import FileDetector
    from yolocli.metrics.comparison import Comparison
    from yolocli.metrics.report import EvalReport, Rates

_WEIGHTS = option(
    "--weights",
    "Load the model's weights from this file. Repeat it to compare several.",
    FILE,
    "beside the model",
    multiple=True,
)
_WORST = option("--worst N", "Have --draw save this many images.", COUNT, default=20)


@command(
    options.dataset(names="--dataset-names"),
    options.model(
        "Score this model: a name, or a .cfg, .weights or .onnx file. Repeat it to "
        "compare several.",
        multiple=True,
    ),
    _WEIGHTS,
    options.detector(options.RAY, without=("model", "weights")),
    options.NAMES,
    options.CLASSES,
    option(
        "--threshold", "Keep only detections that score above this.", fraction, "0.005; coco: 0.001"
    ),
    option(
        "--predictions",
        "Score these saved detections. Repeat it to compare several.",
        ANY_PATH,
        multiple=True,
    ),
    option(
        "--protocol",
        "Score by these rules.",
        one_of("voc07 voc coco darknet"),
        "voc07 for VOC, coco for COCO, else voc",
    ),
    option(
        "--iou",
        "Count this overlap with a label as a hit. The coco protocol has its own.",
        fraction,
        default=0.5,
    ),
    option("--min-map", "Exit with 1 if the mAP is below this.", fraction),
    option("--target-precision P", "Find the thresholds that give this precision.", fraction),
    option("--plots FOLDER", "Save the curves and the confusion matrix, with their data.", FOLDER),
    option("--draw FOLDER", "Save the worst images, with their mistakes.", FOLDER),
    _WORST,
    option("--mistakes", "Save a row for each mistake: as CSV to a .csv, or else as JSONL.", FILE),
    options.REPORT,
    REPORT_FORMAT,
    FORCE,
    name="eval",
    epilog=DATASET_HELP,
)
def evaluate(
    dataset: DatasetSource,
    model: tuple[str, ...],
    weights: tuple[Path, ...],
    open_detector: Callable[..., FileDetector],
    predictions: tuple[Path, ...],
    min_map: float | None,
    form: str,
    **arguments: Any,
) -> None:
    """Measure the mAP of a model, or of saved detections, on DATASET, or compare several.

    If it has splits, valid is scored, or else test.

    \b
    Examples:
        yolocli eval VOC2007 -m pets.cfg --report pets.html --target-precision 0.9
        yolocli eval VOC2007 -m old.cfg -m new.cfg
        yolocli eval instances_val2017.json --predictions found.jsonl --min-map 0.3
    """
    if predictions and not model:
        running = (*options.MODEL_AND_SEARCH, *options.HOW_TO_RUN, options.RAY)
        options.refuse_given(running, "is for running a model, not for --predictions")
    if not arguments["draw"]:
        options.refuse_given([_WORST], "needs --draw")
    detectors = {
        title: partial(open_detector, **files, names=arguments["names"])
        for title, files in (_models(model, weights) if model or not predictions else {}).items()
    }
    comparison = yolocli.compare(dataset, detectors, predictions=predictions, **arguments)
    if comparison.differences:
        print_report(comparison, form, _print_comparison)
    else:
        print_report(next(iter(comparison.models.values())), form, _print)
    for title, report in comparison.models.items():
        whose = f" for {title}" if comparison.differences else ""
        if report.caveat and (form == "json" or whose):
            warn(f"the mAP of {report.map:.4f}{whose} {report.caveat}.")
        if min_map is not None and report.map < min_map:
            raise YoloError(f"the mAP{whose} is {report.map:.6f}, below --min-map {min_map:g}.")


def _models(models: tuple[str, ...], weights: tuple[Path, ...]) -> dict[str, dict[str, Any]]:
    """Pair each --model with its --weights, under a title. One model can have several."""
    if models[1:] and weights and len(weights) != len(models):
        raise click.UsageError("give --weights for each --model, or for none.")
    pairs = list(zip_longest(models or [None], weights, fillvalue=None))
    if not models[1:] and weights:
        pairs = [(models[0] if models else None, each) for each in weights]
    from yolocli.models.locate import usual_model

    by_weights = len(set(weights)) == len(pairs)
    return {
        str(file)
        if by_weights
        else " ".join(map(str, filter(None, (name, file)))) or usual_model(): {
            "model": name,
            "weights": file,
        }
        for name, file in pairs
    }


def _print(report: EvalReport) -> None:
    from yolocli.metrics.protocols import PROTOCOLS

    def figure(value: float | None) -> str:
        return "-" if value is None else f"{value:.4f}"

    def row(name: str, ap: float | None, own: Rates) -> tuple[object, ...]:
        return (
            name,
            *map(figure, (ap, own.precision, own.recall)),
            own.labels,
            own.tp,
            own.fp,
            own.fn,
        )

    best, rows = report.best_f1, [row(each.name, each.ap, each) for each in report.classes]
    heading = "class", "AP", "precision", "recall", "labels", "hits", "false", "missed"
    print_table([heading, *rows, row("(all)", report.map, best)], "<>>>>>>>")
    say("\n")
    overlap = "0.5 to 0.95" if report.coco else f"{report.iou:g}"
    settings = {"threshold": report.threshold, "nms": report.nms}
    used = [f"{name} {value:g}" for name, value in settings.items() if value is not None]
    figures = [f"{name} {figure(value)}" for name, value in (report.coco or {}).items()]
    lines = [
        ("mAP", figure(report.map) + (f", which {report.caveat}" if report.caveat else "")),
        ("coco", "  ".join(figures[:6])),
        ("", "  ".join(figures[6:])),
        ("protocol", f"{report.protocol}: IoU {overlap}, {PROTOCOLS[report.protocol].description}"),
        ("on", ", ".join([counted(report.images, "image"), *used])),
        ("left out", report.left_out and f"{counted(len(report.left_out), 'image')}, unreadable"),
        ("best F1", f"{figure(best.f1)} at --threshold {best.threshold:g}, as in the table"),
    ]
    print_table([line for line in lines if line[1]], "<<")
    _print_target(report)


def _print_target(report: EvalReport, whose: str = "") -> None:
    if target := report.target:
        say(f"\nFor a precision of {target.precision:g}{printable(whose)}\n")
        print_table(target.rows(), "<>>>")
        if own := [f"{name}={value:g}" for name, value in target.class_thresholds.items()]:
            say(f"\n--class-threshold {printable(shlex.quote(','.join(own)))}\n")


def _print_comparison(comparison: Comparison) -> None:
    others = len(comparison.differences)
    print_table(comparison.rows(), "<>" + ">" * others + "<" * others)
    say("\nEach difference has its 95% interval. A * marks one that is beyond chance.\n")
    for name, report in comparison.models.items():
        _print_target(report, f", with {name}")
