"""The rules that make every group, band and segment rest on enough rows or events."""

import math

from vartree.data.arrays import FloatArray, StructuredRecord
from vartree.jit import compile_inline, compile_reduction, compile_subroutine, to_unsigned
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.state import (
    CATEGORY_TERM,
    MISSING_TERM,
    SLOPE_TERM,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_row_range,
    get_slope_range,
)

FENCE_RANK = 5
"""A node's range is measured between the values of this rank from each end."""
FENCE_MARGIN = 0.5  # of that range


@compile_inline
def has_support(
    row_count: float, weight_sum: float, residual_sum: float, params: TermSearchParams
) -> bool:
    """Return whether rows with these sums of working weights and residuals can have an effect.

    Counts need enough events too, either expected or observed.
    """
    event_count = (weight_sum + max(residual_sum, 0.0)) * params.events_per_weight
    return row_count >= params.min_support and not event_count < params.min_support


@compile_subroutine
def fence_slope(design: DesignMatrix, term: StructuredRecord, workspace: TermWorkspace) -> None:
    """Limit a slope below the root to about the range of its node's rows, without their outliers.

    It would otherwise extend over the column's whole range, where it has few rows or none.
    """
    values = design.scaled_values[term["transform"]]
    start, end = get_row_range(workspace.node_ranges, term["node"])
    extremes = workspace.sum_buffers  # the largest of the negated values, and of the values
    rank = min(FENCE_RANK, (end - start) // 10 + 1)
    for index in range(rank):
        extremes[0, index] = extremes[1, index] = -math.inf
    for row in workspace.row_order[start:end]:
        for side in range(2):
            value, index = (2 * side - 1) * values[to_unsigned(row)], rank - 1
            if value > extremes[side, index]:
                while index and value > extremes[side, index - 1]:
                    extremes[side, index] = extremes[side, index - 1]
                    index -= 1
                extremes[side, index] = value
    low, high = -extremes[0, rank - 1], extremes[1, rank - 1]
    margin = FENCE_MARGIN * (high - low)
    term["min_value"], term["max_value"] = low - margin, high + margin


@compile_reduction
def measure_support(
    term: StructuredRecord,
    inputs: FloatArray,
    weights: FloatArray,
    residuals: FloatArray,
    params: TermSearchParams,
) -> bool:
    """Set the term's `rank`, and return whether each side of its knot or threshold has support.

    `weights` and `residuals` have shape (row_count,); `inputs` may be longer.
    """
    # A hinge is constant on one side. Any other input is 0 at the median, or outside its set.
    constant = 0.0
    is_hinge = term["kind"] == SLOPE_TERM and term["edge_bin"] >= 0
    if is_hinge:
        low, high = get_slope_range(term)
        constant = (low if math.isfinite(term["low"]) else high) - min(max(0.0, low), high)
    row_count = weight_sum = residual_sum = total_weight = total_residual = 0.0
    for i in range(len(weights)):
        is_active = inputs[i] != constant
        row_count += is_active
        weight_sum += is_active * weights[i]
        residual_sum += is_active * weights[i] * residuals[i]
        total_weight += weights[i]
        total_residual += weights[i] * residuals[i]
    other_count = len(weights) - row_count
    is_below = term["kind"] == CATEGORY_TERM or (is_hinge and math.isfinite(term["high"]))
    term["rank"] = row_count if is_below else other_count
    if term["kind"] == SLOPE_TERM and not is_hinge:
        is_frequent = row_count >= min(params.min_hinge_rows, other_count)
        return is_frequent and has_support(row_count, weight_sum, residual_sum, params)
    if is_hinge and min(row_count, other_count) < params.min_hinge_rows:
        return False
    return has_support(row_count, weight_sum, residual_sum, params) and has_support(
        other_count, total_weight - weight_sum, total_residual - residual_sum, params
    )


@compile_subroutine
def find_conflicts(
    design: DesignMatrix,
    terms: TermTable,
    size: int,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Mark in `workspace.conflicts` the pairs of terms that must not both be selected.

    They would leave too few rows between them, or are sets of categories that partly overlap.
    """
    for first in range(size):
        for second in range(first + 1):
            one, other = terms.records[first], terms.records[second]
            has_conflict = False
            if 0 < second < first and (one["node"], one["column"]) == (
                other["node"],
                other["column"],
            ):
                has_conflict = abs(one["rank"] - other["rank"]) < params.min_support
                if one["kind"] == CATEGORY_TERM:
                    bin_count = design.columns[one["column"]]["bin_count"]
                    masks = terms.category_masks
                    cells = 0  # a bit for each combination of the two indicators that occurs
                    for bin_index in range(bin_count):
                        cells |= 1 << (masks[first, bin_index] + 2 * masks[second, bin_index])
                    is_disjoint, is_crossed = cells < 8, cells == 15
                    is_equal = not cells & 6
                    has_conflict = is_crossed or (has_conflict and not (is_disjoint or is_equal))
                elif (
                    one["edge_bin"] == other["edge_bin"]
                    or min(one["edge_bin"], other["edge_bin"]) < 0
                    or MISSING_TERM in (one["kind"], other["kind"])
                ):
                    has_conflict = False
            workspace.conflicts[first, second] = workspace.conflicts[second, first] = has_conflict
