"""What several test files share."""

import json
import subprocess
import sys

import numpy as np

from yolocli.network.weights import Weights
from yolocli.runtime.lowering import lower
from yolocli.runtime.ort import open_session, session_options

YOLOCLI = [sys.executable, "-m", "yolocli"]


def yolocli(*arguments, **options):
    """Run the command as a process."""
    command = [*YOLOCLI, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **options)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def write_cfg(folder, text, name="net.cfg"):
    """Write a cfg given with a space in place of each line break."""
    path = folder / name
    path.write_text(text.replace(" ", "\n") + "\n")
    return path


def run_layers(network, weights, batch):
    """Return the last layer's output for a batch of planar images."""
    model = weights.with_suffix(".onnx")
    lower(network.input, network.nodes[-1].output, Weights(weights, network), model, "batch")
    return open_session(model, session_options(1)).run(None, {"images": np.float32(batch)})[0]


def rows_of(detections):
    """Turn a record's detections into rows of class, score, x1, y1, x2, y2."""
    return np.array([[d["class_id"], d["score"], *d["box"]] for d in detections]).reshape(-1, 6)


def has_twin(rows, others, pixels=1.0, score=0.005):
    """Flag each row that has one among `others` of its class and this close."""
    close = np.abs(rows[:, None] - others[None]) <= [0, score, *[pixels] * 4]
    return close.all(axis=2).any(axis=1)


def unclipped_rows(detector, pixels):
    (boxes,) = detector.map(lambda image, find: find(image), [pixels])
    return np.column_stack([boxes.class_id, boxes.score, boxes.xyxy])
