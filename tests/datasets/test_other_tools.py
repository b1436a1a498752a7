"""The formats of LabelMe, CVAT, Label Studio, TensorFlow, OIDv4 and Ultralytics."""

import csv
import json
import warnings

import pytest
import yaml
from globox import AnnotationSet
from labelsets import (
    CAT,
    CAT_BOX,
    CAT_CSV,
    CAT_REGION,
    CAT_SHAPE,
    DOG,
    IMAGE,
    boxes_of,
    coco,
    cvat,
    labelme,
    make,
    photographs,
    region,
    run,
    scene,
    task,
    xml,
)

import yolocli

NASTY = ["=1+1", "<b>&\"'", "../x", "Ünï, cöde; 猫"]
POLYGON = [[20, 30], [70, 10], [120, 60]]


def read(root, files, **options):
    with warnings.catch_warnings(action="ignore"):
        return yolocli.read_dataset(make(root, {"a.jpg": IMAGE} | files), **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", labelme(CAT_SHAPE)),
        (
            "a.json",
            labelme(("cat", "rectangle", [[120, 60], [20, 10]]), ("dog", "point", [[1, 1]])),
        ),
        ("a.json", labelme(("cat", None, POLYGON))),
        (
            "a.json",
            labelme(*(("cat", "polygon", p, {"group_id": 1}) for p in (POLYGON[:2], POLYGON[1:]))),
        ),
        ("a.json", {"imageData": "A" * 99_999} | labelme(CAT_SHAPE, image="..\\old\\a.jpg")),
        ("a.json", "\ufeff" + json.dumps(labelme(CAT_SHAPE), indent=2).replace("\n", "\r\n")),
        (
            "annotations/c.xml",
            cvat(CAT_BOX + '<tag label="dog"/><points label="dog" points="1,1"/>'),
        ),
        ("c.xml", cvat('<box label="cat" xtl="45" ytl="-15" xbr="95" ybr="85" rotation="90"/>')),
        ("c.xml", cvat('<polygon label="cat" points="20,30;70,10;120,60"/>')),
        ("c.xml", cvat('<ellipse label="cat" cx="70" cy="35" rx="25" ry="50" rotation="90"/>')),
        ("c.xml", cvat('<mask label="cat" left="20" top="10" width="100" height="50" rle="1"/>')),
        ("t.json", [task(CAT_REGION)]),
        ("t.json", task(CAT_REGION, image="/data/upload/3/0a1b2c3d-a.jpg")),
        ("t.json", [task(CAT_REGION, image="/data/local-files/?d=my%20set/a.jpg")]),
        ("t.json", [task(CAT_REGION, image="https://example.org/a.jpg?Expires=1")]),
        ("t.json", [task({"value": CAT_REGION["value"]})]),
        ("t.json", [task(region(x=60, y=10, width=25, height=100, rotation=90, labels=["cat"]))]),
        ("t.json", [task(region(points=[[10, 30], [35, 10], [60, 60]], polygonlabels=["cat"]))]),
        ("t.json", [task(region(x=35, y=35, radiusX=25, radiusY=25, ellipselabels=["cat"]))]),
        (
            "t.json",
            [
                task(
                    region(x=10, y=10, width=50, height=50) | {"id": "q"},
                    region(labels=["cat"]) | {"id": "q"},
                )
            ],
        ),
        (
            "t.json",
            [task(annotations=[{"result": [CAT_REGION]}, {"result": [], "was_cancelled": True}])],
        ),
        (
            "t.json",
            [
                task(CAT_REGION),
                task(image="b.jpg", annotations=[], predictions=[{"result": [CAT_REGION]}]),
            ],
        ),
        ("t.csv", CAT_CSV),
        ("t.CSV", "\ufeff\r\n" + CAT_CSV.upper().replace("A.JPG", "a.jpg").replace("CAT", "cat")),
        ("t.csv", CAT_CSV.replace(",", ";").replace(";20;", ";20,0;") + ";;;;;;;\n"),
        ("t.csv", ',xmin,xmax,ymin,ymax,label,image\n0,20,120,10,60,"cat",a.jpg\n'),
        ("Label/a.txt", "cat 20.0 10.0 120.0 60.0\r\n\r\n"),
    ],
)
def test_each_way_of_saying_one_box(name, content, tmp_path):
    assert boxes_of(read(tmp_path, {name: content})) == {"a": [CAT]}


