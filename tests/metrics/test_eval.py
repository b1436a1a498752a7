"""Each protocol against arithmetic or its reference, and each way of giving detections."""

import json
import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from labelsets import CAT, CAT_LINE, DOG, DOG_LINE, IMAGE, coco, make, run, xml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scoring import FAR, evaluate, record, score


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        # Of 3 cats: hit, false, (difficult), hit, a repeat. Precision is 1 to a recall of 1/3, and
        # 2/3 to a recall of 2/3. To Darknet the difficult one is false too, which makes that 2/4.
        ("voc", (1 + 2 / 3) / 3),
        ("voc07", (4 * 1 + 3 * 2 / 3) / 11),
        ("darknet", (1 + 2 / 4) / 3),
    ],
)
def test_by_arithmetic(protocol, expected, tmp_path):
    files = {f"{stem}.xml": xml(CAT) for stem in "abc"} | {
        "d.xml": xml(CAT, extra="<difficult>1</difficult>")
    }
    found = record("a.jpg", (0.9, *CAT), (0.8, "cat", *FAR), (0.2, *CAT)) + record(
        "d.jpg", (0.7, *CAT)
    )
    result = score(
        tmp_path,
        files,
        found + record("b.jpg", (0.6, *CAT)) + record("c.jpg"),
        "--protocol",
        protocol,
    )
    assert (result["protocol"], result["map"]) == (protocol, pytest.approx(expected))
    best = result["best_f1"]
    assert (best["threshold"], best["tp"], best["fp"], best["fn"]) == (
        0.4,
        2,
        1 + (protocol == "darknet"),
        1,
    )


@pytest.mark.parametrize(
    ("protocol", "right", "ap"),
    [("darknet", 5, 0), ("darknet", 5.1, 1), ("voc", 4.5, 1), ("voc", 4.4, 0)],
)
def test_the_edge_of_a_hit(protocol, right, ap, tmp_path):
    """Darknet needs more than 5/10. The devkit adds a pixel, and takes 5.5/11."""
    found = record("a.jpg", (0.9, "cat", 0, 0, right, 10))
    assert (
        score(tmp_path, {"a.xml": xml(("cat", 0, 0, 10, 10))}, found, "--protocol", protocol)["map"]
        == ap
    )


@pytest.mark.parametrize(("protocol", "expected"), [("voc07", 1), ("coco", 1), ("darknet", 0.5)])
def test_only_darknet_counts_a_class_with_no_labels(protocol, expected, tmp_path):
    files = {"a.xml": xml(CAT), "x.names": "cat\ndog"}
    assert score(tmp_path, files, record("a.jpg", (0.9, *CAT)), "--protocol", protocol)[
        "map"
    ] == pytest.approx(expected)


def devkit_ap(labels, found):
    """One class, slowly. Labels are (image, difficult, box), detections (score, image, box)."""
    taken, outcomes = set(), []
    for _, image, a in sorted(found, key=lambda row: -row[0]):
        best, which = -1, None
        for index, (other, _, b) in enumerate(labels):
            w, h = min(a[2], b[2]) - max(a[0], b[0]) + 1, min(a[3], b[3]) - max(a[1], b[1]) + 1
            if other == image and w > 0 and h > 0:
                union = sum((c[2] - c[0] + 1) * (c[3] - c[1] + 1) for c in (a, b)) - w * h
                if w * h / union > best:
                    best, which = w * h / union, index
        if best < 0.5 or not labels[which][1]:
            outcomes.append(best >= 0.5 and which not in taken)
            taken |= {which} if best >= 0.5 else set()
    wanted = sum(not difficult for _, difficult, _ in labels)
    points = [
        (sum(outcomes[:n]) / wanted, sum(outcomes[:n]) / n) for n in range(1, len(outcomes) + 1)
    ]
    return sum(max((p for r, p in points if r >= step / 10), default=0) for step in range(11)) / 11


