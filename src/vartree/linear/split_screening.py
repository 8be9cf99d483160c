"""Screening splits from histograms.

A split is useful only if some coefficient differs between its sides, so each candidate split is
scored by what a few partner terms gain when they are fitted to each side separately.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import void
from numba.extending import intrinsic

from vartree.data.arrays import Array, FloatArray
from vartree.jit import compile_inline, compile_subroutine, to_unsigned
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.selection_penalty import compute_indicator_penalty
from vartree.linear.state import (
    LANE_COUNT,
    PARTNER_COUNT,
    RESIDUAL_SUM,
    ROW_COUNT,
    STEP_TERM,
    WEIGHT,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_row_range,
    reset_term,
)
from vartree.linear.term_evaluation import evaluate_term
from vartree.linear.term_screening import (
    order_bins,
    set_indicator_term,
)

# The first three lanes are the statistics of a histogram bin. Each group below has one per partner.
PRODUCT_OFFSET = 3
SUM_OFFSET = PRODUCT_OFFSET + PARTNER_COUNT
SQUARES_OFFSET = SUM_OFFSET + PARTNER_COUNT
PARTNER_PENALTY = 4.0  # noise variances (two standard errors) subtracted from each partner's gain


@compile_subroutine
def fill_lanes(
    design: DesignMatrix,
    terms: TermTable,
    leaf: int,
    noise_variance: float,
    workspace: TermWorkspace,
) -> None:
    """Fill `workspace.lanes` for the leaf's rows.

    Residuals are standardized and inputs are shifted, so that float32 is precise enough.
    """
    start, end = get_row_range(workspace.node_ranges, leaf)
    lanes = workspace.lanes[start:end]
    rows = workspace.row_order[start:end]
    weights = workspace.weights[start:end]
    residuals = workspace.residuals[start:end]
    inputs = workspace.value_buffer
    residual_scale = noise_variance**-0.5
    for i in range(len(rows)):
        weight = weights[i]
        lanes[i, ROW_COUNT] = 1.0
        lanes[i, WEIGHT] = weight
        lanes[i, RESIDUAL_SUM] = weight * residuals[i] * residual_scale
    for partner in range(PARTNER_COUNT):
        evaluate_term(design, terms, workspace.partner_indices[partner], rows, inputs)
        origin = inputs[0]
        for i in range(len(rows)):
            weight = weights[i]
            value = inputs[i] - origin
            lanes[i, PRODUCT_OFFSET + partner] = lanes[i, RESIDUAL_SUM] * value
            lanes[i, SUM_OFFSET + partner] = weight * value
            lanes[i, SQUARES_OFFSET + partner] = weight * value**2


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(_typing_context: Any, sums: Any, lanes: Any) -> Any:
    """`sums += lanes` as one vector addition. A compiled loop would first test for aliasing."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer_type = ir.PointerType(ir.VectorType(ir.FloatType(), LANE_COUNT))
        arrays = (context.make_array(sums)(context, builder, argument) for argument in arguments)
        destination, source = (builder.bitcast(array.data, pointer_type) for array in arrays)
        total = builder.fadd(builder.load(destination, align=4), builder.load(source, align=4))
        builder.store(total, destination, align=4)

    return void(sums, lanes), generate_code


@compile_subroutine
def sum_lanes_by_bin(bins: Array, bin_count: int, leaf: int, workspace: TermWorkspace) -> None:
    """Sum the leaf's lanes into `workspace.lane_sums`. `bins` has the shape of `design.y`."""
    start, end = get_row_range(workspace.node_ranges, leaf)
    lane_sums = workspace.lane_sums
    lanes = workspace.lanes[start:end]
    rows = workspace.row_order[start:end]
    for bin_index in range(bin_count):
        for lane in range(LANE_COUNT):
            lane_sums[bin_index, lane] = 0.0
    for i in range(len(rows)):
        _add_lanes(lane_sums[bins[to_unsigned(rows[i])]], lanes[i])


@compile_inline
def _compute_partner_gain(sums: FloatArray, partner: int) -> float:
    """Return the partner's gain over a constant, on rows whose lanes total `sums` (LANE_COUNT,)."""
    mean = sums[SUM_OFFSET + partner] / sums[WEIGHT]
    product = sums[PRODUCT_OFFSET + partner] - mean * sums[RESIDUAL_SUM]
    sum_of_squares = sums[SQUARES_OFFSET + partner] - mean * sums[SUM_OFFSET + partner]
    # The ridge suppresses a nearly constant partner, whose slope would depend on too few rows.
    ridge = 1e-3 * sums[SQUARES_OFFSET + partner]
    return float(product * product / (max(sum_of_squares, 0.0) + ridge + 1e-30))


