"""The effect tables of a linear model as aligned lines of plain text."""

from bisect import bisect_right
from itertools import accumulate

from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.alignment import align_columns
from vartree.render.text.effect_rows import EffectRow
from vartree.render.text.effect_tables import EffectTable, build_effect_tables
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.wrapping import (
    TERMINAL_WIDTH,
    get_display_width,
    wrap_parts,
    wrap_sentences,
)

LABEL_WIDTH = 44  # a wider column would separate short labels too far from their numbers
_ROW_INDENT = "  "
_CONTINUATION_INDENT = "      "


def format_effect_lines(model: Model) -> list[str]:
    """Return a heading and every table. A long list of categories continues on further lines."""
    return _format_tables(model, build_effect_tables(model), brief=False)


def format_top_effect_lines(model: Model, max_lines: int) -> list[str]:
    """Return the most important tables in `max_lines` lines (4 or more), with short lists."""
    tables = build_effect_tables(model)
    line_counts = list(accumulate(1 + len(table.rows) for table in tables))
    if max(line_counts, default=0) < max_lines:
        return _format_tables(model, tables, brief=True)

    table_lines = max_lines - 2  # the others are the heading and the count of what is omitted
    shown_count = bisect_right(line_counts, table_lines)
    shown_tables, omitted = tables[:shown_count], []
    if not shown_count:
        rows = tables[0].rows
        shown_tables = [tables[0]._replace(rows=rows[: table_lines - 1])]
        omitted_count = len(rows) - len(shown_tables[0].rows)
        omitted.append(formatting.format_count(omitted_count, "more row", "more rows"))
    if omitted_count := len(tables) - len(shown_tables):
        omitted.append(formatting.format_count(omitted_count, "more effect", "more effects"))
    return [*_format_tables(model, shown_tables, brief=True), f"… and {' and '.join(omitted)}"]


def _format_tables(model: Model, tables: list[EffectTable], brief: bool) -> list[str]:
    if not tables:
        return []
    rows = [row for table in tables for row in table.rows]
    heading, *number_lines = _format_number_lines(model, rows)
    labels = [[_shorten_label(row)] if brief else _wrap_label(row) for row in rows]
    label_width = min(max(get_display_width(label[0]) for label in labels), LABEL_WIDTH)

    lines = [f"{' ' * label_width}  {heading}"]
    labeled_lines = zip(labels, number_lines, strict=True)
    for table in tables:
        title = _format_title(table)
        lines += [title] if brief else wrap_sentences(title, _CONTINUATION_INDENT)
        for _ in table.rows:
            (label, *continuation), numbers = next(labeled_lines)
            padding = " " * (label_width - get_display_width(label))
            lines += [f"{label}{padding}  {numbers}", *continuation]
    return lines


def _format_title(table: EffectTable) -> str:
    """A scope that is too long for the line refers to the tree, which precedes the tables."""
    name = f"{table.name} (curve)" if table.kind == "curve" else table.name
    if not table.scope:
        return name
    if get_display_width(title := f"{name}, {table.scope}") <= TERMINAL_WIDTH:
        return title
    return f"{name}, in {formatting.format_leaf_list(table.effect.leaves)}"


def _format_number_lines(model: Model, rows: list[EffectRow]) -> list[str]:
    """Return a heading and one line for each of `rows`, without the columns that are empty."""
    is_log = model.net_effects.link == "log"
    has_intervals = any(row.entry.ci_low is not None for row in rows)
    columns = [
        ["factor" if is_log else "effect", *(row.effect_text for row in rows)],
        ["95% interval" if has_intervals else "", *(row.interval_text for row in rows)],
        ["rows", *(row.row_count_text for row in rows)],
    ]
    if formatting.is_weighted(model.tree):
        columns.append([MetricDisplay(model).weight_name, *(row.weight_text for row in rows)])
    columns = [column for column in columns if any(column[1:])]
    right_aligned = [not is_log] + [True] * (len(columns) - 1)
    return align_columns(list(zip(*columns, strict=True)), right_aligned)


def _wrap_label(row: EffectRow) -> list[str]:
    """Only the first line is limited to `LABEL_WIDTH`, since the others have no numbers."""
    parts = [f"{part}," for part in row.label_parts[:-1]] + [row.label_parts[-1]]
    parts[0] = _ROW_INDENT + parts[0]
    line_widths = list(accumulate(get_display_width(part) + 1 for part in parts))
    count = max(bisect_right(line_widths, LABEL_WIDTH + 1), 1)
    first_line = " ".join(parts[:count])
    if count == len(parts):
        return [first_line]
    rest = [_CONTINUATION_INDENT + parts[count], *parts[count + 1 :]]
    return [first_line, *wrap_parts(rest, TERMINAL_WIDTH, _CONTINUATION_INDENT)]


def _shorten_label(row: EffectRow) -> str:
    """List as many of the row's categories as fit `LABEL_WIDTH`, and at least one."""
    parts = row.label_parts
    label = _ROW_INDENT + row.label
    for count in range(min(len(parts) - 1, LABEL_WIDTH // 3), 0, -1):
        if get_display_width(label) <= LABEL_WIDTH:
            break
        label = f"{_ROW_INDENT}{', '.join(parts[:count])}, … {len(parts) - count:,} more"
    return label
