"""Measure what tiling recovers, the memory of a long job, and `yolocli darknet` beside Darknet."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from harness import YOLOCLI, in_turn, measure, print_header, print_row, spread
from mosaics import precision_and_recall, write_mosaics

from yolocli import Detector
from yolocli.models.catalog import BUILT_IN

_WITH_STDIN = ["sh", "-c", 'list=$1; shift; exec "$@" <"$list"', "sh"]


def tiling(data: Path, scratch: Path) -> None:
    def score(dataset: Path, model: Path, tile: bool = False) -> tuple[list[float], float]:
        command = [YOLOCLI, "eval", dataset, "-q", "-m", model, "--protocol", "voc"]
        report = json.loads(subprocess.check_output([*map(str, command), *["--tile"] * tile]))
        detector, started = Detector(model, tile=tile), time.perf_counter()
        figures = [report["map"], *precision_and_recall(dataset, detector)]
        return figures, (time.perf_counter() - started) / report["images"]

    sets = []
    for shift in 0, 137:
        (folder := scratch / str(shift)).mkdir()
        sets.append(write_mosaics(data / "voc-sample", folder, 250, shift))
    print_header("Model", "Figure", "Separate images", "Mosaics", "`--tile`", "Shifted")
    trained = (data / "models" / f"{n}-voc.cfg" for n in ("yolo-fastest", "mnv2-yolov3-nano"))
    for model in (Path(BUILT_IN), *trained):
        alone, untiled = (score(dataset, model)[0] for dataset in sets[0])
        tiled = [score(mosaics, model, tile=True) for _, mosaics in sets]
        for n, figure in enumerate(("mAP", "Precision", "Recall")):
            shares = (f"{100 * own[n]:.1f} ({own[n] / alone[n]:.0%})" for own, _ in tiled)
            plain = (f"{100 * own[n]:.1f}" for own in (alone, untiled))
            print_row("" if n else model.stem, figure, *plain, *shares)
        print_row("", "Seconds a mosaic", "", "", *(f"{seconds:.1f}" for _, seconds in tiled))


def long_job(data: Path, scratch: Path) -> None:
    """Each path is another, so that anything kept for each of them shows."""
    model = data / "models" / "yoloface-500k-v2.cfg"
    command = [YOLOCLI, "detect", "-", "-m", model, "--size", "64", "-o", scratch / "out.jsonl"]
    images = sorted((data / "voc-sample").absolute().rglob("*.jpg"))
    for number in range(200):
        os.symlink(images[0].parent, scratch / f"link{number}")
    paths = [f"{scratch}/link{n}/{image.name}\n" for n in range(200) for image in images]
    print_header("Paths on stdin", "Seconds", "Peak MB", "Resumed at the end: seconds", "Peak MB")
    for count in 5_000, 50_000:
        (scratch / "list").write_text("".join(islice(cycle(paths), count)))
        (scratch / "out.jsonl").unlink(missing_ok=True)
        costs = [measure([*_WITH_STDIN, scratch / "list", *command, "--resume"]) for _ in range(2)]
        print_row(f"{count:,}", *(f"{c.seconds:.1f} | {c.megabytes:.0f}" for c in costs))


def drop_in(data: Path, darknet: Path, scratch: Path) -> None:
    model, images = data / "models" / "yolo-fastest-voc", (data / "voc-sample").rglob("*.jpg")
    (scratch / "list.txt").write_text("".join(f"{path}\n" for path in images))
    (scratch / "voc.data").write_text(f"names={model}.names")
    os.symlink(darknet.with_name("data"), scratch / "data")
    line = ["detector", "test", "voc.data", f"{model}.cfg", f"{model}.weights", "-dont_show"]
    start = [*_WITH_STDIN, scratch / "list.txt", "env", "-C", scratch]
    programs = [darknet], [YOLOCLI, "darknet"]
    theirs, ours = in_turn([[*start, *p, *line, "-out", "r.json"] for p in programs], 3)
    print_header("`detector test -out`, 250 images: Darknet, s", "yolocli", "Ratio")
    print_row(*map(spread, (theirs.seconds, ours.seconds, theirs.seconds / ours.seconds)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--darknet", type=Path, help="a compiled AlexeyAB darknet")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data, scratch = options.data.absolute(), Path(folder)
        tiling(data, scratch)
        long_job(data, scratch)
        if options.darknet:
            drop_in(data, options.darknet.absolute(), scratch)
        else:
            print("\nDarknet is skipped: give --darknet.")


if __name__ == "__main__":
    main()
