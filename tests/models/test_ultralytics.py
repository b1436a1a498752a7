"""Files in Ultralytics' conventions, made here. Each finds the pixels that are pure red.

So its box shows exactly how the image was placed in its input, and how the output was read.
"""

import json

import numpy as np
import onnx
import pytest
from helpers import require_engine, stand_in_for_the_gpu
from labelsets import run

from yolocli import Detector, YoloError

CELLS = 8 * 12 + 4 * 6 + 2 * 3  # Of an input of 96 x 64.
V5 = {"stride": "32", "names": "{0: 'cat', 1: \"o'possum\"}"}
V8 = V5 | {"task": "detect", "imgsz": "[64, 96]", "end2end": "False", "args": "{'nms': False}"}
CENTRED = [[0.5, 0, 0.5, 0, 0], [0, 0.5, 0, 0.5, 0], [-1, 0, 1, 0, 0], [0, -1, 0, 1, 0]]
# Each has its metadata, how its box follows from x1, y1, x2, y2 and 1, its scores, and its shape.
KINDS = {
    "v5": (V5, CENTRED, [0.9, 0.1, 0.5], (1, 3 * CELLS, 7)),
    "v8": (V8, CENTRED, [0.1, 0.45], (1, 6, CELLS)),
    "26": (V8 | {"end2end": "True"}, np.eye(4, 5).tolist(), [0.45, 1], (1, 300, 6)),
}
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
red ({kind}[{batch}, 3, {sides}] images) => ({kind}[n, a, b] output0)
<int64 zero = {{0}}, int64[2] flip = {{1, 0}}, float level = {{0.75}}, float[1] unit = {{1}},
 float[{values}, 5] mixing = {{{mixing}}},
 float[{slots}] slots = {{{slots_values}}}, int64[1] last = {{{last}}}>
{{
    floats = Cast<to = 1>(images)
    pixels = Gather(floats, zero)
    rows = Gather(pixels, zero)
    likely = Greater(rows, level)
    where = NonZero(likely)
    places = Cast<to = 1>(where)
    xy = Gather(places, flip)
    low = ReduceMin<axes = [1], keepdims = 0>(xy)
    highest = ReduceMax<axes = [1], keepdims = 0>(xy)
    high = Add(highest, unit)
    corners = Concat<axis = 0>(low, high, unit)
    values = MatMul(mixing, corners)
    shaped = Unsqueeze(values, last)
    boxes = Mul(shaped, slots)
    batch = Constant<value = int64[1] {{0}}>()
    table = Unsqueeze(boxes, batch)
    output0 = Cast<to = {code}>(table)
}}
"""


def write(path, kind, half=False, dynamic=False, **metadata):
    own, corners, rest, shape = KINDS[kind]
    mixing, count = np.vstack([corners, np.outer(rest, [0, 0, 0, 0, 1])]), max(shape)
    by_columns = shape[2] == count
    text = GRAPH.format(
        kind="float16" if half else "float",
        code=10 if half else 1,
        batch="n" if dynamic else 1,
        sides="h, w" if dynamic else "64, 96",
        values=len(mixing),
        mixing=",".join(map(str, mixing.ravel())),
        slots=count if by_columns else f"{count}, 1",
        slots_values=",".join(["1", "1"] + ["0"] * (count - 2)),  # It gives its box twice.
        last=int(by_columns),
    )
    model = onnx.parser.parse_model(text)
    onnx.helper.set_model_props(model, {k: v for k, v in (own | metadata).items() if v})
    onnx.save(model, path)
    return path


def picture(width, height):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[height // 4 : height // 2, width // 2 : width * 3 // 4, 0] = 255
    return pixels


@pytest.fixture(params=["cpu", "stand-in", pytest.param("openvino", marks=pytest.mark.slow)])
def where(request, monkeypatch):
    if request.param == "stand-in":
        stand_in_for_the_gpu(monkeypatch)
        return {"device": "cuda"}
    require_engine(engine := request.param.replace("cpu", "onnxruntime"))
    return {"engine": engine, "device": "cpu"}


@pytest.mark.parametrize("kind", KINDS)
def test_each_layout_is_fed_and_read(kind, where, tmp_path):
    detector = Detector(write(tmp_path / "m.onnx", kind, half=kind == "v5"), **where)
    for width, height in (384, 128), (64, 256):
        expected = pytest.approx((width / 2, height / 4, width * 0.75, height / 2), abs=0.01)
        found = [
            (d.name, d.score, d.box) for d in detector.detect(picture(width, height)).detections
        ]
        # A model that needs no NMS gets none.
        assert found == [("o'possum", pytest.approx(0.45, abs=1e-3), expected)] * (
            1 + (kind == "26")
        )


def test_the_margin_is_114_and_a_dynamic_file_has_its_stated_size(tmp_path):
    file = write(tmp_path / "m.onnx", "v8", dynamic=True)
    fed = Detector(file).model.description.feed(picture(384, 128)) * 255
    assert (fed.shape, fed[0, 15, 0], fed[0, 16, 0]) == ((3, 64, 96), pytest.approx(114), 0)
    assert json.loads(run("info", file).stdout)["dynamic_batch"]
    with pytest.raises(YoloError, match="multiples of 32"):
        Detector(file, size=100)


@pytest.mark.parametrize(
    ("kind", "metadata", "message"),
    [
        ("v8", {"task": "pose"}, "task is pose"),
        ("v8", {"names": None}, "does not say how"),
        ("v8", {"task": None}, "not that of a YOLO detector"),
        ("v8", {"names": "['a', 'b', 'c']"}, "with 3 classes"),
        ("v8", {"names": "{1: 'a', 2: 'b'}"}, "numbered from 0"),
        ("v8", {"imgsz": "[1.5]"}, "not a size"),
        ("26", {"description": "Ultralytics rt-detr-l model"}, "RT-DETR"),
        ("26", {"end2end": "False"}, "not that of a YOLO detector"),
        ("v5", {"names": "open('ran', 'w')"}, "not a plain Python literal"),
        ("v5", {"names": "[" * 9999}, "not a plain Python literal"),
    ],
)
def test_a_file_that_does_not_say_that_it_is_such_a_detector_is_refused(
    kind, metadata, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(YoloError, match=message):
        Detector(write(tmp_path / "m.onnx", kind, **metadata))
    assert not (tmp_path / "ran").exists()
