"""The upright boxes that enclose turned boxes and polygons."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

Corners = tuple[float, float, float, float]

UNKNOWN_ANGLE = (
    "Tools disagree on what that means. Remove it if the box already encloses the object, or call "
    "it rotation if it is in degrees about the centre."
)


def around_points(xy: Sequence[float]) -> Corners:
    """Enclose points that are given as x, y, x, y and so on."""
    return min(xy[::2]), min(xy[1::2]), max(xy[::2]), max(xy[1::2])


def around_turned(box: Corners, degrees: float) -> Corners:
    """Enclose a box that is turned about its centre. The direction makes no difference."""
    x1, y1, x2, y2 = box
    cos, sin = (abs(function(math.radians(degrees))) for function in (math.cos, math.sin))
    w, h = abs(x2 - x1), abs(y2 - y1)
    # Rounding takes off what an angle such as 1.570796 lacks of a right one.
    across, down = round((w * cos + h * sin) / 2, 3), round((w * sin + h * cos) / 2, 3)
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return x - across, y - down, x + across, y + down


def degrees_of(value: object) -> float:
    """Read CVAT's `rotation`. A project's own attribute of that name may be any text."""
    try:
        degrees = float(str(value))
    except ValueError:
        return 0
    return degrees % 180 if math.isfinite(degrees) else 0


def around_ellipse(x: float, y: float, across: float, down: float, degrees: float) -> Corners:
    """Enclose an ellipse that is given by its centre and radii."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    w, h = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return x - w, y - h, x + w, y + h


def finite(values: Iterable[Any]) -> list[float]:
    """Read numbers from parsed JSON, or raise what `float` does."""
    numbers = list(map(float, values))
    if not sum(map(abs, numbers)) < 1e12:
        raise ValueError("its numbers must be finite")
    return numbers
