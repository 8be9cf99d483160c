"""The content of a tree plot: the displayed nodes and all text, without positions."""

import dataclasses

from msgspec import structs

from vartree.inspection.split_effects import find_differing_features
from vartree.model.conditions import CategoryCondition, Condition
from vartree.model.model import Model
from vartree.render.plots.palette import build_color_scale
from vartree.render.text import formatting
from vartree.render.text.accuracy_summary import describe_accuracy
from vartree.render.text.display_tree import (
    DisplayNode,
    compute_display_resolution,
    select_display_nodes,
)
from vartree.render.text.edit_notes import get_edit_mark
from vartree.render.text.metric_display import MetricDisplay

MAX_DIAGRAM_DEPTH = 16
_EFFECTS_NOTES = (
    "A prediction combines a base with each column's effect; the plot of effects shows them.",
    "A split lists the effects that differ between its branches.",
    "A leaf's RMSE is the error of the predictions for its training rows.",
)
_MAX_NAME_LENGTH = 120
_ELLIPSIS = "…"


class TreeDiagram:
    """The top of a tree, collapsed to at most `max_leaves` terminal nodes."""

    def __init__(self, model: Model, max_leaves: int, title: str | None = None) -> None:
        tree = model.tree
        self._model = model
        self._is_weighted = formatting.is_weighted(tree)
        self.is_linear = tree.is_linear
        self.metric_display = MetricDisplay(model)
        self.color_scale = build_color_scale(model)
        self.title = _truncate_text(title or formatting.quote_name(model.target_description))

        self.nodes = select_display_nodes(model, max_leaves, MAX_DIAGRAM_DEPTH)
        self.terminal_nodes = [entry for entry in self.nodes if not entry.children]
        self._resolution = compute_display_resolution(tree, self.nodes)
        labels = formatting.format_numbers([entry.value for entry in self.nodes], self._resolution)
        self.value_labels = dict(zip(self.nodes, labels, strict=True))

        self._differing_features = find_differing_features(model) if self.is_linear else {}

    def format_subtitle(self) -> str:
        tree = self._model.tree
        size = formatting.format_count(len(tree.leaves), "leaf", "leaves")
        if self.is_linear:
            size += f" and {formatting.format_count(tree.term_count, 'term', 'terms')}"
        rows = formatting.format_count(self.nodes[0].row_count, "row", "rows")
        return f"Regression tree with {size}, grown on {rows}. {describe_accuracy(self._model)}"

    def format_branch(self, entry: DisplayNode) -> str:
        if entry.condition is None:
            return formatting.ALL_ROWS
        return _format_short_condition(entry.condition)

    def format_captions(self, entry: DisplayNode) -> list[str]:
        """Return the paragraphs below the branch of a split."""
        assert entry.node is not None
        rows = formatting.format_count(entry.row_count, "row", "rows")
        edit_mark = get_edit_mark(self._model.tree, entry.node)
        captions = [f"{rows}, {edit_mark}" if edit_mark else rows]
        if indices := self._differing_features.get(entry.node):
            names = [
                _truncate_text(formatting.format_feature_name(self._model.features[index]))
                for index in indices
            ]
            if len(names) > formatting.SHORT_LIST_LENGTH + 1:
                omitted_count = len(names) - formatting.SHORT_LIST_LENGTH
                names[formatting.SHORT_LIST_LENGTH :] = [f"{_ELLIPSIS} {omitted_count:,} more"]
            captions.append(f"effects differ: {', '.join(names)}")
        return captions

    def format_leaf_columns(self) -> dict[str, list[str]]:
        """Return the columns of the leaf table by heading, with one cell per terminal node."""
        entries = self.terminal_nodes
        display = self.metric_display
        if self.is_linear:
            columns = {"RMSE": self._format_leaf_errors()}
        else:
            dispersions = [entry.dispersion for entry in entries]
            columns = {
                display.dispersion_name: formatting.format_numbers(dispersions, self._resolution)
            }
        columns["rows"] = [f"{entry.row_count:,}" for entry in entries]
        if self._is_weighted:
            weights = [formatting.format_weight(entry.weight) for entry in entries]
            columns[display.weight_name] = weights
        columns["node"] = ["" if entry.node is None else str(entry.node) for entry in entries]
        if any(entry.is_collapsed for entry in entries):
            columns["folded"] = [
                f"{entry.leaf_count:,} leaves" if entry.is_collapsed else "" for entry in entries
            ]
        return columns

    def get_notes(self) -> list[str]:
        tree = self._model.tree
        display = self.metric_display
        if self.is_linear:
            box_meaning = "A box holds the mean of its rows"
        else:
            box_meaning = f"A leaf predicts {display.prediction_phrase}"
        width_meaning = display.weight_name if self._is_weighted else "rows"
        notes = [f"{box_meaning}. Darker is higher; a wider branch has more {width_meaning}."]
        if self.is_linear:
            notes += _EFFECTS_NOTES
        notes += formatting.get_condition_notes(tree, (entry.condition for entry in self.nodes))
        if self._has_truncated_text():
            notes.append(f"{_ELLIPSIS} shortened here; the tree's text form has it in full")
        if collapsed_count := sum(entry.leaf_count for entry in self.nodes if entry.is_collapsed):
            notes.append(
                f"{collapsed_count:,} of the {len(tree.leaves):,} leaves are collapsed into the "
                f"dashed boxes, which show the {display.center_name} of their rows and not a "
                "prediction."
            )
        return notes

    def _has_truncated_text(self) -> bool:
        return any(
            _format_short_condition(entry.condition) != formatting.format_condition(entry.condition)
            for entry in self.nodes
            if entry.condition
        )

    def _format_leaf_errors(self) -> list[str]:
        """Return the RMSE of each terminal node, or "" for one that is not a leaf of the tree."""
        tree = self._model.tree
        errors = [
            None if entry.node is None or entry.is_collapsed else float(tree.node_error[entry.node])
            for entry in self.terminal_nodes
        ]
        return formatting.format_optional_numbers(errors, formatting.compute_error_resolution(tree))


def _truncate_text(text: str) -> str:
    """Keep both ends of `text`, because long names often differ at only one of them."""
    if len(text) <= _MAX_NAME_LENGTH:
        return text
    half_length = _MAX_NAME_LENGTH // 2
    return text[:half_length] + _ELLIPSIS + text[-half_length:]


def _format_short_condition(condition: Condition) -> str:
    """Truncate names and categories before formatting, so that "or missing" is never cut off."""
    column = structs.replace(
        condition.column,
        name=_truncate_text(condition.column.name),
        source=condition.column.source and _truncate_text(condition.column.source),
    )
    if isinstance(condition, CategoryCondition) and any(
        len(category) > _MAX_NAME_LENGTH for category in condition.known_categories
    ):
        column = structs.replace(column, categories=tuple(map(_truncate_text, column.categories)))
        condition = dataclasses.replace(
            condition,
            categories=tuple(map(_truncate_text, condition.categories)),
            known_categories=frozenset(map(_truncate_text, condition.known_categories)),
        )
    condition = dataclasses.replace(condition, column=column)
    return formatting.format_condition(condition, max_categories=formatting.SHORT_LIST_LENGTH)
