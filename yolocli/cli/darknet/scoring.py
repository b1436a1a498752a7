"""`detector map`."""

from math import nan

import click

from yolocli.cli.darknet import text
from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import Project, read_labels
from yolocli.cli.terminal import say
from yolocli.core.errors import YoloError
from yolocli.datasets.dataset import Dataset
from yolocli.datasets.discovery.descriptions import read_image_list
from yolocli.inference.detector import Detector
from yolocli.metrics.matching import best_overlaps
from yolocli.metrics.protocols import PROTOCOLS
from yolocli.metrics.scoring import detect_in, score
from yolocli.metrics.table import Truth

THRESHOLD = PROTOCOLS["darknet"].threshold
_AREA = "Area-Under-Curve for each unique Recall"


def mean_average_precision(call: Call) -> None:
    project = Project(call)
    scorer = Scorer(project, project.images("valid", "data/train.txt"))
    scorer.score(project.detector(THRESHOLD))


class Scorer:
    def __init__(self, project: Project, images: list[str]) -> None:
        if project.call.points == 1:
            raise click.UsageError("-points takes 0, or 2 and more.")
        self._project = project
        self.dataset = read_labels(images, project.names)
        self._difficult: Dataset | None = None
        if "difficult" in project.data:
            # Its lines name images that do not exist, and only lead to label files.
            file = project.file("difficult")
            entries = [entry for _, entry in read_image_list(str(file))]
            if len(entries) != len(images):
                raise YoloError(f"it has {len(entries)} lines for {len(images)} images.", file)
            self._difficult = read_labels(entries, project.names)

    def score(self, detector: Detector) -> float:
        """Print the report of validate_detector_map, and return the mAP."""
        call = self._project.call
        say("\n calculation mAP (mean average precision)...\n")
        say(text.head_lines(self._project.network))
        protocol = PROTOCOLS["darknet"]._replace(points=call.points)
        listed = self.dataset.images
        found, lost = detect_in(self.dataset, detector, protocol)
        if self._difficult:
            pairs = zip(listed, self._difficult.images, strict=True)
            self._difficult.images = [hard for image, hard in pairs if image.path not in lost]
            plain, hard = (
                best_overlaps(found, Truth.of(labels.images).table)[1] > call.iou_thresh
                for labels in (self.dataset, self._difficult)
            )
            found = found[plain | ~hard]
        result = score(self.dataset, found, protocol, call.iou_thresh)

        matches, labels = result.matches, result.overall.labels
        true, false = zip(*(each.counts(call.thresh) for each in result.classes), strict=True)
        hits = matches.found[(matches.found.boxes.score > call.thresh) & (matches.label >= 0)]
        tp, fp = sum(true), sum(false)
        overlap = best_overlaps(hits, result.truth.table)[1].sum() / max(tp + fp, 1)
        method = f"{call.points} Recall-points" if call.points else _AREA
        lines = [
            f"\n detections_count = {len(found)}, unique_truth_count = {labels} ",
            *(
                f"class_id = {n}, name = {name}, ap = {(result.aps[n] or 0) * 100:2.2f}%   \t "
                f"(TP = {true[n]}, FP = {false[n]})"
                for n, name in enumerate(self.dataset.names)
            ),
            f"\n for conf_thresh = {call.thresh:1.2f}, "
            f"precision = {tp / (tp + fp) if tp + fp else nan:1.2f}, recall = {tp / labels:1.2f}, "
            f"F1-score = {2 * tp / (tp + fp + labels):1.2f}",
            f" for conf_thresh = {call.thresh:0.2f}, TP = {tp}, FP = {fp}, FN = {labels - tp}, "
            f"average IoU = {overlap * 100:2.2f} %",
            f"\n IoU threshold = {call.iou_thresh * 100:2.0f} %, used {method}",
            f" mean average precision (mAP@{call.iou_thresh:0.2f}) = {result.map:f}, "
            f"or {result.map * 100:2.2f} %",
        ]
        say("".join(f"{line} \n" for line in lines))
        return result.map
