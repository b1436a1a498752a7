"""`yolocli darknet`. Each parser here reads a real Darknet's recorded output as well as ours."""

import json
import os
import re
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import YOLOCLI, yolocli
from labelsets import make, run
from oracle.cases import HEAD_CASES, RECORDED
from oracle.commands import MODEL, answer, write_project
from PIL import Image

REAL = json.loads((RECORDED / "commands.json").read_text())
DARKNET = [*YOLOCLI, "darknet"]
TEST = f"detector test obj.data {MODEL} -dont_show -thresh .6"
NUMBER = r"-?\d+(?:\.\d+)?"
BOX = r"^(.+): (\d+)%\t\(left_x: +(-?\d+)   top_y: +(-?\d+)   width: +(\d+)   height: +(\d+)\)$"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def darknet(line):
    return run("darknet", *line.split())


def parse_test(text):
    """Return each image's path, its heads, and its boxes in order."""
    return [
        (
            re.search(r"^(.+): Predicted in \d+\.\d{6} milli-seconds\.$", part, re.M)[1],
            re.findall(r" Detection layer: (\d+) - type = (\d+) ", part),
            re.findall(BOX, part, re.M),
        )
        for part in text.split("Enter Image Path: ")[1:-1]
    ]


def assert_same(ours, real, tolerance):
    """The same lines in any order, apart from small differences in their numbers."""

    def table(text):
        lines = [line.rstrip(", ") for line in text.splitlines()]
        return sorted(
            (re.sub(NUMBER, "", line), [float(n) for n in re.findall(NUMBER, line)])
            for line in lines
        )

    ours, real = table(ours), table(real)
    assert [words for words, _ in ours] == [words for words, _ in real]
    for words, numbers in real:
        rivals = np.array([n for w, n in ours if w == words])
        assert (np.abs(rivals - numbers) <= tolerance).all(axis=1).any(), (words, numbers)


@pytest.mark.parametrize("name", ["test", "letterbox"])
def test_detector_test_prints_and_writes_what_darknet_does(project, name):
    ours, real = answer(DARKNET, name, project), REAL[name]
    parsed = parse_test(real["stdout"])
    assert len(parsed) == 4 and all(boxes for _, _, boxes in parsed)
    assert parse_test(ours["stdout"]) == parsed
    assert Image.open("predictions.jpg").size == (80, 64)
    if "r.json" in real:
        assert_same(ours["r.json"], real["r.json"], 2e-5)
        assert len(json.loads(ours["r.json"])) == 4


@pytest.mark.parametrize("name", ["map", "points"])
def test_map_reports_what_darknet_does(project, name):
    def parse(text):
        return [
            re.findall(pattern, text, re.M)
            for pattern in (
                r"^ detections_count = (\d+), unique_truth_count = (\d+)  $",
                r"^class_id = (\d+), name = (.+), ap = ([\d.]+)%   \t \(TP = \d+, FP = \d+\) $",
                r"^ for conf_thresh = (0.25), precision = \S+, recall = \S+, F1-score = \S+ $",
                r"^ for conf_thresh = (0.25), TP = \d+, FP = \d+, FN = \d+, average IoU = \S+ % $",
                r"^ IoU threshold = (\d+) %, used (.+) $",
                r"^ mean average precision \(mAP@0.30\) = ([\d.]+), or ([\d.]+) % $",
            )
        ]

    assert all(parse(REAL[name]["stdout"]))
    assert parse(answer(DARKNET, name, project)["stdout"]) == parse(REAL[name]["stdout"])


def test_maps_counts_are_right_for_labels_that_the_model_itself_saved():
    for path in Path("obj").glob("*.txt"):
        path.unlink()
    yolocli("darknet", *TEST.split(), "-save_labels", input=Path("list.txt").read_text())
    labels = sum(len(path.read_text().splitlines()) for path in Path("obj").glob("*.txt"))
    text = darknet(f"detector map obj.data {MODEL} -thresh .6 -iou_thresh .9").stdout
    tp, fp, fn, overlap = re.search(
        r"TP = (\d+), FP = (\d+), FN = (\d+), aver.*= (\S+)", text
    ).groups()
    assert (int(tp), int(fn)) == (labels, 0)
    assert float(overlap) == pytest.approx(100 * labels / (labels + int(fp)), abs=0.5)


@pytest.mark.parametrize("name", ["anchors", "cells"])
def test_calc_anchors_finds_what_darknet_does(project, name):
    ours, real = answer(DARKNET, name, project), dict(REAL[name])
    pattern = r"^(counters_per_class = .*| avg IoU = .*|Saving anchors.*|anchors = .*)$"
    lines = re.findall(pattern, real.pop("stdout"), re.M)
    assert len(lines) == 4
    assert (re.findall(pattern, ours.pop("stdout"), re.M), ours) == (lines, real)


