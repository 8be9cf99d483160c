"""The sheets of a model's workbook."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from vartree.export.excel.calculator import SEGMENT_SHEET, build_calculator
from vartree.export.excel.calculator_sheet import CALCULATOR_SHEET, CalculatorUnavailableError
from vartree.export.excel.cell_numbers import make_rounded_format, make_target_format
from vartree.export.excel.formula_syntax import DefinedNames
from vartree.export.excel.rate_card import CARD_SHEET, RateCard
from vartree.export.segments import build_segment_table, describe_model
from vartree.io.workbook_writer import (
    MAX_CELL_LENGTH,
    CellStyle,
    Sheet,
    StyledCell,
    build_workbook,
    iter_sheet_rows,
)
from vartree.model.model import Model
from vartree.render.text.metric_display import MetricDisplay

_TRUNCATION_MARK = " … (the list is complete in a CSV export)"
_DESCRIPTION_STYLE = CellStyle(align="left")


def to_excel(model: Model, X: Any, notify: Callable[[str], None]) -> bytes:
    """Return an xlsx file. `notify` receives the reason if it lacks a Calculator for rows `X`."""
    segments = build_segment_table(model)
    description = describe_model(model)
    names = DefinedNames()
    card = RateCard(model, names) if model.tree.is_linear else None
    optional_sheets = {}
    if card:
        optional_sheets[CARD_SHEET] = card.build_sheet()
        references = [[f"see the sheet '{CARD_SHEET}'"] * len(segments)]
        index = segments.column_names.index("formula")
        segments = segments.set_column(index, "formula", references)
    ranges = dict(names.ranges)
    try:
        calculator = build_calculator(model, X, names, segments, card)
    except CalculatorUnavailableError as error:
        notes = [f"The sheet {CALCULATOR_SHEET} is left out. {error}"]
        if X is not None:
            notify(notes[0])
    else:
        optional_sheets |= calculator.sheets
        notes, ranges = calculator.notes, names.ranges
    description += [(CALCULATOR_SHEET, note) for note in notes]
    description_rows = [
        (key, StyledCell(_truncate_text(value), _DESCRIPTION_STYLE)) for key, value in description
    ]
    sheets = {
        SEGMENT_SHEET: Sheet(_iter_segment_rows(model, segments)),
        "model": Sheet([("about", "value"), *description_rows]),
    }
    return build_workbook(sheets | optional_sheets, ranges)


def _iter_segment_rows(model: Model, segments: pa.Table) -> Iterator[Sequence[Any]]:
    names = segments.column_names
    statistic_names = names[names.index("mean" if model.tree.is_linear else "value") :]
    formats = dict.fromkeys(statistic_names, make_target_format(model.tree))
    formats |= {"rows": "#,##0", "share": "0.0%"}
    formats[MetricDisplay(model).weight_name] = make_rounded_format(float(model.tree.weight[0]), 5)
    styles = [CellStyle(formats.get(name)) for name in names]
    rows = iter_sheet_rows([segments])
    yield next(rows)
    for row in rows:
        yield [
            StyledCell(_truncate_text(value), style)
            for value, style in zip(row, styles, strict=True)
        ]


def _truncate_text(value: Any) -> Any:
    """Shorten a list of thousands of categories to the length that a cell holds."""
    if isinstance(value, str) and len(value) > MAX_CELL_LENGTH:
        return value[: MAX_CELL_LENGTH - len(_TRUNCATION_MARK)] + _TRUNCATION_MARK
    return value
