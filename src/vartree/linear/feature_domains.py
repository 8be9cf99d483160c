"""Each feature's reference value and training range."""

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.feature_ranges import round_outward
from vartree.data.schema import Column
from vartree.linear.design_matrix import ColumnEncoding, EncodedDataset
from vartree.model.effects import FeatureDomain
from vartree.model.rounding import get_display_unit

MIN_REFERENCE_FRACTION = 0.5
"""A reference category has at least this fraction of the weight of the most common one."""


def describe_feature(
    encoded: EncodedDataset, encoding: ColumnEncoding, rows: IntArray, is_trend: bool
) -> FeatureDomain:
    """Describe a column on `rows` of the design."""
    index = encoding.column_index
    column = encoded.dataset.table.columns[index]
    values = encoded.get_column_values(index)[rows]
    if column.is_categorical:
        y, weights = encoded.design.y[rows], encoded.design.weights[rows]
        return FeatureDomain(index, _select_reference_category(column, values, y, weights))
    transforms = [transform.restrict_range(values) for transform in encoding.transforms]
    minimum = min(transform.minimum for transform in transforms)
    maximum = max(transform.maximum for transform in transforms)
    is_integer = column.kind == "number" and not (values[np.isfinite(values)] % 1).any()
    low, high = round_range(column, minimum, maximum, is_integer)
    reference = min(max(transforms[0].median, low), high)
    return FeatureDomain(index, reference, low, high, is_integer, column.kind == "date", is_trend)


def round_range(column: Column, low: float, high: float, is_integer: bool) -> tuple[float, float]:
    """Widen a range to round numbers, which are whole days for a date."""
    unit = get_display_unit(column)
    rounded_low, rounded_high = round_outward(low / unit, high / unit)
    if column.kind == "date":
        return float(np.floor(low / unit)) * unit, float(np.ceil(high / unit)) * unit
    if is_integer:
        return float(np.floor(rounded_low)), float(np.ceil(rounded_high))
    return rounded_low, rounded_high


def _select_reference_category(
    column: Column, values: FloatArray, y: FloatArray, weights: FloatArray
) -> str | float:
    """Return the common category whose mean target is the most typical."""
    category_count = len(column.categories)
    if not category_count:
        return 0.0
    codes = np.fmin(values, category_count).astype(np.intp)
    totals = np.bincount(codes, weights, category_count)[:category_count]
    if column.date_part:  # the middle of the week or year, which a split rarely sets apart
        return column.categories[int(np.searchsorted(totals.cumsum(), totals.sum() / 2))]
    deviations = np.bincount(codes, weights * (y - np.average(y, weights=weights)), category_count)
    common = np.flatnonzero(totals >= MIN_REFERENCE_FRACTION * totals.max())
    distances = abs(deviations[common]) / np.maximum(totals[common], 1e-300)
    return column.categories[int(common[distances.argmin()])]
