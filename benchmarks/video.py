"""Time `yolocli video` beside an OpenCV 4 loop, and measure its memory and its delay when live."""

import argparse
import json
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from harness import (
    HERE,
    YOLOCLI,
    Command,
    in_turn,
    measure,
    median,
    print_header,
    print_row,
    seeded_weights,
    spread,
)

from yolocli.models.catalog import CATALOG

FRAMES, RATE = 100, 25


def encode(source: Path, target: Path, size: tuple[int, int], frames: int) -> Path:
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream("libx264", RATE, {"preset": "fast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = size
        pictures = cycle(islice(reader.decode(video=0), 50, 50 + FRAMES))
        for index, picture in enumerate(islice(pictures, frames)):
            picture.pts, picture.time_base, picture.pict_type = index, Fraction(1, RATE), 0
            writer.mux(stream.encode(picture))
        writer.mux(stream.encode(None))
    return target


def quality(original: Path, copy: Path) -> str:
    """Return the copy's PSNR in luma, and its size."""
    with av.open(original) as first, av.open(copy) as second:
        pairs = islice(
            zip(first.decode(video=0), second.decode(video=0), strict=False), 0, None, 10
        )
        errors = [
            np.square(np.subtract(*(f.to_ndarray()[: f.height] for f in pair), dtype=float)).mean()
            for pair in pairs
        ]
    psnr = 10 * np.log10(255**2 / float(np.mean(errors)))
    return f"{psnr:.1f} dB, {copy.stat().st_size / 1e6:.1f} MB"


def live_delays(command: Command, clip: Path, seconds: float) -> list[tuple[float, float]]:
    """Serve the clip in real time on this machine, and return each record's time and delay."""
    sent: dict[int, float] = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError), av.open(clip) as reader:
                pictures = list(reader.decode(video=0))
                writer = av.open(
                    self.wfile, "w", "mpegts", container_options={"flush_packets": "1"}
                )
                stream = writer.add_stream(
                    "libx264", RATE, {"preset": "ultrafast", "tune": "zerolatency", "g": "25"}
                )
                context = stream.codec_context
                context.width, context.height = pictures[0].width, pictures[0].height
                start = time.monotonic()
                for index, picture in enumerate(
                    islice(cycle(pictures), round((seconds + 5) * RATE))
                ):
                    time.sleep(max(start + index / RATE - time.monotonic(), 0))
                    picture.pts, picture.time_base, picture.pict_type = index, Fraction(1, RATE), 0
                    sent[index] = time.monotonic()
                    writer.mux(stream.encode(picture))

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        arguments = [*command, f"http://127.0.0.1:{server.server_port}/", "--end", seconds, "-q"]
        with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE) as process:
            frames = (json.loads(line)["frame"] for line in process.stdout or [])
            return [(frame / RATE, time.monotonic() - sent[frame]) for frame in frames]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has OpenCV 4")
    parser.add_argument("--clip", type=Path, required=True, help="a video of 150 frames or more")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--live-minutes", type=int, default=2)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ |= {"YOLOCLI_CACHE": f"{scratch}/cache", "no_proxy": "127.0.0.1"}
        cfg = CATALOG["yolov4-tiny"].cfg
        weights = seeded_weights(cfg, folder / "tiny.weights")
        ours: Command = [YOLOCLI, "video", "-m", cfg, "--weights", weights, "--force"]
        clips = [
            encode(options.clip, folder / f"{h}.mp4", (w, h), FRAMES)
            for w, h in ((768, 432), (1920, 1080))
        ]
        measure([*ours, clips[0], "--end", 0.01])

        print_header(
            "Clip",
            "Output",
            "OpenCV, ms a frame",
            "yolocli",
            "Ratio",
            "OpenCV's mp4v",
            "yolocli's H.264",
        )
        for clip in clips if options.repeats else []:
            for outputs in ((), (folder / "peer.mp4", folder / "ours.mp4")):
                peer = [options.peers, HERE / "opencv_video.py", cfg, weights, clip]
                own = [*ours, clip, *(["--draw", outputs[1]] if outputs else [])]
                commands = [
                    [*peer, 1, *outputs[:1]],
                    [*own, "--end", 0.01],
                    [*peer, FRAMES, *outputs[:1]],
                    own,
                ]
                costs = in_turn(commands, options.repeats)
                theirs, mine = (
                    1000 * (costs[n + 2].seconds - costs[n].seconds) / (FRAMES - 1) for n in (0, 1)
                )
                qualities = [quality(clip, output) for output in outputs] or ["", ""]
                name = "--draw" if outputs else "JSONL"
                print_row(
                    f"{clip.stem}p",
                    name,
                    median(theirs, 1),
                    median(mine, 1),
                    spread(theirs / mine, 1, "x"),
                    *qualities,
                )
        if not options.live_minutes:
            return

        print_header("Frames, with --draw", "Peak MB")
        for count in (FRAMES, 10 * FRAMES):
            clip = encode(options.clip, folder / "long.mp4", (768, 432), count)
            cost = measure([*ours, clip, "--size", 128, "--draw", folder / "ours.mp4"])
            print_row(f"{count:,}", f"{cost.megabytes:.0f}")

        print_header("Live minute", f"Frames taken of {60 * RATE:,}", "Median delay, s", "Longest")
        slow = [*ours, "--size", 832, "--threads", 1]
        delays = live_delays(slow, clips[0], 60 * options.live_minutes)
        for minute in range(options.live_minutes):
            part = [delay for moment, delay in delays if moment // 60 == minute]
            print_row(minute + 1, len(part), f"{np.median(part):.2f}", f"{max(part):.2f}")


if __name__ == "__main__":
    main()
