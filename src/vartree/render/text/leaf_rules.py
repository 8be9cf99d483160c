"""The decision rule of each leaf, as sentences or as a table."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vartree.inspection.leaf_statistics import compute_leaf_statistics
from vartree.model.conditions import CategoryCondition, Condition, iter_path_conditions
from vartree.model.model import Model
from vartree.render.text import effect_notes, formatting
from vartree.render.text.effect_formulas import format_leaf_formulas, get_formula_notes
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.result_table import (
    ColumnFormatter,
    ResultTable,
    make_column_formatter,
    transpose_columns,
)
from vartree.render.text.wrapping import TERMINAL_WIDTH, wrap_parts, wrap_sentences

_RULE_INDENT = " " * 4
_CONTINUATION_INDENT = " " * 10
_ENTRY_BREAK = re.compile("(?<=;) ")


class RuleList(list[str]):
    """A list of rules that prints one per line, followed by `note`."""

    note = ""

    def __repr__(self) -> str:
        return "\n".join([*self, "", self.note] if self.note else self)


def format_rule_conditions(
    model: Model, nodes: Iterable[int], shortened: bool = False
) -> dict[int, str]:
    """Return the conditions on the path to each of `nodes`, with the nodes in preorder.

    If `shortened` is set, long lists of categories are truncated.
    """
    max_categories = formatting.SHORT_LIST_LENGTH if shortened else None
    columns_with_missing = _find_columns_with_missing(model)

    def format_marked(condition: Condition, joined: bool = False) -> str:
        if _matches_unlisted_training_values(condition, columns_with_missing):
            condition = replace(condition, is_explicit_default=True)
        return formatting.format_condition(condition, joined=joined, max_categories=max_categories)

    # Adjacent leaves share most of their conditions, so each column's latest text is cached.
    cache: dict[str, tuple[Condition, str]] = {}

    def format_conjunct(condition: Condition) -> str:
        name = condition.column.name
        if name not in cache or cache[name][0] is not condition:
            cache[name] = condition, format_marked(condition, joined=True)
        return cache[name][1]

    rules = {}
    for node, conditions in iter_path_conditions(model, nodes):
        format_part = format_conjunct if len(conditions) > 1 else format_marked
        rules[node] = " and ".join(map(format_part, conditions)) or formatting.ALL_ROWS
    return rules


def format_rule_footnote(rules: Iterable[str]) -> str:
    """Explain how `rules` route unseen values, or return "" if they have no conditions."""
    conditions = [
        condition
        for rule in rules
        if rule != formatting.ALL_ROWS
        for condition in rule.split(" and ")
    ]
    if not conditions:
        return ""
    footnote = "Missing values and categories unseen at a split follow most of its training rows."
    if any(condition.endswith(f" {formatting.UNSEEN_MARK}") for condition in conditions):
        footnote += f"\n{formatting.UNSEEN_NOTE}."
    return footnote


def build_leaf_table(model: Model) -> ResultTable:
    """Return each leaf's rule and training statistics. "share" is its fraction of the weight."""
    tree = model.tree
    loss_key = MetricDisplay(model).objective.loss_key
    rules = format_rule_conditions(model, tree.leaves.tolist())
    leaves = list(rules)
    statistics = compute_leaf_statistics(tree, leaves)
    columns: dict[str, list[Any]] = {
        "node": leaves,
        "rule": list(rules.values()),
        "rows": statistics.row_counts.tolist(),
        "weight": statistics.weights.tolist(),
        "share": statistics.weight_fractions.tolist(),
        "mean": statistics.means.tolist(),
        "sd": statistics.sds.tolist(),
    }
    if not formatting.is_weighted(tree):
        del columns["weight"]
    if len(tree.value_override):
        columns["value"] = statistics.values.tolist()
    if len(tree.loss):
        columns[loss_key] = statistics.dispersions.tolist()
    if tree.is_linear:
        formulas = format_leaf_formulas(model)
        columns["rmse"] = statistics.errors.tolist()
        columns["formula"] = [" ".join(formulas[leaf]) for leaf in leaves]
        columns["limits"] = [effect_notes.format_clip_bounds(model, leaf) for leaf in leaves]

    target_resolution = formatting.compute_target_resolution(tree)
    error_resolution = formatting.compute_error_resolution(tree)
    format_targets = partial(formatting.format_numbers, resolution=target_resolution)
    formatters: dict[str, ColumnFormatter] = {
        "rows": make_column_formatter("{:,}".format),
        "weight": make_column_formatter(formatting.format_weight),
        "share": make_column_formatter(formatting.format_fraction),
        **dict.fromkeys(("mean", "sd", "value", loss_key), format_targets),
        "rmse": partial(formatting.format_numbers, resolution=error_resolution),
    }
    return ResultTable(
        transpose_columns(columns),
        formatters,
        note=_format_notes(model, rules.values()),
        detail_keys=("formula",) if tree.is_linear else (),
        hidden_keys=("limits",),  # the note lists the clip bounds
    )


