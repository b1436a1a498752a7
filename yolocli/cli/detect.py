import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options, terminal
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
    click.Argument(["sources"], metavar="SOURCE...", nargs=-1, required=True, type=PATH_OR_DASH),
    options.detector(
        options.NAMES, options.THRESHOLD, options.CLASS_THRESHOLDS, options.CLASSES, options.RAY
    ),
    option(
        "--format form",
        "The results' form.",
        one_of(["table", "jsonl", "csv", *FOR_DETECTIONS]),
        "by the suffix of -o; else table on a terminal; else jsonl",
    ),
    option("-o --output", "A file, or a folder for formats with a file per image.", PATH_OR_DASH),
    options.DRAW,
    option("--crops FOLDER", "Save each detection as an image, in its class's folder.", FOLDER),
    options.BLUR,
    options.PLAIN,
    option("--resume", "Go on with the output -o, if it has been begun."),
    option("--shard I/N", "Take only part I of N, from 1/N to N/N.", _shard),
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
    target, form = options.records(output, form)
    terminal.current().hides_bars |= "-" in sources and sys.stdin.isatty()  # The user is typing.
    yolocli.detect_files(open_detector, sources, target, format=form, **arguments)
