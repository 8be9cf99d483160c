"""Shortcuts and test data for the HTML report."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from strategies import make_case

from vartree import RegressionTree
from vartree.model.dataset_matching import match_training_data
from vartree.render.report import render_report

FIXTURES = Path(__file__).parent / "fixtures"
SPECIAL_NAMES = ["O'Brien", "R&D <2y", "</script><img src=x>", "a\\b", "$x$", "<!--", "{{ 1 }}"]
"""Names that would be parsed as markup unless they were escaped."""

ENTER_ROWS_SCRIPT = """(rows) => rows.map((row) => {
    for (const control of document.querySelectorAll("#fields [data-column]")) {
        const text = row[control.dataset.column];
        if (control.options && text) {
            const option = [...control.options].find((candidate) => candidate.text === text);
            control.value = option?.value ?? "-1";
        } else {
            control.value = text;
        }
    }
    document.getElementById("fields").dispatchEvent(new Event("input"));
    const { leaf, value } = document.getElementById("prediction").dataset;
    return [leaf, value];
})"""


def enter_rows(page, rows):
    """Fill in the form with each row of texts. Return the leaves and predictions, as text."""
    results = page.evaluate(ENTER_ROWS_SCRIPT, rows)
    return [leaf for leaf, _ in results], [prediction for _, prediction in results]


def format_input(value):
    if pd.isna(value):
        return ""
    text = str(value)
    return text.lower() if text in ("True", "False") else text


def format_inputs(X):
    return [list(map(format_input, row)) for row in X.to_numpy()]


def render_report_with_data(model, X, y, weights=None):
    return render_report(model, match_training_data(model, X, y, weights))


def parse_page_data(page):
    """Return the JSON document that is embedded in `page`."""
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def make_linear_table(seed):
    """Return X and y that need slope, date, category and missing-value terms.

    The columns, the categories and the target have `SPECIAL_NAMES`.
    """
    rng = np.random.default_rng(seed)
    X = make_case(
        seed, 500, ["real", "real", "date", "6 categories", "boolean"], missing_fraction=0.1
    ).X
    days = (X.c2 - X.c2.min()).dt.days.fillna(15)
    y = 9 * X.c0.fillna(0).abs() + 2 * X.c1.fillna(0) + 9 * X.c1.isna() + days / 3
    y += 6 * X.c3.isin(["k01", "k04"]) + 4 * X.c4.fillna(seed > 0).astype(float)
    y += rng.normal(size=500) / 5
    X.c1 += 1e9 * seed
    categories = sorted(X.c3.dropna().unique())
    X.c3 = X.c3.replace(dict(zip(categories, SPECIAL_NAMES, strict=False)))
    return X.set_axis(SPECIAL_NAMES[:5], axis=1), y.rename(SPECIAL_NAMES[2] * 2)


@cache
def fit_sales_tree(link):
    """Return a linear tree and its X. The effect of `size` falls in one region and rises in others.

    `day` has a trend, `hour` a peak at 8, and `size` and `region` have missing values.
    """
    rng = np.random.default_rng(0)
    row_count = 2000
    X = pd.DataFrame(
        {
            "size": rng.uniform(0, 100, row_count).round(1),
            "region": rng.choice(["north", "south", "east", "west"], row_count),
            "grade": pd.Categorical.from_codes(rng.integers(3, size=row_count), list("CAB"), True),
            "hour": rng.integers(24, size=row_count),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(row_count) // 2, "D"),
        }
    )
    linear_sums = (X["size"] - 50) / 50 * np.where(X.region == "north", -0.6, 0.6)
    linear_sums += 0.2 * X.grade.cat.codes + 0.5 * (X.hour == 8) - X.hour / 50
    linear_sums += np.arange(row_count) / row_count + rng.normal(0, 0.03, row_count)
    X["size"] = X["size"].mask(rng.random(row_count) < 0.05)
    X["region"] = X["region"].mask(rng.random(row_count) < 0.02)
    y = 1000 * (np.exp(linear_sums) if link == "log" else linear_sums)
    tree = RegressionTree(leaves="linear", link=link, max_terms=20, max_leaf_nodes=3, prune=None)
    return tree.fit(X, y.rename("sales")), X


@cache
def fit_postcode_tree():
    """Return a linear tree and its X, with 10,000 levels, long names and `SPECIAL_NAMES`."""
    rng = np.random.default_rng(0)
    codes = np.arange(50_000) % 10_000
    X = pd.DataFrame(
        {
            "postcode": [f"P{code:05}" for code in codes],
            SPECIAL_NAMES[2]: rng.choice([*SPECIAL_NAMES, "W" * 200], len(codes)),
            "long_name_" * 20: rng.normal(size=len(codes)),
        }
    )
    y = 30 * (codes % 2) + X.iloc[:, 2] * np.where(X.iloc[:, 1] == SPECIAL_NAMES[2], 20, -9)
    y += 9 * (X.iloc[:, 1] == "W" * 200) + rng.normal(size=len(codes))
    tree = RegressionTree(leaves="linear", max_terms=7, prune=None, required_features=["postcode"])
    return tree.fit(X, y.rename(SPECIAL_NAMES[2] * 2)), X
