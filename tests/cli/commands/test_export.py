"""`vartree export`"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import fit_policy_model, read_all_files
from sql_engines import open_engine

from vartree import RegressionTree
from vartree.cli import run_command

SIGNATURE_BY_SUFFIX = {
    "sql": b"CASE",
    "py": b"def predict(",
    "onnx": b"ai.onnx",
    "dot": b"digraph",
    "svg": b"<svg",
    "PNG": b"\x89PNG",
    "pdf": b"%PDF",
    "html": b"</html>",
}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = RegressionTree(prune=None).fit(pd.DataFrame({"é\x1b[2J": ["a", "b", "c"]}), [1, 2, 4])
    tree.save("model.json")
    return tree


@pytest.fixture
def export(tree, capsysbinary):
    """Run `vartree export` on `tree`, and return the captured bytes."""

    def run_export(*flags, status=0):
        actual_status = run_command(["export", "model.json", *flags])
        streams = capsysbinary.readouterr()
        assert actual_status == status, streams.err
        return streams

    return run_export


@pytest.mark.parametrize("suffix", SIGNATURE_BY_SUFFIX)
@pytest.mark.slow
def test_suffix_selects_the_format(export, suffix):
    assert export("-o", f"tree.{suffix}").out == b""
    assert SIGNATURE_BY_SUFFIX[suffix] in Path(f"tree.{suffix}").read_bytes()


@pytest.mark.parametrize("name", ["tree.txt", "tree.v2", "tree"])
def test_to_selects_the_format_if_the_suffix_implies_none(export, tree, name):
    export("--to", "sql", "--dialect", "duckdb", "-o", name)
    assert Path(name).read_text("utf-8") == tree.to_sql("duckdb") + "\n"


def test_default_dialect_is_sqlite(export, tree):
    streams = export("--to", "sql")
    assert streams.out.decode() == tree.to_sql("sqlite") + "\n"
    assert b"--dialect" in streams.err
    assert export("--to", "sql", "--dialect", "sqlite", "-o", "-") == (streams.out, b"")


@pytest.mark.parametrize(
    ("output_format", "signature"), [("sql", "é\x1b".encode()), ("png", b"\x89PNG")]
)
@pytest.mark.usefixtures("tree")
@pytest.mark.slow
def test_pipe_gets_exact_bytes_in_any_locale(output_format, signature):
    command = [sys.executable, "-m", "vartree", "export", "model.json", "--to", output_format]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert signature in result.stdout


def test_terminal_gets_no_binary_data_or_control_characters(export, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "utf-8")
    terminal.isatty = lambda: True
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        for output_format in ("onnx", "png", "pdf"):
            message = export("--to", output_format, status=1).err
            assert f"-o tree.{output_format}".encode() in message
        export("--to", "sql")
    assert terminal.buffer.getvalue().startswith(b"CASE")
    assert b"\x1b" not in terminal.buffer.getvalue()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], b"Choose a format"),
        (["-o", "old.txt"], b"Choose a format"),
        (["--to", "sql", "--dialect", "oracle", "-o", "old.txt"], b"Choose one of sqlite"),
        (["--to", "dot", "--dialect", "duckdb"], b"--dialect is for SQL"),
        (["--to", "csv", "--interval", "0.9"], b"--interval is for SQL"),
        (["--to", "sql", "--interval", "0.9", "--leaf"], b"cannot be combined"),
        (["--to", "sql", "--interval", "wide"], b"--interval takes a number"),
        (["--to", "sql", "--interval", "90"], b"between 0 and 1"),
        (["--to", "sql", "--interval", "0.9", "-o", "old.txt"], b"Intervals come from"),
        (["--to", "sql", "-o", "./model.json"], b"is an input"),
        (["-o", "nowhere/tree.sql"], b"directory that exists"),
    ],
)
def test_invalid_flags_change_no_file(export, flags, message):
    Path("old.txt").write_text("kept")
    contents_before = read_all_files()
    assert message in export(*flags, status=1).err
    assert read_all_files() == contents_before


@pytest.mark.slow
def test_csv_and_workbook_have_the_same_segments(vartree):
    fit_policy_model(vartree)
    vartree("export", "model.json", "-o", "tree.xlsx")
    vartree("export", "model.json", "-o", "tree.csv")
    workbook_segments = pd.read_excel("tree.xlsx", engine="openpyxl")
    pd.testing.assert_frame_equal(pd.read_csv("tree.csv"), workbook_segments, check_dtype=False)


def test_interval_flag_exports_a_select_list_with_unused_aliases(export):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"Lower": rng.random(200)})
    tree = RegressionTree().fit(X, X["Lower"] * 5 + rng.normal(size=200))
    tree.save("model.json")
    select_list = export("--to", "sql", "--interval", "80%").out.decode()
    with open_engine("sqlite") as engine:
        X.to_sql("input_rows", engine.connection)
        actual = pd.read_sql(f"SELECT {select_list} FROM input_rows", engine.connection)
    assert list(actual) == ["prediction", "lower_", "upper"]
    expected = np.column_stack([tree.predict(X), tree.predict_interval(X, 0.8)])
    np.testing.assert_array_equal(actual, expected)


def test_leaf_flag_exports_the_leaf_numbers(export, tree):
    sql = export("--to", "sql", "--leaf").out.decode()
    assert sql == tree.to_sql("sqlite", output="leaf") + "\n"
    for leaf in tree.model_.tree.leaves:
        assert re.search(rf"(THEN|ELSE) {leaf}\b", sql)
