"""Writing a result table to a file or to standard output."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from vartree.cli.terminal import escape_control_characters
from vartree.data.schema import DecimalMark
from vartree.io.table_writer import iter_csv_chunks, write_tables


def write_table_output(
    tables: Iterator[pa.Table],
    output: Path | None,
    output_format: str,
    decimal_mark: DecimalMark = "point",
) -> None:
    """Write `tables` to `output`, or as CSV to standard output if `output` is None."""
    if output is not None:
        write_tables(tables, output, output_format, decimal_mark)
        return
    for chunk in iter_csv_chunks(tables, decimal_mark):
        if sys.stdout.isatty():
            sys.stdout.buffer.write(escape_control_characters(str(chunk, "utf-8")).encode())
        else:
            sys.stdout.buffer.write(chunk)
    sys.stdout.buffer.flush()
