"""Tiny networks whose output has been recorded from Darknet."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from seeded import write_weights

from yolocli.network.activations import ACTIVATIONS
from yolocli.network.graph import read_network

RECORDED = Path(__file__).parent / "recorded"


class Case(NamedTuple):
    """`cfg` has a space in place of each line break."""

    cfg: str
    fork: str = "alexeyab"
    image: tuple[int, int] = (53, 41)  # For heads: the picture's width and height.
    threshold: float = 0.45
    gain: float = 1.3

    def write(self, folder):
        cfg = folder / "case.cfg"
        cfg.write_text(self.cfg.replace(" ", "\n") + "\n")
        network = read_network(cfg)
        return network, write_weights(folder / "case.weights", network, self.gain)


def net(width, height, channels=3):
    return f"[net] batch=1 width={width} height={height} channels={channels}"


def conv(filters, keys="", activation="linear"):
    return f" [convolutional] filters={filters} {keys} activation={activation}"


SMALL = net(5, 3, 2)
ODD = net(9, 7, 2) + conv(2)  # The convolution makes some values negative.
EVEN = net(6, 4, 2) + conv(4)
THREE = SMALL + conv(4, "size=3 pad=1") + conv(4) + conv(4)

LAYER_CASES = {
    "conv-defaults": Case(SMALL + " [convolutional]"),
    "conv-batchnorm": Case(SMALL + conv(3, "size=3 pad=1 batch_normalize=1")),
    "conv-cbn": Case(SMALL + conv(3, "cbn=1")),
    "conv-stride": Case(EVEN + conv(3, "size=3 stride=2 pad=1")),
    "conv-1x1-stride": Case(ODD + conv(3, "stride=2")),
    "conv-stride-xy": Case(ODD + conv(2, "size=3 pad=1 stride_x=3 stride_y=2")),
    "conv-padding": Case(SMALL + conv(2, "size=2 padding=1")),
    "conv-pad-overrides-padding": Case(SMALL + conv(2, "size=3 pad=1 padding=2")),
    "conv-groups": Case(EVEN + conv(6, "size=3 groups=2")),
    "conv-depthwise": Case(EVEN + conv(4, "size=5 pad=1 groups=4 batch_normalize=1")),
    "conv-dilation": Case(ODD + conv(1, "size=3 pad=1 dilation=2")),
    "conv-flipped": Case(SMALL + conv(3, "size=3 pad=1 flipped=1")),
    "conv-shared": Case(
        ODD
        + conv(2, "size=3 pad=1 batch_normalize=1", "leaky")
        + conv(2, "size=3 pad=1 batch_normalize=1 dilation=2 share_index=-1")
        + conv(1)
    ),
    "conv-antialiasing": Case(ODD + conv(2, "size=3 pad=1 stride=2 antialiasing=1", "leaky")),
    "conv-antialiasing-2": Case(EVEN + conv(2, "size=3 pad=1 stride=2 antialiasing=2", "leaky")),
    "maxpool-2-2": Case(ODD + " [maxpool] size=2 stride=2"),
    "maxpool-2-1": Case(EVEN + " [maxpool] size=2 stride=1"),
    "maxpool-3-2": Case(ODD + " [maxpool] size=3 stride=2"),
    "maxpool-5-1": Case(net(16, 3, 2) + conv(2) + " [maxpool] size=5"),
    "maxpool-unpadded": Case(ODD + " [maxpool] size=3 stride=2 padding=0"),
    "maxpool-default-size": Case(ODD + " [maxpool] stride=3"),
    "maxpool-stride-xy": Case(ODD + " [maxpool] size=2 stride_x=1 stride_y=2"),
    "maxpool-depth": Case(EVEN + " [maxpool] maxpool_depth=1 out_channels=2"),
    # Darknet reserves no scratch memory for this blur, or for [local], so a 3x3 goes before them.
    "maxpool-antialiasing": Case(
        ODD + conv(2, "size=3 pad=1") + " [maxpool] size=2 stride=2 antialiasing=1"
    ),
    "local-avgpool": Case(ODD + " [local_avgpool] size=3 stride=2"),
    "avgpool": Case(EVEN + " [avgpool]"),
    "route": Case(THREE + " [route] layers=-1,0,-2"),
    "route-groups": Case(THREE + " [route] layers=-1,0 groups=2 group_id=1"),
    "shortcut": Case(THREE + " [shortcut] from=-3 activation=leaky"),
    "shortcut-more-channels": Case(EVEN + conv(6) + conv(2) + " [shortcut] from=-2"),
    "shortcut-fewer-channels": Case(EVEN + conv(2) + conv(3) + " [shortcut] from=-2"),
    "shortcut-from-larger": Case(
        EVEN + conv(5, "size=3 stride=2 pad=1") + " [shortcut] from=-2", "pjreddie"
    ),
    "shortcut-from-smaller": Case(SMALL + conv(2) + " [upsample] [shortcut] from=-2", "pjreddie"),
    "shortcut-alpha-beta": Case(THREE + " [shortcut] from=-3 alpha=0.3 beta=2", "pjreddie"),
    "shortcut-several": Case(THREE + " [shortcut] from=-2,-3"),
    **{
        f"shortcut-{kind}-{normalization}": Case(
            THREE
            + f" [shortcut] from=-2,-3 weights_type={kind} weights_normalization={normalization}"
        )
        for kind in ("per_feature", "per_channel")
        for normalization in ("relu", "softmax")
    },
    "scale-channels": Case(
        EVEN + " [avgpool]" + conv(4, "", "logistic") + " [scale_channels] from=-3"
    ),
    "scale-channels-wh": Case(
        EVEN + conv(1, "", "logistic") + " [scale_channels] from=-2 scale_wh=1"
    ),
    "sam": Case(THREE + " [sam] from=-3"),
    "upsample": Case(SMALL + conv(1) + " [upsample] stride=3 scale=0.5"),
    "upsample-negative": Case(EVEN + " [upsample] stride=-2 scale=0.5"),
    "reorg": Case(EVEN + " [reorg] stride=2"),
    "reorg-reverse": Case(EVEN + " [reorg] stride=2 reverse=1"),
    "reorg3d": Case(EVEN + " [reorg3d] stride=2"),
    "connected": Case(EVEN + " [connected] output=7"),
    "connected-batchnorm": Case(EVEN + " [connected] output=7 batch_normalize=1 activation=leaky"),
    "local": Case(
        EVEN + conv(4, "size=3 pad=1") + " [local] filters=2 size=3 pad=1 activation=leaky"
    ),
    "local-stride": Case(ODD + conv(2, "size=3 pad=1") + " [local] filters=3 size=3 stride=2"),
    "crop": Case(net(9, 7) + " [crop] crop_width=4 crop_height=4"),
    "crop-noadjust": Case(net(9, 7) + " [crop] crop_width=5 crop_height=2 noadjust=1"),
    "batchnorm": Case(EVEN + " [batchnorm]"),
    "dropout-and-cost": Case(SMALL + conv(2) + " [dropout] probability=.5" + conv(2) + " [cost]"),
    "empty": Case(SMALL + conv(2) + " [empty] [route] layers=0" + conv(2)),
    "activation-layer": Case(SMALL + conv(2) + " [activation] activation=tanh"),
    "logistic-layer": Case(SMALL + conv(2) + " [logistic]", "pjreddie"),
    "softmax": Case(
        EVEN + " [connected] output=8 activation=linear [softmax] groups=2 temperature=2"
    ),
    "implicit": Case(SMALL + conv(2) + " [implicit] filters=3 atoms=2"),
    # Darknet's relu6 gives zeros on a CPU, so that one is tested by arithmetic.
    **{
        f"activation-{name}": Case(SMALL + conv(4, "", name), gain=7)
        for name in ACTIVATIONS
        if name != "relu6"
    },
}

TRUNK = conv(16, "size=3 stride=2 pad=1 batch_normalize=1", "leaky") + " [maxpool] size=2 stride=2"
ANCHORS = "classes=3 num=4 anchors=5,7,9,6,12,14,20,17"


def two_heads(keys, section="yolo", entries=5, activation="linear", start=None):
    last = conv(2 * (entries + 3), "size=3 pad=1", activation)
    return (
        f"{start or net(32, 24)}{TRUNK}{last} [{section}] mask=0,1 {ANCHORS} {keys}"
        " [route] layers=-3"
        f"{conv(8, 'size=3 stride=2 pad=1', 'leaky')}{last}"
        f" [{section}] mask=1,3 {ANCHORS} {keys}"
    )


REGION = (
    net(32, 24) + TRUNK + conv(16, "size=3 pad=1") + " [region] classes=3 num=2 anchors=1,1.5,3,2.5"
)
V1 = (
    net(32, 24)
    + TRUNK
    + " [connected] output=208 activation=linear [detection] classes=3 coords=4 side=4 num=2"
)
LETTERBOX = net(32, 24) + " letter_box=1"

HEAD_CASES = {
    "yolo": Case(two_heads("")),
    "yolo-image-enlarged": Case(two_heads(""), image=(19, 13)),
    "yolo-image-much-reduced": Case(two_heads(""), image=(211, 157)),
    # With these heights, Darknet's resize leaves the last row black.
    "yolo-dark-row": Case(two_heads(""), image=(53, 29)),
    "yolo-dark-row-much-reduced": Case(two_heads(""), image=(211, 198)),
    "yolo-dark-row-letterbox": Case(two_heads("", start=LETTERBOX), image=(84, 55)),
    "yolo-greyscale": Case(two_heads("", start=net(24, 32, 1))),
    "yolo-letterbox-wide": Case(two_heads("", start=LETTERBOX), image=(64, 31)),
    "yolo-letterbox-tall": Case(two_heads("nms_kind=greedynms", start=LETTERBOX), image=(33, 47)),
    "yolo-greedynms": Case(two_heads("scale_x_y=1.2 nms_kind=greedynms beta_nms=0.2")),
    "yolo-diounms": Case(two_heads("nms_kind=diounms beta_nms=0.4")),
    "yolo-new-coords": Case(
        two_heads("new_coords=1 scale_x_y=2 nms_kind=diounms", activation="logistic")
    ),
    "yolo-no-mask": Case(net(32, 24) + TRUNK + conv(32) + f" [yolo] {ANCHORS}"),
    **{
        f"gaussian-{point}": Case(
            two_heads(f"scale_x_y=1.1 yolo_point={point}", "Gaussian_yolo", 9), threshold=0.25
        )
        for point in ("center", "left_top", "right_bottom")
    },
    "gaussian-cornersnms": Case(
        two_heads("nms_kind=cornersnms", "Gaussian_yolo", 9), threshold=0.25
    ),
    "region": Case(REGION + " softmax=1", threshold=0.2),
    "region-logistic": Case(REGION, "pjreddie", image=(32, 24), threshold=0.3),
    "v1": Case(V1 + " sqrt=1", threshold=0.1),
    "v1-softmax": Case(V1 + " sqrt=1 softmax=1", threshold=0.1),
    "v1-plain-sizes": Case(V1, threshold=0.1),
}


# A small hierarchy in YOLO9000's form.
TREE = "animal -1\nvehicle -1\ncat 0\ndog 0\nterrier 3\npoodle 3\n"
# Absolute probabilities: animal 0.9, dog 0.72, poodle 0.432. Their running products, which the
# threshold is compared with, are 0.9, 0.648 and 0.280.
LOGITS = np.log([0.9, 0.1, 0.2, 0.8, 0.4, 0.6]) + np.repeat([5, -3, 80], 2)

_SCORES = conv(8, "size=3 stride=2 pad=1 batch_normalize=1", "leaky")
_SEVEN = " [connected] output=7 activation=linear"
CLASSIFIER_CASES = {
    "pooled": Case(net(24, 24) + _SCORES + conv(7) + " [avgpool] [softmax] [cost]", gain=4),
    "wide": Case(net(32, 16) + _SCORES + _SEVEN + " [softmax] temperature=2", gain=3),
    # Most images are too low for this one, and their edges are repeated.
    "tall": Case(net(16, 27) + _SCORES + _SEVEN + " [softmax]", gain=2),
    "tree": Case(
        net(24, 24) + _SCORES + _SEVEN + " [softmax] tree=case.tree temperature=2", gain=3
    ),
}


# With these, one step of Darknet's moves each value by exactly its slope.
PLAIN_STEP = net(32, 24) + " learning_rate=1 momentum=0 decay=0 policy=constant max_batches=9"
# Rows of class, x1, y1, x2, y2. The last is too small for a box of YOLOv1's to meet it.
LOSS_LABELS = np.array(
    [
        [0, 0.11, 0.16, 0.43, 0.52],
        [2, 0.33, 0.07, 0.95, 0.83],
        [1, 0.52, 0.66, 0.71, 0.94],
        [1, 0.06, 0.81, 0.08, 0.84],
    ]
)
_PLAIN_TRUNK = PLAIN_STEP + conv(4, "size=3 stride=2 pad=1", "leaky")
# On a CPU, AlexeyAB's Darknet never updates a [connected] layer, so a convolution stands in for it.
_V1_STEP = _PLAIN_TRUNK + " [avgpool]" + conv(208) + " [detection] classes=3 coords=4 side=4 num=2"
_SCALES = " coord_scale=3 object_scale=2 noobject_scale=0.25 class_scale=1.5"
_GAUSSIAN_STEP = (
    _PLAIN_TRUNK
    + conv(48, "size=3 stride=2 pad=1")
    + f" [Gaussian_yolo] {ANCHORS} ignore_thresh=0.5"
)
LOSS_CASES = {
    "v1-paper": Case(_V1_STEP + " sqrt=1 rescore=1 coord_scale=5 noobject_scale=0.5"),
    "v1-softmax": Case(_V1_STEP + " sqrt=1 rescore=0 softmax=1" + _SCALES),
    "v1-plain-sizes": Case(_V1_STEP + " rescore=1" + _SCALES),
    "gaussian": Case(_GAUSSIAN_STEP + " iou_thresh=1"),
    "gaussian-more-anchors": Case(_GAUSSIAN_STEP + " iou_thresh=0.213 scale_x_y=1.1"),
    "gaussian-left_top": Case(_GAUSSIAN_STEP + " iou_thresh=1 yolo_point=left_top"),
    "gaussian-right_bottom": Case(_GAUSSIAN_STEP + " iou_thresh=1 yolo_point=right_bottom"),
}
