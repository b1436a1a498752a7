"""The detections that are to be scored, from a model or from a file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from yolocli.core.errors import StrPath, YoloError
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import report
from yolocli.inference.survey import FileDetector, Openable, opened
from yolocli.metrics.alignment import align
from yolocli.metrics.classes import match_classes
from yolocli.metrics.predictions import read_predictions
from yolocli.metrics.protocols import Protocol
from yolocli.metrics.scoring import detect_in
from yolocli.metrics.table import Table


class Detections(NamedTuple):
    """What is to be scored, in its own classes, and how it was made."""

    table: Table
    new_ids: list[int]  # The dataset's number for each of its classes, or -1.
    names: Sequence[str]  # Its own.
    foreign: list[str]  # The classes that it can have, and that the dataset lacks.
    threshold: float | None
    floor: float  # The threshold that it has really passed.
    nms: float | None
    left_out: Sequence[str] = ()  # The images that could not be read.


def from_detector(
    detector: Openable[FileDetector], dataset: Dataset, protocol: Protocol, threshold: float | None
) -> Detections:
    if lost := next((image for image in dataset.images if not image.path), None):
        problem = "its image was not found. Say where the images are with --images."
        raise YoloError(problem, lost.where)
    threshold = protocol.threshold if threshold is None else threshold
    from yolocli.tuning.sample import sample_of_files

    ready = opened(detector).for_scoring(threshold)
    names = ready.model.description.names
    new_ids = match_classes(names, dataset)
    ready = ready.for_job(lambda: sample_of_files(str(image.path) for image in dataset.images))
    foreign = [name for name, new_id in zip(names, new_ids, strict=True) if new_id < 0]
    table, lost_images = detect_in(dataset, ready, protocol)
    return Detections(
        table, new_ids, names, foreign, threshold, threshold, ready.settings["nms"], lost_images
    )


def from_file(
    file: Path, dataset: Dataset, protocol: Protocol, threshold: float | None, names: StrPath | None
) -> Detections:
    saved = read_predictions(file, dataset, names)
    aligned, findings = align(saved, dataset)
    report(findings)
    unsized = (image for image in dataset.images if image.fractional and image.labels)
    if protocol.name == "coco" and (image := next(unsized, None)):
        problem = "coco works in pixels, but the image was not found. Use --images."
        raise YoloError(problem, image.where)
    table = Table.of([(image or LabeledImage()).boxes for image in aligned])
    if threshold is not None:
        table = table[table.boxes.score > threshold]
    new_ids = match_classes(saved.names, dataset) if saved.names else []
    foreign = [saved.names[n] for n in sorted(set(table.boxes.class_id.tolist())) if new_ids[n] < 0]
    floor = max(threshold or 0, _below_lowest(table))
    return Detections(table, new_ids, saved.names, foreign, threshold, floor, nms=None)


def _below_lowest(found: Table) -> float:
    """Return the threshold, in hundredths, that saved detections seem to have been cut at."""
    if not len(found):
        return 0
    return max(math.ceil(round(float(found.boxes.score.min()) * 100, 6)) - 1, 0) / 100
