"""The parameters, reference metrics and training data with which each criterion is tested."""

import numpy as np
from hypothesis import strategies as st
from sklearn import metrics
from strategies import CATEGORY_COLUMNS
from tree_helpers import make_shop_table


def compute_pinball_loss(y, predictions, **options):
    return metrics.mean_pinball_loss(y, predictions, alpha=0.8, **options)


NON_SQUARED_CRITERIA = {
    "poisson": {"criterion": "poisson"},
    "gamma": {"criterion": "gamma"},
    "absolute_error": {"criterion": "absolute_error"},
    "quantile": {"criterion": "quantile", "quantile": 0.8},
}
ALL_CRITERIA = NON_SQUARED_CRITERIA | {"variance": {}, "sdr": {"criterion": "sdr"}}
REFERENCE_METRICS = {
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "absolute_error": metrics.mean_absolute_error,
    "quantile": compute_pinball_loss,
}
COLUMN_KINDS = ["real", "small integer", "date", *CATEGORY_COLUMNS]
DIRECTIONS_STRATEGY = st.lists(st.sampled_from([1, -1, 0]), min_size=4, max_size=4)


def make_criterion_table(row_count, criterion, seed=0):
    """Return X and y. The targets are counts for "poisson", and otherwise positive amounts."""
    X = make_shop_table(row_count, seed)
    scales = np.exp(X.pop("y").to_numpy() / 12 - 2)
    rng = np.random.default_rng(seed)
    y = rng.poisson(scales).astype(float) if criterion == "poisson" else rng.gamma(4, scales)
    return X, y


def make_targets_valid(case, criterion):
    """Return `case` with its targets moved into the domain of the criterion's loss."""
    if criterion == "gamma":
        return case.replace_fields(y=np.abs(case.y) + 1 / 8)
    if criterion == "poisson":
        y = np.abs(case.y)
        y[0] += 1  # at least one target must be positive
        return case.replace_fields(y=y)
    return case


def make_monotonic_constraints(case, directions):
    """Return a `monotonic_cst` that assigns `directions` to the numeric and date columns."""
    ordered_columns = [name for name, dtype in case.X.dtypes.items() if dtype.kind in "fiM"]
    return dict(zip(ordered_columns, directions, strict=False))
