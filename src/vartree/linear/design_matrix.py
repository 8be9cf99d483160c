"""The input of the term search: the dataset shuffled, scaled and binned once for all folds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.row_hashing import shuffle_rows_by_hash
from vartree.data.schema import Column
from vartree.data.step_rounding import ceil_to_step
from vartree.data.time_columns import TimeUnit, find_last_time, find_time_columns
from vartree.jit import compile_kernel
from vartree.linear.clip_bounds import ClipBound, find_clip_bounds
from vartree.linear.fixed_structure import FixedStructure
from vartree.model.formulas import MAX_EXPONENT
from vartree.model.prediction import find_leaves
from vartree.model.rounding import get_display_unit, round_to_precision
from vartree.model.settings import Settings
from vartree.workers import WorkerPool

MIN_PARALLEL_ROWS = 10_000  # encoding a shorter column mostly holds the GIL
MAX_TRANSFORMS = 2  # linear and logarithmic
_TAIL_QUANTILES = np.array([0.004, 0.012])  # the tails need finer bins than the center
BIN_QUANTILES = np.concatenate([_TAIL_QUANTILES, np.arange(1, 28) / 28, 1 - _TAIL_QUANTILES[::-1]])
MAX_EDGES = len(BIN_QUANTILES) + 2  # one more for the median, and one for the missing-value bin
MAX_LEVELS = 50_000  # less frequent categories get no effect of their own
MIN_LOG_RANGE_RATIO = 2.0  # below this ratio of maximum to minimum, a logarithm is nearly linear
OUTLYING_TIME_WEIGHT = 1e-3  # a row with a mistyped date must not bend the end of a trend
MAX_LOG_BOUND = 340  # keeps the square of a clip bound finite and nonzero

COLUMN_DTYPE = np.dtype(
    [
        ("bin_count", np.int64),
        ("missing_bin", np.int64),  # -1 if the column is nominal
        ("first_transform", np.int64),  # an index into `scaled_values`; -1 if it is nominal
        ("slope_count", np.int64),  # the number of its transforms that may have slopes
        ("monotonic_sign", np.int64),  # the direction of its monotonic constraint, or 0
        ("is_nominal", np.bool_),
        ("is_required", np.bool_),  # whether it must have a term
        ("is_coarse", np.bool_),  # whether a threshold may also lie inside a bin
    ],
    align=True,
)


class DesignMatrix(NamedTuple):
    columns: Array
    """Shape (column_count,), of `COLUMN_DTYPE`."""
    bins: Array
    """Shape (column_count, row_count). In an ordered column, the missing-value bin follows the
    median's. In a nominal column, bin 0 holds the categories beyond `MAX_LEVELS`."""
    scaled_values: Array
    """Shape (transform_count, row_count): the output of each `FeatureTransform`. A column's linear
    transform is followed by its logarithmic one, if it has one."""
    knots: FloatArray
    """Shape (transform_count, MAX_EDGES + 1): the scaled upper edge of each bin."""
    bin_means: FloatArray
    """Shape (transform_count, MAX_EDGES + 1): the mean scaled value in each bin."""
    y: FloatArray
    weights: FloatArray
    tail_mask: BoolArray
    """Shape (row_count,): the rows in a column's long tail. An extreme target is expected there,
    so it is not treated as an outlier."""
    feature_count: int
    """The number of feature columns. Each further column holds the leaves of a `FixedStructure`."""


