"""A path or standard input as a file that can be read repeatedly, decompressed and decoded."""

import codecs
import gzip
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

import numpy as np

from vartree.atomic import StrPath
from vartree.data.parsing.name_matching import format_name_list
from vartree.data.parsing.raw_table import MAX_ROW_BYTES
from vartree.data.parsing.read_options import ReadOptions
from vartree.errors import InputError

BLOCK_BYTES = 2**22  # Large enough to amortize the overhead of each Arrow call.
ENCODING_SAMPLE_BYTES = 2**25  # The first non-ASCII character may come late in a file.

ENCODING_HINT = "Give its encoding, as in --encoding gbk or --encoding cp932, or save it as UTF-8."
SUPPORTED_FORMATS = "CSV, xlsx, Parquet or JSON"

_DEFAULT_OPTIONS = ReadOptions()
_DETECTABLE_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
)
_WINDOWS_1252_NOTICE = (
    "The file is not Unicode and was read as Windows-1252. If its text looks wrong, set --encoding."
)
_GZIP_SIGNATURE = b"\x1f\x8b"
_ZIP_SIGNATURE = b"PK"
_ZIP_ENCRYPTED_FLAG = 1
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}
_NON_TABLE_MEMBER_PATTERN = re.compile(
    r"(?i)(^|/)(\.|__MACOSX/|readme|licen[sc]e)|\.(names|md|pdf|docx?|html?)$|/$"
)


def is_parquet(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


class InputSource:
    """A regular file, possibly gzipped. Each `iter_` method starts a new pass over its text."""

    def __init__(self, path: Path, options: ReadOptions = _DEFAULT_OPTIONS) -> None:
        self.path = path
        self._options = options
        self.encoding_notice: str | None = None
        """Set by `encoding` if it detects an encoding that is not Unicode."""
        with path.open("rb") as stream:
            self.magic_bytes = stream.read(16)

    @cached_property
    def encoding(self) -> str:
        """The canonical name of the encoding in the options, or else of the detected one."""
        if self._options.encoding:
            name = codecs.lookup(self._options.encoding).name
            return "utf-8-sig" if name == "utf-8" else name
        import chardet

        with self._open_stream() as stream:
            sample = stream.read(ENCODING_SAMPLE_BYTES)
        detected = chardet.detect(
            sample,
            max_bytes=ENCODING_SAMPLE_BYTES,
            include_encodings=_DETECTABLE_ENCODINGS,
            prefer_superset=False,
        )["encoding"]
        if detected is None:
            raise InputError(
                f"This is not a table that can be read. Save it as {SUPPORTED_FORMATS}."
            )
        name = codecs.lookup(detected).name
        if name == "cp1252":  # It decodes nearly any bytes, correctly or not.
            self.encoding_notice = _WINDOWS_1252_NOTICE
        return name

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8 blocks that may end mid-line. Skipped lines are blanked."""
        with self._open_stream() as stream:
            blocks: Iterator[bytes] = iter(partial(stream.read, BLOCK_BYTES), b"")
            if self.encoding not in ("ascii", "utf-8"):
                blocks = map(str.encode, codecs.iterdecode(blocks, self.encoding))
            if self._options.skip_rows:
                blocks = _blank_skipped_lines(blocks, self._options)
            yield from blocks

    def iter_lines(self) -> Iterator[bytes]:
        return chain.from_iterable(_split_into_lines(self.iter_blocks()))

    @contextmanager
    def _open_stream(self) -> Iterator[BufferedIOBase]:
        is_gzipped = self.magic_bytes.startswith(_GZIP_SIGNATURE)
        try:
            with gzip.open(self.path) if is_gzipped else self.path.open("rb") as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"Not a whole gzip file ({error}). Compress it again.") from None
        except UnicodeError:
            encoding = self._options.encoding or "UTF-8, UTF-16 or Windows-1252"
            raise InputError(f"The text is not in {encoding}. {ENCODING_HINT}") from None


def _blank_skipped_lines(blocks: Iterable[bytes], options: ReadOptions) -> Iterator[bytes]:
    """Reduce each skipped line to its terminator, so that other lines keep their numbers."""
    first_line_number = 1
    for lines in _split_into_lines(blocks):
        line_numbers = np.arange(len(lines)) + first_line_number
        for index in np.flatnonzero(options.find_skipped_lines(line_numbers)):
            content_length = len(lines[index].rstrip(b"\r\n"))
            lines[index] = lines[index][content_length:]
        first_line_number += len(lines)
        if block := b"".join(lines):
            yield block


def _split_into_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield lists of complete lines, with their terminators."""
    remainder = b""
    for block in filter(None, blocks):
        *lines, remainder = (remainder + block).splitlines(keepends=True)
        yield lines
        if len(remainder) > MAX_ROW_BYTES:
            raise InputError(f"A line is over the limit of {MAX_ROW_BYTES:,} bytes. Shorten it.")
    yield [remainder]


@contextmanager
def open_input_source(path: StrPath, options: ReadOptions) -> Iterator[InputSource]:
    """Open `path`, or standard input if it is "-".

    A pipe or a zipped table is copied to a private temporary directory, since reading may take
    several passes.
    """
    is_stdin = str(path) == "-"
    file = Path(path)
    if not is_stdin and (file.is_dir() or not file.exists()):
        problem = (
            "This directory contains no Parquet files" if file.is_dir() else "There is no such file"
        )
        raise InputError(f"{problem}. Give the path of a {SUPPORTED_FORMATS} file.")
    with ExitStack() as stack:

        def spool_stream(stream: IO[bytes]) -> Path:
            directory = stack.enter_context(TemporaryDirectory(prefix="vartree-"))
            temporary_file = Path(directory, "input")
            with temporary_file.open("wb") as output:
                shutil.copyfileobj(stream, output)
            return temporary_file

        if is_stdin:
            file = spool_stream(sys.stdin.buffer)
        elif not file.is_file():
            file = spool_stream(stack.enter_context(file.open("rb")))
        if InputSource(file).magic_bytes.startswith(_ZIP_SIGNATURE):
            file = _extract_zipped_table(file, spool_stream)
        yield InputSource(file, options)


def _extract_zipped_table(file: Path, spool_stream: Callable[[IO[bytes]], Path]) -> Path:
    """Extract the only table in a zip archive. Return `file` if it is a workbook or no archive."""
    if not zipfile.is_zipfile(file):
        return file
    try:
        with zipfile.ZipFile(file) as archive:
            if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                return file
            with archive.open(_select_table_member(archive)) as stream:
                return spool_stream(stream)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise InputError(f"The zip archive cannot be read ({error}). Unpack it first.") from None


def _select_table_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Return the only table in `archive`, if it is unencrypted and fits on the disk."""
    members = [
        member
        for member in archive.infolist()
        if not _NON_TABLE_MEMBER_PATTERN.search(member.filename)
    ]
    if len(members) != 1:
        contents = format_name_list([member.filename for member in members]) or "no table"
        raise InputError(f"This zip archive holds {contents}. Unpack it, and give one table.")
    [member] = members
    if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise InputError("This zip archive has a password. Unpack it, and give the table.")
    if member.file_size > shutil.disk_usage(gettempdir()).free // 2:
        raise InputError(
            f"Unpacked, it takes {member.file_size:,} bytes, over half of the free disk."
        )
    return member
