"""`yolocli export`, and running what it writes."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from clips import make_clip
from helpers import STORED, has_twin, records, rows_of, write_cfg
from labelsets import run
from oracle.cases import HEAD_CASES, LOGITS, TREE, conv, net
from seeded import HEADER, seeded_pixels

from yolocli import Detector, YoloError
from yolocli.compiler import graphs
from yolocli.compiler.ort import open_session, session_options

VERSION_1 = STORED / "export-1.onnx"
PIXELS = seeded_pixels(53, 41)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(cfg, *options):
    done = run("export", "-m", cfg, "-o", "out.onnx", *options)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def found(model, pixels=PIXELS, **settings):
    return rows_of(Detector(model, **settings).detect(pixels).to_dict()["detections"])


def assert_twins(a, b, **within):
    assert len(a) > 1
    assert has_twin(a, b, **within).all()
    assert has_twin(b, a, **within).all()


@pytest.mark.parametrize("name", HEAD_CASES)
def test_the_file_gives_its_sources_boxes_here_and_in_opencv(name, tmp_path):
    network, _ = HEAD_CASES[name].write(tmp_path)
    assert export(network.path)["agreement"] > 0.9999
    settings = {"threshold": HEAD_CASES[name].threshold}
    assert_twins(found("out.onnx", **settings), found(network.path, **settings), pixels=0.02)

    onnx.checker.check_model("out.onnx", full_check=True)
    assert {node.domain for node in onnx.load("out.onnx").graph.node} == {""}
    blob = np.random.default_rng(0).random((1, *network.input.shape), np.float32)
    opencv = cv2.dnn.readNetFromONNX("out.onnx")
    opencv.setInput(blob)
    (expected,) = open_session(Path("out.onnx"), session_options(1)).run(None, {"images": blob})
    np.testing.assert_allclose(opencv.forward(), expected, rtol=1e-3, atol=1e-4)


def test_it_is_one_file_that_describes_itself(model, tmp_path):
    (model.parent / "case.names").write_text('猫\n"dog", <b>\ntraffic light\n', encoding="utf-8")
    assert run("export", "-m", model, "--size", "64x32", "--resize", "letterbox").exit_code == 0
    shutil.rmtree(model.parent)
    assert [path.name for path in tmp_path.iterdir()] == ["case.onnx"]
    values = {p.key: json.loads(p.value) for p in onnx.load("case.onnx").metadata_props}
    report = json.loads(run("info", "case.onnx").stdout)
    expected = [["猫", '"dog", <b>', "traffic light"], 64, 32, "letterbox", "fp32"]
    for source in values, report:
        assert [source[k] for k in ("names", "width", "height", "resize", "precision")] == expected
    assert "traffic light" in run("info", "case.onnx", "--format", "table").stdout


def test_detect_video_and_eval_take_it(model, photos, monkeypatch):
    export(model)
    run("detect", photos, "-m", model, "--format", "voc", "-o", photos)
    monkeypatch.setenv("YOLOCLI_MODEL", "out.onnx")
    assert len(records(run("detect", photos).stdout)) == 3
    assert len(records(run("video", make_clip("in.mp4")).stdout)) == 30
    ours, theirs = (json.loads(run("eval", photos, *m).stdout)["map"] for m in ((), ("-m", model)))
    assert ours == pytest.approx(theirs, abs=1e-3) != 0
    assert "also an input" in run("detect", photos, "-o", "out.onnx", "--force").stderr


def test_a_tree_goes_into_the_file(tmp_path):
    head = " [region] classes=6 num=1 anchors=0.5,0.25 softmax=1 tree=pets.tree"
    cfg = write_cfg(tmp_path, net(1, 1) + conv(11) + head)
    Path("pets.tree").write_text(TREE)
    values = [0, 0, 0, 0, np.log(3), *LOGITS, *[0] * 33]
    cfg.with_suffix(".weights").write_bytes(HEADER + np.float32(values).tobytes())
    export(cfg)
    Path("pets.tree").unlink()
    assert [found("out.onnx", hierarchy_threshold=t)[0, 0] for t in (0.7, 0.5, 0.25)] == [0, 3, 5]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_dynamic_batch_gives_each_image_its_own_answer(precision, model, photos):
    export(model, "--dynamic-batch", "--precision", precision, "--calibration", photos)
    described = Detector("out.onnx").model.description
    batch = np.stack([described.feed(seeded_pixels(50, 40, seed=n)) for n in range(3)])
    session = open_session(Path("out.onnx"), session_options(1))
    singly = [session.run(None, {"images": image[None]})[0][0] for image in batch]
    np.testing.assert_allclose(session.run(None, {"images": batch})[0], singly, atol=1e-5)
    assert np.abs(singly[0] - singly[1]).max() > 0.01


@pytest.mark.parametrize("name", ["yolo-letterbox-wide", "yolo-greyscale", "region", "v1"])
def test_fp16_gives_nearly_the_same_boxes(name, tmp_path):
    network, _ = HEAD_CASES[name].write(tmp_path)
    assert export(network.path, "--precision", "fp16")["reduced_convolutions"] >= 1
    kinds = {array.data_type for array in onnx.load("out.onnx").graph.initializer}
    assert onnx.TensorProto.FLOAT16 in kinds
    half, full = (found(m, threshold=0.1, nms=1) for m in ("out.onnx", network.path))
    assert has_twin(full, half, score=0.01).mean() > 0.95


def test_values_too_large_for_fp16_stay_in_fp32(tmp_path):
    network, _ = HEAD_CASES["yolo"]._replace(gain=1e5).write(tmp_path)
    run("export", "-m", network.path, "--precision", "fp16", "-o", "out.onnx")
    kinds = {array.data_type for array in onnx.load("out.onnx").graph.initializer}
    assert onnx.TensorProto.FLOAT16 not in kinds


def test_a_file_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    cfg = HEAD_CASES["yolo"]._replace(cfg=HEAD_CASES["yolo"].cfg.replace("leaky", "mish"))
    network, _ = cfg.write(tmp_path)
    export(network.path)
    before, files = Path("out.onnx").read_bytes(), set(tmp_path.iterdir())
    monkeypatch.setattr(graphs.PortableGraph, "mish", lambda self, x: self.node("Relu", x))
    done = run("export", "-m", network.path, "-o", "out.onnx", "--force")
    assert (done.exit_code, done.stdout, "nothing was written" in done.stderr) == (1, "", True)
    assert (Path("out.onnx").read_bytes(), set(tmp_path.iterdir())) == (before, files)


def test_output_rules(model):
    export(model)
    assert "--force" in run("export", "-m", model, "-o", "out.onnx").stderr
    assert run("export", "-m", model, "-o", model, "--force").exit_code == 2
    assert run("export", "-m", model, "--precision", "int8").exit_code == 2
    assert "not a Darknet model" in run("export", "-m", "out.onnx").stderr


def test_options_that_cannot_apply_are_refused(model):
    export(model)
    with pytest.raises(YoloError, match="fixed at 32x24"):
        Detector("out.onnx", size=64)
    with pytest.raises(YoloError, match="its own weights"):
        Detector("out.onnx", weights=model.with_suffix(".weights"))
    Path("other.names").write_text("a\nb\nc\n")
    assert Detector("out.onnx", names="other.names", size=(32, 24)).names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"yolocli_format": None}, "not written by 'yolocli export'"),
        ({"yolocli_format": "3"}, "a later yolocli"),
        *(
            ({key: value}, "does not fit its graph")
            for key, value in [
                ("names", '["cat"]'),
                ("names", "[1, 2, 3]"),
                ("names", None),
                ("width", "33"),
                ("width", "99999999999"),
                ("height", "{"),
                ("precision", '"int8"'),
                ("nms_exponent", '"x"'),
                ("parents", "[2, 0, 1]"),
            ]
        ),
    ],
)
def test_other_onnx_files_are_refused(changes, message):
    model = onnx.load(VERSION_1)
    values = {entry.key: entry.value for entry in model.metadata_props} | changes
    onnx.helper.set_model_props(model, {k: v for k, v in values.items() if v})
    onnx.save(model, "other.onnx")
    with pytest.raises(YoloError, match=message):
        Detector("other.onnx")


@pytest.mark.parametrize("length", [0, 3, 2000])
def test_a_file_that_is_cut_short_says_so(length):
    Path("cut.ONNX").write_bytes(VERSION_1.read_bytes()[:length])
    with pytest.raises(YoloError, match="cut short"):
        Detector("cut.ONNX")


def test_a_file_of_format_1_still_runs(model):
    assert Detector(VERSION_1).names == ("cat", "dog", "traffic light")
    assert_twins(found(VERSION_1, threshold=0.45), found(model, threshold=0.45), pixels=0.02)
