"""Thresholds, mistakes and comparisons, against arithmetic and plain loops."""

import csv
import json

import numpy as np
import pytest
from helpers import records
from labelsets import CAT, CAT_LINE, DOG, IMAGE, make, run, xml
from PIL import Image
from scoring import FAR, evaluate, record, score

import yolocli
from yolocli.metrics import comparison
from yolocli.metrics.scoring import average_precision

FILES = {f"{stem}.xml": xml(CAT, DOG, filename=f"{stem}.jpg") for stem in "abc"}
FOUND = (
    record("a.jpg", (0.9, *CAT), (0.85, *DOG), (0.62, *CAT))
    + record("b.jpg", (0.8, "cat", *DOG[1:]), (0.6, *CAT), (0.7, "cat", *FAR))
    + record("c.jpg", (0.65, "cat", 20, 10, 50, 60), (0.5, *DOG))
)


def test_the_curve_and_the_threshold_for_a_precision(tmp_path):
    result = score(tmp_path, FILES, FOUND, "--target-precision", 0.6, "--plots", tmp_path / "o")
    at = result["curve"]["threshold"].index(0.75)
    assert [result["curve"][key][at] for key in ("precision", "recall", "f1")] == [
        0.6667,
        0.3333,
        0.4444,
    ]
    target = result["target"]
    assert (target["overall"]["threshold"], target["overall"]["tp"]) == (0.82, 2)
    assert {name: (at["threshold"], at["tp"]) for name, at in target["classes"].items()} == {
        "cat": (0.85, 1),
        "dog": (0.49, 2),
    }
    assert "cat,0.75,0.5,0.333333,0.4,1,1,2" in (tmp_path / "o/thresholds.csv").read_text().split()


@pytest.mark.parametrize("name", ["m.jsonl", "m.csv"])
def test_each_mistake_is_a_row(name, tmp_path):
    score(tmp_path, FILES, FOUND, "--mistakes", tmp_path / name)
    text = (tmp_path / name).read_text()
    rows = records(text) if name == "m.jsonl" else csv.DictReader(text.splitlines())
    assert [(r["path"], r["kind"], r["labelled"] or None, r["detected"] or None) for r in rows] == [
        ("a.jpg", "repeat", "cat", "cat"),
        ("b.jpg", "wrong_class", "dog", "cat"),
        ("b.jpg", "false_alarm", None, "cat"),
        ("c.jpg", "loose", "cat", "cat"),
        ("c.jpg", "missed", "cat", None),
    ]


def test_a_crowd_is_not_worst_and_captions_cover_nothing(tmp_path):
    crowd = [("cat", 10 * n, 0, 10 * n + 9, 30) for n in range(18)]
    files = {"a.xml": xml(*crowd), "b.xml": xml(CAT), "a.jpg": IMAGE, "b.jpg": IMAGE}
    found = record("a.jpg", *((0.5, *box) for box in crowd[:12])) + record(
        "b.jpg", (0.9, "dog", *CAT[1:])
    )
    score(tmp_path, files | {"x.names": "cat\ndog"}, found, "--draw", tmp_path / "o")
    assert sorted(path.name for path in (tmp_path / "o").iterdir()) == ["01-b.jpg", "02-a.jpg"]
    picture = np.asarray(Image.open(tmp_path / "o/01-b.jpg"), int)
    assert picture.shape[1] > 250
    assert abs(picture[:8, :200] - 128).max() < 30 > abs(picture[14:57, 24:117] - 128).max()


def write_model(path, images, skill, seed):
    """Its score for each image's cat is above that of its false alarm more often with skill."""
    random = np.random.default_rng(seed)
    scores = random.random((images, 2)) * (1 - skill) + (skill, 0)
    lines = (
        record(f"{n}.jpg", (a, *CAT), (b, "cat", *FAR)) for n, (a, b) in enumerate(scores.tolist())
    )
    path.write_text("".join(lines))
    return path


@pytest.mark.filterwarnings("ignore::yolocli.YoloWarning")
@pytest.mark.parametrize("protocol", ["voc07", "voc", "coco"])
def test_a_real_difference_is_beyond_chance_and_equal_skill_seldom_is(protocol, tmp_path):
    dataset = yolocli.read_dataset(
        make(tmp_path / "set", {f"{n}.xml": xml(CAT) for n in range(60)})
    )
    files = [write_model(tmp_path / f"{n}.jsonl", 60, 0.1 if n else 0.45, n) for n in range(9)]
    result = yolocli.compare(dataset, predictions=[*files[:2], files[0]], protocol=protocol)
    worse, same = (each.map for each in result.differences)
    maps = [report.map for report in result.models.values()]
    assert worse.low < worse.difference == maps[1] - maps[0] < worse.high < 0 and worse.significant
    assert (same.low, same.high, same.significant) == (0, 0, False)
    equals = yolocli.compare(dataset, predictions=files[1:], protocol=protocol).differences
    assert sum(each.classes["cat"].significant for each in equals) <= 1


