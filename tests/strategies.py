"""Seeded training tables and growth parameters, as plain functions and as Hypothesis strategies.

Each generator takes a NumPy random generator and a row count, and returns one column.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from vartree import RegressionTree

MAX_FLOAT = np.finfo(float).max
EXTREME_FLOATS = [
    -np.inf,
    -1.5e308,
    -1e308,
    -1.0,
    -5e-324,
    -0.0,
    0.0,
    5e-324,
    1e308,
    MAX_FLOAT,
    np.inf,
]


def _make_category_generator(category_count):
    categories = np.array([f"k{code:02}" for code in range(category_count)], object)
    return lambda rng, size: pd.Series(rng.choice(categories, size), dtype="str")


def _generate_dates(rng, size):
    return (np.datetime64("1969-12-20") + rng.integers(0, 30, size)).astype("M8[us]")


NUMERIC_COLUMNS = {
    "real": lambda rng, size: rng.normal(size=size),
    "float32": lambda rng, size: rng.normal(size=size).astype(np.float32),
    "small integer": lambda rng, size: rng.integers(-2, 3, size),
    "constant": lambda rng, size: np.full(size, 7.0),
    "adjacent": lambda rng, size: 1 + rng.integers(0, 6, size) * 2.0**-52,
    "clustered": lambda rng, size: rng.integers(-1, 2, size) * 1e6 + rng.normal(size=size) * 1e-7,
    "extreme": lambda rng, size: rng.choice(EXTREME_FLOATS, size),
    "date": _generate_dates,
}
CATEGORY_COLUMNS = {
    "boolean": lambda rng, size: pd.Series(rng.random(size) < 0.5, dtype="boolean"),
    "3 categories": _make_category_generator(3),
    "6 categories": _make_category_generator(6),
}
HIGH_CARDINALITY_COLUMNS = {
    f"{count} categories": _make_category_generator(count) for count in (12, 13, 40)
}
COLUMN_GENERATORS = NUMERIC_COLUMNS | CATEGORY_COLUMNS | HIGH_CARDINALITY_COLUMNS

TARGET_GENERATORS = {
    "real": lambda rng, size: rng.normal(3, 2, size),
    "two values": lambda rng, size: rng.integers(0, 2, size) * 1.0,
    "integer": lambda rng, size: rng.integers(-4, 9, size) * 1.0,
    "tenths": lambda rng, size: rng.integers(1, 4, size) / 10,
    "large offset": lambda rng, size: 1e12 + rng.integers(0, 9, size),
    "two scales": lambda rng, size: rng.integers(0, 2, size) * 1e9 + rng.normal(size=size),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-200,
    "huge": lambda rng, size: rng.normal(size=size) * 1e200,
}
WEIGHT_GENERATORS = {
    "none": lambda rng, size: None,
    "integer": lambda rng, size: rng.integers(1, 4, size) * 1.0,
    "some zero": lambda rng, size: np.append(1.0, rng.integers(0, 3, size - 1)),
    "real": lambda rng, size: rng.uniform(0.1, 3, size),
    "wide range": lambda rng, size: 10 ** rng.uniform(-15, 15, size),
    "outliers": lambda rng, size: np.where(rng.random(size) < 0.15, 1e18, 1.0),
}


@dataclass(frozen=True)
class TrainingCase:
    """A training table with its target and weights."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None

    def fit(self, **params):
        return RegressionTree(prune=None, **params).fit(self.X, self.y, self.weights)

    def take_rows(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return TrainingCase(self.X.iloc[rows].reset_index(drop=True), self.y[rows], weights)

    def replace_fields(self, **changes):
        return replace(self, **changes)

    def __repr__(self):
        weights = None if self.weights is None else self.weights.tolist()
        return f"TrainingCase({self.X.to_dict('list')}, {self.y.tolist()}, {weights})"

    def _repr_pretty_(self, printer, _cycle):
        printer.text(repr(self))  # by default, Hypothesis prints a frame with rounded values


def make_case(seed, row_count, columns, *, missing_fraction=0.0, target="real", weights="none"):
    """Return a random `TrainingCase` in which `missing_fraction` of the cells are missing.

    `columns` lists keys of `COLUMN_GENERATORS`. `target` and `weights` are keys of
    `TARGET_GENERATORS` and `WEIGHT_GENERATORS`.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {f"c{i}": COLUMN_GENERATORS[name](rng, row_count) for i, name in enumerate(columns)}
    )
    if missing_fraction:
        X = X.mask(rng.random(X.shape) < missing_fraction)
    y = TARGET_GENERATORS[target](rng, row_count)
    return TrainingCase(X, y, WEIGHT_GENERATORS[weights](rng, row_count))


def make_case_strategy(
    columns=NUMERIC_COLUMNS | CATEGORY_COLUMNS,
    targets=TARGET_GENERATORS,
    weights=WEIGHT_GENERATORS,
    max_rows=30,
):
    """Return a strategy for `make_case` that draws from the given generator keys."""
    return st.builds(
        make_case,
        seed=st.integers(0, 2**32),
        row_count=st.sampled_from(range(2, max_rows + 1)),
        columns=st.lists(st.sampled_from(list(columns)), min_size=1, max_size=4),
        missing_fraction=st.sampled_from([0.0, 0.15, 0.5]),
        target=st.sampled_from(list(targets)),
        weights=st.sampled_from(list(weights)),
    )


METHOD_STRATEGIES = {
    "criterion": st.sampled_from(["variance", "sdr"]),
    "categorical_split": st.sampled_from(["binary", "multiway"]),
}
# The irregular decimals keep the statistics of small integer tables from equaling a threshold.
STOPPING_STRATEGIES = {
    "max_depth": st.integers(1, 4),
    "max_leaf_nodes": st.integers(2, 9),
    "min_samples_split": st.integers(2, 9),
    "min_samples_leaf": st.integers(2, 5),
    "min_impurity_decrease": st.sampled_from([0.001371, 0.02713, 0.3137]),
    "min_coef_variation": st.sampled_from([0.0713, 0.3137, 0.9173]),
}


def make_parameter_strategy(optional_rules=STOPPING_STRATEGIES, **required):
    """Return a strategy for estimator parameters: those of `METHOD_STRATEGIES`, those in
    `required`, and any subset of the stopping rules named in `optional_rules`."""
    optional = {name: STOPPING_STRATEGIES[name] for name in optional_rules if name not in required}
    return st.fixed_dictionaries(METHOD_STRATEGIES | required, optional=optional)
