"""The outputs of `video` that show its frames: recordings, a window, clips, crops and stills."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from yolocli.core.errors import UsageError, YoloError, check_choice, check_number
from yolocli.datasets.formats import FOR_FRAMES
from yolocli.jobs.sinks.clips import CLIP_NAME, Clips
from yolocli.jobs.sinks.frames import Seen, frame_saver
from yolocli.jobs.sinks.portraits import NUMBERED_NAME, portraits
from yolocli.media.video.player import find_player, player
from yolocli.media.video.recording import AVI, CONTAINERS, existing_segments, recording, segments
from yolocli.media.video.source import VideoSource
from yolocli.storage.sources import VIDEO_SUFFIXES
from yolocli.storage.writer import Claim

type Sink = Callable[[Seen], object]


@dataclass(frozen=True)
class Pictures:
    """The fields are `process_video`'s arguments."""

    draw: Path | None
    segment: float | None
    show: bool
    save_frames: Path | None
    save_format: str
    crops: Path | None
    clips: Path | None
    clip_margin: float

    def check(self, are_several: bool) -> None:
        check_choice("save_format", self.save_format, FOR_FRAMES)
        check_number("--segment", self.segment, 0.1)
        check_number("--clip-margin", self.clip_margin, 0.0, 60)
        suffix = self.draw.suffix.lower() if self.draw else None
        if are_several and suffix in VIDEO_SUFFIXES:
            raise UsageError("with several videos, --draw takes a folder.")
        if not are_several and suffix not in (None, AVI, *CONTAINERS):
            raise UsageError(f"--draw takes a file that ends in {', '.join(CONTAINERS)}.")
        if self.segment and not self.draw:
            raise UsageError("--segment cuts the annotated video, so it needs --draw.")
        if self.show:
            find_player(live=False)

    @property
    def places(self) -> list[Path]:
        return [path for path in (self.draw, self.save_frames, self.crops, self.clips) if path]

    def film(self, stem: str, are_several: bool) -> Path | None:
        return self.draw / f"{stem}.mp4" if self.draw and are_several else self.draw

    def replaced_by(self, stem: str, are_several: bool) -> list[Path]:
        """List the files that one video's pictures would take the place of."""
        film = self.film(stem, are_several)
        return [*self._films(film), *self._crops[stem], *self._clips[stem]]

    def check_stills(self, stem: str, blurred: bool, force: bool) -> None:
        """Saved frames are never replaced, since their labels may have been corrected."""
        if (earlier := self._stills[stem]) and (blurred or not force):
            way_out = "Use --force to add the missing ones."
            if blurred:
                way_out = "They may not be blurred, so choose another folder."
            problem = f"it holds frames of this video, such as {earlier[0].name}."
            raise YoloError(f"{problem} {way_out}", self.save_frames)

    def _films(self, film: Path | None) -> list[Path]:
        return (existing_segments(film) if self.segment else [film]) if film else []

    @cached_property
    def _crops(self) -> dict[str, list[Path]]:
        return _by_video(self.crops, "*/*", NUMBERED_NAME)

    @cached_property
    def _clips(self) -> dict[str, list[Path]]:
        return _by_video(self.clips, "*", CLIP_NAME)

    @cached_property
    def _stills(self) -> dict[str, list[Path]]:
        return _by_video(self.save_frames, "*", r"(.+)_[0-9]{6,}\.\w+")

    def open(
        self,
        stack: ExitStack,
        video: VideoSource,
        film: Claim | None,
        stem: str,
        names: tuple[str, ...],
        has_regions: bool,
    ) -> Sequence[Sink]:
        """Return the functions that take one video's frames, for as long as `stack` lasts."""
        sinks: list[Sink] = []
        if self.save_frames:
            saver = frame_saver(self.save_frames, self.save_format, stem, names)
            sinks.append(stack.enter_context(saver))
        if self.crops:
            sinks.append(stack.enter_context(portraits(self.crops, stem, names, self._crops[stem])))
        if self.clips:
            clips = Clips(self.clips, stem, self.clip_margin, has_regions)
            # The sound's packets can go into only one file.
            sinks.append(
                stack.enter_context(clips.recording(video.clip, not film, self._clips[stem]))
            )
        if film:
            record = stack.enter_context(
                segments(film, video.clip, self.segment, self._films(film.path))
                if self.segment
                else recording(film, video.clip, bool(video.span.start or video.live))
            )
            sinks.append(lambda seen: record(seen.frame, seen.picture()))
        if self.show:
            display = stack.enter_context(player(find_player(bool(video.live)), video.clip))
            sinks.append(lambda seen: display(replace(seen.frame, audio=[]), seen.picture()))
        return sinks


def _by_video(folder: Path | None, pattern: str, name: str) -> dict[str, list[Path]]:
    """Group the files whose `name` begins with a video's stem."""
    found = defaultdict(list)
    for path in sorted(folder.glob(pattern)) if folder else ():
        if match := re.fullmatch(name, path.name, re.DOTALL):
            found[match[1]].append(path)
    return found