@pytest.mark.parametrize("points", [0, 11, 101])
def test_a_draw_scores_as_its_repeated_images_would(points):
    random = np.random.default_rng(points)
    image, is_hit = random.integers(12, size=50), random.random(50) < 0.4
    labels = np.append(image[is_hit], [0, 1, 2])
    own = comparison._Class(labels, image[is_hit], image[~is_hit], np.cumsum(~is_hit)[is_hit])
    weights = random.integers(3, size=(12, 20)).astype(np.int16)
    expected = [
        average_precision(is_hit.repeat(w[image]), w[labels].sum(), points) for w in weights.T
    ]
    assert comparison._ap(own, weights, points) == pytest.approx(expected)


def test_models_weights_and_saved_detections_are_compared_together(model, photos, tmp_path):
    run("detect", photos, "-m", model, "--format", "darknet", "-o", photos, "--threshold", 0.5)
    run("detect", photos, "-m", model, "-o", saved := tmp_path / "p.csv", "--threshold", 0.005)
    result = evaluate(
        photos,
        "-m",
        model,
        "--predictions",
        saved,
        "--draw",
        tmp_path / "o",
        "--mistakes",
        tmp_path / "m",
    )
    assert list(result["models"]) == [str(model), str(saved)]
    assert result["differences"][0]["map"] == {
        "difference": 0,
        "low": None,
        "high": None,
        "significant": False,
    }
    weights = model.with_suffix(".weights")
    other = weights.copy(tmp_path / "other.weights")
    table = run(
        "eval", photos, "-m", model, "--weights", weights, "--weights", other, "--format", "table"
    ).stdout
    assert "other.weights" in table and "+0.0000 (too few images)" in table


def test_thresholds_go_by_the_models_spelling(tmp_path):
    files, found = (
        {"a.xml": xml(("TV monitor", *CAT[1:]))},
        record("a.jpg", (0.9, "tvmonitor", *CAT[1:])),
    )
    assert list(
        score(tmp_path, files, found, "--target-precision", 1)["target"]["class_thresholds"]
    ) == ["tvmonitor"]


def test_models_with_other_names_are_compared_on_labels_that_are_numbers(tmp_path):
    make(tmp_path, {"set/a.txt": CAT_LINE, "set/a.jpg": IMAGE})
    make(
        tmp_path,
        {"1.jsonl": record("a.jpg", (0.9, *CAT)), "2.jsonl": record("a.jpg", (0.9, "lion", *FAR))},
    )
    both = (word for n in "12" for word in ("--predictions", tmp_path / f"{n}.jsonl"))
    row = run("eval", tmp_path / "set", *both, "--format", "table").stdout.splitlines()[1]
    assert row.split()[:4] == ["cat", "1.0000", "0.0000", "-1.0000"]


def test_an_unreadable_image_costs_only_its_own_picture(tmp_path):
    make(
        tmp_path,
        {f"set/{name}": xml(CAT) for name in ("a.xml", "b.xml")}
        | {"set/a.jpg": b"", "set/b.jpg": IMAGE},
    )
    make(tmp_path, {"p.jsonl": record("a.jpg") + record("b.jpg")})
    done = run(
        "eval", tmp_path / "set", "--predictions", tmp_path / "p.jsonl", "--draw", tmp_path / "o"
    )
    assert (done.exit_code, [path.name[-5:] for path in (tmp_path / "o").iterdir()]) == (
        1,
        ["b.jpg"],
    )


def test_a_csv_that_pandas_has_saved_again_scores_the_same(tmp_path):
    make(tmp_path / "set", {"a.jpg": IMAGE, "a.xml": xml(CAT)})
    rows = (
        "path,width,height,class_id,name,score,x1,y1,x2,y2",
        "a.jpg,200.0,100.0,0.0,cat,0.9,20,10,120,60",
    )
    make(tmp_path, {"p.csv": "\n".join(rows)})
    assert (
        json.loads(run("eval", tmp_path / "set", "--predictions", tmp_path / "p.csv").stdout)["map"]
        == 1
    )
