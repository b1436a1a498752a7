import json
import re

import numpy as np
import pytest
from labelsets import make, run, voc_boxes, xml
from oracle.cases import HEAD_CASES
from PIL import Image

from yolocli.datasets.tools.anchor_search import mean_iou, search_anchors
from yolocli.network.graph import read_network

SIDES = [(10, 10), (20, 40), (100, 20), (150, 75)]


@pytest.fixture
def boxes(tmp_path):
    """Four sizes of box, in images of 200 x 100."""
    return make(
        tmp_path / "set",
        {f"{n}.xml": xml(*[(f"c{n % 2}", 0, 0, w, h)] * 3) for n, (w, h) in enumerate(SIDES)},
    )


def anchors(*arguments):
    done = run("anchors", *arguments)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_mean_iou_by_arithmetic():
    assert mean_iou(np.array([[2, 2], [9, 1]]), np.array([[4, 2], [3, 1]])) == pytest.approx(
        (1 / 2 + 2 / 5) / 2
    )


@pytest.mark.parametrize(("resize", "scale"), [("stretch", (2, 4)), ("letterbox", (2, 2))])
def test_as_many_anchors_as_sizes_are_those_sizes(boxes, resize, scale):
    result = anchors(boxes, "--count", 4, "--size", 400, "--resize", resize)
    assert (result["anchors"], result["mean_iou"]) == (np.multiply(SIDES, scale).tolist(), 1)


def test_many_noisy_boxes_give_back_their_centres():
    centres = np.array([[12, 30], [90, 40], [200, 300]])
    sizes = np.repeat(centres, 20_000, axis=0) * np.exp(
        np.random.default_rng(0).normal(0, 0.2, (60_000, 2))
    )
    np.testing.assert_allclose(search_anchors(sizes, 3).sizes, centres, rtol=0.03)


def test_voc_sample_beats_darknets_method_on_every_run(shared):
    result = anchors(shared / "voc-sample")
    assert result == anchors(shared / "voc-sample")
    ious = []
    for name, found in voc_boxes(shared / "voc-sample/Annotations").items():
        width, height = Image.open(shared / f"voc-sample/JPEGImages/{name}.jpg").size
        for _, x1, y1, x2, y2 in found:
            w, h = (x2 - x1) / width * 416, (y2 - y1) / height * 416
            ious.append(
                max(
                    (i := min(w, a) * min(h, b)) / (w * h + a * b - i) for a, b in result["anchors"]
                )
            )
    assert len(ious) == result["boxes"] == 775
    assert np.mean(ious) == pytest.approx(result["mean_iou"], abs=1e-6)
    assert np.mean(ious) >= 0.694


def test_empty_boxes_are_counted_and_too_few_sizes_is_an_error(boxes):
    make(boxes, {"flat.xml": xml(("c0", 5, 5, 5, 50))})
    assert anchors(boxes, "--count", 3)["empty_boxes"] == 1
    done = run("anchors", boxes)
    assert (done.exit_code, "the dataset has 4" in done.stderr) == (1, True)


def test_the_cfg_copy_keeps_every_line_that_need_not_change(boxes, model, tmp_path):
    model.write_text(model.read_text().replace("mask=1,3", "mask=2,3"))
    text = "\ufeff" + model.read_text().replace("classes=3", "classes = 3 # mine").replace(
        "\n", "\r\n"
    )
    model.write_bytes(text.encode())
    result = anchors(
        boxes, "-m", model, "-o", tmp_path / "new.cfg", "--plot", tmp_path / "plot.png"
    )
    assert result["mean_iou"] > result["present_mean_iou"]
    new = ", ".join(f"{w},{h}" for w, h in result["anchors"])
    expected = text.replace("5,7,9,6,12,14,20,17", new).replace("classes = 3", "classes = 2")
    expected = expected.replace("filters=16\r\nsize=3\r\npad", "filters=14\r\nsize=3\r\npad")
    written = (tmp_path / "new.cfg").read_bytes().decode().split("\r\n")
    kept = expected.replace("batch=1\r", "batch=64\r").split("\r\n")
    assert [line for line in written if line in kept] == kept
    assert {"max_batches=6000", "jitter=0.3"} <= {*written}
    assert Image.open(tmp_path / "plot.png").width > 500
    assert "also an input" in run("anchors", boxes, "-m", model, "-o", model, "--force").stderr


