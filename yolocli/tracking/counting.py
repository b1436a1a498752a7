"""Turning the moves of tracks into events."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from yolocli.core.result import Result
from yolocli.core.sizes import Size
from yolocli.tracking.regions import Line, Point, Zone, placed
from yolocli.tracking.track import Corners

# A side counts once it has been held for two sightings and this long, by this share of the box.
_HOLD_SECONDS, _BAND = 0.1, 0.08
# A track that ends on a line counts if it has come this far. Others only drift as they get hidden.
_APPROACH = 0.4


class Moment(NamedTuple):
    frame: int | None
    time: float
    clock: str | None


class Event(NamedTuple):
    """Something that a track did, as a named tuple with the fields that `--events` writes.

    Its `frame` and `time` say when that began, which is a little before it was certain.
    """

    event: str  # appear, vanish, cross, enter or leave.
    region: str | None
    direction: str | None
    track_id: int
    name: str
    frame: int | None
    time: float
    clock: str | None
    seconds: float | None = None  # On leaving, the time spent inside.

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value is not None}


class Step(NamedTuple):
    """A confirmed track that has been seen in a frame."""

    track_id: int
    class_id: int
    corners: Corners
    first: Corners | None = None  # Where it was first seen, if that was before this step.


@dataclass
class _Side:
    """Where one track stands towards one region. True is below, to the right, or inside."""

    settled: bool
    current: bool
    since: Moment  # When it came to the current side.
    entered: float
    approach: float = 0  # The farthest that it has been on the settled side, in box sizes.
    has_passed: bool = False  # Its latest change of side was between the line's ends.
    is_on_it: bool = False  # It has gone over, and has not been clear of the line since.


@dataclass
class _Path:
    point: Point
    class_id: int
    seen: Moment
    sides: list[_Side] = field(default_factory=list)


class Counter:
    """A track's point is the middle of its box's lower edge, where it stands on the ground."""

    def __init__(self, regions: Sequence[Line | Zone]) -> None:
        self.regions: list[Line | Zone] = []  # In pixels, from the first frame on.
        self._given = regions
        self._size: Size | None = None
        self._scale = 1.0, 1.0
        self._names: Sequence[str] = ()
        self._paths: dict[int, _Path] = {}

    def count(self, frame: Result, steps: Iterable[Step], ended: Iterable[int]) -> list[Event]:
        if self._size is None:
            self._size = frame.width, frame.height
            self.regions = placed(self._given, self._size)
        if frame.width and all(self._size):  # A source can change its size midway.
            self._scale = self._size[0] / frame.width, self._size[1] / frame.height
        now, self._names = Moment(frame.frame, frame.time or 0.0, frame.clock), frame.names
        events = [event for track_id in ended for event in self._end(track_id)]
        for step in steps:
            if not (path := self._paths.get(step.track_id)):
                path = _Path(self._point(step.first or step.corners), step.class_id, now)
                self._paths[step.track_id] = path
                events += self._begin(step.track_id, path)
            path.class_id, path.seen = step.class_id, now
            if self.regions:
                events += self._move(step, path, now)
        return events

    def finish(self) -> list[Event]:
        return [event for track_id in list(self._paths) for event in self._end(track_id)]

    def _begin(self, track_id: int, path: _Path) -> Iterator[Event]:
        yield self._event("appear", track_id, path, path.seen)
        for region in self.regions:
            side = region.depth(path.point)[0] > 0
            path.sides.append(_Side(side, side, path.seen, path.seen.time))
            if side and isinstance(region, Zone):
                yield self._event("enter", track_id, path, path.seen, region)

    def _move(self, step: Step, path: _Path, now: Moment) -> Iterator[Event]:
        before, path.point = path.point, self._point(step.corners)
        x1, y1, x2, y2 = step.corners
        for region, side in zip(self.regions, path.sides, strict=True):
            depth, (across, down) = region.depth(path.point)
            extent = (
                abs(across) * (x2 - x1) * self._scale[0] + abs(down) * (y2 - y1) * self._scale[1]
            )
            is_clear = abs(depth) > _BAND * extent
            if (depth > 0) == side.settled:
                side.approach = max(side.approach, abs(depth) / max(extent, 1e-9))
            if (depth > 0) != side.current:
                side.current, side.since = depth > 0, now
                side.is_on_it = not is_clear
                side.has_passed = isinstance(region, Zone) or region.is_between_ends(
                    before, path.point
                )
                continue
            side.is_on_it &= not is_clear
            # A zone may be narrower than the band, so there the band is only for leaving.
            is_clear |= side.current and isinstance(region, Zone)
            is_held = now.time - side.since.time >= _HOLD_SECONDS - 1e-6
            if side.current != side.settled and is_clear and is_held:
                yield from self._change(step.track_id, path, region, side, side.since)

    def _end(self, track_id: int) -> Iterator[Event]:
        path = self._paths.pop(track_id)
        for region, side in zip(self.regions, path.sides, strict=True):
            if isinstance(region, Zone) and side.settled:
                moment = path.seen if side.current else side.since
                yield from self._change(track_id, path, region, side, moment)
            elif (
                isinstance(region, Line)
                and side.approach > _APPROACH
                and (side.current != side.settled or side.is_on_it)
            ):
                yield from self._change(track_id, path, region, side, side.since)
        yield self._event("vanish", track_id, path, path.seen)

    def _change(
        self, track_id: int, path: _Path, region: Line | Zone, side: _Side, moment: Moment
    ) -> Iterator[Event]:
        side.settled, side.is_on_it, side.approach = not side.settled, False, 0
        if isinstance(region, Line):
            if side.has_passed:
                crossing = self._event("cross", track_id, path, moment, region)
                yield crossing._replace(direction=region.directions[side.settled])
        elif side.settled:
            side.entered = moment.time
            yield self._event("enter", track_id, path, moment, region)
        else:
            leaving = self._event("leave", track_id, path, moment, region)
            yield leaving._replace(seconds=round(moment.time - side.entered, 6))

    def _event(
        self,
        kind: str,
        track_id: int,
        path: _Path,
        moment: Moment,
        region: Line | Zone | None = None,
    ) -> Event:
        name = self._names[path.class_id]
        return Event(kind, region.name if region else None, None, track_id, name, *moment)

    def _point(self, corners: Corners) -> Point:
        """It is kept just inside the picture, to be in any zone that reaches the border."""
        x, y = (corners[0] + corners[2]) / 2 * self._scale[0], corners[3] * self._scale[1]
        if self._size and all(self._size):
            return min(max(x, 0.01), self._size[0] - 0.01), min(max(y, 0.01), self._size[1] - 0.01)
        return x, y
