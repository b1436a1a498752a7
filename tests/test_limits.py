"""Input beyond docs/reference/limits.md is refused unread. The large files are sparse."""

import os
import sys

import pytest
from helpers import yolocli
from labelsets import CAT, CAT_LINE, IMAGE, coco, make, run, xml
from seeded import HEADER

MIB, GIB = 2**20, 2**30
LINES = CAT_LINE * 4000  # So that a look at the start sees nothing wrong.


@pytest.mark.parametrize(
    ("name", "start", "size", "line"),
    [
        ("big.jpg", IMAGE, 2 * GIB + 1, "detect big.jpg -m model/case.cfg"),
        ("big.cfg", "[net]\n", 16 * MIB + 1, "info big.cfg"),
        ("big.names", "cat\n", 16 * MIB + 1, "detect a.jpg -m model/case.cfg --names big.names"),
        ("big.data", "names=x\n", 16 * MIB + 1, "check big.data"),
        ("data.yaml", "names: [a]\n", 16 * MIB + 1, "check data.yaml"),
        ("a.txt", LINES, 16 * MIB + 1, "convert a.txt --to voc"),
        ("a.xml", xml(CAT), 16 * MIB + 1, "convert a.xml --to darknet"),
        ("a.json", coco({"a.jpg": [CAT]}), 4 * GIB + 1, "convert a.json --to voc"),
        ("big.onnx", "", 2 * GIB + 1, "detect a.jpg -m big.onnx"),
        ("list.txt", "a" * (MIB + 1), MIB + 1, "detect list.txt -m model/case.cfg"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_file_over_its_limit_is_refused(name, start, size, line, model, tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, {"a.jpg": IMAGE, name: start}))
    os.truncate(name, size)
    done = run(*line.split())
    os.unlink(name)
    assert (done.exit_code, name in done.stderr, "limit" in done.stderr) == (1, True, True)


def test_too_many_sections_and_classes_are_refused(tmp_path):
    make(tmp_path, {"a.cfg": "[net]\n" + "[empty]\n" * 10_001, "a.txt": "100000" + CAT_LINE[1:]})
    assert "10,000" in run("info", tmp_path / "a.cfg").stderr
    assert "100,000" in run("convert", tmp_path / "a.txt", "--to", "darknet").stderr


ALIASES = "a0: &a0 [x,x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9)
)
NAMES = [f"c{n}" for n in range(100_001)]
NET = "[net]\nwidth=416\nheight=416\nchannels=3\n"
DENSE = "[conv]\nfilters=256\nsize=3\npad=1\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's pipes and limits")
@pytest.mark.parametrize(
    ("name", "content", "line", "said"),
    [
        ("data.yaml", f"names: [a]\n{ALIASES}path: *a9\ntrain: .", "check .", "aliases"),
        ("data.yaml", "names: " + "[" * 10**6, "check data.yaml", "nesting"),
        ("data.yaml", f"names: {NAMES}", "check data.yaml", "100,000"),
        ("obj.names", "\n".join(NAMES), "check .", "100,000"),
        ("a.json", coco({"a.jpg": []}, list(enumerate(NAMES))), "check a.json", "100,000"),
        ("a.cfg", NET + "[maxpool]\nsize=300\nstride=1", "info a.cfg", "for a layer"),
        ("a.cfg", NET + "[conv]\nsize=999\npad=1", "info a.cfg", "for a layer"),
        ("a.cfg", NET + DENSE * 200, "info a.cfg", "for a network"),
        ("b.jpg", None, "check .", "pipe"),
        ("b.txt", None, "convert . --to voc", "pipe"),
        ("b.jpg", None, "detect . -m model/case.cfg", "pipe"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_would_take_too_long_is_refused_under_a_cap(
    name, content, line, said, model, tmp_path
):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    make(tmp_path, {"a.jpg": IMAGE, "a.txt": CAT_LINE} | ({name: content} if content else {}))
    if not content:
        os.mkfifo(tmp_path / name)
    done = yolocli(*line.split(), cwd=tmp_path, preexec_fn=cap)
    assert (done.returncode, said in done.stderr) == (1, True), done.stderr


def test_too_many_boxes_for_nms_are_refused(tmp_path):
    text = NET + "[conv]\nfilters=6\nactivation=linear\n[yolo]\nclasses=1\nanchors=1,1"
    make(tmp_path, {"a.jpg": IMAGE, "a.cfg": text, "a.weights": HEADER + bytes(4 * 24)})
    done = run("detect", tmp_path / "a.jpg", "-m", tmp_path / "a.cfg", "--threshold", 0.1)
    assert (done.exit_code, "limit of 100,000" in done.stderr) == (1, True)
