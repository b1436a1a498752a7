"""Write the built-in and official architectures into cfg/, from the blocks that they are made of.

Run it from anywhere after changing a definition. Each file fits the published weights of its
name, and holds only the keys that detection needs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from cfg_blocks import Anchors, Cfg
from mobile_cfg import mobile_voc

V2_COCO = (
    (0.57273, 0.677385),
    (1.87446, 2.06253),
    (3.33843, 5.47434),
    (7.88282, 3.52778),
    (9.77052, 9.16828),
)
V2_VOC = (
    (1.3221, 1.73145),
    (3.19275, 4.00944),
    (5.05587, 8.09892),
    (9.47112, 4.84053),
    (11.2364, 10.0071),
)
V2_TINY_VOC = ((1.08, 1.19), (3.42, 4.41), (6.63, 11.38), (9.42, 5.11), (16.62, 10.52))
V2_9000 = ((0.77871, 1.14074), (3.00525, 4.31277), (9.22725, 9.61974))
TINY = ((10, 14), (23, 27), (37, 58), (81, 82), (135, 169), (344, 319))
V3 = (
    (10, 13),
    (16, 30),
    (33, 23),
    (30, 61),
    (62, 45),
    (59, 119),
    (116, 90),
    (156, 198),
    (373, 326),
)
V4 = (
    (12, 16),
    (19, 36),
    (40, 28),
    (36, 75),
    (76, 55),
    (72, 146),
    (142, 110),
    (192, 243),
    (459, 401),
)
FINE, MIDDLE, COARSE = (0, 1, 2), (3, 4, 5), (6, 7, 8)


def tiny_backbone(net: Cfg, last_stride: int) -> int:
    """Add the backbone of the tiny models up to v3, and return its stride-16 layer."""
    for filters in (16, 32, 64, 128, 256):
        tap = net.conv(filters, 3)
        net.pool()
    net.conv(512, 3)
    net.pool(2, last_stride)
    net.conv(1024, 3)
    return tap


def darknet19(net: Cfg) -> int:
    """Add the backbone of v2, and return its stride-16 layer."""
    net.conv(32, 3)
    for filters, more in (64, 0), (128, 2), (256, 2), (512, 4), (1024, 4):
        tap = net.last
        net.pool()
        net.conv(filters, 3)
        net.alternate(filters // 2, filters, more)
    return tap


def darknet53(net: Cfg, first_csp_stage: int = 5) -> list[int]:
    """Add the backbone of v3 and v4, and return the end of each stage."""
    net.conv(32, 3)
    ends = []
    for stage, count in enumerate((1, 2, 8, 8, 4)):
        filters = 64 << stage
        net.conv(filters, 3, 2)
        if stage < first_csp_stage:
            net.residuals(filters // 2, filters, count)
        else:
            inner = filters // 2 if stage else filters
            side, _ = net.fork(inner)
            net.residuals(filters // 2, inner, count)
            net.route(net.conv(inner), side)
            net.conv(filters)
        ends.append(net.last)
    return ends


def yolov1() -> Cfg:
    net = Cfg(448)
    net.conv(64, 7, 2)
    net.pool()
    net.conv(192, 3)
    for narrow, pairs in (128, 1), (256, 4):
        net.pool()
        net.alternate(narrow, 2 * narrow, 2 * pairs)
        net.alternate(2 * narrow, 4 * narrow, 2)
    net.pool()
    net.alternate(512, 1024, 4)
    for stride in (1, 2, 1, 1):
        net.conv(1024, 3, stride)
    net.add("local", filters=256, size=3, pad=1, activation="leaky")
    net.add("dropout", probability=0.5)
    return net.detection(3)


def yolov1_tiny() -> Cfg:
    net = Cfg(448)
    tiny_backbone(net, last_stride=2)
    net.conv(256, 3)
    return net.detection(2)


def yolov2(classes: int, anchors: Anchors) -> Cfg:
    net = Cfg(416)
    tap = darknet19(net)
    net.conv(1024, 3)
    deep = net.conv(1024, 3)
    net.route(tap)
    net.conv(64)
    net.route(net.add("reorg", stride=2), deep)
    net.conv(1024, 3)
    return net.region(classes, anchors)


def yolov2_tiny(classes: int, anchors: Anchors, filters: int) -> Cfg:
    net = Cfg(416)
    tiny_backbone(net, last_stride=1)
    net.conv(filters, 3)
    return net.region(classes, anchors)


def yolo9000() -> Cfg:
    net = Cfg(544)
    darknet19(net)
    return net.region(9418, V2_9000, tree="data/9k.tree")


def yolov3(size: int, spp: bool) -> Cfg:
    net = Cfg(size)
    *_, fine, middle, _ = darknet53(net)
    if spp:
        net.alternate(512, 1024, 3)
        net.spp()
    trunk = net.alternate(512, 1024, 3 if spp else 5)
    net.yolo(1024, V3, COARSE)
    for filters, lateral, mask in (256, middle, MIDDLE), (128, fine, FINE):
        net.route(trunk)
        net.route(net.up(filters), lateral)
        trunk = net.alternate(filters, 2 * filters, 5)
        net.yolo(2 * filters, V3, mask)
    return net


def tiny_heads(net: Cfg, lateral: int, fine_mask: tuple[int, ...], **keys: object) -> Cfg:
    trunk = net.conv(256)
    net.yolo(512, TINY, MIDDLE, **keys)
    net.route(trunk)
    net.route(net.up(128), lateral)
    net.yolo(256, TINY, fine_mask, **keys)
    return net


def yolov3_tiny() -> Cfg:
    net = Cfg(416)
    return tiny_heads(net, tiny_backbone(net, last_stride=1), FINE)


def yolov4_tiny() -> Cfg:
    net = Cfg(416)
    net.conv(32, 3, 2)
    net.conv(64, 3, 2)
    for filters in (64, 128, 256):
        whole = net.conv(filters, 3)
        net.route(whole, groups=2, group_id=1)
        first = net.conv(filters // 2, 3)
        net.route(net.conv(filters // 2, 3), first)
        tap = net.conv(filters)
        net.route(whole, tap)
        net.pool()
    net.conv(512, 3)
    # The published weights were trained with this mask, which leaves anchor 0 unused.
    return tiny_heads(net, tap, (1, 2, 3), scale_x_y=1.05, nms_kind="greedynms")


def path_aggregation(
    net: Cfg,
    laterals: Sequence[int],
    block: Callable[[int], int],
    head: Callable[[int, tuple[int, ...]], int],
) -> Cfg:
    """Add v4's neck: up to the finest grid, then down again with a head at each grid."""
    trunks = [net.last]
    for filters, lateral in zip((256, 128), reversed(laterals), strict=True):
        net.merge_up(filters, lateral)
        trunks.append(block(filters))
    trunk = trunks.pop()
    head(256, FINE)
    for filters, mask in (256, MIDDLE), (512, COARSE):
        net.route(trunk)
        net.route(net.conv(filters, 3, 2), trunks.pop())
        trunk = block(filters)
        head(2 * filters, mask)
    return net


