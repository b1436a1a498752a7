"""Crops, shards, and jobs that are killed and resumed."""

import errno
import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import STORED, YOLOCLI, contents, records, yolocli
from labelsets import run, run_with
from PIL import Image
from seeded import seeded_pixels


@pytest.fixture
def detect(model, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    monkeypatch.setenv("YOLOCLI_MODEL", str(model))
    return lambda *options: run_with({"--threshold": 0.7}, "detect", *options)


def many(count):
    for number in range(count):
        path = Path("many", str(number % 7), f"{number // 7}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(seeded_pixels(60, 40, seed=number)).save(path)
    return "many"


def test_each_crop_is_its_box_in_its_classs_folder(detect):
    expected = {}
    for record in records(detect("photos", "--crops", "crops", "--draw", "drawn").stdout):
        stem, suffix = os.path.splitext(os.path.relpath(record["path"], "photos"))
        for number, found in enumerate(record["detections"]):
            x1, y1, x2, y2 = found["box"]
            box = (int(x1), int(y1), *map(int, np.ceil([x2, y2])))
            path = f"{found['name']}/{stem}_{number}{suffix}"
            expected[path] = Image.open(record["path"]).crop(box)
    assert len(expected) > 5 and contents("crops").keys() == expected.keys()
    for path, crop in expected.items():
        saved = Image.open(Path("crops", path))
        assert saved.size == crop.size
        assert path.endswith("jpg") or saved.tobytes() == crop.tobytes()


def test_crops_are_replaced_only_with_force_and_none_is_left_over(detect):
    assert detect("photos", "--crops", "photos/crops", "--threshold", 0.5).exit_code == 0
    before = contents("photos/crops")
    assert "--force" in detect("photos", "--crops", "photos/crops").stderr
    assert contents("photos/crops") == before
    found = records(detect("photos", "--crops", "photos/crops", "--force").stdout)
    assert len(found) == 3
    assert len(contents("photos/crops")) == sum(len(r["detections"]) for r in found) < len(before)


def test_class_names_cannot_lead_crops_elsewhere(detect):
    Path("odd.names").write_text("../up\nCON\n_.\\UP\n")
    detect("photos", "--crops", "out/crops", "--names", "odd.names", "--threshold", 0.5)
    assert (os.listdir("out"), sorted(os.listdir("out/crops"))) == (
        ["crops"],
        ["_._UP-2", "_._up", "_CON"],
    )


def test_shards_together_are_one_run(detect):
    Path("list.txt").write_text("".join(f"{path}\n" for path in Path(many(40)).rglob("*.png")))
    for source in "many", "list.txt":  # The list's names clash, and so get their folders.
        whole = detect(source, "--draw", f"{source}-whole").stdout.splitlines()
        parts = [
            detect(source, "--shard", f"{n}/3", "--draw", f"{source}-parts").stdout.splitlines()
            for n in (1, 2, 3)
        ]
        assert all(parts) and sorted(line for part in parts for line in part) == sorted(whole)
        assert contents(f"{source}-parts") == contents(f"{source}-whole")


def test_an_image_keeps_its_shard_whatever_else_is_in_the_input(detect):
    paths = [str(path) for path in Path(many(30)).rglob("*.png")]
    first = detect(*paths, "--shard", "2/3").stdout.splitlines()
    random.Random(0).shuffle(paths)
    second = yolocli(
        "detect", "photos/a.png", "-", "--shard", "2/3", "--threshold", 0.7, input="\n".join(paths)
    )
    assert {line for line in second.stdout.splitlines() if "many" in line} == set(first)


def test_an_empty_shard_still_leaves_its_output(detect):
    assert detect("photos", "--shard", "1/999", "-o", "a.jsonl").exit_code == 0
    assert Path("a.jsonl").read_text() == ""
    assert detect("photos", "--shard", "1/999", "--format", "csv").stdout.startswith("path,width")
    assert (
        json.loads(detect("photos", "--shard", "1/999", "--format", "coco").stdout)["images"] == []
    )


@pytest.mark.parametrize(
    "options", ["--shard 0/4", "--shard 5/4", "--resume", "--resume -o a --format coco"]
)
def test_wrong_usage(detect, options):
    assert detect("photos", *options.split()).exit_code == 2


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_an_output_cut_at_any_byte_is_completed(detect, name):
    shutil.copy("photos/a.png", 'photos/"two",\nlines.png')
    job = ["photos/a.png", "photos/a.png", "photos", "--threshold", 0.74, "-o", name, "--resume"]
    assert detect(*job).exit_code == 0
    whole = Path(name).read_bytes()
    ends = [n + 1 for n, byte in enumerate(whole) if byte == 10]
    for length in {0, 1, *ends[:40], *random.Random(0).sample(range(len(whole)), 25), len(whole)}:
        os.truncate(name, length)
        assert detect(*job).exit_code == 0
        assert Path(name).read_bytes() == whole, length


@pytest.mark.parametrize("format_name", ["jsonl", "csv", "darknet", "darkflow"])
@pytest.mark.slow
def test_a_job_killed_again_and_again_ends_as_one_that_never_was(detect, format_name):
    def job(folder):
        pictures = ["--draw", f"{folder}/drawn", "--crops", f"{folder}/crops"]
        return [many_images, "--format", format_name, "-o", f"{folder}/out", "--resume", *pictures]

    many_images = many(200)
    assert detect(*job("calm"), "--threshold", 0.75).exit_code == 0
    for reached in 5, 50, 100:
        with subprocess.Popen(
            [*YOLOCLI, "detect", *job("rough"), "--threshold", "0.75"]
        ) as process:
            while len(list(Path("rough").glob("drawn/*/*.png"))) < reached:
                assert process.poll() is None
                time.sleep(0.002)
            process.kill()
    assert detect(*job("rough"), "--threshold", 0.75).exit_code == 0
    rough, calm = contents("rough"), contents("calm")
    assert sorted(rough.pop("out.resume-names").split()) == sorted(
        calm.pop("out.resume-names").split()
    )
    assert rough == calm


@pytest.mark.parametrize("output", [["-o", "out"], ["-o", "out", "--format", "voc"]])
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (["--threshold", 0.3], "with --threshold 0.7"),
        (["--size", 64], "with --size 32x24"),
        (["--classes", "cat"], "without --classes"),
        (["--interpolation", "opencv"], "with --interpolation darknet"),
        (["--tile"], "without --tile"),
        (["--weights", "other.weights"], "another model"),
    ],
)
def test_other_settings_are_refused(detect, model, output, change, said):
    Path("other.weights").write_bytes(model.with_suffix(".weights").read_bytes()[:-4] + bytes(4))
    detect("photos/a.png", *output, "--resume")
    before = contents(".")
    done = detect("photos", *output, "--resume", *change)
    assert (done.exit_code, said in done.stderr, contents(".")) == (1, True, before)
    assert detect("photos", *output, "--resume", "--threads", 1).exit_code == 0


