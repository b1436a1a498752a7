"""`yolocli detect` as a process: sources, formats, outputs, pipes and signals."""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import YOLOCLI, records, yolocli
from PIL import Image

posix = pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux's paths, devices or signals"
)


@pytest.fixture
def detect(model, tmp_path):
    return lambda *arguments, **options: yolocli(
        "detect", "-m", model, *arguments, cwd=tmp_path, **options
    )


@pytest.fixture
def piped(model):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*YOLOCLI, "detect", "-", "-m", model], text=True, bufsize=1, **pipes
    ) as process:
        yield process
        process.kill()


def paths(done):
    return [record["path"].replace(os.sep, "/") for record in records(done.stdout)]


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_a_folder_gives_sorted_clipped_records(detect, photos):
    (photos / "notes.txt").write_text("not an image")
    (photos / "._a.png").write_text("macOS metadata")
    (photos / "b.jpg").rename(photos / "b.JPG")
    done = detect("photos")
    assert (done.returncode, done.stderr) == (0, "")
    assert paths(done) == ["photos/a.png", "photos/b.JPG", "photos/sub/c.png"]
    for record, width in zip(records(done.stdout), (60, 61, 62), strict=True):
        assert list(record) == ["path", "width", "height", "detections"]
        assert (record["width"], record["height"]) == (width, 40)
        scores = [found["score"] for found in record["detections"]]
        assert scores == sorted(scores, reverse=True) != []
        for found in record["detections"]:
            x1, y1, x2, y2 = found["box"]
            assert list(found) == ["class_id", "name", "score", "box"]
            assert 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= 40


def test_a_list_as_windows_saves_it(detect, photos):
    (photos / "list.TXT").write_bytes(
        b'\xef\xbb\xbfphotos/b.jpg\r\n\r\n# note\r\n "sub\\c.png" \r\n'
    )
    assert paths(detect("photos/list.TXT")) == ["photos/b.jpg", "photos/sub/c.png"]


def test_bad_images_are_named_and_the_rest_go_on(detect, photos, tmp_path):
    (photos / "a0.jpg").touch()
    (photos / "a1.jpg").write_bytes((photos / "b.jpg").read_bytes()[:900])
    (tmp_path / "none").mkdir()
    done = detect("gone.jpg", "none", "gone.txt", "photos")
    assert (done.returncode, len(paths(done))) == (1, 3)
    named = [os.path.basename(line.split(": ")[1]) for line in done.stderr.splitlines()]
    assert named == ["gone.jpg", "none", "gone.txt", "a0.jpg", "a1.jpg"]


@posix
def test_any_path_survives(detect, photos):
    names = ["[1] *.png", "a\nb.png", "é 猫.png", os.fsdecode(b"\xff.png"), "\x1b[31m.png"]
    for name in names:
        shutil.copy(photos / "a.png", photos / "sub" / name)
    (photos / "sub" / "loop").symlink_to(photos)
    done = detect("photos", "--draw", "out")
    assert {os.path.basename(path) for path in paths(done)} == {*names, "a.png", "b.jpg", "c.png"}
    assert len(files_in(photos.parent / "out")) == len(paths(done)) == 8
    assert "\x1b" not in detect("photos", "--format", "table").stdout


def test_csv_holds_the_same_detections_and_no_formula(detect, model, photos, tmp_path):
    model.with_suffix(".names").write_text('=1+1\na,"b"\nc\n')
    shutil.copy(photos / "a.png", tmp_path / "=x.png")
    assert detect("=x.png", "-o", "out/found.csv").stdout == ""
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out/found.csv").read_text())))
    (record,) = records(detect("=x.png").stdout)
    assert [
        [float(row[key]) for key in ("class_id", "score", "x1", "y1", "x2", "y2")] for row in rows
    ] == [[found["class_id"], found["score"], *found["box"]] for found in record["detections"]]
    assert {row["name"] for row in rows} == {"'=1+1", 'a,"b"', "c"}
    assert {row["path"] for row in rows} == {"./=x.png"}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("jsonl", '{"path": "photos/a.png", "width": 60, "height": 40, "detections": []}'),
        ("csv", "photos/a.png,60,40,,,,,,,"),
        ("table", "(nothing) photos/a.png"),
    ],
)
def test_an_image_with_nothing_in_it_still_has_a_line(detect, photos, name, line):
    done = detect("photos/a.png", "--threshold", 1, "--format", name)
    assert done.stdout.splitlines()[-1].split() == line.split()


