"""The Python API, and how a model's files are found."""

import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import records, write_cfg, yolocli
from labelsets import make, run
from oracle.cases import conv, net
from PIL import Image
from seeded import seeded_pixels

from yolocli import Detector, YoloError
from yolocli.core.boxes import iou
from yolocli.models.locate import locate_model
from yolocli.storage.names import read_names


def test_paths_arrays_and_pillow_images_give_the_commands_result(model, photos):
    path = photos / "a.png"
    (record,) = records(yolocli("detect", path, "-m", model).stdout)
    detector, image = Detector(model), Image.open(path)
    assert detector.detect(path).to_dict() == record
    for result in detector.detect([image, np.asarray(image), np.asarray(image.convert("RGBA"))]):
        assert result.to_dict() == record | {"path": None}


def test_a_reused_buffer_gives_each_frames_own_result(model):
    def frames():
        buffer = np.empty((40, 60, 3), np.uint8)
        for seed in range(20):
            buffer[:] = seeded_pixels(60, 40, seed=seed)
            yield buffer

    detector = Detector(model, threads=3)
    expected = [detector.detect(frame).boxes.score for frame in frames()]
    for result, scores in zip(detector.stream(frames()), expected, strict=True):
        np.testing.assert_allclose(result.boxes.score, scores, atol=1e-5)


@pytest.mark.parametrize("tile_size", [None, 64])
def test_agnostic_nms_leaves_no_two_boxes_overlapping(model, tile_size):
    pixels, detector = seeded_pixels(120, 90), Detector(model, nms=0.3, tile_size=tile_size)

    def found():
        (boxes,) = detector.map(lambda image, find: find(image), [pixels])
        return np.triu(iou(boxes.xyxy, boxes.xyxy), 1).max(), len(set(boxes.class_id))

    assert found()[0] > 0.3
    detector.agnostic = True
    overlap, classes = found()
    assert (overlap <= 0.3, classes > 1) == (True, True)


def test_stream_reads_only_a_little_ahead(model):
    taken = []

    def endless():
        while True:
            taken.append(None)
            yield seeded_pixels(8, 8)

    next(Detector(model, threads=2, device="cpu").stream(endless()))
    assert len(taken) <= 8


def test_an_unreadable_image_raises_or_goes_to_on_error(model, photos):
    paths, errors = [photos / "a.png", photos / "gone.png", photos / "b.jpg"], []
    detector = Detector(model)
    assert [result.width for result in detector.stream(paths, errors.append)] == [60, 61]
    assert "gone.png" in str(errors[0])
    with pytest.raises(YoloError, match=r"gone\.png"):
        detector.detect(paths)


@pytest.mark.parametrize("shape", [(3, 40, 60), (0, 4, 3), (5,), (2, 8, 8, 3)])
def test_arrays_of_other_shapes_are_refused(model, shape):
    with pytest.raises(YoloError, match="uint8 array"):
        Detector(model).detect(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("classes", [["dog"], ["DOG"], [1], ["1"], "dog"])
def test_classes_keep_exactly_that_classs_detections(model, photos, classes):
    everything = Detector(model).detect(photos / "a.png").detections
    dogs = Detector(model, classes=classes).detect(photos / "a.png").detections
    assert dogs == [found for found in everything if found.name == "dog"] != []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["dogs"]}, "Did you mean dog"),
        ({"classes": [3]}, "no class '3'"),
        ({"threshold": 25}, "from 0 to 1"),
        ({"device": "gpu"}, "auto, cpu, cuda"),
        ({"size": 100_000}, "16,384"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(YoloError, match=message):
        Detector(model, **options)


def test_a_classifier_has_no_detection_head(tmp_path):
    with pytest.raises(YoloError, match="no detection head"):
        Detector(write_cfg(tmp_path, net(8, 8) + conv(4) + " [avgpool] [softmax]"))


def test_the_greyscale_model_finds_people(shared):
    detector = Detector(shared / "models" / "lebhoryi-yolo-s-relu-person.cfg")
    result = detector.detect(shared / "parity" / "images" / "000000005001.png")
    assert {found.name for found in result.detections} == {"person"}


@pytest.mark.parametrize(
    "name", ["case_best.weights", "case_4000.weights", "case.backup", "case.WEIGHTS"]
)
def test_weights_find_their_cfg_and_names(model, name):
    weights = model.with_suffix(".weights").rename(model.with_name(name))
    files = locate_model(weights)
    assert (files.cfg, files.weights, files.names) == (model, weights, model.with_suffix(".names"))


def test_model_comes_from_the_environment_and_names_default_to_numbers(model, monkeypatch):
    model.with_suffix(".names").unlink()
    monkeypatch.setenv("YOLOCLI_MODEL", str(model))
    assert Detector().names == ("0", "1", "2")


def test_missing_files_say_what_to_do(model, tmp_path):
    shutil.move(model.with_suffix(".weights"), tmp_path)
    with pytest.raises(YoloError, match="--weights"):
        Detector(model)
    with pytest.raises(YoloError, match=r"no case\.cfg beside it"):
        Detector(tmp_path / "case.weights")
    with pytest.raises(YoloError, match="Did you mean yolov4-tiny"):
        Detector("yolov4_tiny")


@pytest.mark.parametrize(
    "data",
    [b"a\nb c", b"\xef\xbb\xbfa\r\nb c\r\n", b" a \n\tb c\n\n\n", b"\na\n\nb c\n", b"a\rb c\r"],
)
def test_names_as_people_save_them(data, tmp_path):
    (tmp_path / "x.names").write_bytes(data)
    assert read_names(tmp_path / "x.names", 2) == ("a", "b c")


def test_a_blank_name_keeps_its_number_when_the_count_says_so(tmp_path):
    (tmp_path / "x.names").write_text("a\n\nc\n")
    assert read_names(tmp_path / "x.names", 3) == ("a", "1", "c")


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a\nb\nc\n", "3 names, but the model has 2"), ("a\né".encode("cp1252"), ":2: .*not UTF-8")],
)
def test_bad_names(data, message, tmp_path):
    (tmp_path / "x.names").write_bytes(data)
    with pytest.raises(YoloError, match=message):
        read_names(tmp_path / "x.names", 2)


