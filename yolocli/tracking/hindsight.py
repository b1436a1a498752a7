"""Tracking that looks some seconds ahead: it joins broken tracks, fills gaps and steadies boxes."""

from collections import Counter as Votes
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from yolocli.core.boxes import Array, Boxes
from yolocli.core.result import Result
from yolocli.tracking.counting import Counter, Event, Step
from yolocli.tracking.matching import NEVER, Matcher, assign
from yolocli.tracking.track import Track
from yolocli.tracking.tracker import Row, TrackedResult, Tracker, boxes_of

# Times are in seconds, and variances of position in units of the box's area.
_BREAK = 0.3  # After such a gap, who is who is decided again, from both sides of it.
_SPAN = 0.8  # Each end's place and speed are fitted over this time.
_LONGEST_GUESS = 4  # Over a longer gap, only what has hardly moved can be recognised.
_REACH = 2  # How far smoothing looks.
_POWER = 5  # A detection is evidence of its strength to this power.
_LEAST_PIECE, _LEAST_TRACK = 1.5, 1
_PLACE_NOISE, _DRIFT, _SPEED_NOISE, _SIZE_NOISE = 0.03, 0.05, 0.1, 0.013
_HIGHEST_COST = 6.5
_STEADY_PLACE, _STEADY_SIZE = 0.2, 0.5  # The standard deviations of the smoothing.
_FILLED_WEIGHT = 0.3

# The columns of a piece's sightings.
_FRAME, _TIME, _PLACE, _STRENGTH, _SCORE = 0, 1, slice(2, 6), 6, 7


class _Piece:
    """Sightings of one object. Only those of the last seconds are kept."""

    def __init__(self) -> None:
        self.id = 0  # Until it is first reported.
        self.sightings: list[tuple[float, ...]] = []
        self.votes: Votes[int] = Votes()
        self.evidence = 0.0
        self.may_continue_another = True
        self.joined_to: _Piece | None = None

    @property
    def whole(self) -> _Piece:
        piece = self
        while piece.joined_to:
            piece = piece.joined_to
        return piece

    def take(self, later: _Piece) -> None:
        self.sightings += later.sightings
        self.votes.update(later.votes)
        self.evidence += later.evidence
        later.joined_to = self

    def end(self, index: int) -> list[float]:
        """Fit the first or last sightings. Return their time, place, speed and length in time."""
        rows = np.array(self.sightings[:100] if index == 0 else self.sightings[-100:])
        rows = rows[np.abs(rows[:, _TIME] - rows[index, _TIME]) <= _SPAN]
        times, place = rows[:, _TIME] - rows[:, _TIME].mean(), rows[:, _PLACE].mean(axis=0)
        speed = times @ (rows[:, _PLACE] - place)[:, :2] / (times @ times + 0.02)
        place[:2] += speed * times[index]
        return [rows[index, _TIME], *place, *speed, np.ptp(times) + 0.05]