@dataclass(frozen=True)
class FeatureTransform:
    """Maps a column's values to scaled values, which are 0 at the median and span about 1."""

    clip_bounds: tuple[ClipBound, ClipBound]
    minimum: float
    maximum: float
    """`minimum` and `maximum` are the training range after clipping."""
    median: float
    is_log: bool

    def apply_scale(self, values: Array | float) -> Array:
        return np.log(values) if self.is_log else np.asarray(values)

    @property
    def span(self) -> float:
        return float(self.apply_scale(self.maximum) - self.apply_scale(self.minimum)) or 1.0

    def restrict_range(self, values: FloatArray) -> FeatureTransform:
        """Return a copy with the range of `values`, a fold's training values, for clip bounds."""
        minimum = max(self.minimum, float(np.fmin.reduce(values, initial=self.median)))
        maximum = min(self.maximum, float(np.fmax.reduce(values, initial=self.median)))
        return replace(self, minimum=minimum, maximum=maximum)

    def restore_value(self, scaled_value: float) -> float:
        """Return the column's value for a scaled one."""
        value = float(self.apply_scale(self.median)) + scaled_value * self.span
        return math.exp(min(value, MAX_EXPONENT)) if self.is_log else value

    def normalize_values(self, values: Array) -> Array:
        """Return float32 values of the same shape. Missing values map to 0, as the median does."""
        clipped = self.apply_scale(values.clip(self.minimum, self.maximum))
        scaled: Array = ((clipped - self.apply_scale(self.median)) / self.span).astype(np.float32)
        scaled[np.isnan(scaled)] = 0.0
        return scaled


class ColumnEncoding(NamedTuple):
    """The information needed to convert a column's terms back to its original units."""

    column_index: int
    """The index into the dataset's columns."""
    transforms: list[FeatureTransform]
    edges: Array
    """The upper edge of each bin or, in a nominal column, the category code of each."""


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    dataset: Dataset
    row_indices: IntArray
    """The dataset row of each design row. The order is shuffled, so any prefix is a fair sample."""
    design: DesignMatrix
    encodings: list[ColumnEncoding]
    target_scale: float
    """The power of two by which the targets were divided to give `design.y`."""
    get_column_values: Callable[[int], FloatArray]
    """Returns a dataset column in the design's row order; shape (row_count,)."""
    fixed_structures: Sequence[FixedStructure]
    """Empty, or one for the whole dataset followed by one for each fold."""
    time_units: dict[int, TimeUnit]
    """For each dataset column of dates or years."""

    def get_encoding(self, column_index: int) -> ColumnEncoding:
        return next(item for item in self.encodings if item.column_index == column_index)


def encode_dataset(
    dataset: Dataset,
    settings: Settings,
    workers: WorkerPool,
    fixed_structures: Sequence[FixedStructure] = (),
) -> EncodedDataset:
    table = dataset.table
    column_indices = [
        index
        for index, column in enumerate(table.columns)
        if column.name not in settings.excluded_features
    ]
    rows = shuffle_rows_by_hash(dataset, column_indices)
    y = dataset.y[rows]
    weights = dataset.compute_relative_weights(rows)
    time_units = {
        time.column_index or 0: time.unit for time in find_time_columns(dataset, column_indices)
    }
    last_times = {}
    for index in time_units:
        times = table.values[index][rows]
        last_times[index] = find_last_time(times)
        weights[times > last_times[index]] *= OUTLYING_TIME_WEIGHT
    target_scale = 2.0 ** min(math.frexp(float(abs(y).max()))[1], 1023)

    # Every ordered column reserves all its transforms, since unwritten pages take no memory.
    is_ordered = [not table.columns[index].is_nominal for index in column_indices]
    transform_offsets = np.cumsum([0, *is_ordered]) * MAX_TRANSFORMS
    design = _allocate_design(
        y / target_scale,
        weights / weights.mean(),
        feature_count=len(column_indices),
        structure_count=len(fixed_structures),
        transform_count=transform_offsets[-1],
    )
    design.columns["is_required"][: design.feature_count] = [
        table.columns[index].name in settings.required_features for index in column_indices
    ]
    for design_index, structure in enumerate(fixed_structures, design.feature_count):
        leaves = find_leaves(structure.tree, table)[rows]
        _store_nominal_column(design, design_index, leaves, structure.tree.node_count)

    def get_column_values(column_index: int) -> FloatArray:
        return np.asarray(np.ascontiguousarray(table.values[column_index]).take(rows), np.float64)

    def encode_column(design_index: int) -> ColumnEncoding:
        column_index = column_indices[design_index]
        column = table.columns[column_index]
        values = get_column_values(column_index)
        if column.is_nominal:
            levels, bins = _bin_categories(values, len(column.categories))
            _store_nominal_column(design, design_index, bins, len(levels))
            return ColumnEncoding(column_index, transforms=[], edges=levels)
        transforms, edges = _fit_transforms(
            values, design.y, design.weights, column, last_times.get(column_index)
        )
        encoding = ColumnEncoding(column_index, transforms, edges)
        first_transform = int(transform_offsets[design_index])
        _store_ordered_column(design, design_index, first_transform, values, encoding, column)
        return encoding

    pool = workers if len(rows) > MIN_PARALLEL_ROWS else workers.make_serial_pool()
    return EncodedDataset(
        dataset=dataset,
        row_indices=rows,
        design=design,
        encodings=pool.map(encode_column, range(design.feature_count)),
        target_scale=target_scale,
        get_column_values=cache(get_column_values),
        fixed_structures=fixed_structures,
        time_units=time_units,
    )


