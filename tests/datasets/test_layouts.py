"""Finding labels, images, classes and splits in the layouts of real tools."""

import warnings

import pytest
from labelsets import CAT, CAT_LINE, DOG, DOG_LINE, IMAGE, boxes_of, coco, make, xml

from yolocli import YoloError, YoloWarning, read_dataset

NAMES = "cat\ndog\n"
YAML = "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', 'dog']\n"
A_TRAIN_B_VALID = {"train": ["a"], "valid": ["b"]}

LAYOUTS = {
    "yolo-mark": (
        {
            "data/img/a.jpg": IMAGE,
            "data/img/a.txt": CAT_LINE,
            "data/img/b.jpg": IMAGE,
            "data/img/b.txt": DOG_LINE,
            "data/obj.names": NAMES,
            "data/coco.names": "person\n",
            "data/train.txt": "data/img/a.jpg\ndata/img/b.jpg\n",
            "data/obj.data": "train = data/train.txt\nvalid = data/train.txt\n"
            "names = data/obj.names",
        },
        {"train": ["a", "b"]},
    ),
    "labelimg-darknet": (
        {
            "a.jpg": IMAGE,
            "a.txt": CAT_LINE,
            "b.PNG": IMAGE,
            "b.TXT": DOG_LINE,
            "classes.txt": NAMES,
            "README.txt": "1 2 3 4 5",
        },
        {},
    ),
    "labelimg-chosen-folder": (
        {
            "my shots/a.jpg": IMAGE,
            "my shots/b.jpg": IMAGE,
            "saved/a.xml": xml(CAT),
            "saved/b.xml": xml(DOG),
        },
        {},
    ),
    "devkit": (
        {
            **{f"VOCdevkit/VOC2007/JPEGImages/{stem}.jpg": IMAGE for stem in "ab"},
            "VOCdevkit/VOC2007/SegmentationClass/a.png": (8, 8),
            "VOCdevkit/VOC2007/Annotations/a.xml": xml(CAT),
            "VOCdevkit/VOC2007/Annotations/b.xml": xml(DOG),
            **{
                f"VOCdevkit/VOC2007/ImageSets/{name}.txt": text
                for name, text in {
                    "Main/train": "a\n",
                    "Main/val": "b\n",
                    "Main/trainval": "a\nb\n",
                    "Main/cat_train": "a  1\nb -1\n",
                    "Layout/test": "a 1\n",
                }.items()
            },
        },
        {"train": ["a"], "val": ["b"]},
    ),
    "darkflow-in-other-case": (
        {
            "IMAGES/A.JPG": IMAGE,
            "IMAGES/b.jpeg": IMAGE,
            "annotations/a.xml": xml(CAT),
            "annotations/b.jpeg.xml": xml(DOG),
            "labels.txt": "cat\ndog\n----\nold\n",
        },
        {},
    ),
    "bbox-a-folder-for-each-class": (
        {
            "Images/001/a.JPEG": IMAGE,
            "Images/002/b.JPEG": IMAGE,
            "Labels/001/a.txt": "1\n20 10 120 60\n",
            "Labels/002/b.txt": "1\r\n100 40 180 90\r\n",
            "obj.names": NAMES,
        },
        {},
    ),
    "cvat": (
        {
            "obj_train_data/a.jpg": IMAGE,
            "obj_train_data/a.txt": CAT_LINE,
            "obj.names": NAMES,
            "obj_valid_data/b.jpg": IMAGE,
            "obj_valid_data/b.txt": DOG_LINE,
            "train.txt": "data/obj_train_data/a.jpg",
            "valid.txt": "data\\obj_valid_data\\b.jpg",
            "obj.data": "train = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names",
        },
        A_TRAIN_B_VALID,
    ),
    "roboflow-darknet": (
        {
            "train/a.jpg": IMAGE,
            "train/a.txt": CAT_LINE.strip(),
            "train/_darknet.labels": NAMES,
            "valid/b.jpg": IMAGE,
            "valid/b.txt": DOG_LINE.strip(),
            "valid/_darknet.labels": NAMES,
            "__MACOSX/train/._a.txt": b"\0\5",
            "train/._a.txt": b"\0\5",
        },
        A_TRAIN_B_VALID,
    ),
    "roboflow-yolov8": (
        {
            "train/images/a.jpg": IMAGE,
            "train/labels/a.txt": CAT_LINE,
            "valid/images/b.jpg": IMAGE,
            "valid/labels/b.txt": DOG_LINE,
            "data.yaml": YAML,
        },
        {"train": ["a"], "val": ["b"]},
    ),
    "roboflow-coco": (
        {
            "train/a.jpg": IMAGE,
            "train/_annotations.coco.json": coco({"a.jpg": [CAT]}),
            "valid/b.jpg": IMAGE,
            "valid/_annotations.coco.json": coco({"b.jpg": [DOG]}),
        },
        A_TRAIN_B_VALID,
    ),
    "ultralytics": (
        {
            "images/train/a.jpg": IMAGE,
            "labels/train/a.txt": CAT_LINE,
            "runs/plot.png": (9, 9),
            "images/val/b.jpg": IMAGE,
            "labels/val/b.txt": DOG_LINE,
            "runs/args.yaml": "{[}",
            "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: images/val\ntest:\n"
            "names:\n  1: dog\n  0: cat",
        },
        {"train": ["a"], "val": ["b"]},
    ),
    "coco": (
        {
            "train2017/a.jpg": IMAGE,
            "annotations/instances_train2017.json": coco({"a.jpg": [CAT]}),
            "val2017/b.jpg": IMAGE,
            "annotations/instances_val2017.json": coco({"b.jpg": [DOG]}),
            "annotations/person_keypoints_val2017.json": coco({"b.jpg": [CAT]}),
        },
        {"train2017": ["a"], "val2017": ["b"]},
    ),
}


