"""Which loss trains a network."""

from collections.abc import Callable

import torch

from yolocli.network.graph import Network
from yolocli.network.layers.detection import Detection
from yolocli.network.layers.yolo import GaussianYolo
from yolocli.training.losses.anchored import AnchorLoss
from yolocli.training.losses.base import Loss
from yolocli.training.losses.detection import DetectionLoss
from yolocli.training.losses.gaussian import GaussianLoss

_LOSSES: dict[type, Callable[[Network, torch.device], Loss]] = {
    Detection: DetectionLoss,
    GaussianYolo: GaussianLoss,
}


def loss_for(network: Network, device: torch.device) -> Loss:
    """Heads that cannot be trained are refused."""
    first = network.heads[0][1]
    kind = _LOSSES.get(type(first.layer), AnchorLoss)
    for head, node in network.heads:
        if getattr(head, "tree", None):
            raise node.error("with a tree cannot be trained.")
        if _LOSSES.get(type(head), AnchorLoss) is not kind:
            raise node.error(f"cannot be trained together with a [{first.section.name}] head.")
        if isinstance(head, Detection) and node is not first:
            raise node.error("can be trained only as a network's one head.")
    return kind(network, device)