@compile_subroutine
def propose_split(
    design: DesignMatrix,
    terms: TermTable,
    index: int,
    leaf: int,
    column_index: int,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Replace the leaf's best split so far, stored at `index`, if the column has a better one."""
    column = design.columns[column_index]
    best_split = terms.records[index]
    lane_sums = workspace.lane_sums
    leaf_sums = workspace.sum_buffers[0, :LANE_COUNT]
    prefix_sums = workspace.sum_buffers[0, LANE_COUNT:]
    suffix_sums = workspace.sum_buffers[1, :LANE_COUNT]
    unsplit_gains = workspace.sum_buffers[1, LANE_COUNT:]
    for lane in range(LANE_COUNT):
        leaf_sums[lane] = 0.0
    for bin_index in range(column["bin_count"]):
        workspace.bin_row_counts[bin_index] = lane_sums[bin_index, ROW_COUNT]
        for lane in range(LANE_COUNT):
            leaf_sums[lane] += lane_sums[bin_index, lane]
    for partner in range(PARTNER_COUNT):
        # Splitting a partner on its own column is equivalent to a hinge, which needs no split.
        if terms.records[workspace.partner_indices[partner]]["column"] == column_index:
            unsplit_gains[partner] = np.inf
        else:
            unsplit_gains[partner] = _compute_partner_gain(leaf_sums, partner)
    if column["is_nominal"]:
        _compute_slope_keys(lane_sums[: column["bin_count"]], unsplit_gains, workspace.sort_keys)
    for ordering in range(2):
        bin_count = order_bins(design, column_index, ordering, workspace)
        best_size = 0
        for lane in range(LANE_COUNT):
            prefix_sums[lane] = 0.0
        for prefix_size in range(1, bin_count + 1):
            for lane in range(LANE_COUNT):
                prefix_sums[lane] += lane_sums[workspace.bin_order[prefix_size - 1], lane]
                suffix_sums[lane] = leaf_sums[lane] - prefix_sums[lane]
            if column["is_nominal"] and prefix_sums[WEIGHT] > leaf_sums[WEIGHT] * (0.5 + 1e-6):
                break
            if (
                min(prefix_sums[ROW_COUNT], suffix_sums[ROW_COUNT]) < params.min_samples_leaf
                or min(prefix_sums[WEIGHT], suffix_sums[WEIGHT]) < 1e-4 * leaf_sums[WEIGHT]
            ):
                continue
            score = 0.0
            for partner in range(PARTNER_COUNT):
                gain = (
                    _compute_partner_gain(prefix_sums, partner)
                    + _compute_partner_gain(suffix_sums, partner)
                    - unsplit_gains[partner]
                )
                score += max(gain - PARTNER_PENALTY, 0.0)
            if score > best_split["score"]:
                penalty = compute_indicator_penalty(column, ordering, bin_count, prefix_size)
                if score - penalty > best_split["score"]:
                    best_size = prefix_size
                    reset_term(best_split, STEP_TERM, leaf, column_index, column["first_transform"])
                    best_split["score"] = score - penalty
                    best_split["penalty"] = penalty
        if best_size:
            set_indicator_term(design, terms, index, ordering, workspace.bin_order[:best_size])


@compile_subroutine
def _compute_slope_keys(lane_sums: Array, unsplit_gains: FloatArray, sort_keys: FloatArray) -> None:
    """Write to `sort_keys` each category's shrunken slope on the partner whose slope varies most.

    `lane_sums` has shape (bin_count, LANE_COUNT).
    """
    best_partner = 0
    best_gain = -np.inf
    for partner in range(PARTNER_COUNT):
        gain = -unsplit_gains[partner]
        for bin_index in range(len(lane_sums)):
            sums = lane_sums[bin_index]
            gain += _compute_partner_gain(sums, partner) if sums[WEIGHT] > 0 else 0.0
        if gain > best_gain:
            best_partner, best_gain = partner, gain
    for bin_index in range(len(lane_sums)):
        sums = lane_sums[bin_index]
        input_sum = sums[SUM_OFFSET + best_partner]
        input_squared_sum = sums[SQUARES_OFFSET + best_partner]
        mean = input_sum / max(sums[WEIGHT], 1e-30)
        sum_of_squares = max(input_squared_sum - mean * input_sum, 0.0)
        product = sums[PRODUCT_OFFSET + best_partner] - mean * sums[RESIDUAL_SUM]
        slope = product / (sum_of_squares + 1e-3 * input_squared_sum + 1e-30)
        sort_keys[bin_index] = slope * sums[ROW_COUNT] / (sums[ROW_COUNT] + 10)
