from typing import TYPE_CHECKING, Any

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.options import FORCE, REPORT_FORMAT
from yolocli.cli.process import settle_memory
from yolocli.cli.terminal import print_report, print_table
from yolocli.cli.values import FILE, PATH_OR_DASH, one_of
from yolocli.core.errors import counted

if TYPE_CHECKING:
    from yolocli.jobs.export.job import ExportReport


@command(
    options.model("Export this model: a name, or a .cfg or .weights file."),
    options.WEIGHTS,
    options.NAMES,
    options.SIZE,
    options.RESIZE,
    option(
        "-o --output", "Write this .onnx file.", FILE, "named after the weights and the precision"
    ),
    option(
        "--precision",
        "Store the model in this precision. fp16 is for a GPU, and int8 for a CPU.",
        one_of("fp32 fp16 int8"),
        default="fp32",
    ),
    option(
        "--calibration IMAGES",
        "Check the file on up to 200 of these typical images. int8 needs them for its "
        "calibration too.",
        PATH_OR_DASH,
        multiple=True,
    ),
    option("--dynamic-batch", "Let the file take any number of images at once, not only one."),
    option(
        "--end-to-end",
        "Put the resize and NMS into the file, so that it takes any image and returns final boxes.",
    ),
    options.THRESHOLD,
    options.NMS,
    options.AGNOSTIC,
    options.THREADS,
    REPORT_FORMAT,
    FORCE,
)
def export(form: str, **arguments: Any) -> None:
    """Write a model as one ONNX file.

    It runs with --model, and in other runtimes such as OpenCV 5 and OpenVINO.

    \b
    Examples:
        yolocli export -m pets.cfg -o pets.onnx
        yolocli export -m pets.cfg --end-to-end --threshold 0.4
        yolocli export -m pets.cfg --precision int8 --calibration photos/
    """
    run = yolocli.export  # Loading it is part of the start-up.
    settle_memory()
    print_report(run(**arguments), form, _print)


def _print(report: ExportReport) -> None:
    reduced = f", in {report.reduced_convolutions} of {report.convolutions} convolutions"
    basis = counted(report.boxes, "box") if report.boxes else "the best guesses"
    basis = basis if report.images else "a made-up picture (--calibration gives real ones)"
    rows = [
        ("wrote", f"{report.output} ({report.bytes / 1e6:.1f} MB)"),
        ("precision", report.precision + ("" if report.precision == "fp32" else reduced)),
        (
            "agreement",
            "unknown" if report.agreement is None else f"{report.agreement:.2%}, on {basis}",
        ),
        ("speed", f"{report.speed_up:.2f}x that of the cfg and weights, on this CPU"),
    ]
    print_table(rows, "<<")
