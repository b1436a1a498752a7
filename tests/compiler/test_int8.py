"""`yolocli export --precision int8`."""

import json
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from labelsets import run
from oracle.cases import ANCHORS, HEAD_CASES, LAYER_CASES, conv

from yolocli.compiler.calibration import calibrate
from yolocli.compiler.graphs import HalfGraph
from yolocli.compiler.lowering import Graph
from yolocli.compiler.ort import open_session, session_options
from yolocli.compiler.quantized import FusedQuantizedGraph, QuantizedGraph
from yolocli.compiler.reduction import Values, by_tensor
from yolocli.jobs.export import exporter
from yolocli.models.description import Description
from yolocli.network.tensor import Tensor, Window, walk
from yolocli.network.weights import Weights
from yolocli.tuning import agreement


@pytest.fixture
def export(tmp_path, monkeypatch, photos):
    monkeypatch.chdir(tmp_path)

    def export(cfg, images=photos):
        options = "--precision", "int8", "--calibration", images, "-o", "out.onnx"
        done = run("export", "-m", cfg, *options)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return export


@pytest.mark.parametrize("name", LAYER_CASES)
def test_every_layer_survives_fewer_bits(name, tmp_path):
    network, path = LAYER_CASES[name].write(tmp_path)
    weights, output = Weights(path, network), network.nodes[-1].output
    channels, height, width = network.input.shape
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    described = Description(width, height, channels, False, (), None)
    tensors = walk([output], {network.input})
    ranges = calibrate(network, weights, described.feed, tensors, [lambda: pixels], 1)
    values = by_tensor(network.input, tensors, ranges)
    file = tmp_path / "out.onnx"

    def result(graph, image):
        graph.write(network.input, output * 2, 1)
        return open_session(file, session_options(1)).run(None, {"images": image[None]})[0]

    expected = result(Graph(weights, file), described.feed(pixels))
    for graph, share in (
        (HalfGraph(weights, file, tensors), 0.005),
        (QuantizedGraph(weights, file, tensors, values), 0.05),
        (FusedQuantizedGraph(weights, file, tensors, values), 0.05),
    ):
        assert np.abs(result(graph, pixels) - expected).mean() <= share * np.abs(expected).max()


def test_convolutions_run_on_bytes_and_cannot_overflow_without_vnni(export, model):
    report, _ = export(model)
    assert (report["reduced_convolutions"], report["convolutions"]) == (2, 4)
    assert report["agreement"] > 0.95
    arrays = map(onnx.numpy_helper.to_array, onnx.load("out.onnx").graph.initializer)
    largest = max(int(np.abs(array).max()) for array in arrays if array.dtype == np.int8)
    assert 0 < 2 * 255 * largest < 2**15
    options = session_options(1)
    options.optimized_model_filepath = "fused.onnx"
    open_session(Path("out.onnx"), options)
    assert [node.op_type for node in onnx.load("fused.onnx").graph.node].count("QLinearConv") == 2


def test_it_is_checked_on_images_that_did_not_set_its_ranges(export, model, monkeypatch):
    checked, answers = [], agreement.Reference.answers
    monkeypatch.setattr(exporter, "calibrate", spy := Mock(wraps=calibrate))
    monkeypatch.setattr(
        agreement.Reference, "answers", lambda self, own: checked.extend(own) or answers(self, own)
    )
    export(model)
    fitted = spy.call_args.args[4]
    assert (len(fitted), len(checked), len({*fitted, *checked})) == (2, 1, 3)


def test_layers_stay_in_float_until_it_agrees(export, model, monkeypatch):
    shares = iter([0.5, 0.99])
    monkeypatch.setattr(agreement, "_share", lambda pairs: next(shares))
    assert export(model)[0]["reduced_convolutions"] == 1


