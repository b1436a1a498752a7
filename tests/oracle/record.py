"""Record Darknet's answers again, after changing a case. Run in tests/:

python -m oracle.record ALEXEYAB_LIBRARY PJREDDIE_LIBRARY
"""

import json
import sys
import tempfile
from pathlib import Path

from seeded import seeded_pixels

from oracle.cases import HEAD_CASES, LAYER_CASES, LOSS_CASES, LOSS_LABELS, RECORDED
from oracle.library import Darknet, train_one_step
from yolocli.network.weights import Weights


def answer(case, libraries):
    with tempfile.TemporaryDirectory() as folder:
        network, weights = case.write(Path(folder))
        darknet = Darknet(libraries[case.fork], case.fork, network, weights)
    channels = network.net.channels
    if not network.heads:
        output = darknet.predict(seeded_pixels(*network.size, channels))
        return [float(f"{value:.6g}") for value in output]
    rows = darknet.detect(seeded_pixels(*case.image, channels), case.threshold)
    return [[row[0], round(row[1], 6), *(round(value, 3) for value in row[2:])] for row in rows]


def slopes(case, library):
    """Return the loss's slope for every bias, from how far one step of training moves it."""
    with tempfile.TemporaryDirectory() as folder:
        network, weights = case.write(Path(folder))
        result = weights.with_name("after.weights")
        pixels = seeded_pixels(*network.size)
        train_one_step(library, network, weights, pixels, LOSS_LABELS, result)
        before, after = Weights(weights, network), Weights(result, network)
        moves = [before[array] - after[array] for array in network.stored if array.role == "bias"]
    return [round(float(value), 5) for move in moves for value in move]


def write(name, answers):
    lines = (
        f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}"
        for key, value in answers.items()
    )
    (RECORDED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    libraries = dict(zip(("alexeyab", "pjreddie"), sys.argv[1:], strict=True))
    for file, cases in ("layers.json", LAYER_CASES), ("heads.json", HEAD_CASES):
        write(file, {name: answer(case, libraries) for name, case in cases.items()})
    write("losses.json", {name: slopes(c, libraries["alexeyab"]) for name, c in LOSS_CASES.items()})
