"""Selecting the link function and the term count of a tree with linear leaves."""

from collections.abc import Callable, Iterable

import numpy as np
from msgspec import structs

from vartree.data.arrays import BoolArray, IntArray
from vartree.data.dataset import Dataset
from vartree.linear.design_matrix import EncodedDataset, encode_dataset
from vartree.linear.fixed_structure import FixedStructure
from vartree.linear.state import TermSearchParams
from vartree.linear.term_search import TermSearch, generate_budgets, make_term_search_params
from vartree.linear.tree_builder import LinearTreeBuilder
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.model.validation import PruningRule, SubtreeScore
from vartree.objectives import get_objective
from vartree.training.selection.pruning import ALPHA_TOLERANCE
from vartree.training.selection.subtree_selection import compute_error_tolerance
from vartree.training.selection.term_path import TermPath, advance_paths
from vartree.tree.forced_split import get_first_split, grow_forced_stump
from vartree.workers import ProgressCallback, WorkerPool

EARLY_STOPPING_ROUNDS = 4
"""A search stops after this many budgets without improvement, over which the budget doubles."""
# At or above both limits, each budget is so slow that EARLY_STOPPING_ROUNDS is halved.
EXPENSIVE_BUDGET_INDEX = 18
EXPENSIVE_ROW_COUNT = 20_000
MIN_BUDGET_COUNT = 8
"""This many budgets are always evaluated, because small models improve irregularly."""
ERROR_TOLERANCE = 1e-9
"""The rounding error of an exact fit, as a fraction of the loss of the intercept alone."""
LINK_ELIMINATION_MARGIN = 2.0
"""A link is eliminated when its relative excess loss is more than this divided by the budget."""
MAX_LINK_BUDGET = 20
"""From this budget on, only the best link continues."""
TOLERANCE_FACTOR = 0.2
"""Terms get this fraction of the tolerance for leaves, since a few more cost a reader little."""
SMALLER_TREE_LEAF_COUNTS = (1, 2, 4, 8, 16)
EXPECTED_BUDGET_COUNT = 25
"""Used only to report progress."""


def grow_unvalidated_linear_trees(
    dataset: Dataset,
    settings: Settings,
    workers: WorkerPool,
    fixed_structure: FixedStructure | None = None,
) -> list[Tree]:
    """Return the largest fit of the search, as pruning would select a smaller one.

    Return trees in ascending order of size."""
    encoded_dataset, params = _prepare_search(dataset, settings, workers, fixed_structure)
    search = TermSearch(encoded_dataset, np.arange(len(encoded_dataset.row_indices)), params)
    for budget in generate_budgets(encoded_dataset, settings):
        workers.map(search.grow_to_budget, [budget])  # The calling thread stays free for Ctrl-C.
        largest_fit_index = np.argmax([fit.complexity for fit in search.fits])
        if len(search.fits) - largest_fit_index > EARLY_STOPPING_ROUNDS:
            break
    complexities = [fit.complexity for fit in search.fits]
    selected_index = len(complexities) - 1 - int(np.argmax(complexities[::-1]))
    trees = build_linear_trees(encoded_dataset, settings, search, selected_index)
    return list(trees.values())


def make_subsample_grower(
    dataset: Dataset, settings: Settings, reference_tree: Tree, workers: WorkerPool
) -> Callable[[BoolArray], Tree]:
    """Return a function that grows a tree with the link and the term count of `reference_tree`.

    The function takes a mask of training rows, shape (row_count,).
    """
    settings = structs.replace(
        settings, link=reference_tree.formulas[0].link, max_terms=max(reference_tree.term_count, 3)
    )
    encoded_dataset, params = _prepare_search(dataset, settings, workers)
    builder = LinearTreeBuilder(encoded_dataset, settings)

    def grow_tree(train_mask: BoolArray) -> Tree:
        train_rows = np.flatnonzero(train_mask[encoded_dataset.row_indices])
        search = TermSearch(encoded_dataset, train_rows, params)
        for budget in generate_budgets(encoded_dataset, settings):
            search.grow_to_budget(budget)
        return builder.build_tree(search.fits[-1])

    return grow_tree


