"""The effects of a linear model as a sheet to print, from which the Calculator reads them."""

import textwrap
from collections.abc import Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from vartree.export.excel.cell_numbers import (
    make_exact_format,
    make_feature_format,
    make_rounded_format,
    to_cell_number,
    to_cell_threshold,
)
from vartree.export.excel.formula_syntax import DefinedNames
from vartree.io.workbook_writer import CellStyle, Sheet, StyledCell, count_page_rows
from vartree.model.conditions import get_node_conditions
from vartree.model.effects import EffectEntry
from vartree.model.model import Model
from vartree.render.text import effect_notes, formatting
from vartree.render.text.effect_rows import (
    DERIVED_DIGITS,
    MISSING_LABEL,
    REFERENCE_LABEL,
    UNSEEN_LABEL,
)
from vartree.render.text.effect_tables import EffectTable, build_effect_tables
from vartree.render.text.leaf_rules import format_rule_conditions
from vartree.render.text.metric_display import MetricDisplay

CARD_SHEET = "Rate card"
# The columns of a block. The key, which is hidden, is a level's code or a band's upper limit.
KEY_COLUMN, LABEL_COLUMN, EFFECT_COLUMN = range(3)
_HEADER_ROW_COUNT = 2
_MAX_SINGLE_BLOCK_ROWS = 60  # a longer card has two blocks of tables side by side
_MAX_UNBROKEN_ROWS = 32
_MIN_LABEL_WIDTH, _MAX_LABEL_WIDTH = 22, 36
_MIN_NUMBER_WIDTH = 9
_MAX_FULL_RULE_LENGTH = 2_000
_RESERVED_LABELS = ("", MISSING_LABEL, UNSEEN_LABEL)
_TITLE_STYLE = CellStyle(bold=True, bg_color="#DDEBF7")
_HEADING_STYLE = CellStyle(bold=True, bg_color="#1F4E78", font_color="#FFFFFF", align="right")
_LABEL_STYLE = CellStyle(align="left")
_DETAIL_COLOR = "#595959"

_Row = list[Any]


class CardTable(NamedTuple):
    """An effect with the defined names of its cells. A name is "" if there is no such cell."""

    table: EffectTable
    entries: str
    """For categories, the rows from the key to the effect. For numbers, only the effects."""
    limits: str
    """The points of a curve, or the upper limits of all bands but the last."""
    limit_values: list[float]
    missing: str
    unseen: str


class _CardLine(NamedTuple):
    """A level, point or band, or the row of missing or unseen values."""

    label: StyledCell
    entry: EffectEntry
    is_reference: bool
    key: float | None = None


