"""The built-in detector: EfficientNet-Lite0, a small feature pyramid, and three heads."""

from cfg_blocks import Cfg, pairs

SIZE = 416
# The backbone's stages: filters, blocks, the first block's stride, and the kernels' size.
STAGES = (
    (16, 1, 1, 3),
    (24, 2, 2, 3),
    (40, 2, 2, 5),
    (80, 3, 2, 3),
    (112, 3, 1, 5),
    (192, 4, 2, 5),
    (320, 1, 1, 3),
)
# The layers that end the features at strides 8 and 16.
FINE, MIDDLE = 16, 38
# Fitted to VOC2007 trainval at a size of 352.
ANCHORS = (
    (14, 24),
    (22, 60),
    (42, 40),
    (38, 106),
    (71, 89),
    (80, 189),
    (142, 133),
    (159, 252),
    (298, 282),
)
# ImageNet's features are worth keeping, so the backbone learns more slowly than the rest.
PACE = 0.3
# New classes are learnt in the heads' own layers, which have few inputs and so move slowly.
HEAD_PACE = 4


def backbone(activation: str = "relu") -> Cfg:
    def conv(filters: int, size: int = 1, stride: int = 1, **keys: object) -> None:
        net.conv(filters, size, stride, learning_rate=PACE, **keys)

    net = Cfg(SIZE, activation)
    conv(channels := 32, 3, stride=2)
    for stage, (filters, count, stride, size) in enumerate(STAGES):
        for block in range(count):
            if stage:
                conv(channels := 6 * channels)
            conv(channels, size, stride=1 if block else stride, groups=channels)
            conv(channels := filters, activation="linear")
            if block:
                net.add("shortcut", from_=-4, activation="linear")
    conv(1280)
    return net


def mobile_voc(trained: bool = True) -> Cfg:
    """The `trained` model's cfg differs only in the keys that make fine-tuning quick."""

    def head(filters: int, mask: tuple[int, ...]) -> None:
        net.conv(filters, 3)
        pace = {"learning_rate": HEAD_PACE} if trained else {}
        net.add("convolutional", filters=75, size=1, activation="linear", **pace)
        keys = {"scale_x_y": 2, "iou_thresh": 0.4, "ignore_thresh": 0.6}
        net.add("yolo", classes=20, num=len(ANCHORS), mask=mask, anchors=pairs(ANCHORS), **keys)

    net = backbone()
    if trained:  # These layers have the largest maps, and take half of a step's time.
        net.sections[1 + FINE] += "\nstopbackward=1"
    net.route(net.conv(160), net.pool(5, 1), net.pool(5, 1))
    coarse = net.conv(160)
    net.route(net.add("upsample", stride=2), MIDDLE)
    middle = net.alternate(112, 112, 2)

    net.route(net.conv(112, 3, stride=2), coarse)
    net.conv(160)
    head(160, (6, 7, 8))

    net.route(middle)
    head(112, (3, 4, 5))

    net.route(middle)
    net.route(net.up(48), FINE)
    net.conv(48)
    head(48, (0, 1, 2))
    return net