def _prepare_search(
    dataset: Dataset,
    settings: Settings,
    workers: WorkerPool,
    fixed_structure: FixedStructure | None = None,
) -> tuple[EncodedDataset, TermSearchParams]:
    """Encode `dataset` for a search without folds, which uses the first candidate link."""
    if fixed_structure is None:
        structures = make_first_split_structures(dataset, settings, [dataset.active_rows], workers)
    else:
        structures = [fixed_structure]
    encoded_dataset = encode_dataset(dataset, settings, workers, structures)
    is_log = list_candidate_links(encoded_dataset, settings)[0]
    return encoded_dataset, make_term_search_params(encoded_dataset, settings, is_log)


def make_first_split_structures(
    dataset: Dataset, settings: Settings, training_sets: Iterable[IntArray], workers: WorkerPool
) -> list[FixedStructure]:
    """Return the best mean-leaf split on `first_split`, if any, for each array of training rows."""
    if settings.first_split is None:
        return []
    split = get_first_split(dataset, settings)
    stumps = (
        grow_forced_stump(dataset, rows, settings, split, workers, for_linear_leaves=True)
        for rows in training_sets
    )
    return [FixedStructure(stump) for stump in stumps]


def list_candidate_links(encoded_dataset: EncodedDataset, settings: Settings) -> list[bool]:
    """Return `is_log` for each candidate link. A constant target always has the identity link."""
    y = encoded_dataset.design.y
    if settings.link == "log" or "identity" not in get_objective(settings).links:
        return [bool(np.ptp(y))]
    if settings.link == "auto" and 0 <= y.min() < y.max():
        return [False, True]
    return [False]


def select_link(paths: list[TermPath], workers: WorkerPool, progress: ProgressCallback) -> TermPath:
    """Raise the budget with all links until one is clearly best, then until that one converges."""
    for budget_index, budget in enumerate(paths[0].budgets, start=1):
        advance_paths(paths, budget_index, workers, includes_full_search=True)
        progress(1 / EXPECTED_BUDGET_COUNT)
        link_losses = {path: _compute_link_loss(path, budget_index) for path in paths}
        paths = sorted(paths, key=link_losses.__getitem__)
        if budget_index >= MIN_BUDGET_COUNT:
            margin = LINK_ELIMINATION_MARGIN / budget
            is_decided = link_losses[paths[-1]] / (1 + margin) > link_losses[paths[0]]
            if is_decided or budget >= MAX_LINK_BUDGET:
                del paths[1:]
        is_complete = all(len(path.mean_losses) == budget_index + 1 for path in paths)
        if is_complete and all(_has_converged(path) for path in paths):
            break
    return paths[0]


def _compute_link_loss(path: TermPath, budget_index: int) -> float:
    """Return the mean of the three lowest losses, which is more stable than the minimum."""
    return float(np.mean(sorted(path.winsorized_losses[: budget_index + 1])[:3]))


def _has_converged(path: TermPath) -> bool:
    losses = path.winsorized_losses
    if len(losses) <= MIN_BUDGET_COUNT:
        return False
    is_expensive = (
        len(losses) >= EXPENSIVE_BUDGET_INDEX
        and len(path.full_search.row_indices) >= EXPENSIVE_ROW_COUNT
    )
    round_count = EARLY_STOPPING_ROUNDS // 2 if is_expensive else EARLY_STOPPING_ROUNDS
    min_loss = min(losses)
    tolerance = compute_error_tolerance(min_loss, losses[0] - min_loss)
    tolerance += ERROR_TOLERANCE * losses[0]
    return min(losses[:-round_count]) <= min_loss + tolerance