def test_an_output_that_another_job_wrote_is_not_resumed(detect):
    detect("photos/a.png", "-o", "out", "--resume")
    detect("photos/b.jpg", "-o", "out", "--force", "--threshold", 0.3)
    assert "not begun with --resume" in detect("photos", "-o", "out", "--resume").stderr
    assert detect("photos", "-o", "out", "--resume", "--force").exit_code == 0
    assert Path("out").read_text() == detect("photos").stdout


def test_a_failed_image_is_tried_again_and_no_spelling_doubles_one(detect, monkeypatch):
    Path("photos/bad.png").write_text("not yet")
    assert detect("photos", "-o", "out", "--resume").exit_code == 1
    shutil.copy("photos/a.png", "photos/bad.png")
    assert detect(Path("photos").absolute(), "-o", "out", "--resume").exit_code == 0
    found = [Path(record["path"]).name for record in records(Path("out").read_text())]
    assert found == ["a.png", "b.jpg", "c.png", "bad.png"]
    monkeypatch.chdir("photos")
    assert "Resume it in" in detect(".", "-o", "../out", "--resume").stderr


def test_a_damaged_line_is_named(detect):
    detect("photos", "-o", "out", "--resume")
    Path("out").write_bytes(b"\0\0\n" + Path("out").read_bytes())
    assert "out:1: this line is not a record" in detect("photos", "-o", "out", "--resume").stderr


def test_two_jobs_cannot_add_to_one_file(detect):
    command = [*YOLOCLI, "detect", "-", "--threshold", "0.7", "-o", "out", "--resume"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as first:
        while not os.path.exists("out"):
            assert first.poll() is None
            time.sleep(0.01)
        assert "another run" in detect("photos", "-o", "out", "--resume").stderr


def test_a_job_of_format_1_still_resumes(detect):
    shutil.copy(STORED / "resume-1.json", "out.resume")
    Path("out").write_text('{"path": "photos/b.jpg", "width": 1, "height": 1, "detections": []}\n')
    assert detect("photos", "-o", "out", "--resume", "--interpolation", "opencv").exit_code == 1
    assert detect("photos", "-o", "out", "--resume").exit_code == 0
    assert [record["width"] for record in records(Path("out").read_text())] == [1, 60, 62]


def test_a_job_of_the_first_built_in_model_is_refused_with_that_reason(photos, tmp_path):
    output, begun = tmp_path / "out", '{"path": "b.jpg", "detections": []}\n'
    shutil.copy(STORED / "resume-1-built-in.json", tmp_path / "out.resume")
    output.write_text(begun)
    done = run("detect", photos, "-o", output, "--resume")
    assert (done.exit_code, output.read_text()) == (1, begun)
    assert "the built-in model of release 0.1.0" in done.stderr


@pytest.mark.parametrize("format_name", ["voc", "csv"])
def test_an_image_that_joins_later_takes_nothing_from_one_of_its_name(detect, format_name):
    job = (
        "--format",
        format_name,
        "-o",
        "o/out",
        "--draw",
        "o/drawn",
        "--crops",
        "o/crops",
        "--resume",
    )
    os.mkdir("later")
    shutil.copy("photos/sub/c.png", "later/a.png")
    assert detect("photos", *job).exit_code == 0
    before = contents("o")
    for sources in ["later"], ["later", "photos"]:
        assert detect(*sources, *job).exit_code == 0
        after = contents("o")
        assert all(
            after[name].startswith(data) for name, data in before.items() if name != "out.resume"
        )
        assert sorted(name for name in after if "drawn/" in name and "a.png" in name) == [
            "drawn/a.png",
            "drawn/later/a.png",
        ]
        assert "out/later/a.xml" in after or b"later/a.png" in after["out"]


def test_an_image_whose_crops_failed_is_tried_again(detect):
    Path("crops").write_text("in the way")
    job = "photos", "-o", "out", "--crops", "crops/all", "--resume"
    assert detect(*job).exit_code == 1
    os.unlink("crops")
    assert detect(*job).exit_code == 0
    found = records(Path("out").read_text())
    assert (len(found), len(contents("crops"))) == (3, sum(len(r["detections"]) for r in found))


def test_a_full_disk_stops_the_pictures_at_once(detect, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    detect("photos/a.png")  # The model is compiled while there is room.
    monkeypatch.setattr(os, "replace", full)
    done = detect(many(20), "--draw", "drawn")
    assert (done.exit_code, done.stderr.count("No space"), contents("drawn")) == (1, 1, {})
