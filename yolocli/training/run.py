"""A run into a folder: its budget, its validations and its checkpoints."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yolocli.core.errors import YoloError, warn
from yolocli.core.observer import counting, note
from yolocli.datasets.dataset import Dataset
from yolocli.engines.devices import CudaError
from yolocli.inference.detector import Detector
from yolocli.metrics.protocols import Protocol
from yolocli.metrics.scoring import Evaluation, detect_in, score
from yolocli.models.locate import ModelFiles
from yolocli.models.opening import model_in_training
from yolocli.network.weights import write_weights
from yolocli.training.folder import Mark, RunFolder
from yolocli.training.loop import Loop
from yolocli.training.stepper import Diverged, Stepper

# Validation waits until training has taken this many times as long as the last one did.
_TRAINING_PER_VALIDATION = 15
_CHECKPOINT_SECONDS = 30


@dataclass
class Run(Loop):
    stepper: Stepper
    folder: RunFolder
    train_images: int
    valid: Dataset
    protocol: Protocol
    epochs: int | None
    minutes: float | None
    constants: dict[str, Any]  # What a checkpoint holds besides the run's own state.
    started: float  # By time.monotonic, and earlier for a resumed run.
    marks: list[Mark] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # Since the last mark.

    def __post_init__(self) -> None:
        self._begun = self._validated = self._saved = time.monotonic()
        self._validation_seconds, self._recent_loss, self._steps = 0.0, 0.0, 0
        self._scoring_device = self.stepper.device
        self._best: Evaluation | None = None

    @property
    def epoch(self) -> float:
        return self.stepper.seen / self.train_images

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, leaving time for a last validation."""
        spent = time.monotonic() - self.started + self._validation_seconds
        by_time = spent / 60 / self.minutes if self.minutes else 0
        return min(max(by_time, self.epoch / self.epochs if self.epochs else 0), 1)

    def finish(self) -> None:
        """Train to the end of the budget, and validate the last weights."""
        try:
            with counting("run", lambda: 1) as self._shown:
                self.run()
                if self.losses:
                    self._validate()
        except Diverged as error:
            best = max((mark.map for mark in self.marks), default=0)
            kept = f" The best weights, with an mAP of {best:.4f}, are in {self.folder.best}."
            hint = "Try a lower --learning-rate."
            raise YoloError(f"{error}{kept if self.marks else ''}\n{hint}") from None

    def best_threshold(self) -> float | None:
        """Return the threshold at which the best weights have their best F1 in validation."""
        # They may be from before the run was resumed, and may even have been taken away since.
        if not self._best and self.folder.best.exists():
            self._best = self._score(self.folder.best)
        return self._best.best_threshold if self._best and self._best.overall.hits.any() else None

    def keep_books(self, loss: float) -> None:
        now, last_epoch = time.monotonic(), self.marks[-1].epoch if self.marks else 0
        self.losses.append(loss)
        self._steps += 1
        self._recent_loss += (loss - self._recent_loss) / min(self._steps, 20)
        rate = self._steps * self.stepper.recipe.batch / (now - self._begun)
        state = f"epoch {self.epoch:.1f}  loss {self._recent_loss:.2f}  {rate:.0f} images/s"
        self._shown.detail = state
        self._shown.advance(self.progress - self._shown.done)
        waited = now - self._validated > _TRAINING_PER_VALIDATION * self._validation_seconds
        if waited and int(self.epoch) > int(last_epoch):
            self._validate()
        elif now - self._saved > _CHECKPOINT_SECONDS:
            self._save()

    def save_for_later(self) -> None:
        self._save()
        note("Saved. The same command with --resume goes on from here.")

    def _validate(self) -> None:
        """Score the averaged weights as `yolocli eval` would, from the files that users get."""
        begun = time.monotonic()
        self._save()
        evaluation = self._score(self.folder.last)
        value = evaluation.map
        if is_best := all(value >= mark.map for mark in self.marks):
            self._write_weights(self.folder.best)
            self._best = evaluation
        loss, minutes = sum(self.losses) / len(self.losses), (time.monotonic() - self.started) / 60
        self.marks.append(Mark(self.epoch, minutes, loss, value))
        self.losses = []
        self._write_checkpoint()
        self.folder.write_history(self.marks, self.protocol.name)
        self._validated = time.monotonic()
        self._validation_seconds = self._validated - begun
        figures = f"epoch {self.epoch:6.1f}  {minutes:6.1f} min  loss {loss:7.3f}  mAP {value:.4f}"
        note(figures + ("  best so far" if is_best else ""))

    def _score(self, weights: Path) -> Evaluation:
        try:
            detector = Detector(
                model_in_training(ModelFiles(self.folder.cfg, weights, None)),
                threshold=self.protocol.threshold,
                device=self._scoring_device,
                threads=self.stepper.loader.threads,
            )
            found, _ = detect_in(self.valid, detector, self.protocol)
        except CudaError as error:
            warn(f"validating on the CPU, as ONNX Runtime cannot use the GPU ({error})")
            self._scoring_device = "cpu"
            return self._score(weights)
        return score(self.valid, found, self.protocol, floor=self.protocol.threshold)

    def _save(self) -> None:
        self._write_weights(self.folder.last)
        self._write_checkpoint()

    def _write_weights(self, path: Path) -> None:
        write_weights(
            self.folder.claim, path, self.stepper.network, self.stepper.weights(), self.stepper.seen
        )

    def _write_checkpoint(self) -> None:
        self._saved = time.monotonic()
        own = {
            "learner": self.stepper.learner.state(),
            "seconds": self._saved - self.started,
            "marks": list(map(tuple, self.marks)),
            "losses": self.losses,
            "epochs": self.epochs,
            "minutes": self.minutes,
        }
        self.folder.save_checkpoint(self.constants | own)
        self.folder.claim.publish()
