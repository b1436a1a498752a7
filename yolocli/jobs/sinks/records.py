"""Results as a table, JSONL or CSV, written one whole record at a time."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from io import Writer
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from yolocli.core.errors import StrPath, UsageError, YoloError, warn
from yolocli.core.result import Result
from yolocli.core.text import columns, csv_line, defused, format_row, printable
from yolocli.storage.growing import GrowingFile
from yolocli.storage.sources import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from yolocli.storage.writer import Claim

if TYPE_CHECKING:
    from yolocli.inference.classifier import Classification
    from yolocli.tracking.tracker import TrackedResult

# Where records go: a file, a binary stream, or nowhere.
type Output = StrPath | Writer[bytes] | None


class Layout[R](Protocol):
    def header(self, first: R | None) -> str:
        """`first` is the first result, unless the file is begun before there is one."""

    def format(self, result: R) -> str: ...


class Jsonl:
    def header(self, first: object) -> str:
        return ""

    def format(self, result: Result | Classification) -> str:
        return json.dumps(result.to_dict()) + "\n"


class Csv:
    """A row for each detection, and one with empty fields for an image that has none."""

    def header(self, first: Result | None) -> str:
        fields = ("path", "width", "height") if first is None else first.heading()
        tracked = first is not None and first.boxes.track_id is not None
        return f"{','.join(fields)},class_id,name,score,x1,y1,x2,y2{',track_id' * tracked}\n"

    def format(self, result: Result) -> str:
        # A spreadsheet would run these as formulas. With ./ a path is still the same path.
        heading = result.heading() | {"path": defused(result.path or "", "./")}
        rows: list[tuple[object, ...]] = [
            (
                found.class_id,
                defused(found.name, "'"),
                f"{found.score:.6f}",
                *found.box,
                found.track_id,
            )
            for found in result.detections
        ]
        cells = 7 if result.boxes.track_id is None else 8
        return "".join(csv_line((*heading.values(), *row[:cells])) for row in rows or [("",) * 8])


class Mot:
    """MOTChallenge's rows, which hold the tracks' own boxes."""

    def header(self, first: object) -> str:
        return ""

    def format(self, result: Result) -> str:
        tracks = cast("TrackedResult", result).tracks
        assert tracks.track_id is not None and result.frame is not None
        rows = zip(
            tracks.track_id.tolist(), tracks.xyxy.tolist(), tracks.score.tolist(), strict=True
        )
        row = "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.6f},-1,-1,-1\n"
        return "".join(
            row.format(result.frame + 1, track, x1, y1, x2 - x1, y2 - y1, score)
            for track, (x1, y1, x2, y2), score in rows
        )


class Table:
    """Rows stream, so the path, whose width is not known ahead, goes last."""

    def __init__(self, names: Sequence[str]) -> None:
        self._widths = (_name_width([*names, "(nothing)"]), 5, 5, 5, 5, 5, 0)

    def header(self, first: object) -> str:
        return self._row("class", "score", "x1", "y1", "x2", "y2", "image")

    def format(self, result: Result) -> str:
        path = result.path or ""
        rows = [
            self._row(found.name, f"{found.score:.3f}", *(f"{v:.0f}" for v in found.box), path)
            for found in result.detections
        ]
        return "".join(rows) or self._row("(nothing)", *[""] * 5, path)

    def _row(self, *cells: str) -> str:
        return format_row(map(printable, cells), self._widths, "<>>>>><")


class ClassCsv:
    """A row for each class that a classifier lists."""

    def header(self, first: object) -> str:
        return "path,class_id,name,score\n"

    def format(self, result: Classification) -> str:
        path = defused(result.path or "", "./")
        return "".join(
            csv_line((path, number, defused(name, "'"), f"{score:.6f}"))
            for number, name, score in result.classes
        )


class ClassTable:
    def __init__(self, names: Sequence[str]) -> None:
        self._widths = _name_width([*names, "class"]), 5, 0

    def header(self, first: object) -> str:
        return self._row("class", "score", "image")

    def format(self, result: Classification) -> str:
        path = result.path or ""
        return "".join(self._row(name, f"{score:.3f}", path) for _, name, score in result.classes)

    def _row(self, *cells: str) -> str:
        return format_row(map(printable, cells), self._widths, "<><")


def _name_width(names: Iterable[str]) -> int:
    return min(max(columns(printable(name)) for name in names), 24)


FORMATS = "table", "jsonl", "csv"


def detection_layout(form: str, names: Sequence[str] = ()) -> Layout[Result]:
    plain: dict[str, Layout[Result]] = {"jsonl": Jsonl(), "csv": Csv(), "mot": Mot()}
    return plain.get(form) or Table(names)


def class_layout(form: str, names: Sequence[str]) -> Layout[Classification]:
    plain: dict[str, Layout[Classification]] = {"jsonl": Jsonl(), "csv": ClassCsv()}
    return plain.get(form) or ClassTable(names)


def file_and_stream(output: Output) -> tuple[Path | None, Writer[bytes] | None]:
    return (Path(output), None) if isinstance(output, str | os.PathLike) else (None, output)


def records_format(output: Output, given: str | None) -> str:
    """Settle the format of one file or stream of records."""
    name = os.fspath(output).lower() if isinstance(output, str | os.PathLike) else ""
    if name.endswith((*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, "/", os.sep)):
        raise UsageError("-o takes a file for the records. For annotated copies, use --draw.")
    if name.endswith((".json", ".xml", ".txt")) and not given:
        warn(f"{output} will hold JSON Lines, a record on each line (--format jsonl).")
    return given or ("csv" if name.endswith(".csv") else "jsonl")


def check_error_records(wanted: bool, format_name: str) -> None:
    if wanted and format_name != "jsonl":
        raise UsageError("--error-records is for --format jsonl.")


@contextmanager
def record_writer[R](
    layout: Layout[R], output: Claim | Writer[bytes], kept: int | None = None
) -> Iterator[Callable[[R | YoloError], None]]:
    """Yield a function that writes a result, or an error's record, to `output` at once.

    With `kept`, a file is opened at once, and that many of its bytes stay.
    """
    started = kept is not None
    with ExitStack() as stack:
        write: Callable[[bytes], object]
        if isinstance(output, Claim):
            write = stack.enter_context(closing(GrowingFile(output, kept or 0))).add
        else:
            write = output.write
        if started:
            write(b"" if kept else layout.header(None).encode())

        def write_record(result: R | YoloError) -> None:
            nonlocal started
            if isinstance(result, YoloError):
                text = json.dumps({"path": str(result.where), "error": result.problem}) + "\n"
            else:
                text = ("" if started else layout.header(result)) + layout.format(result)
                started = True
            write(text.encode("utf-8", "surrogateescape"))

        yield write_record
