"""`detector recall`: how many labels have any box on them, whatever its class."""

import sys
from dataclasses import replace

from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import Project, read_labels
from yolocli.cli.process import settle_memory
from yolocli.core.boxes import iou
from yolocli.core.errors import YoloError
from yolocli.inference.detector import Detector
from yolocli.models.opening import open_model
from yolocli.models.proposals import Proposals
from yolocli.storage.sources import Source

_THRESHOLD, _NMS, _HIT = 0.001, 0.4, 0.5  # As in validate_detector_recall.


def recall(call: Call) -> None:
    """Darknet prints these lines on stderr."""
    paths = Project(call).images("valid", "data/train.txt")
    dataset, model = read_labels(paths), open_model(call.cfg, call.weights, None, None)
    model = replace(model, description=Proposals.of(model.description))
    detector = Detector(model, resize="stretch", threshold=_THRESHOLD, nms=_NMS, device=call.device)
    settle_memory()
    sources, (labels, hits, proposals, overlap) = (
        (Source(path, path) for path in paths),
        (0, 0, 0, 0.0),
    )
    found = detector.survey(sources, lambda _, seen: seen.boxes.xyxy / (seen.size * 2))
    for number, (image, boxes) in enumerate(zip(dataset.images, found, strict=True)):
        if isinstance(boxes, YoloError):
            raise boxes
        best = iou(image.boxes.xyxy, boxes).max(axis=1, initial=0)
        labels, hits = labels + len(best), hits + int((best > _HIT).sum())
        proposals, overlap = proposals + len(boxes), overlap + float(best.sum())
        mean, share = (
            f"{100 * part / labels:.2f}" if labels else "-nan" for part in (overlap, hits)
        )
        sys.stderr.write(
            f"{number:5} {hits:5} {labels:5}\tRPs/Img: {proposals / (number + 1):.2f}\t"
            f"IOU: {mean}%\tRecall:{share}%\n"
        )
