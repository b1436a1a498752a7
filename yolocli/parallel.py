"""Mapping a function over a stream in threads, in order and in bounded memory."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(
    function: Callable[[T], R],
    items: Iterable[T],
    workers: int,
    live: bool = False,
    fresh: bool = False,
) -> Generator[R, None, None]:
    """Yield `function(item)` for each item, in order, working a few items ahead.

    If the items are `live`, each result is yielded without waiting for the next item. They are
    then fetched in another thread. If they must be `fresh`, none is fetched until a worker is free.
    """
    pool = ThreadPoolExecutor(workers, "yolocli")
    submitted = (pool.submit(function, item) for item in items)
    try:
        with closing(
            (_in_background if live else _ahead)(submitted, workers * (1 if fresh else 3))
        ) as futures:
            for future in futures:
                yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _ahead(items: Iterator[T], depth: int) -> Generator[T, None, None]:
    window: deque[T] = deque()
    try:
        for item in items:
            window.append(item)
            if len(window) >= depth:
                yield window.popleft()
    except Exception:
        yield from window  # What came before a failing source is still good.
        raise
    yield from window


def _in_background(items: Iterator[Future[R]], depth: int) -> Generator[Future[R], None, None]:
    ready: SimpleQueue[Future[R] | None] = SimpleQueue()
    room = threading.Semaphore(depth - 1)
    stopped = threading.Event()

    def feed() -> None:
        try:
            for item in items:
                ready.put(item)
                room.acquire()
                if stopped.is_set():
                    return
        except BaseException as error:
            failure: Future[R] = Future()
            failure.set_exception(error)
            ready.put(failure)
        ready.put(None)

    # A daemon, because it may be waiting on a pipe that never closes.
    threading.Thread(target=feed, name="yolocli-feeder", daemon=True).start()
    try:
        while (item := ready.get()) is not None:
            yield item
            room.release()
    finally:
        stopped.set()
        room.release()
