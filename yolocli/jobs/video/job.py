"""Videos, through a detector and perhaps a tracker, to each thing that wants their frames."""

import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from typing import Any

from yolocli.core.errors import StrPath, UsageError, YoloError, counted
from yolocli.core.interrupts import uninterrupted
from yolocli.core.listening import LOOPBACK
from yolocli.core.observer import Progress, counting, failure, note
from yolocli.core.result import Result
from yolocli.inference.detector import Detector
from yolocli.inference.survey import Openable, opened
from yolocli.jobs.sinks.records import Output
from yolocli.jobs.sinks.streams import open_streams
from yolocli.jobs.sinks.tally import VideoReport
from yolocli.jobs.sinks.timeline import Destinations, Timeline
from yolocli.jobs.video.journal import Journal
from yolocli.jobs.video.pictures import Pictures, Sink
from yolocli.jobs.video.sources import Videos, list_videos
from yolocli.jobs.video.watching import Watcher, tracker_for
from yolocli.media.video.player import PlayerClosed
from yolocli.media.video.source import Span, VideoSource
from yolocli.storage.files import digest, optional_path
from yolocli.storage.names import Classes, find_classes
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import Claim, claim_files
from yolocli.tracking.regions import Line, Zone, regions_of
from yolocli.tracking.tracker import Tracker


def detect_video(
    detector: Openable[Detector],
    source: StrPath | int,
    *,
    tracker: Tracker | None = None,
    skip_still: bool = False,
    start: float = 0,
    end: float | None = None,
    every: int = 1,
    timeout: float = 10,
    retries: int = 10,
) -> Iterator[Result]:
    """Yield a result for each frame of a file, a stream's URL, or a camera with this number.

    A damaged file gives all the frames that can be read, and then raises YoloError.
    """
    videos, span = list_videos(source), Span(start, end, every)
    if videos.are_several:
        raise UsageError("detect_video takes one video. For a folder, use process_video.")
    watcher = Watcher(opened(detector).for_job(partial(videos.sample, span)), skip_still=skip_still)
    with (
        closing(VideoSource(videos.addresses[0], span, timeout, retries)) as video,
        closing(watcher.watch(video, tracker, audio=False)) as frames,
    ):
        yield from (seen.result for seen in frames)


def process_video(
    detector: Openable[Detector],
    source: StrPath | int | Iterable[StrPath],
    output: Output = None,
    *,
    format: str | None = None,
    track: bool = False,
    lines: Iterable[Line | str] = (),
    zones: Iterable[Zone | str] = (),
    events: Output = None,
    lost: float = 2,
    by_class: bool = False,
    draw: StrPath | None = None,
    segment: float | None = None,
    show: bool = False,
    json_port: int | None = None,
    mjpeg_port: int | None = None,
    host: str = LOOPBACK,
    crops: StrPath | None = None,
    clips: StrPath | None = None,
    clip_margin: float = 2,
    blur: Classes | None = None,
    plain: bool = False,
    save_frames: StrPath | None = None,
    save_format: str = "darknet",
    on_frame: Sink | None = None,
    skip_still: bool = False,
    start: float = 0,
    end: float | None = None,
    every: int = 1,
    timeout: float = 10,
    retries: int = 10,
    resume: bool = False,
    force: bool = False,
) -> VideoReport:
    """Detect in a video, or in several, and write the outputs as `yolocli video` does.

    `output` and `events` are each a file or a binary stream. `on_frame` is called with each frame.
    """
    where, span = Destinations.of(output, format, events), Span(start, end, every)
    film, stills, portraits, stretches = map(optional_path, (draw, save_frames, crops, clips))
    pictures = Pictures(film, segment, show, stills, save_format, portraits, stretches, clip_margin)
    journal = Journal(where, where.records) if resume and where.records else None
    videos = list_videos(source, pictures.places, journal.stems if journal else None)
    regions = regions_of(lines, zones)
    pictures.check(videos.are_several)
    track = any((track, regions, events, crops, clips, by_class, where.format == "mot"))
    if where.format == "mot" and videos.are_several:
        raise UsageError("--format mot has no place for a video's name, so it takes one video.")
    if blur is not None and not (pictures.places or show or on_frame or mjpeg_port is not None):
        raise UsageError("--blur is for pictures, so it needs --draw, --clips or the like.")
    if resume and not (where.records and videos.addresses[0].kind == "file"):
        raise UsageError("--resume needs video files, and -o.")
    source_of = partial(VideoSource, span=span, timeout=timeout, retries=retries)

    with ExitStack() as stack:
        *claims, only = claim_files(
            stack, where.records, where.events, None if videos.are_several else film
        )
        inputs = [address.text for address in videos.addresses if address.kind in ("file", "pipe")]
        replaced = [pictures.replaced_by(stem, videos.are_several) for stem in videos.stems]
        outputs = [*where.files, *chain.from_iterable(replaced)]
        check_outputs(outputs, lambda: inputs, force or resume)
        sinks = [open_streams(stack, host, json_port, mjpeg_port), *filter(None, [on_frame])]
        # A file is checked before a model is fetched. A stream must not wait while one loads.
        is_one_file = not videos.are_several and videos.addresses[0].kind == "file"
        first = (
            stack.enter_context(closing(source_of(videos.addresses[0]))) if is_one_file else None
        )
        ready = opened(detector)
        check_outputs(outputs, lambda: ready.model.inputs, force=True)
        blurred = [] if blur is None else find_classes(blur, ready.names, "the model")
        rules: dict[str, Any] = {"lost": lost, "by_class": by_class}
        rules |= {
            "lines": [r for r in regions if isinstance(r, Line)],
            "zones": [r for r in regions if isinstance(r, Zone)],
        }
        own = {"track": track, "blur": blurred, "plain": plain, "skip_still": skip_still, **rules}
        settings = partial(_settings, where, pictures, span, own)
        ready = ready.for_job(partial(videos.sample, span), _begun_in(journal, settings, ready))
        if journal:
            journal.agree(settings(ready), force)
        for address, stem, files in zip(videos.addresses, videos.stems, replaced, strict=True):
            if not (journal and journal.has_begun(address.text)):  # Or else they are its own.
                check_outputs(files, tuple, force)
                pictures.check_stills(stem, bool(blurred), force)
        if journal:
            stack.enter_context(journal.writing())
        new_tracker = partial(tracker_for, ready, **rules) if track else lambda: None
        watcher = Watcher(ready, blurred, skip_still, plain)
        timeline = Timeline(stack, where, claims, journal.earlier if journal else None)
        job = _Job(videos, watcher, new_tracker, pictures, timeline, journal, sinks)
        with suppress(PlayerClosed):
            job.run(source_of, first, only, regions)
    return timeline.tally.report()


