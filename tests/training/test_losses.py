"""The losses of [detection] and [Gaussian_yolo], against the steps that Darknet takes."""

import json

import numpy as np
import pytest
from oracle.cases import LOSS_CASES, LOSS_LABELS, RECORDED
from seeded import seeded_pixels

from yolocli.network.weights import Weights

torch = pytest.importorskip("torch", reason="needs the train extra")

from yolocli.compiler.module import Module
from yolocli.training.losses.choice import loss_for
from yolocli.training.losses.targets import NEUTRAL

CPU = torch.device("cpu")
DARKNET = json.loads((RECORDED / "losses.json").read_text())


def slopes(case, labels, folder):
    """Return the loss's slope for every bias."""
    network, path = case.write(folder)
    weights, loss = Weights(path, network), loss_for(network, CPU)
    module = Module(network.input, loss.outputs, {a: weights[a] for a in network.stored}, CPU)
    image = torch.tensor(seeded_pixels(*network.size)).permute(2, 0, 1)[None] / 255
    loss(module(image), [labels]).backward()
    return np.concatenate([v.grad for array, v in module.values.items() if array.role == "bias"])


@pytest.mark.parametrize("name", LOSS_CASES)
def test_the_slopes_are_darknets(name, tmp_path):
    assert np.ptp(DARKNET[name]) > 1
    found = slopes(LOSS_CASES[name], LOSS_LABELS, tmp_path)
    np.testing.assert_allclose(found, DARKNET[name], rtol=1e-4, atol=1e-4)


def test_a_cell_of_yolov1_learns_only_its_first_label(tmp_path):
    second = [1, *LOSS_LABELS[0, 1:] + 0.01]
    found = slopes(LOSS_CASES["v1-paper"], np.vstack([LOSS_LABELS, second]), tmp_path)
    np.testing.assert_allclose(found, DARKNET["v1-paper"], rtol=1e-4, atol=1e-4)


def test_a_difficult_object_spares_its_cell_of_yolov1(tmp_path):
    empty, difficult = (
        slopes(LOSS_CASES["v1-paper"], labels, tmp_path)[-208:]
        for labels in (np.zeros((0, 5)), np.array([[NEUTRAL, 0.3, 0.05, 0.4, 0.15]]))
    )
    # The confidences follow the classes of 16 cells, and the second cell has numbers 2 and 3.
    assert np.flatnonzero(empty).tolist() == list(range(48, 80))
    assert np.flatnonzero(empty != difficult).tolist() == [50, 51]
    assert not difficult[50:52].any()
