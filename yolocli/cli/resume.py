"""Going on with the output of a `detect` job that was stopped.

The output itself shows which images are done. A file beside it holds the job's settings.
"""

import csv
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import xxhash

from yolocli.cli.records import settings_file
from yolocli.cli.tasks import Plan, Task
from yolocli.errors import Location, YoloError
from yolocli.files import atomic_write, digest, reporting, unfinished_files
from yolocli.runtime.detector import Detector

FORMAT = 1


class Progress(NamedTuple):
    is_done: Callable[[Task], bool]  # To be asked once for each task, in order.
    kept: int  # The bytes of an output file that hold whole records.


@contextmanager
def resuming(plan: Plan, detector: Detector, force: bool) -> Iterator[Progress]:
    """Take up the output, or begin it. With `force`, a file of another job is begun again."""
    assert plan.output
    folders, suffixes = plan.picture_folders, [".jpg", ".jpeg", ".png"]
    if plan.per_image:
        folders, suffixes = [*folders, plan.output], [*suffixes, ".txt", ".xml", ".json"]
    leftovers = [path for folder in folders for path in unfinished_files(folder, suffixes)]
    settings = _settings(plan, detector)
    with reporting(plan.output), ExitStack() as stack:
        if plan.per_image:
            progress = _take_up_folder(plan, plan.output, settings, force)
        else:
            stack.enter_context(_alone(plan.output))
            progress = _take_up_file(plan, plan.output, settings, force)
        held = stack.pop_all()
    with held:
        yield progress
    for path in leftovers:  # Had another shard been writing one, it would be gone by now.
        with suppress(OSError):
            path.unlink()


def _settings(plan: Plan, detector: Detector) -> dict[str, Any]:
    with reporting(detector.model.path):
        model = digest(detector.model.files)
    return {
        "model": model,
        "names": digest([], json.dumps(detector.names)),
        **detector.settings,
        "format": plan.format_name,
        # Shards can share a folder, but not a file.
        "shard": None if plan.per_image or not plan.shard else "{}/{}".format(*plan.shard),
        "draw": bool(plan.draw),
        "crops": bool(plan.crops),
    }


def _take_up_folder(plan: Plan, folder: Path, settings: dict[str, Any], force: bool) -> Progress:
    begun = plan.label_folder().has_files()
    if begun and not settings_file(folder).exists():
        if not force:
            raise YoloError(
                "it holds files that no job with --resume has made.\n"
                "Use --force to keep them and add the rest, or choose another folder.",
                folder,
            )
        begun = False
    if not begun:
        _save(folder, settings)
    elif difference := _difference(folder, settings):
        raise YoloError(f"{difference}\nUse those settings, or another folder.", folder)
    return Progress(lambda task: os.path.lexists(task.label or ""), 0)


def _take_up_file(plan: Plan, output: Path, settings: dict[str, Any], force: bool) -> Progress:
    begun = output.exists() and output.stat().st_size > 0
    if begun and (difference := _difference(output, settings)):
        if not force:
            raise YoloError(
                f"{difference}\nChoose another file, or start again with --force.", output
            )
        os.truncate(output, 0)
        begun = False
    if not begun:
        _save(output, settings)
        return Progress(lambda _: False, 0)

    done, kept = Counter[int](), 0
    with output.open("rb") as stream:
        for path, end in (_csv_records if plan.format_name == "csv" else _json_records)(stream):
            if not done and not os.path.lexists(path):
                _check_working_directory(output)
            done[_key(path)] += 1
            kept = end

    def is_done(task: Task) -> bool:
        # An image that the input names twice has two records, as in a job that was never stopped.
        if done[key := _key(task.path)] > 0:
            done[key] -= 1
            return True
        return False

    return Progress(is_done, kept)


def _key(path: str) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode(os.path.abspath(path)))


def _json_records(stream: IO[bytes]) -> Iterator[tuple[str, int]]:
    """Yield each whole record's image, and where the record ends."""
    for number, line in enumerate(stream, 1):
        if line.endswith(b"\n") and line.strip():
            try:
                yield os.fspath(json.loads(line)["path"]), stream.tell()
            except (ValueError, TypeError, KeyError, RecursionError):
                raise _damaged(stream, number) from None


def _csv_records(stream: IO[bytes]) -> Iterator[tuple[str, int]]:
    """The same, but without the last image, as nothing shows whether all its rows are there."""
    lines = (line.decode("utf-8", "surrogateescape") for line in stream if line.endswith(b"\n"))
    rows, size = csv.reader(lines), os.fstat(stream.fileno()).st_size
    first: list[str] = []
    try:
        header, end = next(rows, []), stream.tell()
        for row in rows:
            if len(row) != len(header) and stream.tell() < size:
                raise _damaged(stream, rows.line_num)
            if len(row) == len(header) and (row[:1] != first[:1] or row == first):
                if first:
                    yield first[0], end
                first = row
            end = stream.tell()
    except csv.Error:
        raise _damaged(stream, rows.line_num) from None


def _damaged(stream: IO[bytes], line: int) -> YoloError:
    return YoloError(
        "this line is not a record. Delete it and those after it, and resume again.",
        Location(stream.name, line),
    )


def _save(output: Path, settings: dict[str, Any]) -> None:
    content = {"yolocli_resume": FORMAT, "directory": os.getcwd(), "settings": settings}
    with atomic_write(settings_file(output), durable=True) as stream:
        stream.write(json.dumps(content, indent=2).encode() + b"\n")


def _load(output: Path) -> tuple[str, dict[str, Any]]:
    """Return the job's first working directory, and its settings."""
    file = settings_file(output)
    try:
        with reporting(file):
            content = json.loads(file.read_bytes())
        if content["yolocli_resume"] != FORMAT:
            raise YoloError("a later yolocli wrote this file. Upgrade to resume.", file)
        return str(content["directory"]), dict(content["settings"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise YoloError("it is damaged. Delete it, and use --force.", file) from None


def _difference(output: Path, settings: dict[str, Any]) -> str | None:
    if not settings_file(output).exists():
        return "it was not begun with --resume, so its model and settings are not known."
    for key, value in _load(output)[1].items():
        if settings.get(key) != value:
            option = "--" + key.replace("_", "-")
            if key in ("model", "names"):
                return f"it was made with {'another model' if key == 'model' else 'other names'}."
            if value is None or value is False:
                return f"it was made without {'--tile' if key == 'tile_size' else option}."
            parts = value if isinstance(value, list) else [] if value is True else [value]
            shown = ("," if key == "classes" else "x").join(map(str, parts))
            return f"it was made with {f'{option} {shown}'.strip()}."
    return None


def _check_working_directory(output: Path) -> None:
    """From elsewhere, the records' paths would match no image, and all would be done twice."""
    if (directory := _load(output)[0]) != os.getcwd():
        raise YoloError(f"its images are not found from here. Resume it in {directory}.", output)


@contextmanager
def _alone(output: Path) -> Iterator[None]:
    """Two jobs that add to one file would do each image twice."""
    from filelock import FileLock, Timeout

    output.parent.mkdir(parents=True, exist_ok=True)
    path = output.with_name(f".{output.name}.lock")
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise YoloError("another job is writing this file.", output) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
