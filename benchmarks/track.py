"""Tracking beside its peers: accuracy, crossings, speed and memory."""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import crossings
import numpy as np
from harness import HERE, YOLOCLI, in_turn, measure, print_header, print_row, spread

import yolocli
from yolocli.jobs.track.saved import saved_frames
from yolocli.tracking.hindsight import Hindsight

PEERS = {
    "ByteTrack": "trackers.ByteTrackTracker",
    "BoT-SORT": "trackers.BoTSORTTracker",
    "C-BIoU": "trackers.CBIoUTracker",
    "trackforge's ByteTrack": "trackforge.BYTETRACK",
    "trackforge's OC-SORT": "trackforge.OCSORT",
}
OURS = {"yolocli, online": True, "yolocli, looking ahead": False}
PETS = "PETS09-S2L1"


def thinned(sequence: Path, folder: Path) -> None:
    """Copy a sequence with only every third frame."""
    target = shutil.copytree(sequence, folder / sequence.name)
    for name in "det/det.txt", "gt/gt.txt":
        rows = np.loadtxt(target / name, delimiter=",")
        rows = rows[rows[:, 0] % 3 == 1]
        rows[:, 0] = rows[:, 0] // 3 + 1
        np.savetxt(target / name, rows, "%.10g", ",")
    info = (target / "seqinfo.ini").read_text()
    rate = info.partition("frameRate=")[2].split()[0]
    (target / "seqinfo.ini").write_text(info.replace(f"Rate={rate}", f"Rate={float(rate) / 3}"))


def from_pixels(sequence: Path, pictures: Path, folder: Path) -> None:
    """Copy a sequence, with the built-in model's detections in place of the public ones."""
    detector = yolocli.Detector("mobile-voc", threshold=0.1, classes="person")
    rows = [
        (int(Path(str(result.path)).stem), -1, x1, y1, x2 - x1, y2 - y1, score)
        for result in detector.stream(sorted(pictures.glob("*.jpg")))
        for _, _, score, (x1, y1, x2, y2) in result.detections
    ]
    np.savetxt(
        shutil.copytree(sequence, folder / sequence.name) / "det/det.txt", rows, "%.10g", ","
    )


def run(name: str, peers: str, sequences: Path, results: Path) -> float:
    """Write a tracker's results. Return its frames a second, within its calls for a frame."""
    results.mkdir(parents=True)
    seconds, count = 0.0, 0
    for source in sorted(sequences.glob("*/det/det.txt")):
        frames, target = (
            list(saved_frames(str(source), None, None)),
            results / f"{source.parts[-3]}.txt",
        )
        count += len(frames)
        if name in PEERS:
            command = [peers, HERE / "peer_track.py", "track", PEERS[name], source, target]
            seconds += float(subprocess.check_output(list(map(str, command))))
            continue
        yolocli.track(source, target, format="mot", online=OURS[name])
        tracker, start = yolocli.Tracker(), time.process_time()
        for _ in (tracker if OURS[name] else Hindsight(tracker)).follow(frames):
            pass
        seconds += time.process_time() - start
    return count / seconds


def accuracy(options: argparse.Namespace, scratch: Path) -> None:
    data = options.data / "mot"
    sets = {"all": data, "third": scratch / "third"}
    for sequence in (path.parent for path in data.glob("*/seqinfo.ini")):
        if not sequence.name.startswith("MOT17"):
            thinned(sequence, sets["third"])
    if options.pets:
        from_pixels(data / PETS, options.pets, sets.setdefault("pixels", scratch / "pixels"))
    titles = "MOT15", "MOT17", "Every third frame", "PETS09 from pixels"
    print_header("HOTA, IDF1", *titles[: len(sets) + 1], "Frames a second")
    for name in (*PEERS, *OURS):
        cells, rates = [], []
        for key, sequences in sets.items():
            rates.append(run(name, options.peers, sequences, results := scratch / name / key))
            command = [options.peers, data / "score.py", results, "--data", sequences, "--json"]
            for scores in json.loads(subprocess.check_output(list(map(str, command)))).values():
                cells.append("{HOTA:.1f}, {IDF1:.1f}".format_map(scores["all"]))
        again = (scratch / name / str(n) for n in range(1, options.repeats))
        rates[1:] = [run(name, options.peers, data, results) for results in again]
        print_row(name, *cells, spread(rates, 0))

    counts = Counter[tuple[str, str]]()
    for source in sorted(data.glob("*/det/det.txt")):
        frames, sequence = list(saved_frames(str(source), None, None)), source.parent.parent
        best = "trackforge's OC-SORT" if sequence.name.startswith("MOT17") else "C-BIoU"
        counts.update(
            crossings.errors(
                sequence, frames, options.peers, scratch / best / f"all/{sequence.name}.txt"
            )
        )
    print_header("Counter", "True crossings", "False", "Missed", "Errors")
    for name in dict.fromkeys(name for name, _ in counts):
        true, false, missed = (counts[name, kind] for kind in ("true", "false", "missed"))
        print_row(name, true, false, missed, false + missed)


def cost(options: argparse.Namespace, scratch: Path) -> None:
    video = [YOLOCLI, "video", options.data / "video/car-detection.mp4"]
    line = ["--line", "road=0,216,768,216"]
    runs = {
        "No tracking": video,
        "--line": video + line,
        "--skip-still too": [*video, *line, "--skip-still"],
    }
    measure([*video, "--end", 0.1])
    print_header("The car clip", "Seconds")
    for title, (seconds, _) in zip(
        runs, in_turn(list(runs.values()), options.repeats), strict=True
    ):
        print_row(title, spread(seconds))

    print_header("Frames", "Peak MB, online", "Looking ahead")
    rows = np.loadtxt(options.data / "mot/TUD-Campus/det/det.txt", delimiter=",")[:, :7]
    length = int(rows[:, 0].max())
    for count in options.frames // 10, options.frames:
        with (scratch / "long.txt").open("w") as stream:
            for first in range(0, count, length):
                np.savetxt(stream, rows + np.eye(7)[0] * first, "%.10g", ",")
        track = [YOLOCLI, "track", scratch / "long.txt", "--fps", 25, "--format", "mot", *line]
        costs = map(measure, ([*track, "--online"], track))
        print_row(f"{count:,}", *(f"{each.megabytes:.0f}" for each in costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has tracking-peers.txt")
    parser.add_argument("--data", type=Path, required=True, help="the public test data")
    parser.add_argument("--pets", type=Path, help=f"the folder of {PETS}'s pictures")
    parser.add_argument("--repeats", type=int, default=3, help="0 leaves out time and memory")
    parser.add_argument("--frames", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(options, Path(scratch))
        if options.repeats:
            cost(options, Path(scratch))


if __name__ == "__main__":
    main()