@pytest.mark.parametrize("name", ["voc", "coco", "partial"])
def test_valid_and_partial_write_darknets_files(project, name):
    ours = answer(DARKNET, name, project)
    (file,) = REAL[name].keys() - {"stdout"}
    if name == "partial":
        assert ours[file] == REAL[name][file]
    else:
        assert_same(ours[file], REAL[name][file], 0.002)


def test_map_agrees_with_darknet_on_a_trained_model(shared):
    model = shared / "models" / "yolo-fastest-voc"
    names = model.with_suffix(".names")
    run(
        "convert",
        shared / "voc-sample",
        "--to",
        "darknet",
        "-o",
        "voc",
        "--names",
        names,
        "--drop-difficult",
    )
    images = "".join(f"{path}\n" for path in Path("voc").rglob("*.jpg"))
    make(".", {"voc.txt": images, "voc.data": f"valid=voc.txt\nnames={names}"})
    done = run("darknet", "detector", "map", "voc.data", f"{model}.cfg", f"{model}.weights")
    ours, real = (
        float(re.search(r"\(mAP@0.50\) = ([\d.]+)", text)[1])
        for text in (done.stdout, (shared / "parity" / "yolo-fastest-voc.map.txt").read_text())
    )
    assert ours == pytest.approx(real, abs=0.003)  # The JPEG decoders differ.


def test_a_pipe_is_answered_path_by_path_and_the_json_is_always_whole():
    command = [*DARKNET, *TEST.split(), "-out", "r.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:

        def await_prompt():
            text = b""
            while not text.endswith(b"Enter Image Path: "):
                more = job.stdout.read(1)
                assert more
                text += more

        await_prompt()
        job.stdin.write(b"\n")
        await_prompt()
        for number, height in (1, 40), (2, 90):
            job.stdin.write(b"obj/%d.png\r\n" % number)
            await_prompt()
            assert Image.open("predictions.jpg").height == height
        job.kill()
    assert [entry["frame_id"] for entry in json.loads(Path("r.json").read_text())] == [1, 2]


def test_json_escapes_text_and_a_bad_image_keeps_its_place():
    os.rename("obj/1.png", odd := 'a "b" \\ é.png')
    make(".", {"obj.names": 'c"at\nd\\og\ndont_show this\n'})
    done = yolocli("darknet", *TEST.split(), "-out", "r.json", input=f"gone.jpg\n{odd}\n")
    gone, found = json.loads(Path("r.json").read_text())
    assert (done.returncode, Path("bad.list").read_text()) == (1, "gone.jpg\n")
    assert (gone["objects"], found["filename"], found["frame_id"]) == ([], odd, 2)
    assert {each["name"] for each in found["objects"]} == {'c"at', "d\\og"}
    assert "dont_show" not in done.stdout


def test_saved_labels_replace_only_their_own():
    truth, label = Path("obj/1.txt").read_text(), Path("obj/2.txt")
    done = darknet(f"{TEST} -save_labels obj/1.png")
    assert (done.exit_code, Path("obj/1.txt").read_text()) == (1, truth)
    label.unlink()
    assert darknet(f"{TEST} -save_labels obj/2.png").exit_code == 0
    first = label.read_text()
    assert re.fullmatch(r"(\d( -?\d\.\d{4}){4}\n)+", first)
    again = f"detector test obj.data {MODEL} -save_labels obj/2.png"
    assert darknet(again).exit_code == 0
    assert len(label.read_text()) > len(first)
    label.write_text(first)  # As if somebody had corrected them.
    assert (darknet(again).exit_code, label.read_text()) == (1, first)


def test_saved_labels_do_not_hide_those_in_a_labels_folder():
    make(".", {"images/a.jpg": (80, 60), "labels/a.txt": "0 0.5 0.5 0.2 0.2"})
    assert darknet(f"{TEST} -save_labels images/a.jpg").exit_code == 1
    assert os.listdir("images") == ["a.jpg"]


@pytest.mark.parametrize(
    "output", ["obj.names", "obj.data", "case.weights", "obj/1.png", "obj/1.txt", "other.cfg"]
)
def test_out_never_replaces_an_input_or_labels(output):
    Path("other.cfg").write_text("[net]\n")
    before = Path(output).read_bytes()
    assert darknet(f"{TEST} obj/1.png -out {output}").exit_code == 1
    assert Path(output).read_bytes() == before


def test_detect_takes_its_names_from_coco_data():
    make(".", {"cfg/coco.data": "names = many.names", "many.names": "a\nb\nc\nd\n"})
    done = darknet(f"detect {MODEL} obj/1.png")
    assert set(re.findall(r"^(.): \d+%$", done.stdout, re.M)) == {"a", "b", "c"}
    assert "4 names for 3 classes" in done.stderr


def test_yolo_test_runs_version_1():
    next(case for case in HEAD_CASES.values() if "[detection]" in case.cfg).write(Path())
    done = darknet(f"yolo test {MODEL} obj/1.png")
    assert re.match(
        r"obj/1.png: Predicted in [\d.]+ seconds.\n((aeroplane|bicycle|bird): \d+%\n)+$",
        done.stdout,
    )


@pytest.mark.parametrize("suffix", ["avi", "mp4"])
def test_demo_writes_its_video_json_and_frames(suffix):
    with av.open("in.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=80, height=64)
        for _ in range(5):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.open("obj/4.png"))))
        container.mux(stream.encode())
    line = f"detector demo obj.data {MODEL} in.mp4 -thresh .6 -ext_output -out_filename o.{suffix}"
    for _ in range(2):
        done = darknet(f"{line} -json_file_output o.json -prefix f/p")
        assert done.exit_code == 0, done.stderr
    entries = json.loads(Path("o.json").read_text())
    assert [list(entry) for entry in entries] == [["frame_id", "objects"]] * 5
    assert (
        len(re.findall(r"Objects:\n\n(?:.+% \t\(left_x.*\n)+\nFPS:.* \t AVG_FPS:", done.stdout))
        == 5
    )
    assert sorted(os.listdir("f")) == [f"p_{n:08}.jpg" for n in range(1, 6)]
    with av.open(f"o.{suffix}") as video:
        assert (len(list(video.decode(video=0))), video.streams.video[0].average_rate) == (5, 25)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (f"{TEST} -http_post_host a", "-http_post_host is not supported"),
        (f"{TEST} -tresh 0.5", "Did you mean -thresh?"),
        (f"{TEST} -hier 0,5", "-hier"),
        (f"{TEST} -out", "-out needs a value"),
        (f"detector train obj.data {MODEL} -gpus 0,x", "-gpus"),
        (f"detect {MODEL} -out x", "does not take -out"),
        ("detector draw a b c", "'detector draw' is not supported"),
        ("detector map obj.data", "takes DATA CFG WEIGHTS"),
        ("detector calc_anchors obj.data", "-width"),
    ],
)
def test_what_cannot_be_honoured_is_named(line, said):
    done = darknet(line)
    assert (done.exit_code, said in done.stderr) == (2, True), done.stderr