@settings(max_examples=40)
@given(st.integers(0, 10_000))
def test_voc07_equals_a_plain_implementation(tmp_path_factory, seed):
    random = np.random.default_rng(seed)

    def box():
        corner = random.integers(0, 12, 2)
        return [*corner.tolist(), *(corner + random.integers(8, 20, 2)).tolist()]

    labels = {
        name: [
            (n % 4, n > 0 and random.random() < 0.3, box()) for n in range(random.integers(4, 14))
        ]
        for name in "ab"
    }
    found = {
        name: [(random.random(), n % 4, box()) for n in range(random.integers(1, 40))]
        for name in "ab"
    }
    files, lines = {}, ""
    for image in range(4):
        objects = [
            xml((name, *b), extra=f"<difficult>{d:d}</difficult>")
            .split("\n")[1]
            .removesuffix("</annotation>")
            for name in "ab"
            for n, d, b in labels[name]
            if n == image
        ]
        files[f"{image}.xml"] = xml().replace("</annotation>", "".join(objects) + "</annotation>")
        lines += record(
            f"{image}.jpg",
            *((s, name, *b) for name in "ab" for s, n, b in found[name] if n == image),
        )
    result = score(tmp_path_factory.mktemp("voc"), files, lines)
    assert [entry["ap"] for entry in result["classes"]] == pytest.approx(
        [devkit_ap(labels[n], found[n]) for n in "ab"], abs=1e-12
    )


def test_darknet_protocol_gives_darknets_map(shared):
    result = evaluate(
        shared / "voc-sample", "-m", shared / "models/yolo-fastest-voc.cfg", "--protocol", "darknet"
    )
    assert 100 * result["map"] == pytest.approx(65.92, abs=0.3)
    assert result["best_f1"]["labels"] == 630


@pytest.mark.slow
def test_coco_equals_pycocotools(shared, tmp_path):
    root, cfg = shared / "coco-sample", shared / "models/yolo-fastest-1.1-xl-coco.cfg"
    truth = COCO(root / "annotations/instances_val2017.json")
    run("detect", root, "-m", cfg, "--threshold", 0.001, "-o", tmp_path / "p.jsonl")
    results = [
        {
            "image_id": int(line["path"][-16:-4]),
            "category_id": sorted(truth.cats)[found["class_id"]],
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": found["score"],
        }
        for line in map(json.loads, (tmp_path / "p.jsonl").read_text().splitlines())
        for found in line["detections"]
        for x1, y1, x2, y2 in [found["box"]]
    ]
    (tmp_path / "p.json").write_text(json.dumps(results))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reference = COCOeval(truth, truth.loadRes(results), "bbox")
        reference.evaluate(), reference.accumulate(), reference.summarize()
    for name in ("p.jsonl", "p.json"):
        result = evaluate(root, "--predictions", tmp_path / name)
        assert [result["map"], *result["coco"].values()] == pytest.approx(
            [reference.stats[0], *reference.stats], abs=1e-6
        )
    assert evaluate(root, "-m", cfg)["map"] == pytest.approx(reference.stats[0], abs=1e-3)


DARKNET_JSON = (
    '[\n{\n "frame_id":1, \n "filename":"C:\\data\\test\\7.jpg", \n "objects": [ \n'
    '  {"class_id":0, "name":"cat", "relative_coordinates":{"center_x":0.35, "center_y":0.35, '
    '"width":0.5, "height":0.5}, "confidence":0.9}\n ] \n}\n]'
)


@pytest.mark.parametrize(
    "labels",
    [
        {"7.xml": xml(CAT, DOG)},
        {"7.txt": CAT_LINE + DOG_LINE},
        {"x.json": coco({"7.jpg": [CAT, DOG]})},
    ],
)
@pytest.mark.parametrize(
    "files",
    [
        {
            "p": "\ufeff"
            + record("/old/place/7.jpg", (0.9, "Cat", *CAT[1:])).replace("\n", "\r\n\r\n")
        },
        {"p": DARKNET_JSON},
        {"p/7.txt": CAT_LINE.strip() + " 0.9", "p/x.names": "cat"},
        {"p": json.dumps(coco({"7.jpg": [CAT]})).replace('"bbox"', '"score": 0.9, "bbox"')},
    ],
)
def test_every_kind_of_predictions_on_every_kind_of_labels(files, labels, tmp_path):
    make(tmp_path / "set", labels | {"7.jpg": IMAGE, "x.names": "cat\ndog"})
    result = evaluate(tmp_path / "set", "--predictions", make(tmp_path, files) / "p")
    assert [entry["ap"] for entry in result["classes"]] == pytest.approx([1, 0])
    assert (
        result["protocol"] == {"xml": "voc07", "txt": "voc", "son": "coco"}[next(iter(labels))[-3:]]
    )


