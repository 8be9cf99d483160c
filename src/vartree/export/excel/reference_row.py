"""The one row that a Calculator starts with if it is given none."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from vartree.data.date_parts import compute_date_part_codes
from vartree.data.schema import Column
from vartree.data.timezones import SECONDS_PER_DAY, SECONDS_PER_HOUR, get_fixed_offset
from vartree.export.excel.cell_numbers import truncate_values
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.model.model import Model

_SEARCH_DAY_COUNT = 28 * 366  # weekdays, months and days repeat together within this period
_DEFAULT_DATE = 1_704_067_200e6  # 2024-01-01


def build_reference_row(model: Model) -> pa.Table:
    """Return a table of one row with all of the model's columns; unused ones are missing."""
    tree = model.tree
    values: dict[int, str | float | None]
    if tree.is_linear:
        values = {domain.column: domain.reference for domain in model.net_effects.domains}
    else:
        values = {index: _find_typical_value(model, index) for index in tree.used_columns}
    for index in model.required_indices:
        if index not in values:
            values[index] = _find_date_with_parts(model, index, values)
    future = model.validation and model.validation.future
    if future and future.time_index is not None:
        values.setdefault(future.time_index, future.last_time)
    columns = model.columns
    return pa.table(
        {column.name: _to_array(column, values.get(index)) for index, column in enumerate(columns)}
    )


def _find_typical_value(model: Model, index: int) -> str | float | None:
    """Return a value that the feature's splits suggest, since a tree of means stores no rows."""
    tree, feature = model.tree, model.features[index]
    splits = np.flatnonzero(tree.column == index)
    splits = splits[np.argsort(-tree.weight[splits], kind="stable")]
    if feature.is_nominal:
        # Estimate each level's weight by dividing that of a branch equally among its levels.
        scores = np.zeros(len(feature.categories))
        for node in splits.tolist():
            codes, branches = tree.get_routes(node)
            weights = tree.weight[tree.first_child[node] + branches]
            scores[codes] += weights / np.bincount(branches)[branches]
        return feature.categories[int(scores.argmax())] if scores.any() else None
    thresholds: list[float] = tree.threshold[splits].tolist()
    threshold = next(filter(math.isfinite, thresholds), None)
    if feature.ordered:
        return feature.categories[int(threshold or 0)]
    if threshold is None:
        return _get_range_end(model, feature)
    if feature.kind == "date":
        return threshold // MICROSECONDS_PER_DAY * MICROSECONDS_PER_DAY
    return float(math.floor(threshold)) if threshold % 1 == 0.5 else float(threshold)


def _get_range_end(model: Model, column: Column) -> float:
    """Return the end of the training range, but no time that is later than the training rows."""
    future = model.validation and model.validation.future
    if future and future.time_index is not None and model.columns[future.time_index] == column:
        return future.last_time
    ends = (item.high for item in model.feature_ranges if item.column == column.name)
    default = _DEFAULT_DATE if column.kind == "date" else 0.0
    return next((end for end in ends if end is not None), default)


def _find_date_with_parts(model: Model, index: int, values: dict[int, str | float | None]) -> float:
    """Return a recent date for column `index` whose calendar parts have their `values`."""
    column = model.columns[index]
    parts = {
        feature.date_part: feature.category_codes[value] if isinstance(value, str) else value
        for part_index, value in values.items()
        if (feature := model.features[part_index]).date_part and feature.source == column.name
    }
    time_of_day = int(parts.get("time") or (parts.get("hour") or 0) * SECONDS_PER_HOUR)
    last_day = int(_get_range_end(model, column) // MICROSECONDS_PER_DAY) - 1
    seconds = (last_day - np.arange(_SEARCH_DAY_COUNT)) * SECONDS_PER_DAY + time_of_day
    is_missing = np.zeros(len(seconds), np.bool_)
    match_counts = np.zeros(len(seconds))
    for part, code in parts.items():
        match_counts += compute_date_part_codes(part, seconds, is_missing) == code
    return float(seconds[match_counts.argmax()] - (get_fixed_offset(column.timezone) or 0)) * 1e6


def _to_array(column: Column, value: Any) -> pa.Array:
    if value is None or column.is_categorical != isinstance(value, str):
        return pa.nulls(1)
    if column.kind == "boolean":
        return pa.array([value == "true"])
    if not column.is_categorical:
        value = truncate_values(column, np.array([value]))[0]
    if column.kind == "date" or column.timezone_kind:
        timestamp = np.array([value if column.is_categorical else int(value)], "M8[us]")
        timezone = "UTC" if column.timezone_kind == "zoned" else None
        return pa.array(timestamp, pa.timestamp("us", timezone))
    return pa.array([value])
