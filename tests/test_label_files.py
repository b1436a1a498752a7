"""The contents of label files: as people save them, repaired, or refused."""

import json

import pytest
from labelsets import CAT, CAT_LINE, DOG, DOG_LINE, IMAGE, boxes_of, coco, make, xml

from yolocli import YoloError, YoloWarning, read_dataset

LINES = CAT_LINE + DOG_LINE
COUNTED = "2\n20 10 120 60 cat\n100 40 180 90 dog\n"
JSON = json.dumps(coco({"a.jpg": [CAT, DOG]}))


def read(tmp_path, name, content, image=IMAGE, **options):
    make(tmp_path, {name: content, "a.jpg": image, "obj.names": "cat\ndog\n"})
    return boxes_of(read_dataset(tmp_path, **options))["a"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            ("a.txt", text)
            for clean in (LINES, COUNTED)
            for text in (
                "\ufeff" + clean.replace("\n", "\r\n"),
                clean.replace("\n", "\r"),
                "\n" + clean.replace("\n", " \n\n").replace(" ", "  "),
                *(clean.replace(" ", separator) for separator in ("\t", ",", ", ", ";")),
                clean.replace(".", ","),
                clean.replace(".", ",").replace(" ", ";"),
            )
        ),
        ("a.txt", "0.0 3.5e-1 .35 0.5 0.5\n1.000e+00 0.7 0.65 0.4 0.5"),
        ("a.xml", "\ufeff" + xml(CAT, DOG).replace("><", ">\r\n<").replace("cat", " cat\n")),
        ("a.xml", '\n<?xml version="1.0"?>' + xml(CAT, DOG)),
        ("a.xml", xml(CAT, DOG).encode("utf-16")),
        ("a.xml", xml(CAT, DOG).replace("<annotation>", '<annotation xmlns="x">')),
        (
            "a.xml",
            xml(CAT, DOG).replace("object>", "Object>").replace("annotation>", "Annotation>"),
        ),
        ("a.xml", xml(CAT, DOG).replace("xmin>", "XMin>").replace("size>", "Size>")),
        ("a.xml", xml(("cat", "20,0", 10.0, 120, 60), DOG, size=(0, 0))),
        ("a.xml", xml(CAT, DOG, size=None, filename="gone")),
        ("a.json", "\ufeff" + JSON),
        (
            "a.json",
            JSON.replace('"image_id": 0', '"image_id": "0"').replace('"id": 3', '"id": "3"'),
        ),
        ("a.json", JSON.replace('"a.jpg"', '"C:\\\\data\\\\a.jpg"')),
    ],
)
def test_saved_forms_give_the_clean_result(name, content, tmp_path):
    assert read(tmp_path, name, content) == [CAT, DOG]


@pytest.mark.parametrize(
    ("name", "content", "message", "expected"),
    [
        ("a.xml", xml(("cat", 120, 60, 20, 10)), r"reversed.*a\.xml:2", [CAT]),
        ("a.xml", xml(("cat", -5, 10, 201, 60)), r"clipped.*a\.xml:2", [("cat", 0, 10, 200, 60)]),
        (
            "a.xml",
            xml(CAT, ("dog", 9, 9, 9, 20), ("dog", 300, 0, 320, 9)),
            r"no area.*\(2\)",
            [CAT],
        ),
        ("a.xml", xml(CAT, size=(100, 200)), "says 100x200, and the image is 200x100", [CAT]),
        ("a.xml", xml(("cat", 40, 20, 240, 120), size=(400, 200)), "scaled", [CAT]),
        (
            "a.xml",
            xml(CAT, extra="<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"),
            "<part>",
            [CAT],
        ),
        ("a.txt", "0 0.35 0.35 0.5 0.5 0.9", "score in last place", [CAT]),
        ("a.txt", "0 0.95 0.35 0.35 0.5 0.5", "score in second place", [CAT]),
        ("a.txt", "0 0.1 0.1 0.6 0.1 0.6 0.6 0.1 0.6", "Polygons", [CAT]),
        ("a.txt", "0 0.35 0.35 0.5 0.5 0.2 0.2 2 0 0 0", "keypoints", [CAT]),
    ],
)
def test_repairs_are_made_and_reported(name, content, message, expected, tmp_path):
    with pytest.warns(YoloWarning, match=message):
        assert read(tmp_path, name, content) == expected


