"""Which images a `detect` job takes, and where the outputs of each one go."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import splitext
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from yolocli.core.errors import UsageError, YoloError
from yolocli.datasets.formats import PER_IMAGE
from yolocli.jobs.sinks.records import FORMATS
from yolocli.storage.names import Classes, find_classes
from yolocli.storage.outputs import OutputFolder, Register, picture_name
from yolocli.storage.sources import Source, list_images, settled
from yolocli.tuning.sample import Sample, sample_of_files

if TYPE_CHECKING:
    from yolocli.jobs.sinks.labels import LabelFolder


class Task(NamedTuple):
    path: str
    picture: Path | None
    crops: Path | None  # The stem of its crops, below each class's folder.
    label: Path | None  # Its own file, or its name in a COCO file.


@dataclass(frozen=True)
class Plan:
    sources: Sequence[str]
    shard: tuple[int, int] | None
    format_name: str
    output: Path | None
    draw: Path | None
    crops: Path | None
    blur: Classes | None
    plain: bool
    null: bool
    error_records: bool

    def __post_init__(self) -> None:
        if self.blur is not None and not self.picture_folders:
            raise UsageError("--blur is for pictures, so it needs --draw or --crops.")
        if self.shard and not 1 <= self.shard[0] <= self.shard[1]:
            raise UsageError("--shard takes I/N with I from 1 to N, such as 1/4.")

    @property
    def settled(self) -> list[str]:
        return settled(self.sources)

    @property
    def live(self) -> bool:
        return len(self.settled) < len(self.sources)

    @property
    def picture_folders(self) -> list[Path]:
        return [folder for folder in (self.draw, self.crops) if folder]

    @property
    def per_image(self) -> bool:
        return self.format_name in PER_IMAGE

    def blurred(self, names: Sequence[str]) -> list[int]:
        return [] if self.blur is None else sorted(set(find_classes(self.blur, names, "the model")))

    def label_folder(self, register: Register | None = None) -> LabelFolder:
        from yolocli.jobs.sinks.labels import LabelFolder

        assert self.output
        return LabelFolder(self.format_name, self.output, register)

    def images(self, skip: Sequence[Path]) -> Iterator[str]:
        """Yield the settled sources' images, of all shards."""
        listed = list_images(self.settled, skip, quiet=True)
        return (source.path for source in listed if isinstance(source, Source))

    def sample(self) -> Sample:
        """All shards get the same one, so that they choose the same precision."""
        sample = sample_of_files(self.images(self.picture_folders))
        return sample._replace(images=math.inf) if self.live else sample

    def ahead(self) -> Iterator[Task]:
        """Yield the tasks that are known before the work begins."""
        return (task for task in self._tasks(self.settled, True, None) if isinstance(task, Task))

    def count(self) -> int | None:
        return None if self.live else sum(1 for _ in self.ahead())

    def tasks(self, register: Register | None) -> Iterator[Task | YoloError]:
        return self._tasks(self.sources, False, register)

    def _tasks(
        self, sources: Sequence[str], quiet: bool, register: Register | None
    ) -> Iterator[Task | YoloError]:
        labels = None
        if self.format_name not in FORMATS:
            labels = self.label_folder(register) if self.per_image else OutputFolder(Path(), str)
        pictures = OutputFolder(self.draw, picture_name, register) if self.draw else None
        crops = (
            OutputFolder(Path(), lambda name: splitext(name)[0], register) if self.crops else None
        )
        for source in list_images(
            sources, self.picture_folders, quiet, self.null, self.error_records
        ):
            if isinstance(source, YoloError):
                yield source
                continue
            # Other shards' images claim their names too, so that all shards agree on them.
            task: Task | YoloError
            try:
                task = Task(
                    source.path,
                    *(f.claim(source) if f else None for f in (pictures, crops, labels)),
                )
            except YoloError as error:
                task = error
            if self._takes(source):
                yield task

    def _takes(self, source: Source) -> bool:
        """An image's shard follows from its name, so no other image, added or gone, can move it."""
        if not self.shard:
            return True
        index, count = self.shard
        name = os.path.normpath(source.entry or source.name).replace(os.sep, "/")
        return xxhash.xxh3_64_intdigest(os.fsencode(name)) % count == index - 1
