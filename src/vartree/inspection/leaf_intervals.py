"""Prediction intervals that are computed once per leaf wherever the leaf determines them."""

from functools import cached_property

import numpy as np

from vartree.data.arrays import BoolArray, FloatArray, IntArray
from vartree.data.dataset import FeatureTable
from vartree.inspection.intervals import IntervalPredictor
from vartree.model.prediction import find_unseen_value_nodes
from vartree.model.row_context import RowContext


class CachingIntervalPredictor(IntervalPredictor):
    """Gives the same bounds as its base class, at less cost for many rows of a tree of means."""

    def is_mostly_constant_per_leaf(self, context: RowContext) -> bool:
        return not self.model.tree.is_linear and context.exposure is None

    def compute_cached_bounds(
        self,
        table: FeatureTable,
        leaves: IntArray,
        missing_mask: BoolArray,
        predictions: FloatArray,
        context: RowContext,
    ) -> FloatArray:
        """Like `compute_bounds`. `leaves` and `missing_mask` come from `gather_leaf_values`."""
        if not self.is_mostly_constant_per_leaf(context):
            return self.compute_bounds(table, leaves, predictions, context)
        row_mask = self._find_unseen_value_rows(table, missing_mask)
        if context.horizons is not None:
            row_mask |= context.horizons > 0
        if context.is_new_group is not None:
            row_mask |= context.is_new_group
        rows = np.flatnonzero(row_mask)
        if 2 * len(rows) > len(leaves):  # copying most rows would cost more than the cache saves
            return self.compute_bounds(table, leaves, predictions, context)
        bounds = self._bounds_by_node.take(leaves, axis=0)
        if len(rows):
            subtable = table.take_rows(rows, self.model.tree.used_columns)
            bounds[rows] = self.compute_bounds(
                subtable, leaves[rows], predictions[rows], context.take_rows(rows)
            )
        return bounds

    @cached_property
    def _bounds_by_node(self) -> FloatArray:
        """Shape (node_count, 2). Only the rows of leaves are used."""
        return self.compute_leaf_bounds(np.arange(self.model.tree.node_count), RowContext())

    def _find_unseen_value_rows(self, table: FeatureTable, missing_mask: BoolArray) -> BoolArray:
        """Route the rows again only if a split is categorical or has read a missing value."""
        tree = self.model.tree
        can_have_unseen_values = self.validation.widens_for_unseen_values and any(
            self.model.features[index].is_categorical or missing_mask[index]
            for index in tree.used_columns
        )
        if not can_have_unseen_values:
            return np.zeros(table.row_count, np.bool_)
        return find_unseen_value_nodes(tree, table, self.checks_unseen_values) >= 0
