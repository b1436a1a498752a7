"""How long work reports on itself, without knowing who is watching."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from yolocli.core.errors import YoloError, warn


@dataclass
class Progress:
    """How far one piece of work has come.

    `done` counts its units, and `detail` gives its state in a few words, such as the epoch and the
    loss. The `unit` is "image", "frame" or "byte", or "run" for a training, which goes from 0 to 1.
    """

    unit: str
    count: Callable[[], float | None] = field(repr=False)
    done: float = 0
    detail: str = ""
    summary: str = ""  # What came of the work, once it is finished.

    @cached_property
    def total(self) -> float | None:
        """How many units there are, if that is known. They are counted only when this is read."""
        return self.count()

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        _current.get().advanced(self)


class Observer:
    """Hears how the work inside its `with` block is going. Override the methods that you need."""

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def started(self, progress: Progress) -> None:
        """A piece of work begins."""

    def advanced(self, progress: Progress) -> None:
        """A piece of work has taken a step."""

    def finished(self, progress: Progress) -> None:
        """A piece of work has ended, well or badly."""

    def note(self, message: str) -> None:
        """Something was chosen or done that the user may like to know."""

    def failure(self, error: YoloError) -> None:
        """One input has failed, and the others go on. By default this gives a warning."""
        warn(str(error))


_current = ContextVar("observer", default=Observer())  # noqa: B039 (It has no state.)


def note(message: str) -> None:
    _current.get().note(message)


def failure(error: YoloError) -> None:
    _current.get().failure(error)


@contextmanager
def counting(unit: str, count: Callable[[], float | None] = lambda: None) -> Iterator[Progress]:
    """Report the block as a piece of work of `count()` units."""
    progress, observer = Progress(unit, count), _current.get()
    observer.started(progress)
    try:
        yield progress
    finally:
        observer.finished(progress)


def counted_through[T](items: Iterable[T], total: int) -> Iterator[T]:
    """Yield the outcome for each of `total` images, and report the progress."""
    with counting("image", lambda: total) as progress:
        for item in items:
            yield item
            progress.advance()
