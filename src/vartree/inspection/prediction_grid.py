"""A model's predictions on a grid over one or two features."""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import FeatureTable, make_missing_column
from vartree.model.formulas import IndicatorTerm
from vartree.model.model import Model
from vartree.model.prediction import find_leaves, predict_at_nodes

# Both are fractions of a numeric feature's range.
_MARGIN_FRACTION = 0.03
_MISSING_CELL_FRACTION = 0.08


class FeatureGrid:
    """One feature divided into cells within which the tree does not split.

    A categorical feature has one cell of width 1 per category in `table`. `max_cells` limits the
    subdivision of a numeric feature. Missing values, if there are any, have the last cell.
    """

    def __init__(self, model: Model, table: FeatureTable, index: int, max_cells: int) -> None:
        self.feature_index = index
        self.feature = model.features[index]
        self.row_values: FloatArray = table.values[index].astype(np.float64)
        """Shape (row_count,)."""
        finite_values = self.row_values[np.isfinite(self.row_values)]
        edges: FloatArray
        if self.feature.is_categorical:
            cell_values = np.unique(finite_values)
            edges = np.arange(len(cell_values) + 1, dtype=np.float64) - 0.5
        else:
            cell_values, edges = _make_numeric_cells(model, index, finite_values, max_cells)

        self.value_range = float(edges[0]), float(edges[-1])
        """The extent of all cells except that for missing values."""
        self.has_missing = bool(np.isnan(self.row_values).any())
        self.missing_cell_width = 1.0
        if not self.feature.is_categorical:
            self.missing_cell_width = _MISSING_CELL_FRACTION * float(np.ptp(edges))
        if self.has_missing:
            cell_values = np.append(cell_values, np.nan)
            edges = np.append(edges, edges[-1] + self.missing_cell_width)
        self.cell_values: FloatArray = cell_values
        """An encoded value from each cell, with shape (cell_count,)."""
        self.edges: FloatArray = edges
        """The cell boundaries, with shape (cell_count + 1,)."""

    def find_representative_rows(self) -> IntArray:
        """Return for each cell a row with its value or the next higher, shape (cell_count,)."""
        order = self.row_values.argsort()
        return order.take(np.searchsorted(self.row_values[order], self.cell_values), mode="clip")


class GridPredictions(NamedTuple):
    """Both arrays have one axis per grid. The first grid runs along the last axis."""

    leaves: IntArray
    predictions: FloatArray


def predict_on_grid(model: Model, table: FeatureTable, grids: list[FeatureGrid]) -> GridPredictions:
    """Predict every combination of the cells of `grids`, which were built from `table`.

    The calendar parts of a date are copied from rows of `table`. All other features are missing.
    """
    cell_indices = np.meshgrid(*(np.arange(len(grid.cell_values)) for grid in grids))
    shape = cell_indices[0].shape
    values = [make_missing_column(cell_indices[0].size)] * len(model.features)
    for grid, cells in zip(grids, cell_indices, strict=True):
        for index in np.flatnonzero(model.source_indices == grid.feature_index).tolist():
            if index == grid.feature_index:
                cell_values = grid.cell_values
            else:
                cell_values = table.values[index][grid.find_representative_rows()]
            values[index] = cell_values[cells.ravel()]
    grid_table = FeatureTable(model.features, values)
    leaves = find_leaves(model.tree, grid_table)
    predictions = predict_at_nodes(model.tree, grid_table, leaves)
    return GridPredictions(leaves.reshape(shape), predictions.reshape(shape))


def _make_numeric_cells(
    model: Model, feature_index: int, finite_values: FloatArray, max_cells: int
) -> tuple[FloatArray, FloatArray]:
    """Return the cell values and the edges, with shapes (cell_count,) and (cell_count + 1,)."""
    edges = _compute_numeric_edges(model, feature_index, finite_values, max_cells)
    cell_values = _compute_midpoints(edges)
    uses_calendar_part = any(
        index != feature_index and model.source_indices[index] == feature_index
        for index in model.tree.used_columns
    )
    if uses_calendar_part:
        # A calendar part can change between any two dates, so each date is a cell.
        dates = np.unique(finite_values)
        if len(dates):
            cell_values = dates[:: 1 + len(dates) // (max_cells + 1)]
        edges = np.concatenate([edges[:1], _compute_midpoints(cell_values), edges[-1:]])
    return cell_values, edges


def _compute_numeric_edges(
    model: Model, feature_index: int, finite_values: FloatArray, max_cells: int
) -> FloatArray:
    """Return the sorted thresholds and the range's ends, plus an even grid for linear leaves."""
    tree = model.tree
    low, high = 0.0, 1.0
    if len(finite_values):
        low, high = float(finite_values.min()), float(finite_values.max())
    margin = _MARGIN_FRACTION * (high - low) or abs(low) * _MARGIN_FRACTION or 0.5
    low -= margin
    high += margin

    indicator_thresholds = [
        term.threshold
        for formula in tree.nonzero_formulas.values()
        for term in formula.terms
        if isinstance(term, IndicatorTerm) and term.column == feature_index
    ]
    thresholds = np.append(
        tree.threshold[tree.column == feature_index], np.array(indicator_thresholds, np.float64)
    )
    # The splits are in level order, so truncation keeps those nearest the root.
    thresholds = thresholds[(thresholds > low) & (thresholds < high)][:max_cells]
    return np.union1d(thresholds, np.linspace(low, high, max_cells if tree.is_linear else 2))


def _compute_midpoints(values: FloatArray) -> FloatArray:
    return values[:-1] / 2 + values[1:] / 2  # a sum of halves cannot overflow
