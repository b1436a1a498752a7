import os
import signal
from typing import Any

import click

import yolocli
from yolocli.cli import options
from yolocli.cli.command import command, option
from yolocli.cli.process import settle_memory
from yolocli.cli.values import COUNT

_STOPS = [getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGINT", "SIGHUP")]


@command(
    options.model(
        "Serve this detector or classifier, under its file's name or as NAME=MODEL. It "
        "can be repeated.",
        multiple=True,
    ),
    options.HOST,
    option(
        "--port N", "Listen on this port. 0 takes any that is free.", options.PORTS, default=5000
    ),
    option(
        "--key",
        "Make clients send this key. $YOLOCLI_KEY is safer, as other users can see a command line.",
        str,
        "$YOLOCLI_KEY",
    ),
    option("--no-key", "Ask for no key, even if other machines can connect."),
    option(
        "--queue N",
        "Let this many images wait, and refuse further ones.",
        click.IntRange(0),
        default=32,
    ),
    option("--max-megabytes N", "Refuse a request that is larger than this.", float, default=32),
    option("--max-megapixels N", "Refuse an image that is larger than this.", float, default=50),
    *(each for each in options.MODEL_AND_SEARCH if each is not options.MODEL),
    options.NAMES,
    options.THRESHOLD,
    options.CLASS_THRESHOLDS,
    options.CLASSES,
    option("--top N", "Have a classifier list this many classes.", COUNT, default=5),
    *options.HOW_TO_RUN,
    *options.HARDWARE,
)
def serve(model: tuple[str, ...], **arguments: Any) -> None:
    """Answer HTTP requests with one model, or several.

    It also speaks DeepStack's and CodeProject.AI's API, and has a page at / to try it.

    \b
    Examples:
        yolocli serve -m pets.cfg
        curl --data-binary @photo.jpg http://127.0.0.1:5000/detect
    """
    start = yolocli.serve  # Loading it is part of the start-up.
    settle_memory()
    server = start(_named(model), **arguments)

    def stop(number: int, _: object) -> None:
        """The usual handler would cut short the requests in hand. A second signal does."""
        server.stop()
        signal.signal(number, signal.SIG_DFL)

    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    with server:  # Only now does it say that it is ready.
        server.wait()


def _named(models: tuple[str, ...]) -> list[Any]:
    cut = ((text, text.partition("=")) for text in models)
    return [
        (name, file) if file and not os.path.exists(text) else text for text, (name, _, file) in cut
    ]
