"""Everything that is settled before the first step: the images, the network, and its start."""

from collections.abc import Callable
from dataclasses import replace

import torch
import xxhash

from yolocli.core.errors import YoloError, warn
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import summary
from yolocli.datasets.paths import canonical_split
from yolocli.datasets.tools.kinship import Kinship, for_splitting
from yolocli.datasets.tools.leaks import check_splits, group_copies
from yolocli.datasets.tools.partition import hold_out
from yolocli.models.locate import ModelFiles
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.network.layers.dense import Connected
from yolocli.network.layers.detection import Detection
from yolocli.network.rewrite import network_of, with_classes
from yolocli.network.tensor import Floats, Stored
from yolocli.network.weights import Weights, classes_that_fit
from yolocli.training.losses.choice import loss_for
from yolocli.training.recipe import Recipe
from yolocli.training.start import fitted_cfg, initial_arrays

_MOST_HELD_OUT = 1000


def divide(
    dataset: Dataset,
    recipe: Recipe,
    relate: Callable[[list[LabeledImage]], Kinship] = for_splitting,
) -> tuple[Dataset, Dataset]:
    """Return the training and validation sets. A test split goes into neither."""
    kinds = [(image, set(map(canonical_split, image.splits))) for image in dataset.images]
    present = {kind for _, own in kinds for kind in own}
    if present & {"train", "trainval"}:
        # What the dataset's own lists leave out stays out.
        kinds = [(image, own) for image, own in kinds if own & {"train", "trainval", "valid"}]
    if len(present) > 1:
        kinds = [(image, own) for image, own in kinds if "test" not in own]
    valid = [image for image, own in kinds if "valid" in own]
    train = [image for image, own in kinds if "valid" not in own]
    if not any(image.labels for image in train + valid):
        raise YoloError("the dataset has no labelled objects to learn from.")
    if recipe.valid or not valid or not train:
        images = [image for image, _ in kinds]
        share = recipe.valid or min(0.2, _MOST_HELD_OUT / len(images))
        by_name = sorted(images, key=lambda image: image.name)
        chosen = hold_out(relate(by_name), range(len(images)), share, recipe.seed)
        held = {by_name[number].name for number in chosen}
        train, valid = ([i for i in images if (i.name in held) == side] for side in (False, True))
    elif leaks := list(check_splits(replace(dataset, images=train + valid))):
        seen = {
            n for group in group_copies(train + valid) if group[-1] >= len(train) for n in group
        }
        train = [image for number, image in enumerate(train) if number not in seen]
        warn(f"{summary(leaks)} They are used only for validation.")
    for name, images in ("training", train), ("validation", valid):
        if not any(not (b.difficult or b.crowd) for image in images for b in image.labels):
            raise YoloError(f"the {name} images have no labelled objects. Label more images.")
    return replace(dataset, images=train), replace(dataset, images=valid)


def fingerprint(*datasets: Dataset) -> str:
    state = xxhash.xxh3_128()
    for dataset in datasets:
        state.update(
            ascii(
                [dataset.names, *((i.name, [b[:5] for b in i.labels]) for i in dataset.images)]
            ).encode()
        )
    return state.hexdigest()


def starting_point(
    files: ModelFiles, train: Dataset, recipe: Recipe
) -> tuple[bytes, dict[Stored, Floats]]:
    """Return the cfg to train, and its first weights."""
    source = files.network(recipe.size)
    weights, old_names = None, tuple[str, ...]()
    if files.weights is None:
        warn(
            f"there are no weights beside {files.cfg}, so training starts from nothing. "
            "That takes far more images and time."
        )
    elif classes := classes_that_fit(files.weights, source):
        # A cfg that was already edited for new classes, with the weights that it came from.
        weights = Weights(files.weights, with_classes(source, classes))
    else:
        weights = Weights(files.weights, source, partial=True)
        old_names = files.class_names(source.head.classes) if files.names else ()
    if weights:
        weights.check_values()
    cfg = fitted_cfg(source, train, recipe.keep_anchors, recipe.seed)
    return cfg, initial_arrays(network_of(cfg), train.names, weights, old_names, recipe.seed)


def check_trainable(files: ModelFiles, size: tuple[int, int] | None) -> None:
    network = files.network(size, quiet=True)
    network.check_detector()
    loss_for(network, torch.device("cpu"))
    head, node = network.heads[-1]
    if isinstance(head, Detection) and not isinstance(
        node.earlier(-1, "the input").layer, Connected
    ):
        raise node.error("can be trained only right after a [connected] layer.")


def frozen_layers(network: Network, recipe: Recipe) -> int:
    if recipe.freeze is not None:
        return recipe.freeze
    stops = (
        node.index + 1
        for node in network.nodes
        if training_value(node.section, "stopbackward", 0) == 1
    )
    return max(stops, default=0)