def format_rules(model: Model) -> RuleList:
    """Return one sentence per leaf, in the order in which the tree is printed."""
    tree = model.tree
    display = MetricDisplay(model)
    rules = format_rule_conditions(model, tree.leaves.tolist())
    statistics = compute_leaf_statistics(tree, list(rules))
    resolution = formatting.compute_target_resolution(tree)
    value_texts = formatting.format_numbers(statistics.values, resolution)
    if tree.is_linear:
        error_name = "RMSE"
        error_resolution = formatting.compute_error_resolution(tree)
        error_texts = formatting.format_numbers(statistics.errors, error_resolution)
    else:
        error_name = display.dispersion_name
        error_texts = formatting.format_numbers(statistics.dispersions, resolution)
    target = formatting.quote_name(model.target_description)
    fraction_suffix = f" of the {display.weight_name}" if formatting.is_weighted(tree) else ""

    formulas = format_leaf_formulas(model) if tree.is_linear else {}
    sentences = RuleList()
    for index, (leaf, rule) in enumerate(rules.items()):
        premise = f"if {rule} then" if leaf else f"for {formatting.ALL_ROWS}"
        rows = formatting.format_count(int(statistics.row_counts[index]), "row", "rows")
        percentage = formatting.format_fraction(float(statistics.weight_fractions[index]))
        summary = f"({rows}, {percentage}{fraction_suffix}, {error_name} {error_texts[index]})"
        if tree.is_linear:
            lines = [premise, *_wrap_formula(formulas[leaf]), _RULE_INDENT + summary]
            sentences.append("\n".join(lines))
        else:
            sentences.append(f"{premise} {target} = {value_texts[index]}  {summary}")
    sentences.note = _format_notes(model, rules.values())
    return sentences


def _wrap_formula(parts: list[str]) -> list[str]:
    """Indent the equation, and start each effect on a new line."""
    lines = [_RULE_INDENT + parts[0]]
    for part in parts[1:]:
        entries = _ENTRY_BREAK.split(f"{_RULE_INDENT}  {part}")
        for line in wrap_parts(entries, TERMINAL_WIDTH, _CONTINUATION_INDENT):
            lines += wrap_sentences(line, _CONTINUATION_INDENT)  # for a long list of categories
    return lines


def _find_columns_with_missing(model: Model) -> set[str]:
    """Return the names of the input columns that had missing values in training."""
    tree = model.tree
    names = {entry.column for entry in model.feature_ranges if entry.missing_fraction}
    split_features = np.unique(tree.column[tree.training_missing_branch >= 0]).tolist()
    return names.union(model.columns[model.source_indices[index]].name for index in split_features)


def _matches_unlisted_training_values(condition: Condition, columns_with_missing: set[str]) -> bool:
    """Return whether `condition` matches training values that its text does not list.

    Those are missing values or categories that occurred in training, but not at this split.
    """
    column = condition.column
    matches_missing_by_default = condition.includes_missing and not condition.missing_in_training
    if matches_missing_by_default and (column.source or column.name) in columns_with_missing:
        return True
    if not isinstance(condition, CategoryCondition) or not condition.includes_unseen:
        return False
    training_category_count = len(column.categories) + len(column.unlisted_checksums)
    has_other_categories = len(condition.known_categories) < training_category_count
    return has_other_categories and not formatting.is_listed_by_complement(condition)


def _format_notes(model: Model, rules: Iterable[str]) -> str:
    notes = [line for note in get_formula_notes(model) for line in wrap_sentences(note)]
    if footnote := format_rule_footnote(rules):
        notes.append(footnote)
    return "\n".join(notes)
