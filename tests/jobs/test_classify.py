import csv
import json
import subprocess

import numpy as np
import pytest
from helpers import YOLOCLI, records
from labelsets import make, run
from oracle.cases import CLASSIFIER_CASES
from PIL import Image
from seeded import seeded_pixels

from yolocli import Classifier, YoloError

NAMES = ["a", "=1+1", "b, c", "d", "e", "f", "g"]


@pytest.fixture
def classifier(tmp_path):
    network, _ = CLASSIFIER_CASES["wide"].write(tmp_path)
    make(tmp_path, {"case.names": "\n".join(NAMES)})
    return network.path


def test_each_format_holds_the_same_results_and_a_bad_image_is_passed_over(
    classifier, photos, tmp_path
):
    make(photos, {"bad.jpg": b"no"})
    classify = "classify", photos, "-m", classifier, "--top", 7
    done = run(*classify)
    assert (done.exit_code, "bad.jpg" in done.stderr) == (1, True)
    results = Classifier(classifier, top=7).classify(
        [record["path"] for record in records(done.stdout)]
    )
    assert records(done.stdout) == [result.to_dict() for result in results] and len(results) == 3
    assert sum(guess.score for guess in results[0].classes) == pytest.approx(1, abs=1e-5)
    run(*classify, "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(row["name"].lstrip("'"), float(row["score"])) for row in rows] == [
        guess[1:] for result in results for guess in result.classes
    ]
    assert "'=1+1" in {row["name"] for row in rows}
    assert "--force" in run(*classify, "-o", tmp_path / "out.csv").stderr
    assert len(run(*classify, "--format", "table").stdout.splitlines()) == 22


def test_a_path_on_stdin_is_answered_at_once(classifier, photos):
    command = [*YOLOCLI, "classify", "-", "-m", classifier]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        print(photos / "a.png", file=process.stdin, flush=True)
        assert len(json.loads(process.stdout.readline())["classes"]) == 5


def test_the_wrong_kind_of_model_names_the_right_command(classifier, model, photos):
    assert "yolocli classify" in run("detect", photos, "-m", classifier).stderr
    assert "yolocli detect" in run("classify", photos, "-m", model).stderr
    assert json.loads(run("info", classifier).stdout)["names"] == NAMES


def test_a_much_longer_list_of_names_is_imagenets_way_but_a_slightly_longer_one_is_a_mistake(
    classifier, tmp_path
):
    make(
        tmp_path,
        {
            "long.list": "\n".join(NAMES * 3),
            "a.data": "labels=long.list",
            "odd.list": "\n".join(["x", *NAMES]),
        },
    )
    assert list(Classifier(classifier, names=tmp_path / "a.data").names) == NAMES
    with pytest.raises(YoloError, match="8 names"):
        Classifier(classifier, names=tmp_path / "odd.list")


@pytest.mark.parametrize("size", [(1, 1), (40_000, 1), (1, 40_000), (1900, 700)])
def test_any_shape_of_image_works_and_only_its_middle_counts(size, classifier):
    pixels, opened = seeded_pixels(*size), Classifier(classifier)
    edged = pixels.copy()
    edged[: size[1] // 10], edged[:, : size[0] // 10] = 0, 0
    assert opened.classify(pixels).scores == pytest.approx(opened.classify(edged).scores)


def test_int8_keeps_the_answers(classifier, tmp_path):
    images = [seeded_pixels(48, 40, seed=seed) for seed in range(70)]
    for seed, pixels in enumerate(images):
        Image.fromarray(pixels).save(tmp_path / f"{seed}.png")
    exact, quick = (
        Classifier(classifier),
        Classifier(classifier, precision="int8", calibration=tmp_path),
    )
    pairs = zip(exact.classify(images), quick.classify(images), strict=True)
    assert np.mean([abs(a.scores - b.scores).max() for a, b in pairs]) < 0.05
    assert quick.precision == "int8"
