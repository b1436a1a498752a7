"""Time `yolocli eval` beside `darknet detector map`, on the same model and labels."""

import argparse
import os
import tempfile
from pathlib import Path

from harness import (
    YOLOCLI,
    Command,
    darknet_dataset,
    in_turn,
    measure,
    print_header,
    print_row,
    spread,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--voc", type=Path, help="a devkit folder to use instead of its sample")
    parser.add_argument("--darknet", type=Path, help="AlexeyAB's program, with AVX and OpenMP")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    voc, cfg = (
        options.voc or options.data / "voc-sample",
        options.data / "models/yolo-fastest-voc.cfg",
    )

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YOLOCLI_CACHE"] = f"{scratch}/cache"
        data = darknet_dataset(voc, cfg.with_suffix(".names"), Path(scratch, "labels"))
        measure([YOLOCLI, "detect", next(voc.glob("JPEGImages/*")), "-m", cfg])
        runs: dict[str, Command] = {
            f"eval --protocol {protocol}": [
                YOLOCLI,
                "eval",
                data,
                "-m",
                cfg,
                "--protocol",
                protocol,
            ]
            for protocol in ("darknet", "coco")
        }
        if options.darknet:
            weights = cfg.with_suffix(".weights")
            runs["darknet detector map"] = [options.darknet, "detector", "map", data, cfg, weights]
        costs = in_turn(list(runs.values()), options.repeats)
    print_header("Program", "Seconds", "As a multiple of the first")
    for title, (seconds, _) in zip(runs, costs, strict=True):
        print_row(title, spread(seconds), spread(seconds / costs[0].seconds, 1, "x"))


if __name__ == "__main__":
    main()
