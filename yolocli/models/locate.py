"""From `--model`, `--weights` and `--names` to the files that make up a model."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from yolocli.errors import StrPath, YoloError, suggestion
from yolocli.files import reporting
from yolocli.models.catalog import (
    BUILT_IN,
    BUILT_IN_WEIGHTS,
    CATALOG,
    CFG_FOLDER,
    NAMES,
    Official,
    Remote,
)
from yolocli.models.download import Progress, download, is_cached
from yolocli.names import names_file, read_names
from yolocli.sources import IMAGE_SUFFIXES

# What training adds to a cfg's stem to name its weights.
_CHECKPOINT = re.compile(r"_(best|last|final|ema|\d+)$", re.IGNORECASE)
_PARTIAL = re.compile(r"\.conv\.\d+$", re.IGNORECASE)

# A class list's file, or the names themselves.
Names = StrPath | tuple[str, ...]


@dataclass(frozen=True)
class ModelFiles:
    cfg: Path
    weights: Path | None
    names: Names | None
    official: Official | None = None

    def fetch(self, progress: Progress | None = None) -> None:
        """Download those files of an official model that the user has not supplied."""
        for remote in self._remotes:
            download(remote, progress)

    @property
    def missing(self) -> list[Path]:
        """The files that `fetch` would download."""
        return [remote.path for remote in self._remotes if not is_cached(remote)]

    @property
    def _remotes(self) -> tuple[Remote, ...]:
        if self.official and self.weights == self.official.weights.path:
            return self.official.remotes
        return ()

    @property
    def _given(self) -> list[Path]:
        parts = self.cfg, self.weights, self.names
        return [Path(part) for part in parts if part and not isinstance(part, tuple)]

    def all(self) -> list[Path]:
        files = self._given
        return files + [names_file(path) for path in files if path.suffix.lower() == ".data"]

    def weights_file(self) -> Path:
        if self.weights is None:
            hint = (
                f", or use the published ones with --model {self.cfg.stem}"
                if self.cfg.stem in NAMES
                else ""
            )
            raise YoloError(
                f"there is no {self.cfg.stem}.weights beside it.\n"
                f"Give the file with --weights{hint}.",
                self.cfg,
            )
        return self.weights

    def class_names(self, count: int) -> tuple[str, ...]:
        if isinstance(self.names, tuple):
            if len(self.names) != count:
                raise YoloError(f"got {len(self.names)} names for the model's {count} classes.")
            return self.names
        return read_names(Path(self.names), count) if self.names else tuple(map(str, range(count)))

    def tree(self, listed: Path) -> Path:
        """Find a cfg's tree file: from the working directory as Darknet does, or near the model."""
        home = self.cfg.absolute().parent
        folders = [Path(), home, home.parent, *(path.parent for path in self._given)]
        for folder in folders:
            for path in (folder / listed, folder / listed.name):
                if os.path.isfile(path):
                    return path
        raise YoloError(
            f"cannot find its tree, {listed}. Put it beside the cfg or weights.", self.cfg
        )


def exported_file(model: StrPath | None, weights: StrPath | None = None) -> Path | None:
    """Return the file from `export` that the options name, if they do."""
    path = Path(model or os.environ.get("YOLOCLI_MODEL") or "")
    if path.suffix.lower() != ".onnx":
        return None
    if weights:
        raise YoloError("an ONNX file holds its own weights. Leave out --weights.", path)
    return path


def model_inputs(model: StrPath | None, weights: StrPath | None, names: Names | None) -> list[Path]:
    """List the files that running a model reads."""
    if path := exported_file(model, weights):
        return ModelFiles(path, None, names).all()
    return locate_model(model, weights, names).all()


def locate_model(
    model: StrPath | None, weights: StrPath | None = None, names: Names | None = None
) -> ModelFiles:
    """Work out a model's files, without reading or downloading any."""
    weights_path = Path(weights) if weights else None
    if not model and weights_path:
        model = os.environ.get("YOLOCLI_MODEL") or weights_path
    given = os.fspath(model or os.environ.get("YOLOCLI_MODEL") or BUILT_IN)
    path = Path(given)
    if not os.path.isfile(path):
        if given.lower() in NAMES:
            return named_model(given.lower(), weights_path, names)
        if os.path.isdir(path):
            raise YoloError("this is a folder. Give the model's .cfg or .weights file.", given)
        hint = suggestion(path.stem, list(NAMES)) or " 'yolocli models' lists the named ones."
        raise YoloError(f"there is no such file or model.{hint}", given)

    if path.suffix.lower() in (
        ".onnx",
        ".pt",
        ".pth",
        ".pb",
        ".h5",
        ".tflite",
        ".engine",
        *IMAGE_SUFFIXES,
    ):
        raise YoloError("this is not a Darknet model. Give a .cfg or a .weights file.", given)
    if path.suffix.lower() not in (".weights", ".backup") and not _PARTIAL.search(path.name):
        weights_path = weights_path or _beside(path, [path.stem], ".weights")
        return ModelFiles(path, weights_path, names or find_names(path, weights_path))

    weights_path = weights_path or path
    cfg = _beside(path, _stems(path), ".cfg")
    if cfg:
        return ModelFiles(cfg, weights_path, names or find_names(cfg, weights_path))
    if (name := _stems(path)[0].lower()) in NAMES:
        return named_model(name, weights_path, names)
    raise YoloError(
        f"there is no {_stems(path)[-1]}.cfg beside it.\nUse --model YOUR.cfg --weights {given}",
        given,
    )


def named_model(name: str, weights: Path | None = None, names: Names | None = None) -> ModelFiles:
    """Return the files of a model in `NAMES`, or the user's own in their place."""
    if weights and not names:
        names = find_names(weights, None)
    if name == BUILT_IN:
        cfg = CFG_FOLDER / f"{name}.cfg"
        return ModelFiles(cfg, weights or BUILT_IN_WEIGHTS, names or CFG_FOLDER / "voc.names")
    model = CATALOG[name]
    if weights and not names and model.companions:  # YOLO9000's names come only with its download.
        return ModelFiles(model.cfg, weights, _beside(weights, [model.names.stem], ".names"), model)
    return ModelFiles(model.cfg, weights or model.weights.path, names or model.names, model)


def _stems(path: Path) -> list[str]:
    stem = _PARTIAL.sub("", path.name) if _PARTIAL.search(path.name) else path.stem
    return [stem, _CHECKPOINT.sub("", stem)]


def find_names(first: Path, second: Path | None) -> Path | None:
    found = (_beside(path, _stems(path), ".names") for path in (first, second) if path)
    return next(filter(None, found), None)


def _beside(path: Path, stems: list[str], suffix: str) -> Path | None:
    """Find a file in the folder of `path` by its stem. The suffix may be in either case."""
    names = (stem + ending for stem in stems for ending in (suffix, suffix.upper(), suffix.title()))
    with reporting(path):
        return next((path.parent / name for name in names if (path.parent / name).is_file()), None)
