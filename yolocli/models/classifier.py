"""How a Darknet classifier is fed and read (predict_classifier)."""

from yolocli.core.boxes import Array
from yolocli.core.sizes import Size
from yolocli.media.resize import Placement
from yolocli.models.description import Description


class Scoring(Description):
    enough_boxes = 16  # An image gives only one.

    @property
    def resize(self) -> str:
        return "crop"

    def placement(self, image: Size) -> Placement:
        """The shorter side becomes the network's width, whatever its height is."""
        (w, h), side = image, self.width
        inner = (side, h * side // w) if w < h else (w * side // h, side)
        return Placement(self.size, inner, cropped=True)

    def scores(self, rows: Array) -> Array:
        """Return every class's probability, from an engine's one candidate."""
        return self._tree.probabilities(rows[0, 5:]) if self._tree else rows[0, 5:].copy()
