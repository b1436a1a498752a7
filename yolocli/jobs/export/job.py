"""From a Darknet model to one ONNX file that has been tried."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from yolocli.core.cores import usable_cores
from yolocli.core.errors import (
    StrPath,
    UsageError,
    YoloError,
    check_choice,
    check_number,
    counted,
    warn,
)
from yolocli.core.report import Report
from yolocli.core.sizes import Size, as_size
from yolocli.inference.finder import Selection
from yolocli.jobs.export.exporter import BYTES, Exporter
from yolocli.models.description import Description
from yolocli.models.locate import locate_model
from yolocli.models.model import darknet_model
from yolocli.models.opening import load_darknet
from yolocli.storage.files import reporting
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import claim_file
from yolocli.tuning.agreement import ENOUGH_IMAGES, WORTHWHILE
from yolocli.tuning.sample import given_sample


@dataclass(frozen=True)
class ExportReport(Report):
    output: str
    precision: str
    bytes: int = field(repr=False)
    convolutions: int = field(repr=False)
    reduced_convolutions: int = field(repr=False)
    images: int = field(repr=False)
    boxes: int = field(repr=False)
    agreement: float | None
    speed_up: float


def export(
    model: StrPath | None = None,
    output: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    names: StrPath | None = None,
    size: int | Size | None = None,
    resize: Literal["stretch", "letterbox"] | None = None,
    precision: Literal["fp32", "fp16", "int8"] = "fp32",
    calibration: StrPath | Iterable[StrPath] = (),
    dynamic_batch: bool = False,
    end_to_end: bool = False,
    threshold: float = 0.25,
    nms: float = 0.45,
    agnostic: bool = False,
    threads: int | None = None,
    force: bool = False,
) -> ExportReport:
    """Write a model as one ONNX file, as `yolocli export` does.

    The file appears only if it agrees with its source. It is tried on the `calibration` images,
    which are given as to `detect_files`, and which int8 needs. An `end_to_end` file also holds the
    resize, the `threshold` and NMS.
    """
    check_choice("precision", precision, BYTES)
    check_number("--threads", threads, 1)
    selection = Selection(threshold, nms, None, 0.5, agnostic)
    if end_to_end and dynamic_batch:
        raise UsageError("--end-to-end takes one image of any size, so it has no --dynamic-batch.")
    if not end_to_end and (threshold, nms, agnostic) != (0.25, 0.45, False):
        raise UsageError("--threshold, --nms and --agnostic need --end-to-end.")
    sample = given_sample(calibration)
    images = sample.pictures if sample else ()
    if precision == "int8" and not images:
        raise UsageError("int8 needs typical images. Give a folder with --calibration.")
    if output and Path(output).suffix.lower() != ".onnx":
        raise UsageError("-o takes a file whose name ends in .onnx.")
    files = locate_model(model, weights, names)
    ending = "" if precision == "fp32" else f"-{precision}"
    ending += "-end-to-end" * end_to_end
    path = Path(output or f"{files.weights_file().stem}{ending}.onnx")
    with claim_file(path) as claim:
        check_outputs([path], files.all, force)
        network, values = load_darknet(files, as_size(size))
        source = darknet_model(network, values, files).resizing(resize)
        if end_to_end and network.tree:
            raise YoloError("--end-to-end cannot choose from a tree of classes.", network.path)
        exporter = Exporter(
            network,
            values,
            source,
            precision,
            dynamic_batch,
            threads or usable_cores(),
            selection if end_to_end else None,
        )
        with reporting(path):
            outcome = exporter.write(claim.reserve(path), images)
    share, boxes = outcome.agreement
    report = ExportReport(
        output=str(path),
        precision=precision,
        bytes=path.stat().st_size,
        convolutions=outcome.convolutions,
        reduced_convolutions=outcome.reduced,
        images=len(images),
        boxes=boxes,
        agreement=None if precision == "int8" and not boxes else round(share, 6),
        speed_up=round(outcome.speed_up, 2),
    )
    if precision == "int8":
        _warn_of_doubts(report)
    return report


def _warn_of_doubts(report: ExportReport) -> None:
    images, boxes = report.images, report.boxes
    if not boxes:
        warn(
            "there were no detections to compare, so the accuracy in int8 is unknown. "
            "Calibrate on images in which the model finds objects."
        )
    elif images < ENOUGH_IMAGES or boxes < Description.enough_boxes:
        warn(
            f"{counted(images, 'image')} and {counted(boxes, 'box')} are too few to judge the "
            "accuracy in int8. Calibrate on a hundred images or more."
        )
    if report.speed_up < WORTHWHILE:
        warn(
            "int8 gains nothing for this model on this processor: it runs at "
            f"{report.speed_up:.2f}x the speed of the cfg and weights."
        )
