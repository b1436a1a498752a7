"""Going on with the output of a `detect` job that was stopped.

The output itself shows which images are done. A file beside it holds the job's settings.
"""

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import xxhash

from yolocli.core.errors import StrPath, YoloError
from yolocli.inference.survey import FileDetector
from yolocli.jobs.detect.record_ends import csv_ends, jsonl_ends
from yolocli.jobs.detect.tasks import Plan, Task
from yolocli.jobs.sinks.job_files import names_file, other_model, settings_file
from yolocli.storage.files import digest, reporting
from yolocli.storage.outputs import Register
from yolocli.storage.sources import Source
from yolocli.storage.writer import claim_file

FORMAT = 1
# The settings that files from 0.1.0 do not name.
_UNNAMED = {
    "interpolation": "darknet",
    "class_thresholds": None,
    "agnostic": False,
    "precision": "fp32",
    "blur": None,
    "plain": False,
}

IsDone = Callable[[Task], bool]  # To be asked once for each task, in order.


class Resumption(NamedTuple):
    is_done: IsDone
    kept: int  # The bytes of an output file that hold whole records.
    register: Register


@contextmanager
def resuming(plan: Plan, detector: FileDetector, force: bool) -> Iterator[Resumption]:
    """Take up the output, or begin it. With `force`, a file of another job is begun again."""
    output = plan.output
    assert output
    settings = _settings(plan, output, detector)
    with reporting(output):
        if plan.per_image:
            is_done, kept = _take_up_folder(plan, output, settings, force), 0
        else:
            is_done, kept = _take_up_file(plan, output, settings, force)
    with closing(_Names(output)) as register:
        yield Resumption(is_done, kept, register)
    if not plan.per_image:
        _save(output, settings, output.stat().st_size)


def precision_of(plan: Plan, detector: FileDetector) -> str | None:
    """Return the precision that this same job was begun in, if it has been."""
    assert plan.output
    with suppress(YoloError):  # `resuming` reports what is wrong with the file.
        begun = {"precision": _load(plan.output).settings["precision"]}
        if not _difference(plan.output, _settings(plan, plan.output, detector) | begun):
            return str(begun["precision"])
    return None


def _settings(plan: Plan, output: Path, detector: FileDetector) -> dict[str, Any]:
    with reporting(detector.model.path):
        model = digest(detector.model.files)
    return {
        "model": model,
        "names": digest([], json.dumps(detector.model.description.names)),
        **detector.settings,
        "format": plan.format_name,
        # Shards can share a folder, but not a file.
        "shard": None if plan.per_image or not plan.shard else "{}/{}".format(*plan.shard),
        "draw": _seen_from(output, plan.draw) if plan.draw else False,
        "crops": _seen_from(output, plan.crops) if plan.crops else False,
        "blur": plan.blurred(detector.model.description.names) or None,
        "plain": plan.plain,
    }


def _take_up_folder(plan: Plan, folder: Path, settings: dict[str, Any], force: bool) -> IsDone:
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
        _begin(folder, settings)
    elif difference := _difference(folder, settings):
        raise YoloError(f"{difference}\nUse those settings, or another folder.", folder)
    return lambda task: os.path.lexists(task.label or "")


def _take_up_file(
    plan: Plan, output: Path, settings: dict[str, Any], force: bool
) -> tuple[IsDone, int]:
    begun = output.exists() and output.stat().st_size > 0
    if begun and (difference := _difference(output, settings)):
        if not force:
            raise YoloError(
                f"{difference}\nChoose another file, or start again with --force.", output
            )
        os.truncate(output, 0)
        begun = False
    if not begun:
        _begin(output, settings)
        return lambda _: False, 0

    saved, done, kept, relative = _load(output), Counter[int](), 0, False
    with output.open("rb") as stream:
        whole = saved.finished_at == output.stat().st_size
        for path, end in (
            csv_ends(stream, whole) if plan.format_name == "csv" else jsonl_ends(stream)
        ):
            done[_key(path)] += 1
            kept, relative = end, relative or not os.path.isabs(path)
    # If the first working directory is gone, then it has been moved here.
    if relative and os.path.isdir(saved.directory) and not os.path.samefile(saved.directory, "."):
        raise YoloError(f"its paths are relative. Resume it in {saved.directory}.", output)
    _save(output, settings, saved.finished_at if whole else None)

    def is_done(task: Task) -> bool:
        # An image that the input names twice has two records, as in a job that was never stopped.
        if done[key := _key(task.path)] > 0:
            done[key] -= 1
            return True
        return False

    return is_done, kept


