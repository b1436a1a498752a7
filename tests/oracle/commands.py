"""A small Darknet project, and command lines for it. To record Darknet's answers, run in tests/:

python -m oracle.commands PATH/TO/darknet
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from seeded import seeded_pixels

from oracle.cases import CLASSIFIER_CASES, HEAD_CASES, RECORDED

MODEL = "case.cfg case.weights"
TREE = "a -1\nb -1\nc 0\nd 0\ne 0\nf 2\ng 2\n"
LABELS = "none", "1.png", "other", "2.png", "4.png", "3.png", "obj"  # Each is looked for in a path.
# Each command line, and the files that it writes.
COMMANDS = {
    "test": (
        f"detector test obj.data {MODEL} -dont_show -ext_output -thresh .66 -out r.json",
        ["r.json"],
    ),
    "letterbox": (
        f"detector test obj.data {MODEL} -thresh .66 -letter_box -ext_output -dont_show",
        [],
    ),
    "map": (f"detector map obj.data {MODEL} -iou_thresh 0.3", []),
    "points": (f"detector map hard.data {MODEL} -iou_thresh 0.3 -points 101", []),
    "anchors": (
        "detector calc_anchors obj.data -num_of_clusters 2 -width 416 -height 320",
        ["anchors.txt", "counters_per_class.txt"],
    ),
    "cells": ("detector calc_anchors obj.data -num_of_clusters 2 -width 13 -height 13", []),
    "voc": (f"detector valid obj.data {MODEL}", ["results/comp4_det_test_traffic light.txt"]),
    "coco": (f"detector valid coco.data {MODEL}", ["results/coco_results.json"]),
    "recall": (f"detector recall obj.data {MODEL}", []),
    **{
        f"{action} {name}": (
            f"classifier {action} {name}.data {name}/case.cfg {name}/case.weights{flags}",
            [],
        )
        for name in CLASSIFIER_CASES
        for action, flags in (("predict", " -t 4"), ("valid", ""))
    },
    "partial": (f"partial {MODEL} case.conv.1 1", ["case.conv.1"]),
}


def write_project(folder):
    """The labels have two sizes, which are thus the best two anchors."""
    network, _ = HEAD_CASES["yolo"].write(folder)
    steps = np.float32(network.size[1] - 1)
    faulty = next(h for h in range(20, 999) if steps * (np.float32(h - 1) / steps) < h - 1)
    (folder / "obj").mkdir()
    (folder / "results").mkdir()
    random = np.random.RandomState(0)
    for number, height in enumerate((40, 90, faulty, 64), 1):
        Image.fromarray(seeded_pixels(80, height, seed=number)).save(folder / f"obj/{number}.png")
        for name in f"{number}", f"hard{number}":
            (folder / f"obj/{name}.txt").write_text(
                "".join(
                    "{} {:.3f} {:.3f} {}\n".format(n % 3, *random.uniform(0.3, 0.7, 2), size)
                    for n, size in enumerate(["0.25 0.2", "0.5 0.6"] * 3)
                )
            )
    for name, case in CLASSIFIER_CASES.items():
        (folder / name).mkdir()
        case.write(folder / name)
    data = "classes= 3\ntrain  = list.txt\nvalid = list.txt\nnames = obj.names\n"
    for name, text in {
        "list.txt": "".join(f"obj/{n}.png\n" for n in range(1, 5)),
        "hard.txt": "".join(f"obj/hard{n}.png\n" for n in range(1, 5)),
        "obj.names": "cat\ndog\ntraffic light\n",
        "obj.data": data,
        "hard.data": data + "difficult = hard.txt\n",
        "coco.data": "eval=coco\nvalid=one.txt\n" + data,
        "one.txt": "obj/3.png\n",
        "case.tree": TREE,
        "labels.list": "".join(f"{label}\n" for label in LABELS),
        **{
            f"{name}.data": "classes=7\ntop=2\nvalid=list.txt\nlabels=labels.list\n"
            for name in CLASSIFIER_CASES
        },
    }.items():
        (folder / name).write_text(text)


def answer(program, name, folder):
    """Run a command with the list on stdin. Return its output, and that of each file."""
    line, files = COMMANDS[name]
    with (folder / "list.txt").open() as stdin:
        done = subprocess.run(
            [*program, *line.split()],
            stdin=stdin,
            capture_output=True,
            cwd=folder,
            text=True,
            check=True,
        )
    recalls = [line for line in done.stderr.splitlines() if "Recall:" in line]
    return {"stdout": "\n".join(recalls) or done.stdout} | {
        file: hashlib.sha256((folder / file).read_bytes()).hexdigest()
        if ".conv." in file
        else (folder / file).read_text()
        for file in files
    }


if __name__ == "__main__":
    darknet = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        write_project(Path(scratch))
        os.symlink(darknet.with_name("data"), Path(scratch, "data"))  # Its letters, for drawing.
        answers = {name: answer([darknet], name, Path(scratch)) for name in COMMANDS}
    (RECORDED / "commands.json").write_text(json.dumps(answers, indent=1) + "\n")
