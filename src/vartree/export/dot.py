"""Export of a whole tree to Graphviz's DOT language."""

import textwrap
from collections.abc import Iterable

from vartree.model.conditions import Condition, get_node_conditions
from vartree.model.model import Model
from vartree.model.tree import Tree
from vartree.render.plots import palette
from vartree.render.text import formatting
from vartree.render.text.edit_notes import get_edit_mark
from vartree.render.text.effect_formulas import format_node_formulas, get_formula_notes
from vartree.render.text.metric_display import MetricDisplay

_EDGE_LINE_LENGTH = 36
_WIDE_LINE_LENGTH = 72  # for the caption and formulas
_PATH_NOTE = "A prediction combines the effects on the path from the root to the leaf."
_MAX_EXTRA_PEN_WIDTH = 9
_CENTERED_LINE_END = "\\n"
_LEFT_ALIGNED_LINE_END = "\\l"
# Graphviz interprets backslash codes such as \N, and entities such as &lt;, even in quoted text.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
_DEFAULT_ATTRIBUTES = (
    '  graph [rankdir=LR, ordering=out, fontname="Helvetica", labelloc=t];',
    '  node [shape=box, style="filled,rounded", fontname="Helvetica", color="#566070"];',
    '  edge [arrowhead=none, fontname="Helvetica", color="#c3cad4"];',
)


def to_dot(model: Model) -> str:
    """Return DOT source with every node, named by its ID, and every condition unabridged."""
    conditions = get_node_conditions(model)
    caption = _write_caption(model, conditions)
    lines = ["digraph tree {", *_DEFAULT_ATTRIBUTES, f"  label={caption};"]
    formulas = format_node_formulas(model)
    color_scale = palette.build_color_scale(model)
    for node, summary in enumerate(_format_node_summaries(model)):
        fill_color = color_scale.get_color(float(model.tree.value[node]))
        lines.append(_write_node(model, node, formulas.get(node, []), summary, fill_color))
        if condition := conditions[node]:
            lines.append(_write_edge(model.tree, node, condition))
    return "\n".join([*lines, "}", ""])


def _write_caption(model: Model, conditions: list[Condition | None]) -> str:
    tree = model.tree
    leaf_count = formatting.format_count(len(tree.leaves), "leaf", "leaves")
    paragraphs = [
        f"Tree for {formatting.quote_name(model.target_description)}: {leaf_count}",
        *formatting.get_condition_notes(tree, conditions),
    ]
    if tree.is_linear:
        paragraphs += [_PATH_NOTE, *get_formula_notes(model)]
    return _quote_label(_wrap_lines(paragraphs, _WIDE_LINE_LENGTH))


def _write_node(
    model: Model, node: int, formula_parts: list[str], summary: list[str], fill_color: str
) -> str:
    if formula_parts:
        formula_lines = _wrap_lines(formula_parts, _WIDE_LINE_LENGTH)
        label = _quote_label([*formula_lines, *summary, ""], _LEFT_ALIGNED_LINE_END)
    else:
        label = _quote_label(summary)
    font_color = palette.choose_text_color(fill_color)
    attributes = f'label={label}, fillcolor="{fill_color}", fontcolor="{font_color}"'
    if not model.tree.child_count[node]:
        attributes += ", style=filled"  # leaves have square corners
    return f"  {node} [{attributes}];"


def _write_edge(tree: Tree, child: int, condition: Condition) -> str:
    label = _quote_label(_wrap_lines([formatting.format_condition(condition)], _EDGE_LINE_LENGTH))
    pen_width = 1 + _MAX_EXTRA_PEN_WIDTH * (tree.weight[child] / tree.weight[0])
    return f"  {tree.parent[child]} -> {child} [label={label}, penwidth={pen_width:.2f}];"


def _format_node_summaries(model: Model) -> list[list[str]]:
    """Return the lines for each node: its value and dispersion, its size, and any edit mark."""
    tree = model.tree
    display = MetricDisplay(model)
    resolution = formatting.compute_target_resolution(tree)
    values = formatting.format_numbers(tree.value, resolution)
    dispersions = [
        f"{display.dispersion_name} {dispersion}"
        for dispersion in formatting.format_numbers(tree.dispersion, resolution)
    ]
    if tree.is_linear:
        error_resolution = formatting.compute_error_resolution(tree)
        errors = formatting.format_numbers(tree.node_error[tree.leaves], error_resolution)
        for leaf, error in zip(tree.leaves.tolist(), errors, strict=True):
            dispersions[leaf] = f"RMSE {error}"

    summaries = []
    for node, size in enumerate(_format_node_sizes(tree, display)):
        lines = [
            f"{display.value_name} {values[node]}, {dispersions[node]}",
            f"node {node}: {size}",
        ]
        if edit_mark := get_edit_mark(tree, node):
            lines.append(edit_mark)
        summaries.append(lines)
    return summaries


def _format_node_sizes(tree: Tree, display: MetricDisplay) -> list[str]:
    sizes = [formatting.format_count(count, "row", "rows") for count in tree.row_count.tolist()]
    if not formatting.is_weighted(tree):
        return sizes
    return [
        f"{size}, {display.weight_name} {formatting.format_weight(weight)}"
        for size, weight in zip(sizes, tree.weight.tolist(), strict=True)
    ]


def _wrap_lines(lines: Iterable[str], max_length: int) -> list[str]:
    wrapped = []
    for line in lines:
        if len(line) <= max_length:
            wrapped.append(line)
        else:
            wrapped += textwrap.wrap(line, max_length, break_on_hyphens=False)
    return wrapped


def _quote_label(lines: list[str], line_end: str = _CENTERED_LINE_END) -> str:
    # The lines are concatenated with +, because Graphviz limits the length of one quoted string.
    return '"' + f'{line_end}" + "'.join(line.translate(_ESCAPES) for line in lines) + '"'
