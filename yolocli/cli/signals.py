"""Holding back Ctrl-C and SIGTERM while something must not be left half done."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect when the block ends. A second one does at once."""
    caught: list[int] = []

    def restore() -> None:
        for number, handler in zip(_SIGNALS, before, strict=True):
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        caught.append(number)
        restore()

    before = [signal.signal(number, hold) for number in _SIGNALS]
    try:
        yield
    finally:
        restore()
        if caught:
            signal.raise_signal(caught[0])
