"""Input beyond docs/limits.md is refused unread. The large files are sparse."""

import os

import pytest
from labelsets import CAT, CAT_LINE, IMAGE, coco, make, run, xml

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
