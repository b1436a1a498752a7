"""What was found in one image."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from yolocli.core.boxes import Boxes
from yolocli.core.errors import some


class Detection(NamedTuple):
    """One object that was found, as the named tuple `(class_id, name, score, box)`.

    The box is x1, y1, x2, y2 in pixels of the upright image.
    """

    class_id: int
    name: str
    score: float
    box: tuple[float, float, float, float]  # x1, y1, x2, y2 in pixels of the upright image.

    @property
    def track_id(self) -> int | None:
        """The number of the object's track, or None.

        It is not a field, so a detection unpacks into four values whether it is tracked or not.
        """
        return None


class _OnTrack(Detection):
    track_id: int | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """The detections in one image, or in one frame of a video.

    `path` is the path that was given, or None. `width` and `height` are those of the upright image.
    `boxes.xyxy`, `boxes.class_id` and `boxes.score` hold the detections as arrays, not rounded.
    A video's frame has its number in `frame` and its seconds in `time`, and a live one has the
    time of day in `clock`.
    """

    path: str | None  # None for an image given as an array.
    width: int  # Both are 0 for saved detections that do not say.
    height: int
    boxes: Boxes
    names: tuple[str, ...]
    # For a video: the frame's number from 0, and its time in seconds.
    frame: int | None = None
    time: float | None = None
    clock: str | None = None  # For a live source: when the frame came, in ISO 8601.

    def __repr__(self) -> str:
        moment = "" if self.frame is None else f", frame {self.frame}"
        counts = Counter(found.name for found in self.detections).most_common()
        listed = some([f"{count} {name}" for name, count in counts], 5) or "nothing"
        return f"<Result of {self.path or 'an image'}{moment}: {listed}>"

    @property
    def detections(self) -> list[Detection]:
        """The detections by falling score, with scores to 6 decimals and corners to 2."""
        boxes = self.boxes
        scores = boxes.score.astype(np.float64).round(6).tolist()
        corners = boxes.xyxy.astype(np.float64).round(2).tolist()
        kind = Detection if boxes.track_id is None else _OnTrack
        found = [
            kind(class_id, self.names[class_id], score, tuple(box))
            for class_id, score, box in zip(boxes.class_id.tolist(), scores, corners, strict=True)
        ]
        if boxes.track_id is not None:
            for each, track_id in zip(found, boxes.track_id.tolist(), strict=True):
                vars(each)["track_id"] = track_id or None
        # Rounding can take the area of a sliver at the border.
        return [each for each in found if each.box[0] < each.box[2] and each.box[1] < each.box[3]]

    def to_dict(self) -> dict[str, Any]:
        """Return the record that `yolocli detect` writes as JSON."""
        detections = [
            found._asdict() | {"box": list(found.box)} | getattr(found, "__dict__", {})
            for found in self.detections
        ]
        return self.heading() | {"detections": detections}

    def heading(self) -> dict[str, Any]:
        """Return the record's fields that describe the image."""
        moment = {} if self.frame is None else {"frame": self.frame, "time": self.time}
        clock = {"clock": self.clock} if self.clock else {}
        size = {"width": self.width or None, "height": self.height or None}
        return {"path": self.path, **moment, **clock, **size}
