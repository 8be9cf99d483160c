"""The groups into which one node's terms on a nominal column divide its categories.

Each new term splits one group in two, so k terms make k + 1 disjoint groups. Once the effects of
the groups are fitted, a category can move to a group that suits it better.
"""

import math

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.jit import compile_inline, compile_subroutine, to_unsigned
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.selection_penalty import compute_indicator_penalty
from vartree.linear.state import (
    CATEGORY_TERM,
    RESIDUAL_SUM,
    ROW_COUNT,
    WEIGHT,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_row_range,
    offer_candidate,
    reset_term,
)
from vartree.linear.term_support import has_support

PRIOR_ROWS = 3  # pseudo-rows that shrink a category's mean residual toward 0 for ranking
MOVE_PENALTY = 1.0  # in noise variances; it keeps a category from oscillating between groups


@compile_subroutine
def _assign_groups(
    terms: TermTable, term_count: int, node: int, column_index: int, groups: IntArray
) -> None:
    """Set `groups` (bin_count,) to the first bin that is in the same terms of the node."""
    for bin_index in range(len(groups)):
        groups[bin_index] = 0
    for index in range(1, term_count):
        if terms.records[index]["node"] == node and terms.records[index]["column"] == column_index:
            _refine_groups(terms.category_masks[index], groups)


@compile_inline
def _refine_groups(mask: IntArray, groups: IntArray) -> None:
    for first_bin in range(len(groups)):
        if groups[first_bin] == first_bin:
            new_group = -1
            for bin_index in range(first_bin + 1, len(groups)):
                if groups[bin_index] == first_bin and mask[bin_index] != mask[first_bin]:
                    new_group = bin_index if new_group < 0 else new_group
                    groups[bin_index] = new_group