def by_stem(dataset):
    return {name.rpartition("/")[2].lower(): boxes for name, boxes in boxes_of(dataset).items()}


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(name, relative, tmp_path, monkeypatch):
    files, splits = LAYOUTS[name]
    monkeypatch.chdir(make(tmp_path, files))
    dataset = read_dataset("." if relative else tmp_path)
    assert (by_stem(dataset), dataset.names) == ({"a": [CAT], "b": [DOG]}, ["cat", "dog"])
    assert all(image.path for image in dataset.images)
    assert {key: [i.name[-1] for i in images] for key, images in dataset.splits.items()} == splits


@pytest.mark.parametrize(
    ("name", "entry", "split", "stems"),
    [
        ("yolo-mark", "data/obj.data", None, "ab"),
        ("yolo-mark", "data/train.txt", None, "ab"),
        ("cvat", "obj.data", "val", "b"),
        ("cvat", "valid.txt", None, "b"),
        ("devkit", ".", "valid", "b"),
        ("devkit", ".", "trainval", "ab"),
        ("devkit", "VOCdevkit/VOC2007/Annotations", None, "ab"),
        ("roboflow-yolov8", "data.yaml", None, "ab"),
        ("roboflow-yolov8", "valid/labels", None, "b"),
        ("roboflow-yolov8", "valid/images", None, "b"),
        ("roboflow-yolov8", "valid/labels/b.txt", None, "b"),
        ("ultralytics", "pets.yaml", "train", "a"),
        ("ultralytics", "labels/val", None, "b"),
        ("coco", "annotations/instances_val2017.json", None, "b"),
        ("coco", ".", "val", "b"),
    ],
)
def test_other_ways_in(name, entry, split, stems, tmp_path):
    dataset = read_dataset(make(tmp_path, LAYOUTS[name][0]) / entry, split=split)
    assert by_stem(dataset) == {stem: [{"a": CAT, "b": DOG}[stem]] for stem in stems}
    assert all(image.path for image in dataset.images)


