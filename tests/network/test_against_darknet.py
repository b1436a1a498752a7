"""Every layer, head and shipped cfg against what Darknet itself gave."""

import json
import re

import numpy as np
import pytest
from helpers import (
    has_twin,
    require_engine,
    rows_of,
    run_layers,
    stand_in_for_the_gpu,
    unclipped_rows,
)
from oracle.cases import CLASSIFIER_CASES, HEAD_CASES, LAYER_CASES, RECORDED
from oracle.commands import LABELS, write_project
from oracle.record_upstream import shapes_digest
from seeded import seeded_pixels

from yolocli import Classifier, Detector, YoloError
from yolocli.compiler.compiled import DarknetGraph
from yolocli.engines.choice import Way
from yolocli.models.description import Description
from yolocli.models.model import Model
from yolocli.network.graph import Network, read_network
from yolocli.network.layers import LAYERS
from yolocli.network.tensor import concat
from yolocli.network.weights import Weights

LAYER_ANSWERS, HEAD_ANSWERS, UPSTREAM = (
    json.loads((RECORDED / f"{name}.json").read_text()) for name in ("layers", "heads", "upstream")
)
REFUSED = {
    **dict.fromkeys(("rnn", "rnn.train", "gru", "lstm.train", "crnn.train"), "recurrent"),
    "yolov3-tiny_occlusion_track": "recurrent",
    **dict.fromkeys(("tiny-yolo_xnor", "yolov3-tiny_xnor", "darknet53_448_xnor"), "xnor"),
    "xyolo.test": "xnor",
    "cspx-p7-mish_hp": "lacks a comma",
    "pjreddie/go": "extra=1",
    "pjreddie/go.test": "extra=1",
}
PARITY_MODELS = (
    *("yolo-fastest-1.1-xl-coco", "yolo-fastest-voc", "mnv2-yolov3-nano-voc"),
    *("mnv2-yolo-fastest-v2-voc", "yoloface-500k-v2"),
)


def test_every_kind_of_layer_has_a_case():
    text = " ".join(case.cfg for case in (LAYER_CASES | HEAD_CASES).values()).lower()
    assert {kind for name, kind in LAYERS.items() if f"[{name}]" in text} == set(LAYERS.values())


@pytest.mark.parametrize("name", LAYER_CASES)
def test_layer(name, tmp_path):
    network, weights = LAYER_CASES[name].write(tmp_path)
    # The recorded image goes second, so that a layer which mixes up a batch fails.
    images = [seeded_pixels(*network.size, network.net.channels, seed) for seed in (1, 0)]
    output = run_layers(network, weights, np.transpose(images, (0, 3, 1, 2)) / 255)
    assert output.shape == (2, *network.nodes[-1].output.shape)
    assert np.ptp(LAYER_ANSWERS[name]) > 0.02
    np.testing.assert_allclose(output[1].ravel(), LAYER_ANSWERS[name], rtol=2e-5, atol=2e-5)


@pytest.fixture(
    params=[
        "onnxruntime cpu",
        "onnxruntime stand-in",
        *(pytest.param(f"{name} cpu", marks=pytest.mark.slow) for name in ("openvino", "torch")),
        *(
            pytest.param(f"{name} cuda", marks=pytest.mark.cuda)
            for name in ("onnxruntime", "torch")
        ),
    ]
)
def where(request, monkeypatch):
    """Each engine on each of its devices."""
    engine, device = request.param.split()
    require_engine(engine)
    if device == "stand-in":
        stand_in_for_the_gpu(monkeypatch)
    return {"engine": engine, "device": "cpu" if device == "cpu" else "cuda:0"}


class LastLayer(Network):
    def predictions(self):
        """Every row is the last layer's output, so that an engine passes it on whole."""
        output = self.nodes[-1].output
        return concat([output.reshape(1, output.size)] * 5)


@pytest.mark.parametrize("name", LAYER_CASES)
def test_layer_in_each_engine(name, where, tmp_path):
    network, path = LAYER_CASES[name].write(tmp_path)
    graph = DarknetGraph(LastLayer(**vars(network)), Weights(path, network), passing=True)
    model = Model((path,), Description(*network.size, network.net.channels, False, (), None), graph)
    run = Way(**where).open(model, threads=1, batch=1).runner(many=False)
    rows = run(np.atleast_3d(seeded_pixels(*network.size, network.net.channels)), -np.inf)
    np.testing.assert_allclose(rows[:, 0], LAYER_ANSWERS[name], rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", HEAD_CASES)
def test_head(name, where, tmp_path):
    case = HEAD_CASES[name]
    network, _ = case.write(tmp_path)
    detector = Detector(network.path, threshold=case.threshold, **where)
    found = unclipped_rows(detector, seeded_pixels(*case.image, network.net.channels))
    expected = np.array(HEAD_ANSWERS[name])
    assert len(found) == len(expected) >= 5
    assert has_twin(expected, found, pixels=0.02, score=1e-4).all()


@pytest.mark.parametrize("name", PARITY_MODELS)
def test_trained_model_on_photographs(name, where, shared):
    lines = (shared / "parity" / f"{name}.jsonl").read_text().splitlines()
    expected = [json.loads(line) for line in lines]
    detector = Detector(shared / "models" / f"{name}.cfg", threshold=0.1, **where)
    results = detector.detect(shared / "parity" / "images" / record["path"] for record in expected)
    pairs = [
        (rows_of(result.to_dict()["detections"]), rows_of(record["detections"]))
        for result, record in zip(results, expected, strict=True)
    ]
    assert np.concatenate([has_twin(ours, theirs) for ours, theirs in pairs]).mean() >= 0.99
    assert np.concatenate([has_twin(theirs, ours) for ours, theirs in pairs]).mean() >= 0.99


@pytest.mark.filterwarnings("ignore:.*cspx-p7-mish.cfg.*num=16")
@pytest.mark.parametrize("name", UPSTREAM)
def test_upstream_cfg_has_darknets_shapes_and_weights_length(name, shared):
    path = shared / "upstream-cfg" / name
    if reason := REFUSED.get(path.stem) or REFUSED.get(name.removesuffix(".cfg")):
        with pytest.raises(YoloError, match=rf"\.cfg:\d+: .*{reason}"):
            read_network(path)
        return
    network, expected = read_network(path), UPSTREAM[name]
    printed = [i for i in range(expected["last"] + 1) if i not in expected["unprinted"]]
    assert (
        shapes_digest([network.nodes[i].output.shape[::-1] for i in printed]) == expected["shapes"]
    )
    assert 20 + 4 * network.parameters == expected["bytes"]


def test_every_upstream_cfg_is_recorded(shared):
    root = shared / "upstream-cfg"
    assert {path.relative_to(root).as_posix() for path in root.rglob("*.cfg")} == set(UPSTREAM)


@pytest.mark.parametrize("name", CLASSIFIER_CASES)
def test_classifier(name, where, tmp_path):
    write_project(tmp_path)
    printed = json.loads((RECORDED / "commands.json").read_text())[f"predict {name}"]["stdout"]
    expected = re.findall(r"^(?:\d, )?([\w.]+): ([01]\.\d+)", printed, re.MULTILINE)
    classifier = Classifier(tmp_path / name / "case.cfg", names=LABELS, top=4, **where)
    results = classifier.classify([tmp_path / f"obj/{n}.png" for n in range(1, 5)])
    assert [(guess.name, guess.score) for result in results for guess in result.classes] == [
        (label, pytest.approx(float(score), abs=1e-4)) for label, score in expected
    ]
