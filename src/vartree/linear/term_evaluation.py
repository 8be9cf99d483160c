"""Evaluating a list of terms: each row's node, prediction and working residual."""

import math

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.jit import compile_inline, compile_kernel, compile_subroutine, to_unsigned
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.least_squares import compute_working_residual, compute_working_weight
from vartree.linear.state import (
    CATEGORY_TERM,
    CONSTANT_TERM,
    MISSING_TERM,
    SLOPE_TERM,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_row_range,
    get_slope_range,
)

OUTLIER_FACTOR = 3.0  # an outlier exceeds all but the few largest errors by this factor
DISCOUNT_FACTOR = 1.1  # while terms are selected, a row loses weight from this factor on
DISCOUNT_POWER = 8
MAX_GAMMA_STEP = 5.0
SATURATED_ROW_WEIGHT = 0.01  # the factor for a row whose clipped prediction equals its target

_compute_working_residual = compile_inline(compute_working_residual)
_compute_working_weight = compile_inline(compute_working_weight)


@compile_kernel
def evaluate_term(
    design: DesignMatrix, terms: TermTable, index: int, rows: IntArray, inputs: FloatArray
) -> None:
    """Write the term's input, which its coefficient multiplies, to `inputs[: len(rows)]`."""
    term = terms.records[index]
    kind = term["kind"]
    low, high = term["low"], term["high"]
    if kind == CONSTANT_TERM:
        for i in range(len(rows)):
            inputs[i] = 1.0
        return
    bins = design.bins[term["column"]]
    missing_bin = design.columns[term["column"]]["missing_bin"]
    if kind == CATEGORY_TERM:
        category_mask = terms.category_masks[index]
        for i in range(len(rows)):
            inputs[i] = category_mask[bins[to_unsigned(rows[i])]]
    elif kind == MISSING_TERM:
        for i in range(len(rows)):
            inputs[i] = bins[to_unsigned(rows[i])] == missing_bin
    elif kind == SLOPE_TERM:
        values = design.scaled_values[term["transform"]]
        low, high = get_slope_range(term)
        origin = min(max(0.0, low), high)
        for i in range(len(rows)):
            inputs[i] = min(max(values[to_unsigned(rows[i])], low), high) - origin
    else:
        values = design.scaled_values[term["transform"]]
        missing_input = missing_bin > term["edge_bin"]
        for i in range(len(rows)):
            row = to_unsigned(rows[i])
            inputs[i] = missing_input if bins[row] == missing_bin else values[row] > low


@compile_subroutine
def _partition_node_rows(
    design: DesignMatrix, terms: TermTable, index: int, workspace: TermWorkspace
) -> None:
    """Stably partition the rows of the term's node by its input, and record both sides' ranges."""
    node_ranges = workspace.node_ranges
    node = terms.records[index]["node"]
    start, end = get_row_range(node_ranges, node)
    rows = workspace.row_order[start:end]
    evaluate_term(design, terms, index, rows, workspace.value_buffer)
    low_count = high_count = 0
    for i in range(len(rows)):
        row = rows[i]
        is_high = workspace.value_buffer[i] > 0
        rows[to_unsigned(low_count)] = workspace.row_buffer[to_unsigned(high_count)] = row
        low_count = low_count + 1 - is_high
        high_count = high_count + is_high
    for i in range(high_count):
        rows[to_unsigned(low_count + i)] = workspace.row_buffer[i]
    low_range, high_range = node_ranges[2 * index + 1], node_ranges[2 * index + 2]
    low_range[0], low_range[1] = start, start + low_count
    high_range[0], high_range[1] = start + low_count, end
    low_range[2] = high_range[2] = node_ranges[node, 2] + 1


@compile_kernel
def compute_linear_predictor(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    rows: IntArray,
    workspace: TermWorkspace,
) -> None:
    """Order `rows` by node, and sum the selected terms into `workspace.linear_predictor`."""
    workspace.node_ranges[0, 1] = len(rows)
    for i in range(len(rows)):
        workspace.row_order[i] = rows[i]
        workspace.linear_predictor[i] = 0.0
    for index in range(term_count):
        if terms.records[index]["dependent_count"]:
            _partition_node_rows(design, terms, index, workspace)
    inputs = workspace.value_buffer
    for index in range(term_count):
        term = terms.records[index]
        if term["is_selected"]:
            start, end = get_row_range(workspace.node_ranges, term["node"])
            evaluate_term(design, terms, index, workspace.row_order[start:end], inputs)
            linear_predictor = workspace.linear_predictor[start:end]
            coefficient = term["coefficient"]
            for i in range(len(linear_predictor)):
                linear_predictor[i] += coefficient * inputs[i]