@pytest.mark.parametrize("kind", ["darknet", "coco"])
def test_one_stem_in_two_splits_stays_apart(kind, tmp_path):
    files = {"images/train/1.jpg": IMAGE, "images/val/1.jpg": IMAGE, "x.names": NAMES}
    if kind == "darknet":
        files |= {"labels/train/1.txt": CAT_LINE, "labels/val/1.txt": DOG_LINE}
    else:
        files |= {
            "annotations/train.json": coco({"1.jpg": [CAT]}),
            "annotations/val.json": coco({"1.jpg": [DOG]}),
        }
    assert boxes_of(read_dataset(make(tmp_path, files))) == {"train/1": [CAT], "val/1": [DOG]}


def test_a_label_never_takes_another_splits_image(tmp_path):
    make(tmp_path, {"labels/train/1.txt": CAT_LINE, "images/val/1.jpg": IMAGE, "x.names": NAMES})
    with pytest.warns(YoloWarning) as caught:
        dataset = read_dataset(tmp_path)
    assert [image.path for image in dataset.images if image.labels] == [None]
    assert "image was not found" in str(caught[0].message)


def test_images_are_found_by_the_stated_name_or_the_first_dot_when_the_stem_fails(tmp_path):
    make(tmp_path, {"v/label1.xml": xml(CAT, filename="C:\\old\\shot.jpg"), "v/shot.jpg": IMAGE})
    make(
        tmp_path, {"b/Labels/001/a.txt": "1\n20 10 120 60 big cat", "b/Images/001/a.b.JPEG": IMAGE}
    )
    assert boxes_of(read_dataset(tmp_path / "v")) == {"shot": [CAT]}
    assert boxes_of(read_dataset(tmp_path / "b")) == {"a.b": [("big cat", *CAT[1:])]}


def test_images_elsewhere(tmp_path):
    make(tmp_path, {"one/a.txt": CAT_LINE, "one/x.names": NAMES, "far/away/a.jpg": IMAGE})
    assert boxes_of(read_dataset(tmp_path / "one", images=tmp_path / "far")) == {"a": [CAT]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": IMAGE}, "found no .* labels"),
        ({"a.xml": xml(CAT), "a.txt": CAT_LINE}, "Choose one with --from"),
        ({"a.txt": CAT_LINE, "a.jpg": IMAGE, "a.png": IMAGE}, "could be its image"),
        (
            {"images/a.jpg": IMAGE, "images/a.txt": CAT_LINE, "labels/a.txt": DOG_LINE},
            "both labels for a",
        ),
        (
            {
                "x/a.txt": CAT_LINE,
                "x/classes.txt": NAMES,
                "y/b.txt": CAT_LINE,
                "y/classes.txt": "dog\ncat",
            },
            "disagrees with",
        ),
        ({"a.txt": CAT_LINE, "classes.txt": "café".encode("cp1252")}, r"classes\.txt:1: .*UTF-8"),
    ],
)
def test_what_cannot_be_settled_is_refused(files, message, tmp_path):
    with pytest.raises(YoloError, match=message):
        read_dataset(make(tmp_path, files))


def test_class_order_is_the_lists_or_sorted(tmp_path):
    make(
        tmp_path,
        {"set/a.xml": xml(DOG, CAT), "order.txt": "bird\n\ndog\ncat\n\n", "short.txt": "dog"},
    )
    assert read_dataset(tmp_path / "set").names == ["cat", "dog"]
    assert read_dataset(tmp_path / "set", names=tmp_path / "order.txt").names == [
        "bird",
        "1",
        "dog",
        "cat",
    ]
    with pytest.warns(YoloWarning, match="missing from the class list.*cat"):
        assert read_dataset(tmp_path / "set", names=tmp_path / "short.txt").names == ["dog", "cat"]


def test_yaml_names_stay_text(tmp_path):
    make(tmp_path, {"a.txt": CAT_LINE, "data.yaml": "\ufeffnames: [no, 010, null]\r\n"})
    assert read_dataset(tmp_path).names == ["no", "010", "null"]


def quietly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", YoloWarning)
        return read_dataset(path)


def members(dataset):
    return {split: [image.name for image in images] for split, images in dataset.splits.items()}


