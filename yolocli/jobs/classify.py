"""Classifying image files, and writing the records."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain

from yolocli.core.errors import StrPath, YoloError, check_choice
from yolocli.core.observer import counting, failure
from yolocli.core.report import Report
from yolocli.inference.classifier import Classifier
from yolocli.jobs.sinks.records import (
    FORMATS,
    Output,
    check_error_records,
    class_layout,
    file_and_stream,
    record_writer,
    records_format,
)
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
        target, layout = claim or stream, class_layout(form, ready.names)
        write = stack.enter_context(record_writer(layout, target)) if target else None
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
            else:
                images += 1
            if write and (error_records or not isinstance(outcome, YoloError)):
                write(outcome)
            progress.advance()
    return ClassifyReport(images, failures)
