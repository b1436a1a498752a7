"""Saved detections made by hand, and scoring them."""

import json

from labelsets import make, run

FAR = (0, 70, 15, 95)


def record(path, *found):
    """Each detection is (score, name, x1, y1, x2, y2)."""
    detections = [
        {"class_id": 0, "name": name, "score": score, "box": box} for score, name, *box in found
    ]
    return json.dumps({"path": path, "width": 200, "height": 100, "detections": detections}) + "\n"


def evaluate(*arguments):
    done = run("eval", *arguments)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout) | {"said": done.stderr}


def score(folder, files, found, *options):
    make(folder / "set", files)
    return evaluate(
        folder / "set", "--predictions", make(folder, {"p.jsonl": found}) / "p.jsonl", *options
    )
