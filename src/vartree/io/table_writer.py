"""Writing a table to a CSV, Parquet or xlsx file, one batch at a time."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from vartree.atomic import is_stream, write_atomically
from vartree.data.pandas_periods import convert_period_columns
from vartree.data.schema import DecimalMark
from vartree.io.csv_writer import format_csv_header, format_csv_rows

CELLS_PER_CHUNK = 500_000  # a few megabytes of text
COPY_BLOCK_BYTES = 2**22


def write_tables(
    tables: Iterator[pa.Table], output: Path, output_format: str, decimal_mark: DecimalMark
) -> None:
    """Write one or more tables of one schema in `output_format`: csv, parquet or xlsx.

    `decimal_mark` applies to CSV only.
    """
    # Open the input first, so that a failure to copy it is not attributed to `output`.
    tables = chain([next(tables)], tables)
    with write_atomically(output) as stream:
        if output_format == "csv":
            _write_csv(tables, stream, output, decimal_mark)
        elif output_format == "parquet":
            _write_parquet(tables, stream)
        else:
            _write_workbook(tables, stream)


def iter_csv_chunks(tables: Iterable[pa.Table], decimal_mark: DecimalMark) -> Iterator[memoryview]:
    """Yield the header line and then the rows of `tables`, as UTF-8 that ends at a line break."""
    # Without the conversion, a pandas Period would be written as its ordinal.
    for index, table in enumerate(map(convert_period_columns, tables)):
        if index == 0:
            yield format_csv_header(table.column_names, decimal_mark)
        for batch in table.to_batches(CELLS_PER_CHUNK // table.num_columns + 1):
            yield format_csv_rows(batch.columns, decimal_mark)


def _write_csv(
    tables: Iterable[pa.Table], stream: BinaryIO, output: Path, decimal_mark: DecimalMark
) -> None:
    is_ascii = True
    for chunk in iter_csv_chunks(tables, decimal_mark):
        stream.write(chunk)
        is_ascii = is_ascii and bytes(chunk).isascii()
    # Without a byte order mark, Excel on Windows decodes a .csv file in a legacy code page.
    # Some programs read the mark as text, so ASCII files and streams do not get one.
    if not is_ascii and output.suffix.lower() == ".csv" and not is_stream(output):
        _prepend_bytes(stream, BOM_UTF8)


def _prepend_bytes(file: BinaryIO, prefix: bytes) -> None:
    """Insert `prefix` at the start of `file`, moving its content one block at a time."""
    size = file.seek(0, os.SEEK_END)
    for offset in reversed(range(0, size, COPY_BLOCK_BYTES)):
        file.seek(offset)
        block = file.read(min(COPY_BLOCK_BYTES, size - offset))
        file.seek(offset + len(prefix))
        file.write(block)
    file.seek(0)
    file.write(prefix)


def _write_parquet(tables: Iterator[pa.Table], stream: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    first_table = next(tables)
    with ParquetWriter(stream, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _write_workbook(tables: Iterable[pa.Table], stream: BinaryIO) -> None:
    from vartree.io.workbook_writer import Sheet, build_workbook, iter_sheet_rows

    rows = iter_sheet_rows(map(convert_period_columns, tables))
    stream.write(build_workbook({"predictions": Sheet(rows)}))
