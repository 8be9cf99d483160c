"""Dividing input files into partitions, and estimating the memory that they need."""

import glob
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from vartree.data.parsing.read_options import ReadOptions
from vartree.errors import InputError, prefix_errors_with_path
from vartree.io.formats.parquet import estimate_row_group_bytes
from vartree.io.input_source import is_parquet
from vartree.io.parquet_directories import list_data_files

MAX_PARTITION_BYTES = 2**26  # Dask works best on partitions of about this size
PARTITIONS_IN_MEMORY = 25  # a worker holds several partitions at once, and copies of them
COMPRESSION_RATIO = 4  # assumed for .gz and .zip files
# Peak memory as a multiple of the table's size: for reading, and for reading and fitting.
READ_MEMORY_FACTOR = 3
FIT_MEMORY_FACTOR = 4


class FilePartition(NamedTuple):
    """The input of one task: a file, or consecutive row groups of a Parquet file."""

    file: Path
    row_groups: tuple[int, ...] | None
    """None unless the file is Parquet."""
    byte_count: int
    """The estimated size in memory."""

    def restrict_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` limited to the row groups of this partition."""
        return replace(options, row_groups=self.row_groups)


def expand_globs(paths: list[Path]) -> list[Path]:
    """Return the data files in order, without duplicates. An existing path is not a pattern."""
    expanded_paths: list[Path] = []
    for path in paths:
        if path.exists() or not glob.has_magic(str(path)):
            expanded_paths.append(path)
        elif matches := sorted(glob.glob(str(path), recursive=True)):
            expanded_paths += map(Path, matches)
        else:
            raise InputError(f"No file matches {path}. Check the pattern and the directory.")
    files = (file for path in expanded_paths for file in list_data_files(path))
    return list({file.resolve(): file for file in files}.values())


def plan_partitions(files: list[Path], memory_bytes: int) -> list[FilePartition]:
    """Divide each Parquet file at row groups. Any other file is one partition."""
    max_bytes = min(MAX_PARTITION_BYTES, memory_bytes // PARTITIONS_IN_MEMORY)
    partitions = []
    for file in files:
        if is_parquet(file) and file.is_file():
            partitions += _partition_row_groups(file, max_bytes)
        else:
            partitions.append(FilePartition(file, None, _estimate_file_bytes(file)))
    return partitions


def can_fit_in_memory(partitions: list[FilePartition], memory_bytes: int) -> bool:
    """Return whether to fit in this process rather than on Dask workers.

    A single partition only has to be readable: a worker would also read it whole, and would need
    more memory in total.
    """
    factor = FIT_MEMORY_FACTOR if len(partitions) > 1 else READ_MEMORY_FACTOR
    return factor * sum(partition.byte_count for partition in partitions) <= memory_bytes


def _partition_row_groups(file: Path, max_bytes: int) -> list[FilePartition]:
    """Return at least one partition. Only a single row group can exceed `max_bytes`."""
    with prefix_errors_with_path(file):
        row_group_sizes = estimate_row_group_bytes(file)
    partitions = []
    row_groups: list[int] = []
    byte_count = 0
    for row_group, size in enumerate(row_group_sizes):
        if byte_count and byte_count + size > max_bytes:
            partitions.append(FilePartition(file, tuple(row_groups), byte_count))
            row_groups = []
            byte_count = 0
        row_groups.append(row_group)
        byte_count += size
    return [*partitions, FilePartition(file, tuple(row_groups), byte_count)]


def _estimate_file_bytes(file: Path) -> int:
    """Return 0 for a pipe or a missing file, whose size is unknown."""
    size = file.stat().st_size if file.is_file() else 0
    return size * COMPRESSION_RATIO if file.suffix in (".gz", ".zip") else size