def _allocate_design(
    y: FloatArray,
    weights: FloatArray,
    feature_count: int,
    structure_count: int,
    transform_count: int,
) -> DesignMatrix:
    column_count = feature_count + structure_count
    return DesignMatrix(
        columns=np.zeros(column_count, COLUMN_DTYPE),
        bins=np.empty((column_count, len(y)), np.uint16),
        scaled_values=np.empty((transform_count, len(y)), np.float32),
        knots=np.zeros((transform_count, MAX_EDGES + 1)),
        bin_means=np.zeros((transform_count, MAX_EDGES + 1)),
        y=y,
        weights=weights,
        tail_mask=np.zeros(len(y), np.bool_),
        feature_count=feature_count,
    )


def _bin_categories(values: FloatArray, category_count: int) -> tuple[IntArray, Array]:
    """Return the category code of each bin (bin_count,), and the bin of each row (row_count,).

    Bin 0 holds the rare categories and has the code -1. Missing values have `category_count`.
    """
    codes = np.fmin(values, category_count).astype(np.intp)
    counts = np.bincount(codes)
    level_count = min(MAX_LEVELS, int(np.count_nonzero(counts)))
    frequent_codes = np.sort(np.argsort(-counts, kind="stable")[:level_count])
    bin_by_code = np.zeros(category_count + 1, np.uint16)
    bin_by_code[frequent_codes] = np.arange(1, level_count + 1)
    return np.append(-1, frequent_codes), bin_by_code[codes]


def _store_nominal_column(
    design: DesignMatrix, design_index: int, bins: Array, bin_count: int
) -> None:
    design.bins[design_index] = bins
    record = design.columns[design_index]
    record["bin_count"] = bin_count
    record["missing_bin"] = record["first_transform"] = -1
    record["is_nominal"] = True


