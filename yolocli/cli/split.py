from typing import TYPE_CHECKING, Any

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.terminal import print_report, print_table
from yolocli.cli.values import FOLDER, fraction
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.datasets.tools.split import SplitReport


@command(
    options.dataset(),
    option("--valid", "Put this share of the images into valid.txt.", fraction, default=0.2),
    option("--test", "Put this share of all the images into a new test.txt.", fraction, "none"),
    option(
        "--by-folder", "Keep each folder's images in one split, such as those of one day or camera."
    ),
    options.SEED,
    option("-o --output", "Write the lists into this folder.", FOLDER, "the dataset's"),
    REPORT_FORMAT,
    FORCE,
    epilog=DATASET_HELP,
)
def split(dataset: DatasetSource, form: str, **arguments: Any) -> None:
    """Divide the images of DATASET into train.txt and valid.txt.

    Rare classes go on both sides where they can. Copies of one picture, and neighbouring frames of
    a video, stay on the same side.

    \b
    Example:
        yolocli split data/ --valid 0.1 --test 0.1 --seed 7
    """
    print_report(yolocli.split_dataset(dataset, **arguments), form, _print)


def _print(report: SplitReport) -> None:
    sides = filter(None, (report.train, report.valid, report.test))
    rows = [(side.list, side.images, side.boxes, side.classes) for side in sides]
    print_table([("list", "images", "boxes", "classes"), *rows], "<>>>")
