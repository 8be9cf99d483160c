"""Conversion of a text file's columns to numbers and dates, for workbook output."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from vartree.data.parsing.raw_table import is_text
from vartree.io.streaming import InputSchema, StreamedBatch
from vartree.io.workbook_writer import MAX_SIGNIFICANT_DIGITS

_INTEGER = rf"-?(0|[1-9]\d{{0,{MAX_SIGNIFICANT_DIGITS - 1}}})"
_NEGATIVE_ZERO = r"^-0(\.0+)?$"
# Each notation has one text for a number, so a column in one notation converts without merging
# two codes, such as 1.1 and 1.10. The values are the pattern and the type to convert to.
_NOTATIONS = {
    "shortest": (rf"{_INTEGER}(\.\d*[1-9])?", pa.float64()),
    "shortest with a decimal point": (rf"{_INTEGER}\.(0|\d*[1-9])", pa.float64()),
    **{
        f"{scale} decimals": (
            rf"{_INTEGER}\.\d{{{scale}}}",
            pa.decimal128(2 * MAX_SIGNIFICANT_DIGITS, scale),
        )
        for scale in range(2, MAX_SIGNIFICANT_DIGITS)
    },
}


def convert_text_columns(
    batches: Iterable[StreamedBatch], schema: InputSchema
) -> Iterator[StreamedBatch]:
    """Convert the text columns in the `cells` of each batch.

    A column is converted if the tree reads it as numbers or dates, or if it holds numbers in the
    same notation as all its batches that were converted before.
    """
    categorical_names = {column.name for column in schema.columns if column.is_categorical}
    input_columns = (schema.columns[index] for index in schema.required_indices)
    parsed_names = {column.name for column in input_columns if not column.parse_format.na}
    notations_by_name: dict[str, list[str]] = {}
    for batch in batches:
        cells = batch.cells
        columns = cells.columns
        for index, name in enumerate(cells.column_names):
            if not is_text(columns[index]) or name in categorical_names:
                continue
            if name in parsed_names:
                columns[index] = batch.parsed[name]
                continue
            text = pc.if_else(pc.equal(columns[index], ""), None, columns[index])
            if notations := _match_notations(text, notations_by_name.get(name, _NOTATIONS)):
                notations_by_name[name] = notations
                _, number_type = _NOTATIONS[notations[0]]
                columns[index] = text.cast(number_type)
        yield batch._replace(cells=pa.table(columns, cells.column_names))


def _match_notations(text: pa.ChunkedArray, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` in which every value of `text` is a number that loses no digit."""
    values = text.unique().drop_null()
    notations = [
        name
        for name in candidates
        if not pc.match_substring_regex(values, f"^{_NOTATIONS[name][0]}$").false_count
    ]
    if not notations or pc.match_substring_regex(values, _NEGATIVE_ZERO).true_count:
        return []
    # A longer value is accepted only if it is how a program prints a float64.
    long_values = values.filter(
        pc.greater(pc.count_substring_regex(values, r"\d"), MAX_SIGNIFICANT_DIGITS)
    )
    if any(repr(float(value)) != value for value in long_values.to_pylist()):
        return []
    return notations
