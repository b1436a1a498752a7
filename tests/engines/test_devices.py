"""Choosing a device and batching. Only the tests marked cuda use a real GPU."""

import os
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from helpers import ROOT, has_twin, rows_of, stand_in_for_the_gpu
from labelsets import run
from oracle.cases import HEAD_CASES, LAYER_CASES
from packaging.requirements import Requirement
from seeded import seeded_pixels, write_weights

from yolocli import Detector, YoloError, YoloWarning
from yolocli.compiler.graphs import HalfGraph, PortableGraph
from yolocli.compiler.ort import open_session
from yolocli.core.interrupts import interrupt
from yolocli.engines import devices
from yolocli.engines.batching import Batcher
from yolocli.engines.cpu import CpuEngine
from yolocli.engines.cuda import CudaEngine
from yolocli.engines.probe import probe_devices
from yolocli.models.catalog import CATALOG
from yolocli.models.model import darknet_model
from yolocli.network.graph import read_network
from yolocli.network.tensor import walk
from yolocli.network.weights import Weights

# ONNX Runtime's docs/OperatorKernels.md lists each for CUDA at opset 17, in fp32 and fp16.
CUDA_KERNELS = {
    *("Add", "AveragePool", "Cast", "Clip", "Concat", "Conv", "Div", "Elu", "Exp", "Floor"),
    *("GlobalAveragePool", "HardSigmoid", "Identity", "LeakyRelu", "MatMul", "MaxPool", "Mul"),
    *("Neg", "Pad", "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Reshape", "Resize"),
    *("Sigmoid", "Slice", "Softmax", "Softplus", "Sub", "Tanh", "Transpose"),
}


def assert_same_boxes(detector, reference, count=11):
    images = [seeded_pixels(90 + seed, 70, seed=seed) for seed in range(count)]
    twins = []
    for ours, theirs in zip(detector.detect(images), reference.detect(images), strict=True):
        a, b = (rows_of(result.to_dict()["detections"]) for result in (ours, theirs))
        twins += [*has_twin(a, b), *has_twin(b, a)]
    assert len(twins) > count
    assert np.mean(twins) >= 0.99


@pytest.fixture
def card_without_driver(monkeypatch):
    monkeypatch.setattr(devices, "has_nvidia_card", lambda: True)
    monkeypatch.setattr(devices, "_driver", lambda: None)


def test_cuda_never_falls_back(model, card_without_driver):
    with pytest.raises(YoloError, match="cannot use cuda:1: no NVIDIA driver"):
        Detector(model, device="cuda:1")


def test_auto_says_why_a_card_is_not_used(model, card_without_driver):
    with pytest.warns(YoloWarning, match="no NVIDIA driver"):
        assert Detector(model).device == "cpu"
    assert [(status.device, status.works) for status in probe_devices()] == [
        ("cpu", True),
        ("cuda", False),
    ]


def test_a_session_that_lands_on_the_cpu_is_a_failure(model, monkeypatch, capsys):
    monkeypatch.setattr(devices, "cuda_count", lambda: 1)
    monkeypatch.setattr(devices.onnxruntime, "get_available_providers", lambda: [devices.CUDA])
    monkeypatch.setattr(devices.onnxruntime, "preload_dlls", lambda: print("Failed to load cudnn"))
    monkeypatch.setattr(
        devices, "open_session", lambda path, options, _: open_session(path, options)
    )
    with pytest.raises(YoloError, match="Failed to load cudnn"):
        Detector(model, device="cuda")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["yolo", "gaussian-center", "region", "v1"])
def test_the_batched_path_with_a_cpu_session_in_place_of_the_gpus(name, tmp_path, monkeypatch):
    stand_in_for_the_gpu(monkeypatch)
    network, _ = HEAD_CASES[name].write(tmp_path)
    assert_same_boxes(
        Detector(network.path, device="cuda", batch=4), Detector(network.path, device="cpu")
    )


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.cuda)])
def test_fp16_in_batches_of_bytes(real, model, tmp_path, monkeypatch):
    if not real:
        stand_in_for_the_gpu(monkeypatch)
    path = tmp_path / "half.onnx"
    run("export", "-m", model, "--precision", "fp16", "--dynamic-batch", "-o", path)
    assert_same_boxes(
        Detector(path, device="cuda", batch=4, nms=1), Detector(path, device="cpu", nms=1)
    )


def test_int8_stays_on_the_cpu_unless_cuda_is_asked_for(model, photos, card_without_driver):
    path = model.with_suffix(".onnx")
    run("export", "-m", model, "--precision", "int8", "--calibration", photos, "-o", path)
    assert Detector(path).device == "cpu"  # And with no warning, which would be an error here.


