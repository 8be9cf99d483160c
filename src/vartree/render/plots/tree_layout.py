"""The position of every element of a tree plot, in points from the top left corner.

The tree runs from left to right, like its text, and ends in a table with one row per leaf:

                 label                  mean   mean ± SD   SD  rows
     label     ╭───────────────────────[mean]  ──●──        …     …
    ────[mean]─┤ label
     rows      ╰───────────────────────[mean]     ───●───   …     …

Elements cannot overlap: each subtree has its own horizontal band, and within that band a node's
label and box are to the left of all its descendants.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from vartree.render.plots.axis_scale import build_axis_scale
from vartree.render.plots.canvas import MARGIN
from vartree.render.plots.tree_diagram import TreeDiagram
from vartree.render.plots.typography import (
    BODY_STYLE,
    BOLD_STYLE,
    MUTED_STYLE,
    SMALL_STYLE,
    TITLE_STYLE,
    measure_text_width,
    wrap_text,
)
from vartree.render.text.display_tree import DisplayNode

BOX_HEIGHT = 22.0
CONNECTOR_WIDTH = 28.0
PADDING = 6.0
CLEARANCE = 2.0

_GUTTER = 16.0
# The wrapping widths that are tried, in order of preference.
_LABEL_WIDTHS = (320.0, 210.0, 150.0, 110.0)
_MAX_CAPTION_WIDTH = 190.0
_MIN_THICKNESS = 1.2
_MAX_THICKNESS = 15.0
_MIN_AXIS_WIDTH = 160.0
_MIN_BAND_SPACING = 6.0
_MAX_BAND_SPACING = 50.0
_SLIDE_WIDTH = 960.0
_SLIDE_ASPECT_RATIO = 16 / 9


@dataclass
class BranchGeometry:
    """A horizontal line at `y`, from `start_x` to the node's box at `box_x`."""

    label_lines: list[str]
    thickness: float
    caption_lines: list[str]
    """Empty for a terminal node."""
    start_x: float = MARGIN
    box_x: float = 0.0
    y: float = 0.0

    @property
    def label_height(self) -> float:
        """The distance from the branch's center line to the top of its label."""
        return self.thickness / 2 + CLEARANCE + len(self.label_lines) * BODY_STYLE.line_height

    @property
    def caption_height(self) -> float:
        """The distance from the center line to the bottom of a split's caption."""
        return self.thickness / 2 + CLEARANCE + len(self.caption_lines) * SMALL_STYLE.line_height


class LeafTableColumn(NamedTuple):
    right: float
    heading: str
    cells: list[str]