@compile_subroutine
def propose_category_sets(
    design: DesignMatrix,
    terms: TermTable,
    slots: tuple[int, int],
    node: int,
    column_index: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Propose the best set of categories within each group, as `propose_terms` does.

    A set holds at most half of its group's weight, so that an unseen category joins the majority.
    """
    term_count, candidate_end = slots
    index = len(terms.records) - 1
    candidate, column = terms.records[index], design.columns[column_index]
    histogram = workspace.histograms[node]
    groups = workspace.bin_groups[: column["bin_count"]]
    _assign_groups(terms, term_count, node, column_index, groups)
    members, totals, sums = workspace.bin_order, workspace.sum_buffers[0], workspace.sum_buffers[1]
    for group in range(len(groups)):
        if groups[group] != group:
            continue
        member_count = _sort_members(histogram, groups, group, totals, workspace)
        reset_term(candidate, CATEGORY_TERM, node, column_index, -1)
        candidate["score"] = -np.inf
        for is_descending in range(2):
            sums[ROW_COUNT] = sums[WEIGHT] = sums[RESIDUAL_SUM] = 0.0
            best_size = 0
            for size in range(1, member_count + 1):
                bin_index = members[size - 1 if is_descending else member_count - size]
                for statistic in range(3):
                    sums[statistic] += histogram[bin_index, statistic]
                fraction = sums[WEIGHT] / totals[WEIGHT]
                if not 0 < fraction <= 0.5 + 1e-9:
                    break
                excess = sums[RESIDUAL_SUM] - fraction * totals[RESIDUAL_SUM]
                gain = excess * excess / (sums[WEIGHT] * (1 - fraction) * noise_variance)
                if (
                    gain > candidate["score"]
                    and totals[ROW_COUNT] - sums[ROW_COUNT] >= params.min_support
                    and has_support(sums[ROW_COUNT], sums[WEIGHT], sums[RESIDUAL_SUM], params)
                ):
                    penalty = compute_indicator_penalty(column, 0, max(member_count, 2), size)
                    if gain - penalty > candidate["score"]:
                        candidate["score"], candidate["penalty"] = gain - penalty, penalty
                        best_size = size
            if best_size:
                start = 0 if is_descending else member_count - best_size
                set_category_term(design, terms, index, members[start : start + best_size])
        offer_candidate(design, terms, term_count, candidate_end)


@compile_subroutine
def _sort_members(
    histogram: FloatArray,
    groups: IntArray,
    group: int,
    totals: FloatArray,
    workspace: TermWorkspace,
) -> int:
    """List the group's categories in `workspace.bin_order` by descending mean residual, and return
    their number. `totals` receives the sums of their histogram."""
    member_count = 0
    totals[ROW_COUNT] = totals[WEIGHT] = totals[RESIDUAL_SUM] = 0.0
    for bin_index in range(group, len(groups)):
        row_count = histogram[bin_index, ROW_COUNT]
        if groups[bin_index] != group or not row_count:
            continue
        for statistic in range(3):
            totals[statistic] += histogram[bin_index, statistic]
        if bin_index:  # the rarest categories are never in a set
            mean = histogram[bin_index, RESIDUAL_SUM] / max(histogram[bin_index, WEIGHT], 1e-300)
            workspace.sort_keys[bin_index] = mean * row_count / (row_count + PRIOR_ROWS)
            workspace.bin_order[member_count] = bin_index
            member_count += 1
    sort_bins(workspace.sort_keys, workspace.bin_order, member_count)
    return member_count


@compile_subroutine
def sort_bins(keys: FloatArray, bin_order: IntArray, bin_count: int) -> None:
    """Sort `bin_order[:bin_count]` by descending key. Shell sort needs no allocation."""
    stride = bin_count
    while stride > 1:
        stride = stride // 3 + 1 if stride > 2 else 1
        for i in range(stride, bin_count):
            bin_index = bin_order[i]
            position = i
            while position >= stride and keys[bin_order[position - stride]] < keys[bin_index]:
                bin_order[position] = bin_order[position - stride]
                position -= stride
            bin_order[position] = bin_index


@compile_subroutine
def set_category_term(design: DesignMatrix, terms: TermTable, index: int, bins: IntArray) -> None:
    term = terms.records[index]
    term["kind"] = CATEGORY_TERM
    for bin_index in range(design.columns[term["column"]]["bin_count"]):
        terms.category_masks[index, bin_index] = False
    for bin_index in bins:
        terms.category_masks[index, bin_index] = True


@compile_subroutine
def regroup_categories(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    index: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Move each category to its most probable group.

    This applies to the node and column of the term at `index`, if it is the first such term. A
    group's prior probability is its share of the categories, which pools the thin ones. The
    residuals in `workspace` are updated.
    """
    records, masks = terms.records, terms.category_masks
    node, column_index = records[index]["node"], records[index]["column"]
    for other in range(1, term_count):
        is_sibling = records[other]["node"] == node and records[other]["column"] == column_index
        if is_sibling and (other < index or records[other]["dependent_count"]):
            return
    bin_count = design.columns[column_index]["bin_count"]
    bins, histogram = design.bins[column_index], workspace.histograms[0]
    groups = workspace.bin_groups[:bin_count]
    _assign_groups(terms, term_count, node, column_index, groups)
    effects, changes = workspace.basis[0], workspace.basis[1]
    group_rows, group_sizes = workspace.basis[2], workspace.basis[3]
    for bin_index in range(bin_count):
        histogram[bin_index, ROW_COUNT] = histogram[bin_index, WEIGHT] = 0.0
        histogram[bin_index, RESIDUAL_SUM] = effects[bin_index] = changes[bin_index] = 0.0
        group_rows[bin_index] = group_sizes[bin_index] = 0.0
    start, end = get_row_range(workspace.node_ranges, node)
    for position in range(start, end):
        sums = histogram[bins[to_unsigned(workspace.row_order[position])]]
        sums[ROW_COUNT] += 1
        sums[WEIGHT] += workspace.weights[position]
        sums[RESIDUAL_SUM] += workspace.weights[position] * workspace.residuals[position]
    group_count = 0
    first_bins = workspace.bin_order
    for bin_index in range(bin_count):
        group_rows[groups[bin_index]] += histogram[bin_index, ROW_COUNT]
        group_sizes[groups[bin_index]] += histogram[bin_index, ROW_COUNT] > 0
        if groups[bin_index] == bin_index:
            first_bins[group_count] = bin_index
            group_count += 1
            for other in range(index, term_count):
                if records[other]["node"] == node and records[other]["column"] == column_index:
                    effects[bin_index] += records[other]["coefficient"] * masks[other, bin_index]

    for bin_index in range(1, bin_count):
        source, sums = groups[bin_index], histogram[bin_index]
        if not sums[ROW_COUNT] or group_rows[source] - sums[ROW_COUNT] < params.min_support:
            continue
        best_gain = MOVE_PENALTY
        for group in first_bins[:group_count]:
            change = effects[group] - effects[source]
            gain = change * (2 * sums[RESIDUAL_SUM] - change * sums[WEIGHT]) / noise_variance
            if group != source and group_sizes[group]:
                gain += 2 * math.log(group_sizes[group] / max(group_sizes[source] - 1, 1))
                if gain > best_gain:
                    best_gain, groups[bin_index], changes[bin_index] = gain, group, change
        group_rows[source] -= sums[ROW_COUNT]
        group_rows[groups[bin_index]] += sums[ROW_COUNT]

    previous_mask = workspace.bin_row_counts
    for other in range(index, term_count):
        if records[other]["node"] == node and records[other]["column"] == column_index:
            for bin_index in range(bin_count):
                previous_mask[bin_index] = masks[other, bin_index]
            for bin_index in range(bin_count):
                masks[other, bin_index] = previous_mask[groups[bin_index]] > 0
    for position in range(start, end):
        workspace.residuals[position] -= changes[bins[to_unsigned(workspace.row_order[position])]]
