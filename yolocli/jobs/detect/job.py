"""From sources, through a detector, to records, labels and pictures."""

import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass
from io import Writer
from pathlib import Path

from yolocli.core.errors import StrPath, UsageError, YoloError, check_choice, counted
from yolocli.core.observer import counting, failure
from yolocli.core.report import Report
from yolocli.core.result import Result
from yolocli.datasets.formats import FOR_DETECTIONS, PER_IMAGE
from yolocli.inference.survey import FileDetector, Openable, Sighting, opened
from yolocli.jobs.detect.claims import claim_outputs
from yolocli.jobs.detect.pictures import Pictures
from yolocli.jobs.detect.tasks import Plan, Task
from yolocli.jobs.sinks.job_files import forget_settings
from yolocli.jobs.sinks.records import (
    FORMATS,
    Output,
    check_error_records,
    detection_layout,
    file_and_stream,
    record_writer,
    records_format,
)
from yolocli.storage.files import optional_path
from yolocli.storage.names import Classes, class_entries
from yolocli.storage.outputs import check_outputs
from yolocli.storage.sources import STDIN
from yolocli.storage.writer import Claim

# An image's task and result, and why its pictures were not saved.
type Outcome = tuple[Task, Result, YoloError | None]
type Write = Callable[[Task, Result], None]
type WriteError = Callable[[YoloError], None]

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


@dataclass(frozen=True)
class DetectReport(Report):
    images: int
    detections: int
    failures: int
    done_before: int  # The images that an earlier run of a resumed job had finished.


@dataclass
class _Tally:
    images: int = 0
    detections: int = 0
    failures: int = 0
    done_before: int = 0


