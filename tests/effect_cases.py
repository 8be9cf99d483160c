"""Linear models whose effects are written by hand, and a fitted one with every kind of effect."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from msgspec import structs

from vartree import RegressionTree
from vartree.model.effects import Effect, FeatureDomain, NetEffects
from vartree.model.formulas import Formula, IndicatorTerm


def make_effect_model(X, entries, reference, link="identity", base=100.0, **effect_fields):
    """Return an estimator with one leaf, whose only effect is on the first column of `X`."""
    tree = RegressionTree(prune=None, date_parts=None).fit(X, pd.Series(1.0, X.index, name="y"))
    model = tree.model_
    domain = FeatureDomain(0, reference, is_date=model.columns[0].kind == "date")
    effect = Effect(0, (0,), tuple(entries), **effect_fields)
    formula = Formula(0.0, (), low=1.0, high=500.0, rmse=1.0, link=link)
    formulas = np.empty(1, object)
    formulas[0] = structs.replace(formula, terms=(IndicatorTerm(0, 1.0, 0.0, 0.0),))
    net = NetEffects(base, link, 0.01, (domain,), (effect,))
    tree.model_ = replace(model, tree=replace(model.tree, formulas=formulas, net_effects=net))
    return tree


def make_rental_table(row_count=1500, seed=0):
    """Return rentals that depend on the hour, rain, a station, a flag and a 0/1 column."""
    rng = np.random.default_rng(seed)
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 9000, row_count), "h")
    station = rng.integers(0, 24, row_count)
    X = pd.DataFrame(
        {
            "time": time,
            "rain": rng.exponential(2, row_count).round(1),
            "station": [f"station_{index}" for index in station],
            "holiday": rng.random(row_count) < 0.3,
            "offer": rng.integers(0, 2, row_count).astype(float),
        }
    )
    is_peak = time.hour.isin([7, 8, 17, 18]) & ~X.holiday
    log_rate = 4 + is_peak - 0.4 * X.rain.clip(upper=3) + 0.3 * (station % 3) + 0.3 * X.offer
    X.loc[::12, "rain"] = np.nan
    return X, pd.Series(rng.poisson(np.exp(log_rate)), name="rentals")


def make_new_rentals():
    """Return rows with missing values, unseen categories and values far out of range."""
    X, _ = make_rental_table(200, seed=1)
    X.loc[::3, "rain"] *= 30
    X.loc[::5, "station"] = "new"
    X.loc[::7, "time"] += pd.Timedelta(days=9000)
    return X.astype({"holiday": object}).mask(np.random.default_rng(2).random(X.shape) < 0.1)


@cache
def fit_rental_tree():
    tree = RegressionTree(leaves="linear", criterion="poisson", prune=None, max_terms=30)
    return tree.set_params(date_parts=["hour", "weekday"]).fit(*make_rental_table())
