"""`detector demo`."""

import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import click

from yolocli.cli.darknet import text
from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import Project
from yolocli.cli.terminal import say
from yolocli.core.errors import YoloError, warn
from yolocli.jobs.sinks.backups import backed_up, replacing
from yolocli.jobs.sinks.frames import Seen
from yolocli.jobs.sinks.streams import open_streams
from yolocli.jobs.video.job import process_video
from yolocli.media.images import write_image
from yolocli.media.video.player import PlayerClosed, find_player
from yolocli.media.video.recording import AVI, CONTAINERS


def demo(call: Call) -> None:
    project, suffixes = Project(call), (AVI, *CONTAINERS)
    if call.out_filename and Path(call.out_filename).suffix.lower() not in suffixes:
        raise click.UsageError(f"-out_filename takes a file that ends in {', '.join(suffixes)}.")
    project.check_outputs(call.out_filename, call.json_file_output)
    show = not call.dont_show and not call.prefix and _can_show()
    detector = project.detector(call.thresh, may_letterbox=True)
    detector.classes = set(range(len(project.names))).difference(text.hidden(project.names))
    count, started, previous = 0, 0.0, time.perf_counter()

    def entry(seen: Seen) -> str:
        size = seen.result.width, seen.result.height
        return text.json_entry(count, None, text.objects(seen.unclipped), size, project.names)

    def report(seen: Seen) -> None:
        nonlocal count, started, previous
        count, started, now = count + 1, started or previous, time.perf_counter()
        found = text.objects(seen.unclipped)
        add(entry(seen))
        offer(seen)
        if call.prefix:
            with replacing("demo", Path(f"{call.prefix}_{count:08}.jpg")) as claim:
                write_image(claim, claim.path, seen.picture().to_image())
        sys.stdout.write("\033[H\033[J")
        say(
            f"Objects:\n\n{text.frame_lines(found, project.names, call.ext_output)}"
            f"\nFPS:{1 / (now - previous):.1f} \t AVG_FPS:{count / (now - started):.1f}\n"
        )
        previous = now
        if 0 < call.time_limit_sec < now - started:
            raise PlayerClosed

    with (
        ExitStack() as stack,
        text.json_list(call.json_file_output) as add,
        backed_up("demo", call.out_filename),
    ):
        offer = open_streams(stack, call.host, call.json_port, call.mjpeg_port, entry, "-host")
        source, drawn = call.source or call.c, call.out_filename or None
        process_video(detector, source, draw=drawn, show=show, on_frame=report, force=True)


def _can_show() -> bool:
    """With no screen, Darknet stops. The files that were asked for are worth going on for."""
    try:
        find_player(live=False)
        screens = ("DISPLAY", "WAYLAND_DISPLAY", "YOLOCLI_PLAYER")
        if sys.platform != "linux" or any(map(os.environ.get, screens)):
            return True
    except YoloError:
        pass
    warn("a window needs a display, and ffplay or mpv. -dont_show hides this.")
    return False
