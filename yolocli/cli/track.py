from typing import Any

import click

import yolocli
from yolocli.cli import options, values
from yolocli.cli.command import command, option


@command(
    click.Argument(["source"], type=values.PATH_OR_DASH),
    options.FRAME_FORMAT,
    options.FRAME_OUTPUT,
    option("--online", "Do not look ahead. This gives what video --track gives."),
    option(
        "--fps N",
        "Set the frame rate. Detections without times need it. It replaces any that they have.",
        float,
    ),
    option(
        "--frame-size WxH",
        "Give the pictures' size, which a det.txt needs for regions in percent.",
        values.size,
    ),
    option(
        "--threshold", "Begin a track only for a score above this.", values.fraction, default=0.25
    ),
    options.CLASSES,
    *options.TRACKING,
    options.FORCE,
)
def track(
    source: str, output: str | None, form: str | None, events: str | None, **arguments: Any
) -> None:
    """Track and count objects in saved detections.

    SOURCE is the JSONL of video or detect, a MOTChallenge det.txt, or - for stdin. It looks a few
    seconds ahead, to join broken tracks and fill their gaps.

    \b
    Examples:
        yolocli track frames.jsonl --zone door=10%,20%,40%,90% --events events.jsonl
        yolocli track det.txt --fps 30 --format mot -o tracks.txt
    """
    yolocli.track(source, **options.timeline(output, form, events), **arguments)
