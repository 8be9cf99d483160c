"""A sheet whose formulas compute each row's prediction and interval from the other sheets."""

from typing import Any, NamedTuple

import pyarrow as pa

from vartree.errors import InputError
from vartree.export.excel.bound_columns import SIDE_NAMES, BoundColumns
from vartree.export.excel.calculator_rows import CalculatorRows
from vartree.export.excel.calculator_sheet import (
    CalculatorColumn,
    CalculatorSheet,
    CalculatorUnavailableError,
)
from vartree.export.excel.cell_numbers import make_target_format
from vartree.export.excel.effect_columns import EffectColumns
from vartree.export.excel.formula_syntax import DefinedNames
from vartree.export.excel.input_columns import InputColumns
from vartree.export.excel.node_columns import NodeColumns
from vartree.export.excel.rate_card import RateCard
from vartree.export.excel.reference_row import build_reference_row
from vartree.io.workbook_writer import Sheet
from vartree.model.model import Model
from vartree.render.text.effect_notes import has_approximate_curves

SEGMENT_SHEET = "segments"
MAX_LEAF_COUNT = 10_000
MAX_DEPTH = 100
_USAGE_NOTE = (
    "Edit the inputs, which have yellow headers, or copy a whole row to add one. A blank cell is a "
    "missing value. An invalid input makes the results #VALUE!."
)


class Calculator(NamedTuple):
    sheets: dict[str, Sheet]
    notes: list[str]


def build_calculator(
    model: Model, X: Any, names: DefinedNames, segments: pa.Table, card: RateCard | None
) -> Calculator:
    """Return the sheets for the rows of `X`, or with None for a reference row.

    The formulas read the `card` of linear leaves, or else the values in `segments`. Raise
    `CalculatorUnavailableError` if they could not give the results of `predict`.
    """
    _check_model(model)
    rows = CalculatorRows(model, build_reference_row(model) if X is None else X)
    rows.check_truncation()
    sheet = CalculatorSheet(len(rows.leaves), names)
    bounds = None
    try:
        bounds = BoundColumns(model, sheet, rows)
        bounds_note = bounds.describe_bounds()
    except InputError as error:
        bounds_note = f"lower and upper are empty. {error}"

    time_index, key_indices = (bounds.time_index, bounds.key_indices) if bounds else (None, ())
    inputs = InputColumns(model, sheet, rows, time_index, key_indices)
    nodes = NodeColumns(model, sheet, inputs)
    leaf_formula = inputs.guard_result(nodes.add_path("node", rows.leaves))
    leaf = sheet.add_column(CalculatorColumn("summary", "leaf", rows.leaves.tolist(), leaf_formula))
    if card:
        formula = EffectColumns(model, sheet, rows, inputs).write_prediction(card, leaf)
    else:
        formula = _write_leaf_value(names, segments, leaf)

    def add_result(header: str, values: Any, formula: str | None, note: str) -> str:
        guarded = formula and f"IF(ISERROR({leaf}),{leaf},{formula})"
        number_format = make_target_format(model.tree)
        return sheet.add_column(
            CalculatorColumn("result", header, values, guarded, number_format, note)
        )

    prediction = add_result("prediction", rows.predictions.tolist(), formula, _USAGE_NOTE)
    if bounds:
        formulas = bounds.write_bounds(inputs, nodes, leaf, prediction)
        values = bounds.predictor.compute_bounds(
            rows.table, rows.leaves, rows.predictions, rows.context
        )
        for side, name in SIDE_NAMES.items():
            add_result(name, values[:, side].tolist(), formulas[side], bounds_note)
    else:
        for name in SIDE_NAMES.values():
            add_result(name, None, None, bounds_note)
    return Calculator(sheet.build_sheets(), [_USAGE_NOTE, bounds_note])


def _check_model(model: Model) -> None:
    tree = model.tree
    if len(tree.leaves) > MAX_LEAF_COUNT or tree.depth[-1] > MAX_DEPTH:
        raise CalculatorUnavailableError(
            f"It needs a tree of at most {MAX_LEAF_COUNT:,} leaves and a depth of at most "
            f"{MAX_DEPTH}; this one has {len(tree.leaves):,} leaves and a depth of "
            f"{tree.depth[-1]:,}."
        )
    if tree.is_linear and has_approximate_curves(model):
        raise CalculatorUnavailableError(
            "The model's file, of an earlier format, has logarithmic terms, which the rate card "
            "only approximates. Fit or refit the model to get an exact card."
        )


def _write_leaf_value(names: DefinedNames, segments: pa.Table, leaf: str) -> str:
    rows = range(1, len(segments) + 1)
    leaves, values = (
        names.define_range(f"segment {name}", SEGMENT_SHEET, rows, range(index, index + 1))
        for name in ("leaf", "value")
        for index in [segments.column_names.index(name)]
    )
    return f"INDEX({values},MATCH({leaf},{leaves},0))"