class RateCard:
    """Lays out the sheet, and defines the names of the cells that a prediction reads."""

    def __init__(self, model: Model, names: DefinedNames) -> None:
        self._model, self._names = model, names
        self._has_weights = formatting.is_weighted(model.tree) or model.exposure is not None
        tables = build_effect_tables(model)
        lines = [_list_lines(table) for table in tables]
        row_count = sum(len(table_lines) + 2 for table_lines in lines)
        self._block_count = 2 if row_count > _MAX_SINGLE_BLOCK_ROWS and len(tables) > 1 else 1
        self._widths = self._compute_widths([line for group in lines for line in group])
        self._page_row_count = count_page_rows(self._widths * self._block_count) - _HEADER_ROW_COUNT
        """The rows of a page below the repeated headings."""
        self._rows = self._build_heading_rows()
        self.base = self._add_constants("base value", {"Base": model.net_effects.base})
        formulas = {leaf: model.tree.formulas[leaf] for leaf in model.tree.leaves.tolist()}
        self.lowest = self._add_clip_bounds("lowest", {k: v.low for k, v in formulas.items()})
        self.highest = self._add_clip_bounds("highest", {k: v.high for k, v in formulas.items()})
        """If the leaves' clip bounds differ, these name tables whose key is the leaf."""
        self.tables = self._add_tables(tables, lines)
        self._add_notes()

    def build_sheet(self) -> Sheet:
        return Sheet(
            self._rows,
            widths=dict(enumerate((self._widths * self._block_count)[:-1])),
            header_row_count=_HEADER_ROW_COUNT,
            is_printable=True,
            page_breaks=range(_HEADER_ROW_COUNT, len(self._rows), self._page_row_count)[1:],
            is_active=True,
        )

    def _make_effect_format(self, amounts: Sequence[float]) -> str:
        """The effects in a file of an earlier format are not rounded, so their format rounds."""
        if self._model.tree.net_effects is None:
            magnitude = max(map(abs, amounts), default=0.0)
            decimal_places = DERIVED_DIGITS - 1 - Decimal(magnitude or 1).adjusted()
            amounts = [round(amount, decimal_places) for amount in amounts]
        return make_exact_format(amounts)

    def _compute_widths(self, lines: list[_CardLine]) -> list[float]:
        """Return the widths of one block's columns, of which the last is a gap."""
        model = self._model
        label_lengths = (
            len(line.label.value) for line in lines if isinstance(line.label.value, str)
        )
        label_width = min(
            max(_MIN_LABEL_WIDTH, max(label_lengths, default=0) + 1), _MAX_LABEL_WIDTH
        )

        def measure_numbers(numbers: list[float]) -> int:
            texts = (formatting.format_rounded(number, 10) for number in numbers)
            parts = [text.partition(".") for text in texts]
            length = sum(max((len(part[i]) for part in parts), default=0) for i in range(3))
            return max(_MIN_NUMBER_WIDTH, length + 2)

        effects = [line.entry.effect for line in lines]
        bounds = [bound for item in model.tree.formulas for bound in (item.low, item.high)]
        effect_width = measure_numbers([*effects, model.net_effects.base])
        effect_width = max(effect_width, measure_numbers(bounds))
        limits = [bound for line in lines for bound in (line.entry.ci_low, line.entry.ci_high)]
        interval_width = measure_numbers([*effects, *filter(None, limits)])
        count_widths = [measure_numbers([float(model.tree.row_count[0])])]
        if self._has_weights:
            count_widths.append(measure_numbers([round(model.tree.weight[0])]) + 2)
        return [0, label_width, effect_width, interval_width, interval_width, *count_widths, 2]

    def _build_heading_rows(self) -> list[_Row]:
        model = self._model
        headings = ["relativity" if model.net_effects.link == "log" else "effect"]
        headings += ["95% from", "95% to", "rows"]
        if self._has_weights:
            headings.append(MetricDisplay(model).weight_name)
        block = [
            None,
            StyledCell("level or value", _HEADING_STYLE._replace(align="left")),
            *(StyledCell(heading, _HEADING_STYLE) for heading in headings),
            None,
        ]
        title = StyledCell(f"Rate card: {model.target_description}", CellStyle(bold=True))
        return [[None, title], block * self._block_count]

    def _define_cells(self, label: str, rows: range, first_column: int, width: int = 1) -> str:
        if not rows:
            return ""
        columns = range(first_column, first_column + width)
        return self._names.define_range(label, CARD_SHEET, rows, columns)

    def _add_constants(self, label: str, values: dict[str, float], keys: Sequence[int] = ()) -> str:
        first_row = len(self._rows)
        for (text, value), key in zip_longest(values.items(), keys):
            style = CellStyle(self._make_effect_format([value]), bold=True)
            self._rows.append(
                [key, StyledCell(text, CellStyle(bold=True)), StyledCell(value, style)]
            )
        rows = range(first_row, len(self._rows))
        if keys:
            return self._define_cells(label, rows, KEY_COLUMN, EFFECT_COLUMN + 1)
        return self._define_cells(label, rows, EFFECT_COLUMN)

    def _add_clip_bounds(self, label: str, bounds: dict[int, float]) -> str:
        if self._model.tree.has_common_clip_bounds:
            bound = next(iter(bounds.values()))
            return self._add_constants(label, {f"{label.title()} prediction": bound})
        values = {f"{label.title()} in leaf {leaf}": bound for leaf, bound in bounds.items()}
        return self._add_constants(label, values, list(bounds))

    def _add_tables(
        self, tables: list[EffectTable], lines: list[list[_CardLine]]
    ) -> list[CardTable]:
        """Put each feature's tables at the end of the shortest block."""
        block_width = len(self._widths)
        blocks: list[list[_Row]] = [[] for _ in range(self._block_count)]
        card_tables = []
        block_index = 0
        for index, (table, table_lines) in enumerate(zip(tables, lines, strict=True)):
            if index and table.column is not tables[index - 1].column:
                block_index = min(range(len(blocks)), key=lambda i: len(blocks[i]))
            block = blocks[block_index]
            title_rows = self._build_title_rows(table)
            row_count = len(title_rows) + len(table_lines)
            block += [[]] * self._count_blank_rows(len(self._rows) + len(block), row_count)
            block += title_rows
            first_row = len(self._rows) + len(block)
            block += self._build_table_rows(table_lines)
            card_tables.append(
                self._define_table(table, table_lines, first_row, block_index * block_width)
            )
        for parts in zip_longest(*blocks, fillvalue=[]):
            padded_parts = (part + [None] * (block_width - len(part)) for part in parts)
            self._rows.append([cell for part in padded_parts for cell in part])
        return card_tables

    def _count_blank_rows(self, next_row: int, row_count: int) -> int:
        """Return the gap before `row_count` rows, which keeps them on one page if they are few."""
        remaining_count = -(next_row - _HEADER_ROW_COUNT) % self._page_row_count
        return remaining_count if remaining_count <= row_count <= _MAX_UNBROKEN_ROWS else 1

    def _build_title_rows(self, table: EffectTable) -> list[_Row]:
        filler = [StyledCell(None, _TITLE_STYLE)] * (len(self._widths) - 3)
        title = f"{table.title} – interpolate" if table.kind == "curve" else table.title
        texts = self._wrap_text(title, block_count=1)
        return [[None, StyledCell(text, _TITLE_STYLE), *filler] for text in texts]

    def _build_table_rows(self, lines: list[_CardLine]) -> list[_Row]:
        effect_format = self._make_effect_format([line.entry.effect for line in lines])
        bounds = [bound for line in lines for bound in (line.entry.ci_low, line.entry.ci_high)]
        interval_format = make_exact_format(bound for bound in bounds if bound is not None)
        interval_style = CellStyle(interval_format, font_color=_DETAIL_COLOR, align="right")
        count_style = CellStyle("#,##0", font_color=_DETAIL_COLOR)
        weight_format = make_rounded_format(float(self._model.tree.weight[0]), 5)
        rows = []
        for label, entry, is_reference, key in lines:
            interval: list[Any] = [entry.ci_low, entry.ci_high]
            if is_reference or entry.ci_low == entry.ci_high:
                interval = [REFERENCE_LABEL if is_reference else None, None]
            row = [key, label, StyledCell(entry.effect, CellStyle(effect_format, bold=True))]
            row += [StyledCell(bound, interval_style) for bound in interval]
            row.append(StyledCell(entry.row_count, count_style))
            if self._has_weights:
                row.append(StyledCell(entry.weight, count_style._replace(num_format=weight_format)))
            rows.append(row)
        return rows

    def _define_table(
        self, table: EffectTable, lines: list[_CardLine], first_row: int, first_column: int
    ) -> CardTable:
        name = table.column.name
        effect_column = first_column + EFFECT_COLUMN
        special_names = {"missing": "", "other": ""}
        entry_count = len(lines)
        for row, line in enumerate(lines, first_row):
            if line.entry.value is None:
                kind = "missing" if line.label.value == MISSING_LABEL else "other"
                cell_rows = range(row, row + 1)
                special_names[kind] = self._define_cells(f"{kind} {name}", cell_rows, effect_column)
                entry_count -= 1
        rows = range(first_row, first_row + entry_count)
        limits, limit_values = "", []
        if table.kind == "categories":
            entries = self._define_cells(f"table {name}", rows, first_column, EFFECT_COLUMN + 1)
        else:
            entries = self._define_cells(f"effects {name}", rows, effect_column)
        if table.kind == "curve":
            limits = self._define_cells(f"points {name}", rows, first_column + LABEL_COLUMN)
            limit_values = [line.label.value for line in lines[:entry_count]]
        elif table.kind == "bands":
            limits = self._define_cells(f"limits {name}", rows[:-1], first_column + KEY_COLUMN)
            limit_values = [line.key for line in lines if line.key is not None]
        return CardTable(table, entries, limits, limit_values, *special_names.values())

    def _add_notes(self) -> None:
        model = self._model
        notes = [f"{effect_notes.format_combination(model)}.", effect_notes.format_base_note(model)]
        notes += effect_notes.get_calculation_notes(model)
        kinds = {card_table.table.kind for card_table in self.tables}
        if "curve" in kinds and model.tree.net_effects:
            notes.append(effect_notes.CURVE_ROWS_NOTE)
        sections = {"How to calculate a prediction": notes}
        if model.tree.node_count > 1:
            sections["Leaves"] = _describe_leaves(model)
        for title, paragraphs in sections.items():
            self._rows += [[], [None, StyledCell(title, CellStyle(bold=True))]]
            for paragraph in paragraphs:
                self._rows += [
                    [None, text] for text in self._wrap_text(paragraph, self._block_count)
                ]

    def _wrap_text(self, text: str, block_count: int) -> list[str]:
        """Split `text` into lines, each of which overflows into the empty cells beside it."""
        return textwrap.wrap(text, int(sum(self._widths) * block_count), subsequent_indent="  ")


