"""The result of `explain`: each row's rule and the contribution of each column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import overload

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.inspection.contributions import ContributionResult, find_unique_leaves, sum_by_column
from vartree.model.formulas import MAX_EXPONENT
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.alignment import align_columns
from vartree.render.text.effect_rows import format_effect
from vartree.render.text.leaf_rules import format_rule_conditions, format_rule_footnote

MAX_DISPLAYED_ROWS = 3
_EFFECT_DIGITS = 4  # for an effect that lies between the points of a curve
_MAX_STORED_DIGITS = 6


@dataclass(frozen=True)
class ExplainedRow:
    """One row of an `Explanation`."""

    prediction: float
    baseline: float
    contributions: dict[str, float]
    """The non-zero contributions by column name, in descending order of magnitude."""
    leaf: int
    rule: str
    effects: dict[str, float] | None
    """With linear leaves, the amount or factor of each column in `contributions`."""
    unclipped: float
    _model: Model = field(compare=False)
    _resolution: float = field(compare=False)
    _feature_amounts: FloatArray | None = field(compare=False)

    def __repr__(self) -> str:
        return _append_footnote(self._format_sum(), [self.rule])

    def _format_sum(self) -> str:
        contributions = self.contributions.values()
        amounts = [self.unclipped, self.baseline, *map(abs, contributions), self.prediction]
        unclipped, *amount_texts = formatting.format_numbers(amounts, self._resolution)
        signs = [" ", *("-" if value < 0 else "+" for value in contributions), "="]
        names = ["baseline", *map(self._format_name, self.contributions), "prediction"]
        is_clipped = self.unclipped != self.prediction
        if is_clipped:
            names[-1] += f", clipped from {unclipped}"
        width = max(map(len, amount_texts))
        columns = [
            [f"  {sign} {text:>{width}}" for sign, text in zip(signs, amount_texts, strict=True)]
        ]
        # In these cases the contributions differ from the numbers in the effect tables.
        if self.effects and (is_clipped or self._model.net_effects.link == "log"):
            effect_texts = [self._format_effect(effect) for effect in self.effects.values()]
            columns.append(["", *effect_texts, ""])
        columns.append(names)
        lines = align_columns(list(zip(*columns, strict=True)), [False] * len(columns))
        return "\n".join([f"leaf {self.leaf}: {self.rule}", *lines])

    def _format_name(self, name: str) -> str:
        """Quote `name`. A date is followed by the effects of its parts, which have own tables."""
        text = formatting.quote_name(name)
        model = self._model
        if self._feature_amounts is None:
            return text
        effects = _apply_inverse_link(model, self._feature_amounts)
        parts = {
            model.features[index].date_part: self._format_effect(float(effects[index]))
            for index in np.flatnonzero(self._feature_amounts).tolist()
            if model.columns[model.source_indices[index]].name == name
        }
        if not any(parts):
            return text
        details = ", ".join(f"{part or 'date'} {effect}" for part, effect in parts.items())
        return f"{text} ({details})"

    def _format_effect(self, effect: float) -> str:
        stored = float(f"{effect:.{_MAX_STORED_DIGITS}g}")
        if not math.isclose(effect, stored, rel_tol=1e-12):
            stored = float(f"{effect:.{_EFFECT_DIGITS}g}")
        return format_effect(self._model, stored)


@dataclass(frozen=True, eq=False)
class Explanation:
    """For every row, `baseline + contributions[row].sum()` equals `prediction[row]`."""

    _model: Model
    leaf: IntArray
    """The node number of each row's leaf, with shape (row_count,)."""
    prediction: FloatArray
    """Shape (row_count,)."""
    contributions: FloatArray
    """Shape (row_count, len(columns)). Shapley values, the change in value at each split on the
    row's path, or with linear leaves the `effects` in the target's units, after clipping."""
    baseline: float
    """The root's prediction, such as the mean of all training rows. For Shapley values it is the
    mean training prediction, and with linear leaves the base."""
    unclipped: FloatArray
    """`prediction` before the clip bounds of linear leaves apply."""
    _feature_amounts: FloatArray | None

    @cached_property
    def effects(self) -> FloatArray | None:
        """With linear leaves, each column's amount or factor, in the shape of `contributions`.

        They combine with `baseline` to give `unclipped`.
        """
        if self._feature_amounts is None:
            return None
        return _apply_inverse_link(self._model, sum_by_column(self._model, self._feature_amounts))

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self._model.columns]

    @cached_property
    def rule(self) -> Array:
        """Each row's rule, with shape (row_count,). The rows of one leaf share one string."""
        unique_leaves, inverse_indices = find_unique_leaves(self.leaf)
        leaves = unique_leaves.tolist()
        rules = format_rule_conditions(self._model, leaves)
        return np.array([rules[leaf] for leaf in leaves], object).take(inverse_indices)

    def __len__(self) -> int:
        return len(self.leaf)

    @overload
    def __getitem__(self, index: int) -> ExplainedRow: ...
    @overload
    def __getitem__(self, index: slice | list[int] | Array) -> Explanation: ...
    def __getitem__(self, index: int | slice | list[int] | Array) -> ExplainedRow | Explanation:
        if isinstance(index, int | np.integer):
            (row,) = self[[index]]
            return row
        return Explanation(
            self._model,
            leaf=self.leaf[index],
            prediction=self.prediction[index],
            contributions=self.contributions[index],
            baseline=self.baseline,
            unclipped=self.unclipped[index],
            _feature_amounts=_take_rows(self._feature_amounts, index),
        )

    def __iter__(self) -> Iterator[ExplainedRow]:
        names = self.columns
        tree = self._model.tree
        resolution = formatting.compute_target_resolution(tree)
        if tree.net_effects and tree.net_effects.link == "identity":
            resolution = min(resolution, tree.net_effects.precision or resolution)
        for row, amounts in enumerate(self.contributions):
            columns = sorted(np.flatnonzero(amounts), key=lambda column: -abs(amounts[column]))
            effects = None
            if self.effects is not None:
                effects = {names[column]: float(self.effects[row, column]) for column in columns}
            yield ExplainedRow(
                prediction=float(self.prediction[row]),
                baseline=self.baseline,
                contributions={names[column]: float(amounts[column]) for column in columns},
                leaf=int(self.leaf[row]),
                rule=self.rule[row],
                effects=effects,
                unclipped=float(self.unclipped[row]),
                _model=self._model,
                _resolution=resolution,
                _feature_amounts=_take_rows(self._feature_amounts, row),
            )

    def __repr__(self) -> str:
        displayed_rows = self[:MAX_DISPLAYED_ROWS]
        sections = [f"Explanation of {formatting.format_count(len(self), 'row', 'rows')}"]
        sections += [f"[{index}] {row._format_sum()}" for index, row in enumerate(displayed_rows)]
        if len(self) > MAX_DISPLAYED_ROWS:
            sections.append(f"… and {len(self) - MAX_DISPLAYED_ROWS:,} more")
        return _append_footnote("\n\n".join(sections), displayed_rows.rule.tolist())


def build_explanation(model: Model, result: ContributionResult) -> Explanation:
    return Explanation(
        model,
        leaf=result.leaves,
        prediction=result.predictions,
        contributions=result.contributions,
        baseline=result.baseline,
        unclipped=result.predictions if result.unclipped is None else result.unclipped,
        _feature_amounts=result.feature_amounts,
    )


def _take_rows(
    array: FloatArray | None, index: int | slice | list[int] | Array
) -> FloatArray | None:
    return None if array is None else array[index]


def _apply_inverse_link(model: Model, amounts: FloatArray) -> FloatArray:
    return np.exp(np.minimum(amounts, MAX_EXPONENT)) if model.net_effects.link == "log" else amounts


def _append_footnote(text: str, rules: list[str]) -> str:
    footnote = format_rule_footnote(rules)
    return f"{text}\n\n{footnote}" if footnote else text
