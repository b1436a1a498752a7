"""What `video` and `track` both write: a record for each frame, the events, and the summary."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from io import Writer
from pathlib import Path
from typing import Any, NamedTuple

from yolocli.core.errors import StrPath, UsageError, check_choice
from yolocli.core.observer import Progress, note
from yolocli.core.result import Result
from yolocli.core.text import csv_line, defused
from yolocli.jobs.sinks.job_files import forget_settings
from yolocli.jobs.sinks.records import (
    Output,
    detection_layout,
    file_and_stream,
    record_writer,
    records_format,
)
from yolocli.jobs.sinks.tally import Tally, class_table, region_tables
from yolocli.storage.growing import GrowingFile
from yolocli.storage.writer import Claim
from yolocli.tracking.counting import Event
from yolocli.tracking.regions import Line, Zone
from yolocli.tracking.tracker import TrackedResult

_SUMMARIES = "table", "json"


class Destinations(NamedTuple):
    format: str
    records: Path | None
    events: Path | None
    stream: Writer[bytes] | None  # It gets the records or the summary, or else the events.
    streams_events: bool

    @classmethod
    def of(cls, output: Output, format: str | None, events: Output) -> Destinations:
        check_choice("format", format, (None, *_SUMMARIES, "jsonl", "csv", "mot"))
        (path, stream), (event_path, event_stream) = map(file_and_stream, (output, events))
        format = records_format(output, format)
        if path and format in _SUMMARIES:
            raise UsageError("-o takes records, as jsonl, csv or mot.")
        if event_stream and stream:
            raise UsageError("the events and the records cannot share a stream. Give -o a file.")
        return cls(format, path, event_path, stream or event_stream, bool(event_stream))

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.records, self.events) if path]


class Earlier(NamedTuple):
    """What a job that is resumed keeps: the bytes of each file, and its report so far."""

    records: int = 0
    events: int = 0
    report: dict[str, Any] | None = None


class Timeline:
    def __init__(
        self,
        stack: ExitStack,
        where: Destinations,
        claims: Sequence[Claim | None],
        earlier: Earlier | None = None,
    ) -> None:
        """`claims` are those on the records and the events. `earlier` is given with --resume."""
        records, events = claims
        kept = earlier or Earlier()
        self.tally, self.names_videos = Tally(kept.report), False
        self._where, self._write_record = where, None
        self._write_events: Callable[[bytes], object] | None = None
        for claim in filter(None, claims):
            claim.streaming = True
        if records and not earlier:
            records.before_publishing = partial(forget_settings, records.path)
        target = records or (None if where.streams_events else where.stream)
        if target and where.format not in _SUMMARIES:
            writer = record_writer(detection_layout(where.format), target, kept.records or None)
            self._write_record = stack.enter_context(writer)
        if events:
            self._write_events = stack.enter_context(closing(GrowingFile(events, kept.events))).add
        elif where.streams_events and where.stream:
            self._write_events = where.stream.write
        self._is_csv = bool(where.events and where.events.suffix.lower() == ".csv")
        self._opening: str | None = csv_line(("path", *Event._fields)) * (
            self._is_csv and not kept.events
        )

    def add(self, result: Result) -> None:
        # Records go first, so that if they cannot be written, nothing else replaces its old self.
        if self._write_record:
            self._write_record(result)
        self.tally.add(result)
        if isinstance(result, TrackedResult):
            self.add_events(result.events, result.path)

    def add_events(self, events: Sequence[Event], path: StrPath | None) -> None:
        self.tally.add_events(events)
        if self._write_events and (events or self._opening is not None):
            text = (self._opening or "") + "".join(
                self._line(each, str(path or "")) for each in events
            )
            self._write_events(text.encode("utf-8", "surrogateescape"))
            self._opening = None

    @contextmanager
    def summing_up(self, progress: Progress, regions: Sequence[Line | Zone]) -> Iterator[None]:
        """Show the summary however the block ends, because Ctrl-C is how a camera is stopped."""
        try:
            yield
        finally:
            if self.tally.frames:
                self._sum_up(progress, regions)

    def _sum_up(self, progress: Progress, regions: Sequence[Line | Zone]) -> None:
        where, report = self._where, self.tally.report()
        classes, counts = class_table(report), region_tables(report, regions)
        if where.stream and where.format in _SUMMARIES and not where.streams_events:
            is_table = where.format == "table"
            text = (
                "\n".join([classes, *counts]) if is_table else json.dumps(report.to_dict()) + "\n"
            )
            where.stream.write(text.encode())
        elif where.format in _SUMMARIES and where.streams_events:
            note("\n".join([classes, *counts]).rstrip())
        elif counts:  # They are what was asked for, so they also reach a log.
            note("\n".join(counts).rstrip())
        elif report.classes:
            progress.summary = classes + progress.summary

    def _line(self, event: Event, path: str) -> str:
        if self._is_csv:
            cells = (defused(cell, "'") if isinstance(cell, str) else cell for cell in event)
            return csv_line((defused(path, "./"), *cells))
        return json.dumps(({"path": path} if self.names_videos else {}) | event.to_dict()) + "\n"
