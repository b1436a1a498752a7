"""Time `yolocli detect` beside the OpenCV 4 script on other kinds of input, and other models."""

import argparse
import os
import tempfile
from pathlib import Path

from harness import (
    PEER,
    YOLOCLI,
    Command,
    even,
    folder_costs,
    in_turn,
    linked_images,
    measure,
    median,
    model_files,
    print_header,
    print_row,
    spread,
)
from PIL import Image

SMALL = "yolo-fastest-1.1-xl-coco"
# The model, the images' size and suffix, their number, and the options.
CASES: dict[str, tuple[str, tuple[int, int] | None, str, int, dict[str, str]]] = {
    "Thumbnails, 160x120": (SMALL, (160, 120), "jpg", 300, {}),
    "12-megapixel JPEGs": (SMALL, (4000, 3000), "jpg", 60, {}),
    "PNGs": (SMALL, None, "png", 200, {}),
    "--draw": (SMALL, None, "jpg", 200, {"DRAW": "drawn"}),
    "--draw, 12 megapixels": (SMALL, (4000, 3000), "jpg", 30, {"DRAW": "drawn"}),
    "--threshold 0.001": (SMALL, None, "jpg", 100, {"THRESHOLD": "0.001"}),
    **{
        name: (name, None, "jpg", 12, {}) for name in ("yolov1", "yolo9000", "yolov4-csp", "yolov7")
    },
}
_OPENCV_CANNOT_READ = ("yolov1", "yolo9000")


def row(case: str, options: argparse.Namespace, scratch: Path) -> list[str]:
    name, size, suffix, count, settings = CASES[case]
    count = even(count * options.scale)
    originals = sorted((options.data / "coco-sample").rglob("*.jpg"))[: 6 if size else 40]
    for original in originals:
        image = Image.open(original).convert("RGB")
        (image.resize(size) if size else image).save(scratch / f"{original.stem}.{suffix}")
    sources = sorted(scratch.glob(f"*.{suffix}"))

    def images(count: int) -> Path:
        return linked_images(sources, count, scratch / str(count))

    (scratch / "drawn").mkdir()
    cfg, weights = model_files(name, options.data, scratch)
    ours: list[object] = [YOLOCLI, "detect", "-m", cfg, "--weights", weights, "--force"]
    peer: list[object] = ["env"]
    for key, value in settings.items():
        value = str(scratch / value) if key == "DRAW" else value
        ours, peer = [*ours, f"--{key.lower()}", value], [*peer, f"{key}={value}"]
    programs = [ours]
    if name not in _OPENCV_CANNOT_READ:
        # OpenCV takes its own threshold from the cfg, or else 0.2.
        thresh = f"[yolo]\nthresh={settings.get('THRESHOLD', 0.2)}"
        (scratch / "peer.cfg").write_text(cfg.read_text().replace("[yolo]", thresh))
        programs.append([*peer, options.peers, PEER, "opencv", scratch / "peer.cfg", weights])
    measure([*ours, images(1)])
    costs = folder_costs([(program, count) for program in programs], images, options.repeats)
    (mine, _, many), theirs = costs[0], [time for time, _, _ in costs[1:]]
    versus = ["cannot run it", ""]
    if theirs:
        versus = [median(theirs[0], 1), spread(theirs[0] / mine, 1, "x")]
    return [case, spread(mine), *versus, median(many.megabytes)]


def scaling(options: argparse.Namespace, scratch: Path) -> None:
    """Show that neither a long job nor several copies at once cost more than their share."""

    def images(count: int) -> Path:
        return linked_images(options.data / "coco-sample", count, scratch / str(count))

    ours: Command = [YOLOCLI, "detect", "-m", options.data / "models/yolo-fastest-voc.cfg"]
    measure([*ours, images(1)])
    print_header("yolo-fastest-voc", "Seconds", "Peak MB")
    short = round(500 * options.scale)
    runs = {f"{count:,} images": [*ours, images(count)] for count in (short, 10 * short)}
    script = 'folder=$1; shift; find "$folder" -name "*.jpg" | xargs "$@"'
    for copies in (1, 8):
        xargs = ["sh", "-c", script, "sh", images(8 * short), "-n", short, "-P", copies]
        runs[f"{8 * short:,} images, xargs -n {short} -P {copies}"] = [*xargs, *ours]
    for title, costs in zip(runs, in_turn(list(runs.values()), options.repeats), strict=True):
        print_row(title, spread(costs.seconds), median(costs.megabytes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has OpenCV 4")
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images")
    options = parser.parse_args()

    print_header("Input", "yolocli, ms an image", "OpenCV", "Ratio", "yolocli's peak MB")
    for case in [*CASES, None]:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["YOLOCLI_CACHE"] = f"{scratch}/cache"
            if case:
                print_row(*row(case, options, Path(scratch)))
            else:
                scaling(options, Path(scratch))


if __name__ == "__main__":
    main()