class Hindsight:
    """Follows the objects of one video. It answers some seconds late, in bounded memory."""

    def __init__(self, like: Tracker) -> None:
        self._matcher = Matcher(like.threshold, like.lost, like.by_class, like.class_thresholds)
        self._counter = Counter(like.regions)
        self._threshold, self._by_class = like.threshold, like.by_class
        self._longest_gap = 2 * like.lost
        self._ahead = self._longest_gap + 2 * _REACH
        self._frames: list[tuple[Result, Boxes, list[_Piece | None]]] = []  # Not yet reported.
        self._times: list[float] = []  # Of those, and of the frames just before them.
        self._seen = 0
        self._pieces: list[_Piece] = []
        self._growing: dict[Track, _Piece] = {}
        self._ids = count(1)
        self._shown: set[int] = set()

    def follow(self, frames: Iterable[Result]) -> Iterator[TrackedResult]:
        for frame in frames:
            self._add(frame, now := frame.time or 0.0)
            if now - self._times[-len(self._frames)] > 2 * self._ahead:
                yield from self._report(now, now - self._ahead)
        if self._frames:
            yield from self._report(np.inf, np.inf)

    def finish(self) -> list[Event]:
        return self._counter.finish()

    def _add(self, frame: Result, now: float) -> None:
        boxes, matches = self._matcher.match(frame.boxes, now)
        owners: list[_Piece | None] = []
        found = zip(matches, boxes.class_id.tolist(), boxes.score.tolist(), strict=True)
        for (track, place, strength), class_id, score in found:
            piece = None
            if track:
                piece = self._growing[track].whole if track in self._growing else None
                if not piece or self._is_broken(piece, now):
                    self._pieces.append(piece := _Piece())
                self._growing[track] = piece
                piece.sightings.append((self._seen, now, *place, strength, score))
                piece.votes[class_id] += score
                piece.evidence += strength**_POWER
            owners.append(piece)
        self._frames.append((frame, boxes, owners))
        self._times.append(now)
        self._seen += 1

    def _is_broken(self, piece: _Piece, now: float) -> bool:
        last = piece.sightings[-1]
        return now - last[_TIME] > _BREAK and self._seen - last[_FRAME] > 1

    def _report(self, now: float, until: float) -> Iterator[TrackedResult]:
        self._join(now)
        times, oldest = np.array(self._times), self._seen - len(self._times)
        first = self._seen - len(self._frames)
        stop = oldest + int(np.searchsorted(times, until))
        step = float(np.median(np.diff(times))) if len(times) > 1 else 1
        rows: list[list[Row]] = [[] for _ in range(first, stop)]
        for piece in self._pieces:
            begins, ends = int(piece.sightings[0][_FRAME]), int(piece.sightings[-1][_FRAME])
            if begins >= stop or ends < first:
                continue
            if not piece.id and piece.evidence * min(step, 0.3) ** 0.5 < _LEAST_TRACK:
                continue
            piece.id = piece.id or next(self._ids)
            ((class_id, _),), begins = piece.votes.most_common(1), max(begins, oldest)
            smooth = _smoothed(
                np.array(piece.sightings), begins, times[begins - oldest : ends + 1 - oldest], step
            )
            for number in range(max(begins, first), min(ends + 1, stop)):
                x1, y1, x2, y2, score = smooth[number - begins]
                rows[number - first].append((piece.id, class_id, score, (x1, y1, x2, y2)))
        for (frame, boxes, owners), own in zip(self._frames, rows, strict=False):
            yield self._result(frame, boxes, owners, own)
        del self._frames[: stop - first]
        self._forget(until - _REACH)

    def _result(
        self, frame: Result, boxes: Boxes, owners: list[_Piece | None], rows: list[Row]
    ) -> TrackedResult:
        if frame.names is not (names := self._frames[-1][0].names):  # More have become known.
            frame = replace(frame, names=names)
        before, self._shown = self._shown, {row[0] for row in rows}
        steps = [Step(track_id, class_id, corners) for track_id, class_id, _, corners in rows]
        events = self._counter.count(frame, steps, sorted(before - self._shown))
        found = zip(
            owners, boxes.class_id.tolist(), boxes.score.tolist(), boxes.xyxy.tolist(), strict=True
        )
        loose = [
            (0, class_id, score, corners)
            for piece, class_id, score, corners in found
            if score > self._threshold and not (piece and piece.whole.id in self._shown)
        ]
        boxes = boxes_of(sorted([*rows, *loose], key=lambda row: -row[2]))
        boxes = boxes.clipped(frame.width, frame.height) if frame.width else boxes
        return TrackedResult.of(frame, boxes, boxes_of(rows), events)

    def _join(self, now: float) -> None:
        """Let pieces continue others. Those that have only just begun are left for next time."""
        solid = [piece for piece in self._pieces if piece.evidence >= _LEAST_PIECE]
        ends = [piece for piece in solid if now == np.inf or self._is_broken(piece, now)]
        starts = [piece for piece in solid if piece.may_continue_another]
        ripe = {p for p in self._pieces if now - p.sightings[0][_TIME] > _REACH}
        if ends and starts:
            costs = _joining_costs(ends, starts, self._longest_gap)
            if self._by_class:
                classes = ([p.votes.most_common(1)[0][0] for p in side] for side in (ends, starts))
                costs[np.not_equal.outer(*classes)] = NEVER
            for piece, row in zip(starts, assign(costs, _HIGHEST_COST), strict=True):
                if row >= 0 and piece in ripe:
                    ends[row].whole.take(piece)
        for piece in ripe:
            piece.may_continue_another = False
        self._pieces = [piece for piece in self._pieces if not piece.joined_to]

    def _forget(self, before: float) -> None:
        self._times = [time for time in self._times if time >= before]
        oldest = self._seen - len(self._times)
        self._pieces = [
            p for p in self._pieces if p.sightings[-1][_TIME] >= before - self._longest_gap
        ]
        for piece in self._pieces:
            old = sum(row[_FRAME] < oldest for row in piece.sightings)
            del piece.sightings[: max(old - 1, 0)]  # One stays, for a gap to be filled from.
        alive = set(self._pieces)
        tracks = (track for track in self._matcher.tracks if track in self._growing)
        self._growing = {
            t: self._growing[t].whole for t in tracks if self._growing[t].whole in alive
        }


