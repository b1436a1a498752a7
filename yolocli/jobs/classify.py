"""Classifying image files, and writing the records."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain

from yolocli.core.errors import StrPath, YoloError, check_choice
from yolocli.core.observer import counting, failure
from yolocli.core.report import Report
from yolocli.core.text import columns, csv_line, defused, format_row, printable
from yolocli.inference.classifier import Classification, Classifier
from yolocli.jobs.sinks.records import (
    FORMATS,
    Output,
    check_error_records,
    error_record,
    file_and_stream,
    records_format,
)
from yolocli.storage.growing import GrowingFile
from yolocli.storage.outputs import check_outputs
from yolocli.storage.sources import STDIN, Source, list_images, settled
from yolocli.storage.writer import claim_file
from yolocli.tuning.sample import Sample, sample_of_files


@dataclass(frozen=True)
class ClassifyReport(Report):
    images: int
    failures: int


def classify_files(
    classifier: Classifier | StrPath | Callable[[], Classifier],
    sources: StrPath | Iterable[StrPath],
    output: Output = None,
    *,
    format: str | None = None,
    null: bool = False,
    error_records: bool = False,
    force: bool = False,
) -> ClassifyReport:
    """Classify images, folders or lists of images, and write records as `yolocli classify` does.

    `output` is a file or a binary stream. An image that fails is reported to the observer.
    """
    check_choice("format", format, (None, *FORMATS))
    several = [sources] if isinstance(sources, str | os.PathLike) else sources
    given = [os.fspath(source) for source in several]
    form, (path, stream), ahead = (
        records_format(output, format),
        file_and_stream(output),
        settled(given),
    )
    live, images, failures = len(ahead) < len(given), 0, 0

    check_error_records(error_records, form)

    def known() -> Iterator[str]:
        return (each.path for each in list_images(ahead, quiet=True) if isinstance(each, Source))

    def sample() -> Sample:
        chosen = sample_of_files(known())
        return chosen._replace(images=math.inf) if live else chosen

    with ExitStack() as stack:
        if claim := path and stack.enter_context(claim_file(path)):
            piped = [STDIN] if STDIN in given else []
            replacing = check_outputs([claim.path], lambda: chain(piped, ahead, known()), force)
            claim.streaming = live or not replacing
        if isinstance(classifier, str | os.PathLike):
            classifier = Classifier(classifier)
        ready = (classifier() if callable(classifier) else classifier).for_job(sample)
        check_outputs([path] if path else [], lambda: ready.model.inputs, force=True)
        write = (
            stack.enter_context(closing(GrowingFile(claim, 0))).add
            if claim
            else stream and stream.write
        )
        heading, render = _layout(form, ready.names)
        listed = (
            each.path if isinstance(each, Source) else each
            for each in list_images(given, null=null, awaited=error_records)
        )
        progress = stack.enter_context(
            counting("image", lambda: None if live else sum(1 for _ in known()))
        )
        for outcome in stack.enter_context(closing(ready.outcomes(listed, live))):
            if isinstance(outcome, YoloError):
                failure(outcome)
                failures += 1
                if write and error_records:
                    write(error_record(outcome).encode())
            else:
                if write:
                    write(
                        (heading * (not images) + render(outcome)).encode(
                            "utf-8", "surrogateescape"
                        )
                    )
                images += 1
            progress.advance()
    return ClassifyReport(images, failures)


def _layout(form: str, names: Iterable[str]) -> tuple[str, Callable[[Classification], str]]:
    """Return the heading, and the function that gives an image's lines."""
    if form == "jsonl":
        return "", lambda result: json.dumps(result.to_dict()) + "\n"
    if form == "csv":
        return "path,class_id,name,score\n", lambda result: "".join(
            csv_line((defused(result.path or "", "./"), n, defused(name, "'"), f"{score:.6f}"))
            for n, name, score in result.classes
        )
    widths = min(max(5, *(columns(printable(name)) for name in names)), 24), 5, 0

    def row(*cells: str) -> str:
        return format_row(map(printable, cells), widths, "<><")

    return row("class", "score", "image"), lambda result: "".join(
        row(name, f"{score:.3f}", result.path or "") for _, name, score in result.classes
    )
