"""The heads of YOLOv3 and later."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from yolocli.core.errors import warn
from yolocli.network.layers.base import Node, keys
from yolocli.network.layers.head import Head, anchor_sizes, by_entry, centres, require_inputs
from yolocli.network.tensor import Tensor, concat

# Where in a box the point lies that a cell predicts, as a share of its width and height.
_POINTS = {"center": 0.5, "left_top": 0, "right_bottom": 1}


class Anchored(Head):
    ignored = keys(
        "max show_details max_delta counters_per_class label_smooth_eps objectness_smooth "
        "iou_normalizer obj_normalizer cls_normalizer delta_normalizer uc_normalizer iou_loss "
        "iou_thresh iou_thresh_kind jitter resize focal_loss ignore_thresh truth_thresh random map "
        "beta1 embedding_layer track_history_size sim_thresh dets_for_track dets_for_show "
        "track_ciou_norm"
    )
    # Values per box besides the classes.
    entries: ClassVar[int]

    mask: tuple[int, ...] = ()
    anchors: tuple[float, ...] = ()
    scale_x_y: float = 1
    nms_kind: str = "default"
    beta_nms: float = 0.6

    @property
    def slots(self) -> Sequence[int]:
        """The numbers of the anchors that this head uses."""
        return self.mask or range(self.num)

    @property
    def outputs_per_class(self) -> int:
        return len(self.slots)

    @property
    def nms_exponent(self) -> float | None:
        # Despite its name, greedynms is DIoU with a fixed power (diounms_sort).
        return {"greedynms": 0.6, "diounms": self.beta_nms}.get(self.nms_kind)

    def check(self, x: Tensor, at: Node) -> None:
        count = len(self.slots)
        reason = f"{count} anchors x ({self.classes} classes + {self.entries})"
        require_inputs(at, x.shape[0], count * (self.classes + self.entries), "filters", reason)
        pairs, odd = divmod(len(self.anchors), 2)
        if odd or not pairs:
            raise at.error(
                f"needs anchors in pairs, but has {len(self.anchors)} numbers.", "anchors"
            )
        if not 0 <= min(self.slots) <= max(self.slots) < pairs:
            raise at.error(
                f"has anchors 0 to {pairs - 1}, but uses {min(self.slots)} to {max(self.slots)}.",
                "mask" if self.mask else "num",
            )
        if max(self.slots) >= self.num:
            message = f"num={self.num}, but the mask goes beyond it. Using all {pairs} anchors."
            warn(message, at.section.locate("num"))
        if self.nms_kind not in ("default", "greedynms", "diounms", "cornersnms"):
            message = f"unknown nms_kind {self.nms_kind!r}. Using plain IoU, as Darknet does."
            warn(message, at.section.locate("nms_kind"))

    def place(
        self, offsets: Tensor, factors: Tensor, x: Tensor, size: tuple[int, int]
    ) -> tuple[Tensor, Tensor]:
        """Return centres and sizes, from offsets in 0..1 and multiples of the anchors."""
        anchors = np.reshape(self.anchors, (-1, 2))[list(self.slots)]
        return (
            centres(offsets * self.scale_x_y - (self.scale_x_y - 1) / 2, *x.shape[1:]),
            factors * anchor_sizes(anchors, factors.shape[1], size),
        )


class Yolo(Anchored):
    sections = ("yolo",)
    entries = 5

    new_coords: bool = False

    def check(self, x: Tensor, at: Node) -> None:
        super().check(x, at)
        if self.new_coords and x.op == "conv":
            raise at.earlier(-1, "the input").error(
                "is linear, but the [yolo] after it has new_coords=1.\n"
                "Set activation=logistic, as Darknet has required since December 2020.",
                "activation",
            )

    def decode(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        raw = by_entry(x, len(self.slots))
        if self.new_coords:
            squashed, doubled = raw, raw[2:4] * 2
            factors = doubled * doubled
        else:
            squashed, factors = raw.apply("sigmoid"), raw[2:4].apply("exp")
        return concat([*self.place(squashed[:2], factors, x, size), squashed[4:]])


class GaussianYolo(Anchored):
    """A head that also predicts the uncertainty of each coordinate, and lowers scores by it."""

    sections = ("gaussian_yolo",)
    entries = 9

    yolo_point: str = "center"

    @property
    def point(self) -> float:
        return _POINTS[self.yolo_point]

    def check(self, x: Tensor, at: Node) -> None:
        super().check(x, at)
        at.require_choice("yolo_point", list(_POINTS))

    def decode(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        raw = by_entry(x, len(self.slots))
        squashed = raw.apply("sigmoid")
        xy, wh = self.place(squashed[0:4:2], raw[4:8:2].apply("exp"), x, size)
        if self.yolo_point != "center":
            xy = xy + wh * (0.5 - self.point)
        certainty = squashed[1:8:2].reduce("mean", 0) * -1 + 1
        return concat([xy, wh, squashed[8:9] * certainty, squashed[9:]])
