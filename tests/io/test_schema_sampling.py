"""Several files are parsed as their concatenation would be."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from input_files import format_column, set_schema_sample_bytes, write_file

from vartree import InputError
from vartree.data.parsing.read_options import ReadOptions
from vartree.io.multi_file import read_files

CELL_POOLS = [
    ["535.508", "1.234.567", "12", "NA"],
    ["1.234", "0.5", "7", ""],
    ["1,234", "2,5", "-"],
    ["NA", "EU", "None"],
    ["NA", "-", ""],
    ["007", "12", "345"],
    ["01/02/2024", "31/03/2024", "n/a"],
    ["2024-01-02", "2 Mar 2024"],
    ["2024-01-02 10:00+01:00", "2024-07-02 10:00+02:00", "2024-01-02 10:00Z"],
    ["true", "FALSE", "maybe"],
    ["1", "2", "many", "small integer"],
]


@st.composite
def draw_partitions(draw):
    """Draw two or three lists of cells from one of `CELL_POOLS`."""
    cells = st.sampled_from(draw(st.sampled_from(CELL_POOLS)))
    return draw(st.lists(st.lists(cells, max_size=4), min_size=2, max_size=3))


def write_partitions(directory, partitions):
    return [
        write_file(format_column(cells), directory / f"{index}.csv")
        for index, cells in enumerate(partitions)
    ]


def try_read_partitions(directory, partitions):
    """Return the column's values and parse format, or None if the files are rejected."""
    try:
        parsed = read_files(write_partitions(directory, partitions), ReadOptions(header_row=1))
    except InputError:
        return None
    return parsed.table["x"].to_pylist(), parsed.parse_formats["x"]


@pytest.mark.slow
@settings(max_examples=300)
@given(draw_partitions())
def test_result_is_independent_of_the_partitioning(tmp_path_factory, partitions):
    directory = tmp_path_factory.mktemp("partitions")
    all_cells = [cell for cells in partitions for cell in cells]
    expected = try_read_partitions(directory, [all_cells])
    assert try_read_partitions(directory, partitions) == expected


@pytest.mark.parametrize(
    ("common_cell", "decisive_cell"),
    [
        ("535.508", "1.234.567"),
        ("1,234", "0.5"),
        ("NA", "EU"),
        ("12", "007"),
        ("01/02/2024", "01/31/2024"),
        ("true", "maybe"),
    ],
)
def test_one_decisive_cell_survives_sampling(tmp_path, monkeypatch, common_cell, decisive_cell):
    set_schema_sample_bytes(monkeypatch, 200)
    partitions = [[common_cell] * 300, [common_cell] * 211 + [decisive_cell] + [common_cell] * 50]
    expected = try_read_partitions(tmp_path, [partitions[0] + partitions[1]])
    assert expected is not None
    assert try_read_partitions(tmp_path, partitions) == expected


def test_error_locates_a_cell_that_contradicts_the_other_files(tmp_path):
    with pytest.raises(InputError, match=r"1\.csv: .*line 2.*'2,5'"):
        read_files(write_partitions(tmp_path, [["0.5", "0.25"], ["2,5"]]), ReadOptions())
