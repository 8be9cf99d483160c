"""Choosing the reader for a file, from its contents where possible."""

import dataclasses
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from vartree.atomic import StrPath
from vartree.data.parsing.raw_table import RawBatch, RawTable
from vartree.data.parsing.read_options import ReadOptions
from vartree.errors import InputError
from vartree.io.formats.arff import open_arff
from vartree.io.formats.delimited import open_delimited
from vartree.io.formats.excel import open_workbook
from vartree.io.formats.json_records import open_json
from vartree.io.formats.parquet import open_parquet
from vartree.io.input_source import SUPPORTED_FORMATS, InputSource, is_parquet, open_input_source

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_SIGNATURE = b"PAR1\x15"
_JSON_PREFIXES = (b'{"', b"{}", b"[{", b"[[")
_ARFF_PATTERN = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*@relation\s")
_UNSUPPORTED_SIGNATURES = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": "a Stata file",
    rb"\$FL[23]": "an SPSS file",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*": "a SAS file",
    rb"ARROW1|FEA1": "an Arrow or Feather file",
    rb"SQLite format 3": "an SQLite database",
    rb"%PDF-": "a PDF document",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed by bzip2, xz or zstd",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
}


@contextmanager
def open_raw_table(
    path: StrPath, options: ReadOptions, expected_names: Collection[str] = ()
) -> Iterator[RawTable]:
    """Open a file of any supported format. A row with all `expected_names` is its header."""
    with open_input_source(path, options) as source:
        raw_table = _open_by_format(source, is_parquet(path), options, expected_names)

        def iter_unskipped_batches() -> Iterator[RawBatch]:
            for batch in raw_table.iter_batches():
                yield batch.filter_rows(~options.find_skipped_lines(batch.line_numbers))

        with append_notice_to_errors(source.encoding_notice):
            yield dataclasses.replace(
                raw_table,
                iter_batches=iter_unskipped_batches
                if options.skip_rows
                else raw_table.iter_batches,
                encoding_notice=source.encoding_notice,
            )


@contextmanager
def append_notice_to_errors(encoding_notice: str | None) -> Iterator[None]:
    """Append `encoding_notice` to any `InputError`, since a wrong encoding is a likely cause of
    errors such as an unknown column name."""
    try:
        yield
    except InputError as error:
        if encoding_notice:
            raise InputError(f"{error} {encoding_notice}") from None
        raise error from None


def _open_by_format(
    source: InputSource,
    has_parquet_suffix: bool,
    options: ReadOptions,
    expected_names: Collection[str],
) -> RawTable:
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, source.magic_bytes):
            raise InputError(
                f"This is {description}, which is not read. Save the table as {SUPPORTED_FORMATS}."
            )
    if source.magic_bytes.startswith(_WORKBOOK_SIGNATURES):
        return open_workbook(source, options, expected_names)
    if options.sheet is not None:
        raise InputError("This is not a workbook, so it has no sheets. Omit --sheet.")
    if source.magic_bytes.startswith(_PARQUET_SIGNATURE) or has_parquet_suffix:
        return open_parquet(source, options.row_groups)

    first_block = next(source.iter_blocks(), b"").lstrip()
    if not first_block:
        raise InputError("The file is empty. It needs a header and rows of data.")
    prefix = b"".join(first_block[:1000].split())
    if prefix.startswith(_JSON_PREFIXES):
        return open_json(source, is_array=prefix.startswith(b"["))
    if _ARFF_PATTERN.match(first_block):
        return open_arff(source, options)
    return open_delimited(source, options, expected_names)