def test_a_line_from_a_crlf_script_runs():
    assert run("darknet", *TEST.split(), "obj/1.png", "\r").exit_code == 0


def test_bad_list_can_be_tried_again():
    Path("bad.list").write_text(listed := "gone.jpg\n" * 20)
    with open("bad.list") as stdin:
        assert yolocli("darknet", *TEST.split(), stdin=stdin).returncode == 1
    assert Path("bad.list").read_text() == listed


def test_two_images_never_share_saved_labels():
    make(".", {"a.jpg": (80, 60), "a.png": (60, 80)})
    done = yolocli("darknet", *TEST.split(), "-save_labels", input="a.jpg\na.png")
    assert (done.returncode, "a.png: it would share a.txt" in done.stderr) == (1, True)


def test_a_demo_that_fails_at_once_keeps_the_earlier_json():
    darknet(f"{TEST} obj/1.png -out r.json")
    assert darknet(f"detector demo obj.data {MODEL} no.mp4 -json_file_output r.json").exit_code == 1
    assert len(json.loads(Path("r.json").read_text())) == 1


@pytest.mark.parametrize(
    "flags",
    ["-dontshow", "--dont-show -verbose", "-noshow -nocolour -show_imgs", "-gpus 0,1 -trace"],
)
def test_hank_ais_spellings_change_no_result(flags):
    line = f"detector test obj.data {MODEL} obj/1.png"
    plain, other = (
        re.findall(BOX, darknet(f"{line} {more}").stdout, re.M)
        for more in ("-ext_output -thresh .6", f"-extoutput --threshold .6 {flags}")
    )
    assert plain == other != []


def test_log_takes_the_output_and_never_an_inputs_place():
    done = darknet(f"{TEST} obj/1.png -log output.log")
    assert (done.stdout, "obj/1.png: Predicted" in Path("output.log").read_text()) == ("", True)
    for name in "list.txt", "case.weights", "obj/2.txt":
        before = Path(name).read_bytes()
        assert darknet(f"{TEST} obj/1.png -log {name}").exit_code == 1
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    "name", [name for name in REAL if name.startswith(("predict", "valid", "recall"))]
)
def test_classifiers_and_recall_print_what_darknet_does(project, name):
    def results(text):
        start = re.search(r" classes = | TOP calculation|    0 +\d", text).start()
        return re.sub(r"Predicted in \S+", "Predicted in", text[start:])

    ours, real = results(answer(DARKNET, name, project)["stdout"]), results(REAL[name]["stdout"])
    assert re.sub(NUMBER, "", ours) == re.sub(NUMBER, "", real)
    numbers = [list(map(float, re.findall(NUMBER, text))) for text in (ours, real)]
    assert numbers[0] == pytest.approx(numbers[1], abs=1e-4)
