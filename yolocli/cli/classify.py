from typing import TYPE_CHECKING, Any

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.process import settle_memory
from yolocli.cli.values import COUNT, one_of

if TYPE_CHECKING:
    from yolocli.inference.classifier import Classifier


@command(
    options.SOURCES,
    options.model("Use the classifier that has this .cfg or .weights file.", "$YOLOCLI_MODEL"),
    options.WEIGHTS,
    options.NAMES,
    options.SIZE,
    option("--top N", "List this many classes for each image.", COUNT, default=5),
    *options.HOW_TO_RUN,
    *options.HARDWARE,
    option(
        "--format form",
        "Write the results in this form.",
        one_of("table jsonl csv"),
        "by the suffix of -o; else table on a terminal; else jsonl",
    ),
    options.FRAME_OUTPUT,
    *options.IN_SCRIPTS,
    options.FORCE,
)
def classify(
    sources: tuple[str, ...], output: str | None, form: str | None, **arguments: Any
) -> None:
    """Say what whole images show, with one of Darknet's classifiers.

    A SOURCE is an image, a folder, a .txt list of images, or - for paths on stdin.

    \b
    Examples:
        yolocli classify pizza.jpg -m darknet19.cfg --names imagenet.shortnames.list
        yolocli classify photos/ -m birds.cfg --top 1 -o birds.csv
    """

    def open_classifier() -> Classifier:
        opened = yolocli.Classifier(**arguments)
        settle_memory()
        return opened

    own = {name: arguments.pop(name) for name in ("null", "error_records", "force")}
    records = options.image_records(sources, output, form)
    yolocli.classify_files(open_classifier, sources, **records, **own)
