"""Decoding one file, pipe or connection, and noticing what is wrong with it."""

import os
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain

import av

from yolocli.errors import YoloError, counted
from yolocli.files import read_start, reporting
from yolocli.headers import MAX_PIXELS
from yolocli.video.address import Address
from yolocli.video.frames import Frame, Packet, orientation_of

# In these containers a packet is a frame, so frames can be counted without decoding them.
_COUNTABLE = ("mov", "matroska")
_MOST_READ_ERRORS = 20


class Clip:
    """An open video. After `frames` has run out, `damage` says what was wrong, if anything."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.damage: list[str] = []
        options = {"rtsp_flags": "prefer_tcp"} if address.text.lower().startswith("rtsp") else {}
        try:
            self.container = av.open(
                address.url,
                options=options,
                timeout=timeout if address.kind == "url" else None,
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise YoloError(_why_not_opened(error, address, timeout), address.shown) from None
        covers = av.stream.Disposition.attached_pic
        videos = [
            stream for stream in self.container.streams.video if not stream.disposition & covers
        ]
        if not videos:
            has = " It has only audio." if self.container.streams.audio else ""
            raise YoloError(f"there is no video in it.{has}", address.shown)
        self.stream = videos[0]
        if self.stream.codec_context is None:
            raise YoloError("there is no decoder for its kind of video.", address.shown)
        self.stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self.rate = Fraction(self.stream.guessed_rate or self.stream.average_rate or 25)
        self.time_base = Fraction(self.stream.time_base or 1 / self.rate)
        self.begins = Fraction(self.container.start_time or 0, av.time_base)
        self._formats = self.container.format.name.split(",")
        self._packets = 0
        self._ends: dict[int, float] = {}  # The latest time seen in each stream.
        # Where decoding starts, if packets were passed over.
        self._first_index = 0
        self._first_pts: int | None = None

    @property
    def is_live(self) -> bool:
        """A URL that has a length is a file that happens to be elsewhere."""
        return (
            self.address.kind == "url"
            and not self.container.duration
            and (self.container.size or 0) <= 0
        )

    def expected_frames(self, start: float, end: float | None) -> int | None:
        if not self.container.duration:
            return None
        length = self.container.duration / av.time_base
        share = (min(end or length, length) - start) / length
        return max(round((self.stream.frames or length * self.rate) * share), 0)

    def frames(
        self, start: float = 0, end: float | None = None, every: int = 1, audio: bool = False
    ) -> Iterator[Frame]:
        """Yield each `every`th frame from `start` up to `end`, in seconds from the beginning."""
        first = self.begins + Fraction(str(start)) if start else None
        last = None if end is None else self.begins + Fraction(str(end))
        sounds: list[Packet] = []
        held, count = None, 0
        for frame in self._decode(first, sounds if audio else None):
            if last is not None and frame.time >= last:
                break
            if first is not None and frame.time < first:
                sounds[:] = _between(sounds, first, None)
                continue
            count += 1
            if (count - 1) % every:
                if held:
                    held.duration += frame.duration
                continue
            if not audio and every == 1:
                yield frame
                continue
            # A frame waits for the next, so that the last one can take all the remaining audio.
            if held:
                held.audio, sounds[:] = _between(sounds, first, last), []
                yield held
            held = frame
        if held:
            if audio and last is not None:
                sounds += self._audio_until(last)
            held.audio = _between(sounds, first, last)
            yield held

    def _decode(self, first: Fraction | None, sounds: list[Packet] | None) -> Iterator[Frame]:
        packets = self._video_packets(sounds)
        if first is not None and self._formats[0] in _COUNTABLE:
            packets = self._from_keyframe_before(first, packets, sounds)
        count, orientation, due, bad = 0, 0, Fraction(0), []
        for packet in chain(packets, [None]):  # None makes the decoder give up what it holds.
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                bad.append(due)
                continue
            if packet is not None and packet.is_corrupt:
                bad.append(due)
            for picture in pictures:
                if self._first_pts is not None and (picture.pts or 0) < self._first_pts:
                    continue
                time = due if (stamp := self._stamp(picture)) is None else stamp * self.time_base
                duration = picture.duration * self.time_base if picture.duration else 1 / self.rate
                orientation = orientation or orientation_of(picture)
                if picture.is_corrupt:
                    bad.append(time)
                yield Frame(picture, self._first_index + count, time, duration, orientation)
                count, due = count + 1, time + duration
                self._note_bad(bad)
        self._note_bad(bad)
        self._check_length()
        if not count and not self._first_index and not self.damage:
            self.damage.append("it has no frame that can be decoded")

    def _stamp(self, picture: av.VideoFrame) -> int | None:
        """AVI stores times only in decoding order, which reordered frames make useless."""
        if "avi" not in self._formats:
            return picture.pts
        return None if self.stream.codec_context.has_b_frames else picture.dts

    def _video_packets(self, sounds: list[Packet] | None) -> Iterator[Packet]:
        for packet in self._demux():
            if packet.stream.index == self.stream.index:
                self._packets += 1
                yield packet
            elif sounds is not None and packet.stream.type == "audio":
                sounds.append(packet)

    def _demux(self) -> Iterator[Packet]:
        for _ in range(_MOST_READ_ERRORS):
            try:
                for packet in self.container.demux():
                    if packet.size:
                        if packet.pts is not None and packet.time_base:
                            end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                            self._ends[packet.stream.index] = max(
                                end, self._ends.get(packet.stream.index, end)
                            )
                        yield packet
                return
            except av.FFmpegError as error:
                if (problem := f"reading failed: {reason(error)}") not in self.damage:
                    self.damage.append(problem)
                if not isinstance(error, av.InvalidDataError):
                    return

    def _from_keyframe_before(
        self, first: Fraction, packets: Iterator[Packet], sounds: list[Packet] | None
    ) -> Iterator[Packet]:
        """Pass over the packets that no frame from `first` on can need, counting them."""
        group: list[Packet] = []
        for packet in packets:
            early = packet.pts is not None and packet.pts * self.time_base <= first
            if packet.is_keyframe and early and packet.pts is not None:
                self._first_index += sum(not other.is_discard for other in group)
                self._first_pts, group = packet.pts, []
                if sounds:
                    sounds[:] = _between(sounds, first, None)
            group.append(packet)
            if not early and len(group) > 32:  # By now, any reordered frames have come.
                break
        if self._first_pts is not None:
            # Frames shown before their keyframe need the previous one, so they are only counted.
            leading = [p for p in group if p.pts is not None and p.pts < self._first_pts]
            self._first_index += sum(not packet.is_discard for packet in leading)
            group = [packet for packet in group if packet not in leading]
        yield from group
        yield from packets

    def _audio_until(self, last: Fraction) -> Iterator[Packet]:
        """Read on a little: a file may hold its audio later than the frames that go with it."""
        for packet in self._demux():
            if (
                packet.pts is not None
                and packet.time_base
                and packet.pts * packet.time_base > last + 2
            ):
                return
            if packet.stream.type == "audio":
                yield packet

    def _note_bad(self, times: list[Fraction]) -> None:
        if times and not any("damaged" in problem for problem in self.damage):
            self.damage.append(f"it is damaged, first at {float(times[0]):.2f} s")
        times.clear()

    def _check_length(self) -> None:
        """Compare with the length in the header, in the containers that have one."""
        stream, slack = self.stream, 1.5 / self.rate
        if stream.frames > self._packets:
            promised = float((stream.duration or 0) * self.time_base)
            found = self._ends.get(stream.index, 0) - (stream.start_time or 0) * self.time_base
            if "avi" in self._formats:
                promised = float(stream.frames * self.time_base)
            if found < promised - slack:
                self.damage.append(
                    f"it is cut short, at {self._packets:,} of {counted(stream.frames, 'frame')}"
                )
        elif self._formats[0] in ("matroska", "flv") and self.container.duration:
            promised, found = (
                self.container.duration / av.time_base,
                max(self._ends.values(), default=0),
            )
            if found < promised - max(slack, 0.1):
                self.damage.append(f"it is cut short, at {found:.2f} of {promised:.2f} s")


def reason(error: av.FFmpegError) -> str:
    """Describe a failure without its URL, which PyAV's own message includes."""
    return "timed out" if isinstance(error, av.ExitError) else str(error.strerror)


def _why_not_opened(error: av.FFmpegError, address: Address, timeout: float) -> str:
    if isinstance(error, av.ExitError):
        return f"no video came within {timeout:g} s."
    if address.kind == "file" and os.path.isfile(address.text):
        with reporting(address.text):
            start = read_start(address.text, 12)
        if not start:
            return "the file is empty."
        if start[4:8] == b"ftyp":
            return (
                "its index is missing, as in a recording that was cut short. No frame can be read."
            )
    if isinstance(error, av.InvalidDataError | EOFError):
        return "this is not a video that FFmpeg can read."
    return f"{reason(error)}."


def _between(packets: list[Packet], first: Fraction | None, last: Fraction | None) -> list[Packet]:
    times = ((p, p.pts * p.time_base) for p in packets if p.pts is not None and p.time_base)
    return [
        p for p, time in times if (first is None or time >= first) and (last is None or time < last)
    ]
