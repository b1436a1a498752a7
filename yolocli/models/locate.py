"""From `--model`, `--weights` and `--names` to the files that make up a model."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from yolocli.core.errors import StrPath, YoloError, suggestion, warn
from yolocli.models.catalog import (
    BUILT_IN,
    BUILT_IN_WEIGHTS,
    CATALOG,
    CFG_FOLDER,
    NAMES,
    Official,
    Remote,
)
from yolocli.models.download import download, has_size, is_cached, is_genuine
from yolocli.network.graph import Network, read_network
from yolocli.storage.files import read_start, reporting
from yolocli.storage.names import description_kind, names_file, read_names
from yolocli.storage.sources import IMAGE_SUFFIXES

# What training adds to a cfg's stem to name its weights.
_CHECKPOINT = re.compile(r"_(best|last|final|ema|\d+)$", re.IGNORECASE)
_PARTIAL = re.compile(r"\.conv\.\d+$", re.IGNORECASE)
# Notepad and browsers add .txt to a file that they save.
_DOUBLE_SUFFIX = re.compile(r"\.(conv\.\d+|cfg\.txt)$", re.IGNORECASE)
_NOT_DARKNET = (".onnx", ".pt", ".pth", ".pb", ".h5", ".tflite", ".engine", *IMAGE_SUFFIXES)

# A class list's file, or the names themselves.
Names = StrPath | tuple[str, ...]


@dataclass(frozen=True)
class ModelFiles:
    cfg: Path
    weights: Path | None
    names: Names | None
    official: Official | None = None

    def network(self, size: tuple[int, int] | None = None, quiet: bool = False) -> Network:
        """Read the cfg, after downloading it if it is one that does not come with yolocli."""
        if remote := self.official and self.official.remote_cfg:
            download(remote)
        return read_network(self.cfg, size, quiet)

    def fetch(self) -> None:
        """Download those files of an official model that the user has not supplied."""
        for remote in self._remotes:
            download(remote)
        self.verify()

    def verify(self) -> None:
        """Compare the files that bear an official name with the published checksums."""
        for remote in filter(is_cached, self._remotes):
            if not is_genuine(remote.path, remote):
                raise YoloError(
                    "its checksum is none of the published ones, so it is damaged or another "
                    "file.\nDelete it to download it again, or move it and give it with --weights.",
                    remote.path,
                )
        # Elsewhere, such a file may well be somebody's own training of the same network.
        is_fetched = self.official and self.weights == self.official.weights.path
        if self.weights and not is_fetched and self.weights.stem.lower() in CATALOG:
            remote = CATALOG[self.weights.stem.lower()].weights
            if has_size(self.weights, remote) and not is_genuine(self.weights, remote):
                problem = f"its checksum is not that of the published {remote.name}."
                warn(f"{problem} It is damaged, unless it was trained further.", self.weights)

    @property
    def missing(self) -> list[Path]:
        """The files that `fetch` would download."""
        return [remote.path for remote in self._remotes if not is_cached(remote)]

    @property
    def _remotes(self) -> tuple[Remote, ...]:
        if not (model := self.official):
            return ()
        own = model.remotes if self.weights == model.weights.path else ()
        return (model.remote_cfg, *own) if model.remote_cfg else own

    @property
    def name_files(self) -> tuple[Path, ...]:
        """The class list's file, after the .data file that names it if there is one."""
        if not self.names or isinstance(self.names, tuple):
            return ()
        path = Path(self.names)
        return (path, names_file(path)) if description_kind(path) == "data" else (path,)

    def all(self) -> list[Path]:
        return [self.cfg, *filter(None, [self.weights]), *self.name_files]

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

    def class_names(self, count: int, spare: bool = False) -> tuple[str, ...]:
        """With `spare`, a file may list more, as ImageNet's does for Darknet's classifiers."""
        if isinstance(self.names, tuple):
            if len(self.names) != count:
                raise YoloError(f"got {len(self.names)} names for the model's {count} classes.")
            return self.names
        if spare and self.names and len(listed := read_names(Path(self.names))) >= 2 * count:
            return listed[:count]
        return read_names(Path(self.names), count) if self.names else tuple(map(str, range(count)))

    def tree(self, listed: Path) -> Path:
        """Find a cfg's tree file: from the working directory as Darknet does, or near the model."""
        home = self.cfg.absolute().parent
        folders = [Path(), home, home.parent, *(path.parent for path in self.all())]
        for folder in folders:
            for path in (folder / listed, folder / listed.name):
                if os.path.isfile(path):
                    return path
        raise YoloError(
            f"cannot find its tree, {listed}. Put it beside the cfg or weights.", self.cfg
        )