@dataclass(frozen=True)
class _Job:
    videos: Videos
    watcher: Watcher
    new_tracker: Callable[[], Tracker | None]
    pictures: Pictures
    timeline: Timeline
    journal: Journal | None
    sinks: Sequence[Sink]  # These outlast each video.

    def run(
        self,
        source_of: Callable[..., VideoSource],
        first: VideoSource | None,
        film: Claim | None,
        regions: Sequence[Line | Zone],
    ) -> None:
        """If there is one video, `film` is the claim on --draw, and `first` may be that video."""
        videos, tally, started = self.videos, self.timeline.tally, time.perf_counter()
        self.timeline.names_videos, before = videos.are_several, tally.frames
        with (
            counting("frame", lambda: first.expected_frames() if first else None) as progress,
            self.timeline.summing_up(progress, regions),
        ):
            for number, (address, stem) in enumerate(
                zip(videos.addresses, videos.stems, strict=True), 1
            ):
                if self.journal and self.journal.has_done(address.text):
                    continue
                progress.detail = f"video {number} of {len(videos.addresses)}" * videos.are_several
                frames, problem = tally.frames, None
                try:
                    with ExitStack() as stack:
                        if videos.are_several:
                            (film,) = claim_files(stack, self.pictures.film(stem, True))
                        video = stack.enter_context(closing(first or source_of(address)))
                        if self.journal:
                            self.journal.note_begun(address.text, stem)
                            size = os.path.getsize(address.text)
                        stack.callback(self._tell_speed, progress, video, before, started)
                        self._watch(stack, video, film, stem, progress)
                except UsageError as error:  # A line or zone does not fit this picture.
                    problem = YoloError(str(error), address.shown) if videos.are_several else error
                except YoloError as error:
                    if error.where != address.shown:
                        raise
                    problem = error
                # One that gave no frame is tried again. A damaged one would repeat its records.
                if self.journal and tally.frames > frames:
                    self.journal.note_done(address.text, size, tally.report())
                if problem and not videos.are_several:
                    raise problem
                if problem:
                    failure(problem)

    def _watch(
        self,
        stack: ExitStack,
        video: VideoSource,
        film: Claim | None,
        stem: str,
        progress: Progress,
    ) -> None:
        tracker, names = self.new_tracker(), self.watcher.detector.names
        has_regions = bool(tracker and tracker.regions)
        sinks = self.pictures.open(stack, video, film, stem, names, has_regions)
        watched = self.watcher.watch(video, tracker, audio=bool(film or self.pictures.clips))
        try:
            for seen in stack.enter_context(closing(watched)):
                with uninterrupted():
                    self.timeline.add(seen.result)
                    for sink in *sinks, *self.sinks:
                        sink(seen)
                progress.advance()
        finally:
            if tracker and (last := tracker.finish()):
                self.timeline.add_events(last, video.address.shown)

    def _tell_speed(
        self, progress: Progress, video: VideoSource, before: int, started: float
    ) -> None:
        if not (frames := self.timeline.tally.frames - before):
            return
        rate, device = frames / (time.perf_counter() - started), self.watcher.detector.device
        speed = f"{counted(frames, 'frame')}, {rate:.1f} frames/s on {device}"
        if video.live:  # Dropped frames matter also to somebody who only reads a log.
            self.timeline.tally.dropped = video.live.dropped
            note(f"{speed}; dropped {video.live.dropped:,} to stay live")
        else:
            progress.summary = speed


def _settings(
    where: Destinations, pictures: Pictures, span: Span, own: dict[str, Any], detector: Detector
) -> dict[str, Any]:
    """Return all that a resumed job must keep, as JSON would, by the options' names."""
    model = {"model": digest(detector.model.files), "names": digest([], json.dumps(detector.names))}
    outputs = {"format": where.format, "events": where.events, **asdict(pictures), "show": None}
    named = {{"lines": "line", "zones": "zone"}.get(key, key): value for key, value in own.items()}

    def plain(value: object) -> str:
        return os.path.abspath(value) if isinstance(value, os.PathLike) else repr(value)

    return dict(
        json.loads(
            json.dumps(model | detector.settings | outputs | asdict(span) | named, default=plain)
        )
    )


def _begun_in(
    journal: Journal | None, settings: Callable[[Detector], dict[str, Any]], detector: Detector
) -> str | None:
    """Return the precision that this same job was begun in, if it has been."""
    if not journal or not journal.settings:
        return None
    begun = {"precision": journal.settings.get("precision")}
    return str(begun["precision"]) if settings(detector) | begun == journal.settings else None
