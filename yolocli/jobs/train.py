"""Training a detector on a dataset. PyTorch is loaded only when that begins."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from yolocli.core.errors import StrPath, check_number, check_share, require_extra
from yolocli.core.report import Report
from yolocli.core.sizes import Size, as_size
from yolocli.datasets.reading import DatasetLike
from yolocli.storage.writer import claim_folder


@dataclass(frozen=True)
class TrainReport(Report):
    protocol: str = field(repr=False)
    map: float  # That of the best weights.
    threshold: float | None  # At which they have their best F1, if they find anything.
    best_epoch: float = field(repr=False)
    epochs: float
    minutes: float
    # The files that were written.
    cfg: str = field(repr=False)
    names: str = field(repr=False)
    best: str
    last: str = field(repr=False)
    chart: str = field(repr=False)
    validation_images: str = field(repr=False)


def train(
    dataset: DatasetLike,
    output: StrPath = "trained",
    *,
    model: StrPath | None = None,
    weights: StrPath | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    size: int | Size | None = None,
    start_size: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    valid: float | None = None,
    freeze: int | None = None,
    keep_anchors: bool = False,
    seed: int | None = None,
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
    device: str = "auto",
    threads: int | None = None,
    resume: bool = False,
    force: bool = False,
) -> TrainReport:
    """Train a detector into the folder `output`, as `yolocli train` does.

    A setting that is None has the command's default, or with `resume` the value that the run began
    with. On KeyboardInterrupt, a checkpoint is saved before it is raised again.
    """
    check_share("--valid", valid)
    check_number("--epochs", epochs, 1)
    check_number("--minutes", minutes, 1e-6)
    check_number("--start-size", start_size, 1)
    check_number("--batch", batch, 2, 4096)
    check_number("--learning-rate", learning_rate, 1e-12)
    check_number("--freeze", freeze, 0)
    check_number("--seed", seed, 0, 2**32 - 1)
    check_number("--threads", threads, 1)
    require_extra("train", "torch")
    from yolocli.training.learner import Hardware
    from yolocli.training.setup import set_up

    fields: dict[str, Any] = {
        "batch": batch,
        "learning_rate": learning_rate,
        "valid": valid,
        "freeze": freeze,
        "keep_anchors": keep_anchors or None,
        "seed": seed,
        "model": model and os.fspath(model),
        "weights": weights and os.fspath(weights),
        "size": as_size(size),
        "start_size": start_size,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    hardware = Hardware.prepare(device, precision, threads)
    with claim_folder(Path(output), growing=True) as claim:
        run = set_up(dataset, claim, given, (epochs, minutes), hardware, resume, force)
        run.finish()
        threshold = run.best_threshold()
    best = max(reversed(run.marks), key=lambda mark: mark.map)
    return TrainReport(
        protocol=run.protocol.name,
        map=best.map,
        threshold=threshold,
        best_epoch=round(best.epoch, 2),
        epochs=round(run.epoch, 2),
        minutes=round(run.marks[-1].minutes, 2),
        cfg=str(run.folder.cfg),
        names=str(run.folder.names),
        best=str(run.folder.best),
        last=str(run.folder.last),
        chart=str(run.folder.chart),
        validation_images=str(run.folder.lists[1]),
    )