def _joining_costs(ends: list[_Piece], starts: list[_Piece], longest_gap: float) -> Array:
    a = np.array([piece.end(-1) for piece in ends]).T[:, :, None]
    b = np.array([piece.end(0) for piece in starts]).T[:, None]
    is_near = (a[0] < b[0]) & (b[0] - a[0] <= longest_gap)
    gap, area = np.minimum(b[0] - a[0], _LONGEST_GUESS), np.exp((a[3] + a[4] + b[3] + b[4]) / 2)
    speed = (a[5:7] * a[7] + b[5:7] * b[7]) / (a[7] + b[7])
    doubt = _PLACE_NOISE + _DRIFT * gap**2
    away = ((b[1:3] - a[1:3] - gap * speed) ** 2).sum(axis=0) / area / doubt
    speed_doubt = _SPEED_NOISE * (a[7] ** -2 + b[7] ** -2 + np.abs(gap))
    swerve = ((a[5:7] - b[5:7]) ** 2).sum(axis=0) / area / speed_doubt
    unlike = (0.3 * (a[3] - b[3]) ** 2 + (a[4] - b[4]) ** 2) / (_SIZE_NOISE * (1 + np.abs(gap)))
    costs = away + swerve + unlike + np.log(doubt / _PLACE_NOISE)
    return np.asarray(np.where(is_near, np.minimum(costs, NEVER), NEVER))


def _smoothed(sightings: Array, first: int, times: Array, step: float) -> list[list[float]]:
    """Return a box and a score for each of `times`, which are those of the frames from `first`."""
    filled = np.array([np.interp(times, sightings[:, _TIME], column) for column in sightings.T[2:]])
    recent = sightings[sightings[:, _FRAME] >= first]
    weights = np.full(len(times), _FILLED_WEIGHT)
    weights[recent[:, _FRAME].astype(int) - first] = recent[:, _STRENGTH] ** 2 + 1e-3
    centre = _fitted(times - times[0], filled[:2], weights, _STEADY_PLACE / max(step, 1e-3))
    half = (
        np.exp(_fitted(times - times[0], filled[2:4], weights, _STEADY_SIZE / max(step, 1e-3))) / 2
    )
    rows: list[list[float]] = np.vstack([centre - half, centre + half, filled[-1]]).T.tolist()
    return rows


def _fitted(times: Array, values: Array, weights: Array, frames: float) -> Array:
    """Fit a straight line around each time, so that neither motion nor the ends are held back."""
    reach = min(int(3 * frames), len(times))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / frames) ** 2)

    def around(series: Array) -> Array:
        return np.convolve(series * weights, kernel)[reach : reach + len(times)]

    total = around(np.ones(len(times)))
    middle = around(times) / total
    spread = around(times**2) / total - middle**2 + 1e-6
    means = np.array([around(series) / total for series in values])
    slopes = (
        np.array([around(series * times) / total for series in values]) - means * middle
    ) / spread
    return np.asarray(means + slopes * (times - middle))
