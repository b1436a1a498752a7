"""A cfg as a checked network of layers."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from yolocli.core.errors import YoloError, suggestion, warn
from yolocli.network.cfg import Section, read_fields, read_sections
from yolocli.network.layers import LAYERS, UNSUPPORTED
from yolocli.network.layers.base import Layer, Node, format_shape, keys
from yolocli.network.layers.detection import Detection
from yolocli.network.layers.head import Head
from yolocli.network.layers.region import Region
from yolocli.network.layers.simple import Identity, Softmax
from yolocli.network.tensor import Stored, Tensor, concat, multiply_adds, walk, work
from yolocli.storage.names import check_class_count

MAX_SIDE = 16_384
MAX_LAYER_VALUES = 2**30
MAX_PARAMETERS = 2**30
# As `tensor.work` counts it. The largest stock network, cspx-p7, needs 9e11 in all.
MAX_LAYER_WORK, MAX_WORK = 3 * 10**11, 10**13

_NET_IGNORED = keys(
    "batch subdivisions max_batches max_epochs seen learning_rate learning_rate_min momentum decay "
    "policy burn_in power step steps scale scales seq_scales gamma sgdr_cycle sgdr_mult adam b1 b2 "
    "eps ema_alpha loss_scale try_fix_nan weights_reject_freq equidistant_point clip "
    "badlabels_rejection_percentage num_sigmas_reject_badlabels adversarial_lr attention "
    "label_smooth_eps angle aspect saturation exposure hue flip blur gaussian_noise mixup cutmix "
    "mosaic mosaic_bound min_crop max_crop min_ratio max_ratio center random resize_step "
    "contrastive contrastive_jit_flip contrastive_color unsupervised inputs time_steps track "
    "augment_speed sequential_subdivisions use_cuda_graph dynamic_minibatch optimized_memory "
    "workspace_size_limit_mb max_chart_loss show_receptive_field notruth"
)
_LAYER_IGNORED = keys(
    "clip onlyforward dont_update burnin_update stopbackward train_only_bn learning_rate smooth "
    "dontsave truth stream wait_stream"
)
_LAYER_REFUSED = keys("dontload dontloadscales numload")


@dataclass(frozen=True)
class Net:
    """The keys of [net] that matter for running it."""

    width: int = 0
    height: int = 0
    channels: int = 0
    letter_box: bool = False


@dataclass(frozen=True)
class Network:
    path: Path
    net: Net
    net_section: Section
    input: Tensor
    nodes: tuple[Node, ...]

    @property
    def size(self) -> tuple[int, int]:
        return self.net.width, self.net.height

    @property
    def stored(self) -> list[Stored]:
        """The arrays of a weights file, in order."""
        return [array for node in self.nodes for array in node.stored]

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.stored)

    @property
    def heads(self) -> list[tuple[Head, Node]]:
        return [(node.layer, node) for node in self.nodes if isinstance(node.layer, Head)]

    @property
    def head(self) -> Head:
        """The last head, which Darknet takes the class count and the kind of NMS from."""
        if not self.heads:
            use = "a classifier, for 'yolocli classify'" if self.is_classifier else "a backbone"
            raise YoloError(
                "this network has no detection head ([yolo], [Gaussian_yolo], [region] or "
                f"[detection]).\nIt is {use}, and cannot find boxes.",
                self.path,
            )
        return self.heads[-1][0]

    @property
    def last(self) -> Node:
        """The last layer that computes anything, so not a [cost]."""
        working = (node for node in reversed(self.nodes) if not isinstance(node.layer, Identity))
        return next(working, self.nodes[-1])

    @property
    def is_classifier(self) -> bool:
        ends_in_scores = isinstance(self.last.layer, Softmax) or self.last.output.shape[1:] == (
            1,
            1,
        )
        return ends_in_scores and not self.heads

    @property
    def classes(self) -> int | None:
        """How many it tells apart, or None for a backbone."""
        return (
            self.head.classes
            if self.heads
            else self.last.output.size
            if self.is_classifier
            else None
        )

    @property
    def tree(self) -> Path | None:
        """The file with the hierarchy of its classes, as the cfg names it."""
        layer = self.head if self.heads else self.last.layer
        return layer.tree if isinstance(layer, Region | Softmax) else None

    @property
    def letterbox(self) -> bool:
        """Whether Darknet would letterbox. Its commands for YOLOv1 never do."""
        return self.net.letter_box and not any(
            isinstance(head, Detection) for head, _ in self.heads
        )

    def check_detector(self) -> None:
        """Refuse a network that cannot find boxes in images."""
        if self.head:
            self._check_channels()

    def check_classifier(self) -> None:
        if not self.is_classifier:
            what = (
                "a detector. Use 'yolocli detect'" if self.heads else "a backbone, with no scores"
            )
            raise YoloError(f"this is no classifier, but {what}.", self.path)
        check_class_count(self.last.output.size, self.path)
        self._check_channels()

    def _check_channels(self) -> None:
        if self.net.channels not in (1, 3):
            problem = f"the network takes {self.net.channels} channels, but images have 1 or 3."
            raise YoloError(problem, self.path)

    def predictions(self) -> Tensor:
        """Return the boxes of all heads together, as `Head.decode` describes them.

        A classifier's scores take the same form, as one box that covers the input, so that every
        engine can run it. With a tree they are logits, as a head's are.
        """
        if self.is_classifier:
            layer, scores = self.last.layer, self.last.output
            if isinstance(layer, Softmax) and layer.tree:
                scores = self.last.input / layer.temperature
            box = np.append([0.5, 0.5, 1, 1, 1], np.zeros(scores.size))[:, None]
            return scores.reshape(scores.size, 1).pad((5, 0), (0, 0)) + box
        return concat([head.decode(node.input, self.size) for head, node in self.heads], axis=1)

    def flops(self) -> list[int]:
        """Count each layer's multiplications and additions with weights."""
        known = {self.input}
        counts = []
        for node in self.nodes:
            own = walk([node.output], known)
            known.update(own)
            counts.append(2 * sum(map(multiply_adds, own)))
        return counts


