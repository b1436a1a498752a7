"""The models that have a name, and whether they are here yet."""

from dataclasses import dataclass, field

from yolocli.core.errors import UsageError, suggestion
from yolocli.core.report import Report
from yolocli.models.catalog import NAMES
from yolocli.models.locate import named_model


@dataclass(frozen=True)
class NamedModel(Report):
    name: str
    dataset: str
    classes: int
    size: int
    bytes: int = field(repr=False)
    downloaded: bool
    url: str | None = field(repr=False)  # None for the built-in model.
    cfg: str = field(repr=False)
    weights: str = field(repr=False)


def list_models() -> list[NamedModel]:
    """List the built-in and official models, as `yolocli models` does."""
    return list(map(_describe, NAMES))


def download_models(*names: str) -> list[NamedModel]:
    """Download these official models, unless they are in the cache already."""
    for name in names:
        if name.lower() not in NAMES:
            hint = suggestion(name, list(NAMES)) or " 'yolocli models' lists them."
            raise UsageError(f"{name!r} is not an official model.{hint}")
    for name in names:
        named_model(name.lower()).fetch()
    return [_describe(name.lower()) for name in names]


def _describe(name: str) -> NamedModel:
    files = named_model(name)
    if model := files.official:
        facts = model.dataset, model.classes, model.size, max(model.weights.sizes)
    else:
        network = files.network()
        facts = "voc", network.head.classes, network.net.width, files.weights_file().stat().st_size
    url = model.weights.urls[0] if model else None
    return NamedModel(name, *facts, not files.missing, url, str(files.cfg), str(files.weights))