def _list_lines(table: EffectTable) -> list[_CardLine]:
    """Return a line for each level, point or band, and then for missing and unseen values."""
    if table.kind == "categories":
        lines = _list_level_lines(table)
    else:
        lines = [
            _CardLine(StyledCell(row.label, _LABEL_STYLE), row.entry, row.is_reference)
            for row in table.rows
        ]
        lines = _add_points(table, lines) if table.kind == "curve" else _add_limits(table, lines)
    return sorted(lines, key=lambda line: line.entry.value is None)


def _list_level_lines(table: EffectTable) -> list[_CardLine]:
    lines = []
    for row in table.rows:
        for quoted_label, entry in zip(row.label_parts, row.members, strict=True):
            label, key = quoted_label, None
            if isinstance(level := entry.value, str):
                key = table.column.category_codes[level] + 1
                if level.isprintable() and level == level.strip() and level not in _RESERVED_LABELS:
                    label = level  # a cell of its own needs no quotes
            style = _LABEL_STYLE._replace(shrink=len(label) > _MAX_LABEL_WIDTH or None)
            is_reference = row.is_reference and entry.value == table.domain.reference
            lines.append(_CardLine(StyledCell(label, style), entry, is_reference, key))
    return lines


def _add_points(table: EffectTable, lines: list[_CardLine]) -> list[_CardLine]:
    """Replace the label of each point with its number."""
    column, points = table.column, table.effect.entries
    steps = {point.value for point in points if point.is_after}
    numbers = [
        (to_cell_threshold if point.value in steps else to_cell_number)(column, point.value)
        for point in points
        if isinstance(point.value, float)
    ]
    feature_format = make_feature_format(column, np.array(numbers))
    for index, (point, number) in enumerate(zip(points, numbers, strict=True)):
        number_format = feature_format
        if feature_format == "General" and column.style != "year":
            number_format = make_exact_format([number])
        if point.is_after:
            negative_section = f';"just above -"{number_format}' if number < 0 else ""
            number_format = f'"just above "{number_format}{negative_section}'
        label = StyledCell(number, _LABEL_STYLE._replace(num_format=number_format))
        lines[index] = lines[index]._replace(label=label)
    return lines


def _add_limits(table: EffectTable, lines: list[_CardLine]) -> list[_CardLine]:
    """Give each band but the last its upper limit, at which the next band starts, as its key."""
    for index, row in enumerate(table.rows[1:]):
        if isinstance(limit := row.members[0].value, float):
            lines[index] = lines[index]._replace(key=to_cell_threshold(table.column, limit))
    return lines


def _describe_leaves(model: Model) -> list[str]:
    leaves = model.tree.leaves.tolist()
    rules = format_rule_conditions(model, leaves)
    notes = formatting.get_condition_notes(model.tree, get_node_conditions(model))
    if max(map(len, rules.values())) > _MAX_FULL_RULE_LENGTH:
        rules = format_rule_conditions(model, leaves, shortened=True)
        notes.append("The sheet 'segments' has the full lists of categories.")
    return [f"Leaf {leaf}: {rule}" for leaf, rule in rules.items()] + notes
