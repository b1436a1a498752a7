"""The Python functions give what the commands give, and keep to themselves."""

import dataclasses
import inspect
import io
import json
import signal
from pathlib import Path

import numpy as np
import pytest
from clips import make_clip
from helpers import contents, records
from labelsets import CAT, DOG, IMAGE, make, run, xml

import yolocli
from yolocli.cli.main import cli

pytestmark = pytest.mark.filterwarnings("ignore::yolocli.YoloWarning")

FUNCTIONS = {
    "detect": (yolocli.detect_files, yolocli.Detector),
    "video": (yolocli.process_video, yolocli.Detector),
    "track": (yolocli.track,),
    "classify": (yolocli.classify_files, yolocli.Classifier),
    "convert": (yolocli.write_dataset,),
    "check": (yolocli.check_dataset, yolocli.Detector),
    "split": (yolocli.split_dataset,),
    "anchors": (yolocli.fit_anchors,),
    "eval": (yolocli.evaluate, yolocli.Detector),
    "train": (yolocli.train,),
    "export": (yolocli.export,),
    "serve": (yolocli.serve, yolocli.Detector, yolocli.Classifier),
    "info": (yolocli.describe_model,),
}
# These say where a dataset is, how a report is shown, or what a function takes by position.
NOT_KEYWORDS = {
    *("path", "format", "split", "images", "score_column", "list_file"),
    *("form", "quiet", "min_map", "ray", "argument", "sources", "source", "to", "grid"),
}


class Recorder(yolocli.Observer):
    def __init__(self):
        self.steps, self.failures = [], []

    def advanced(self, progress):
        self.steps.append((progress.unit, progress.done, progress.total))

    def failure(self, error):
        self.failures.append(str(error))


@pytest.fixture
def pets(tmp_path, monkeypatch):
    """A dataset with a box that runs past its image, which reading clips and scoring does not."""
    monkeypatch.chdir(tmp_path)
    files = {}
    for n in range(6):
        boxes = CAT, DOG, ("cat", 150, 10, 230 + 9 * n, 40 + n)
        files |= {f"{n}.jpg": IMAGE, f"{n}.xml": xml(*boxes, filename=f"{n}.jpg")}
    return make("pets", files)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_option_is_an_argument_with_the_same_default(name):
    arguments = {}
    for function in reversed(FUNCTIONS[name]):
        arguments |= inspect.signature(function).parameters
    given = cli.commands[name].make_context(
        name, ["x"] if name != "export" else [], resilient_parsing=True
    )
    for option, value in given.params.items():
        if option not in NOT_KEYWORDS:
            value = str(value) if isinstance(value, Path) else value
            assert (value or None) == (arguments[option].default or None), option


@pytest.mark.parametrize("read", [str, yolocli.read_dataset, yolocli.DatasetSource])
@pytest.mark.parametrize(
    ("command", "call"),
    [
        ("check", yolocli.check_dataset),
        ("anchors --count 3", lambda dataset: yolocli.fit_anchors(dataset, count=3)),
        (
            "split -o lists --force",
            lambda dataset: yolocli.split_dataset(dataset, "lists", force=True),
        ),
        (
            "convert --to coco -o out --force --rename dog=hound",
            lambda dataset: yolocli.write_dataset(
                dataset, "out", format="coco", rename={"dog": "hound"}, force=True
            ),
        ),
    ],
)
def test_a_result_is_the_commands_json(command, call, read, pets, capsys):
    result = call(read(pets))
    assert capsys.readouterr() == ("", "")
    written = contents(".")
    assert result.to_dict() == json.loads(run(*command.split(), pets).stdout)
    assert contents(".") == written
    assert len(repr(result)) < 200
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, dataclasses.fields(result)[0].name, None)


def test_evaluate_scores_as_eval_does_whatever_the_detector_is_set_to(pets, model):
    detector = yolocli.Detector(model, threshold=0.9, classes=["dog"])
    report = yolocli.evaluate(yolocli.read_dataset(pets), detector, iou=0.05)
    assert report.to_dict() == json.loads(run("eval", pets, "-m", model, "--iou", 0.05).stdout)
    assert report.map > 0 and (detector.threshold, detector.classes) == (0.9, (1,))


def test_labels_are_scored_unclipped_until_the_user_edits_them(pets):
    found = {"class_id": 0, "name": "cat", "score": 0.9, "box": [150, 10, 200, 40]}
    make(
        ".", {"found.jsonl": {"path": "0.jpg", "width": 200, "height": 100, "detections": [found]}}
    )
    dataset = yolocli.read_dataset(pets)
    assert yolocli.evaluate(dataset, predictions="found.jsonl", iou=0.9).best_f1.tp == 0
    del dataset.images[1:], dataset.images[0].labels[:2]
    assert yolocli.evaluate(dataset, predictions="found.jsonl", iou=0.9).map == 1