def test_classes_match_across_spellings_and_the_rest_are_reported(tmp_path):
    ours = ("motorcycle", "airplane", "couch", "potted plant", "dining table", "tv", "zebra")
    theirs = ("motorbike", "aeroplane", "sofa", "pottedplant", "diningtable", "tvmonitor", "yeti")
    files = {"a.xml": xml(*((name, *CAT[1:]) for name in theirs))}
    found = record("a.jpg", *((0.9, name, *CAT[1:]) for name in ours)) + record("stray.jpg")
    result = score(tmp_path, files, found)
    assert (result["map"], result["unmatched"]) == (
        pytest.approx(6 / 7),
        {"model": ["zebra"], "dataset": ["yeti"]},
    )
    assert all(word in result["said"] for word in ("zebra", "yeti", "stray.jpg"))
    assert score(tmp_path, files, found, "--classes", "sofa,tvmonitor")["map"] == 1


def test_the_valid_split_is_scored_and_a_namesake_from_train_is_not(tmp_path):
    files = {"train/1.xml": xml(DOG), "valid/1.xml": xml(CAT)}
    found = record("x/train/1.jpg", (0.99, "cat", *FAR)) + record("x/valid/1.jpg", (0.9, *CAT))
    result = score(tmp_path, files, found)
    assert (result["split"], result["images"], result["map"]) == ("valid", 1, 1)
    assert score(tmp_path, files, found, "--split", "all")["images"] == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", record("a.jpg", (0.9, "0", *CAT[1:])), "no names to match"),
        ("p.jsonl", record("a.jpg", (0.9, "ufo", *CAT[1:])), "no class of the detections"),
        ("p.jsonl", record("b.jpg", (0.9, *CAT)), "none of its images"),
        ("p.jsonl", record("a.jpg", (0.9, *CAT)) * 2, "both for one image"),
        ("p.jsonl", record("a.jpg").replace("200", "400"), "is 400x100, but"),
        ("p.jsonl", record("a.jpg") + record("b.jpg")[:30], "p.jsonl:2: not valid JSON"),
        ("p.json", '[{"image_id": "a", "category_id": 1}]', "--names"),
        ("p/a.txt", CAT_LINE, "a.txt:1: this box has no score"),
    ],
)
def test_what_cannot_be_scored_is_an_error(name, content, message, tmp_path):
    make(tmp_path, {"set/a.xml": xml(CAT), name: content})
    done = run("eval", tmp_path / "set", "--predictions", tmp_path / name.split("/")[0])
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr


def test_a_model_scores_1_on_its_own_detections_and_needs_every_image(model, photos):
    run(
        "detect",
        photos,
        "-m",
        model,
        "--threshold",
        0.6,
        "--format",
        "coco",
        "-o",
        photos / "x.json",
    )
    assert evaluate(photos, "-m", model, "--protocol", "voc")["map"] == 1
    (photos / "b.jpg").write_bytes((photos / "b.jpg").read_bytes()[:-200])
    assert "b.jpg: cannot read" in run("eval", photos, "-m", model).stderr
    (photos / "b.jpg").unlink()
    assert "missing or damaged" in run("eval", photos, "-m", model).stderr


def test_min_map_plots_and_worst_images(tmp_path):
    files = {"a.xml": xml(CAT, DOG), "b.xml": xml(CAT), "c.xml": xml(CAT)} | {
        f"{stem}.jpg": IMAGE for stem in "abc"
    }
    found = (
        record("a.jpg", (0.5, *CAT), (0.9, "cat", *DOG[1:]))
        + record("b.jpg", (0.6, *CAT))
        + record("c.jpg")
    )
    score(
        tmp_path,
        files,
        found,
        "--plots",
        tmp_path / "out",
        "--draw",
        tmp_path / "worst",
        "--min-map",
        0.2,
    )
    assert (tmp_path / "out/confusion.csv").read_text().splitlines()[1:] == [
        "cat,2,1,0",
        "dog,0,0,0",
        "(nothing),1,0,0",
    ]
    assert all(Image.open(path).width > 400 for path in tmp_path.glob("out/*.png"))
    assert sorted(path.name for path in (tmp_path / "worst").iterdir()) == ["01-c.jpg", "02-a.jpg"]
    done = run(
        "eval",
        tmp_path / "set",
        "--predictions",
        tmp_path / "p.jsonl",
        "--min-map",
        0.3,
        "--format",
        "table",
    )
    assert (done.exit_code, "voc07" in done.stdout, "below --min-map" in done.stderr) == (
        1,
        True,
        True,
    )