def select_budget(path: TermPath, rule: PruningRule, min_index: int) -> int:
    """Apply the pruning rule, and return a budget index of at least `min_index`."""
    complexities = [fit.complexity for fit in path.full_search.fits]
    indices = range(min_index, len(complexities))
    if not isinstance(rule, str):
        alpha = path.objective.scale_loss(rule * (1 + ALPHA_TOLERANCE), 1 / path.target_scale)
        return min(
            indices,
            key=lambda index: (
                path.compute_training_error(index) + alpha * (complexities[index] - 1)
            ),
        )

    losses = path.winsorized_losses if rule == "auto" else path.mean_losses
    best_index = min_index + int(np.argmin(losses[min_index:]))
    min_loss = losses[best_index]
    # The standard error is scaled down in the same proportion as the winsorized loss.
    unclipped_loss = path.mean_losses[best_index] or 1.0
    standard_error = path.compute_standard_errors()[best_index] * min_loss / unclipped_loss
    tolerance_by_rule = {
        "auto": TOLERANCE_FACTOR
        * compute_error_tolerance(min_loss, losses[0] - min_loss, standard_error),
        "min": 0.0,
        "1se": standard_error,
    }
    tolerance = tolerance_by_rule[rule] + ERROR_TOLERANCE * losses[0]
    acceptable_indices = [index for index in indices if losses[index] <= min_loss + tolerance]
    return min(acceptable_indices, key=lambda index: (complexities[index], losses[index]))


def build_linear_trees(
    encoded_dataset: EncodedDataset,
    settings: Settings,
    search: TermSearch,
    selected_index: int,
) -> dict[int, Tree]:
    """Build the selected tree and some smaller ones, by budget index in ascending order.

    The first tree has one leaf, and each later one has more leaves and more terms.
    """
    selected_fit = search.fits[selected_index].refit_coefficients(search.row_indices, 2)
    fits = [*search.fits[:selected_index], selected_fit]
    smaller_indices = {
        max(index for index, fit in enumerate(fits) if fit.leaf_count <= max_leaf_count)
        for max_leaf_count in SMALLER_TREE_LEAF_COUNTS
        if max_leaf_count < selected_fit.leaf_count
    }
    indices = [*sorted(smaller_indices), selected_index]
    build_tree = LinearTreeBuilder(encoded_dataset, settings).measure_tree
    candidates = [build_tree(fits[index]) for index in indices]

    trees: dict[int, Tree] = {}
    for index, tree in zip(reversed(indices), reversed(candidates), strict=True):
        if all(
            tree.term_count < larger.term_count and len(tree.leaves) < len(larger.leaves)
            for larger in trees.values()
        ):
            trees[index] = tree
    if min(len(tree.leaves) for tree in trees.values()) > 1:
        trees[0] = build_tree(fits[0])
    return dict(reversed(trees.items()))


def score_term_path(
    path: TermPath, trees: dict[int, Tree], relative_scale: float
) -> list[tuple[int, SubtreeScore]]:
    """Return a budget index and its score for each term count, in ascending order of size.

    The scores refer to the targets of the design matrix divided by `relative_scale`.
    """
    fits = path.full_search.fits
    # Several budgets can give the same term count. Later assignments take precedence: first the
    # budget of a tree in `trees`, then the intercept alone, then the lowest loss.
    worst_first = sorted(
        range(1, len(fits)), key=lambda index: path.mean_losses[index], reverse=True
    )
    index_by_size = {fits[index].complexity: index for index in worst_first if index not in trees}
    index_by_size[fits[0].complexity] = 0
    index_by_size |= {tree.term_count: index for index, tree in trees.items()}

    loss_scale = path.objective.scale_loss(1.0, relative_scale)
    standard_errors = path.compute_standard_errors().tolist()
    train_errors = {
        term_count: path.compute_training_error(index) / loss_scale
        for term_count, index in index_by_size.items()
    }
    scores = []
    for term_count, index in sorted(index_by_size.items()):
        gains_per_term = [
            (train_errors[term_count] - larger_error) / (larger_count - term_count)
            for larger_count, larger_error in train_errors.items()
            if larger_count > term_count
        ]
        score = SubtreeScore(
            leaf_count=fits[index].leaf_count,
            alpha=max([0.0, *gains_per_term]),
            train_error=train_errors[term_count],
            cv_error=path.mean_losses[index] / loss_scale,
            cv_se=standard_errors[index] / loss_scale,
            term_count=term_count,
        )
        scores.append((index, score))
    return scores