def test_output_is_replaced_only_with_force_and_never_on_a_failed_start(detect, photos, tmp_path):
    output = tmp_path / "out.jsonl"
    output.write_text("precious")
    assert "--force" in detect("photos", "-o", output).stderr
    assert detect("photos", "-o", output, "--force", "--classes", "yeti").returncode == 1
    assert output.read_text() == "precious"
    assert detect("photos", "-o", output, "--force").returncode == 0
    assert len(records(output.read_text())) == 3


@pytest.mark.parametrize(
    "options", [("--draw", "photos"), ("-o", "model/case.names"), ("-o", "model/case.weights")]
)
def test_inputs_are_never_replaced(detect, photos, tmp_path, options):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    done = detect("photos", "--force", *options)
    assert (done.returncode, "also an input" in done.stderr) == (1, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_pictures_mirror_the_folder_and_are_not_taken_for_inputs(detect, photos):
    for flags, status in ((), 0), ((), 1), (("--force",), 0):
        assert detect("photos", "--draw", "photos/z", *flags).returncode == status
        assert files_in(photos / "z") == ["a.png", "b.jpg", "sub/c.png"]
    drawn, original = (
        np.asarray(Image.open(folder / "a.png")) for folder in (photos / "z", photos)
    )
    assert drawn.shape == original.shape and (drawn != original).any()


def test_two_images_of_one_name_get_a_picture_each(detect, photos, tmp_path):
    shutil.copy(photos / "sub/c.png", photos / "sub/a.png")
    assert detect("-", "--draw", "out", input="photos/a.png\nphotos/sub/a.png\n").returncode == 0
    assert files_in(tmp_path / "out") == ["a.png", "sub/a.png"]


def test_a_path_on_stdin_is_answered_at_once(piped, photos):
    for name, width in ("a.png", 60), ("b.jpg", 61):
        print(photos / name, file=piped.stdin)
        assert json.loads(piped.stdout.readline())["width"] == width
    piped.stdin.close()
    assert piped.wait(60) == 0


@posix
def test_a_closed_pipe_ends_quietly(piped, photos):
    piped.stdout.close()
    print(photos / "a.png", file=piped.stdin)
    assert (piped.wait(60), piped.stderr.read()) == (0, "")


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_quietly(piped, photos, number):
    print(photos / "a.png", file=piped.stdin)
    piped.stdout.readline()
    piped.send_signal(number)
    assert (piped.wait(60), piped.stderr.read()) == (128 + number, "")


@posix
def test_under_nohup_a_hang_up_does_not_end_the_job(model, photos):
    command, pipes = ["nohup", *YOLOCLI, "detect", "-", "-m", model], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, text=True, bufsize=1) as process:
        for _ in range(2):
            print(photos / "a.png", file=process.stdin)
            assert json.loads(process.stdout.readline())["width"] == 60
            process.send_signal(signal.SIGHUP)
    assert process.returncode == 0


@posix
def test_a_full_disk_is_an_error(detect, photos):
    done = detect("photos", "-o", "/dev/full")
    assert (done.returncode, done.stderr) == (1, "Error: /dev/full: No space left on device.\n")


