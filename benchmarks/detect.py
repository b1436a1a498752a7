"""Time `yolocli detect` and the Python API beside their peers, as whole processes."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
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
    median,
    model_files,
    print_header,
    print_row,
    spread,
)

from yolocli.models.catalog import BUILT_IN
from yolocli.network.graph import read_network

# Each model, with enough images for a few seconds of work.
MODELS = {
    "yolo-fastest-1.1-xl-coco": 1000,
    BUILT_IN: 400,
    "yolov4-tiny": 250,
    "yolov3": 40,
    "yolov4": 20,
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

    def exported() -> Path:
        path = scratch / "fp32.onnx"
        measure([YOLOCLI, "export", *model, "-o", path])
        return path

    def tuned(title: str, *asked: str) -> dict[str, Command]:
        """Let it find its way on 100 images, and note what it chose and how long that took."""
        command, images = [*detect, *model, *asked], options.data / "coco-sample"
        started = time.perf_counter()
        job = map(str, [*command, linked_images(images, 100, scratch / "100")])
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(list(job), text=True, **pipes) as process:  # type: ignore[call-overload]
            said = next(line for line in process.stderr if line.startswith("Running in"))
            process.terminate()
        _, _, precision, _, engine, *_ = said.split()
        notes[f"{title}, choice"] = (
            f"{engine} {precision}, in {time.perf_counter() - started:.0f} s"
        )
        return {title: command}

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
            "ONNX Runtime loop": [sys.executable, PEER, "onnxruntime", exported()],
            "PyTorch fp16": [sys.executable, PEER, "pytorch", cfg, weights],
            **ours,
            **tuned("yolocli fast", "--precision", "fast"),
            **tuned("yolocli torch fp16", "--precision", "fp16", "--engine", "torch"),
        }, notes
    commands: dict[str, Command] = {
        "OpenCV 4.14": [options.peers, PEER, "opencv", cfg, weights],
        "OpenVINO": [options.peers, PEER, "openvino", exported()],
        **ours,
        **tuned("yolocli fast", "--precision", "fast"),
        **tuned("yolocli fast without OpenVINO", "--precision", "fast", "--engine", "onnxruntime"),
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
        if f"{key}, choice" in notes:  # To fill the cache.
            measure([*command, images(1)])
            measure([*command, images(even(count))])
    costs = folder_costs(list(zip(commands.values(), counts, strict=True)), images, options.repeats)
    peer_time, peer_one, _ = costs[0]
    cells = {}
    for key, (each, one, many) in zip(commands, costs, strict=True):
        cells[f"{key}, in a folder"] = f"{median(each, 1)} ms, {spread(peer_time / each, 1, 'x')}"
        ratios = spread(peer_one.seconds / one.seconds, 1, "x")
        cells[f"{key}, one image"] = f"{median(one.seconds, 2)} s, {ratios}"
        cells[f"{key}, peak memory"] = f"{median(many.megabytes)} MB"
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
