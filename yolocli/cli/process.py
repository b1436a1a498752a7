"""What only a program, and no library, may change about its process."""

import ctypes
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block ends. A second signal acts at once."""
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


def settle_memory(keep_megabytes: int = 64) -> None:
    """Get ready for long work on images, once start-up is over."""
    from yolocli.headers import lift_pillow_limit

    lift_pillow_limit()
    # From here on garbage can hold whole images, so it is collected as often as usual.
    gc.freeze()
    gc.set_threshold(700)
    # glibc would hand each image's buffers back, only to fault them in again for the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_above, pad_by, map_above = -1, -2, -3
        for setting, size in (
            (trim_above, keep_megabytes),
            (pad_by, 16),
            (map_above, 32),
        ):
            mallopt(setting, size << 20)
