"""The options that several commands share."""

import sys
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import yolocli
from yolocli.cli import terminal, values
from yolocli.cli.command import Group, option
from yolocli.cli.process import keep_stdout_for_results, settle_memory
from yolocli.cli.terminal import Stdout
from yolocli.cli.values import FILE, FOLDER, fraction, one_of
from yolocli.datasets.formats import READABLE
from yolocli.datasets.source import DatasetSource
from yolocli.storage.sources import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from yolocli.inference.survey import FileDetector


def _picture_folder(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.name.lower().endswith(IMAGE_SUFFIXES) and not path.is_dir():
        raise click.BadParameter("it takes a folder, in which each picture keeps its image's name.")
    return path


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


FORCE = option("--force", "Allow replacing existing output. Inputs are never replaced.")
SEED_HELP, SEEDS = (
    "Seed the random choices, so that a run can be repeated.",
    click.IntRange(0, 2**32 - 1),
)
SEED = option("--seed N", SEED_HELP, SEEDS, default=0)
PORTS = click.IntRange(0, 65_535)
HOST = option(
    "--host ADDRESS",
    "Listen on this address. 0.0.0.0 lets other machines connect.",
    str,
    default="127.0.0.1",
)
IN_SCRIPTS = [
    option("-0 --null", "Read paths on stdin that end in NUL, as find -print0 writes them."),
    option("--error-records", "Also write a JSON record for an image that fails, with its error."),
]
REPORT = option(
    "--report FILE.html", "Save the figures and pictures as one page that needs no network.", FILE
)
DRAW = option(
    "--draw FOLDER",
    "Save a copy of each image here, with its boxes drawn.",
    FOLDER,
    callback=_picture_folder,
)
CLASSES = option(
    "--classes A,B",
    "Keep only these classes, given by name or number.",
    str,
    multiple=True,
    callback=values.class_list,
)
REPORT_FORMAT = option(
    "--format form",
    "Print the report in this form.",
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
        option(
            "--from format",
            "Read labels of this format. This is needed only if the folder holds several.",
            one_of(READABLE),
            "detected",
        ),
        option(
            "--split NAME",
            "Use only this split, such as train. It can also be a .txt list of images, or the"
            " word all.",
            str,
        ),
        option(
            "--images", "Look for the images here, if they are not found near the labels.", FOLDER
        ),
        option(
            "--score-column",
            "Say which column holds the score in Darknet labels that have six.",
            one_of("last second"),
            "detected",
        ),
        option(
            f"{names} list_file", "Number the dataset's classes in the order of this list.", FILE
        ),
    ]
    return Group("dataset", source, parameters)


def model(text: str, shown: str = "$YOLOCLI_MODEL, or built in", **more: Any) -> click.Option:
    return option(
        "-m --model NAME|FILE", text, str, shown, shell_complete=values.complete_model, **more
    )


MODEL = model("Use this model: a name from 'yolocli models', or a .cfg, .weights or .onnx file.")
WEIGHTS = option(
    "--weights", "Load the model's weights from this file.", FILE, "beside the model, with its stem"
)
NAMES = option(
    "--names",
    "Read the model's class names from this .names, .data or .yaml file.",
    FILE,
    "beside the model",
)
SIZE = option(
    "--size N|WxH",
    "Use this input size for the network. Most models need multiples of 32.",
    values.size,
    "the cfg's",
)
RESIZE = option(
    "--resize",
    "Choose how images are fitted to that size. pjreddie's Darknet always letterboxes.",
    one_of("stretch letterbox"),
    "stretch, unless the cfg has letter_box=1",
)
DEVICE = option(
    "--device auto|cpu|cuda[:N]",
    "Run on this device. auto takes an NVIDIA GPU if one works.",
    values.cuda_device,
    default="auto",
)
THREADS = option(
    "--threads N",
    "Use this many CPU cores. The default heeds a container's quota.",
    click.IntRange(1, 1024),
    "all",
)
THRESHOLD = option(
    "--threshold", "Keep only detections that score above this.", fraction, default=0.25
)
NMS = option(
    "--nms",
    "Drop a box that overlaps a better one of its class by more than this.",
    fraction,
    default=0.45,
)
AGNOSTIC = option("--agnostic", "Also drop a box that overlaps a better one of another class.")
CLASS_THRESHOLDS = click.Option(
    ["--class-threshold", "class_thresholds"],
    metavar="NAME=T",
    multiple=True,
    callback=values.class_thresholds,
    help="Give a class a threshold of its own, as in cat=0.6,dog=0.4.",
)
RAY = option("--ray ADDRESS", "Run on the Ray cluster at HOST:PORT, ray://HOST:PORT or auto.", str)
# These are named as Detector's arguments, and go to it as they are.
MODEL_AND_SEARCH = [
    MODEL,
    WEIGHTS,
    SIZE,
    RESIZE,
    option(
        "--interpolation",
        "Resize as Darknet does, or as hank-ai's fork does with OpenCV when it scores.",
        one_of("darknet opencv"),
        default="darknet",
    ),
    NMS,
    AGNOSTIC,
    option(
        "--hierarchy-threshold",
        "Lower this to get more specific classes from YOLO9000.",
        fraction,
        default=0.5,
    ),
    option("--tile", "Search large images in overlapping tiles, to find small objects."),
    option(
        "--tile-size N|WxH",
        "Make the smallest tiles this many pixels, from 64. This implies --tile.",
        values.size,
        "the network's size",
    ),
    option(
        "--tile-overlap FRACTION",
        "Let tiles overlap by at least this share, up to 0.5. This implies --tile.",
        _overlap,
        "0.4",
    ),
]
HOW_TO_RUN = [
    option(
        "--precision",
        "Compute in this precision. fast picks the quickest one on this machine that "
        "stays close to fp32.",
        one_of("fp32 bf16 fp16 int8 fast"),
        default="fp32",
    ),
    option(
        "--calibration IMAGES",
        "Calibrate int8 on these typical images. A stream or a server needs them.",
        _not_stdin,
        "the job's own",
        multiple=True,
    ),
    option(
        "--engine",
        "Run the model in this engine. auto takes the quickest that is installed.",
        one_of("auto onnxruntime openvino torch"),
        "onnxruntime in fp32, else auto",
    ),
]
HARDWARE = [
    option(
        "--device auto|cpu|cuda[:N]|mps|intel[:N]",
        "Run on this device. auto takes an NVIDIA GPU if one works, and mps is Apple's GPU.",
        values.device,
        default="auto",
    ),
    THREADS,
    option(
        "--batch N",
        "Send up to this many images to a GPU at once.",
        click.IntRange(1, 256),
        default=8,
    ),
]


BLUR = option(
    "--blur A,B",
    "Blur these classes in every picture that is saved or shown.",
    str,
    multiple=True,
    callback=values.class_list,
)
PLAIN = option("--plain", "Draw no boxes, regions or counts on the pictures.")
SOURCES = click.Argument(
    ["sources"], metavar="SOURCE...", nargs=-1, required=True, type=values.PATH_OR_DASH
)
FRAME_FORMAT = option(
    "--format form",
    "Write a summary as table or json, or each frame as jsonl, csv or MOTChallenge's mot.",
    one_of("table json jsonl csv mot"),
    "by the suffix of -o; else table on a terminal; else jsonl",
)
FRAME_OUTPUT = option("-o --output", "Write the records here, not to stdout.", values.PATH_OR_DASH)
TRACKING = [
    click.Option(
        ["--line", "lines"],
        metavar="NAME=X1,Y1,X2,Y2",
        multiple=True,
        help="Count crossings of this line. Numbers are pixels, or percent with %. It can be "
        "repeated.",
    ),
    click.Option(
        ["--zone", "zones"],
        metavar="NAME=X,Y,X,Y...",
        multiple=True,
        help="Count visits to this polygon. Four numbers are a rectangle's corners. It can be "
        "repeated.",
    ),
    option(
        "--events",
        "Write each event as it happens: as CSV to a .csv, or else as JSONL. With -, "
        "events replace the records on stdout.",
        values.PATH_OR_DASH,
    ),
    option(
        "--lost TIME",
        "End a track that has gone unseen for this many seconds. Raise it where parked "
        "objects get hidden.",
        values.seconds,
        default="2",
    ),
    option("--by-class", "Let no track change its class, and merge no boxes of different classes."),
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


def _records(output: str | None, form: str | None) -> tuple[str | Stdout, str | None]:
    """Settle -o and --format for a stream of records."""
    if output and output != "-":
        return output, form
    return Stdout(), form or ("table" if sys.stdout.isatty() else None)


def image_records(sources: Iterable[str], output: str | None, form: str | None) -> dict[str, Any]:
    """Settle -o and --format for a job on images."""
    terminal.current().hides_bars |= "-" in sources and sys.stdin.isatty()  # The user is typing.
    target, form = _records(output, form)
    return {"output": target, "format": form}


def timeline(output: str | None, form: str | None, events: str | None) -> dict[str, Any]:
    """Settle -o, --format and --events. Events on stdout take the place of the records."""
    if events == "-" and not output:
        return {"output": None, "format": form, "events": Stdout()}
    target, form = _records(output, form)
    return {"output": target, "format": form, "events": Stdout() if events == "-" else events}
