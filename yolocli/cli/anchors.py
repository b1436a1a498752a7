from typing import TYPE_CHECKING, Any

import yolocli
from yolocli.cli import options, values
from yolocli.cli.command import command, option
from yolocli.cli.options import DATASET_HELP, FORCE, REPORT_FORMAT
from yolocli.cli.terminal import print_report, say
from yolocli.cli.values import COUNT, FILE
from yolocli.core.text import printable
from yolocli.datasets.source import DatasetSource

if TYPE_CHECKING:
    from yolocli.datasets.tools.anchors import AnchorReport


@command(
    options.dataset(),
    option("--count N", "Fit this many anchors.", COUNT, "9, or the cfg's"),
    option(
        "--size N|WxH",
        "Use this input size for the network. Most models need multiples of 32.",
        values.size,
        "416, or the cfg's",
    ),
    options.model("Fit for this model's heads, and compare with its anchors.", shown=""),
    options.RESIZE,
    options.SEED,
    option(
        "-o --output", "Write the model's cfg, ready for Darknet to train on the dataset.", FILE
    ),
    option("--plot", "Draw the boxes and anchors into this PNG or JPEG.", FILE),
    REPORT_FORMAT,
    FORCE,
    epilog=DATASET_HELP,
)
def anchors(dataset: DatasetSource, form: str, **arguments: Any) -> None:
    """Fit anchor boxes to the labels in DATASET.

    If it has splits, only the training images count.

    \b
    Examples:
        yolocli anchors data/train.txt --count 6 --size 416
        yolocli anchors data/ -m yolov4-tiny -o pets.cfg --plot anchors.png
    """
    print_report(yolocli.fit_anchors(dataset, **arguments), form, _print_cfg_lines)


def _print_cfg_lines(report: AnchorReport) -> None:
    from yolocli.network.rewrite import format_anchors

    before, (width, height) = report.present_mean_iou, report.size
    source = f" of the split {printable(report.split)}" if report.split else ""
    comparison = f"; the cfg's anchors give {before:.4f}" if before else ""
    say(
        f"# {report.boxes:,} boxes{source} at {width}x{height}, "
        f"{report.resize}, in {report.units}\n"
        f"# mean IoU {report.mean_iou:.4f}{comparison}\n"
        f"anchors = {format_anchors(report.anchors)}\nnum = {len(report.anchors)}\n"
    )
    for number, mask in enumerate(report.masks, 1):
        grid = f"grid {number}" + (", the finest" if number == 1 else "")
        say(f"# {f'head {number}' if before else grid}\nmask = {','.join(map(str, mask))}\n")
