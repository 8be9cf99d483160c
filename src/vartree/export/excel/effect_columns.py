"""The Calculator's formulas for linear leaves, which look each effect up in the rate card."""

import math
from itertools import groupby, pairwise

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.export.excel.calculator_rows import CalculatorRows
from vartree.export.excel.calculator_sheet import (
    CalculatorColumn,
    CalculatorSheet,
    CalculatorUnavailableError,
)
from vartree.export.excel.cell_numbers import make_target_format
from vartree.export.excel.formula_syntax import format_literal, write_exceeds_test, write_if
from vartree.export.excel.input_columns import InputColumns
from vartree.export.excel.rate_card import EFFECT_COLUMN, CardTable, RateCard
from vartree.model.effect_terms import evaluate_effect
from vartree.model.model import Model

_MIN_RELATIVE_SPACING = 1e-13


class EffectColumns:
    def __init__(
        self, model: Model, sheet: CalculatorSheet, rows: CalculatorRows, inputs: InputColumns
    ) -> None:
        self._model, self._sheet, self._rows, self._inputs = model, sheet, rows, inputs
        self._net = model.net_effects
        self._is_log = self._net.link == "log"
        self._neutral_effect = format_literal(self._net.neutral_effect)

    def write_prediction(self, card: RateCard, leaf: str) -> str:
        """Add a column for each feature's effect, and return the formula that combines them."""
        operands = [card.base]
        for _, tables in groupby(card.tables, key=lambda item: item.table.effect.column):
            operands.append(self._add_feature_effect(list(tables), leaf))
        lowest, highest = card.lowest, card.highest
        if not self._model.tree.has_common_clip_bounds:
            lowest, highest = (_write_card_lookup(leaf, table) for table in (lowest, highest))
        return f"MIN(MAX({('*' if self._is_log else '+').join(operands)},{lowest}),{highest})"

    def _add_feature_effect(self, tables: list[CardTable], leaf: str) -> str:
        tree, sheet, name = self._model.tree, self._sheet, tables[0].table.column.name
        formulas = [self._write_effect(table) for table in tables]
        values = np.full(len(self._rows.leaves), self._net.neutral_effect)
        table_numbers = np.zeros(tree.node_count, np.int64)
        for number, table in enumerate(tables, 1):
            table_numbers[list(table.table.effect.leaves)] = number
            row_mask = table_numbers[self._rows.leaves] == number
            values[row_mask] = self._evaluate_table(table)[row_mask]
        formula = formulas[0]
        if len(tables[0].table.effect.leaves) < len(tree.leaves):
            steps = [
                sheet.add_step(f"{name} table {number}", table_formula)
                for number, table_formula in enumerate(formulas, 1)
            ]
            lookup = sheet.add_lookup(f"table by node {name}", table_numbers.tolist())
            position = f"INDEX({lookup},{leaf}+1)"
            table_effect = f"INDEX({steps[0]}:{steps[-1]},{position})"
            formula = write_if([(f"{position}=0", self._neutral_effect)], table_effect)
        header = f"{name} {'relativity' if self._is_log else 'effect'}"
        number_format = "0.0000" if self._is_log else make_target_format(tree)
        column = CalculatorColumn("summary", header, values.tolist(), formula, number_format)
        return sheet.add_column(column)

    def _evaluate_table(self, card_table: CardTable) -> FloatArray:
        effect, column = card_table.table.effect, card_table.table.column
        sums = evaluate_effect(self._net, effect, column, self._rows.get_values(effect.column))
        return np.exp(sums) if self._is_log else sums

    def _write_effect(self, card_table: CardTable) -> str:
        table = card_table.table
        value = self._inputs.encoded[table.effect.column]
        effect = card_table.unseen or self._neutral_effect
        if table.kind == "categories" and card_table.entries:
            self._sheet.comparisons_per_row += len(table.effect.entries)
            effect = f"_xlfn.IFNA({_write_card_lookup(value, card_table.entries)},{effect})"
        elif card_table.limits:
            effect = self._write_numeric_effect(card_table, value)
        elif card_table.entries:  # a single band
            effect = card_table.entries
        return write_if([(f"ISTEXT({value})", card_table.missing or self._neutral_effect)], effect)

    def _write_numeric_effect(self, card_table: CardTable, value: str) -> str:
        """Add a column that counts the limits below `value`, and return the effect there."""
        table, effects, limits, limit_values, *_ = card_table
        if table.kind == "curve":
            _check_point_spacing(table.column.name, limit_values)
        numbers = self._rows.get_cell_numbers(table.effect.column)
        counts = np.where(np.isnan(numbers), 0, np.searchsorted(limit_values, numbers))
        count = self._sheet.add_step(
            f"{table.column.name} {'points' if table.kind == 'curve' else 'limits'} below",
            write_if(
                [(f"ISTEXT({value})", "0")], f"SUMPRODUCT(--{write_exceeds_test(value, limits)})"
            ),
            counts.tolist(),
        )
        left, right = f"INDEX({effects},{count})", f"INDEX({effects},{count}+1)"
        if table.kind == "bands":
            return right
        start, end = f"INDEX({limits},{count})", f"INDEX({limits},{count}+1)"
        fraction = f"({value}-{start})/({end}-{start})"
        if self._is_log:
            interpolated = f"{left}*POWER({right}/{left},{fraction})"
        else:
            interpolated = f"{left}+({right}-{left})*({fraction})"
        return write_if([(f"{count}=0", right), (f"{count}=ROWS({limits})", left)], interpolated)


def _check_point_spacing(name: str, points: list[float]) -> None:
    """A spreadsheet rounds the difference of two nearly equal numbers to 0."""
    for start, end in pairwise(points):
        if start != end and not _MIN_RELATIVE_SPACING * abs(start) < end - start < math.inf:
            raise CalculatorUnavailableError(
                f"The curve of {name!r} has two points whose distance a formula cannot calculate."
            )


def _write_card_lookup(key: str, table: str) -> str:
    return f"VLOOKUP({key},{table},{EFFECT_COLUMN + 1},0)"