@compile_inline
def _apply_inverse_link(linear_predictor: float, params: TermSearchParams) -> float:
    prediction = math.exp(linear_predictor) if params.is_log else linear_predictor
    return min(max(prediction, params.min_prediction), params.max_prediction)


@compile_kernel
def predict_rows(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    rows: IntArray,
    params: TermSearchParams,
    workspace: TermWorkspace,
    predictions: FloatArray,
) -> None:
    """Write to `predictions[rows]`. `predictions` has the shape of `design.y`."""
    compute_linear_predictor(design, terms, term_count, rows, workspace)
    for i in range(len(rows)):
        row = workspace.row_order[i]
        predictions[row] = _apply_inverse_link(workspace.linear_predictor[i], params)


@compile_kernel
def find_largest_inlier(errors: FloatArray, largest_errors: FloatArray) -> float:
    """Return the largest magnitude of `errors` (row_count,) but a few, or infinity if that is 0.

    At most one error plus 1% of them exceed it. `largest_errors` is a buffer of shape
    (OUTLIER_BUFFER_SIZE,).
    """
    rank = min(2 + len(errors) // 100, len(largest_errors))
    for index in range(rank):
        largest_errors[index] = 0.0
    for error in errors:
        magnitude = abs(error)
        index = rank - 1
        if magnitude > largest_errors[index]:
            while index and magnitude > largest_errors[index - 1]:
                largest_errors[index] = largest_errors[index - 1]
                index -= 1
            largest_errors[index] = magnitude
    largest_inlier = largest_errors[rank - 1]
    return largest_inlier if largest_inlier > 0 else np.inf


@compile_subroutine
def update_residuals(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    rows: IntArray,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> float:
    """Store the working residuals and weights of an IRLS step, and return the squared error."""
    compute_linear_predictor(design, terms, term_count, rows, workspace)
    row_count = len(rows)
    scaled_residuals = workspace.value_buffer[:row_count]
    for i in range(row_count):
        row = to_unsigned(workspace.row_order[i])
        y = design.y[row]
        weight = design.weights[row]
        prediction = _apply_inverse_link(workspace.linear_predictor[i], params)
        if params.is_log:
            workspace.linear_predictor[i] = math.log(prediction)
            residual = _compute_working_residual(y, prediction)
            weight *= _compute_working_weight(prediction, params.variance_power)
        else:
            residual = y - workspace.linear_predictor[i]
            # A target at a clip bound is predicted exactly by any sum beyond that bound.
            if y == prediction != workspace.linear_predictor[i]:
                residual = 0.0
                weight *= SATURATED_ROW_WEIGHT
        workspace.residuals[i] = residual
        workspace.weights[i] = weight
        scaled_residuals[i] = residual * math.sqrt(weight)
    largest_inlier = find_largest_inlier(scaled_residuals, workspace.largest_errors)
    squared_error = 0.0
    for i in range(row_count):
        excess = abs(scaled_residuals[i]) / largest_inlier
        if excess > DISCOUNT_FACTOR and params.discounts_outliers:
            workspace.weights[i] /= (excess / DISCOUNT_FACTOR) ** DISCOUNT_POWER
        elif (
            excess > OUTLIER_FACTOR
            and params.clips_outliers
            and not design.tail_mask[workspace.row_order[i]]
        ):
            workspace.residuals[i] *= OUTLIER_FACTOR / excess
        squared_error += workspace.weights[i] * workspace.residuals[i] ** 2
        # Gamma's weights do not fall with the prediction, so a far too low one would make the step
        # diverge. A larger weight, as in Newton's method, damps it and keeps the gradient.
        if params.is_log and params.variance_power > 1 and workspace.residuals[i] > MAX_GAMMA_STEP:
            workspace.weights[i] *= workspace.residuals[i] / MAX_GAMMA_STEP
            workspace.residuals[i] = MAX_GAMMA_STEP
    return squared_error
