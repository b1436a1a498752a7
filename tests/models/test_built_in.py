"""The model that comes with the package. No test here can download anything."""

import json

import numpy as np
import pytest
import write_cfgs
from helpers import ROOT, records, yolocli
from labelsets import run

from yolocli import Detector
from yolocli.core.boxes import iou
from yolocli.models.locate import locate_model
from yolocli.network.graph import read_network

SAMPLES = ROOT / "samples"


def test_detect_needs_no_options():
    done = yolocli("detect", SAMPLES)
    astronaut, cat = (record["detections"][0] for record in records(done.stdout))
    assert (done.returncode, done.stderr) == (0, "")
    assert (astronaut["name"], cat["name"]) == ("person", "cat")
    assert iou(np.array([astronaut["box"]]), np.array([[20, 15, 365, 512]])) > 0.6
    assert Detector().detect(SAMPLES / "cat.jpg").to_dict()["detections"][0]["name"] == "cat"


def test_its_files_are_current_and_small():
    files = locate_model(None)
    assert files.cfg.read_text() == write_cfgs.render("mobile-voc")
    assert files.weights.stat().st_size <= 20_000_000
    assert json.loads(run("models", "mobile-voc").stdout)[0]["url"] is None


def test_a_class_that_it_lacks_points_to_the_coco_models():
    assert "--model yolov4-tiny" in run("detect", SAMPLES, "--classes", "truck").stderr


@pytest.mark.slow
def test_it_is_accurate_on_test_images(shared):
    assert json.loads(run("eval", shared / "voc-sample").stdout)["map"] > 0.7


def test_the_backbone_takes_over_imagenets_normalisation(tmp_path):
    pytest.importorskip("torch", reason="needs the train extra")
    import mobile_cfg
    import write_backbone
    from safetensors.numpy import save_file

    (tmp_path / "net.cfg").write_text(mobile_cfg.backbone().text)
    network, random, state = read_network(tmp_path / "net.cfg"), np.random.default_rng(0), {}
    kernels = (array for array in network.stored if array.role == "kernel")
    for kernel, (conv, norm) in zip(kernels, write_backbone.timm_layers(), strict=True):
        state[f"{conv}.weight"] = random.normal(size=kernel.shape)
        for key in ("weight", "bias", "running_mean", "running_var"):
            state[f"{norm}.{key}"] = random.normal(size=kernel.shape[0])
    save_file(state, tmp_path / "timm")
    arrays = write_backbone.read_arrays(tmp_path / "timm", network)

    _, _, mean, _, kernel = (arrays[array] for array in network.nodes[0].stored)
    patch = random.random((3, 3, 3))
    normal = ((patch.T - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).T
    expected = np.tensordot(state["conv_stem.weight"], normal, 3) - state["bn1.running_mean"]
    np.testing.assert_allclose(np.tensordot(kernel, patch, 3) - mean, expected, atol=1e-4)
