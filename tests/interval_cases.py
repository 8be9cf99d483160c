"""Fitted trees with each case that changes an interval, and rows that meet those cases."""

import dataclasses
from functools import cache

import numpy as np
import pandas as pd
from msgspec import structs

from vartree import RegressionTree
from vartree.model.calibration import CALIBRATION_PROBABILITIES, IntervalCalibration
from vartree.model.error_scales import ScaleFunction
from vartree.model.scenarios import GroupScenario

FIRST_DAY = pd.Timestamp("2022-01-01")
TRAINING_DAY_COUNT = 600
GRADES = ["poor", "fair", "good"]
_CUSTOMER_COUNT = 90


def make_sales_table(row_count=900, seed=0):
    """Return X and a positive mean. Only `age` has missing values."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, TRAINING_DAY_COUNT, row_count)
    customers = rng.integers(0, _CUSTOMER_COUNT, row_count)
    X = pd.DataFrame(
        {
            "size": rng.uniform(0, 10, row_count),
            "age": rng.uniform(18, 80, row_count),
            "town": rng.choice(list("abcd"), row_count),
            "grade": pd.Categorical(rng.choice(GRADES, row_count), GRADES, ordered=True),
            "member": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "day": FIRST_DAY + pd.to_timedelta(days, "D"),
            "customer": [f"c{customer}" for customer in customers],
        }
    )
    log_mean = X["size"] / 7 + 0.6 * (X.age > 50) + 0.7 * (X.town == "a") + days / 600
    log_mean += 0.4 * X.grade.cat.codes + 0.6 * X.member.astype(float) - 1.5
    log_mean += np.random.default_rng(0).normal(0, 0.2, _CUSTOMER_COUNT)[customers]
    return X.assign(age=X.age.mask(rng.random(row_count) < 0.05)), np.exp(log_mean).to_numpy()


def make_new_rows(row_count=300):
    """Return rows of new customers, with later days, missing values and unseen categories."""
    rng = np.random.default_rng(2)
    X = make_sales_table(row_count, seed=1)[0].astype({"grade": "str"})
    offsets = rng.choice([0, 0, 200, TRAINING_DAY_COUNT, 3000], row_count)
    X["day"] += pd.to_timedelta(offsets, "D")
    last_day = make_sales_table()[0].day.max()
    X.loc[:2, "day"] = last_day + pd.to_timedelta([-1, 0, 1], "us")
    for name in ("town", "grade"):
        X.loc[rng.random(row_count) < 0.08, name] = "never seen"
    return X.mask(rng.random(X.shape) < 0.05).assign(customer="new")


@cache
def fit_interval_case(case, leaves="mean", **parameters):
    """Return the tree for one of `INTERVAL_CASES`. Callers must not modify it."""
    X, mean = make_sales_table()
    rng = np.random.default_rng(3)
    y = np.sqrt(mean) * rng.gamma(20, 1 / 20, len(X))
    arguments = {}
    excluded_names = ["day", "customer"]
    match case:
        case "negative":
            y = -y
        case "counts" | "later counts":
            y, parameters = rng.poisson(mean), {"criterion": "poisson"} | parameters
        case "exposure":
            arguments["exposure"] = rng.uniform(0.1, 1, len(X))
            y = rng.poisson(mean * arguments["exposure"])
            parameters = {"criterion": "poisson"} | parameters
        case "groups" | "detected groups":
            y = np.log(y) + rng.normal(0, 2, _CUSTOMER_COUNT)[pd.factorize(X.customer)[0]]
            excluded_names.remove("customer")
            if case == "groups":
                arguments["groups"] = X.customer
        case "times" | "external times":
            arguments["times"] = X.day
    if case in ("later", "later counts", "times"):
        excluded_names.remove("day")
    if leaves == "linear":
        parameters = {"max_terms": 14, "first_split": "size"} | parameters
    tree = RegressionTree(leaves=leaves, **parameters)
    tree.fit(X.drop(columns=excluded_names), y, **arguments)
    # Some model files have only the scenario of their folds.
    return replace_validation(tree, random=None) if case == "groups" else tree


INTERVAL_CASES = [
    "independent",
    "negative",
    "counts",
    "exposure",
    "later",
    "later counts",
    "times",
    "external times",
    "groups",
    "detected groups",
]


def replace_validation(tree, **fields):
    """Return a copy of the fitted `tree` with other `fields` in its validation results."""
    copy = RegressionTree()
    vars(copy).update(vars(tree))
    validation = structs.replace(tree.model_.validation, **fields)
    copy.model_ = dataclasses.replace(tree.model_, validation=validation)
    return copy


def make_random_calibration(rng, tree, last_time=None):
    """Return a calibration with any combination of options, whether or not a fit selects it."""
    mean = abs(tree.model_.tree.mean[0])
    band_count = rng.choice([1, 4])
    quantiles = np.sort(rng.normal(0, 0.4, (band_count, len(CALIBRATION_PROBABILITIES))))
    scale = ScaleFunction(power=rng.choice([None, 0.0, 0.5, 1.0]))
    if last_time and rng.random() < 0.8:
        doubling_horizon = last_time * rng.uniform(0.001, 0.02)
        scale = ScaleFunction(scale.power, None, doubling_horizon, int(rng.integers(1, 3)))
    return IntervalCalibration(
        leaf_count=tree.get_n_leaves(),
        quantiles=tuple(map(tuple, quantiles.tolist())),
        scale=scale,
        band_edges=tuple(np.sort(rng.uniform(0, 2 * mean, band_count - 1)).tolist()),
        zero_limits=(float(rng.uniform(0, mean)),) * rng.choice([0, 10]),
        is_count=bool(rng.random() < 0.4),
    )


def randomize_scenarios(tree, seed):
    rng = np.random.default_rng(seed)
    validation = tree.model_.validation
    future = validation.future
    random, new_group, later = (
        (make_random_calibration(rng, tree, last_time),)
        for last_time in (None, None, future.last_time)
    )
    if seed % 6 == 1:
        new_group = (structs.replace(new_group[0], is_centered_on_root=True),)
    fields = {"held_out_count": 900, "errors": {}, "baseline": future.baseline}
    return replace_validation(
        tree,
        random=structs.replace(validation.random, calibrations=random) if seed % 3 else None,
        new_group=GroupScenario(**fields, calibrations=new_group) if seed % 2 else None,
        future=structs.replace(
            future, calibrations=later, time_index=future.time_index if seed % 5 else None
        ),
        mean_exposure=0.6 if seed % 4 == 0 else None,
    )