def test_an_option_settles_the_score_column_and_data_yaml_the_keypoints(tmp_path):
    with pytest.warns(YoloWarning, match="second place"):
        assert read(tmp_path / "s", "a.txt", "0 0.4 0.35 0.35 0.5 0.5", score_column="second") == [
            CAT
        ]
    make(tmp_path / "k", {"data.yaml": "kpt_shape: [1, 2]\nnames: [cat, dog]"})
    with pytest.warns(YoloWarning, match="keypoints"):
        assert read(tmp_path / "k", "a.txt", "0 0.35 0.35 0.5 0.5 0.2 0.2") == [CAT]


def test_rounding_overshoot_is_no_fault(tmp_path):
    assert read(tmp_path, "a.txt", "0 0.500001 0.5 1.0 1.0") == [("cat", 0, 0, 200, 100)]


def test_exif_gives_the_displayed_size_and_says_so(tmp_path):
    with pytest.warns(YoloWarning, match="taken as upright"):
        assert read(tmp_path, "a.txt", CAT_LINE, image=(100, 200, 6)) == [CAT]


@pytest.mark.parametrize(
    ("orientation", "expected"),
    [
        (5, (10, 20, 60, 120)),
        (6, (40, 20, 90, 120)),
        (7, (40, 80, 90, 180)),
        (8, (10, 80, 60, 180)),
    ],
)
def test_boxes_that_fit_only_the_stored_image_are_turned(orientation, expected, tmp_path):
    with pytest.warns(YoloWarning, match="were turned"):
        assert read(tmp_path, "a.xml", xml(CAT), image=(200, 100, orientation)) == [
            ("cat", *expected)
        ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", CAT_LINE + "0 20 10 120 60", r"a\.txt:2: .*pixels"),
        (
            "a.txt",
            CAT_LINE + "2 0.5 0.5 0.1 0.1",
            r"a\.txt:2: found class 2, but the class list has 2",
        ),
        ("a.txt", "-1 0.5 0.5 0.1 0.1", "class -1"),
        ("a.txt", CAT_LINE + "cat 0.5 0.5 0.1 0.1", ":2: expected a number"),
        ("a.txt", "0 0.5 0.5 0.1 nan", ":1: expected a number"),
        ("a.txt", "0 0.5 0.5 0.1", ":1: expected 'class cx cy w h'"),
        ("a.txt", CAT_LINE.strip() + " " + DOG_LINE, "10 values"),
        ("a.txt", LINES.encode("utf-16"), "not UTF-8"),
        ("a.txt", "3" + COUNTED[1:], r"a\.txt:1: the count is 3, but 2 lines follow"),
        ("a.xml", xml(CAT)[:-9], r"a\.xml:2: not valid XML"),
        ("a.xml", xml(("cat", 1, 2, "", 4)), ":2: expected a number for xmax"),
        ("a.xml", xml(("", 1, 2, 3, 4)), "needs a <name>"),
        ("a.xml", xml(("cat", 0.1, 0.1, 0.6, 0.6)), "look like fractions"),
        ("a.xml", xml(("cat", 10, 20, 60, 190), size=(100, 200)), "turned after labelling"),
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY x SYSTEM "obj.names">]>' + xml(("&x;", 1, 2, 3, 4)),
            "entities",
        ),
        ("a.json", JSON[:-1], r"a\.json:1: not valid JSON"),
        ("a.json", JSON.replace('"image_id": 0', '"image_id": 7'), "image_id is not listed"),
        ("a.json", JSON.replace('"bbox"', '"box"'), "no 'bbox'"),
        ("a.json", JSON.replace("[20,", "[NaN,"), "finite"),
    ],
)
def test_refusals_name_the_file_and_line(name, content, message, tmp_path):
    with pytest.raises(YoloError, match=message):
        read(tmp_path, name, content)
