"""The root command, and what every command does on an error, a signal or a closed pipe."""

import gc
import io
import os
import signal
import sys
import warnings
from typing import Any

import click

from yolocli import __version__
from yolocli.cli import terminal
from yolocli.cli.detect import detect
from yolocli.cli.info import info
from yolocli.cli.models import models
from yolocli.cli.options import quiet_option
from yolocli.errors import YoloError, YoloWarning


class _Root(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", YoloWarning)
            warnings.showwarning = lambda message, *_, **__: terminal.warning(str(message))
            try:
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
            except BrokenPipeError:
                _discard_stdout()
                ctx.exit(0)
            except YoloError as error:
                terminal.error(str(error))
            except OSError as error:
                terminal.error(f"{error.filename or 'output'}: {error.strerror or error}.")
            except MemoryError:
                terminal.error(
                    "there is not enough memory. Try fewer --threads or a smaller --size."
                )
            except KeyboardInterrupt:
                ctx.exit(128 + signal.SIGINT)
            try:
                sys.stdout.flush()
            except OSError:
                _discard_stdout()
            raise click.exceptions.Exit(1)


@click.group(
    cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="yolocli")
@quiet_option
def cli() -> None:
    """Run Darknet/YOLO models, with Darknet's boxes.

    \b
    Examples:
        yolocli detect photo.jpg
        yolocli detect photos/ --model pets.cfg --draw drawn/ > found.jsonl
    """


for command in (detect, info, models):
    cli.add_command(command)


def main() -> None:
    # Work is spread over images. numpy's and OpenCV's own thread pools would only get in the way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name that is not UTF-8 goes out as the bytes that came in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    # Unwind on SIGTERM too, so that nothing is left half-written.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make some 100,000 objects that live to the end. Collecting less often at the start,
    # and not at all on the way out, saves a good part of a short run.
    gc.set_threshold(50_000)
    try:
        cli(prog_name="yolocli")
    finally:
        gc.freeze()


def _discard_stdout() -> None:
    """Keep the interpreter from failing again when it flushes stdout on the way out."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
