import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.options import FORCE
from yolocli.cli.values import FOLDER, PATH_OR_DASH, one_of
from yolocli.datasets.formats import FOR_DETECTIONS

if TYPE_CHECKING:
    from yolocli.inference.survey import FileDetector


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not I/N, such as 1/4.")
    return int(match[1]), int(match[2])


@command(
    options.SOURCES,
    options.detector(
        options.NAMES, options.THRESHOLD, options.CLASS_THRESHOLDS, options.CLASSES, options.RAY
    ),
    option(
        "--format form",
        "Write the results in this form.",
        one_of(["table", "jsonl", "csv", *FOR_DETECTIONS]),
        "by the suffix of -o; else table on a terminal; else jsonl",
    ),
    option(
        "-o --output",
        "Write to this file, or to this folder if the format has a file for each image.",
        PATH_OR_DASH,
    ),
    options.DRAW,
    option("--crops FOLDER", "Save each detection as an image, in its class's folder.", FOLDER),
    options.BLUR,
    options.PLAIN,
    option("--resume", "Skip the images that the output of -o already has, and add the rest."),
    option(
        "--shard I/N",
        "Take only part I of N nearly equal parts of the images, from 1/N to N/N.",
        _shard,
    ),
    *options.IN_SCRIPTS,
    FORCE,
)
def detect(
    sources: tuple[str, ...],
    open_detector: Callable[[], FileDetector],
    output: str | None,
    form: str | None,
    **arguments: Any,
) -> None:
    """Find objects in images.

    A SOURCE is an image, a folder, a .txt list of images, or - for paths on stdin.

    \b
    Examples:
        yolocli detect dog.jpg --draw drawn/
        yolocli detect photos/ -m pets.cfg --classes cat -o cats.csv
        yolocli detect photos/ --format darknet -o photos/
        yolocli detect aerial/ --tile --shard 1/4 -o part-1.jsonl --resume
        find . -name '*.jpg' | yolocli detect - | jq .detections
    """
    records = options.image_records(sources, output, form)
    yolocli.detect_files(open_detector, sources, **records, **arguments)
