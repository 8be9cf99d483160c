"""`get_effects` and `base_value_`, evaluated independently and compared with `predict`."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from effect_cases import fit_rental_tree, make_effect_model, make_new_rentals
from render_cases import (
    HOME_PRICES,
    HOMES,
    fit_sales_tree,
    fit_unpruned,
    ignore_unseen_value_warnings,
    make_out_of_range_sales,
)

from vartree import InputError
from vartree.model.effects import EffectEntry


def convert_to_number(value):
    return pd.Timestamp(value).value // 1000 if isinstance(value, dt.datetime) else value


def evaluate_entries(entries, value, apply_link):
    """Return one column's effect on the scale of the link."""
    effects = {(entry["kind"], entry["value"]): apply_link(entry["effect"]) for entry in entries}
    if pd.isna(value):
        return effects.get(("missing", None), 0.0)
    points = {point: effect for (kind, point), effect in effects.items() if kind == "point"}
    if not points:
        return effects.get(("level", value), effects.get(("unseen", None), 0.0))
    positions = list(map(convert_to_number, points))
    return np.interp(convert_to_number(value), positions, list(points.values()))


@ignore_unseen_value_warnings
@pytest.mark.parametrize("name", ["identity", "log", "rentals"])
@pytest.mark.slow
def test_base_and_effects_reproduce_the_predictions(name):
    if name == "rentals":
        tree, X = fit_rental_tree(), make_new_rentals()
        parts = {
            "hour of time": X.time.dt.hour,
            "weekday of time": X.time.dt.day_name().str[:3],
            "month of time": X.time.dt.month_name().str[:3],
        }
    else:
        tree, X, parts = fit_sales_tree(name), make_out_of_range_sales(), {}
    apply_link, invert_link = (float, float) if name == "identity" else (np.log, np.exp)
    effects = tree.get_effects()
    expected = []
    for leaf, row in zip(tree.apply(X), X.assign(**parts).to_dict("records"), strict=True):
        total = apply_link(tree.base_value_)
        for column, value in row.items():
            entries = [item for item in effects if item["column"] == column]
            entries = [item for item in entries if leaf in item["leaves"]]
            total += evaluate_entries(entries, value, apply_link)
        formula = tree.model_.tree.formulas[leaf]
        expected.append(np.clip(invert_link(total), formula.low, formula.high))
    assert tree.predict(X) == pytest.approx(expected, rel=1e-9, abs=1e-6)


def test_only_a_neutral_entry_without_rows_is_omitted():
    entries = [EffectEntry("a", 0.0, False, 7, 7.0, 0.0, 0.0), EffectEntry("b", 1200.0)]
    missing, unseen = EffectEntry(None, 0.0, False, 2), EffectEntry(None, 0.0, False, 0)
    X = pd.DataFrame({"town": ["a", "b"]})
    effects = make_effect_model(X, entries, "a", missing=missing, unseen=unseen).get_effects()
    assert [entry["kind"] for entry in effects] == ["level", "level", "missing"]
    assert effects[0] == {
        "column": "town",
        "leaves": [0],
        "kind": "level",
        "value": "a",
        "effect": 0,
        "rows": 7,
        "ci_low": 0,
        "ci_high": 0,
    }
    assert str(pickle.loads(pickle.dumps(effects))).splitlines()[:4] == [
        "column  leaves  kind     value  effect  rows  ci_low  ci_high",
        "town    0       level    a           0     7       0        0",
        "town    0       level    b       1,200",
        "town    0       missing              0     2",
    ]


@pytest.mark.parametrize(
    ("values", "entry", "expected"),
    [
        ([True, False], EffectEntry("true", 2.0), True),
        (pd.Categorical([3, 7]), EffectEntry("7", 2.0), 7),
        ([0.1, 0.9], EffectEntry(0.5, 2.0, is_after=True), np.nextafter(0.5, 1).item()),
        (pd.to_timedelta([1, 9], "h"), EffectEntry(5400.0, 2.0), dt.timedelta(minutes=90)),
        (
            pd.to_datetime([0, 9], unit="D", utc=True),
            EffectEntry(86_400e6, 2.0, is_after=True),
            dt.datetime(1970, 1, 2, microsecond=1, tzinfo=dt.UTC),
        ),
    ],
)
def test_values_have_the_type_of_their_column(values, entry, expected):
    tree = make_effect_model(pd.DataFrame({"x": values}), [entry], entry.value)
    (row,) = tree.get_effects()
    assert row["value"] == expected
    assert type(row["value"]) is type(expected)


def test_tree_of_means_has_no_effects():
    with pytest.raises(InputError, match="leaves='linear'"):
        fit_unpruned(HOMES, HOME_PRICES).get_effects()
