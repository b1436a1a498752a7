"""Any video source as one stream of frames."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction

from yolocli.core.errors import UsageError, YoloError, check_number
from yolocli.media.video.address import Address
from yolocli.media.video.camera import camera_frames, open_camera
from yolocli.media.video.frames import Frame
from yolocli.media.video.live import Live
from yolocli.media.video.reader import Clip

_QUICK = 1.5  # Times the pace of the clock, which no live source keeps up.
_PATIENCE = 5  # Seconds.


@dataclass(frozen=True)
class Span:
    """The frames to take: one in `every`, from the second `start` until before `end`."""

    start: float
    end: float | None
    every: int

    def __post_init__(self) -> None:
        check_number("--start", self.start, 0.0, math.inf)
        check_number("--end", self.end, 0.0, math.inf)
        check_number("--every", self.every, 1)
        if self.end is not None and self.end <= self.start:
            raise UsageError("--end must come after --start.")


class VideoSource:
    """Exactly one of `clip` and `live` is set."""

    def __init__(self, address: Address, span: Span, timeout: float, retries: int) -> None:
        if timeout <= 0:
            raise UsageError("--timeout must be above 0.")
        self.address, self.span = address, span
        self._timeout = timeout
        self.clip = None if address.kind == "camera" else Clip(address, timeout)
        self.live = None
        if self.clip is None:
            first = [open_camera(address)]  # On macOS, only the main thread can ask for permission.
            self.live = Live(
                lambda: camera_frames(first.pop() if first else open_camera(address)),
                address.shown,
                retries,
            )
        elif self.clip.is_live:
            self._opened, self.clip = [self.clip], None
            self.live = Live(self._connection, address.shown, retries)

    def frames(self, audio: bool, spare_cores: bool) -> Iterator[Frame]:
        """With `spare_cores`, several of a file's frames are decoded at once."""
        if self.clip:
            if spare_cores:
                self.clip.stream.thread_type = "AUTO"
            return self.clip.frames(self.span.start, self.span.end, self.span.every, audio)
        assert self.live
        return self.live.frames(self.span.start, self.span.end, self.span.every)

    def expected_frames(self) -> int | None:
        count = self.clip.expected_frames(self.span.start, self.span.end) if self.clip else None
        return count and math.ceil(count / self.span.every)

    def close(self) -> None:
        if self.live:
            self.live.close()
        elif self.clip and self.clip.body:
            self.clip.body.close()

    def _connection(self) -> Generator[Frame, None, bool]:
        """Yield a connection's frames, and return whether the source has said that it is over."""
        clip = self._opened.pop() if self._opened else Clip(self.address, self._timeout)
        with closing(clip):
            yield from _in_real_time(clip)
        # A stream's lost packets are routine. Only what ended it is worth telling.
        if failures := [problem for problem in clip.damage if problem.startswith("reading")]:
            raise YoloError(f"{failures[-1]}.")
        return bool(clip.body and clip.body.is_whole)


def _in_real_time(clip: Clip) -> Iterator[Frame]:
    """Time frames by their arrival if the stream has no clock, and spread a playlist's bursts.

    An HTTP answer may yet turn out to be a clip. Its frames can wait until they fall well behind
    what keeps arriving at the pace of the clock.
    """
    body, started, first = clip.body, 0.0, Fraction(0)
    may_be_clip = bool(body and not body.is_multipart)  # Motion JPEG is nearly always a camera.
    for frame in clip.frames():
        now = time.monotonic()
        arrived = body.arrived if body else now
        if not started:
            started, first = arrived, frame.time
        elapsed, played = arrived - started, float(frame.time - first)
        if body and may_be_clip:
            # FFmpeg reads ahead to open a stream, so its first frames all seem to come at once.
            is_first = arrived == started
            is_quick = is_first or body.is_a_file() or played >= _QUICK * (arrived - body.began)
            frame.can_wait = may_be_clip = is_quick or now - arrived < _PATIENCE
        if not clip.has_clock:
            frame.time = Fraction(round(elapsed * 1000), 1000)
        elif clip.is_playlist:
            time.sleep(min(max(played - elapsed, 0), 1))
        yield frame