@pytest.mark.parametrize("entry", ["x.names", "data/x.names", "C:\\darknet\\data\\x.names"])
def test_names_through_a_data_file(entry, tmp_path):
    (tmp_path / "x.names").write_text("a\nb\n")
    (tmp_path / "x.data").write_text(f"classes = 2\n#names = old\ntrain = gone\nnames = {entry}\n")
    assert read_names(tmp_path / "x.data", 2) == ("a", "b")


def test_stream_takes_one_array_and_reports_what_is_no_image(model):
    detector, errors = Detector(model, size=np.int64(32)), []
    assert [result.width for result in detector.stream(seeded_pixels(60, 40))] == [60]
    assert list(detector.stream([None, Image.new("F", (4, 4))], errors.append)) == []
    assert len(errors) == 2


def test_a_data_files_own_names_win_over_those_in_the_working_directory(tmp_path, monkeypatch):
    for folder, name in (tmp_path / "data", "other"), (tmp_path / "pets/data", "cat"):
        folder.mkdir(parents=True)
        (folder / "obj.names").write_text(name)
    (folder / "obj.data").write_text("names = data/obj.names")
    monkeypatch.chdir(tmp_path)
    assert read_names(folder / "obj.data") == ("cat",)


def test_names_can_be_given_as_a_list(model):
    assert Detector(model, names=["a", "b", "c"]).names == ("a", "b", "c")
    with pytest.raises(YoloError, match="2 names"):
        Detector(model, names=["a", "b"])


@pytest.mark.parametrize(
    ("name", "value"), [("threshold", 0.7), ("nms", 0.1), ("classes", ["dog"])]
)
@pytest.mark.parametrize("tile", [False, True])
def test_a_setting_that_is_changed_takes_effect(name, value, tile, model):
    detector, pixels = Detector(model, tile=tile), seeded_pixels(90, 70)
    before = detector.detect(pixels).detections
    setattr(detector, name, value)
    expected = Detector(model, tile=tile, **{name: value}).detect(pixels).detections
    assert detector.detect(pixels).detections == expected != before


def test_what_cannot_be_changed_is_refused(model):
    detector = Detector(model)
    for name in "size", "device", "names", "treshold":
        with pytest.raises(AttributeError):
            setattr(detector, name, 1)
    with pytest.raises(YoloError, match="from 0 to 1"):
        detector.threshold = 25
    assert detector.threshold == 0.25


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("obj.data.txt", "classes = 3\nnames = x.names\nbackup = backup/\n"),
        ("settings", "\ufeffnames=x.names"),
        ("data.yaml", "train: a\nnc: 3\nnames: [a, b, c]\n"),
        ("data.yaml.txt", "names:\n  0: a\n  1: b\n  2: c"),
        ("classes.data", "a\nb\nc\n"),
    ],
)
def test_a_class_list_is_known_by_its_content(name, content, model, tmp_path):
    make(tmp_path, {"x.names": "a\nb\nc", name: content})
    assert Detector(model, names=tmp_path / name).names == ("a", "b", "c")


@pytest.mark.parametrize(
    ("content", "kind"), [('["a",\n"b",\n"c"]', "JSON"), ("item {\n name: 'a'\n}", "label map")]
)
def test_other_files_of_three_lines_are_not_three_names(content, kind, model, tmp_path):
    with pytest.raises(YoloError, match=kind):
        Detector(model, names=make(tmp_path, {"x.names": content}) / "x.names")


def test_files_that_an_editor_or_a_browser_renamed(model):
    cfg = model.rename(model.with_name("case.cfg.txt"))
    model.with_suffix(".names").rename(model.with_name("case.names.txt"))
    assert Detector(cfg).names[0] == Detector(model.with_suffix(".weights")).names[0] == "cat"
    assert (
        Detector(model.with_suffix(".weights").rename(model.with_suffix(".bin"))).names[0] == "cat"
    )


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
def test_opencvs_interpolation_is_its_exact_linear_resize_of_the_bytes(resize, model):
    ours, plain = (Detector(model, resize=resize, interpolation=n) for n in ("opencv", "darknet"))
    width, height = ours.model.description.size
    large = seeded_pixels(3 * width, 3 * height)
    small = cv2.resize(large, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
    found, expected = ours.detect(large).boxes, plain.detect(small).boxes
    np.testing.assert_array_equal(found.score, expected.score)
    np.testing.assert_allclose(found.xyxy, 3 * expected.xyxy, atol=1e-3)
    assert found.score[0] != plain.detect(large).boxes.score[0]


@pytest.mark.parametrize("tile", [(), ("--tile-size", 64)])
def test_each_class_can_have_its_own_threshold(model, photos, tile):
    Image.fromarray(seeded_pixels(120, 90)).save(photos / "a.png")

    def found(*options):
        done = run("detect", photos / "a.png", "-m", model, *tile, *options)
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)["detections"]

    limits, everything = {"cat": 0.2, "dog": 0.3, "traffic light": 0.5}, found("--threshold", 0.2)
    expected = [each for each in everything if each["score"] > limits[each["name"]]]
    assert found("--threshold", 0.3, "--class-threshold", "CAT=0.2,traffic light=0.5") == expected
    assert found("--threshold", 0.3) != expected != everything