def detect_files(
    detector: Openable[FileDetector],
    sources: StrPath | Iterable[StrPath],
    output: Output = None,
    *,
    format: str | None = None,
    draw: StrPath | None = None,
    crops: StrPath | None = None,
    blur: Classes | None = None,
    plain: bool = False,
    resume: bool = False,
    shard: tuple[int, int] | None = None,
    null: bool = False,
    error_records: bool = False,
    force: bool = False,
) -> DetectReport:
    """Detect in images, folders or lists of images, and write the results as `yolocli detect` does.

    `output` is a file, a folder for the formats with a file for each image, or a binary stream.
    `shard` is `(I, N)`. An image that fails is reported to the observer, and the others go on.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    path, stream = file_and_stream(output)
    plan = Plan(
        [os.fspath(source) for source in listed],
        shard,
        format_name=_settle_format(output, format, resume),
        output=path,
        draw=optional_path(draw),
        crops=optional_path(crops),
        blur=None if blur is None else class_entries(blur),
        plain=plain,
        null=null,
        error_records=error_records,
    )
    check_error_records(error_records, plan.format_name)
    if error_records and resume:
        raise UsageError("--resume tries failed images again, so it takes no --error-records.")
    if not error_records and not any(
        source == STDIN or os.path.lexists(source) for source in plan.sources
    ):
        for source in plan.sources:
            failure(YoloError("No such file or directory.", source))
        return DetectReport(images=0, detections=0, failures=len(plan.sources), done_before=0)
    with claim_outputs(plan, resume, force) as (results, pictures):
        ready = opened(detector)
        files = [path] if path and not plan.per_image else []
        check_outputs(files, lambda: ready.model.inputs, force=True)
        begun_in = None
        if resume and ready.settings["precision"] == "fast":
            from yolocli.jobs.detect.resume import precision_of

            begun_in = precision_of(plan, ready)
        ready = ready.for_job(plan.sample, begun_in)
        return _run(plan, ready, results or stream, pictures, resume, force)


def _run(
    plan: Plan,
    ready: FileDetector,
    output: Claim | Writer[bytes] | None,
    pictures: Pictures,
    resume: bool,
    force: bool,
) -> DetectReport:
    names, tally, started = ready.model.description.names, _Tally(), time.perf_counter()
    blurred, kept_classes = plan.blurred(names), ready.settings["classes"]
    # What must be blurred is looked for even if it is not to be reported.
    searcher = ready.for_scoring(None) if blurred else ready

    def finish(task: Task, seen: Sighting) -> Outcome | YoloError:
        found = seen.boxes.clipped(*seen.size)
        own = found.of_classes(kept_classes) if blurred and kept_classes else found
        result = Result(task.path, *seen.size, own, names)
        try:
            if task.picture or task.crops:
                pictures.save(task, result, seen.pixels(), found.of_classes(blurred))
        except YoloError as error:
            if getattr(error.__context__, "errno", None) in _DISK_FAULTS:
                raise  # Every other image would fail too.
            # With no record, the image is tried again when the job is resumed.
            return error if resume else (task, result, error)
        return task, result, None

    def tasks() -> Iterator[Task | YoloError]:
        for task in plan.tasks(earlier.register if earlier else None):
            if earlier and isinstance(task, Task) and earlier.is_done(task):
                tally.done_before += 1
            else:
                yield task

    with ExitStack() as stack:
        earlier = None
        if resume:
            from yolocli.jobs.detect.resume import resuming

            earlier = stack.enter_context(resuming(plan, ready, force))
        # A shard that gets no images still leaves its file, for whatever gathers them.
        kept = earlier.kept if earlier else 0 if plan.shard else None
        write, write_error = stack.enter_context(_writing(plan, output, names, kept, resume, force))
        progress = stack.enter_context(counting("image", plan.count))
        outcomes = stack.enter_context(closing(searcher.survey(tasks(), finish, plan.live)))
        for number, outcome in enumerate(outcomes, 1):
            if problem := _record(outcome, write, tally):
                failure(problem)
                tally.failures += 1
                if plan.error_records and problem is outcome:
                    write_error(problem)
            progress.advance(number + tally.done_before - progress.done)
        report = DetectReport(*astuple(tally))
        progress.summary = _summary(report, plan, time.perf_counter() - started, ready.device)
    return report


def _settle_format(output: Output, given: str | None, resume: bool) -> str:
    """Return the format that a job will write, or refuse arguments that do not go together."""
    check_choice("format", given, (None, *FORMATS, *FOR_DETECTIONS))
    is_path = isinstance(output, str | os.PathLike)
    if given in PER_IMAGE and not is_path:
        raise UsageError(f"--format {given} writes a file for each image. Give a folder with -o.")
    name = given if given in PER_IMAGE else records_format(output, given)
    resumable = ("jsonl", "csv", *(each for each in FOR_DETECTIONS if each in PER_IMAGE))
    if resume and not (is_path and name in resumable):
        raise UsageError(f"--resume needs -o, in one of these formats: {', '.join(resumable)}.")
    return name


@contextmanager
def _writing(
    plan: Plan,
    output: Claim | Writer[bytes] | None,
    names: Sequence[str],
    kept: int | None,
    resume: bool,
    force: bool,
) -> Iterator[tuple[Write, WriteError]]:
    """Yield the functions that write an image's record or its labels, and an error's record."""
    if output is None:
        yield lambda task, result: None, lambda error: None
        return
    if plan.format_name in FORMATS:
        with record_writer(detection_layout(plan.format_name, names), output, kept) as write_record:
            yield lambda _, result: write_record(result), write_record
        return
    from yolocli.jobs.sinks.labels import file_writer

    def write(task: Task, result: Result) -> None:
        assert task.label
        if plan.per_image and not resume and (force or not os.path.lexists(task.label)):
            forget_settings(Path(str(plan.output)))
        write_labels(task.label, result)

    with (
        plan.label_folder().writing(output, names, force)
        if plan.per_image and isinstance(output, Claim)
        else file_writer(plan.format_name, names, output, even_empty=kept is not None)
    ) as write_labels:
        yield write, lambda error: None


def _record(outcome: Outcome | YoloError, write: Write, tally: _Tally) -> YoloError | None:
    """Write an image's result. Return a fault of that image's alone, and raise any other."""
    if isinstance(outcome, YoloError):
        return outcome
    task, result, problem = outcome
    tally.images += 1
    tally.detections += len(result.boxes)
    try:
        write(task, result)
    except YoloError as error:
        if error.where != task.path:
            raise
        return error
    return problem


def _summary(report: DetectReport, plan: Plan, seconds: float, device: str) -> str:
    if not report.images and not report.done_before:
        return ""
    return (
        f"{counted(report.detections, 'detection')} in {counted(report.images, 'image')}"
        + (f", {report.images / seconds:.1f} images/s" if report.images > 1 else "")
        + f" on {device}"
        + (f"; {report.done_before:,} done before" if report.done_before else "")
        + (f"; {counted(report.failures, 'failure')}" if report.failures else "")
        + (f"; pictures in {plan.draw}" if plan.draw else "")
        + (f"; crops in {plan.crops}" if plan.crops else "")
    )
