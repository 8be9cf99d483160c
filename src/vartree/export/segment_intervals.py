"""The interval columns of the segment table, and the rows that they hold for."""

from typing import Any

import numpy as np

from vartree.errors import InputError
from vartree.inspection.intervals import IntervalPredictor
from vartree.model.model import Model
from vartree.model.row_context import RowContext, get_default_horizon
from vartree.render.text import formatting

INTERVAL_COVERAGE = 0.9
_PREFIX = f"{INTERVAL_COVERAGE:.0%}"


def build_interval_columns(model: Model, leaves: list[int]) -> dict[str, Any]:
    """Return the columns by name, or none if the rows of a leaf have no common interval."""
    predictor = _make_predictor(model)
    if predictor is None:
        return {}
    future = predictor.validation.future
    horizons = None
    if future and future.calibrations and future.time_index is None:
        horizons = np.full(len(leaves), get_default_horizon(future))
    is_new_by_suffix = {"": True}
    if has_known_group_bounds(predictor):
        is_new_by_suffix = {"": False, " (new group)": True}
    columns: dict[str, Any] = {}
    for suffix, is_new_group in is_new_by_suffix.items():
        context = RowContext(horizons, np.full(len(leaves), is_new_group))
        lower, upper = predictor.compute_leaf_bounds(np.array(leaves), context).T
        columns |= {f"{_PREFIX} from{suffix}": lower, f"{_PREFIX} to{suffix}": upper}
    if conditions := _list_row_conditions(predictor):  # a CSV file has no sheet for notes
        columns[f"{_PREFIX} holds for"] = [f"rows with {'; '.join(conditions)}"] * len(leaves)
    return columns


def describe_interval_columns(model: Model) -> list[str]:
    """Return the legend for the columns of `build_interval_columns`."""
    predictor = _make_predictor(model)
    if predictor is None:
        return []
    lines = [f"'{_PREFIX} from' and '{_PREFIX} to' are the prediction interval of a segment's row."]
    if _list_row_conditions(predictor):
        lines.append(
            f"'{_PREFIX} holds for' says for which rows. For others, use predict_interval."
        )
    elif predictor.validation.widens_for_unseen_values:
        lines.append(
            "A row can have a wider interval if a split on its path never saw its category, or a "
            "missing value, in training."
        )
    return lines


def _make_predictor(model: Model) -> IntervalPredictor | None:
    if model.tree.is_linear:  # each row has its own prediction, and so its own interval
        return None
    try:
        return IntervalPredictor(model, INTERVAL_COVERAGE)
    except InputError:  # the model has no intervals at this coverage
        return None


def has_known_group_bounds(predictor: IntervalPredictor) -> bool:
    """Whether a row of a training group has other bounds than a row of a new group."""
    groups = predictor.validation.new_group
    return bool(groups and groups.key_indices and groups is not predictor.base_scenario)


def _list_row_conditions(predictor: IntervalPredictor) -> list[str]:
    """Return what the columns assume about a row; nothing if that is only its feature values."""
    model, validation = predictor.model, predictor.validation
    conditions = []
    if (future := validation.future) and future.calibrations:
        if future.time_index is None:
            conditions.append("a time at half the longest validated horizon")
        else:
            column = model.columns[future.time_index]
            last_time = formatting.format_threshold(column, future.last_time)
            conditions.append(f"{formatting.quote_name(column.name)} at most {last_time}")
    if groups := validation.new_group:
        name = formatting.quote_name(groups.column or "group")
        if has_known_group_bounds(predictor):
            conditions.append(f"a known {name}, or in the '(new group)' columns a new one")
        else:
            conditions.append(f"a new or known {name}")
    if validation.mean_exposure:
        exposure = formatting.format_rounded(validation.mean_exposure, 4)
        conditions.append(f"the mean exposure in training, {exposure}")
    if conditions and validation.widens_for_unseen_values:
        conditions.append("no category or missing value that a split on their path never saw")
    return conditions
