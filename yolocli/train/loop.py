"""The training loop: its schedule, its validations, and what it saves."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from yolocli.data.dataset import Dataset
from yolocli.data.evaluation.protocols import DEFAULTS, PROTOCOLS
from yolocli.data.evaluation.scoring import evaluate
from yolocli.data.evaluation.table import Table
from yolocli.errors import YoloError
from yolocli.network.graph import Network
from yolocli.network.weights import write_weights
from yolocli.runtime.detector import Detector
from yolocli.train.folder import Mark, RunFolder
from yolocli.train.learner import Learner
from yolocli.train.loader import Batch, Loader
from yolocli.train.plan import Recipe

_WARM_UP = 0.03  # Of the run.
_LAST_RATE = 0.02  # Of the highest.
_GROW_UNTIL = 0.75
_MOSAIC_UNTIL = 0.85
# Validation waits until training has taken this many times as long as the last one did.
_TRAINING_PER_VALIDATION = 15
_CHECKPOINT_SECONDS = 30


@dataclass
class Loop:
    """Call `step` until `done`, and `keep_books` after each."""

    network: Network
    smaller: list[Network]  # What it grows through, from the start.
    learner: Learner
    loader: Loader
    folder: RunFolder
    recipe: Recipe
    train_images: int
    valid: Dataset
    epochs: int | None
    minutes: float | None
    # What a checkpoint holds besides the loop's own state.
    constants: dict[str, Any]
    threads: int
    on_gpu: bool
    started: float  # By time.monotonic, and earlier for a resumed run.
    marks: list[Mark] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # Since the last mark.

    def __post_init__(self) -> None:
        self.protocol = PROTOCOLS[DEFAULTS[self.valid.format]]
        self._validated = self._saved = time.monotonic()
        self._validation_seconds = 0.0
        self._ahead: Future[Batch] | None = None
        self._fetcher = ThreadPoolExecutor(1)

    @property
    def epoch(self) -> float:
        return self.learner.steps * self.recipe.batch / self.train_images

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, leaving time for a last validation."""
        spent = time.monotonic() - self.started + self._validation_seconds
        by_time = spent / 60 / self.minutes if self.minutes else 0
        return min(max(by_time, self.epoch / self.epochs if self.epochs else 0), 1)

    def steps(self) -> Iterator[None]:
        """Yield before each step that is still to be taken."""
        while self.progress < 1 or not self.learner.steps:
            yield

    def step(self) -> None:
        progress, number = self.progress, self.learner.steps
        warmth = min((number + 1) / 20, max(progress / _WARM_UP, (number + 1) / 500), 1)
        decay = _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * progress)) / 2
        stage = int(progress / _GROW_UNTIL * len(self.smaller))
        network = self.smaller[stage] if stage < len(self.smaller) else self.network
        if network is not self.learner.network:
            self.learner.follow(network)
            self._ahead = None
        settings = self.recipe.batch, progress < _MOSAIC_UNTIL, network.size
        batch = self._ahead.result() if self._ahead else self.loader.batch(number, *settings)
        if self.on_gpu:  # On a CPU, loading alongside would only stall the step's own threads.
            self._ahead = self._fetcher.submit(self.loader.batch, number + 1, *settings)
        loss = self.learner.step(batch, self.recipe.learning_rate * warmth * decay)
        if not math.isfinite(loss):
            raise self._diverged()
        self.losses.append(loss)

    def keep_books(self) -> Mark | None:
        """Validate or save if it is time to. Return the new mark, if there is one."""
        now, last_epoch = time.monotonic(), self.marks[-1].epoch if self.marks else 0
        waited = now - self._validated > _TRAINING_PER_VALIDATION * self._validation_seconds
        if waited and int(self.epoch) > int(last_epoch):
            return self.validate()
        if now - self._saved > _CHECKPOINT_SECONDS:
            self.save()
        return None

    def validate(self) -> Mark:
        """Score the averaged weights as `yolocli eval` would, from the files that users get."""
        begun = time.monotonic()
        self._write_last()
        detector = Detector(
            self.folder.cfg,
            weights=self.folder.last,
            threshold=self.protocol.threshold,
            device="auto" if self.on_gpu else "cpu",
            threads=self.threads,
            passing=True,
        )
        paths = (str(image.path) for image in self.valid.images)
        found = Table.of(list(detector.boxes_in(paths, clip=not self.protocol.is_darknet)))
        score = evaluate(self.valid, found, self.protocol).map
        if all(score >= mark.map for mark in self.marks):
            write_weights(self.folder.best, self.network, self.learner.averaged(), self._seen)
        loss = sum(self.losses) / len(self.losses)
        self.marks.append(Mark(self.epoch, (time.monotonic() - self.started) / 60, loss, score))
        self.losses = []
        self._write_checkpoint()
        self.folder.write_history(self.marks, self.protocol.name)
        self._validated = time.monotonic()
        self._validation_seconds = self._validated - begun
        return self.marks[-1]

    def save(self) -> None:
        self._write_last()
        self._write_checkpoint()

    @property
    def _seen(self) -> int:
        return self.learner.steps * self.recipe.batch

    def _write_last(self) -> None:
        if not self.learner.is_sound():
            raise self._diverged()
        write_weights(self.folder.last, self.network, self.learner.averaged(), self._seen)

    def _write_checkpoint(self) -> None:
        self._saved = time.monotonic()
        own = {
            "learner": self.learner.state(),
            "seconds": self._saved - self.started,
            "marks": list(map(tuple, self.marks)),
            "losses": self.losses,
            "epochs": self.epochs,
            "minutes": self.minutes,
        }
        self.folder.save_checkpoint(self.constants | own)

    def _diverged(self) -> YoloError:
        best = max((mark.map for mark in self.marks), default=None)
        kept = (
            ""
            if best is None
            else f" The best weights, with an mAP of {best:.4f}, are in {self.folder.best}."
        )
        return YoloError(
            f"the loss stopped being a number at step {self.learner.steps + 1}.{kept}\n"
            "Try a lower --learning-rate."
        )
