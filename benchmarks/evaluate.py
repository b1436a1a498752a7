"""Score two models on VOC data, and time `yolocli eval` beside `darknet detector map`."""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import YOLOCLI, Command, measure, print_header, print_row


def timed(command: Command) -> tuple[str, float]:
    start = time.perf_counter()
    output = subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL, text=True)
    return output, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--voc", type=Path, help="a devkit folder to use instead of its sample")
    parser.add_argument("--darknet", type=Path, help="AlexeyAB's program, with AVX and OpenMP")
    options = parser.parse_args()
    voc, models = options.voc or options.data / "voc-sample", options.data / "models"

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YOLOCLI_CACHE"] = f"{scratch}/cache"
        print_header("Model", "Protocol", "Threshold", "mAP", "Seconds")
        for name in ("yolo-fastest-voc", "mnv2-yolov3-nano-voc"):
            cfg = models / f"{name}.cfg"
            measure([YOLOCLI, "detect", next(voc.glob("JPEGImages/*")), "-m", cfg])
            runs = [("darknet", 0.005), ("voc07", 0.005), ("voc", 0.005)]
            for protocol, threshold in runs + [("coco", 0.001), ("voc07", 0.0001)] * (
                "fastest" in name
            ):
                command = [
                    YOLOCLI,
                    "eval",
                    voc,
                    "-m",
                    cfg,
                    "--protocol",
                    protocol,
                    "--threshold",
                    threshold,
                ]
                output, seconds = timed(command)
                print_row(
                    name,
                    protocol,
                    threshold,
                    f"{100 * json.loads(output)['map']:.2f}",
                    f"{seconds:.1f}",
                )
        if options.darknet:
            cfg, labels = models / "yolo-fastest-voc.cfg", Path(scratch, "labels")
            names = ["--names", cfg.with_suffix(".names")]
            measure(
                [
                    YOLOCLI,
                    "convert",
                    voc,
                    "--to",
                    "darknet",
                    "--drop-difficult",
                    "-o",
                    labels,
                    *names,
                ]
            )
            output, seconds = timed(
                [
                    options.darknet,
                    "detector",
                    "map",
                    labels / "obj.data",
                    cfg,
                    cfg.with_suffix(".weights"),
                ]
            )
            print_row(
                cfg.stem,
                "Darknet itself",
                0.005,
                re.findall(r"or ([\d.]+) %", output)[-1],
                f"{seconds:.1f}",
            )


if __name__ == "__main__":
    main()
