"""Each column's best split at one node, for explaining the selected split.

The growth kernel is run for one level on each column separately, so the results are exactly those
that growth compares.
"""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, IntArray
from vartree.data.dataset import Dataset, FeatureTable
from vartree.model.model import Model
from vartree.model.monotonic import UNBOUNDED, ValueBounds
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.tree.assembly import assemble_tree
from vartree.tree.presort import SortedRows, sort_rows
from vartree.tree.state import NO_LIMIT, PENDING, GrowthParams, make_growth_params
from vartree.tree.subtrees import SubtreeGrower
from vartree.workers import WorkerPool


class ScoredStump(NamedTuple):
    """A node and its children, if it has any, as a model over all columns of the dataset."""

    model: Model
    gain: float
    """The gain that the search ranks by, divided by (the node's SD) ** `Objective.gain_degree`."""
    violates_constraint: bool = False
    """True if the column's monotonic constraint excludes all its splits. `model` then holds the
    best unconstrained split."""

    @property
    def is_split(self) -> bool:
        return self.model.tree.node_count > 1


class SplitCandidates(NamedTuple):
    best_split: ScoredStump
    best_by_column: dict[int, ScoredStump]
    """The best split of each column that has one. Empty if a stopping rule precedes the search."""


def find_split_candidates(
    dataset: Dataset,
    rows: IntArray,
    settings: Settings,
    depth: int,
    max_branches: int | None = None,
    n_jobs: int | None = 1,
    value_bounds: ValueBounds = UNBOUNDED,
) -> SplitCandidates:
    """Search the node at `depth` that holds `rows`, which has shape (row_count,).

    `max_branches` applies only to `best_split`. `min_impurity_decrease` is not applied, because it
    depends on the rest of the tree.
    """
    table = dataset.table
    column_count = len(table.columns)
    max_depth = int(min(settings.depth_limit, depth + 1))

    with WorkerPool(n_jobs, len(rows) * column_count) as workers:
        sorted_rows = sort_rows(dataset, rows, workers, get_objective(settings).is_quantile)
        params = make_growth_params(settings, sorted_rows.y, sorted_rows.weights, table.columns)
        params = params._replace(max_depth=max_depth, min_gain=0.0)

        def search_columns(columns: slice, params: GrowthParams) -> ScoredStump:
            subtable = FeatureTable(table.columns[columns], table.search_table.values[columns])
            if params.directions is not None:
                params = params._replace(directions=params.directions[columns])
            root = params.make_root(len(rows), depth, value_bounds)
            column_rows = _select_columns(sorted_rows, columns)
            tree, gain = _grow_stump(
                column_rows, subtable, settings, params, root, value_bounds, workers
            )
            tree.column[tree.splits] += columns.start
            return ScoredStump(Model.from_dataset(tree, dataset, settings), gain)

        def search_column(column_index: int) -> ScoredStump:
            columns = slice(column_index, column_index + 1)
            stump = search_columns(columns, params)
            if stump.is_split or not table.columns[column_index].monotonic:
                return stump
            unconstrained = params._replace(directions=np.zeros(column_count, np.int64))
            return search_columns(columns, unconstrained)._replace(violates_constraint=True)

        limited_params = params._replace(max_branches=max_branches or NO_LIMIT)
        best_split = search_columns(slice(0, None), limited_params)
        stumps = workers.map(search_column, range(column_count))
    best_by_column = {index: stump for index, stump in enumerate(stumps) if stump.is_split}
    return SplitCandidates(best_split, best_by_column)


def _select_columns(rows: SortedRows, columns: slice) -> SortedRows:
    """Return `columns` of `rows` for one search. The per-row arrays are copied because a split
    permutes them. The entries are shared, because a split into leaves does not partition them."""
    return SortedRows(
        entries=rows.entries[columns],
        is_nominal=rows.is_nominal[columns],
        row_indices=rows.row_indices.copy(),
        y=rows.y.copy(),
        weights=rows.weights.copy(),
    )


def _grow_stump(
    rows: SortedRows,
    table: FeatureTable,
    settings: Settings,
    params: GrowthParams,
    root: Array,
    value_bounds: ValueBounds,
    workers: WorkerPool,
) -> tuple[Tree, float]:
    """Return the tree grown from `root`, and its gain as defined by `ScoredStump.gain`."""
    grower = SubtreeGrower(rows, table, settings, workers.cancel_flag)
    batch, split_infos = grower.grow_batch(root, params, NO_LIMIT)
    batches = [batch]
    while len(pending := batch.nodes[batch.nodes["stop_reason"] == PENDING]):
        batch, _ = grower.grow_batch(pending, params, NO_LIMIT)
        batches.append(batch)
    tree = assemble_tree(batches, table, workers, params, value_bounds)
    gain_scale = float(tree.sd[0] * params.y_scale) ** params.objective.gain_degree
    if tree.node_count == 1 or not gain_scale:
        return tree, 0.0
    return tree, float(split_infos[0]["gain"]) / gain_scale