def test_a_circle_and_names_that_hold_numbers(tmp_path):
    circle = read(tmp_path / "1", {"a.json": labelme(("cat", "circle", [[50, 50], [53, 54]]))})
    assert boxes_of(circle) == {"a": [("cat", 45, 45, 55, 55)]}
    found = read(tmp_path / "2", {"Label/a.txt": "Boeing 747 1 2 30 40\nTabby cat 0.5 1 2 30 40"})
    assert (found.names, found.images[0].labels[1].score) == (["Boeing 747", "Tabby cat"], 0.5)


def test_cvat_keeps_its_order_of_classes_and_its_tracks_become_frames(tmp_path):
    shapes = "".join(
        CAT_BOX.replace('label="cat"', f'frame="{n}" outside="{n // 9}"') for n in (7, 9)
    )
    text = cvat("").partition("<image")[0] + f'<track label="cat">{shapes}</track></annotations>'
    found = read(tmp_path, {"c.xml": text, "images/frame_000007.PNG": IMAGE})
    assert (found.names, boxes_of(found)) == (["dog", "cat"], {"frame_000007": [CAT]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", labelme(("cat", "rectangle", [[1, 2]])), "two points"),
        ("c.xml", cvat(CAT_BOX.replace("120", "x")), "c.xml:2: expected a number for xbr"),
        ("t.json", [task(region(x=1, y=1, width=5, height=5))], "no label"),
        ("t.csv", CAT_CSV + "a.jpg,200,100,cat,1\n", "t.csv:3: found 5 cells"),
        ("t.csv", CAT_CSV.encode("utf-16"), "not UTF-8"),
        ("t.csv", CAT_CSV.replace("20,10,120,60", "0.1,0.1,0.6,0.6"), "fractions"),
        ("a.txt", "Car 0.00 0 -1.5 20 10 120 60 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n", "KITTI"),
        ("a.txt", "gsd:0.1\n1 1 9 1 9 9 1 9 plane 0\n", "DOTA"),
        ("v.json", {"a": {"regions": [{"shape_attributes": {}}]}}, "VGG"),
        ("m.json", [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}], "CreateML"),
        ("m.json", [{"image": "a.jpg", "label": [CAT_REGION["value"]]}], "JSON-MIN"),
        ("train.tfrecord", b"\0", "TFRecord"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message, tmp_path):
    with pytest.raises(yolocli.YoloError, match=message):
        read(tmp_path, {name: content})


def test_an_export_beside_the_real_labels_is_passed_over(tmp_path):
    files = {"a.xml": xml(DOG), "data/train_labels.csv": CAT_CSV}
    assert boxes_of(read(tmp_path, files)) == {"a": [DOG]}
    chosen = read(tmp_path, files, format="tensorflow")
    assert (boxes_of(chosen), list(chosen.splits)) == ({"a": [CAT]}, ["train"])


@pytest.fixture
def source(tmp_path):
    boxes = [(name, 10 + n, 20, 90.5, 70 + n) for n, name in enumerate(NASTY)]
    categories = list(enumerate(NASTY, 1))
    files = {
        "train.json": coco({"a b.jpg": boxes}, categories),
        "val.json": coco({"sub/c.jpg": boxes[:1]}, categories),
    }
    return make(tmp_path / "set", files | {"a b.jpg": IMAGE, "sub/c.jpg": IMAGE})


@pytest.mark.parametrize("form", ["labelme", "cvat", "label-studio", "tensorflow", "ultralytics"])
def test_a_round_trip_keeps_boxes_classes_splits_and_images(form, source, tmp_path):
    assert run("convert", source, "--to", form, "-o", tmp_path / "out").exit_code == 0
    before, after = map(yolocli.read_dataset, (source, tmp_path / "out"))
    assert after.names == NASTY
    assert sorted(boxes_of(after).values()) == sorted(boxes_of(before).values())
    assert sorted((i.splits, i.name[-1], bool(i.path)) for i in after.images) == [
        (("train",), "b", True),
        (("val",), "c", True),
    ]


def test_outside_readers_agree(source, tmp_path):
    for form in "labelme", "cvat", "tensorflow", "ultralytics":
        yolocli.write_dataset(source, tmp_path / form, format=form)
    expected = [(name, (10 + n, 20, 90.5, 70 + n)) for n, name in enumerate(NASTY)]
    for theirs in (
        AnnotationSet.from_labelme(tmp_path / "labelme/images"),
        AnnotationSet.from_cvat(tmp_path / "cvat/annotations.xml"),
    ):
        assert [(box.label, box.ltrb) for box in theirs["a b.jpg"].boxes] == expected
    with open(tmp_path / "tensorflow/train_labels.csv", encoding="utf-8") as stream:
        assert next(csv.DictReader(stream)) == {
            "filename": "a b.jpg",
            "width": "200",
            "height": "100",
            "class": "'=1+1",
            "xmin": "10",
            "ymin": "20",
            "xmax": "90.5",
            "ymax": "70",
        }
    content = yaml.safe_load((tmp_path / "ultralytics/data.yaml").read_text("utf-8"))
    assert content == {
        "train": "images/train",
        "val": "images/val",
        "names": dict(enumerate(NASTY)),
    }
    assert (
        tmp_path / "ultralytics/labels/val/sub/c.txt"
    ).read_text() == "0 0.251250 0.450000 0.402500 0.500000\n"


def test_split_completes_a_data_yaml(tmp_path):
    source = photographs(tmp_path / "set", {f"p{n}": scene(n) for n in range(5)})
    assert (
        "yolocli split"
        in run("convert", source, "--to", "ultralytics", "-o", tmp_path / "u").stderr
    )
    yolocli.split_dataset(tmp_path / "u")
    assert yolocli.check_dataset(tmp_path / "u/data.yaml").splits == {"train": 4, "val": 1}


@pytest.mark.parametrize("form", ["labelme", "cvat", "label-studio", "csv"])
def test_detections_in_each_form_score_1_against_themselves(form, model, photos, tmp_path):
    detect, found = ("detect", photos, "-m", model, "--threshold", 0.5), tmp_path / "found"
    run(*detect, "--format", "coco", "-o", tmp_path / "truth.json")
    assert run(*detect, "--format", form, "-o", found).exit_code == 0
    done = run(
        "eval",
        tmp_path / "truth.json",
        "--images",
        photos,
        "--predictions",
        found,
        "--protocol",
        "voc",
    )
    assert json.loads(done.stdout)["map"] == pytest.approx(1), done.stderr


@pytest.mark.parametrize(
    ("form", "content"), [("cvat", cvat(CAT_BOX)), ("label-studio", [task()]), ("csv", CAT_CSV)]
)
def test_detections_replace_detections_but_never_labels(form, content, model, photos, tmp_path):
    detect = "detect", photos, "-m", model, "--format", form, "-o", tmp_path / "out", "--force"
    assert [run(*detect).exit_code for _ in range(2)] == [0, 0]
    make(tmp_path, {"out": content})
    assert "never replace labels" in run(*detect).stderr


def test_tools_own_lists_and_names_are_understood(tmp_path):
    pbtxt = "item { id: 2 name: 'cat' }\nitem {\n  name: \"zebra\"\n  id: 1\n}"
    assert read(tmp_path / "1", {"t.csv": CAT_CSV, "map.pbtxt": pbtxt}).names == ["zebra", "cat"]
    files = {"a.json": labelme(CAT_SHAPE), "labels.txt": "__ignore__\n_background_\ndog\ncat"}
    assert read(tmp_path / "2", files).names == ["dog", "cat"]
    files = {"t.json": [task(CAT_REGION, image="/data/upload/1/0a1b2c3e-my_pic_1.jpg")]}
    assert boxes_of(read(tmp_path / "3", files | {"my pic (1).jpg": IMAGE})) == {
        "my pic (1)": [CAT]
    }


def test_several_cvat_tasks_are_no_splits_and_a_default_subset_finds_its_images(tmp_path):
    files = {f"{day}/annotations.xml": cvat(CAT_BOX) for day in ("monday", "tuesday")}
    images = {"monday/images/default/a.jpg": IMAGE, "tuesday/images/a.jpg": IMAGE}
    found = yolocli.read_dataset(make(tmp_path, files | images))
    assert (found.splits, [bool(image.path) for image in found.images]) == ({}, [True, True])


def test_excels_separator_line_is_passed_over_and_a_title_is_named(tmp_path):
    plain = read(tmp_path / "a", {"a.csv": CAT_CSV})
    hinted = read(tmp_path / "b", {"a.csv": "sep=;\r\n" + CAT_CSV.replace(",", ";")})
    assert hinted.images[0].labels == plain.images[0].labels != []
    with pytest.raises(yolocli.YoloError, match="headings are not its first line"):
        read(tmp_path / "c", {"a.csv": "My labels\n" + CAT_CSV})
