"""Helpers that write input files and run commands on them.

Relative paths require the `vartree` fixture, which changes to a temporary directory.
"""

import io
import json
import zipfile
from pathlib import Path

import openpyxl
from cli_helpers import parse_predictions

from vartree.io import schema_sampling

UNPRUNED_FIT_FLAGS = ("--target", "y", "--prune", "none", "-o", "m.json")


def write_file(content, path="table [1]*.csv"):
    """Write text or bytes. The default name checks that a path is not expanded as a pattern."""
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def format_column(cells, separator="\t"):
    """Return delimited text with `cells` in column x and a constant in column y."""
    return f"x{separator}y\n" + "".join(f"{cell}{separator}7\n" for cell in cells)


def write_column(cells, name="x", path="t.csv"):
    """Write a CSV file with `cells` and a target y, which is the row index modulo 7."""
    rows = (f"{cell},{index % 7}\n" for index, cell in enumerate(cells))
    return write_file(f"{name},y\n{''.join(rows)}", path)


def write_frame(frame, suffix):
    path = f"frame.{suffix}"
    if suffix == "json":
        frame.to_json(path, orient="records")
    else:
        writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
        writers[suffix](path, index=False)
    return path


def serialize_workbook(workbook):
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def build_workbook(**rows_by_sheet):
    """Return an xlsx file that has an empty first sheet, followed by the given sheets."""
    workbook = openpyxl.Workbook()
    for sheet_name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(sheet_name)
        for row in rows:
            sheet.append(row)
    return serialize_workbook(workbook)


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def predict_file(vartree, path):
    """Return the predictions of m.json for the file at `path`."""
    return parse_predictions(vartree("predict", "m.json", path).out)


def compute_file_rmse(vartree, path):
    """Return the RMSE of m.json on the file at `path`."""
    return json.loads(vartree("evaluate", "m.json", path, "--target", "y", "--json").out)["rmse"]


def load_exported_predict(tree):
    """Return the `predict` function of the tree's exported Python."""
    namespace = {}
    exec(tree.to_python(), namespace)
    return namespace["predict"]


def set_schema_sample_bytes(monkeypatch, byte_count):
    monkeypatch.setattr(schema_sampling, "SCHEMA_SAMPLE_BYTES", byte_count)
