"""Damaged copies of each kind of file that yolocli reads. A command must work, or say why not.

The tests try a few of each. To go on for longer, under a cap on time and memory, run in tests/:

python fuzzing.py FIRST_SEED SECONDS
"""

import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
from contextlib import chdir
from itertools import count
from pathlib import Path

from labelsets import (
    CAT,
    CAT_BOX,
    CAT_CSV,
    CAT_LINE,
    CAT_REGION,
    CAT_SHAPE,
    DOG,
    DOG_LINE,
    IMAGE,
    coco,
    cvat,
    labelme,
    make,
    run,
    task,
    xml,
    zipped,
)
from oracle.cases import HEAD_CASES, LAYER_CASES

WORDS = [
    *b"0 -1 1 2 3 7 64 0.5 1e9 1e400 -1e308 99999999999999999999 nan inf null true x".split(),
    *(b"", b"[]", b"{}", b'""', b"\0", b"\xff", b"\n", b",", b"..", b"/", b"&a", b"*a", b"\\ud800"),
    *("²".encode(), "٣".encode(), b"9" * 5000, b"[" * 3000, b"a" * 300),
]
FOUND = {"class_id": 0, "name": "cat", "score": 0.9, "box": CAT[1:]}
FRAME = {"path": "a.mp4", "width": 200, "height": 100, "detections": [FOUND]}
PLACE = {"center_x": 0.3, "center_y": 0.3, "width": 0.5, "height": 0.5}
DARKNET = {
    "a.jpg": IMAGE,
    "a.txt": CAT_LINE + DOG_LINE,
    "obj.names": "cat\ndog\n",
    "l.txt": "a.jpg\n",
}
LABELS = ["check .", "convert . --to coco -o -", "convert . --to voc -o out", "anchors . --count 1"]
SCORE = ["eval a.txt --predictions p.json", "eval a.txt --predictions p.json --protocol coco"]
# The file to damage, its neighbours, and the commands.
KINDS = {
    "cfg": ("case.cfg", {"a.jpg": IMAGE}, ["detect a.jpg -m case.cfg", "info case.cfg"]),
    "weights": (
        "case.weights",
        {"a.jpg": IMAGE},
        ["detect a.jpg -m case.cfg --draw d", "darknet partial case.cfg case.weights o 1"],
    ),
    "darknet": ("a.txt", DARKNET, LABELS),
    "names": ("obj.names", DARKNET, [*LABELS, "check . --draw d"]),
    "list": ("l.txt", DARKNET, ["check l.txt", "detect l.txt -m case.cfg"]),
    "data": (
        "o.data",
        DARKNET | {"o.data": "classes=2\ntrain=l.txt\nnames=obj.names\n"},
        [
            "check o.data",
            "darknet detector calc_anchors o.data -width 64 -height 64 -num_of_clusters 1",
        ],
    ),
    "yaml": (
        "data.yaml",
        DARKNET | {"data.yaml": "path: .\ntrain: l.txt\nnames:\n  0: cat\n  1: dog\n"},
        ["check data.yaml"],
    ),
    "voc": (
        "a.xml",
        {"a.jpg": IMAGE, "a.xml": xml(CAT, DOG)},
        [*LABELS, "convert . --to bbox -o other"],
    ),
    "bbox": (
        "a.txt",
        {"a.jpg": IMAGE, "a.txt": "2\n20 10 120 60 cat\n100 40 180 90 dog\n"},
        LABELS,
    ),
    "coco": (
        "c.json",
        {"a.jpg": IMAGE, "c.json": coco({"a.jpg": [CAT, DOG]})},
        [*LABELS, "convert . --to darknet -o other"],
    ),
    "labelme": ("a.json", {"a.jpg": IMAGE, "a.json": labelme(CAT_SHAPE)}, LABELS),
    "cvat": ("c.xml", {"a.jpg": IMAGE, "c.xml": cvat(CAT_BOX)}, LABELS),
    "label-studio": ("t.json", {"a.jpg": IMAGE, "t.json": [task(CAT_REGION)]}, LABELS),
    "tensorflow": ("t.csv", {"a.jpg": IMAGE, "t.csv": CAT_CSV}, LABELS),
    "oid": ("a.txt", {"a.jpg": IMAGE, "a.txt": "Tabby cat 20.5 10 120 60\n"}, LABELS),
    "zip": ("d.zip", {"d.zip": zipped({"a.xml": xml(CAT)})}, ["convert d.zip --to coco -o -"]),
    "csv": (
        "p.json",
        DARKNET
        | {
            "p.json": "path,width,height,class_id,name,score,x1,y1,x2,y2\n"
            "a.jpg,200,100,0,cat,0.9,1,2,30,40\n"
        },
        SCORE,
    ),
    "records": (
        "p.json",
        DARKNET | {"p.json": {"path": "a.jpg", "width": 200, "height": 100, "detections": [FOUND]}},
        SCORE,
    ),
    "frames": (
        "f.jsonl",
        {"f.jsonl": "".join(f"{json.dumps(FRAME | {'time': n / 5})}\n" for n in range(5))},
        ["track f.jsonl --fps 5 --format json", "track f.jsonl --fps 5 --online --format json"],
    ),
    "mot": (
        "det.txt",
        {"det.txt": "".join(f"{n},-1,{n},10,30,40,0.9\n" for n in range(1, 6))},
        ["track det.txt --fps 5 --zone a=0,0,50,50 --format json"],
    ),
    "results": (
        "p.json",
        DARKNET
        | {
            "p.json": [
                {
                    "filename": "a.jpg",
                    "objects": [
                        {
                            "class_id": 0,
                            "name": "cat",
                            "relative_coordinates": PLACE,
                            "confidence": 0.9,
                        }
                    ],
                }
            ]
        },
        SCORE,
    ),
    "coco-results": (
        "p.json",
        DARKNET
        | {"p.json": [{"image_id": "a", "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.9}]},
        [f"{line} --names obj.names" for line in SCORE],
    ),
}


def damaged(data, dice):
    for _ in range(dice.choice((1, 1, 2, 3))):
        spans = [
            m.span() for m in re.finditer(dice.choice((rb"[-\d.]+", rb"\w+", rb".+\n?")), data)
        ]
        start, end = dice.choice(spans or [(0, 0)])
        new = dice.choice(
            (dice.choice(WORDS),) * 5 + (data[start:end] * 2, dice.randbytes(end - start))
        )
        data = data[:start] + new + (data[end:] if dice.random() < 0.95 else b"")
    return data


def attempt(kind, seed, folder, damage=damaged):
    """Run the commands on one damaged file. Return their exit statuses."""
    (name, files, lines), dice = KINDS[kind], random.Random(f"{kind} {seed}")
    make(folder, files)
    if "case." in name + "".join(lines):
        cases = HEAD_CASES | LAYER_CASES if kind == "cfg" else HEAD_CASES
        cases[dice.choice(sorted(cases))].write(folder)
    (folder / name).write_bytes(damage((folder / name).read_bytes(), dice))
    statuses = []
    with chdir(folder):
        for line in lines:
            done = run(*line.split())
            statuses.append(done.exit_code)
            assert done.exit_code in (0, 1), (line, done.stderr)
            assert "enough memory" not in done.stderr, line
            if done.stdout and not line.startswith("darknet"):
                for text in done.stdout.splitlines() if "detect" in line else [done.stdout]:
                    json.loads(text, parse_constant=_not_json)
    return statuses


def _not_json(word):
    raise ValueError(f"{word} is not JSON")


def _too_slow(*_):
    raise AssertionError("it took over ten seconds")


if __name__ == "__main__":
    import resource
    import signal

    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2)
    signal.signal(signal.SIGALRM, _too_slow)
    end, seen = time.monotonic() + float(sys.argv[2]), set()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YOLOCLI_CACHE"] = f"{scratch}/cache"
        for seed in count(int(sys.argv[1])):
            if time.monotonic() > end:
                break
            for kind in KINDS:
                signal.alarm(10)
                try:
                    attempt(kind, seed, Path(scratch, "files"))
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    if (key := (kind, place.filename, place.lineno)) not in seen:
                        seen.add(key)
                        print(seed, *key, repr(error)[:200], flush=True)
                shutil.rmtree(Path(scratch, "files"))
    print(f"Stopped at seed {seed}, with {len(seen)} faults.")