@pytest.mark.parametrize("name", [*LAYER_CASES, *HEAD_CASES])
def test_every_operator_has_a_cuda_kernel(name, tmp_path):
    network, path = (LAYER_CASES | HEAD_CASES)[name].write(tmp_path)
    output = network.predictions() if network.heads else network.nodes[-1].output
    weights, file = Weights(path, network), tmp_path / "out.onnx"
    for graph in (
        PortableGraph(weights, file),
        HalfGraph(weights, file, walk([output], {network.input})),
    ):
        graph.write(network.input, output, "batch")
        written = onnx.load(file)
        assert [(entry.domain, entry.version) for entry in written.opset_import] == [("", 17)]
        assert {node.op_type for node in written.graph.node} <= CUDA_KERNELS


def test_callers_that_arrive_during_a_run_share_the_next_batch():
    release, runs = threading.Event(), []

    def double(batch):
        runs.append(len(batch))
        release.wait(60)
        return [2 * item for item in batch]

    batcher = Batcher(double, size=4, lanes=1)
    with ThreadPoolExecutor(9) as pool:
        answers = [pool.submit(batcher, 0)]
        while not runs:
            time.sleep(0.001)
        answers += [pool.submit(batcher, n) for n in range(1, 9)]
        while len(batcher._waiting) < 8:
            time.sleep(0.001)
        release.set()
    assert [answer.result() for answer in answers] == list(range(0, 18, 2))
    assert runs == [1, 4, 4]


def test_a_failed_batch_reaches_its_caller():
    with pytest.raises(ZeroDivisionError):
        Batcher(lambda batch: 1 / 0, size=2, lanes=1)(1)


def test_telemetry_is_off_before_onnx_runtime_loads():
    code = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and print(os.environ['ORT_DISABLE_TELEMETRY']))\n"
        "from yolocli import Detector"
    )
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"1"]


@pytest.mark.cuda
@pytest.mark.parametrize(
    "name", ["yolov1-tiny", "yolov2", "yolov3-spp", "yolov4", "yolov4-tiny", "yolov7-tiny"]
)
def test_full_size_model_in_batches_on_the_gpu(name, tmp_path):
    network = read_network(CATALOG[name].cfg)
    weights = write_weights(tmp_path / "seeded.weights", network, gain=1.0)
    model = darknet_model(network, Weights(weights, network))
    gpu, cpu = CudaEngine(model, 0, 1, 4).runner(many=True), CpuEngine(model, 2).runner(many=False)
    images = [seeded_pixels(90 + seed, 70, seed=seed) for seed in range(5)]
    # Seeded weights see an object in every place, so the rows are compared before NMS.
    with ThreadPoolExecutor(5) as pool:
        found = list(pool.map(lambda pixels: gpu(pixels, -np.inf), images))
    for rows, pixels in zip(found, images, strict=True):
        np.testing.assert_allclose(rows, cpu(pixels, -np.inf), rtol=1e-3, atol=1e-4)


@pytest.mark.cuda
def test_the_probe_finds_the_gpu():
    assert probe_devices()[1].works


def test_a_request_to_stop_ends_the_work_in_other_threads(model):
    detector = Detector(model, device="cpu")
    with pytest.raises(SystemExit):
        interrupt(SystemExit())
    with pytest.raises(YoloError, match="terminate"):
        detector.detect(seeded_pixels(60, 40))


def test_two_cudnns_in_one_environment_are_named(model, tmp_path, monkeypatch):
    for name in "nvidia_cudnn_cu12", "nvidia_cudnn_cu13":
        (tmp_path / f"{name}-9.dist-info").mkdir()
        (tmp_path / f"{name}-9.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 9\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(devices, "cuda_count", lambda: 1)
    monkeypatch.setattr(devices.onnxruntime, "get_available_providers", lambda: [devices.CUDA])
    with pytest.raises(YoloError, match="have overwritten each other"):
        Detector(model, device="cuda")


@pytest.mark.parametrize(
    ("system", "machine", "wheel"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime-gpu"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
    ],
)
def test_each_platform_gets_one_onnx_runtime_and_cuda_where_it_has_it(system, machine, wheel):
    def names(lines):
        platform = {"sys_platform": system, "platform_machine": machine}
        needs = (Requirement(line) for line in lines if line.startswith("onnxruntime"))
        return [need.name for need in needs if need.marker.evaluate(platform)]

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert names(project["dependencies"]) == [wheel]
    assert names(project["optional-dependencies"]["cuda"]) == [wheel] * ("gpu" in wheel)
