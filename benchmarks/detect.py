"""Time `yolocli detect` and the Python API beside their peers, as whole processes."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from harness import (
    PEER,
    YOLOCLI,
    Command,
    even,
    folder_costs,
    linked_images,
    measure,
    model_files,
    print_header,
    print_row,
)

from yolocli.models.catalog import BUILT_IN
from yolocli.network.graph import read_network

# Each model, with enough images for a few seconds of work.
MODELS = {
    BUILT_IN: 300,
    "yolo-fastest-1.1-xl-coco": 500,
    "yolov3-tiny": 200,
    "yolov4-tiny": 200,
    "yolov3": 24,
    "yolov4": 12,
}
API = (
    "import sys, pathlib, yolocli\n"
    "cfg, weights, device, folder = sys.argv[1:]\n"
    "detector = yolocli.Detector(cfg, weights=weights, device=device)\n"
    "for result in detector.stream(sorted(pathlib.Path(folder).iterdir())): result.detections"
)
# It reads paths from stdin, and saves a picture of each in its working directory.
DARKNET = 'cd "$4" && find "$5" -name "*.jpg" | "$1" detector test obj.data "$2" "$3" -dont_show'
_DARKNET_SHARE = 0.2  # Of the images, which is as long as the others take over all of them.


def programs(
    name: str, options: argparse.Namespace, scratch: Path
) -> tuple[dict[str, Command], dict[str, str]]:
    """Return commands that take a folder, and notes. Ratios are to the first command."""
    cfg, weights = model_files(name, options.data, scratch)
    model: Command = ["-m", cfg, "--weights", weights]
    detect: Command = [YOLOCLI, "detect", "--device", options.device]

    def exported(precision: str) -> Path:
        path = scratch / f"{precision}.onnx"
        command = [YOLOCLI, "export", *model, "--precision", precision, "-o", path]
        if precision == "int8":
            count = max(round(MODELS.get(name, 25) * options.scale / 4), 2)
            images = linked_images(options.data / "voc-sample", count, scratch / "calibration")
            command += ["--calibration", images]
        command += ["--dynamic-batch"] * (precision == "fp16")
        said = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
        if precision != "fp32":
            counts = "{reduced_convolutions} of {convolutions}".format_map(json.loads(said))
            notes[f"yolocli, convolutions in {precision}"] = counts
        return path

    first = measure(
        [*detect, *model, linked_images(options.data / "coco-sample", 1, scratch / "1")]
    )
    notes = {"yolocli, first run": f"{first.seconds:.1f} s"}
    ours: dict[str, Command] = {
        "yolocli": [*detect, *model],
        "yolocli, Python": [sys.executable, "-c", API, cfg, weights, options.device],
    }
    if options.gpu_peers:
        return {
            "ONNX Runtime loop": [sys.executable, PEER, "onnxruntime", exported("fp32")],
            "PyTorch fp16": [sys.executable, PEER, "pytorch", cfg, weights],
            **ours,
            "yolocli, fp16": [*detect, "-m", exported("fp16")],
        }, notes
    commands: dict[str, Command] = {
        "OpenCV 4.14": [options.peers, PEER, "opencv", cfg, weights],
        **ours,
        "yolocli, int8": [*detect, "-m", exported("int8")],
        "OpenVINO": [options.peers, PEER, "openvino", exported("fp32")],
    }
    if options.darknet:
        classes = read_network(cfg).head.classes
        (scratch / "obj.names").write_text("".join(f"{n}\n" for n in range(classes)))
        (scratch / "obj.data").write_text(f"classes={classes}\nnames=obj.names\n")
        arguments = (path.absolute() for path in (options.darknet, cfg, weights, scratch))
        commands["Darknet"] = ["sh", "-c", DARKNET, "sh", *arguments]
    return commands, notes


def column(name: str, options: argparse.Namespace, scratch: Path) -> dict[str, str]:
    def images(count: int) -> Path:
        return linked_images(options.data / "coco-sample", count, scratch / str(count))

    commands, notes = programs(name, options, scratch)
    count = MODELS.get(name, 25) * options.scale
    counts = [even(count * (_DARKNET_SHARE if key == "Darknet" else 1)) for key in commands]
    for key, command in commands.items():
        if key.startswith("yolocli, ") and key != "yolocli, Python":  # To fill the cache.
            measure([*command, images(1)])
    costs = folder_costs(list(zip(commands.values(), counts, strict=True)), images, options.repeats)
    peer_time, peer_one, _ = costs[0]
    cells = {"Darknet, in a folder": "skipped: no $DARKNET"} if not options.gpu_peers else {}
    for key, (time, one, many) in zip(commands, costs, strict=True):
        cells[f"{key}, in a folder"] = f"{time:.1f} ms, {peer_time / time:.2f}x"
        cells[f"{key}, one image"] = f"{one.seconds:.2f} s, {peer_one.seconds / one.seconds:.2f}x"
        cells[f"{key}, peak memory"] = f"{many.megabytes:.0f} MB"
    return cells | notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    peers = parser.add_mutually_exclusive_group(required=True)
    peers.add_argument("--peers", help="a Python that has OpenCV 4 and OpenVINO")
    peers.add_argument("--gpu-peers", action="store_true", help="use ONNX Runtime and PyTorch")
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--darknet", type=Path, help="AlexeyAB's program, with AVX and OpenMP")
    parser.add_argument("--models", nargs="+", default=list(MODELS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of images")
    options = parser.parse_args()

    rows = defaultdict(list)
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"YOLOCLI_CACHE": f"{scratch}/cache", "DEVICE": options.device}
            cells = column(name, options, Path(scratch))
        for key, cell in cells.items():
            rows[key].append(cell)
    print_header("", *options.models)
    for key in sorted(rows, key=lambda key: ("folder" not in key, key.rpartition(",")[2])):
        print_row(key, *rows[key])


if __name__ == "__main__":
    main()
