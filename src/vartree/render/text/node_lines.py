"""The displayed nodes of a tree as plain text, one node per line."""

from vartree.data.arrays import FloatArray
from vartree.model.conditions import CategoryCondition, Condition
from vartree.model.effects import Effect
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.display_tree import DisplayNode, compute_display_resolution
from vartree.render.text.edit_notes import get_edit_mark
from vartree.render.text.effect_formulas import group_effects_by_node
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.wrapping import (
    TERMINAL_WIDTH,
    get_display_width,
    wrap_parts,
    wrap_sentences,
)

# With unlimited indentation, the text of a deep tree would be quadratic in its node count.
MAX_INDENT_DEPTH = 20

LEAF_SYMBOL = "●"
COLLAPSED_SYMBOL = "○"
_SPLIT_SYMBOL = "┬"


def format_node_lines(
    model: Model, display_nodes: list[DisplayNode], brief: bool
) -> tuple[list[str], list[str]]:
    """Return the lines of the tree, and footnotes with the full text of shortened conditions.

    The statistics precede the conditions, so they stay aligned however long a condition is. If
    `brief` is set, each node has exactly one line, and there are no footnotes.
    """
    heading, *statistic_lines = _format_statistic_lines(model, display_nodes)
    connectors = _format_connectors(display_nodes)
    effects_by_node = {} if brief else group_effects_by_node(model)
    lines = [heading]
    footnotes = []
    for entry, statistics in zip(display_nodes, statistic_lines, strict=True):
        connector, child_indent = connectors[entry]
        prefix = f"{statistics}  {connector} "
        suffix = _format_annotations(model, entry)

        text = formatting.ALL_ROWS
        if entry.condition:
            full_text = formatting.format_condition(entry.condition)
            max_width = TERMINAL_WIDTH - len(prefix + suffix)
            text = _shorten_condition(entry.condition, full_text, max_width)
            if text != full_text and not brief:
                footnotes += wrap_sentences(f"node {entry.node}: {full_text}", indent="  ")
        lines.append(prefix + text + suffix)

        if entry.node and entry.node in effects_by_node:  # the root's hold in every leaf
            vertical_line = "│" if entry.children else " "
            indent = f"{' ' * len(heading)}  {child_indent}{vertical_line}   "
            lines += _format_effect_names(model, effects_by_node[entry.node], indent)
    return lines, footnotes


def _format_effect_names(model: Model, effects: list[Effect], indent: str) -> list[str]:
    """Name the columns that have a table of their own for a node's leaves."""
    names = [formatting.format_feature_name(model.features[effect.column]) for effect in effects]
    parts = [f"{indent}own effects:", *(f"{name}," for name in names[:-1]), names[-1]]
    return wrap_parts(parts, TERMINAL_WIDTH, f"{indent}  ")


def _format_annotations(model: Model, entry: DisplayNode) -> str:
    annotations = []
    if entry.node is not None and (edit_mark := get_edit_mark(model.tree, entry.node)):
        annotations.append(edit_mark)
    if entry.is_collapsed:
        annotations.append(f"{entry.leaf_count:,} leaves")
    return "".join(f"  ({annotation})" for annotation in annotations)


def _shorten_condition(condition: Condition, full_text: str, max_width: int) -> str:
    """List fewer categories of `condition` until its text fits `max_width`, if possible."""
    text = full_text
    if isinstance(condition, CategoryCondition):
        for max_categories in range(formatting.SHORT_LIST_LENGTH, -1, -1):
            if get_display_width(text) <= max_width:
                break
            text = formatting.format_condition(condition, max_categories=max_categories)
    return text


def _format_statistic_lines(model: Model, display_nodes: list[DisplayNode]) -> list[str]:
    """Return a heading line and one line per node, in right-aligned columns."""
    tree = model.tree
    display = MetricDisplay(model)
    resolution = compute_display_resolution(tree, display_nodes)

    def format_node_values(values: FloatArray, resolution: float) -> list[str]:
        selected = [
            None if entry.node is None else float(values[entry.node]) for entry in display_nodes
        ]
        return formatting.format_optional_numbers(selected, resolution)

    columns = [
        ["node", *("" if entry.node is None else str(entry.node) for entry in display_nodes)],
        ["rows", *(f"{entry.row_count:,}" for entry in display_nodes)],
    ]
    if formatting.is_weighted(tree):
        weight_texts = [formatting.format_weight(entry.weight) for entry in display_nodes]
        columns.append([display.weight_name, *weight_texts])
    value_texts = formatting.format_numbers([entry.value for entry in display_nodes], resolution)
    columns.append([display.value_name, *value_texts])
    if display.is_constrained and not display.objective.is_quantile:
        columns.append([display.center_name, *format_node_values(tree.mean, resolution)])
    dispersions = [entry.dispersion for entry in display_nodes]
    dispersion_texts = formatting.format_numbers(dispersions, resolution, as_years=False)
    columns.append([display.dispersion_name, *dispersion_texts])
    if tree.is_linear:
        error_resolution = formatting.compute_error_resolution(tree)
        columns.append(["RMSE", *format_node_values(tree.node_error, error_resolution)])

    template = "  ".join(f"{{:>{max(map(len, column))}}}" for column in columns)
    return list(map(template.format, *columns, strict=True))


def _format_connectors(display_nodes: list[DisplayNode]) -> dict[DisplayNode, tuple[str, str]]:
    """Return each node's box-drawing connector, and the indentation of the lines below it."""
    root = display_nodes[0]
    connectors = {root: ("┌" if root.children else _get_symbol(root), "")}
    for parent in display_nodes:
        _, indent = connectors[parent]
        for child in parent.children:
            symbol = _get_symbol(child)
            if child.depth > MAX_INDENT_DEPTH:
                location = f"[depth {child.depth}, under node {parent.node}]"
                connectors[child] = f"{indent}┊ {symbol} {location}", indent
            elif child is parent.children[-1]:
                connectors[child] = f"{indent}└─{symbol}", f"{indent}  "
            else:
                connectors[child] = f"{indent}├─{symbol}", f"{indent}│ "
    return connectors


def _get_symbol(entry: DisplayNode) -> str:
    if entry.children:
        return _SPLIT_SYMBOL
    return COLLAPSED_SYMBOL if entry.is_collapsed else LEAF_SYMBOL
