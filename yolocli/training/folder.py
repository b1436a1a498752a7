"""A run's folder: the model's files, its history, and the checkpoint."""

import io
import re
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from yolocli.core.errors import YoloError, warn
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.discovery.descriptions import image_list
from yolocli.media.charts import chart
from yolocli.media.images import write_image
from yolocli.storage.files import reporting
from yolocli.storage.writer import Claim

CHECKPOINT_VERSION = 2


class Mark(NamedTuple):
    """How things stood at one validation."""

    epoch: float
    minutes: float
    loss: float
    map: float


class RunFolder:
    """What is written waits until `claim` is published."""

    def __init__(self, claim: Claim, stem: str = "") -> None:
        self.claim, self.path = claim, (path := claim.path)
        self.stem = stem = (
            stem or re.sub(r"[.\s]+", "-", path.absolute().name).strip("-") or "model"
        )
        self.cfg, self.names = path / f"{stem}.cfg", path / f"{stem}.names"
        self.best, self.last = path / f"{stem}_best.weights", path / f"{stem}_last.weights"
        self.checkpoint = path / "checkpoint.pt"
        self.history, self.chart = path / "history.csv", path / "history.png"
        self.lists = path / "trained-on.txt", path / "validated-on.txt"

    @property
    def files(self) -> list[Path]:
        return [
            self.cfg,
            self.names,
            self.best,
            self.last,
            self.checkpoint,
            self.history,
            self.chart,
            *self.lists,
        ]

    @property
    def way_out(self) -> str:
        return f"Start a new run in another folder, with --model {self.last}."

    def begin(self, cfg: bytes, names: Sequence[str], sides: Sequence[list[LabeledImage]]) -> None:
        texts = {self.cfg: cfg, self.names: "".join(f"{name}\n" for name in names).encode()}
        for path, images in zip(self.lists, sides, strict=True):
            texts[path] = image_list(images)
        for path, data in texts.items():
            self.claim.write(path, data)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()  # torch.save would hide why a write failed.
        torch.save(state | {"version": CHECKPOINT_VERSION}, buffer)
        with self.claim.open(self.checkpoint, durable=True) as stream:
            stream.write(buffer.getbuffer())

    def load_checkpoint(self) -> dict[str, Any]:
        with reporting(self.checkpoint), self.checkpoint.open("rb") as stream:
            try:
                if zipfile.ZipFile(stream).testzip():
                    raise ValueError
                stream.seek(0)
                state: dict[str, Any] = torch.load(stream, "cpu", weights_only=True)
                version = state["version"]
            except Exception:  # A damaged archive or pickle can raise almost anything.
                raise YoloError(f"it is damaged.\n{self.way_out}", self.checkpoint) from None
        if version not in (1, CHECKPOINT_VERSION):
            raise YoloError(
                "a later version of yolocli wrote it. Upgrade to resume.", self.checkpoint
            )
        return state

    def write_history(self, marks: Sequence[Mark], protocol: str) -> None:
        try:
            self._write_history(marks, protocol)
            self.claim.publish()
        except YoloError as error:  # On Windows, looking at one of the files is enough.
            self.claim.abandon()
            warn(f"{error} Training goes on.")

    def _write_history(self, marks: Sequence[Mark], protocol: str) -> None:
        with self.claim.open(self.history) as stream:
            stream.write(",".join(Mark._fields).encode() + b"\n")
            stream.writelines(
                "{:.2f},{:.2f},{:.4f},{:.6f}\n".format(*mark).encode() for mark in marks
            )
        save_history_chart(self.claim, self.chart, marks, protocol)


def save_history_chart(claim: Claim, path: Path, marks: Sequence[Mark], protocol: str) -> None:
    """Plot the loss, and the mAP of those marks where it is a number."""
    scored = [mark for mark in marks if mark.map >= 0]
    count = 2 if scored else 1
    with chart(partial(write_image, claim, path), (5.2, 4.2), count, count) as panels:
        # The first loss can be many times the rest, and would flatten the curve.
        top = max(mark.loss for mark in marks[1:] or marks) * 1.05
        bottom = min(0, *(mark.loss for mark in marks))  # [Gaussian_yolo]'s can be negative.
        panels[0].plot([mark.epoch for mark in marks], [mark.loss for mark in marks], "C1.-")
        panels[0].set(title="Training loss", xlabel="epoch", xlim=0, ylim=(bottom, top))
        if scored:
            title = f"Validation mAP ({protocol}), best {max(mark.map for mark in scored):.3f}"
            panels[1].plot([mark.epoch for mark in scored], [mark.map for mark in scored], "C0.-")
            panels[1].set(title=title, xlabel="epoch", xlim=0, ylim=(0, 1))