@posix
def test_a_terminal_gets_a_bar_and_results_stay_out_of_it(model, photos):
    import pty

    ours, theirs = pty.openpty()
    command, environment = [*YOLOCLI, "detect", photos, "-m", model], os.environ | {"TERM": "xterm"}
    with open(photos / "out", "w+") as file:
        subprocess.check_call(command, stdout=file, stderr=theirs, env=environment)
    assert len(records((photos / "out").read_text())) == 3
    assert "━" in os.read(ours, 65536).decode()
    # A pipe's reader prints on the same screen, so then there is only the summary.
    assert len(subprocess.check_output(command, stderr=theirs, env=environment).splitlines()) == 3
    assert re.fullmatch(rb"\d+ detections in 3 images, .* images/s on \S+\s+", os.read(ours, 65536))


@pytest.mark.parametrize(
    "option",
    [
        "--threshold=25",
        "--nms=nan",
        "--size=0",
        "--size=big",
        "--device=gpu",
        "--format=xls",
        "--output=x.jpg",
        "--output=x/",
        "--draw=x.jpg",
        "--format=voc",
    ],
)
def test_wrong_usage_exits_2(detect, option):
    assert detect("a.png", option).returncode == 2


def test_originals_in_the_draw_folder_are_never_replaced(detect, photos):
    original = shutil.copy(photos / "sub/c.png", photos / "sub/a.png").read_bytes()
    assert "holds input images" in detect("photos", "--draw", "photos/sub", "--force").stderr
    done = detect("-", "--draw", "photos/sub", "--force", input="photos/a.png\n")
    assert (done.returncode, (photos / "sub/a.png").read_bytes()) == (1, original)


@posix
def test_the_list_on_stdin_is_an_input_too(detect, photos, tmp_path):
    (tmp_path / "list").write_text("photos/a.png\n")
    with open(tmp_path / "list") as stdin:
        assert "also an input" in detect("-", "-o", "list", "--force", stdin=stdin).stderr


def test_a_run_with_no_result_leaves_the_output_alone(detect, tmp_path):
    (tmp_path / "old.csv").write_text("precious")
    (tmp_path / "bad.jpg").touch()
    assert detect("bad.jpg", "-o", "old.csv", "--force").returncode == 1
    assert (tmp_path / "old.csv").read_text() == "precious"


@posix
def test_work_goes_on_when_nobody_reads_stderr(model, photos):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*YOLOCLI, "detect", "gone.jpg", photos, "-m", model]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer)
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 3)


def test_a_darknet_projects_list_works_from_anywhere(detect, photos):
    (photos / "sub/train.txt").write_text("sub/c.png\nsub/gone.png\n")
    done = detect("photos/sub/train.txt")
    assert (paths(done), "train.txt:2: sub/gone.png" in done.stderr) == (["photos/sub/c.png"], True)


def test_a_list_is_known_by_its_content(detect, photos):
    (photos / "val.lst").write_text("photos/b.jpg\n")
    shutil.copy(photos / "a.png", photos / "picture.txt")
    assert paths(detect("photos/val.lst", "photos/picture.txt")) == [
        "photos/b.jpg",
        "photos/picture.txt",
    ]


@posix
def test_every_path_that_ends_in_nul_gets_a_record_even_if_it_fails(detect, photos):
    (photos / "a.png").rename(odd := photos / "two\nlines.png")
    (photos / "bad.jpg").write_text("no")
    given = [str(path) for path in (photos / "bad.jpg", odd, photos / "gone.jpg")]
    done = detect("-", "-0", "--error-records", input="\0".join(given) + "\0")
    assert (done.returncode, paths(done)) == (1, given)
    assert ["error" in record for record in records(done.stdout)] == [True, False, True]


def test_an_error_record_comes_before_the_next_path_is_sent(model):
    command = [*YOLOCLI, "detect", "-", "-m", model, "--error-records"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        process.stdin.write("#gone.jpg\n")
        assert json.loads(process.stdout.readline()).keys() == {"path", "error"}
        process.kill()
