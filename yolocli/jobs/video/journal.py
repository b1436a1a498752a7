"""Going on with a `video` job that was stopped.

A file beside the records holds the job's settings on its first line, and then a line for each
video that is begun, and one when it is done, with the length that the outputs had by then.
"""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from yolocli.core.errors import YoloError, warn
from yolocli.jobs.sinks.job_files import other_model, settings_file
from yolocli.jobs.sinks.tally import Tally, VideoReport
from yolocli.jobs.sinks.timeline import Destinations, Earlier
from yolocli.storage.files import reporting
from yolocli.storage.growing import GrowingFile
from yolocli.storage.writer import claim_file

FORMAT = 1


class Journal:
    def __init__(self, where: Destinations, records: Path) -> None:
        self.settings: dict[str, Any] | None = None
        self.stems: dict[str, str] = {}  # Of the videos that were begun, by real path.
        self.earlier, self._done, self._length = Earlier(), dict[str, int](), 0
        self._where, self._records, self._path = where, records, settings_file(records)
        with reporting(self._path), suppress(FileNotFoundError), self._path.open("rb") as stream:
            try:
                for line in (line for line in stream if line.endswith(b"\n")):
                    self._read(json.loads(line))
                    self._length += len(line)
            except ValueError, TypeError, KeyError, RecursionError:
                self.settings = None

    def has_begun(self, video: str) -> bool:
        return os.path.realpath(video) in self.stems

    def has_done(self, video: str) -> bool:
        size = self._done.get(os.path.realpath(video))
        if size is not None and os.path.isfile(video) and os.path.getsize(video) != size:
            warn("it has changed since it was done, and is not done again.", video)
        return size is not None

    def agree(self, settings: dict[str, Any], force: bool) -> None:
        """Refuse to go on with a job of other settings. With `force`, it is begun again."""
        sizes = zip(self._sizes(), self.earlier[:2], strict=True)
        if self.settings is None:
            problem = "it was not begun by video --resume" if any(self._sizes()) else ""
        elif settings["model"] != self.settings.get("model"):
            problem = f"it was made with {other_model(self.settings.get('model'))}"
        elif other := [key for key in settings if settings[key] != self.settings.get(key)]:
            problem = f"it was made with another --{other[0].replace('_', '-')}"
        else:
            problem = "it has been cut short since" if any(a < b for a, b in sizes) else ""
        if problem and not force:
            raise YoloError(
                f"{problem}.\nChoose another file, or start again with --force.", self._records
            )
        if self.settings is None or problem:
            self.earlier, self.stems, self._done, self._length = Earlier(), {}, {}, 0
        self.settings = settings

    @contextmanager
    def writing(self) -> Iterator[None]:
        with claim_file(self._path) as claim, closing(GrowingFile(claim, self._length)) as file:
            claim.streaming, self._add = True, file.add
            file.add(
                b"" if self._length else _line({"yolocli_resume": FORMAT, "video": self.settings})
            )
            yield

    def note_begun(self, video: str, stem: str) -> None:
        self._add(_line({"path": os.path.realpath(video), "stem": stem}))

    def note_done(self, video: str, size: int, report: VideoReport) -> None:
        """`size` is the video's when it was begun, since it may still have been growing."""
        kept = [*self._sizes(), report.to_dict()]
        self._add(_line({"path": os.path.realpath(video), "size": size, "kept": kept}))

    def _read(self, entry: dict[str, Any]) -> None:
        if self.settings is None:
            if entry["yolocli_resume"] != FORMAT:
                raise YoloError("a later yolocli wrote this file. Upgrade to resume.", self._path)
            self.settings = dict(entry["video"])
        elif "stem" in entry:
            self.stems[entry["path"]] = os.path.basename(entry["stem"])
        else:
            records, events, report = entry["kept"]
            Tally(report)  # It must be one.
            self.earlier = Earlier(int(records), int(events), report)
            self._done[entry["path"]] = int(entry["size"])

    def _sizes(self) -> list[int]:
        files = self._where.records, self._where.events
        return [path.stat().st_size if path and path.is_file() else 0 for path in files]


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"
