"""Input files, saved models and subprocesses for the tests that run commands."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
from model_variants import make_policy_table

from vartree import RegressionTree
from vartree.api.files import prediction
from vartree.io.streaming import StreamedBatch, stream_batches

EXAMPLES = Path(__file__).parents[1] / "examples"
HOUSES = EXAMPLES / "houses.csv"
MEALS = EXAMPLES / "meals.csv"
PENGUINS = EXAMPLES / "penguins.csv"


def write_file(text, name="table.csv"):
    """Write `text` as UTF-8 with its own line breaks, and return `name`."""
    Path(name).write_bytes(text.encode())
    return name


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def parse_csv(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def parse_predictions(text):
    delimiter = ";" if ";prediction" in text.partition("\n")[0] else ","
    rows = csv.DictReader(io.StringIO(text), delimiter=delimiter)
    return [float(row["prediction"].replace(",", ".")) for row in rows]


def run_python(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **options)


def run_subprocess(*arguments, **options):
    return run_python("-m", "vartree", *arguments, **options)


def fit_unpruned(vartree, file, target, *flags, status=0):
    """Run `vartree fit`, which saves model.json, and return the captured streams."""
    default_flags = ["--target", target, "--prune", "none", "-o", "model.json"]
    return vartree("fit", file, *default_flags, *flags, status=status)


def fit_stump(vartree):
    """Write train.csv, and a model.json that predicts 10 for x = 1 and 30 for x = 2."""
    fit_unpruned(vartree, write_file("x,y\n1,10\n2,30\n", "train.csv"), "y")


def save_town_model(names=("x", "town", "unused"), **parameters):
    """Write rows.csv and model.json, and return the estimator and its table."""
    random = np.random.default_rng(0)
    x = random.integers(-9, 9, 200)
    town = random.choice(["a", "b"], 200)
    X = pd.DataFrame(dict(zip(names, (x, town, 0), strict=True)))
    y = x + 5 * (town == "a") + random.normal(size=200)
    tree = RegressionTree(**parameters).fit(X, y)
    X.to_csv("rows.csv", index=False)
    tree.save("model.json")
    return tree, X


def fit_policy_model(vartree):
    """Write old.csv and new.csv from one distribution, and fit model.json on old.csv."""
    for seed, name in enumerate(["old.csv", "new.csv"]):
        X, y = make_policy_table(seed=seed)
        X.assign(cost=y, years=1 + X.index % 3).to_csv(name, index=False)
    vartree("fit", "old.csv", "--target", "cost", "--drop", "years", "-o", "model.json")


def read_policies(name):
    """Return the table and the target of a file from `fit_policy_model`."""
    table = pd.read_csv(name)
    return table, table["cost"]


def predict_to_workbook(vartree, file):
    """Return the cells of the second column, without the header."""
    vartree("predict", "model.json", file, "-o", "out.xlsx")
    return openpyxl.load_workbook("out.xlsx").active["B"][1:]


def limit_batch_rows(monkeypatch, max_row_count):
    """Make `vartree predict` read its file in batches of at most `max_row_count` rows."""

    def stream_small_batches(*arguments, **options):
        for cells, parsed, resolve_decimal_mark in stream_batches(*arguments, **options):
            for start in range(0, len(cells), max_row_count):
                rows = slice(start, start + max_row_count)
                yield StreamedBatch(cells[rows], parsed[rows], resolve_decimal_mark)

    monkeypatch.setattr(prediction, "stream_batches", stream_small_batches)
