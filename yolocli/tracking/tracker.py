"""The tracker that users hold: detections go in frame by frame, and come out with their tracks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolocli.core.boxes import Array, Boxes
from yolocli.core.errors import YoloError, check_number
from yolocli.core.result import Result
from yolocli.tracking.counting import Counter, Event, Step
from yolocli.tracking.matching import Matcher
from yolocli.tracking.regions import Line, Zone, regions_of
from yolocli.tracking.track import Corners, Track, corners_of

# A track that is missed is still reported for this share of its age, up to so many seconds.
_COASTING, _LONGEST_COAST = 0.1, 0.8

type Row = tuple[int, int, float, Corners]  # A track's id, class, score and box.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrackedResult(Result):
    """A `Result` for a frame whose detections have a `track_id`.

    `events` lists each `Event` that has become certain in this frame. `tracks` is like `boxes`, but
    holds the smoothed boxes of the confirmed tracks, and their `track_id`.
    """

    tracks: Boxes  # Where the confirmed tracks are thought to be, even if they were just missed.
    events: list[Event]

    @classmethod
    def of(cls, frame: Result, boxes: Boxes, tracks: Boxes, events: list[Event]) -> TrackedResult:
        heading = frame.path, frame.width, frame.height
        moment = frame.frame, frame.time, frame.clock
        return cls(*heading, boxes, frame.names, *moment, tracks=tracks, events=events)


class Tracker:
    """Follows the objects of one video. The arguments are `yolocli track`'s options.

    A region is a `Line`, a `Zone`, or the option's text. `class_thresholds` goes by class number.
    """

    _time: float  # Of the latest frame.

    def __init__(
        self,
        *,
        threshold: float = 0.25,
        class_thresholds: Mapping[int, float] | None = None,
        lost: float = 2,
        by_class: bool = False,
        lines: Iterable[Line | str] = (),
        zones: Iterable[Zone | str] = (),
    ) -> None:
        check_number("--threshold", threshold, 0.0, 1)
        check_number("--lost", lost, 0.0, 3600)
        self.threshold, self.lost, self.by_class = threshold, lost, by_class
        self.class_thresholds = dict(class_thresholds or {})
        self.regions = regions_of(lines, zones)
        self._begin()

    def update(self, frame: Result, time: float | None = None) -> TrackedResult:
        """Take the next frame, also if it has no detections, and return a `TrackedResult`.

        Give `time`, in seconds, if the frame has no time of its own.
        """
        frame = frame if time is None else replace(frame, time=time)
        if frame.time is None or not frame.time >= self._time:
            raise YoloError(f"frames need times that do not fall, but this one has {frame.time}.")
        now = self._time = frame.time
        matcher = self._matcher
        boxes, matches = matcher.match(frame.boxes, now)
        owners = [track if track and track.id else None for track, _, _ in matches]
        named = zip(owners, boxes.class_id.tolist(), strict=True)
        boxes = Boxes(
            boxes.xyxy,
            np.array([track.class_id if track else own for track, own in named], np.intp),
            boxes.score,
            np.array([track.id if track else 0 for track in owners], np.intp),
        )
        rows, steps = list[Row](), list[Step]()
        for track in matcher.tracks:
            if not track.id:
                continue
            if track in owners:
                first = corners_of(*track.first) if track in matcher.confirmed else None
                steps.append(Step(track.id, track.class_id, corners := track.corners, first))
                rows.append((track.id, track.class_id, track.score, corners))
            elif _is_coasting(track, frame, now):
                rows.append((track.id, track.class_id, track.score, track.corners))
        events = self._counter.count(frame, steps, [track.id for track in matcher.ended])
        return TrackedResult.of(frame, boxes, boxes_of(rows), events)

    def follow(self, frames: Iterable[Result]) -> Iterator[TrackedResult]:
        return map(self.update, frames)

    def finish(self) -> list[Event]:
        """End the tracks that are left, and return their last events. Another video may follow."""
        events = self._counter.finish()
        self._begin()
        return events

    def whereabouts(self) -> Array:
        """Return where each track, even a lost or doubtful one, was last seen and is expected."""
        tracks = self._matcher.tracks
        corners = [box for track in tracks for box in (track.corners, corners_of(*track.last))]
        return np.array(corners).reshape(-1, 4)

    def _begin(self) -> None:
        self._matcher = Matcher(self.threshold, self.lost, self.by_class, self.class_thresholds)
        self._counter = Counter(self.regions)
        self._time = -np.inf


def _is_coasting(track: Track, frame: Result, now: float) -> bool:
    is_inside = not frame.width or (0 < track.x < frame.width and 0 < track.y < frame.height)
    return is_inside and now - track.seen <= min(
        (track.seen - track.begun) * _COASTING, _LONGEST_COAST
    )


def boxes_of(rows: Sequence[Row]) -> Boxes:
    ids, classes, scores, corners = zip(*rows, strict=True) if rows else ((),) * 4
    xyxy = np.array(corners, float).reshape(-1, 4)
    return Boxes(xyxy, np.array(classes, np.intp), np.array(scores, float), np.array(ids, np.intp))
