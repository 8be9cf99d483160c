"""Split stability on tables with a known structure."""

import numpy as np
import pandas as pd
import pytest
from model_variants import fit_variant, make_policy_table, parametrize_variants

from vartree import InputError, RegressionTree


def test_strong_split_recurs_and_correlated_column_is_the_alternative():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (1000, 3)), columns=["strong", "weak", "noise"])
    X["correlated"] = X.weak + rng.normal(0, 0.03, 1000)
    y = 10 * (X.strong.to_numpy() > 4) + 2 * (X.weak.to_numpy() > 5) + rng.normal(size=1000)

    result = RegressionTree(max_leaf_nodes=4).fit(X, y).stability(X, y)

    root, *other_splits = result.splits
    assert (root["column"], root["kept"], root["rival"]) == ("strong", 1, "")
    assert 3.9 < root["low"] <= root["threshold"] <= root["high"] < 4.1
    assert any(split["rival"] for split in other_splits)
    for split in other_splits:
        assert {split["column"], split["rival"]} <= {"weak", "correlated", ""}
        assert split["kept"] + split["rival_share"] == pytest.approx(1)
    used_fractions = {row["column"]: row["used"] for row in result.columns}
    assert used_fractions["strong"] == 1
    assert used_fractions.get("noise", 0) == 0
    assert "100%" in str(result)
    assert "<table>" in result._repr_html_()


@pytest.mark.slow
@parametrize_variants
def test_result_is_deterministic_for_any_thread_count(variant):
    tree = fit_variant(variant)
    X, y = make_policy_table()
    serial = tree.set_params(n_jobs=1).stability(X, y, n_resamples=6)
    parallel = tree.set_params(n_jobs=-1).stability(X, y, n_resamples=6)
    assert serial == parallel
    assert {row["column"] for row in serial.columns if row["used"] == 1} >= {"age", "size"}


def test_first_split_recurs_in_every_refit():
    tree = fit_variant("variance", first_split="region")
    root = tree.stability(*make_policy_table(), n_resamples=5).splits[0]
    assert (root["column"], root["kept"]) == ("region", 1)


def test_data_other_than_the_training_data_is_rejected():
    with pytest.raises(InputError, match="not the data"):
        fit_variant("variance").stability(*make_policy_table(seed=1))


def test_excessive_resample_count_is_rejected():
    with pytest.raises(InputError, match=r"resamples.*10,000"):
        fit_variant("variance").stability(*make_policy_table(), n_resamples=10**6)


def test_resampling_groups_reveals_a_split_that_fits_their_noise():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 40)
    X = rng.normal(size=(30, 5))[groups]
    y = rng.normal(size=30)[groups] + rng.normal(0, 0.1, len(groups))
    tree = RegressionTree(prune=None, max_depth=1).fit(X, y)

    by_row, by_group = tree.stability(X, y), tree.stability(X, y, groups=groups)

    assert by_group.splits[0]["kept"] < by_row.splits[0]["kept"] - 0.2
    assert "half of the 30 groups" in str(by_group)
    with pytest.raises(InputError, match="one group"):
        tree.stability(X, y, groups=np.zeros(len(y)))