def yolov4() -> Cfg:
    net = Cfg(608, "mish")
    laterals = darknet53(net, first_csp_stage=0)[2:4]
    net.activation = "leaky"
    net.alternate(512, 1024, 3)
    net.spp()
    net.alternate(512, 1024, 3)
    scales: dict[tuple[int, ...], float] = {FINE: 1.2, MIDDLE: 1.1, COARSE: 1.05}
    return path_aggregation(
        net,
        laterals,
        lambda filters: net.alternate(filters, 2 * filters, 5),
        lambda filters, mask: net.yolo(
            filters, V4, mask, scale_x_y=scales[mask], nms_kind="greedynms"
        ),
    )


def csp_spp(net: Cfg, largest_first: bool) -> int:
    side, _ = net.fork(512)
    net.conv(512, 3)
    net.conv(512)
    net.spp(largest_first)
    net.route(net.alternate(512, 512, 2), side)
    return net.conv(512)


def yolov4_csp() -> Cfg:
    def block(filters: int) -> int:
        net.conv(filters)
        side, _ = net.fork(filters)
        net.conv(filters, 3)
        net.route(net.alternate(filters, filters, 2), side)
        return net.conv(filters)

    net = Cfg(512, "mish", letter_box=1)
    laterals = darknet53(net, first_csp_stage=1)[2:4]
    csp_spp(net, largest_first=True)
    return path_aggregation(
        net, laterals, block, lambda filters, mask: net.scaled_yolo(filters, V4, mask)
    )


