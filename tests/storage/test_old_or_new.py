"""Every command that writes, with a fault at each step in turn."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT
from labelsets import CAT_LINE, make
from oracle.cases import CLASSIFIER_CASES
from PIL import Image
from seeded import seeded_pixels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's forks and signals")

MODEL, DARKNET = "-m m/case.cfg --threads 1", "d/obj.data m/case.cfg m/case.weights"
DETECT = f"detect d/0.png d/1.png {MODEL} --force"
# What the old and the new command share, what each adds, and the outputs if there are several.
COMMANDS = {
    "convert to a new folder": ("", "", "convert d --to darknet -o new/out --force"),
    "convert": ("convert d --to darknet -o out --force", "", "--drop cat"),
    "split": ("split d --force", "--valid 0.5", "--valid 0.25"),
    "convert to another format": ("convert d -o out --force", "--to voc", "--to bbox --copy"),
    "convert to one file": ("convert d --to coco -o out.json --force", "", "--drop cat"),
    "check": ("check d --draw out --force", "", "--names other.names"),
    "check as a page": ("check d --report out.html --force", "", "--names other.names"),
    "merge": ("convert d d/0.txt --to cvat -o out --force", "", "--drop cat"),
    "eval's rows": (f"eval d {MODEL} --mistakes out.csv --force", "", "--threshold 0.9"),
    "anchors": (
        "anchors d -m m/case.cfg -o a.cfg --plot p.png --force",
        "--size 128",
        "",
        "a",
        "p",
    ),
    "detect": (f"{DETECT} -o o.jsonl --draw p", "--threshold 0.7", "--threshold 1", "o", "p"),
    "detect with crops": (f"{DETECT} --crops out", "--threshold 0.7", "--threshold 1"),
    "detect as coco": (f"{DETECT} --format coco -o out.json", "--threshold 0.7", "--threshold 1"),
    "detect as darkflow": (f"{DETECT} --format darkflow -o o", "--threshold 0.7", "--threshold 1"),
    "eval": (f"eval d {MODEL} --draw out --force", "--worst 3", "--worst 2 --threshold 0.9"),
    "classify": ("classify d/0.png -m c/case.cfg -o out.csv --force", "", "--top 1"),
    "export": (f"export {MODEL} -o out.onnx --force", "", "--dynamic-batch"),
    "darknet partial": ("darknet partial m/case.cfg m/case.weights out", None, "1"),
    "darknet valid": (f"darknet detector valid {DARKNET}", None, ""),
    "darknet calc_anchors": (
        "darknet detector calc_anchors d/obj.data -width 64 -height 64 -num_of_clusters",
        "1",
        "2",
    ),
}
THOROUGH = ("convert", "split", "detect", "export")
KINDS = ("kill", "error", "full", "interrupt", "kill without exchange")


@pytest.fixture
def home(tmp_path, model):
    labels = {f"d/{n}.txt": f"{CAT_LINE}1 0.5 0.5 0.{n + 1} 0.2\n" for n in range(4)}
    texts = {
        "results/comp4_det_test_cat.txt": "Darknet's own",
        "d/obj.names": "cat\ndog\ntraffic light\n",
        "other.names": "dog\ncat\ntraffic light\n",
        "d/obj.data": "classes=3\nnames=d/obj.names\ntrain=d/train.txt\nvalid=d/train.txt\n",
        "d/train.txt": "".join(f"d/{n}.png\n" for n in range(4)),
    }
    home = make(tmp_path / "home", labels | texts)
    for n in range(4):
        Image.fromarray(seeded_pixels(60, 40, seed=n)).save(home / f"d/{n}.png")
    shutil.copytree(model.parent, home / "m")
    (home / "c").mkdir()
    CLASSIFIER_CASES["pooled"].write(home / "c")
    return home


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        pytest.param(name, kind, marks=[pytest.mark.slow] * ((name, kind) != ("split", "kill")))
        for name in COMMANDS
        for kind in KINDS[: 5 if name in THOROUGH else 3]
    ],
)
def test_the_output_is_old_or_new_and_a_rerun_leaves_nothing_hidden(name, kind, home):
    shared, before, after, *outputs = COMMANDS[name]
    first = f"{shared} {before}" if shared and before is not None else ""
    command = [sys.executable, ROOT / "tests/faults.py", kind, first, f"{shared} {after}"]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    old, new, faults = json.loads(done.stdout).values()
    assert old != new and faults
    for step, status, said, left, again, finally_, hidden in faults:
        for start in outputs or [""]:
            own, was, will_be = (
                {item for item in files.items() if item[0].startswith(start)}
                for files in (left, old, new)
            )
            if kind == "kill without exchange":
                assert own <= was or own <= will_be, step
            else:
                assert own in (was, will_be), step
        assert (status or left == new) and "Traceback" not in said and status != 99, (step, said)
        assert (again[1], finally_, hidden) == (0, new, []), (step, again)
