from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import yolocli
from yolocli.cli import options, terminal
from yolocli.cli.command import command, option
from yolocli.cli.options import FORCE
from yolocli.cli.values import ANY_PATH, COUNT, FILE, FOLDER, PATH_OR_DASH, one_of, seconds
from yolocli.datasets.formats import FOR_FRAMES

if TYPE_CHECKING:
    from yolocli.inference.detector import Detector


@command(
    click.Argument(["sources"], metavar="SOURCE...", nargs=-1, required=True, type=PATH_OR_DASH),
    options.detector(options.NAMES, options.THRESHOLD, options.CLASS_THRESHOLDS, options.CLASSES),
    options.FRAME_FORMAT,
    options.FRAME_OUTPUT,
    option("--track", "Give each object a track_id. Lines, zones and the like imply it."),
    *options.TRACKING,
    option("--grid", "Only save a frame with a grid, to place lines and zones by.", FILE),
    option(
        "--draw FILE",
        "Save the annotated video: .mp4, .mov, .mkv or .avi. For several, a folder.",
        ANY_PATH,
    ),
    option("--segment TIME", "Cut that video into numbered files of this length.", seconds),
    option("--show", "Watch it in ffplay or mpv."),
    option("--mjpeg-port N", "Watch it in a browser, on this port.", options.PORTS),
    option("--json-port N", "Stream the records over HTTP, on this port.", options.PORTS),
    options.HOST,
    option("--crops FOLDER", "Save the best picture of each track.", FOLDER),
    option("--clips FOLDER", "Save the stretches in which something happens.", FOLDER),
    option("--clip-margin TIME", "Keep this much before and after.", seconds, default="2"),
    options.BLUR,
    options.PLAIN,
    option("--skip-still", "Run the model only when the picture has changed."),
    option("--start TIME", "Begin here: 90 or 1:30.", seconds, default="0"),
    option("--end TIME", "Stop here.", seconds),
    option("--every N", "Take only each Nth frame.", COUNT, default=1),
    option("--save-frames FOLDER", "Save the frames with detections, and their labels.", FOLDER),
    option(
        "--save-format",
        "The format of those labels.",
        one_of(FOR_FRAMES),
        default="darknet",
    ),
    option("--timeout TIME", "Count a stream as stalled after this long.", seconds, default="10"),
    option("--retries N", "Reconnections in a row, at most.", click.IntRange(0), default=10),
    option("--resume", "Go on with the output -o, after the last video that was finished."),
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
