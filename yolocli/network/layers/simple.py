"""Layers with no weights that read only the layer before them."""

from pathlib import Path

from yolocli.network.layers.base import Layer, Node, keys
from yolocli.network.tensor import Tensor


class Identity(Layer):
    """The sections that do something only in training."""

    sections = ("dropout", "cost", "empty", "silence", "contrastive")
    ignored = keys(
        "probability dropblock dropblock_size_rel dropblock_size_abs type scale ratio noobj thresh "
        "classes yolo_layer temperature cls_normalizer max_delta contrastive_neg_max"
    )

    def forward(self, x: Tensor, at: Node) -> Tensor:
        return x


class Activation(Layer):
    sections = ("activation",)

    activation: str = "linear"

    def forward(self, x: Tensor, at: Node) -> Tensor:
        return at.activate(self.activation, x)


class Logistic(Layer):
    sections = ("logistic",)

    def forward(self, x: Tensor, at: Node) -> Tensor:
        return x.apply("sigmoid")


class Softmax(Layer):
    sections = ("softmax", "soft")
    ignored = keys("noloss")
    refused = keys("spatial")

    groups: int = 1
    temperature: float = 1
    tree: Path | None = None

    def forward(self, x: Tensor, at: Node) -> Tensor:
        at.require_positive("groups")
        if self.tree:
            return x.opaque(f"{at.section.where}: a [softmax] with a tree must come last.")
        if x.size % self.groups:
            raise at.error(f"cannot cut {x.size} values into equal groups.", "groups")
        grouped = (x / self.temperature).reshape(self.groups, x.size // self.groups)
        return grouped.softmax(1).reshape(*x.shape)