def elan(net: Cfg, filters: int, inner: int, out: int, taps: Sequence[int]) -> int:
    """Add v7's block. `taps` picks from its two 1x1 convolutions and the 3x3 ones after them."""
    layers = [*net.fork(filters), *(net.conv(inner, 3) for _ in range(max(taps) - 1))]
    net.route(*(layers[tap] for tap in taps))
    return net.conv(out)


def v7_heads(net: Cfg, trunks: Sequence[int], filters: int, anchors: Anchors) -> Cfg:
    for level, (trunk, mask) in enumerate(zip(trunks, (FINE, MIDDLE, COARSE), strict=True)):
        net.route(trunk)
        net.scaled_yolo(filters << level, anchors, mask)
    return net


def yolov7() -> Cfg:
    def down(filters: int, *joined: int) -> int:
        source = net.last
        net.pool()
        pooled = net.conv(filters)
        net.route(source)
        net.conv(filters)
        return net.route(net.conv(filters, 3, 2), pooled, *joined)

    def block(filters: int) -> int:
        return elan(net, filters, filters // 2, filters, (5, 4, 3, 2, 1, 0))

    net = Cfg(640, "swish")
    for filters, stride in (32, 1), (64, 2), (64, 1), (128, 2):
        net.conv(filters, 3, stride)
    stages = [elan(net, 64, 64, 256, (5, 3, 1, 0))]
    for half, filters in (128, 128), (256, 256), (512, 256):
        down(half)
        stages.append(elan(net, filters, filters, 4 * filters, (5, 3, 1, 0)))
    coarse = csp_spp(net, largest_first=False)
    net.merge_up(256, stages[2])
    middle = block(256)
    net.merge_up(128, stages[1])
    trunks = [block(128)]
    for filters, joined in (128, middle), (256, coarse):
        down(filters, joined)
        trunks.append(block(2 * filters))
    return v7_heads(net, trunks, 256, V4)


def yolov7_tiny() -> Cfg:
    def block(filters: int) -> int:
        return elan(net, filters, filters, 2 * filters, (0, 1, 2, 3))

    net = Cfg(416)
    net.conv(32, 3, 2)
    net.conv(64, 3, 2)
    stages = [block(32)]
    for filters in (64, 128, 256):
        net.pool()
        stages.append(block(filters))
    side, _ = net.fork(256)
    net.spp()
    net.route(side, net.conv(256))
    coarse = net.conv(256)
    net.merge_up(128, stages[2])
    middle = block(64)
    net.merge_up(64, stages[1])
    trunks = [block(32)]
    for filters, joined in (128, middle), (256, coarse):
        net.route(net.conv(filters, 3, 2), joined)
        trunks.append(block(filters // 2))
    return v7_heads(net, trunks, 128, V3)


MODELS: dict[str, Callable[[], Cfg]] = {
    "mobile-voc": mobile_voc,
    "yolov1": yolov1,
    "yolov1-tiny": yolov1_tiny,
    "yolov2": partial(yolov2, 80, V2_COCO),
    "yolov2-voc": partial(yolov2, 20, V2_VOC),
    "yolov2-tiny": partial(yolov2_tiny, 80, V2_COCO, 512),
    "yolov2-tiny-voc": partial(yolov2_tiny, 20, V2_TINY_VOC, 1024),
    "yolo9000": yolo9000,
    "yolov3": partial(yolov3, 416, spp=False),
    "yolov3-spp": partial(yolov3, 608, spp=True),
    "yolov3-tiny": yolov3_tiny,
    "yolov4": yolov4,
    "yolov4-tiny": yolov4_tiny,
    "yolov4-csp": yolov4_csp,
    "yolov7": yolov7,
    "yolov7-tiny": yolov7_tiny,
}


def render(name: str) -> str:
    heading = f"# {name}, for its published weights. Written by scripts/write_cfgs.py.\n"
    return heading + MODELS[name]().text


if __name__ == "__main__":
    for model in MODELS:
        (Path(__file__).parent.parent / "cfg" / f"{model}.cfg").write_text(render(model))