def test_a_file_with_no_layer_in_int8_is_a_failure(model, photos, tmp_path, monkeypatch):
    shares = iter([0.5, 0.6, 1])  # Only the last would have had every layer in float.
    monkeypatch.setattr(agreement, "_share", lambda pairs: next(shares))
    options = "--precision", "int8", "--calibration", photos, "-o", tmp_path / "out.onnx"
    done = run("export", "-m", model, *options)
    assert (done.exit_code, "by only 60.0%, so nothing was written" in done.stderr) == (1, True)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(("function", "most"), [("mish", 0.04), ("swish", 0.01)])
def test_a_gated_activation_stays_in_bytes_and_near_its_curve(function, most, tmp_path):
    image, file = Tensor("input", [], (2, 1, 256)), tmp_path / "out.onnx"
    x = image.conv(np.float32([8, -5]).reshape(1, 2, 1, 1), Window(1))
    y, levels = x.apply(function), np.linspace(-5, 3, 256)
    curve = levels * np.tanh(np.log1p(np.exp(levels)))
    curve = curve if function == "mish" else levels / (1 + np.exp(-levels))
    values = {
        tensor: Values(np.full((1, 1), low), np.full((1, 1), high), np.zeros(tensor.shape[0]))
        for tensor, low, high in ((image, 0, 1), (x, -5, 3), (y, curve.min(), curve.max()))
    }
    QuantizedGraph(None, file, values, values).write(image, y * 1.0001, 1)
    options = session_options(1)
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    pixels = np.uint8([[[(level, 255) for level in range(256)]]])
    (found,) = open_session(file, options).run(None, {"images": pixels})
    assert np.abs(found.ravel() - curve).max() < most + 0.03  # That much is rounding.
    kinds = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert {"QLinearSigmoid", "QLinearMul"} <= kinds


def test_it_says_when_nothing_is_gained(export, model, monkeypatch):
    monkeypatch.setattr(agreement.Reference, "speed_up", lambda *_: 0.9)
    said = export(model)[1]
    assert ("int8 gains nothing" in said, "3 images and" in said) == (True, True)


def test_it_says_when_there_is_nothing_to_compare(export, tmp_path):
    case = HEAD_CASES["yolo"]
    cfg = f"{case.cfg.partition(' [max')[0]}{conv(32)} [yolo] {ANCHORS}"
    network, weights = case._replace(cfg=cfg).write(tmp_path)
    values = np.fromfile(weights, np.float32)
    values[-32 * 17 : -32 * 16] = -20  # The head's biases.
    values.tofile(weights)
    report, said = export(network.path)
    assert (report["agreement"], report["boxes"], "no detections" in said) == (None, 0, True)


def test_a_bad_image_is_named_and_nothing_is_written(model, photos, tmp_path):
    (photos / "empty.jpg").touch()
    options = "--precision", "int8", "--calibration", photos, "-o", tmp_path / "out.onnx"
    done = run("export", "-m", model, *options)
    assert (done.exit_code, "empty.jpg: the file is empty" in done.stderr) == (1, True)
    assert {path.name for path in tmp_path.iterdir()} == {"model", "photos"}


def test_agreement_is_overlap_times_the_ratio_of_scores():
    # The second box covers half of the first, and has three quarters of its score.
    pair = np.array([[50, 50, 40, 40, 0.8, 0.8], [40, 50, 20, 40, 0.6, 0.6]])[:, :, None]
    assert agreement._share(pair) == pytest.approx(0.5 * 0.75, abs=1e-3)
    pair[1, 5] = 1  # For another class.
    assert agreement._share(pair) == pytest.approx(0.5 * 0.6, abs=1e-3)
    pair[1, 4] = np.nan
    assert agreement._share(pair) == 0


@pytest.mark.slow
def test_a_trained_model_keeps_its_accuracy(export, shared):
    cfg = shared / "models" / "yolo-fastest-voc.cfg"
    report, _ = export(cfg, shared / "coco-sample")
    assert report["agreement"] >= agreement.NEEDED["int8"]
    assert report["reduced_convolutions"] > 10
    full, reduced = (
        json.loads(run("eval", shared / "voc-sample", "-m", model, "--protocol", "voc").stdout)
        for model in (cfg, "out.onnx")
    )
    assert reduced["map"] > full["map"] - 0.01
