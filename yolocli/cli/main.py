"""The root command, and what every command does on an error, a signal or a closed pipe."""

import errno
import gc
import io
import os
import signal
import sys
import threading
import warnings
from types import FrameType

import click

from yolocli import __version__
from yolocli.cli.anchors import anchors
from yolocli.cli.check import check
from yolocli.cli.classify import classify
from yolocli.cli.command import QUIET
from yolocli.cli.convert import convert
from yolocli.cli.darknet.command import darknet
from yolocli.cli.detect import detect
from yolocli.cli.evaluate import evaluate
from yolocli.cli.export import export
from yolocli.cli.info import info
from yolocli.cli.models import models
from yolocli.cli.serve import serve
from yolocli.cli.split import split
from yolocli.cli.terminal import Terminal, discard
from yolocli.cli.track import track
from yolocli.cli.train import train
from yolocli.cli.video import video
from yolocli.core.errors import YoloError, YoloWarning
from yolocli.core.interrupts import interrupt


class _Root(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        with ctx.ensure_object(Terminal) as terminal, warnings.catch_warnings():
            warnings.simplefilter("always", YoloWarning)
            warnings.showwarning = terminal.warning
            try:
                super().invoke(ctx)
                sys.stdout.flush()
            except BrokenPipeError:
                pass
            except YoloError as error:
                terminal.failure(error)
            except OSError as error:
                # That is how Windows reports a closed pipe.
                if (sys.platform, error.errno, error.filename) != ("win32", errno.EINVAL, None):
                    terminal.failure(f"{error.filename or 'output'}: {error.strerror or error}.")
            except MemoryError:
                terminal.failure(
                    "there is not enough memory. Try fewer --threads or a smaller --size."
                )
            except KeyboardInterrupt:
                ctx.exit(128 + signal.SIGINT)
        try:
            sys.stdout.flush()
        except OSError:
            discard(sys.stdout)
        ctx.exit(int(terminal.failed))


@click.group(
    cls=_Root,
    commands=[
        detect,
        video,
        track,
        classify,
        convert,
        anchors,
        check,
        split,
        evaluate,
        train,
        export,
        serve,
        info,
        models,
        darknet,
    ],
    params=[QUIET],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="yolocli")
def cli() -> None:
    """Run Darknet/YOLO models, with Darknet's boxes.

    \b
    Examples:
        yolocli detect photo.jpg
        yolocli detect photos/ --model pets.cfg --draw drawn/ > found.jsonl
    """


def run(signals: list[signal.Signals]) -> None:
    """Run the command line as this process's program. `signals` stop it."""
    # Work is spread over images. numpy's and OpenCV's own thread pools would only get in the way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # The shell closed it.
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file name that is not UTF-8 goes out as the bytes that came in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    caught: list[int] = []

    def repeat_signal() -> None:
        threading.Timer(0.01, signal.raise_signal, caught[:1]).start()

    def unwind(number: int, frame: FrameType | None) -> None:
        """Stop by an exception, so that nothing is left half-written."""
        caught.append(number)
        while frame and frame.f_code.co_name != "_find_and_load":
            frame = frame.f_back
        if frame:  # A library that is being imported may swallow the exception.
            repeat_signal()
        else:
            interrupt(SystemExit(128 + number))

    def resend(lost: sys.UnraisableHookArgs) -> None:
        """Python drops an exception that falls into a finaliser, so the signal must come again."""
        if caught and lost.exc_type is SystemExit:
            repeat_signal()
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = resend
    for number in signals:
        signal.signal(number, unwind)
    # Imports make some 100,000 objects that live to the end. Collecting less often at the start,
    # and not at all on the way out, saves a good part of a short run.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="yolocli")
    except OSError as error:  # Help and the version are printed before any command runs.
        discard(sys.stdout)
        sys.exit(f"Error: output: {error.strerror or error}.")
    finally:
        if "torch" in sys.modules:  # Its Triton would print each object that is left as a leak.
            gc.unfreeze()
        else:
            gc.freeze()
