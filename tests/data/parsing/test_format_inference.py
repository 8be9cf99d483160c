"""A streamed file's format comes from its own cells, or else from the training file."""

import dataclasses
import datetime as dt

import pyarrow as pa
import pytest
from input_files import format_column, write_file
from msgspec import structs

from vartree import RegressionTree
from vartree.data.parsing.read_options import ReadOptions
from vartree.io import input_source
from vartree.io.file_reader import read_file
from vartree.io.streaming import stream_batches
from vartree.model.persistence import load_model

pytestmark = pytest.mark.usefixtures("vartree")

DAY_FIRST_DATES = ["31/03/2024", "01/04/2024"]
MARCH_31 = dt.datetime(2024, 3, 31)


def fit_model(cells):
    """Return a model of two `cells` that records their format, as one fitted on a file does."""
    parsed = read_file(write_file(format_column(cells)), ReadOptions())
    RegressionTree(prune=None).fit(parsed.table.select(["x"]), [0, 1]).save("m.json")
    model = load_model("m.json")
    column = structs.replace(model.columns[0], parse_format=parsed.parse_formats["x"])
    return dataclasses.replace(model, columns=(column,))


def stream_text(text, model):
    """Return the raw table and the parsed table of each batch."""
    return list(stream_batches(write_file(text), ReadOptions(), model))


@pytest.mark.parametrize(
    ("training_cells", "cell", "expected"),
    [
        (DAY_FIRST_DATES, "01/02/2024", dt.datetime(2024, 2, 1)),
        (DAY_FIRST_DATES, "03/31/2024", MARCH_31),
        (["1,5", "2,5"], "1,234", 1.234),
        (["1,000.5", "2"], "1,234", 1234),
        (["007", "12"], " 12", "12"),
        (["1", "2"], "", None),
    ],
)
def test_single_row_is_parsed_with_the_training_format(training_cells, cell, expected):
    model = fit_model(training_cells)
    [(raw_table, parsed_table, _)] = stream_text(format_column([cell]).upper(), model)
    assert raw_table["X"].to_pylist() == [cell]
    assert parsed_table.to_pydict() == {"x": [expected]}


def test_evidence_in_a_later_batch_applies_to_the_first(monkeypatch):
    model = fit_model(DAY_FIRST_DATES)
    monkeypatch.setattr(input_source, "BLOCK_BYTES", 200)
    batches = stream_text(format_column(["01/02/2024"] * 100 + ["03/31/2024"]), model)
    assert len(batches) > 1
    table = pa.concat_tables(batch.parsed for batch in batches)
    assert table["x"].to_pylist() == [dt.datetime(2024, 1, 2)] * 100 + [MARCH_31]


def test_file_without_rows_yields_one_empty_batch():
    [(raw_table, parsed_table, _)] = stream_text("x,y\n", fit_model(DAY_FIRST_DATES))
    assert len(raw_table) == len(parsed_table) == 0