def exported_file(model: StrPath | None, weights: StrPath | None = None) -> Path | None:
    """Return the ONNX file that the options name, if they do."""
    path = Path(model or os.environ.get("YOLOCLI_MODEL") or "")
    if path.suffix.lower() != ".onnx":
        return None
    if weights:
        raise YoloError("an ONNX file holds its own weights. Leave out --weights.", path)
    return path


def locate_model(
    model: StrPath | None, weights: StrPath | None = None, names: Names | None = None
) -> ModelFiles:
    """Work out a model's files, without reading or downloading any."""
    weights_path = Path(weights) if weights else None
    if not model and weights_path:
        model = os.environ.get("YOLOCLI_MODEL") or weights_path
    given = os.fspath(model or usual_model())
    path = Path(given)
    if not os.path.isfile(path):
        if given.lower() in NAMES:
            return named_model(given.lower(), weights_path, names)
        if os.path.isdir(path):
            raise YoloError("this is a folder. Give the model's .cfg or .weights file.", given)
        hint = suggestion(path.stem, list(NAMES)) or " 'yolocli models' lists the named ones."
        raise YoloError(f"there is no such file or model.{hint}", given)

    if path.suffix.lower() in _NOT_DARKNET:
        raise YoloError("this is not a Darknet model. Give a .cfg or a .weights file.", given)
    if not _holds_weights(path):
        weights_path = weights_path or _beside(path, [_stem(path)], ".weights")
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


def _holds_weights(path: Path) -> bool:
    """Tell weights from a cfg: by the name where that says, or else by the header's version."""
    if path.suffix.lower() in (".weights", ".backup") or _PARTIAL.search(path.name):
        return True
    with reporting(path):
        return re.match(rb"\0{4}[\0-\2]\0{3}", read_start(path, 8)) is not None


def named_model(name: str, weights: Path | None = None, names: Names | None = None) -> ModelFiles:
    """Return the files of a model in `NAMES`, or the user's own in their place."""
    if weights and not names:
        names = find_names(weights, None)
    if name == BUILT_IN:
        cfg = CFG_FOLDER / f"{name}.cfg"
        return ModelFiles(cfg, weights or BUILT_IN_WEIGHTS, names or CFG_FOLDER / "voc.names")
    model = CATALOG[name]
    if weights and not names and model.companions:  # YOLO9000's names come only with its download.
        return ModelFiles(model.cfg, weights, _beside(weights, [model.dataset], ".names"), model)
    return ModelFiles(model.cfg, weights or model.weights.path, names or model.names, model)


def _stem(path: Path) -> str:
    return _DOUBLE_SUFFIX.sub("", path.name) if _DOUBLE_SUFFIX.search(path.name) else path.stem


def _stems(path: Path) -> list[str]:
    return [_stem(path), _CHECKPOINT.sub("", _stem(path))]


def find_names(first: Path, second: Path | None) -> Path | None:
    found = (_beside(path, _stems(path), ".names") for path in (first, second) if path)
    return next(filter(None, found), None)


def _beside(path: Path, stems: list[str], suffix: str) -> Path | None:
    """Find a file in the folder of `path` by its stem. The suffix may be in either case."""
    endings = suffix, suffix.upper(), suffix.title(), f"{suffix}.txt"
    names = (stem + ending for stem in stems for ending in endings)
    with reporting(path):
        return next((path.parent / name for name in names if (path.parent / name).is_file()), None)


def usual_model() -> str:
    return os.environ.get("YOLOCLI_MODEL") or BUILT_IN
