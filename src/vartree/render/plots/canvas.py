"""A drawing surface in layout coordinates: points from the top left corner."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from vartree.render.plots.figure_output import create_figure
from vartree.render.plots.typography import POINTS_PER_INCH, TextStyle

MARGIN = 22.0
LINE_ZORDER = 1
_BASELINE_FRACTION = 0.77  # of the line height, from the top


class Canvas:
    """A layout scaled to fit `ax`, or if that is None on a new figure of its natural size."""

    def __init__(self, width: float, height: float, ax: Axes | None) -> None:
        width_inches, height_inches = width / POINTS_PER_INCH, height / POINTS_PER_INCH
        if ax is None:
            ax = create_figure(width_inches, height_inches).add_axes((0, 0, 1, 1))
        extent = ax.get_window_extent()
        self.ax = ax
        self.zoom = min(extent.width / width_inches, extent.height / height_inches) / ax.figure.dpi
        """The points on the figure for each unit of the layout."""
        ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
        ax.set_axis_off()

    def draw_text(
        self, lines: Sequence[str], x: float, top: float, style: TextStyle, alignment: str = "left"
    ) -> None:
        for index, line in enumerate(lines):
            if line:
                self.ax.text(
                    x,
                    top + (index + _BASELINE_FRACTION) * style.line_height,
                    line,
                    horizontalalignment=alignment,
                    **self.make_text_options(style),
                )

    def make_text_options(self, style: TextStyle) -> dict[str, Any]:
        return {
            "fontproperties": style.get_font(self.zoom),
            "color": style.color,
            "parse_math": False,  # a category such as $x$ is literal text
        }

    def draw_path(
        self, path: Path, color: str, thickness: float, zorder: int = LINE_ZORDER
    ) -> None:
        width = thickness * self.zoom
        self.ax.add_artist(
            PathPatch(path, fill=False, edgecolor=color, linewidth=width, zorder=zorder, snap=False)
        )

    def add_axes(self, x: float, top: float, width: float, height: float) -> Axes:
        """Add axes that stay on this rectangle if a layout engine moves the canvas."""
        locator = partial(self._locate_rectangle, Bbox([[x, top + height], [x + width, top]]))
        ax = self.ax.figure.add_axes(locator().bounds, axes_locator=locator, in_layout=False)
        ax.patch.set_visible(False)
        return ax

    def _locate_rectangle(self, rectangle: Bbox, *_: object) -> Bbox:
        return rectangle.transformed(self.ax.transData - self.ax.figure.transSubfigure)
