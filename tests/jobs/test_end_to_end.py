"""`export --end-to-end`, run by ONNX Runtime alone."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, has_twin
from labelsets import run
from oracle.cases import HEAD_CASES
from seeded import seeded_pixels

from yolocli import Detector, export
from yolocli.compiler.ort import open_session, session_options
from yolocli.media.images import read_image


def share_of_twins(file, detector, images):
    session, twins, total = open_session(file, session_options(1)), 0, 0
    for pixels, result in zip(images, detector.detect(images), strict=True):
        ours = np.column_stack(session.run(["class_ids", "scores", "boxes"], {"image": pixels})[:3])
        theirs = np.column_stack([result.boxes.class_id, result.boxes.score, result.boxes.xyxy])
        assert (np.diff(ours[:, 1]) <= 0).all()
        twins, total = (
            twins + has_twin(ours, theirs, 0.1, 1e-3).sum(),
            total + max(len(ours), len(theirs)),
        )
    return twins / total


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("name", HEAD_CASES)
def test_each_head_gives_detects_boxes_at_any_size(name, resize, tmp_path):
    case = HEAD_CASES[name]
    network, _ = case.write(tmp_path)
    settings = {"resize": resize, "threshold": case.threshold, "agnostic": name == "yolo"}
    export(network.path, tmp_path / "m.onnx", end_to_end=True, **settings)
    steps = np.float32(network.size[1] - 1)
    dark = next((h for h in range(20, 999) if steps * (np.float32(h - 1) / steps) < h - 1), 20)
    images = [
        seeded_pixels(*size) for size in (case.image, (31, dark), (1, 1), (700, 3), (400, 500))
    ]
    assert share_of_twins(tmp_path / "m.onnx", Detector(network.path, **settings), images) >= 0.99


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::yolocli.YoloWarning")
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_precision_gives_the_boxes_that_detect_gives_with_that_file(
    precision, shared, tmp_path
):
    files, file = sorted(shared.glob("coco-sample/val2017/*")), tmp_path / "m.onnx"
    model = shared / "models/yolo-fastest-1.1-xl-coco.cfg"
    export(model, file, end_to_end=True, precision=precision, calibration=files[-40:])
    assert share_of_twins(file, Detector(file), list(map(read_image, files[:30]))) >= 0.99


def test_the_manuals_lines_run_without_yolocli(tmp_path):
    code = re.search(
        r"```python\n(import numpy.*?)```",
        (ROOT / "docs/reference/export.md").read_text(),
        re.DOTALL,
    )[1]
    assert len(code.strip().replace("\n\n", "\n").splitlines()) <= 6
    export(None, tmp_path / "pets.onnx", end_to_end=True)
    shutil.copy(ROOT / "samples/cat.jpg", tmp_path / "photo.jpg")
    check = "import sys; assert 'yolocli' not in sys.modules; print(*class_ids, *boxes[0])"
    done = subprocess.run(
        [sys.executable, "-c", code + check], cwd=tmp_path, capture_output=True, text=True
    )
    (found,) = Detector().detect(tmp_path / "photo.jpg").detections
    assert (list(map(float, done.stdout.split())), done.stderr) == (
        pytest.approx([found.class_id, *found.box], abs=1),
        "",
    )


@pytest.mark.parametrize(
    "options", ["--end-to-end --dynamic-batch", "--threshold 0.5", "--agnostic"]
)
def test_options_that_would_do_nothing_are_refused(options, model):
    assert run("export", "-m", model, *options.split()).exit_code == 2
