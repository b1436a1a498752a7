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
    options.model("Start from this model: a name, or a .cfg, .weights or .conv.N file."),
    options.WEIGHTS,
    options.SIZE,
    option(
        "--start-size N",
        "Begin with pictures of this longer side, which is quicker, and grow to the full size.",
        COUNT,
        "on a CPU, about half",
    ),
    option(
        "-o --output",
        "Write the model into this folder, and name its files after it.",
        FOLDER,
        default="trained",
    ),
    option(
        "--epochs N",
        "Pass over the images this many times.",
        COUNT,
        "100, unless --minutes is given",
    ),
    option(
        "--minutes N",
        "Fit the whole schedule into this time. With --epochs too, whichever ends first counts.",
        float,
    ),
    option(
        "--batch N",
        "Learn from this many images in each step.",
        click.IntRange(2, 4096),
        "16; on a CPU, 4 to 16",
    ),
    option(
        "--learning-rate X",
        "Let the learning rate peak at this. With no starting weights, try 0.004.",
        float,
        "0.003 from the built-in model, else 0.001",
    ),
    option(
        "--valid",
        "Validate on this share of the images, even if there is a valid split.",
        fraction,
        "the dataset's valid split, or 0.2",
    ),
    option(
        "--freeze N",
        "Keep the first N layers, and their batch norms, as they are.",
        click.IntRange(0),
        "17 from the built-in model, else 0",
    ),
    option("--keep-anchors", "Keep the cfg's anchors, and fit no new ones."),
    option("--seed N", options.SEED_HELP, options.SEEDS, "0"),
    option(
        "--precision",
        "Compute in this precision. auto is 16 bits on a GPU, and on a CPU with AVX-512 BF16.",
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
    when = f"at epoch {round(report.best_epoch, 1):g} of {round(report.epochs, 1):g}"
    rows = [("mAP", f"{report.map:.4f} ({report.protocol}), {when}"), ("chart", report.chart)]
    detect = ["yolocli", "detect", "IMAGE", "--model", report.best]
    if report.threshold is not None:
        rows.insert(1, ("threshold", f"{report.threshold:g}, for the best F1 in validation"))
        detect += ["--threshold", f"{report.threshold:g}"]
    print_table([*rows, ("try it", shlex.join(detect))], "<<")