def _fit_transforms(
    values: FloatArray, y: FloatArray, weights: FloatArray, column: Column, last_time: float | None
) -> tuple[list[FeatureTransform], FloatArray]:
    """Return the column's transforms and its bin edges. The arguments have shape (row_count,)."""
    is_finite = np.isfinite(values)
    sorted_values = np.sort(values[is_finite]) if is_finite.any() else np.zeros(1)
    if column.is_categorical:
        lower = ClipBound(sorted_values[0], tail_start=-np.inf)
        upper = ClipBound(sorted_values[-1])
    else:
        lower, upper = find_clip_bounds(values, sorted_values, y, weights)
    if last_time is not None and last_time < sorted_values[-1]:
        upper = ClipBound(last_time)
    sorted_values = sorted_values.clip(lower.limit, upper.limit)
    minimum, maximum = sorted_values[0], sorted_values[-1]
    edges = _find_bin_edges(sorted_values, column)
    median_bin = min(edges.searchsorted(sorted_values[len(sorted_values) // 2]), len(edges) - 1)
    median = float(edges[median_bin])
    transforms = [
        FeatureTransform((lower, upper), float(minimum), float(maximum), median, is_log=False)
    ]
    is_quantity = column.kind == "number" and not column.time_kind and len(edges) > 3
    if (
        is_quantity
        and minimum > 1e-100
        and maximum > MIN_LOG_RANGE_RATIO * minimum
        and not (values <= 0).any()
    ):
        transforms.append(_fit_log_transform(values, y, weights, median))
    # Repeating the median's edge creates a bin of zero width for the missing values.
    return transforms, np.insert(edges, median_bin, median)


def _fit_log_transform(
    values: FloatArray, y: FloatArray, weights: FloatArray, median: float
) -> FeatureTransform:
    logs = np.log(values)
    log_bounds = find_clip_bounds(logs, np.sort(logs[np.isfinite(logs)]), y, weights)
    lower, upper = (
        ClipBound(*np.exp(np.clip(bound, -MAX_LOG_BOUND, MAX_LOG_BOUND)).tolist())
        for bound in log_bounds
    )
    clipped = values[np.isfinite(values)].clip(lower.limit, upper.limit)
    minimum, maximum = float(clipped.min()), float(clipped.max())
    return FeatureTransform((lower, upper), minimum, maximum, median, is_log=True)


def _find_bin_edges(sorted_values: FloatArray, column: Column) -> FloatArray:
    """Return the distinct values or, if there are too many, round numbers near the quantiles."""
    edges = np.unique(sorted_values)
    if len(edges) > len(BIN_QUANTILES):
        edges = np.unique(sorted_values[(BIN_QUANTILES * len(sorted_values)).astype(np.intp)])
        if len(edges) > 1 and not column.is_categorical:
            edges = _round_edges(edges, column)
    if column.round_to:
        edges = ceil_to_step(edges, column.round_to)
    return np.unique(edges)


def _round_edges(edges: FloatArray, column: Column) -> FloatArray:
    """Round each edge to the precision of the distance to its nearest neighbor."""
    display_unit = get_display_unit(column)
    display_edges = edges / display_unit
    widths = np.diff(display_edges)
    precisions = np.minimum(np.append(widths[0], widths), np.append(widths, widths[-1]))
    rounded = map(round_to_precision, display_edges.tolist(), precisions.tolist(), strict=True)
    rounded_edges: FloatArray = np.array(list(rounded)) * display_unit
    return np.rint(rounded_edges) if column.kind == "date" else rounded_edges


def _store_ordered_column(
    design: DesignMatrix,
    design_index: int,
    first_transform: int,
    values: FloatArray,
    encoding: ColumnEncoding,
    column: Column,
) -> None:
    edges = encoding.edges
    linear = encoding.transforms[0]
    lower, upper = linear.clip_bounds
    is_in_tail = (values < lower.tail_start) | (values > upper.tail_start)
    design.tail_mask[np.flatnonzero(is_in_tail)] = True

    bins = design.bins[design_index]
    missing_bin = int(edges.searchsorted(linear.median)) + 1
    _assign_bins(values.clip(linear.minimum, linear.maximum), edges, missing_bin, bins)
    row_counts = np.maximum(np.bincount(bins, minlength=MAX_EDGES + 1), 1)
    for index, transform in enumerate(encoding.transforms, first_transform):
        design.scaled_values[index] = transform.normalize_values(values)
        design.knots[index] = 1.0
        design.knots[index, : len(edges)] = transform.normalize_values(edges)
        bin_sums = np.bincount(bins, design.scaled_values[index], MAX_EDGES + 1)
        design.bin_means[index] = bin_sums / row_counts

    record = design.columns[design_index]
    record["bin_count"] = len(edges) + 1
    record["missing_bin"] = missing_bin
    record["first_transform"] = first_transform
    record["monotonic_sign"] = column.monotonic
    is_banded = column.is_categorical or column.round_to
    if not is_banded and linear.maximum - linear.minimum > 1e-150:
        record["slope_count"] = len(encoding.transforms)
    if not column.round_to:
        row_bin_means = design.bin_means[first_transform][bins]
        record["is_coarse"] = (row_bin_means != design.scaled_values[first_transform]).any()


@compile_kernel
def _assign_bins(values: FloatArray, edges: FloatArray, missing_bin: int, bins: Array) -> None:
    """Write the bin of each of `values` to `bins`; both have shape (row_count,)."""
    for row in range(len(values)):
        bin_index = 0
        for edge in edges:
            bin_index += edge < values[row]
        bins[row] = missing_bin if np.isnan(values[row]) else bin_index
