"""`detector valid`: detections in the forms that VOC's and COCO's evaluators take."""

import json
import os
from pathlib import Path

import numpy as np

from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import Project
from yolocli.core.boxes import Boxes
from yolocli.core.errors import YoloError
from yolocli.datasets.formats.coco import id_of
from yolocli.inference.survey import boxes_in
from yolocli.jobs.sinks.backups import backed_up
from yolocli.jobs.sinks.labels import refuse_labels
from yolocli.metrics.classes import COCO_IDS
from yolocli.metrics.table import Table
from yolocli.storage.outputs import class_file_names
from yolocli.storage.writer import Claim, claim_folder

_THRESHOLD, _NMS = 0.001, 0.6  # As in validate_detector.


def valid(call: Call) -> None:
    project = Project(call)
    kind, folder = (
        project.data.get("eval", "voc").lower(),
        Path(project.data.get("results", "results")),
    )
    if kind in ("imagenet", "bdd", "kitti"):
        raise YoloError(f"eval = {kind} is not supported. Use voc or coco.", call.data)
    if "map" in project.data:
        raise YoloError("map, which renumbers YOLO9000's classes, is not supported.", call.data)
    images = project.images("valid", "data/train.list")
    if kind == "coco":
        outputs = [folder / f"{call.out or 'coco_results'}.json"]
        refuse_labels(outputs[0])
    else:
        start = call.out or "comp4_det_test_"
        outputs = [folder / f"{start}{name}.txt" for name in class_file_names(project.names)]
    project.check_outputs(*outputs)

    with backed_up("valid", *outputs), claim_folder(outputs[0].parent, shared=True) as claim:
        first = int(kind != "coco")  # VOC counts pixels from 1.
        parts = []
        for outcome in boxes_in(project.detector(_THRESHOLD, _NMS), images):
            if isinstance(outcome, YoloError):
                raise outcome
            size, boxes = outcome
            xyxy = (boxes.xyxy + first).clip(
                [first, first, -np.inf, -np.inf], [np.inf, np.inf, *size]
            )
            parts.append(Boxes(xyxy, boxes.class_id, boxes.score))
        stems = [os.path.splitext(os.path.basename(path))[0] for path in images]
        if kind == "coco":
            _write_coco(claim, outputs[0], stems, parts)
        else:
            _write_voc(claim, outputs, stems, Table.of(parts))


def _write_voc(claim: Claim, files: list[Path], stems: list[str], found: Table) -> None:
    for class_id, file in enumerate(files):
        own = found[found.boxes.class_id == class_id]
        rows = np.column_stack([own.boxes.score, own.boxes.xyxy]).tolist()
        with claim.open(file) as stream:
            stream.writelines(
                os.fsencode("{} {:f} {:f} {:f} {:f} {:f}\n".format(stems[image], *row))
                for image, row in zip(own.image.tolist(), rows, strict=True)
            )


def _write_coco(claim: Claim, file: Path, stems: list[str], parts: list[Boxes]) -> None:
    entry = b'{"image_id":%s, "category_id":%d, "bbox":[%f, %f, %f, %f], "score":%f}'
    with claim.open(file) as stream:
        stream.write(b"[")
        separator = b"\n"
        for stem, boxes in zip(stems, parts, strict=True):
            image = json.dumps(id_of(stem)).encode()
            rows = np.column_stack([boxes.class_id, boxes.xyxy, boxes.score]).tolist()
            for class_id, x1, y1, x2, y2, score in rows:
                category = COCO_IDS[int(class_id)] if class_id < 80 else class_id + 11
                stream.write(separator + entry % (image, category, x1, y1, x2 - x1, y2 - y1, score))
                separator = b",\n"
        stream.write(b"\n]\n")