def read_network(path: Path, size: tuple[int, int] | None = None, quiet: bool = False) -> Network:
    """Parse and check a cfg. `size` is a (width, height) to use in place of the cfg's.

    `quiet` is for a cfg whose warnings have been given already.
    """
    if quiet:
        with warnings.catch_warnings(action="ignore"):
            return read_network(path, size)
    first, *sections = read_sections(path)
    if first.name not in ("net", "network"):
        raise YoloError(f"a cfg must begin with [net], not [{first.name}].", first.where)
    net = Net(**read_fields(first, Net, _NET_IGNORED, frozenset()))
    if size:
        net = replace(net, width=size[0], height=size[1])
    _respell_silu(sections)
    # Sections come before sizes: a recurrent cfg has no width, and that is not its problem.
    layers = [_read_layer(section) for section in sections]
    for key in ("width", "height", "channels"):
        if not 1 <= (value := getattr(net, key)) <= MAX_SIDE:
            message = f"[net] needs a {key} from 1 to {MAX_SIDE:,}, not {value:,}."
            raise YoloError(message, first.locate(key))
    if not layers:
        raise YoloError("the cfg has no layers after [net].", first.where)

    x = image = Tensor("input", [], (net.channels, net.height, net.width))
    nodes: list[Node] = []
    parameters, known, total = 0, {image}, 0
    for layer, section in zip(layers, sections, strict=True):
        node = Node(layer, section, x, nodes)
        try:
            x = node.output = layer.forward(x, node)
        except YoloError as error:
            if size and _builds(path):
                width, height = size
                problem = error.problem.partition("\n")[0]
                raise YoloError(
                    f"a size of {width}x{height} does not fit this network: {problem}\n"
                    "Give --size in multiples of 32, or of 64 for P6 models.",
                    error.where,
                ) from None
            raise
        parameters += sum(array.size for array in node.stored)
        known.update(own := walk([node.output], known))
        total += (cost := sum(map(work, own)))
        _check_limits(node, parameters, cost, total)
        nodes.append(node)
    network = Network(path, net, first, image, tuple(nodes))
    for head, node in network.heads:
        check_class_count(head.classes, path)
        if head.classes != network.head.classes:
            problem = f"has classes={head.classes}, but the last head has {network.head.classes}."
            raise node.error(problem, "classes")
    return network


def _respell_silu(sections: list[Section]) -> None:
    """Cfgs from PyTorch ports call swish by PyTorch's name for it."""
    found = [
        (section.options, index)
        for section in sections
        for index, option in enumerate(section.options)
        if (option.key, option.text.lower()) == ("activation", "silu")
    ]
    for options, index in found:
        options[index] = options[index]._replace(text="swish")
    for options, index in found[:1]:
        message = "silu is read as swish, which is the same. Darknet itself needs activation=swish."
        warn(message, options[index].where)


def _builds(path: Path) -> bool:
    with suppress(YoloError):
        return bool(read_network(path, quiet=True))
    return False


def _read_layer(section: Section) -> Layer:
    kind = LAYERS.get(section.name)
    if kind is None:
        if section.name in UNSUPPORTED:
            raise YoloError(f"[{section.name}] {UNSUPPORTED[section.name]}.", section.where)
        hint = suggestion(f"[{section.name}]", [f"[{name}]" for name in LAYERS])
        raise YoloError(f"[{section.name[:40]}] is not a kind of layer.{hint}", section.where)
    ignored, refused = kind.ignored | _LAYER_IGNORED, kind.refused | _LAYER_REFUSED
    return kind(**read_fields(section, kind, ignored, refused))


def _check_limits(node: Node, parameters: int, cost: int, total: int) -> None:
    if min(node.output.shape) < 1:
        raise node.error(f"leaves nothing of its {format_shape(node.input.shape)} input.")
    if node.output.size > MAX_LAYER_VALUES:
        raise node.error(
            f"would output {format_shape(node.output.shape)}, over the limit of "
            f"{MAX_LAYER_VALUES:,} values."
        )
    if parameters > MAX_PARAMETERS:
        raise node.error(
            f"brings the network to {parameters:,} parameters, "
            f"over the limit of {MAX_PARAMETERS:,}."
        )
    for what, needed, limit in ("a layer", cost, MAX_LAYER_WORK), ("a network", total, MAX_WORK):
        if needed > limit:
            raise node.error(
                f"would take minutes for one image: {needed:.1e} operations are over the limit "
                f"of {limit:.0e} for {what}."
            )
