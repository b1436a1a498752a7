"""Time `yolocli check` on many distinct images beside decoding them, and count the copies found."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from harness import YOLOCLI, measure, print_header, print_row, spread

from yolocli.core.cores import usable_cores
from yolocli.media.images import read_image

COPIES = 500


def make(photographs: list[Path], count: int, folder: Path) -> None:
    """Each image is four photographs, so no two are alike. The last ones are changed copies."""
    parts = [cv2.resize(read_image(path), (250, 188)) for path in photographs]

    def write(number: int) -> None:
        original = number % (count - COPIES)
        a, b, c, d = random.Random(original).sample(parts, 4)
        pixels = np.vstack([np.hstack([a, b]), np.hstack([c, d])])
        if original != number:
            pixels = cv2.convertScaleAbs(cv2.resize(pixels, (416, 416)), alpha=1.15)
        (folder / f"{number}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels, 75, "RGB", "420"))
        (folder / f"{number}.txt").write_text("0 0.5 0.5 0.4 0.4\n")

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(write, range(count)))


def decoding_seconds(folder: Path) -> float:
    def decode(path: Path) -> int:
        return len(simplejpeg.decode_jpeg(path.read_bytes()))

    started = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        sum(pool.map(decode, folder.glob("*.jpg")))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, help="a folder of a few thousand")
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    print_header(
        "Images", "Decoding, s", "check, s", "Peak MB", f"Of {COPIES} copies", "Other groups"
    )
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            make(sorted(options.photographs.iterdir())[:3000], count, folder := Path(scratch))
            rounds = [
                (decoding_seconds(folder), *measure([YOLOCLI, "check", folder])) for _ in range(3)
            ]
            report = json.loads(subprocess.check_output([YOLOCLI, "check", folder]))
        groups = [
            {int(Path(path).stem) % (count - COPIES) for path in g["paths"]}
            for g in report["duplicates"]
        ]
        right = sum(len(group) == 1 for group in groups)
        figures = map(spread, zip(*rounds, strict=True))
        print_row(f"{count:,}", *figures, str(right), str(len(groups) - right))


if __name__ == "__main__":
    main()