def test_no_function_changes_the_dataset_that_it_is_given(pets, model):
    dataset, untouched = yolocli.read_dataset(pets), yolocli.read_dataset(pets)
    yolocli.write_dataset(dataset, "out", format="darknet", drop=["cat"], convention="voc_label")
    yolocli.evaluate(dataset, yolocli.Detector(model), classes=["dog"])
    yolocli.check_dataset(dataset)
    assert dataset == untouched
    assert repr(dataset) == "<Dataset in voc: 6 images, 18 boxes, 2 classes>"


def test_detect_files_reports_progress_and_failures_to_the_observer(photos, model):
    (photos / "bad.jpg").write_text("no image")
    with Recorder() as recorder:
        report = yolocli.detect_files(yolocli.Detector(model), photos, stream := io.BytesIO())
    assert stream.getvalue().decode() == run("detect", photos, "-m", model).stdout
    assert recorder.steps == [("image", n, 4) for n in (1, 2, 3, 4)]
    assert (report.images, report.failures, "bad.jpg" in recorder.failures[0]) == (3, 1, True)


def test_bytes_are_an_image_and_draw_leaves_it_as_it_was(photos, model):
    detector, path = yolocli.Detector(model, threshold=0.7), photos / "a.png"
    result = detector.detect(path.read_bytes())
    assert result.detections == detector.detect(path).detections != []
    run("detect", path, "-m", model, "--threshold", 0.7, "--draw", photos.parent / "drawn")
    nothing = dataclasses.replace(result, boxes=result.boxes[:0])
    pixels = np.array(yolocli.draw(path, nothing))
    drawn = yolocli.draw(pixels, result)
    assert np.array_equal(drawn, yolocli.draw(photos.parent / "drawn/a.png", nothing))
    assert np.array_equal(pixels, yolocli.draw(path.read_bytes(), nothing))


def test_detect_video_yields_the_commands_records_and_sets_no_handler(model, tmp_path, monkeypatch):
    clip, detector = make_clip(tmp_path / "a.mp4"), yolocli.Detector(model)
    expected = records(run("video", clip, "-m", model, "--every", 2).stdout)
    monkeypatch.delattr(signal, "signal")
    assert [frame.to_dict() for frame in yolocli.detect_video(detector, clip, every=2)] == expected
    assert yolocli.process_video(detector, clip, every=2).frames == len(expected)


@pytest.mark.parametrize("classes", ["dog", 1, "1", ["dog"], [1]])
def test_classes_are_given_alike_to_every_function(classes, pets, model):
    assert yolocli.write_dataset(pets, "a", format="voc", classes=classes).names == ["dog"]
    assert yolocli.write_dataset(pets, "b", format="voc", drop=classes).names == ["cat"]
    assert [each.name for each in yolocli.evaluate(pets, model, classes=classes).classes] == ["dog"]


def test_a_users_edits_to_a_dataset_are_checked_and_lose_nothing(pets, model, monkeypatch):
    one = yolocli.read_dataset("pets/0.xml")
    one.images.insert(0, yolocli.read_dataset("pets/1.xml").images[0])
    yolocli.write_dataset(one, "two", format="voc")
    assert len(list(Path("two/Annotations").iterdir())) == 2

    Path("pets/5.jpg").write_text("damaged")
    dataset = yolocli.read_dataset(pets)
    del dataset.images[5]
    assert yolocli.evaluate(dataset, model).images == 5
    labels = dataset.images[0].labels
    labels[0] = labels[0]._replace(x1=900, x2=950)
    monkeypatch.chdir("two")
    with pytest.warns(yolocli.YoloWarning, match="no area"):
        yolocli.write_dataset(dataset, "out", format="darknet")
    assert Path("out/obj/1.jpg").read_bytes() == Path("../pets/1.jpg").read_bytes()
    del dataset.names[1]
    with pytest.raises(yolocli.YoloError, match="class 1 is not one"):
        yolocli.check_dataset(dataset)


@pytest.mark.parametrize(
    "call",
    [
        lambda: yolocli.evaluate("pets", "mobile-voc", iou=50),
        lambda: yolocli.train("pets", batch=2.0),
        lambda: yolocli.fit_anchors("pets", seed=-1),
        lambda: yolocli.write_dataset("pets", format=None),
        lambda: yolocli.write_dataset("pets", format="voc", rename={"cat": ""}),
        lambda: yolocli.read_dataset("pets", names=["cat"]),
        lambda: yolocli.process_video("mobile-voc", "a.mp4", save_format="coco"),
        lambda: next(yolocli.detect_video("mobile-voc", "a.mp4", start="0:01")),
    ],
)
def test_a_wrong_argument_is_refused(call, pets):
    with pytest.raises(yolocli.YoloError, match=r"must be|cannot be"):
        call()


@pytest.mark.parametrize(
    "line",
    [
        "eval nope",
        "video nope.mp4",
        "video 0 --draw x.gif",
        "detect pets -o pets/0.xml",
        "detect no",
    ],
)
def test_a_command_checks_its_arguments_before_it_downloads_a_model(line, pets):
    done = run(*line.split(), "-m", "yolov4-tiny")
    assert done.exit_code and "download" not in done.stderr
