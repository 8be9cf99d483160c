"""One iteration of the term search: screen candidates, then select the best model in a budget.

During screening, the term table holds, in order: the selected terms, the candidate terms (up to
`candidate_end`), the best split of each leaf, unused slots, the partners and one scratch slot.
"""

import numpy as np

from vartree.data.arrays import IntArray
from vartree.jit import compile_kernel, compile_subroutine
from vartree.linear.category_groups import propose_category_sets, regroup_categories
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.gram_matrix import compute_gram_matrix
from vartree.linear.selection_penalty import (
    INTERACTION_PENALTY,
    assess_candidates,
    set_prior_precisions,
)
from vartree.linear.split_screening import fill_lanes, propose_split, sum_lanes_by_bin
from vartree.linear.state import (
    CATEGORY_TERM,
    CONSTANT_TERM,
    PARTNER_COUNT,
    RESIDUAL_SUM,
    SLOPE_TERM,
    STEP_TERM,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    copy_term,
    get_parent_term,
    get_row_range,
    is_leaf,
    reset_term,
)
from vartree.linear.stepwise import compact_selected_terms, select_terms, solve_ridge
from vartree.linear.term_evaluation import update_residuals
from vartree.linear.term_screening import propose_terms
from vartree.linear.term_support import find_conflicts
from vartree.linear.threshold_refinement import refine_threshold

TOP_PARTNER_COUNT = 4  # this many partners are the highest-scoring terms; the others rotate
MAX_SPLIT_CANDIDATES = 3  # each adds its indicator, and every partner on both of its sides
UNSCREENED_SLOPE_COUNT = 16  # tried regardless of score, for columns that matter only jointly


def get_candidate_count(budget: int) -> int:
    return 14 + budget // 2


def compute_term_capacity(term_count: int, budget: int) -> int:
    """Return the number of slots that the term table needs for one iteration."""
    split_slot_count = MAX_SPLIT_CANDIDATES * (1 + 2 * PARTNER_COUNT)
    candidate_count = get_candidate_count(budget) + UNSCREENED_SLOPE_COUNT + split_slot_count
    return 2 * term_count + candidate_count + PARTNER_COUNT + 4


