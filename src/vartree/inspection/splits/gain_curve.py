"""The reduction in impurity against the cut, at cuts too far apart to identify any row."""

import math
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.schema import Column
from vartree.inspection.splits.candidate_splits import find_category_cut, tabulate_threshold_splits
from vartree.inspection.splits.disclosure import MIN_DISCLOSED_ROWS
from vartree.inspection.splits.node_targets import NodeTargets
from vartree.inspection.splits.records import AnalysisOptions, NodeAnalysis
from vartree.model.model import Model
from vartree.model.tree import Tree

MAX_CUTS = 40


class GainCurve(NamedTuple):
    """The alternatives to a fitted split on the same column.

    A cut is a threshold. For a nominal column it is a threshold on the categories' ranks when
    they are sorted by prediction.
    """

    column: Column
    reductions: dict[float, float]
    """The reduction at each of at least two cuts, in ascending order of cut."""
    fitted_cut: float
    """NaN or infinite if the fitted split is not a cut in this order."""
    fitted_reduction: float
    node_impurity: float


def compute_gain_curve(
    model: Model, dataset: Dataset, rows: IntArray, analysis: NodeAnalysis, fitted_reduction: float
) -> GainCurve | None:
    """Return the curve of the analyzed node, or None if there are no cuts to compare.

    `rows` are the node's rows of `dataset`, and `fitted_reduction` is the reduction of its split.
    """
    tree = model.tree
    node = analysis.node
    column_index = int(tree.column[node])
    column = model.features[column_index]
    is_multiway = column.is_nominal and model.settings.categorical_split == "multiway"
    if not fitted_reduction or is_multiway:
        return None

    sd = analysis.statistics.sd * analysis.target_scale
    targets = NodeTargets.from_dataset(model, node, dataset, rows, analysis.target_scale, sd)
    x = dataset.table.search_table.values[column_index][rows].astype(np.float64)
    fitted_cut = float(tree.threshold[node])
    if column.is_nominal:
        x, fitted_cut = _rank_categories(targets, x, tree, node)
    reductions = _evaluate_cuts(targets, column, x, _select_cuts(x, fitted_cut), tree)
    if len(reductions) < 2:
        return None
    return GainCurve(column, reductions, fitted_cut, fitted_reduction, targets.impurity)


def _rank_categories(
    targets: NodeTargets, codes: FloatArray, tree: Tree, node: int
) -> tuple[FloatArray, float]:
    """Return the rank of each row's category, and the cut that the split of `node` makes.

    `codes` and the ranks have shape (row_count,). The cut is NaN if the split is not a cut.
    """
    _, row_levels = np.unique(codes, return_inverse=True)  # missing values form one level
    sorted_levels = targets.sort_levels(row_levels)
    last_left_rank = find_category_cut(tree, node, sorted_levels)
    fitted_cut = math.nan if last_left_rank is None else last_left_rank + 0.5
    return sorted_levels.argsort()[row_levels].astype(np.float64), fitted_cut


def _select_cuts(x: FloatArray, fitted_cut: float) -> list[float]:
    """Return `fitted_cut` and cuts near evenly spaced quantiles, `MIN_DISCLOSED_ROWS` apart."""
    values = np.sort(x[~np.isnan(x)])
    quantiles = values[np.linspace(0, len(values) - 1, MAX_CUTS).astype(np.int64)]
    cuts = []
    boundaries = [0, len(values)]  # the row counts to the left of both ends and of each cut
    if math.isfinite(fitted_cut):
        cuts.append(fitted_cut)
        boundaries.append(int(values.searchsorted(fitted_cut, "right")))
    for left_count in np.unique(values.searchsorted(quantiles, "right")).tolist():
        if any(abs(left_count - boundary) < MIN_DISCLOSED_ROWS for boundary in boundaries):
            continue
        below, above = values[left_count - 1 : left_count + 1].tolist()
        midpoint = below / 2 + above / 2
        if below < midpoint < above:
            cuts.append(midpoint)
            boundaries.append(left_count)
    return sorted(cuts)


def _evaluate_cuts(
    targets: NodeTargets, column: Column, x: FloatArray, cuts: list[float], tree: Tree
) -> dict[float, float]:
    """Return the reduction at each allowed cut, with missing values on their better side."""
    if len(cuts) < 2:
        return {}
    bins = np.searchsorted(cuts, x).astype(np.float64)
    bins[np.isnan(x)] = np.nan
    bin_column = Column("bin", "number", monotonic=column.monotonic)
    options = AnalysisOptions(max_listed=2 * len(cuts) + 1)  # lists every candidate
    # `tree` only determines `is_best`, which is not used here.
    candidates = tabulate_threshold_splits(targets, bin_column, bins, tree, options)
    reductions: dict[float, float] = {}
    for split in candidates.splits:
        if split.is_allowed and split.threshold is not None:
            cut = cuts[int(split.threshold)]
            reductions[cut] = max(reductions.get(cut, 0.0), split.reduction)
    return reductions
