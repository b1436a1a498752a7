"""`detector train`: yolocli's training, for as long as the cfg says, into Darknet's files."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import Project, read_labels
from yolocli.cli.darknet.scoring import THRESHOLD, Scorer
from yolocli.cli.terminal import say
from yolocli.core.errors import YoloError, counted, warn
from yolocli.core.observer import note
from yolocli.datasets.reading import prepare
from yolocli.inference.detector import Detector
from yolocli.jobs.sinks.backups import replacing
from yolocli.models.locate import ModelFiles
from yolocli.models.opening import model_in_training
from yolocli.network.cfg import training_value
from yolocli.network.weights import images_seen, write_weights
from yolocli.storage.files import digest, reporting
from yolocli.storage.writer import claim_file
from yolocli.training import plan
from yolocli.training.folder import Mark, save_history_chart
from yolocli.training.learner import Hardware
from yolocli.training.loop import Loop
from yolocli.training.recipe import Recipe
from yolocli.training.stepper import Stepper

_CHART = Path("chart.png")


def train(call: Call) -> None:
    if call.mjpeg_port:
        warn("-mjpeg_port streams nothing in training. The chart is saved as chart.png.")
    project = Project(call)
    batch, subdivisions, last = (
        int(training_value(project.network.net_section, key, 0))
        for key in ("batch", "subdivisions", "max_batches")
    )
    if min(batch, last) < 1:
        raise YoloError("[net] needs batch and max_batches, for the length of the run.", call.cfg)
    files = ModelFiles(Path(call.cfg), Path(call.weights) if call.weights else None, project.names)
    plan.check_trainable(files, None)
    images = project.images("train", "data/train.txt")
    dataset = read_labels(images, project.names)
    prepare(dataset, fatal=["unreadable"])
    if not any(image.labels for image in dataset.images):
        raise YoloError("the dataset has no labelled objects to learn from.", call.data)
    valid = project.images("valid") if call.map and "valid" in project.data else images
    scorer = Scorer(project, valid) if call.map else None
    if scorer and (shared := len(set(images).intersection(valid))):
        warn(
            f"-map scores {counted(shared, 'image')} that are also trained on, so its mAP is too "
            "high. 'yolocli split' holds some out."
        )

    # The cfg's subdivisions say how many images fit in memory at once.
    step = min(max(batch // max(subdivisions, 1), 2), Recipe.batch)
    recipe = Recipe(step, Recipe.learning_rate * math.sqrt(step / Recipe.batch), keep_anchors=True)
    hardware = Hardware.prepare(call.device, "auto", None)
    cfg, arrays = plan.starting_point(files, dataset, recipe)
    held_out = scorer.dataset.images if scorer else []
    stepper = Stepper.of(cfg, arrays, dataset.images, held_out, recipe, hardware)
    seen = images_seen(files.weights) if files.weights and not call.clear else 0
    run = _Run(stepper, project, scorer, batch, last, len(images), seen)
    if run.iteration >= last:
        warn(f"{call.weights} has reached max_batches. -clear starts again from 0.")
        if run.file("final").exists():
            return
    else:
        run.protect_start()
        note(
            f"Training on {counted(len(images), 'image')} on {hardware.device}, with AdamW and "
            "yolocli's own schedule in place of the cfg's."
        )
        with claim_file(run.file("run")):  # Two runs would save over each other's weights.
            run.run()
    run.save("final")


@dataclass
class _Run(Loop):
    """An iteration is the cfg's `batch` of images, however many steps that takes."""

    stepper: Stepper
    project: Project
    scorer: Scorer | None
    batch: int
    last: int  # The cfg's max_batches.
    images: int
    seen_before: int

    def __post_init__(self) -> None:
        self._folder = Path(self.project.data.get("backup") or "backup")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._best = self._average = 0.0
        if self.scorer and self.seen_before and self.file("best").exists():
            with suppress(YoloError):  # The run that this goes on from may have done better.
                self._best = self._score(self.scorer, self.file("best"))
        self._marks, self._losses, self._reported = list[Mark](), list[float](), self.iteration
        self._started = self._reported_at = time.monotonic()

    @property
    def iteration(self) -> int:
        return (self.seen_before + self.stepper.seen) // self.batch

    @property
    def progress(self) -> float:
        return self.stepper.seen / (self.last * self.batch - self.seen_before)

    def protect_start(self) -> None:
        """Copy the starting weights if this run may replace them."""
        call = self.project.call
        start, kind = Path(call.weights), Path(call.weights).stem.rpartition("_")[2]
        if not (call.weights and self.file(kind).exists() and self.file(kind).samefile(start)):
            return
        if kind in ("best", "final") or (call.clear and (kind == "last" or kind.isdecimal())):
            copy = self.file(f"{kind}-{digest([start])[:8]}")
            with claim_file(copy) as claim, reporting(copy):
                shutil.copyfile(start, claim.reserve(copy))
            note(f"This run replaces {start}, so that is kept as {copy}.")

    def keep_books(self, loss: float) -> None:
        self._losses.append(loss)
        if (number := self.iteration) == self._reported:
            return
        now, loss, call = time.monotonic(), sum(self._losses) / len(self._losses), self.project.call
        self._average = 0.9 * self._average + 0.1 * loss if self._marks else loss
        hours = (now - self._started) * max(1 / self.progress - 1, 0) / 3600
        say(
            f"\n {number}: {loss:f}, {self._average:f} avg loss, {self.stepper.rate:f} rate, "
            f"{now - self._reported_at:f} seconds, {number * self.batch} images, "
            f"{hours:f} hours left\n"
        )

        def is_due(every: int) -> bool:
            return number // every > self._reported // every

        score, is_last = math.nan, number >= self.last
        if self.scorer and (
            is_last or is_due(max(call.map_epochs * self.images // self.batch, 100))
        ):
            score = self._validate(self.scorer)
        if not self._marks or score >= 0 or is_due(self.last // 500 + 1):
            epoch, minutes = number * self.batch / self.images, (now - self._started) / 60
            self._marks.append(Mark(epoch, minutes, self._average, score))
        usual = 1000 if self.last < 10_000 else 10_000
        if is_due(numbered := call.save_weights or self._setting("saveweights") or usual):
            self.save(str(number // numbered * numbered))
        if is_last or is_due(self._setting("savelast") or 100):
            self.save("last")
            # On Windows, a viewer may be holding it.
            with suppress(YoloError), replacing("train", _CHART) as claim:
                save_history_chart(claim, _CHART, self._marks, "darknet")
        self._losses, self._reported, self._reported_at = [], number, time.monotonic()

    def save_for_later(self) -> None:
        self.save("last")

    def _setting(self, key: str) -> int:
        text = self.project.data.get(key, "")
        return int(text) if text.isdecimal() else 0

    def save(self, kind: str) -> Path:
        path, stepper = self.file(kind), self.stepper
        with replacing("train", path) as claim:
            seen = self.seen_before + stepper.seen
            write_weights(claim, path, stepper.network, stepper.weights(), seen)
        note(f"Saving weights to {path}")
        return path

    def file(self, kind: str) -> Path:
        # Darknet cuts the cfg's name at its first dot (basecfg).
        stem = Path(self.project.call.cfg).name.partition(".")[0]
        return self._folder / f"{stem}_{kind}.weights"

    def _validate(self, scorer: Scorer) -> float:
        score = self._score(scorer, self.save("last"))
        overlap = self.project.call.iou_thresh
        say(f"\n mean_average_precision (mAP@{overlap:0.2f}) = {score:f} \n")
        if score >= self._best:
            self._best = score
            say("New best mAP!\n")
            self.save("best")
        return score

    def _score(self, scorer: Scorer, weights: Path) -> float:
        call = self.project.call
        model = model_in_training(ModelFiles(Path(call.cfg), weights, self.project.names))
        return scorer.score(Detector(model, threshold=THRESHOLD, device=call.device))