def _key(path: str) -> int:
    return _hash(os.path.abspath(path))


def _hash(text: str) -> int:
    return xxhash.xxh3_64_intdigest(os.fsencode(text))


def _seen_from(output: Path, path: StrPath) -> str:
    """Name a path in a way that depends on neither its spelling nor where the project lies."""
    with suppress(ValueError):  # Windows has no relative path to another drive.
        return os.path.relpath(path, settings_file(output).parent)
    return os.path.abspath(path)


class _Names:
    """Which image has each name among the pictures, crops and labels, as pairs of hashes.

    Without this, an image that joins the input could take the files of another with its name.
    """

    def __init__(self, output: Path) -> None:
        self._output, self._path = output, names_file(output)
        self._stream: IO[bytes] | None = None
        self._owners: dict[int, int] = {}
        with reporting(self._path), suppress(FileNotFoundError), self._path.open("rb") as stream:
            for line in stream:
                with suppress(ValueError):  # Shards on two machines may have written at once.
                    self._owners.setdefault(int(line[:16], 16), int(line[17:33], 16))

    def __call__(self, name: str, source: Source) -> bool:
        key, owner = _hash(name), _hash(_seen_from(self._output, source.path))
        if key in self._owners:
            return self._owners[key] == owner
        with reporting(self._path):
            self._stream = self._stream or self._path.open("ab", buffering=0)
            self._stream.write(b"%016x %016x\n" % (key, owner))
        return True

    def close(self) -> None:
        if self._stream:
            self._stream.close()


class _Saved(NamedTuple):
    directory: str  # The working directory.
    settings: dict[str, Any]
    finished_at: int | None  # The output's length when a run last came to its end.


def _begin(output: Path, settings: dict[str, Any]) -> None:
    # The names stay if the settings do: pictures may be there, and other shards at work.
    if _difference(output, settings):
        names_file(output).unlink(missing_ok=True)
    _save(output, settings, None)


def _save(output: Path, settings: dict[str, Any], finished_at: int | None) -> None:
    content = {"yolocli_resume": FORMAT} | _Saved(os.getcwd(), settings, finished_at)._asdict()
    file = settings_file(output)  # Shards that share a folder take turns.
    with claim_file(file, patience=math.inf) as claim, claim.open(file, durable=True) as stream:
        stream.write(json.dumps(content, indent=2).encode() + b"\n")


def _load(output: Path) -> _Saved:
    file = settings_file(output)
    try:
        with reporting(file):
            content = json.loads(file.read_bytes())
        if content["yolocli_resume"] != FORMAT:
            raise YoloError("a later yolocli wrote this file. Upgrade to resume.", file)
        settings = _UNNAMED | dict(content["settings"])
        return _Saved(str(content["directory"]), settings, content["finished_at"])
    except ValueError, TypeError, KeyError, RecursionError:
        raise YoloError("it is damaged. Delete it, and use --force.", file) from None


def _difference(output: Path, settings: dict[str, Any]) -> str | None:
    if not settings_file(output).exists():
        return "it was not begun with --resume, so its model and settings are not known."
    for key, value in _load(output).settings.items():
        if settings.get(key) != value:
            option = "--" + key.replace("_", "-")
            if key in ("model", "names"):
                return (
                    f"it was made with {other_model(value) if key == 'model' else 'other names'}."
                )
            if value is None or value is False:
                return f"it was made without {'--tile' if key == 'tile_size' else option}."
            if value is True:
                return f"it was made with {option}."
            parts = value if isinstance(value, list) else [value]
            shown = ("," if key in ("classes", "blur") else "x").join(map(str, parts))
            return f"it was made with {option} {shown}."
    return None
