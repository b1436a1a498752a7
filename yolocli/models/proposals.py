"""How a detector is read for its objects alone, whatever their classes."""

import numpy as np

from yolocli.core.boxes import Array, Boxes
from yolocli.core.sizes import Size
from yolocli.models.description import Description


class Proposals(Description):
    """Its boxes have one class, and their objectness as their score."""

    @classmethod
    def of(cls, detector: Description) -> Proposals:
        return cls(*detector.size, detector.channels, detector.letterbox, ("object",), None)

    def read(self, rows: Array, image: Size, threshold: float, hierarchy: float) -> Boxes:
        certain = np.column_stack([rows[:, :5], np.ones(len(rows), rows.dtype)])
        return super().read(certain, image, threshold, hierarchy)
