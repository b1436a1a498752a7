"""Time `yolocli detect` and the Python API beside an OpenCV 4 script, as whole processes."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from harness import (
    HERE,
    YOLOCLI,
    Command,
    linked_images,
    measure,
    medians,
    print_header,
    print_row,
    seeded_weights,
)

from yolocli.models.catalog import BUILT_IN, BUILT_IN_WEIGHTS, CATALOG, CFG_FOLDER

# Each model, with enough images for a few seconds of work.
MODELS = {
    BUILT_IN: 300,
    "yolo-fastest-1.1-xl-coco": 500,
    "yolo-fastest-voc": 500,
    "yolov3-tiny": 200,
    "yolov4-tiny": 200,
    "yolov3": 25,
    "yolov4": 13,
}
API = (
    "import sys, pathlib, yolocli\n"
    "cfg, weights, device, folder = sys.argv[1:]\n"
    "detector = yolocli.Detector(cfg, weights=weights, device=device)\n"
    "for result in detector.stream(sorted(pathlib.Path(folder).iterdir())): result.detections"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opencv", required=True, help="a Python that has OpenCV 4")
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--images", type=Path, help="a folder of JPEGs to use instead of its own")
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["YOLOCLI_CACHE"] = f"{scratch}/cache"

        def images(count: int) -> Path:
            source = options.images or options.data / "coco-sample"
            return linked_images(source, count, Path(scratch, str(count)))

        def commands(name: str) -> list[Command]:
            cfg = options.data / "models" / f"{name}.cfg"
            weights = cfg.with_suffix(".weights")
            if name == BUILT_IN:
                cfg, weights = CFG_FOLDER / cfg.name, BUILT_IN_WEIGHTS
            elif name in CATALOG:
                cfg = CATALOG[name].cfg
                weights = seeded_weights(cfg, Path(scratch, f"{name}.weights"))
            return [
                [options.opencv, HERE / "opencv_detect.py", cfg, weights],
                [YOLOCLI, "detect", "-m", cfg, "--weights", weights, "--device", options.device],
                [sys.executable, "-c", API, cfg, weights, options.device],
            ]

        print_header(
            *("Model", "OpenCV, ms an image", "yolocli", "Ratio", "API", "OpenCV, one image, s"),
            *("yolocli", "Ratio", "First run, s", "Peak MB: OpenCV, yolocli, first run"),
        )
        for name in options.models:
            count, programs = MODELS.get(name, 25), commands(name)
            first = measure([*programs[1], images(1)])
            one = medians([[*program, images(1)] for program in programs], options.repeats + 2)
            many = medians([[*program, images(count)] for program in programs], options.repeats)
            peer, ours, api = (
                1000 * (m.seconds - o.seconds) / (count - 1) for m, o in zip(many, one, strict=True)
            )
            print_row(
                *(name, f"{peer:.1f}", f"{ours:.1f}", f"{peer / ours:.2f}x", f"{api:.1f}"),
                *(f"{one[0].seconds:.2f}", f"{one[1].seconds:.2f}"),
                *(f"{one[0].seconds / one[1].seconds:.2f}x", f"{first.seconds:.2f}"),
                f"{many[0].megabytes:.0f}, {many[1].megabytes:.0f}, {first.megabytes:.0f}",
            )

        print_header("Images, yolo-fastest-voc", "Seconds", "Peak MB")
        program = commands("yolo-fastest-voc")[1]
        measure([*program, images(1)])
        for count in (500, 5000):
            cost = measure([*program, images(count)])
            print_row(f"{count:,}", f"{cost.seconds:.1f}", f"{cost.megabytes:.0f}")


if __name__ == "__main__":
    main()
