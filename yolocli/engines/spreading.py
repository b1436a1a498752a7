"""Running a job for each image, in the way that suits their number and the engine."""

from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice

from yolocli.core.parallel import ordered_map
from yolocli.engines.protocol import Engine, Run


class Crowded:
    """An engine for callers that each bring one image, but come at the same time."""

    def __init__(self, engine: Engine) -> None:
        self.workers, self.batch, self._run = engine.workers, engine.batch, engine.runner(many=True)

    def runner(self, many: bool) -> Run:
        return self._run


def spread_over[T, R](
    engine: Engine, job: Callable[[T, Run], R], items: Iterable[T], live: bool, fresh: bool = False
) -> Generator[R]:
    """Yield `job(item, run)` in order. `ordered_map` explains `live` and `fresh`."""
    # A camera's frames come one at a time, so they would never fill a batch.
    many = not (fresh and engine.batch > 1)
    if not live:
        # A few images are quicker one after the other, each on all the cores.
        items, enough = iter(items), max(engine.workers // 2, 1) + 1
        first = list(islice(items, enough))
        many, items = len(first) == enough, chain(first, items)
    run = engine.runner(many)
    if many:
        yield from ordered_map(lambda item: job(item, run), items, engine.workers, live, fresh)
    else:
        yield from (job(item, run) for item in items)
