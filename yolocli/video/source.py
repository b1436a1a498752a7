"""Any video source as one stream of frames."""

from collections.abc import Iterator
from functools import partial

from yolocli.errors import YoloError
from yolocli.video.address import Address
from yolocli.video.camera import camera_frames
from yolocli.video.frames import Frame
from yolocli.video.live import Live
from yolocli.video.reader import Clip


class VideoSource:
    """Exactly one of `clip` and `live` is set."""

    def __init__(self, address: Address, timeout: float, retries: int) -> None:
        self.address = address
        self._timeout = timeout
        self.clip = None if address.kind == "camera" else Clip(address, timeout)
        self.live = None
        if self.clip is None:
            self.live = Live(partial(camera_frames, address), address.shown, retries)
        elif self.clip.is_live:
            self._opened, self.clip = [self.clip], None
            self.live = Live(self._connection, address.shown, retries)

    def frames(self, start: float, end: float | None, every: int, audio: bool) -> Iterator[Frame]:
        if self.clip:
            return self.clip.frames(start, end, every, audio)
        assert self.live
        return self.live.frames(start, end, every)

    def close(self) -> None:
        if self.live:
            self.live.close()

    def _connection(self) -> Iterator[Frame]:
        clip = self._opened.pop() if self._opened else Clip(self.address, self._timeout)
        try:
            yield from clip.frames()
        finally:
            clip.container.close()
        # A stream's lost packets are routine. Only what ended it is worth telling.
        if failures := [problem for problem in clip.damage if problem.startswith("reading")]:
            raise YoloError(f"{failures[-1]}.")
