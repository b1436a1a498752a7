"""Copies and runs of frames: `check` finds them, and `split` keeps them together."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from labelsets import photographs, run, scene
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from yolocli import YoloWarning, check_dataset, read_dataset, split_dataset
from yolocli.core.grouping import Groups
from yolocli.media.sketches import SIDE, Sketches

CHANGES = {
    "saved again": lambda picture: picture.quantize(128).convert("RGB"),
    "halved": lambda picture: picture.reduce(2),
    "stretched": lambda picture: picture.resize((416, 416)),
    "brighter": lambda picture: ImageEnhance.Brightness(picture).enhance(1.2),
    "letterboxed": lambda picture: ImageOps.pad(picture, (416, 416), color="grey"),
    "mirrored": ImageOps.mirror,
    "grey": ImageOps.grayscale,
}


def kinds(root):
    return Counter(problem.kind for problem in check_dataset(root).problems)


def sides(root):
    return {name: sorted(i.name for i in own) for name, own in read_dataset(root).splits.items()}


def pan(name, seed, frames):
    return {f"{name}_{n:04}": scene(seed, 6 * n) for n in range(frames)}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_a_leak_across_splits_and_a_note_within_one(change, tmp_path):
    pictures = {"train/a": scene(1), "train/b": scene(2), "train/c": CHANGES[change](scene(2))}
    photographs(tmp_path, pictures | {"val/d": CHANGES[change](scene(1)), "val/e": scene(3)})
    report = check_dataset(tmp_path)
    groups = [(g.kind, [Path(p).stem for p in g.paths], g.splits) for g in report.duplicates]
    assert groups == [("alike", ["a", "d"], ["train", "val"]), ("alike", ["b", "c"], ["train"])]
    assert ([problem.kind for problem in report.problems], report.faults) == (["leak", "copy"], 1)


@pytest.mark.parametrize("side", [8, 70])
def test_other_objects_before_one_backdrop_are_no_copies_and_no_video(side, tmp_path):
    for n, place in enumerate(np.random.default_rng(0).permutation(12).tolist()):
        picture, x, y = scene(0), place % 4 * 80, place // 4 * 80
        ImageDraw.Draw(picture).rectangle((x, y, x + side, y + side), "white")
        line = f"0 {(x + side / 2) / 320} {(y + side / 2) / 240} {side / 320} {side / 240}"
        photographs(tmp_path, {f"{'val' if n % 3 else 'train'}/part{n}": picture}, line)
    assert not kinds(tmp_path)


@pytest.mark.parametrize(("second_class", "found"), [(0, {"leak": 1}), (1, {})])
def test_a_small_object_of_another_class_in_the_same_place_is_no_copy(
    second_class, found, tmp_path
):
    for name, class_id, grey in ("train/a", 0, 255), ("val/b", second_class, 240):
        picture = Image.new("RGB", (320, 240))
        ImageDraw.Draw(picture).rectangle((70, 50, 90, 70), (grey,) * 3)
        photographs(tmp_path, {name: picture}, f"{class_id} 0.25 0.25 0.06 0.08")
    assert kinds(tmp_path) == found


def test_copies_are_found_among_more_images_than_are_compared_at_once():
    random = np.random.default_rng(0)
    pixels = random.integers(40, 200, (6000, SIDE, SIDE), np.uint8)
    pixels[3000:3500] = pixels[:500] + random.integers(0, 40, (500, SIDE, SIDE), np.uint8)
    pixels[4000:5000] = pixels[999] + random.integers(0, 9, (1000, SIDE, SIDE), np.uint8)
    groups = Groups(6000, (pair[:2] for pair in Sketches(pixels).copies())).lists()
    expected = [*([n, n + 3000] for n in range(500)), [999, *range(4000, 5000)]]
    assert [group for group in groups if group[1:]] == expected


def test_frames_dealt_out_in_turn_are_leaks(tmp_path):
    frames = pan("clip", 1, 20)
    photographs(
        tmp_path,
        {f"{'train' if n % 5 else 'val'}/{name}": frames[name] for n, name in enumerate(frames)},
    )
    assert kinds(tmp_path) == {"leak": 4}


@pytest.mark.parametrize("seed", range(3))
def test_one_video_is_cut_into_stretches(seed, tmp_path):
    split_dataset(photographs(tmp_path, pan("clip", 1, 40)), test=0.1, seed=seed)
    numbers = {name: [int(n[-4:]) for n in names] for name, names in sides(tmp_path).items()}
    assert {name: len(own) for name, own in numbers.items()} == {"train": 28, "valid": 8, "test": 4}
    assert [np.ptp(numbers[name]) for name in ("valid", "test")] == [7, 3]
    assert set(kinds(tmp_path)) == {"seam"}


@pytest.mark.parametrize("seed", range(3))
def test_several_videos_and_copies_stay_whole(seed, tmp_path):
    for n, frames in enumerate((30, 8, 8, 8, 6)):
        photographs(tmp_path, pan(f"clip{n}", n, frames))
    photographs(
        tmp_path,
        {
            f"{name}{n}": scene(10 + n).reduce(1 + len(name) % 2)
            for n in range(5)
            for name in ("a", "bb")
        },
    )
    report = split_dataset(tmp_path, seed=seed)
    assert (report.train.images + report.valid.images, abs(report.valid.images - 14) <= 2) == (
        70,
        True,
    )
    assert set(kinds(tmp_path)) == {"copy"}


def test_a_class_that_has_one_video_gets_both_sides(tmp_path):
    photographs(tmp_path, {f"p{n}": scene(n) for n in range(30)})
    photographs(tmp_path, pan("dogs", 99, 15), "1 0.5 0.5 0.4 0.4")
    split_dataset(tmp_path)
    assert read_dataset(tmp_path / "valid.txt").box_counts() == [6, 3]


def test_pictures_that_are_all_alike_are_split_with_a_warning(tmp_path):
    photographs(tmp_path, {f"{chr(97 + n)}": scene(0).resize((300 + n, 240)) for n in range(20)})
    with pytest.warns(YoloWarning, match="too alike"):
        assert split_dataset(tmp_path).valid.images == 4


def test_folders_and_roboflows_variants_stay_whole(tmp_path):
    photographs(tmp_path / "f", {f"day{n % 4}/p{n}": scene(n) for n in range(16)})
    assert run("split", tmp_path / "f", "--by-folder", "--valid", 0.25).exit_code == 0
    assert len({name.partition("/")[0] for name in sides(tmp_path / "f")["valid"]}) == 1
    photographs(tmp_path / "r", {f"p{n // 3}_jpg.rf.a{n}": scene(n) for n in range(15)})
    assert "a folder for each" in run("split", tmp_path / "r", "--by-folder").stderr
    split_dataset(tmp_path / "r")
    assert len({name.partition("_")[0] for name in sides(tmp_path / "r")["valid"]}) == 1


def test_a_copy_of_a_test_image_is_not_trained_on(tmp_path):
    photographs(
        tmp_path, {f"train/p{n}": scene(n) for n in range(6)} | {"test/t": scene(0).reduce(2)}
    )
    report = split_dataset(tmp_path)
    assert (report.train.images, report.valid.images) == (4, 1)


def test_the_car_clip_and_the_voc_sample(shared, tmp_path):
    run("video", shared / "video/car-detection.mp4", "--end", 9, "--save-frames", tmp_path)
    with warnings.catch_warnings(action="ignore"):
        split_dataset(tmp_path)
    numbers = {name: {int(n[-6:]) for n in names} for name, names in sides(tmp_path).items()}
    assert sum(bool({n - 1, n + 1} & numbers["train"]) for n in numbers["valid"]) <= 2
    assert not check_dataset(shared / "voc-sample").duplicates


def test_frames_are_found_under_the_prefixes_that_label_studio_gives(tmp_path):
    frames = pan("clip", 1, 20)
    photographs(
        tmp_path,
        {f"{n * 2654435761 % 2**32:08x}-{name}": frames[name] for n, name in enumerate(frames)},
    )
    assert [(g.kind, len(g.paths)) for g in check_dataset(tmp_path).duplicates] == [("frames", 20)]
