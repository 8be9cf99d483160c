"""Simulated training rows with batches of new rows, for measuring the verdict of `evaluate`.

Each case takes a seed and returns a `Trial` whose batches come from the process that generated the
training rows, so any alarm on them is false.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from vartree import RegressionTree

TRAINING_DAYS = 4 * 365
CHECKED_MONTHS = 12


class Batch(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    keywords: dict


class Trial(NamedTuple):
    tree: RegressionTree
    batches: dict[str, list[Batch]]
    """By the description of a kind of batch."""


def make_features(rng, row_count):
    X = pd.DataFrame(rng.uniform(0, 10, (row_count, 3)), columns=["a", "b", "c"])
    return X, (8.0 * (X.a > 5) + 0.8 * X.b).to_numpy()


def simulate_independent(seed, noise="normal", training_count=1000, **parameters):
    rng = np.random.default_rng(seed)

    def make_batch(row_count, exposure_factor=1.0):
        X, signal = make_features(rng, row_count)
        if noise == "counts":
            exposure = exposure_factor * rng.lognormal(0, 1, row_count)
            return Batch(X, rng.poisson(exposure * (0.05 + signal / 20)), {"exposure": exposure})
        if noise == "lognormal":
            return Batch(X, (1 + signal) * rng.lognormal(0, 1.2, row_count), {})
        errors = rng.standard_t(2.5, row_count) if noise == "t" else rng.normal(size=row_count)
        return Batch(X, signal + 2 * errors, {})

    X, y, keywords = make_batch(training_count)
    tree = RegressionTree(n_jobs=1, **parameters).fit(X, y, **keywords)
    batches = {
        f"{count:,} rows": [make_batch(count) for _ in range(3)] for count in (20, 200, 5000)
    }
    if noise == "counts":
        batches["5,000 short exposures"] = [make_batch(5000, 1 / 12)]
    return Trial(tree, batches)


def simulate_panel(seed, key="feature", group_count=80, group_size=10, **parameters):
    """`key` says whether the group is a "feature", is passed to "fit", or only to "evaluate"."""
    rng = np.random.default_rng(seed)
    population = 2000
    incomes = rng.uniform(0, 10, population)
    effects = 3 * rng.normal(size=population)

    def make_batch(group_ids):
        ids = np.repeat(group_ids, group_size)
        X, signal = make_features(rng, len(ids))
        customers = pd.Series([f"c{index}" for index in ids], name="customer")
        y = signal + effects[ids] + rng.normal(size=len(ids))
        if key == "evaluate":
            return Batch(X, y, {"groups": customers})
        X["income"] = incomes[ids]
        y += 4 * (incomes[ids] > 5)
        if key == "feature":
            return Batch(X.assign(customer=customers), y, {})
        return Batch(X, y, {"groups": customers})

    def draw_batches(known_count, new_count):
        return [
            make_batch(
                np.append(
                    rng.choice(group_count, known_count, replace=False),
                    group_count + rng.choice(population - group_count, new_count, replace=False),
                )
            )
            for _ in range(3)
        ]

    X, y, keywords = make_batch(np.arange(group_count))
    tree = RegressionTree(n_jobs=1, **parameters).fit(X, y, **(keywords if key == "fit" else {}))
    batches = {
        "3 new groups": draw_batches(0, 3),
        "30 new groups": draw_batches(0, 30),
        "500 new groups": draw_batches(0, 500),
        "20 known groups": draw_batches(20, 0),
        "20 known and 3 new groups": draw_batches(20, 3),
    }
    return Trial(tree, batches)


def simulate_forecast(seed, season=0, trend=0, persistence=0.0, rows_per_day=1, **parameters):
    """The daily errors are autoregressive with the coefficient `persistence`."""
    rng = np.random.default_rng(seed)
    day_count = TRAINING_DAYS + 30 * CHECKED_MONTHS
    daily_errors = rng.normal(0, 2, day_count)
    for day in range(1, day_count):
        daily_errors[day] += persistence * daily_errors[day - 1]
    days = np.repeat(np.arange(day_count), rows_per_day)
    X, signal = make_features(rng, len(days))
    X["day"] = pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D")
    y = 100 + signal + season * np.sin(2 * np.pi * days / 365.25) + trend * days / 365.25
    y += daily_errors[days] + rng.normal(size=len(days))

    def select_days(start, end):
        row_mask = (days >= start) & (days < end)
        return Batch(X[row_mask], y[row_mask], {})

    tree = RegressionTree(n_jobs=1, **parameters).fit(*select_days(0, TRAINING_DAYS)[:2])
    months = [select_days(start, start + 30) for start in range(TRAINING_DAYS, day_count, 30)]
    return Trial(tree, {"each month": months, "a year": [select_days(TRAINING_DAYS, day_count)]})


VERDICT_CASES = {
    "independent": simulate_independent,
    "100 training rows": partial(simulate_independent, training_count=100),
    "linear leaves": partial(simulate_independent, leaves="linear"),
    "heavy tails": partial(simulate_independent, noise="t"),
    "skewed": partial(simulate_independent, noise="lognormal"),
    "skewed, quantile": partial(
        simulate_independent, noise="lognormal", criterion="quantile", quantile=0.9
    ),
    "counts with exposure": partial(simulate_independent, noise="counts", criterion="poisson"),
    "panel with an ID column": simulate_panel,
    "panel, linear leaves": partial(simulate_panel, leaves="linear"),
    "panel, groups given to fit": partial(simulate_panel, key="fit"),
    "panel, 25 large groups": partial(simulate_panel, key="fit", group_count=25, group_size=50),
    "panel, groups given to evaluate": partial(simulate_panel, key="evaluate"),
    "seasonal": partial(simulate_forecast, season=10),
    "seasonal, persistent errors": partial(simulate_forecast, season=10, persistence=0.9),
    "seasonal, 5 rows a day": partial(simulate_forecast, season=10, rows_per_day=5),
    "trend": partial(simulate_forecast, trend=10),
    "trend, linear leaves": partial(simulate_forecast, trend=10, season=5, leaves="linear"),
    "trend, median": partial(simulate_forecast, trend=10, criterion="absolute_error"),
    "random walk": partial(simulate_forecast, persistence=1.0),
}


def evaluate_batch(tree, batch):
    return tree.evaluate(batch.X, batch.y, **batch.keywords)


def has_alarm(evaluation):
    return evaluation.degraded or bool(evaluation.moved)


def shuffle_targets(tree, batch, rng):
    """Shuffle the targets, and their exposures with them."""
    order = rng.permutation(len(batch.y))
    keywords = dict(batch.keywords)
    if "exposure" in keywords:
        keywords["exposure"] = keywords["exposure"][order]
    return Batch(batch.X, batch.y[order], keywords)


def double_errors(tree, batch, rng):
    """Double each error, but keep counts non-negative."""
    predictions = tree.predict(batch.X) * batch.keywords.get("exposure", 1.0)
    y = 2 * batch.y - predictions
    return batch._replace(y=y.clip(0) if "exposure" in batch.keywords else y)
