import shlex
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.process import settle_memory
from yolocli.cli.terminal import print_report, print_table
from yolocli.cli.values import COUNT, FOLDER, fraction, one_of
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.jobs.train import TrainReport


@command(
    options.dataset(),
    options.model("What to start from: a name, or a .cfg, .weights or .conv.N."),
    options.WEIGHTS,
    options.SIZE,
    option(
        "--start-size N",
        "Begin with this longer side, which is quicker, and grow.",
        COUNT,
        "on a CPU, about half",
    ),
    option(
        "-o --output", "The model's folder, which gives it its name.", FOLDER, default="trained"
    ),
    option("--epochs N", "Passes over the images.", COUNT, "100, unless --minutes is given"),
    option("--minutes N", "Fit the whole schedule into this time.", float),
    option("--batch N", "Images in a step.", click.IntRange(2, 4096), "16; on a CPU, 4 to 16"),
    option("--learning-rate X", "The highest.", float, "0.003 from the built-in model, else 0.001"),
    option("--valid", "Hold out this share.", fraction, "the dataset's valid split, or 0.2"),
    option(
        "--freeze N",
        "Keep the first N layers as they are.",
        click.IntRange(0),
        "17 from the built-in model, else 0",
    ),
    option("--keep-anchors", "Keep the cfg's anchors."),
    option("--seed N", options.SEED_HELP, options.SEEDS, "0"),
    option(
        "--precision",
        "auto is 16 bits on a GPU, and on a CPU with bf16.",
        one_of("auto fp32 bf16 fp16"),
        default="auto",
    ),
    options.DEVICE,
    options.THREADS,
    option("--resume", "Go on from the folder's checkpoint, if it has one."),
    REPORT_FORMAT,
    FORCE,
    epilog=DATASET_HELP,
)
def train(dataset: DatasetSource, form: str, **arguments: Any) -> None:
    """Train a detector on DATASET, and write it as Darknet files.

    \b
    Examples:
        yolocli train labelled/ -o pets --minutes 30
        yolocli train labelled/ -o pets --resume
    """
    settle_memory(training=True)
    print_report(yolocli.train(dataset, **arguments), form, _print)


def _print(report: TrainReport) -> None:
    when = f"at epoch {report.best_epoch:.0f} of {report.epochs:.0f}"
    rows = [("mAP", f"{report.map:.4f} ({report.protocol}), {when}"), ("chart", report.chart)]
    detect = ["yolocli", "detect", "IMAGE", "--model", report.best]
    if report.threshold is not None:
        rows.insert(1, ("threshold", f"{report.threshold:g}, for the best F1 in validation"))
        detect += ["--threshold", f"{report.threshold:g}"]
    print_table([*rows, ("try it", shlex.join(detect))], "<<")
