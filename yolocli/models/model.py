"""A model as an engine sees it, whether it came from Darknet's files or from an ONNX file."""

from dataclasses import dataclass, replace
from pathlib import Path

from yolocli.compiler.compiled import AnyGraph, DarknetGraph
from yolocli.compiler.reduction import Reduction
from yolocli.core.errors import check_choice
from yolocli.models.classifier import Scoring
from yolocli.models.description import Description
from yolocli.models.locate import ModelFiles
from yolocli.network.graph import Network
from yolocli.network.tree import read_parents
from yolocli.network.weights import Weights


@dataclass(frozen=True)
class Model:
    files: tuple[Path, ...]  # An export; or a cfg, its weights, and perhaps its tree.
    description: Description
    graph: AnyGraph
    takes_batches: bool = True
    name_files: tuple[Path, ...] = ()  # Where the class names were read from.

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def is_exported(self) -> bool:
        return not isinstance(self.graph, DarknetGraph)

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The files that no output may replace."""
        return *self.files, *self.name_files

    def resizing(self, resize: str | None, interpolation: str = "darknet") -> Model:
        """Return the model with `stretch` or `letterbox` in place of its own way, if given."""
        check_choice("resize", resize, (None, "stretch", "letterbox"))
        check_choice("interpolation", interpolation, ("darknet", "opencv"))
        letterbox = resize == "letterbox" if resize else self.description.letterbox
        described = replace(self.description, letterbox=letterbox, interpolation=interpolation)
        return replace(self, description=described)

    def reduced(self, reduction: Reduction) -> Model:
        """Return the model with fewer bits. An exported one keeps those that it has."""
        if not isinstance(self.graph, DarknetGraph):
            return self
        described = replace(self.description, precision=reduction.precision)
        return replace(self, description=described, graph=replace(self.graph, reduction=reduction))

    def passing(self) -> Model:
        """Return the model in a form that leaves nothing in the cache."""
        if not isinstance(self.graph, DarknetGraph):
            return self
        return replace(self, graph=replace(self.graph, passing=True))


def darknet_model(network: Network, weights: Weights, files: ModelFiles | None = None) -> Model:
    """`files` give the class names, and their tree."""
    files = files or ModelFiles(network.path, weights.path, None)
    tree = files.tree(network.tree) if network.tree else None
    names = files.class_names(network.classes or 0, spare=network.is_classifier)
    shape = *network.size, network.net.channels
    parents = read_parents(tree, len(names)) if tree else None
    description = (
        Scoring(*shape, False, names, None, parents)
        if network.is_classifier
        else Description(*shape, network.letterbox, names, network.head.nms_exponent, parents)
    )
    return Model(
        (network.path, weights.path, *filter(None, [tree])),
        description,
        DarknetGraph(network, weights),
        name_files=files.name_files,
    )