def test_another_count_gives_the_finest_grid_the_smallest_anchors(boxes, tmp_path):
    assert anchors(boxes, "-m", "yolov3-tiny", "--count", 4, "-o", tmp_path / "new.cfg")[
        "masks"
    ] == [[2, 3], [0, 1]]
    assert [head.mask for head, _ in read_network(tmp_path / "new.cfg").heads] == [(2, 3), (0, 1)]


def test_region_anchors_are_in_cells(tmp_path):
    network, _ = HEAD_CASES["region"].write(tmp_path)  # Its grid is 8 x 6.
    make(tmp_path / "set", {"a.xml": xml(("c", 0, 0, 50, 25), ("c", 0, 0, 200, 50))})
    result = anchors(tmp_path / "set", "-m", network.path)
    assert (result["anchors"], result["units"]) == ([[2, 1.5], [8, 3]], "cells")


@pytest.mark.parametrize("held_out", ["test", "valid"])
def test_held_out_images_move_no_anchor(held_out, tmp_path):
    make(
        tmp_path,
        {"train/a.xml": xml(("c", 0, 0, 20, 40)), f"{held_out}/b.xml": xml(("c", 0, 0, 99, 9))},
    )
    result = anchors(tmp_path, "--count", 1, "--size", "200x100")
    assert (result["anchors"], result["boxes"], result["split"]) == ([[20, 40]], 1, "train")
    assert anchors(tmp_path, "--count", 1, "--split", "all")["boxes"] == 2


@pytest.mark.parametrize(
    ("mask", "expected"),
    [("1,3", [[0, 1], [2, 3]]), ("3", [[0, 1], [2]]), ("1,2,3", [[0, 1], [1, 2, 3]])],
)
def test_every_fitted_anchor_is_in_a_mask(mask, expected, boxes, model, tmp_path):
    before, _, last = model.read_text().replace("mask=1,3", f"mask={mask}").rpartition("filters=16")
    model.write_text(f"{before}filters={8 * len(expected[1])}{last}")
    result = anchors(boxes, "-m", model, "-o", tmp_path / "new.cfg")
    assert (result["masks"], len(result["anchors"])) == (expected, expected[1][-1] + 1)
    assert [list(head.mask) for head, _ in read_network(tmp_path / "new.cfg").heads] == expected


@pytest.mark.parametrize(
    ("keys", "classes", "expected"),
    [
        ("", 2, (64, 16, 6000, "4800,5400", 0.001)),
        (
            "batch=64 subdivisions=1 max_batches=2000200 learning_rate=0.00261 policy=sgdr",
            5,
            (64, 16, 10000, "8000,9000", 0.00261),
        ),
        (
            "batch=32 subdivisions=8 max_batches=900 steps=1,2,3 learning_rate=0.5",
            4,
            (32, 8, 8000, "6400,7200", 0.5),
        ),
        (
            "batch=32 subdivisions=8 max_batches=900 steps=700 learning_rate=0.5",
            3,
            (32, 8, 900, "700", 0.5),
        ),
    ],
)
def test_the_written_cfg_has_a_schedule_for_the_dataset(keys, classes, expected, model, tmp_path):
    model.write_text(model.read_text().replace("batch=1", keys.replace(" ", "\n"), 1))
    lines = "".join(f"0 0.5 0.5 0.{n} 0.{n}\n" for n in range(1, 10))
    make(tmp_path / "set", {"a.txt": lines, "x.names": "\n".join("abcde"[:classes])})
    assert run("anchors", tmp_path / "set", "-m", model, "-o", tmp_path / "new.cfg").exit_code == 0
    text = (tmp_path / "new.cfg").read_text()
    names = "batch", "subdivisions", "max_batches", "steps", "learning_rate"
    assert [re.findall(f"^{name}=(.*)", text, re.M) for name in names] == [
        [str(v)] for v in expected
    ]
    assert "ignore_thresh=0.7" in text and "sgdr" not in text