def test_unnamed_darknet_labels_meet_the_detections_own_numbers(tmp_path):
    found = record("a.jpg", (0.9, *DOG)).replace('"class_id": 0', '"class_id": 1') + record(
        "b.jpg", (0.9, *CAT)
    )
    assert score(tmp_path, {"a.txt": DOG_LINE, "b.txt": CAT_LINE}, found)["map"] == 1


def test_digits_can_be_names(tmp_path):
    files = {"a.txt": DOG_LINE, "classes.txt": "0\n1"}
    assert score(tmp_path, files, record("a.jpg", (0.9, "1", *DOG[1:])), "--classes", 1)["map"] == 1


def test_category_ids_that_count_from_0_are_refused(tmp_path):
    result = {"image_id": 0, "category_id": 0, "bbox": [20, 10, 100, 50], "score": 1}
    make(tmp_path, {"set/x.json": coco({"a.jpg": [CAT]}), "p.json": [result]})
    assert (
        "category ids should be"
        in run("eval", tmp_path / "set", "--predictions", tmp_path / "p.json").stderr
    )


def test_the_best_threshold_is_never_under_the_one_that_was_applied(tmp_path):
    files = {"a.xml": xml(CAT), "b.xml": xml(CAT)}
    found = record("a.jpg", (0.9, *CAT), (0.4, "cat", *FAR)) + record("b.jpg", (0.7, *CAT))
    best = score(tmp_path, files, found, "--threshold", 0.8)["best_f1"]
    assert (best["threshold"], best["tp"], best["fp"]) == (0.89, 1, 0)
    assert score(tmp_path, files, found)["best_f1"]["threshold"] == 0.55


def test_a_models_best_threshold_gives_the_counts_beside_it(model, photos):
    run("detect", photos, "-m", model, "--threshold", 0.5, "--format", "voc", "-o", photos)
    best = evaluate(photos, "-m", model, "--threshold", 0.7)["best_f1"]
    found = run("detect", photos, "-m", model, "--threshold", best["threshold"]).stdout
    assert found.count('"score"') == best["tp"] + best["fp"] > 0


def test_detections_that_were_cut_short_say_so_beside_the_figure(tmp_path):
    files = {"a.xml": xml(CAT), "b.xml": xml(CAT)}
    found = record("a.jpg", (0.9, *CAT), (0.253, "cat", *FAR))
    assert score(tmp_path, files, found + record("b.jpg"))["cut_at"] == 0.25
    table = run(
        "eval", tmp_path / "set", "--predictions", tmp_path / "p.jsonl", "--format", "table"
    )
    assert re.search(r"mAP +0.5455, .*no score under 0.25.*--threshold 0.005", table.stdout)
    assert score(tmp_path, files, found + record("b.jpg", (0.006, "cat", *FAR)))["cut_at"] is None


def test_a_class_with_no_labels_does_not_lower_the_map_of_darknet_labels(tmp_path):
    files = {"a.txt": CAT_LINE, "x.names": "cat\ndog"}
    assert score(tmp_path, files, record("a.jpg", (0.9, *CAT)))["map"] == 1


def test_darknets_results_are_scored_without_the_images(tmp_path):
    """A pixel added to fractions of the image would make any two boxes overlap."""
    make(tmp_path, {"set/7.txt": "0 0.6 0.35 0.5 0.5", "set/x.names": "cat", "p": DARKNET_JSON})
    assert evaluate(tmp_path / "set", "--predictions", tmp_path / "p")["map"] == 0


@pytest.mark.parametrize("kept", [0.97, 0.01])
def test_an_image_that_is_cut_is_left_out_and_the_rest_are_scored(kept, model, photos):
    run("detect", photos, "-m", model, "--threshold", 0.7, "--format", "voc", "-o", photos)
    data = (photos / "b.jpg").read_bytes()
    (photos / "b.jpg").write_bytes(data[: int(len(data) * kept)])
    done = run("eval", photos, "-m", model)
    report = json.loads(done.stdout)
    assert (done.exit_code, report.pop("left_out")) == (1, [str(photos / "b.jpg")])
    assert "b.jpg: " in done.stderr and "left out of the score" in done.stderr
    for name in "b.jpg", "b.xml":
        (photos / name).unlink()
    assert report == json.loads(run("eval", photos, "-m", model).stdout)
