"""The options that several commands share."""

import sys
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import yolocli
from yolocli.cli import values
from yolocli.cli.command import Group, option
from yolocli.cli.process import keep_stdout_for_results, settle_memory
from yolocli.cli.terminal import Stdout
from yolocli.cli.values import FILE, FOLDER, fraction, one_of
from yolocli.core.errors import UsageError
from yolocli.datasets.formats import READABLE
from yolocli.datasets.source import DatasetSource
from yolocli.engines.names import check_device
from yolocli.storage.sources import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from yolocli.inference.survey import FileDetector


def _picture_folder(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.name.lower().endswith(IMAGE_SUFFIXES) and not path.is_dir():
        raise click.BadParameter("it takes a folder, in which each picture keeps its image's name.")
    return path


def _any_device(text: str) -> str:
    try:
        return check_device(text.lower())
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def _not_stdin(text: str) -> str:
    if text == "-":
        raise click.BadParameter("it takes a folder, an image or a list, but not stdin.")
    return text


def _overlap(text: str) -> float:
    if fraction(text) > 0.5:
        raise click.BadParameter("it must be from 0 to 0.5.")
    return float(text)


class _ReportFormat(click.Choice[str]):
    def get_invalid_choice_message(self, value: str, ctx: click.Context | None) -> str:
        message = super().get_invalid_choice_message(value, ctx)
        if value.lower() in READABLE:
            message += " This is for the report. For labels, see --from, or convert's --to."
        return message


FORCE = option("--force", "Allow replacing existing output.")
SEED_HELP, SEEDS = "The same seed makes the same random choices.", click.IntRange(0, 2**32 - 1)
SEED = option("--seed N", SEED_HELP, SEEDS, default=0)
PORTS = click.IntRange(0, 65_535)
HOST = option(
    "--host ADDRESS", "Listen here. 0.0.0.0 lets other machines in.", str, default="127.0.0.1"
)
IN_SCRIPTS = [
    option("-0 --null", "Paths on stdin end in NUL, as from find -print0."),
    option("--error-records", "Give an image that fails a JSON record with its error."),
]
REPORT = option("--report FILE.html", "Save one page with the figures and pictures.", FILE)
DRAW = option("--draw FOLDER", "Save annotated copies here.", FOLDER, callback=_picture_folder)
CLASSES = option(
    "--classes A,B",
    "Keep only these, by name or number.",
    str,
    multiple=True,
    callback=values.class_list,
)
REPORT_FORMAT = option(
    "--format form",
    "The report's form.",
    _ReportFormat(["table", "json"], case_sensitive=False),
    "table on a terminal, else json",
    default=lambda: "table" if sys.stdout.isatty() else "json",
)

DATASET_HELP = (
    "DATASET is a folder or a zip of labels in any format that --from lists, a .data or .yaml "
    "file, a list of images, or one label file."
)


def dataset(names: str = "--names", several: bool = False) -> Group:
    """Declare DATASET, and the options for reading it. `names` is that for its class list.

    With `several`, the command gets a list, and by default the working directory.
    """

    def source(path: Any, list_file: Path | None, **reading: Any) -> object:
        def each(path: Path) -> DatasetSource:
            return DatasetSource(path, names=list_file, **reading)

        if several and path[1:] and reading["images"]:
            raise click.UsageError("--images is for one dataset. Convert each on its own first.")
        return list(map(each, path or [Path()])) if several else each(path)

    parameters = [
        click.Argument(
            ["path"],
            metavar="[DATASET]..." if several else "DATASET",
            type=values.ANY_PATH,
            nargs=-1 if several else 1,
        ),
        option("--from format", "The labels' format.", one_of(READABLE), "detected"),
        option(
            "--split NAME", "Use only this split, or the images in this .txt list, or all.", str
        ),
        option("--images", "Where the images are, if that cannot be seen.", FOLDER),
        option(
            "--score-column",
            "Where six-column Darknet labels have their score.",
            one_of("last second"),
            "detected",
        ),
        option(f"{names} list_file", "The dataset's class list, which fixes the order.", FILE),
    ]
    return Group("dataset", source, parameters)


def model(text: str, shown: str = "$YOLOCLI_MODEL, or built in", **more: Any) -> click.Option:
    return option(
        "-m --model NAME|FILE", text, str, shown, shell_complete=values.complete_model, **more
    )


MODEL = model("A name, or a .cfg, .weights or .onnx.")
WEIGHTS = option("--weights", "A .weights file.", FILE, "beside the model, with its stem")
NAMES = option("--names", "The model's .names or .data file.", FILE, "beside the model")
SIZE = option("--size N|WxH", "Network input size.", values.size, "the cfg's")
RESIZE = option(
    "--resize",
    "How images are fitted.",
    one_of("stretch letterbox"),
    "stretch, unless the cfg has letter_box=1",
)
DEVICE = option(
    "--device auto|cpu|cuda[:N]",
    "auto takes an NVIDIA GPU if one works.",
    values.device,
    default="auto",
)
THREADS = option("--threads N", "CPU cores to use.", click.IntRange(1, 1024), "all")
THRESHOLD = option("--threshold", "Keep scores above this.", fraction, default=0.25)
NMS = option("--nms", "Suppress overlaps above this.", fraction, default=0.45)
AGNOSTIC = option("--agnostic", "Suppress overlaps across classes too.")
CLASS_THRESHOLDS = click.Option(
    ["--class-threshold", "class_thresholds"],
    metavar="NAME=T",
    multiple=True,
    callback=values.class_thresholds,
    help="Give a class a threshold of its own: cat=0.6,dog=0.4.",
)
RAY = option("--ray ADDRESS", "Run on this Ray cluster: HOST:PORT, ray://HOST:PORT or auto.", str)
# These are named as Detector's arguments, and go to it as they are.
MODEL_AND_SEARCH = [
    MODEL,
    WEIGHTS,
    SIZE,
    RESIZE,
    option(
        "--interpolation",
        "opencv resizes as hank-ai's Darknet does when it scores.",
        one_of("darknet opencv"),
        default="darknet",
    ),
    NMS,
    AGNOSTIC,
    option("--hierarchy-threshold", "YOLO9000: lower is more specific.", fraction, default=0.5),
    option("--tile", "Find small objects in large images, by parts."),
    option(
        "--tile-size N|WxH", "The smallest tiles, in pixels.", values.size, "the network's size"
    ),
    option(
        "--tile-overlap FRACTION", "The share that tiles overlap by, up to 0.5.", _overlap, "0.4"
    ),
]
HOW_TO_RUN = [
    option(
        "--precision",
        "fast is the quickest way here that costs under a point of mAP.",
        one_of("fp32 bf16 fp16 int8 fast"),
        default="fp32",
    ),
    option(
        "--calibration IMAGES",
        "Typical images for int8, which a stream needs.",
        _not_stdin,
        "the job's own",
        multiple=True,
    ),
    option(
        "--engine",
        "auto takes the quickest that is installed.",
        one_of("auto onnxruntime openvino torch"),
        "onnxruntime in fp32, else auto",
    ),
]
HARDWARE = [
    option(
        "--device auto|cpu|cuda[:N]|mps|intel[:N]",
        "auto takes an NVIDIA GPU if one works. mps is Apple's GPU.",
        _any_device,
        default="auto",
    ),
    THREADS,
    option("--batch N", "Images in a GPU batch.", click.IntRange(1, 256), default=8),
]


BLUR = option(
    "--blur A,B",
    "Blur these classes in every saved picture.",
    str,
    multiple=True,
    callback=values.class_list,
)
PLAIN = option("--plain", "Draw no boxes on the pictures.")
FRAME_FORMAT = option(
    "--format form",
    "table and json are the summary. mot is MOTChallenge's rows.",
    one_of("table json jsonl csv mot"),
    "by the suffix of -o; else table on a terminal; else jsonl",
)
FRAME_OUTPUT = option("-o --output", "Write the records here, not to stdout.", values.PATH_OR_DASH)
TRACKING = [
    click.Option(
        ["--line", "lines"],
        metavar="NAME=X1,Y1,X2,Y2",
        multiple=True,
        help="Count crossings. Numbers are pixels, or percent with %.",
    ),
    click.Option(
        ["--zone", "zones"],
        metavar="NAME=X,Y,X,Y...",
        multiple=True,
        help="Count visits to a polygon. Four numbers are a rectangle.",
    ),
    option("--events", "Write what happens, as JSONL or CSV. - is stdout.", values.PATH_OR_DASH),
    option(
        "--lost TIME", "End a track that has gone unseen this long.", values.seconds, default="2"
    ),
    option("--by-class", "Let no track change its class."),
]


def detector(*more: click.Option, without: Collection[str] = ()) -> Group:
    """Declare a detector's options. The command gets the function that opens it."""
    search = (each for each in MODEL_AND_SEARCH if each.name not in without)
    return Group(
        "open_detector",
        lambda **given: partial(_open, **given),
        [*search, *more, *HOW_TO_RUN, *HARDWARE],
    )


def refuse_given(unwanted: Iterable[click.Parameter], reason: str) -> None:
    source = click.get_current_context().get_parameter_source
    for each in unwanted:
        if source(str(each.name)) == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{each.opts[-1]} {reason}.")


def _open(ray: str | None = None, **arguments: Any) -> FileDetector:
    opened: FileDetector
    if ray is None:
        opened = yolocli.Detector(**arguments)
    else:
        keep_stdout_for_results()
        workers = {str(o.name): arguments.pop(str(o.name)) for o in (*HOW_TO_RUN, *HARDWARE)}
        opened = yolocli.ClusterDetector(
            yolocli.Detector(**arguments, device="cpu"), ray, **workers
        )
    settle_memory()
    return opened


def records(output: str | None, form: str | None) -> tuple[str | Stdout, str | None]:
    """Settle -o and --format for a stream of records."""
    if output and output != "-":
        return output, form
    return Stdout(), form or ("table" if sys.stdout.isatty() else None)


def timeline(output: str | None, form: str | None, events: str | None) -> dict[str, Any]:
    """Settle -o, --format and --events. Events on stdout take the place of the records."""
    if events == "-" and not output:
        return {"output": None, "format": form, "events": Stdout()}
    target, form = records(output, form)
    return {"output": target, "format": form, "events": Stdout() if events == "-" else events}
