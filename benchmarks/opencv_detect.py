"""The peer: a careful OpenCV 4 DNN script. Usage: opencv_detect.py CFG WEIGHTS IMAGE_OR_FOLDER"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

THRESHOLD, NMS = 0.25, 0.45


class Peer:
    def __init__(self, cfg: str, weights: str) -> None:
        text = Path(cfg).read_text()
        self.size = [
            int(re.findall(rf"(?m)^{key} *= *(\d+)", text)[0]) for key in ("width", "height")
        ]
        dnn: Any = cv2.dnn  # The stubs are OpenCV 5's, which has no Darknet reader.
        self.net = dnn.readNetFromDarknet(cfg, weights)
        self.outputs = self.net.getUnconnectedOutLayersNames()

    def detect(self, bgr: Any) -> list[dict[str, Any]]:
        height, width = bgr.shape[:2]
        self.net.setInput(cv2.dnn.blobFromImage(bgr, 1 / 255, self.size, swapRB=True))
        rows = np.concatenate(
            [out[out[:, 4] > THRESHOLD] for out in self.net.forward(self.outputs)]
        )
        box, classes = np.nonzero(rows[:, 5:] > THRESHOLD)
        scores = rows[box, 5 + classes]
        xywh = rows[box, :4] * (width, height, width, height)
        xywh[:, :2] -= xywh[:, 2:] / 2
        kept = cv2.dnn.NMSBoxesBatched(
            xywh.tolist(), scores.tolist(), classes.tolist(), THRESHOLD, NMS
        )
        return [
            {"class_id": int(classes[i]), "score": float(scores[i]), "box": xywh[i].tolist()}
            for i in kept
        ]


if __name__ == "__main__":
    peer, source = Peer(*sys.argv[1:3]), Path(sys.argv[3])
    for path in sorted(source.iterdir()) if source.is_dir() else [source]:
        print(json.dumps({"path": str(path), "detections": peer.detect(cv2.imread(str(path)))}))
