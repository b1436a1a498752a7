"""Charts in one style. matplotlib is slow to load, so import this module only when it is needed."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from yolocli.media.images import Pixels

# Those that are installed are tried in turn for each letter.
_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
)
_STYLE = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.9",
    "text.parse_math": False,  # A class's name may hold dollar signs.
}


@contextmanager
def chart(
    save: Callable[[Pixels], object], inches: tuple[float, float], panels: int = 1, columns: int = 1
) -> Iterator[list[Axes]]:
    """Yield a grid of panels of this size to draw on, and then `save` its pixels."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = {"font.family": [name for name in _FONTS if name in installed]}
    # matplotlib warns of each letter that no font has, and of a layout that is crowded.
    with style.context(["default", _STYLE, fonts]), warnings.catch_warnings(action="ignore"):
        rows = math.ceil(panels / columns)
        figure = Figure((inches[0] * columns, inches[1] * rows))
        if panels == 1:
            figure.set_layout_engine("constrained")
        else:  # Fitting many panels to their labels would take longer than drawing them.
            x, y = 0.7 / inches[0], 0.5 / inches[1]
            left, right, bottom, top = x / columns, 1 - x / columns / 3, y / rows, 1 - y / rows
            figure.subplots_adjust(left, bottom, right, top, wspace=x / (1 - x), hspace=2.4 * y)
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(panels)]
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
        pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        save(pixels[:, :, :3])
