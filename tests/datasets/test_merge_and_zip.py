import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import pytest
from labelsets import CAT, CAT_LINE, DOG, IMAGE, boxes_of, coco, make, run, xml, zipped

import yolocli
from yolocli import read_dataset, write_dataset


def test_classes_merge_by_name_and_splits_by_kind_and_names_stay_apart(tmp_path):
    make(
        tmp_path / "one",
        {"train/a.xml": xml(DOG), "val/b.xml": xml(CAT), "train/a.jpg": IMAGE, "val/b.jpg": IMAGE},
    )
    make(tmp_path / "two", {"valid/A.txt": CAT_LINE, "valid/A.jpg": IMAGE, "x.names": "Dog\nowl"})
    make(tmp_path / "old/two", {"c.json": coco({"a.jpg": [CAT]}), "a.jpg": IMAGE})
    parts = [tmp_path / name for name in ("one", "two", "old/two")]
    assert run("convert", *parts, "--to", "voc", "-o", tmp_path / "out").exit_code == 0
    merged = read_dataset(tmp_path / "out")
    assert merged.names == ["cat", "dog", "owl"]
    assert {
        i.name.rpartition("/")[2]: (*i.splits, *boxes_of(merged)[i.name]) for i in merged.images
    } == {
        "a": ("train", DOG),
        "b": ("val", CAT),
        "two_A": ("val", ("dog", *CAT[1:])),
        "two2_a": ("train", CAT),
    }


def test_two_sets_of_labels_for_one_image_are_joined(tmp_path):
    make(
        tmp_path,
        {"a.jpg": IMAGE, "1.json": coco({"a.jpg": [CAT]}), "2.json": coco({"a.jpg": [CAT, DOG]})},
    )
    first = read_dataset(tmp_path / "1.json")
    write_dataset([first, tmp_path / "2.json"], tmp_path / "out", format="voc")
    assert boxes_of(read_dataset(tmp_path / "out")) == {"a": [CAT, DOG]}
    assert boxes_of(first) == {"a": [CAT]}


def test_numbers_are_not_merged_with_names(tmp_path):
    make(tmp_path, {"one/a.xml": xml(CAT), "two/a.txt": CAT_LINE, "two/a.jpg": IMAGE})
    with pytest.raises(yolocli.YoloError, match="no names to merge by"):
        write_dataset([tmp_path / "one", tmp_path / "two"], tmp_path / "out", format="voc")


def test_repeats_and_unreadable_images_are_dropped_only_from_the_copy(tmp_path):
    files = {"a.xml": xml(CAT, CAT, DOG), "b.xml": xml(CAT), "c.xml": xml(CAT, filename="c.jpg")}
    source = make(tmp_path / "set", files | {"a.jpg": IMAGE, "b.jpg": IMAGE})
    (source / "b.jpg").write_bytes((source / "b.jpg").read_bytes()[:-200])
    done = run(
        "convert",
        source,
        "--to",
        "coco",
        "-o",
        tmp_path / "out",
        "--drop-repeats",
        "--drop-unreadable",
    )
    assert "2 unreadable images" in done.stderr and "1 repeated box" in done.stderr
    assert boxes_of(read_dataset(tmp_path / "out")) == {"a": [CAT, DOG]}
    assert (
        yolocli.check_dataset(tmp_path / "out").faults,
        yolocli.check_dataset(source).faults,
    ) == (0, 3)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def test_a_zip_is_read_whatever_its_own_paths_say_and_leaves_nothing(tmp_path, scratch):
    source = make(tmp_path / "set", {"é.xml": xml(CAT), "é.jpg": IMAGE})
    write_dataset(source, tmp_path / "made", format="darknet", image_files="copy")
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path, "made")
    (tmp_path / "made/obj.names").write_text("not in the zip\n")
    report = write_dataset(archive, tmp_path / "out", format="voc")
    assert (report.image_files, list(scratch.iterdir())) == ("copy", [])
    assert boxes_of(read_dataset(tmp_path / "out")) == {"é": [CAT]}
    assert Path(read_dataset(archive).images[0].name).name == "é"
    assert "Unpack" in run("split", archive).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (zipped({name: "x"}), "leads outside")
            for name in ("../a", "/a", "b\\..\\..\\a", "C:/a")
        ),
        (zipped({"a.xml": xml(CAT)})[:-30], "cannot be unpacked"),
        (zipped({"a.xml": xml(CAT)}).replace(b"<name>", b"<nome>"), "CRC"),
    ],
)
def test_a_bad_zip_is_refused(content, message, tmp_path, scratch):
    done = run("check", make(tmp_path, {"d.zip": content}) / "d.zip")
    assert (done.exit_code, message in done.stderr) == (1, True)
    assert not (scratch / "a").exists()


def test_a_zip_that_would_unpack_too_far_is_refused_before_anything_is_written(tmp_path, scratch):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("a.txt", "x")
        archive.filelist[0].file_size = 2**29
    assert "over the limit" in run("check", tmp_path / "d.zip").stderr
    assert not list(scratch.rglob("a.txt"))


def test_folders_that_are_named_for_splits_stay_those_splits(tmp_path):
    make(tmp_path, {"train/a.xml": xml(CAT), "valid/b.xml": xml(CAT), "more/c.xml": xml(CAT)})
    parts = [tmp_path / name for name in ("train", "valid", "more")]
    assert write_dataset(parts, tmp_path / "out", format="coco").splits == {"train": 2, "valid": 1}


def test_a_zips_files_are_named_by_their_place_in_it(tmp_path):
    make(tmp_path, {"d.zip": zipped({"set/a.xml": xml(("cat", 5, 5, 900, 50))})})
    problems = json.loads(run("check", tmp_path / "d.zip").stdout)["problems"]
    assert {Path(problem["file"]) for problem in problems} == {Path("d.zip/set/a.xml")}