class TreeLayout:
    """The layout of `diagram` with conditions wrapped at `label_width`."""

    def __init__(self, diagram: TreeDiagram, label_width: float) -> None:
        self.diagram = diagram
        self.branches = {entry: self._make_branch(entry, label_width) for entry in diagram.nodes}
        self.box_width = self._compute_box_width()
        self.leaf_x = self._position_horizontally()
        self.table_x = self.leaf_x + self.box_width + _GUTTER
        self.width = self._lay_out_table()

        text_width = self.width - 2 * MARGIN
        self.heading_y = self._lay_out_header(text_width)
        self.top = self.heading_y + SMALL_STYLE.line_height + PADDING
        self.note_lines = [
            line
            for note in diagram.get_notes()
            for line in wrap_text(note, SMALL_STYLE, text_width)
        ]
        footer_height = SMALL_STYLE.line_height * (len(self.note_lines) + 1) + 2 * PADDING + MARGIN
        self.bottom = self._position_vertically(self._choose_spacing(footer_height)) + PADDING
        self.notes_y = self.bottom + SMALL_STYLE.line_height + 2 * PADDING
        self.height = self.bottom + footer_height

    def _make_branch(self, entry: DisplayNode, label_width: float) -> BranchGeometry:
        diagram = self.diagram
        weight_fraction = entry.weight / diagram.nodes[0].weight
        captions = diagram.format_captions(entry) if entry.children else []
        return BranchGeometry(
            label_lines=wrap_text(diagram.format_branch(entry), BODY_STYLE, label_width),
            thickness=_MIN_THICKNESS + (_MAX_THICKNESS - _MIN_THICKNESS) * weight_fraction,
            caption_lines=[
                line
                for caption in captions
                for line in wrap_text(caption, SMALL_STYLE, _MAX_CAPTION_WIDTH)
            ],
        )

    def _compute_box_width(self) -> float:
        labels = self.diagram.value_labels.values()
        label_width = max(measure_text_width(label, BOLD_STYLE) for label in labels)
        heading_width = measure_text_width(self.diagram.metric_display.value_name, SMALL_STYLE)
        return max(label_width + 2 * PADDING, heading_width)

    def _position_horizontally(self) -> float:
        """Set `start_x` and `box_x` of every branch, and return the leaves' common `box_x`."""
        diagram = self.diagram
        for entry in diagram.nodes:
            branch = self.branches[entry]
            text_widths = [measure_text_width(line, BODY_STYLE) for line in branch.label_lines]
            text_widths += [measure_text_width(line, SMALL_STYLE) for line in branch.caption_lines]
            branch.box_x = branch.start_x + max(text_widths) + PADDING
            for child in entry.children:
                self.branches[child].start_x = branch.box_x + self.box_width + CONNECTOR_WIDTH

        leaf_x = max(self.branches[entry].box_x for entry in diagram.terminal_nodes)
        for entry in diagram.terminal_nodes:
            branch = self.branches[entry]
            branch.box_x = leaf_x
            # A shallow leaf has a long branch, so its label needs fewer lines.
            label_width = leaf_x - branch.start_x - PADDING / 2
            branch.label_lines = wrap_text(diagram.format_branch(entry), BODY_STYLE, label_width)
        return leaf_x

    def _lay_out_table(self) -> float:
        """Lay out everything to the right of the leaves' boxes, and return the plot's width."""
        right = self._lay_out_value_axis()
        self.columns: list[LeafTableColumn] = []
        for heading, cells in self.diagram.format_leaf_columns().items():
            cell_width = max(measure_text_width(cell, BODY_STYLE) for cell in cells)
            right += _GUTTER + max(measure_text_width(heading, SMALL_STYLE), cell_width)
            self.columns.append(LeafTableColumn(right, heading, cells))
        return right + MARGIN

    def _lay_out_value_axis(self) -> float:
        """Lay out the axis of the leaves' error bars, and return its right edge."""
        error_bars = [(entry.value, entry.dispersion) for entry in self.diagram.terminal_nodes]
        self.scale = build_axis_scale(error_bars)
        self.ticks = self.scale.compute_ticks()
        label_width = max(measure_text_width(label, SMALL_STYLE) for _, label in self.ticks)
        fractions = [self.scale.to_fraction(value) for value, _ in self.ticks]
        tick_spacing = min((right - left for left, right in pairwise(fractions)), default=1.0)
        self.axis_x = self.table_x + max(label_width / 2 - _GUTTER, 0)
        self.axis_width = max(_MIN_AXIS_WIDTH, (label_width + PADDING) / tick_spacing)
        return self.axis_x + self.axis_width

    def _lay_out_header(self, text_width: float) -> float:
        """Lay out the title and the subtitle, and return the y at which they end."""
        diagram = self.diagram
        self.title_lines = wrap_text(diagram.title, TITLE_STYLE, text_width)
        self.subtitle_y = MARGIN + len(self.title_lines) * TITLE_STYLE.line_height
        self.subtitle_lines = wrap_text(diagram.format_subtitle(), MUTED_STYLE, text_width)
        subtitle_height = len(self.subtitle_lines) * MUTED_STYLE.line_height
        return self.subtitle_y + subtitle_height + PADDING

    def _choose_spacing(self, footer_height: float) -> float:
        """Return the spacing between bands that brings the plot closest to a slide's shape."""
        slide_height = self.width / _SLIDE_ASPECT_RATIO
        free_height = slide_height - self._position_vertically(spacing=0.0) - footer_height
        spacing = free_height / len(self.diagram.terminal_nodes)
        return min(max(spacing, _MIN_BAND_SPACING), _MAX_BAND_SPACING)

    def _position_vertically(self, spacing: float) -> float:
        """Set `y` of every branch, with bands `spacing` apart, and return the last one's bottom."""
        # All three are distances from a center line: the node's own, or for offsets its parent's.
        extent_above: dict[DisplayNode, float] = {}
        extent_below: dict[DisplayNode, float] = {}
        offsets: dict[DisplayNode, float] = {}
        for entry in reversed(self.diagram.nodes):
            branch = self.branches[entry]
            extent_below[entry] = BOX_HEIGHT / 2
            extent_above[entry] = max(branch.label_height, extent_below[entry])
            if not entry.children:
                continue
            child_ys = [0.0]
            for upper, lower in pairwise(entry.children):
                child_ys.append(child_ys[-1] + extent_below[upper] + spacing + extent_above[lower])
            center = child_ys[-1] / 2
            offsets.update(zip(entry.children, (y - center for y in child_ys), strict=True))
            first_child, last_child = entry.children[0], entry.children[-1]
            extent_above[entry] = max(extent_above[entry], center + extent_above[first_child])
            extent_below[entry] = max(branch.caption_height, center + extent_below[last_child])

        root = self.diagram.nodes[0]
        self.branches[root].y = self.top + extent_above[root]
        for entry in self.diagram.nodes:
            for child in entry.children:
                self.branches[child].y = self.branches[entry].y + offsets[child]
        return self.branches[root].y + extent_below[root]


def compute_tree_layout(diagram: TreeDiagram) -> TreeLayout:
    """Return the layout that must shrink least to fit a slide. Ties go to the least wrapped."""
    layouts = (TreeLayout(diagram, label_width) for label_width in _LABEL_WIDTHS)
    return min(layouts, key=_compute_slide_width)


def _compute_slide_width(layout: TreeLayout) -> float:
    """Return the width of the smallest slide, of at least standard size, that contains `layout`."""
    return max(layout.width, layout.height * _SLIDE_ASPECT_RATIO, _SLIDE_WIDTH)
