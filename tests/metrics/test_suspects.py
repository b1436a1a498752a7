import json
import random
import shutil
from copy import deepcopy

import pytest
from helpers import ROOT
from labelsets import make, run, xml
from planted import plant

import yolocli

ASTRONAUT = ROOT / "samples/astronaut.jpg"


@pytest.fixture(scope="module")
def person():
    return yolocli.Detector().detect(ASTRONAUT).detections[0].box


@pytest.mark.parametrize("kind", [None, "wrong_class", "missing", "loose", "spurious"])
def test_each_kind_of_mistake_is_named(kind, person, tmp_path):
    x1, y1, x2, y2 = person
    boxes = {
        None: [("person", *person), ("rocket", 400, 10, 480, 200)],
        "wrong_class": [("cow", *person)],
        "missing": [],
        "loose": [("person", x1, y1, (x1 + x2) / 2, y2 * 0.8)],
        "spurious": [("person", *person), ("cow", 400, 10, 500, 200)],
    }[kind]
    shutil.copy(
        ASTRONAUT,
        make(tmp_path, {"a.xml": xml(*boxes, size=None), "x.names": "person\ncow\nrocket"})
        / "a.jpg",
    )
    done = run("check", tmp_path, "--model", "mobile-voc")
    suspects = json.loads(done.stdout)["suspects"]
    names = {
        "wrong_class": ("cow", "person"),
        "missing": (None, "person"),
        "loose": ("person",) * 2,
    }
    expected = [(kind, *names.get(kind, ("cow", None)))] if kind else []
    assert (done.exit_code, [(s["kind"], s["name"], s["suggested"]) for s in suspects]) == (
        0,
        expected,
    )
    assert ("are not judged" in done.stderr) == (kind is None)
    if kind:
        assert suspects[0]["box"] == pytest.approx(boxes[-1][1:] if boxes else person, abs=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::yolocli.YoloWarning")
def test_16_of_20_changed_classes_are_in_the_first_20_images(shared):
    clean, chance = yolocli.read_dataset(shared / "voc-sample"), random.Random(100)
    dataset = deepcopy(clean)
    changed = chance.sample(dataset.images, 20)
    for image in changed:
        plant("wrong_class", image, clean.images, 20, chance)
    listed = dict.fromkeys(s.path for s in yolocli.check_dataset(dataset, "mobile-voc").suspects)
    assert len({image.path for image in changed}.intersection(list(listed)[:20])) >= 16
