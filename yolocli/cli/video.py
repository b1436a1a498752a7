from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options, terminal
from yolocli.cli.command import command, option
from yolocli.cli.options import FORCE
from yolocli.cli.values import ANY_PATH, COUNT, FILE, FOLDER, one_of, seconds
from yolocli.datasets.formats import FOR_FRAMES

if TYPE_CHECKING:
    from yolocli.inference.detector import Detector


@command(
    options.SOURCES,
    options.detector(options.NAMES, options.THRESHOLD, options.CLASS_THRESHOLDS, options.CLASSES),
    options.FRAME_FORMAT,
    options.FRAME_OUTPUT,
    option(
        "--track",
        "Give each object a track_id. --line, --zone, --events, --by-class, --crops, --clips "
        "and --format mot imply this.",
    ),
    *options.TRACKING,
    option(
        "--grid",
        "Save one frame with a grid of coordinates and your regions on it, and do nothing else.",
        FILE,
    ),
    option(
        "--draw FILE",
        "Save the annotated video as .mp4, .mov, .mkv or .avi. For several videos, give a folder.",
        ANY_PATH,
    ),
    option("--segment TIME", "Cut that video into numbered files of this length.", seconds),
    option("--show", "Show the video in ffplay or mpv. Closing the window ends the run."),
    option(
        "--mjpeg-port N", "Stream the annotated frames to browsers, on this port.", options.PORTS
    ),
    option("--json-port N", "Stream the records over HTTP, on this port.", options.PORTS),
    options.HOST,
    option("--crops FOLDER", "Save the best picture of each track.", FOLDER),
    option("--clips FOLDER", "Save a clip of each stretch in which something happens.", FOLDER),
    option(
        "--clip-margin TIME",
        "Begin and end each clip with this many seconds more, up to 60.",
        seconds,
        default="2",
    ),
    options.BLUR,
    options.PLAIN,
    option("--skip-still", "Run the model only when the picture has changed."),
    option("--start TIME", "Begin at this time, such as 90 or 1:30.", seconds, default="0"),
    option("--end TIME", "Stop just before this time.", seconds),
    option("--every N", "Take only each Nth frame.", COUNT, default=1),
    option(
        "--save-frames FOLDER",
        "Save each frame that has detections as a JPEG, with its labels.",
        FOLDER,
    ),
    option(
        "--save-format",
        "Write those labels in this format.",
        one_of(FOR_FRAMES),
        default="darknet",
    ),
    option(
        "--timeout TIME",
        "Reconnect to a stream that has sent nothing for this many seconds.",
        seconds,
        default="10",
    ),
    option(
        "--retries N",
        "Give up after this many reconnections in a row.",
        click.IntRange(0),
        default=10,
    ),
    option("--resume", "Skip the videos that the output of -o already has, and add the rest."),
    FORCE,
)
def video(
    sources: tuple[str, ...],
    open_detector: Callable[[], Detector],
    output: str | None,
    form: str | None,
    events: str | None,
    grid: Path | None,
    **arguments: Any,
) -> None:
    """Find, track and count objects in video.

    SOURCE is a file, a camera number, a stream's URL, or - for a pipe. Give several files, or a
    folder, to go through them all.

    \b
    Examples:
        yolocli video traffic.mp4 --draw boxes.mp4 -o frames.jsonl
        yolocli video road.mp4 --classes car --line road=0,50%,100%,50% --events events.jsonl
        yolocli video 0 --show
        yolocli video rtsp://camera.local/main --classes person | jq .time
    """
    if grid and arguments["blur"]:
        raise click.UsageError("--grid runs no model, so it cannot --blur.")
    if grid:
        own = {name: arguments[name] for name in ("lines", "zones", "start", "timeout", "force")}
        saved = yolocli.draw_grid(sources, grid, **own)
        terminal.current().note(f"Saved a frame of {saved.width}x{saved.height} as {grid}.")
    else:
        outputs = options.timeline(output, form, events)
        yolocli.process_video(open_detector, sources, **outputs, **arguments)