def test_a_missing_image_is_not_replaced_by_a_namesake(tmp_path):
    files = {f"labels/{name}.txt": CAT_LINE for name in ("cam1/1", "cam1/2", "cam2/3")}
    files |= {f"images/{name}.jpg": IMAGE for name in ("cam1/1", "cam1/2", "cam3/3")}
    make(tmp_path, files | {"train.txt": "images/cam1/1.jpg", "val.txt": "images/cam2/2.jpg"})
    dataset = quietly(tmp_path)
    assert members(dataset) == {"train": ["cam1/1"]}
    assert {"listed", "no-image", "unsplit"} <= {finding.kind for finding in dataset.findings}


def test_new_lists_leave_the_other_splits_in_place(tmp_path):
    files = {
        f"{split}/{n}.xml": xml(CAT) for n, split in enumerate(("train", "train", "valid", "test"))
    }
    dataset = quietly(
        make(tmp_path, files | {"train.txt": "valid/2.jpg", "valid.txt": "train/0.jpg"})
    )
    assert members(dataset) == {"train": ["valid/2"], "valid": ["train/0"], "test": ["test/3"]}


def test_folders_named_for_both_split_and_role(tmp_path):
    files = {"train_images/1.jpg": IMAGE, "train_labels/1.xml": xml(CAT), "val_images/1.jpg": IMAGE}
    dataset = read_dataset(make(tmp_path, files | {"val_labels/1.xml": xml(DOG)}))
    assert boxes_of(dataset) == {"train/1": [CAT], "val/1": [DOG]}


def test_no_coco_file_or_image_is_passed_over(tmp_path):
    files = {"train.json": coco({"a.jpg": [CAT]}), "val.json": coco({"b.jpg": [DOG]})}
    files |= {
        "trainval.json": coco({"a.jpg": [CAT], "c.jpg": []}),
        "stuffed.json": coco({"d.jpg": []}),
    }
    assert sorted(by_stem(quietly(make(tmp_path, files)))) == list("abcd")
    with pytest.raises(YoloError, match="not valid JSON"):
        read_dataset(make(tmp_path, {"test/_annotations.coco.json": ""}))


def test_a_class_list_nearer_the_labels_is_not_overruled_by_a_yaml(tmp_path):
    make(
        tmp_path,
        {
            "data.yaml": "names: [cat, dog]",
            "train/a.txt": CAT_LINE,
            "train/_darknet.labels": "dog\ncat",
        },
    )
    with pytest.raises(YoloError, match="disagrees"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("entry", ["", "obj.data"])
def test_labels_that_were_copied_beside_their_images_count_once(entry, tmp_path):
    lists = {"obj.data": "train = train.txt\nnames = obj.names", "train.txt": "images/a.jpg"}
    files = {"images/a.jpg": IMAGE, "images/a.txt": CAT_LINE, "obj.names": "cat\ndog"} | lists
    make(tmp_path, files | {"labels/a.txt": f"\r\n{CAT_LINE}"})
    dataset = read_dataset(tmp_path / entry)
    assert [len(image.labels) for image in dataset.splits["train"]] == [1]
    assert {str(tmp_path / "images/a.txt"), str(tmp_path / "labels/a.txt")} <= set(dataset.files)
    make(tmp_path, {"labels/a.txt": DOG_LINE})
    with pytest.raises(YoloError, match="one of them"):
        read_dataset(tmp_path / entry)


def test_a_list_that_a_data_file_names_too_is_reported_on_once(tmp_path):
    files = {f"{name}.jpg": IMAGE for name in "abc"} | {f"{name}.txt": CAT_LINE for name in "abc"}
    lists = {"train.txt": "a.jpg\ngone.jpg", "test.txt": "b.jpg", "obj.names": "cat"}
    make(tmp_path, files | lists | {"obj.data": "train = train.txt\nnames = obj.names"})
    with pytest.warns(YoloWarning) as said:
        read_dataset(tmp_path)
    assert any("Listed images that were not found (1)" in str(each.message) for each in said)
