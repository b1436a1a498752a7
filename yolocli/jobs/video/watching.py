"""One video's frames through the detector and the tracker."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import av
import numpy as np

from yolocli.core.boxes import Array, Boxes
from yolocli.core.errors import YoloError, counted
from yolocli.core.result import Result
from yolocli.core.sizes import Size
from yolocli.inference.detector import Detector, Find
from yolocli.jobs.sinks.frames import Seen
from yolocli.jobs.video.overlay import Overlay
from yolocli.media.blur import blur
from yolocli.media.images import Pixels
from yolocli.media.video.frames import Frame
from yolocli.media.video.paint import Marks, painted
from yolocli.media.video.source import VideoSource
from yolocli.media.video.stillness import Stillness
from yolocli.tracking.matching import weakest
from yolocli.tracking.tracker import Tracker


@dataclass(frozen=True)
class Watcher:
    detector: Detector
    blurred: Sequence[int] = ()  # Classes.
    skip_still: bool = False
    plain: bool = False  # Its pictures get no boxes or other marks.

    def watch(self, video: VideoSource, tracker: Tracker | None, audio: bool) -> Generator[Seen]:
        """Yield what is in each frame. A damaged video gives all that it can, and then raises."""
        detector, size, overlay, frames = self.detector, None, None, 0
        # What must be blurred is tracked apart, so that it is hidden even if it is not reported.
        hider = tracker_for(detector, by_class=True) if self.blurred else None
        with closing(self._detections(video, tracker, audio)) as detections:
            for frame, found in detections:
                frames += 1
                own = frame.size
                size = size or own  # A source can change size midway. The first is the video's.
                path, time = video.address.shown, round(float(frame.time), 6)
                inside, names = found.clipped(*own), detector.names
                result = Result(path, own[0], own[1], inside, names, frame.index, time, frame.clock)
                hidden = self._hidden(hider, result) if hider else None
                if tracker or hider:
                    result = replace(result, boxes=self._wanted(result.boxes, bool(tracker)))
                marks: Marks | None = None
                if tracker:
                    result = tracker.update(result)
                    overlay = overlay or Overlay(tracker.regions, size)
                    marks = overlay.marks(result)
                picture = cache(partial(self._picture, frame, size, result, marks, hidden))
                yield Seen(frame, result, found, picture, cache(partial(_pixels, frame, hidden)))
        if video.clip and video.clip.damage:
            problems = "; ".join(video.clip.damage)
            raise YoloError(f"{problems}. Read {counted(frames, 'frame')}.", video.address.shown)
        if not frames:
            raise YoloError("it has no frames between --start and --end.", video.address.shown)

    def _detections(
        self, video: VideoSource, tracker: Tracker | None, audio: bool
    ) -> Generator[tuple[Frame, Boxes]]:
        """A still frame gets the boxes of the one before it."""
        detector, stillness = self.detector, Stillness() if self.skip_still else None
        if tracker or self.blurred:
            detector = copy(detector)
            lowest = min(detector.selection.lowest, tracker.threshold if tracker else 1)
            detector.threshold, detector.class_thresholds = weakest(lowest), None
            detector.classes = detector.classes and [*detector.classes, *self.blurred]

        def frames() -> Iterator[tuple[Frame, bool]]:
            for frame in video.frames(audio, spare_cores=detector.device != "cpu"):
                yield frame, bool(stillness and stillness.is_still(frame))

        def work(item: tuple[Frame, bool], find: Find) -> tuple[Frame, Boxes | None]:
            return item[0], None if item[1] else find(item[0].rgb())

        with closing(detector.map(work, frames(), live=True, fresh=bool(video.live))) as found:
            for frame, boxes in found:
                if boxes is not None:
                    latest = boxes
                yield frame, latest

    def _wanted(self, boxes: Boxes, with_weak: bool) -> Boxes:
        classes = self.detector.classes
        boxes = boxes if classes is None else boxes.of_classes(classes)
        return boxes if with_weak else self.detector.selection.strong(boxes)

    def _hidden(self, hider: Tracker, result: Result) -> Array:
        found = hider.update(replace(result, boxes=result.boxes.of_classes(self.blurred)))
        return np.vstack([found.boxes.xyxy, hider.whereabouts()])

    def _picture(
        self, frame: Frame, size: Size, result: Result, marks: Marks | None, hidden: Array | None
    ) -> av.VideoFrame:
        scale = size[0] / result.width, size[1] / result.height
        boxes = result.boxes[: 0 if self.plain else None].scaled(*scale)
        blurred = None if hidden is None else hidden * (scale * 2)
        return painted(frame, size, boxes, result.names, None if self.plain else marks, blurred)


def tracker_for(detector: Detector, **rules: Any) -> Tracker:
    """Make a tracker whose tracks begin with the boxes that this detector would report."""
    return Tracker(
        threshold=detector.threshold, class_thresholds=detector.class_thresholds, **rules
    )


def _pixels(frame: Frame, hidden: Array | None) -> Pixels:
    if hidden is None:
        return frame.rgb()
    blur(pixels := frame.rgb().copy(), hidden)
    return pixels
