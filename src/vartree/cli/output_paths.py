"""Validation of output paths, which every command runs before it does any work."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from vartree.atomic import find_descriptor_path
from vartree.cli.arguments import STANDARD_STREAM
from vartree.errors import InputError

_STDIN_DESCRIPTOR = 0
_STDOUT_DESCRIPTOR = 1

_SUFFIXES_BY_FORMAT = {
    "csv": (".csv",),
    "dot": (".dot", ".gv"),
    "html": (".html", ".htm"),
    "json": (".json",),
    "latex": (".tex",),
    "markdown": (".md", ".markdown"),
    "onnx": (".onnx",),
    "parquet": (".parquet", ".pq"),
    "pdf": (".pdf",),
    "png": (".png",),
    "python": (".py",),
    "sql": (".sql",),
    "svg": (".svg",),
    "text": (".txt",),
    "xlsx": (".xlsx",),
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes
}
BINARY_FORMATS = ("onnx", "parquet", "pdf", "png", "xlsx")

# Formats that no command writes. Unlisted suffixes, such as .model or .tmp, imply no format.
_UNSUPPORTED_SUFFIXES = {
    *(".doc", ".docx", ".odt", ".rtf", ".pages", ".epub", ".ppt", ".pptx", ".odp", ".ipynb"),
    *(".xls", ".xlsb", ".xlsm", ".xltx", ".ods", ".numbers", ".tsv", ".tab", ".psv", ".arff"),
    *(".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".toml", ".rst", ".adoc", ".typ"),
    *(".arrow", ".feather", ".ipc", ".orc", ".avro", ".h5", ".hdf5", ".nc", ".npy", ".npz"),
    *(".db", ".sqlite", ".sqlite3", ".duckdb", ".mdb", ".accdb", ".dbf"),
    *(".dta", ".sav", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".mat"),
    *(".pkl", ".pickle", ".joblib", ".skops", ".pmml", ".pt", ".pth", ".safetensors"),
    *(".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".eps", ".ps", ".svgz"),
    *(".gz", ".bz2", ".xz", ".zst", ".lz4", ".br", ".zip", ".7z", ".rar", ".tar", ".tgz"),
    *(".c", ".cpp", ".cs", ".go", ".java", ".js", ".r", ".rs", ".ts"),
}


def infer_format[Format: str](output: Path | None, formats: Iterable[Format]) -> Format | None:
    """Return the member of `formats` that the suffix of `output` implies, if there is one."""
    implied_format = _FORMAT_BY_SUFFIX.get(output.suffix.lower()) if output else None
    return next((name for name in formats if name == implied_format), None)


def check_suffix(
    output: Path | None, output_format: str, alternatives: Iterable[str] = (), flag: str = "-o"
) -> None:
    """Raise `InputError` if the suffix of `output` implies a format other than `output_format`.

    `alternatives` are the formats that another suffix would select; the message lists them.
    """
    suffix = output.suffix.lower() if output else ""
    if suffix not in _FORMAT_BY_SUFFIX and suffix not in _UNSUPPORTED_SUFFIXES:
        return
    implied_format = _FORMAT_BY_SUFFIX.get(suffix)
    if implied_format == output_format:
        return
    if implied_format == "text" and output_format not in BINARY_FORMATS:
        return
    formats = dict.fromkeys([output_format, *alternatives])
    valid_suffixes = " or ".join(_SUFFIXES_BY_FORMAT[name][0] for name in formats)
    raise InputError(
        f"Cannot write {output}: the output format is {output_format}, not {suffix}. "
        f"Give {flag} a name that ends in {valid_suffixes}."
    )


def check_outputs(
    inputs: Iterable[Path | None], outputs: Mapping[str, Path | None] | None = None
) -> None:
    """Raise `InputError` if an output is invalid, modifies an input or replaces another output.

    `inputs` are files and Parquet directories, and `outputs` maps each flag to its path. Entries
    that are None are skipped. Standard output is always checked.
    """
    input_paths = [path for path in inputs if path]
    output_paths = {flag: path for flag, path in (outputs or {}).items() if path}
    input_ids = {_get_file_id(file) for path in input_paths for file in _list_files(path)} - {None}
    for flag, output in output_paths.items():
        _check_location(output, flag)
        if _get_file_id(output) in input_ids:
            raise InputError(f"{output} is an input of this command. Give {flag} another name.")
        if infer_format(output, ["parquet"]):
            _check_outside_inputs(output, flag, input_paths)
    if _get_file_id(_STDOUT_DESCRIPTOR) in input_ids:  # as after >>
        raise InputError("Standard output leads to an input of this command. Send it elsewhere.")
    for (flag, output), (other_flag, other_output) in combinations(output_paths.items(), 2):
        if output.resolve() == other_output.resolve():
            raise InputError(
                f"{flag} and {other_flag} both name {other_output}. Give each a file of its own."
            )


def _check_location(output: Path, flag: str) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"Cannot write {output}. Give {flag} a file in a directory that exists.")
    # The command could later open a file of its own under the number of a closed descriptor.
    if find_descriptor_path(output) and not output.exists():
        raise InputError(f"Cannot write {output}: the file descriptor is not open.")


def _check_outside_inputs(output: Path, flag: str, input_paths: list[Path]) -> None:
    for path in input_paths:
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{output} would become a part of {path}, which is an input of this command. "
                f"Give {flag} a path outside that directory."
            )


def _list_files(path: Path) -> Iterable[Path | int]:
    """Return the files or the descriptor that the input `path` is read from."""
    if path == STANDARD_STREAM:
        return [_STDIN_DESCRIPTOR]
    if not path.is_dir():  # commands that read only a model do not import the table readers
        return [path]
    from vartree.io.parquet_directories import list_data_files

    return list_data_files(path)


def _get_file_id(file: Path | int) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, which its links and descriptors share."""
    with suppress(OSError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None
