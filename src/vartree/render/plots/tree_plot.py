"""Drawing a `TreeLayout` with Matplotlib artists."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch
from matplotlib.path import Path

from vartree.model.model import Model
from vartree.render.plots import palette
from vartree.render.plots.axes_style import GRAY, GRID_COLOR
from vartree.render.plots.canvas import MARGIN, Canvas
from vartree.render.plots.figure_output import get_root_figure
from vartree.render.plots.tree_diagram import TreeDiagram
from vartree.render.plots.tree_layout import (
    BOX_HEIGHT,
    CLEARANCE,
    CONNECTOR_WIDTH,
    TreeLayout,
    compute_tree_layout,
)
from vartree.render.plots.typography import (
    BODY_STYLE,
    BOLD_STYLE,
    MUTED_STYLE,
    SMALL_STYLE,
    TITLE_STYLE,
)
from vartree.render.text.display_tree import DisplayNode

_BRANCH_COLOR = "#c3cad4"
_GRID_ZORDER = 0
_BOX_ZORDER = 2
_CORNER_RADIUS = 4.0
_DOT_RADIUS = 4.5

type _Point = tuple[float, float]


def draw_tree(model: Model, max_leaves: int, title: str | None, ax: Axes | None) -> Figure:
    """Draw the tree scaled to fit `ax`, or if that is None on a new figure of its natural size."""
    layout = compute_tree_layout(TreeDiagram(model, max_leaves, title))
    canvas = Canvas(layout.width, layout.height, ax)
    TreePainter(layout, canvas).draw_plot()
    return get_root_figure(canvas.ax)


class TreePainter:
    def __init__(self, layout: TreeLayout, canvas: Canvas) -> None:
        self._layout = layout
        self._diagram = layout.diagram
        self._canvas = canvas

    def draw_plot(self) -> None:
        layout = self._layout
        self._canvas.draw_text(layout.title_lines, MARGIN, MARGIN, TITLE_STYLE)
        self._canvas.draw_text(layout.subtitle_lines, MARGIN, layout.subtitle_y, MUTED_STYLE)
        self._canvas.draw_text(layout.note_lines, MARGIN, layout.notes_y, SMALL_STYLE)
        for entry in self._diagram.nodes:
            self._draw_branch(entry)
            self._draw_child_connectors(entry)
            self._draw_box(entry)
        self._draw_value_axis()
        for entry in self._diagram.terminal_nodes:
            self._draw_error_bar(entry)
        self._draw_table()

    def _draw_branch(self, entry: DisplayNode) -> None:
        """Draw the text along the branch to `entry`, and for the root also the branch's line."""
        branch = self._layout.branches[entry]
        x = branch.start_x
        self._canvas.draw_text(branch.label_lines, x, branch.y - branch.label_height, BODY_STYLE)
        if entry.children:
            caption_y = branch.y + branch.thickness / 2 + CLEARANCE
            self._canvas.draw_text(branch.caption_lines, x, caption_y, SMALL_STYLE)
        if entry.depth == 0:
            line = Path([(x, branch.y), (branch.box_x, branch.y)])
            self._canvas.draw_path(line, _BRANCH_COLOR, branch.thickness)

    def _draw_child_connectors(self, entry: DisplayNode) -> None:
        """Draw the lines from `entry` to its children, stacked as in a Sankey diagram."""
        parent = self._layout.branches[entry]
        x = parent.box_x + self._layout.box_width
        control_x = x + CONNECTOR_WIDTH * 0.45
        codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4, Path.LINETO]
        cumulative_fraction = 0.0
        for child in entry.children:
            branch = self._layout.branches[child]
            fraction = child.weight / (entry.weight or 1.0)
            y = parent.y + (cumulative_fraction + fraction / 2 - 0.5) * parent.thickness
            cumulative_fraction += fraction
            vertices = [
                (x - 1, y),
                (control_x, y),
                (control_x - CONNECTOR_WIDTH / 3, branch.y),
                (branch.start_x, branch.y),
                (branch.box_x, branch.y),
            ]
            self._canvas.draw_path(Path(vertices, codes), _BRANCH_COLOR, branch.thickness)

    def _draw_box(self, entry: DisplayNode) -> None:
        branch = self._layout.branches[entry]
        width = self._layout.box_width
        fill_color = self._diagram.color_scale.get_color(entry.value)
        box = FancyBboxPatch(
            (branch.box_x, branch.y - BOX_HEIGHT / 2),
            width,
            BOX_HEIGHT,
            boxstyle=f"round,pad=0,rounding_size={_CORNER_RADIUS}",
            facecolor=fill_color,
            edgecolor=GRAY if entry.children else BODY_STYLE.color,
            linewidth=(1.5 if entry.is_collapsed else 0.7) * self._canvas.zoom,
            linestyle="--" if entry.is_collapsed else "-",
            zorder=_BOX_ZORDER,
        )
        self._canvas.ax.add_artist(box)
        style = BODY_STYLE if entry.children else BOLD_STYLE
        style = style._replace(color=palette.choose_text_color(fill_color))
        label = self._diagram.value_labels[entry]
        top = branch.y - style.line_height / 2
        self._canvas.draw_text([label], branch.box_x + width / 2, top, style, "center")

    def _draw_value_axis(self) -> None:
        layout = self._layout
        display = self._diagram.metric_display
        heading = f"{display.value_name} ± {display.dispersion_name}"
        center_x = layout.axis_x + layout.axis_width / 2
        self._canvas.draw_text([heading], center_x, layout.heading_y, SMALL_STYLE, "center")
        for value, label in layout.ticks:
            x = self._compute_value_x(value)
            self._draw_grid_line((x, layout.top), (x, layout.bottom))
            self._canvas.draw_text([label], x, layout.bottom + CLEARANCE, SMALL_STYLE, "center")

    def _draw_error_bar(self, entry: DisplayNode) -> None:
        layout = self._layout
        y = layout.branches[entry].y
        self._draw_grid_line((layout.leaf_x, y), (layout.axis_x + layout.axis_width, y))
        left = self._compute_value_x(entry.value - entry.dispersion)
        right = self._compute_value_x(entry.value + entry.dispersion)
        self._canvas.draw_path(Path([(left, y), (right, y)]), GRAY, thickness=3.0)
        dot = Circle(
            (self._compute_value_x(entry.value), y),
            _DOT_RADIUS,
            facecolor=self._diagram.color_scale.get_color(entry.value),
            edgecolor=BODY_STYLE.color,
            linewidth=0.8 * self._canvas.zoom,
            zorder=_BOX_ZORDER,
        )
        self._canvas.ax.add_artist(dot)

    def _draw_table(self) -> None:
        layout = self._layout
        value_name = self._diagram.metric_display.value_name
        box_center_x = layout.leaf_x + layout.box_width / 2
        self._canvas.draw_text([value_name], box_center_x, layout.heading_y, SMALL_STYLE, "center")
        for column in layout.columns:
            self._canvas.draw_text(
                [column.heading], column.right, layout.heading_y, SMALL_STYLE, "right"
            )
            for entry, cell in zip(self._diagram.terminal_nodes, column.cells, strict=True):
                top = layout.branches[entry].y - MUTED_STYLE.line_height / 2
                self._canvas.draw_text([cell], column.right, top, MUTED_STYLE, "right")

    def _compute_value_x(self, value: float) -> float:
        layout = self._layout
        return layout.axis_x + layout.axis_width * layout.scale.to_fraction(value)

    def _draw_grid_line(self, start: _Point, end: _Point) -> None:
        self._canvas.draw_path(Path([start, end]), GRID_COLOR, thickness=0.8, zorder=_GRID_ZORDER)
