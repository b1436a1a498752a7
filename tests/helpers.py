"""What several test files share."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from yolocli.compiler.lowering import Graph
from yolocli.compiler.ort import open_session, session_options
from yolocli.compiler.reduction import Reduction
from yolocli.compiler.targets import lowering
from yolocli.engines import devices
from yolocli.network.weights import Weights

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"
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
    """Return the last layer's output for a batch of planar images. Both lowerings must agree."""
    graph, stored = (network.input, network.nodes[-1].output), Weights(weights, network)
    portable, tuned = weights.with_name("portable.onnx"), weights.with_name("tuned.onnx")
    Graph(stored, portable).write(*graph, "batch")
    lowering("cpu", network, stored, Reduction(), tuned).write(*graph, 1)
    (together,) = open_session(portable, session_options(1)).run(
        None, {"images": np.float32(batch)}
    )
    session = open_session(tuned, session_options(1))
    singly = np.concatenate([session.run(None, {"images": np.float32([x])})[0] for x in batch])
    np.testing.assert_allclose(singly, together, rtol=1e-5, atol=1e-5)
    return singly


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


def contents(folder):
    """Return the bytes of every file below `folder`, hidden ones too, by its name there."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def require_engine(name):
    """Skip without it. Importing OpenVINO in any way but yolocli's would report usage."""
    if not find_spec(name):
        pytest.skip(f"needs the {name} extra")


def stand_in_for_the_gpu(monkeypatch):
    """Make the CUDA engine run its own graph and batches, on the CPU."""
    monkeypatch.setattr(devices, "cuda_count", lambda: 1)
    monkeypatch.setattr(
        devices, "open_cuda_session", lambda path, *_: open_session(path, session_options(1))
    )


@contextmanager
def browser():
    """Yield a page in Chromium. It fails the test if it has an error, or opens a dialog."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=program).new_page(), []
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.set_default_timeout(20_000)
        yield page
    assert not faults