@compile_kernel
def run_search_iteration(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    rows: IntArray,
    budget: int,
    candidate_end: int,
    iteration: int,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> int:
    """Update `terms`, and return their new number. Their coefficients then need a refit."""
    for index in range(term_count):  # terms are compared without shrinkage
        terms.records[index]["prior_precision"] = 0.0
    row_count = len(rows)
    squared_error = update_residuals(design, terms, term_count, rows, params, workspace)
    noise_variance = squared_error / max(row_count - term_count, 1) + 1e-30

    _select_partners(design, terms, term_count, iteration, workspace)
    leaf_count = _screen_candidates(
        design, terms, term_count, candidate_end, noise_variance, params, workspace
    )
    size = _collect_candidates(
        design, terms, term_count, candidate_end, leaf_count, iteration, params, workspace
    )

    update_residuals(design, terms, size, rows, params, workspace)  # partitions by the new splits
    assess_candidates(design, terms, term_count, size, noise_variance, params, workspace)
    find_conflicts(design, terms, size, params, workspace)
    compute_gram_matrix(design, terms, size, workspace)
    records = terms.records[:size]
    min_variance = solve_ridge(design, records, workspace.gram, noise_variance)
    select_terms(design, records, workspace, row_count, min_variance, budget, params)
    term_count = compact_selected_terms(design, terms, size, workspace.gram, workspace.index_buffer)

    squared_error = update_residuals(design, terms, term_count, rows, params, workspace)
    new_variance = squared_error / max(row_count - term_count, 1)
    new_variance += min_variance
    for index in range(1, term_count):
        if terms.records[index]["kind"] == CATEGORY_TERM:
            regroup_categories(design, terms, term_count, index, new_variance, params, workspace)
        elif refine_threshold(design, terms, term_count, index, new_variance, params, workspace):
            update_residuals(design, terms, term_count, rows, params, workspace)
    set_prior_precisions(terms, term_count)
    return term_count


@compile_kernel
def run_irls_step(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    rows: IntArray,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> int:
    """Update the coefficients, and return the number of terms that satisfy their constraints."""
    squared_error = update_residuals(design, terms, term_count, rows, params, workspace)
    noise_variance = squared_error / max(len(rows) - term_count, 1)
    compute_gram_matrix(design, terms, term_count, workspace)
    solve_ridge(design, terms.records[:term_count], workspace.gram, noise_variance)
    return compact_selected_terms(design, terms, term_count, workspace.gram, workspace.index_buffer)


@compile_subroutine
def _select_partners(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    iteration: int,
    workspace: TermWorkspace,
) -> None:
    """Fill the partner slots: the highest-scoring terms, then a rotating term and rotating columns.

    The rotation with `iteration` eventually finds a pair of columns that matter only jointly.
    """
    records = terms.records
    first_slot = len(records) - 1 - PARTNER_COUNT
    previous_score = np.inf
    rotation = iteration * (PARTNER_COUNT - TOP_PARTNER_COUNT)
    for partner in range(PARTNER_COUNT):
        slot = workspace.partner_indices[partner] = first_slot + partner
        best_index = 0
        for index in range(1, term_count):
            term = records[index]
            if (
                not term["is_fixed"]
                and term["score"] < previous_score
                and (not best_index or term["score"] > records[best_index]["score"])
            ):
                best_index = index
        if partner < TOP_PARTNER_COUNT and best_index:
            previous_score = records[best_index]["score"]
            copy_term(design, terms, best_index, slot)
            continue
        column_index = rotation % design.feature_count
        rotation += 1
        column = design.columns[column_index]
        rotating_term = 1 + iteration * 7 % max(term_count - 1, 1)
        if (
            partner == TOP_PARTNER_COUNT
            and term_count > TOP_PARTNER_COUNT + 1
            and not records[rotating_term]["is_fixed"]
        ):
            copy_term(design, terms, rotating_term, slot)
        elif column["slope_count"]:
            reset_term(records[slot], SLOPE_TERM, 0, column_index, column["first_transform"])
        elif not column["is_nominal"]:  # a step at the median
            reset_term(records[slot], STEP_TERM, 0, column_index, column["first_transform"])
            records[slot]["edge_bin"] = column["missing_bin"]
            records[slot]["low"] = 0.0
        else:
            reset_term(records[slot], CATEGORY_TERM, 0, column_index, -1)
            rotating_bin = 1 + iteration % (column["bin_count"] - 1)
            for bin_index in range(column["bin_count"]):
                terms.category_masks[slot, bin_index] = bin_index == rotating_bin


@compile_subroutine
def _can_split_node(
    design: DesignMatrix, node: int, params: TermSearchParams, workspace: TermWorkspace
) -> bool:
    start, end = get_row_range(workspace.node_ranges, node)
    depth = workspace.node_ranges[node, 2]
    min_row_count = max(params.min_samples_split, 2 * params.min_samples_leaf)
    if end - start < min_row_count or depth >= params.max_depth:
        return False
    if not params.min_coef_variation:
        return True
    weight_sum = y_sum = y_squared_sum = 0.0
    for row in workspace.row_order[start:end]:
        weight_sum += design.weights[row]
        y_sum += design.weights[row] * design.y[row]
        y_squared_sum += design.weights[row] * design.y[row] ** 2
    return bool(y_squared_sum * weight_sum >= y_sum * y_sum * (1 + params.min_coef_variation**2))


@compile_subroutine
def _screen_candidates(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    candidate_end: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> int:
    """Fill the slots of the candidate terms and of each leaf's best split, and return the number
    of leaves. A slot that stays empty has the kind `CONSTANT_TERM`."""
    records = terms.records
    leaves = workspace.index_buffer
    histograms = workspace.histograms
    node_count = 2 * term_count + 1
    for slot in range(term_count, candidate_end):
        reset_term(records[slot], CONSTANT_TERM, 0, 0, 0)
        records[slot]["score"] = -np.inf

    leaf_count = 0
    for node in range(node_count):
        if is_leaf(terms, term_count, node):
            fill_lanes(design, terms, node, noise_variance, workspace)
            split = records[candidate_end + leaf_count]
            reset_term(split, CONSTANT_TERM, node, 0, 0)
            is_final = node > 0 and records[get_parent_term(node)]["has_leaf_sides"]
            split["is_excluded"] = is_final or not _can_split_node(design, node, params, workspace)
            leaves[leaf_count] = node
            leaf_count += 1

    for column_index in range(design.feature_count):
        column = design.columns[column_index]
        bin_count = column["bin_count"]
        for leaf_index in range(leaf_count):
            leaf = leaves[leaf_index]
            sum_lanes_by_bin(design.bins[column_index], bin_count, leaf, workspace)
            for bin_index in range(bin_count):
                for lane in range(3):
                    histograms[leaf, bin_index, lane] = workspace.lane_sums[bin_index, lane]
                histograms[leaf, bin_index, RESIDUAL_SUM] *= noise_variance**0.5
            slot = candidate_end + leaf_index
            if not (records[slot]["is_excluded"] or column["monotonic_sign"]):
                propose_split(design, terms, slot, leaf, column_index, params, workspace)
        # The histogram of a split node is the sum of its children's.
        for index in range(term_count - 1, 0, -1):
            if records[index]["dependent_count"]:
                node = records[index]["node"]
                low_side, high_side = 2 * index + 1, 2 * index + 2
                for bin_index in range(bin_count):
                    for lane in range(3):
                        histograms[node, bin_index, lane] = (
                            histograms[low_side, bin_index, lane]
                            + histograms[high_side, bin_index, lane]
                        )
        for node in range(node_count):
            if node == 0 or records[get_parent_term(node)]["dependent_count"]:
                slots = (term_count, candidate_end)
                if column["is_nominal"]:
                    propose_category_sets(
                        design, terms, slots, node, column_index, noise_variance, params, workspace
                    )
                else:
                    propose_terms(
                        design, terms, slots, node, column_index, noise_variance, params, workspace
                    )
    return leaf_count


@compile_subroutine
def _collect_candidates(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    candidate_end: int,
    leaf_count: int,
    iteration: int,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> int:
    """Pack the candidates after the selected terms, and return the total number of terms.

    The candidates are the screened terms, the best splits, the partners on each side of those
    splits, and some unscreened slopes.
    """
    records = terms.records
    size = term_count
    for slot in range(term_count, candidate_end):
        if records[slot]["kind"] != CONSTANT_TERM:
            copy_term(design, terms, slot, size)
            size += 1

    first_split = size
    split_slots = range(candidate_end, candidate_end + leaf_count)
    max_split_count = min(MAX_SPLIT_CANDIDATES, params.max_splits + 1 - leaf_count)
    for slot in split_slots:
        rank = 0  # ties go to the earlier slot
        for other_slot in split_slots:
            rank += (records[other_slot]["score"], slot) > (records[slot]["score"], other_slot)
        records[slot]["is_excluded"] = rank >= max_split_count
    for slot in split_slots:
        if records[slot]["kind"] != CONSTANT_TERM and not records[slot]["is_excluded"]:
            copy_term(design, terms, slot, size)
            size += 1

    for split_index in range(first_split, size):
        records[split_index]["dependent_count"] = 1  # so that the rows are partitioned by it
        for pair_index in range(2 * PARTNER_COUNT):
            partner_slot = workspace.partner_indices[pair_index >> 1]
            side = pair_index & 1
            copy_term(design, terms, partner_slot, size)
            term = records[size]
            term["penalty"] = INTERACTION_PENALTY + records[partner_slot]["penalty"] / 2
            term["node"] = 2 * split_index + 1 + side
            term["is_selected"] = False
            term["dependent_count"] = 0
            size += 1

    for offset in range(min(design.feature_count, UNSCREENED_SLOPE_COUNT)):
        column_index = (iteration * UNSCREENED_SLOPE_COUNT + offset) % design.feature_count
        column = design.columns[column_index]
        if column["slope_count"]:
            reset_term(records[size], SLOPE_TERM, 0, column_index, column["first_transform"])
            size += 1
    return size
