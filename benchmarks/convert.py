"""Time `yolocli convert` beside other converters, and `anchors` on a million boxes."""

import argparse
import os
import random
import shutil
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
from harness import (
    HERE,
    YOLOCLI,
    Command,
    Cost,
    in_turn,
    measure,
    median,
    print_header,
    print_row,
    spread,
)
from numpy.typing import NDArray

DIRECTIONS = (
    ("voc", "darknet"),
    ("darknet", "voc"),
    ("coco", "darknet"),
    ("darknet", "coco"),
    ("voc", "coco"),
    ("coco", "voc"),
)
PEERS = ("labelformat", "globox", "hotcoco")


def make_sets(devkit: Path, count: int, root: Path) -> Path:
    """Repeat a VOC dataset up to `count` images, and write it in each format, with its images."""
    voc, darknet, coco = (root / name for name in ("voc", "darknet", "coco"))
    for folder in (voc / "Annotations", voc / "images", darknet / "labels", coco):
        folder.mkdir(parents=True)
    for index, xml in zip(range(count), cycle(sorted(devkit.absolute().glob("Annotations/*.xml")))):
        text = xml.read_text().replace(f"{xml.stem}.jpg", f"{index:06}.jpg")
        (voc / f"Annotations/{index:06}.xml").write_text(text)
        os.symlink(xml.parent.parent / f"JPEGImages/{xml.stem}.jpg", voc / f"images/{index:06}.jpg")
    measure([YOLOCLI, "convert", voc, "--to", "coco", "-o", coco / "coco.json"])
    measure([YOLOCLI, "convert", voc, "--to", "darknet", "--no-images", "-o", root / "made"])
    (root / "made/obj").replace(darknet / "labels")
    names = (root / "made/obj.names").read_text()
    for folder in (voc, darknet, coco):
        (folder / "obj.names").write_text(names)
        if folder != voc:
            shutil.copytree(voc / "images", folder / "images", symlinks=True)
    numbered = "".join(f"  {n}: {name}\n" for n, name in enumerate(names.splitlines()))
    for folder in (darknet, darknet / "labels"):
        (folder / "data.yaml").write_text(f"path: .\ntrain: images\nnc: 20\nnames:\n{numbered}")
    return root


def seconds(commands: list[Command], output: Path, repeats: int) -> list[NDArray[np.float64]]:
    def run(command: Command) -> Cost:
        os.sync()
        cost = measure(command)
        # Deleting thousands of files would slow the next run's file creation, so that waits.
        output.rename(tempfile.mkdtemp(dir=output.parent))
        return cost

    return [costs.seconds for costs in in_turn(commands, repeats, run)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has the peers")
    parser.add_argument("--voc", type=Path, required=True, help="a VOC devkit folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--images", type=int, default=5_000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")

        def ours(root: Path, source: str, target: str, *flags: str) -> Command:
            output = out / "coco.json" if target == "coco" else out
            return [YOLOCLI, "convert", root / source, "--to", target, "-o", output, *flags]

        root = make_sets(options.voc, options.images, Path(scratch, "sets"))
        print_header(f"{options.images:,} images", "yolocli, s", "With --no-images", *PEERS)
        for source, target in DIRECTIONS:
            peers = [
                [options.peers, HERE / "peer_convert.py", p, source, target, root / source, out]
                for p in PEERS
            ]
            both = [ours(root, source, target), ours(root, source, target, "--no-images")]
            own, bare, *others = seconds([*both, *peers], out, options.repeats)
            ratios = (spread(theirs / own, 1, "x") for theirs in others)
            print_row(f"{source} to {target}", spread(own, 2), median(bare, 2), *ratios)

        out.mkdir()
        size = random.Random(0).betavariate
        for index in range(20_000):
            lines = (f"0 0.5 0.5 {size(1.2, 4):.6f} {size(1.5, 4):.6f}\n" for _ in range(50))
            (out / f"{index}.txt").write_text("".join(lines))
        print_header("anchors", "Seconds", "Peak MB")
        for name, folder in ("Those images", root / "voc"), ("1,000,000 boxes", out):
            [costs] = in_turn([[YOLOCLI, "anchors", folder]], options.repeats)
            print_row(name, spread(costs.seconds), median(costs.megabytes))


if __name__ == "__main__":
    main()
