"""Moving a step's threshold from a bin edge to the best position within the adjacent bins."""

import numpy as np

from vartree.jit import compile_subroutine
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.state import (
    STEP_TERM,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_parent_term,
    get_row_range,
)
from vartree.linear.term_evaluation import evaluate_term

GRID_SIZE = 256  # cells between the adjacent edges; at most `BLOCK_ROWS`, whose buffer they reuse
MIN_REFINEMENT_GAIN = 8.0  # in noise variances: the selection penalty for that many thresholds


@compile_subroutine
def refine_threshold(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    index: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> bool:
    """Refine the threshold of the term at `index`, and return whether it moved.

    A term with further splits on its sides is left unchanged.
    """
    term = terms.records[index]
    column = design.columns[term["column"]]
    if term["kind"] != STEP_TERM or not column["is_coarse"]:
        return False

    # The search interval covers the bin on each side, skipping the zero-width missing-value bin.
    knots = design.knots[term["transform"]]
    edge_bin = term["edge_bin"]
    low = knots[edge_bin - 1] if edge_bin else -1.0
    high = knots[min(edge_bin + 1, column["bin_count"] - 1)]
    if edge_bin and low == knots[edge_bin]:
        low = knots[edge_bin - 2] if edge_bin > 1 else -1.0
    if high == knots[edge_bin]:
        high = knots[min(edge_bin + 2, column["bin_count"] - 1)]

    # Collect the node's rows inside the interval, and count those outside it.
    values = design.scaled_values[term["transform"]]
    inner_rows = workspace.row_buffer
    inner_positions = workspace.row_positions
    inner_count = low_count = high_count = 0
    start, end = get_row_range(workspace.node_ranges, term["node"])
    for position in range(start, end):
        row = workspace.row_order[position]
        if design.bins[term["column"], row] == column["missing_bin"]:
            continue
        if low < values[row] <= high:
            inner_rows[inner_count] = row
            inner_positions[inner_count] = position
            inner_count += 1
        low_count += values[row] <= low
        high_count += values[row] > high

    # A row's step size is its linear predictor on the high side minus that on the low side.
    step_sizes = workspace.step_sizes[:inner_count]
    inputs = workspace.value_buffer
    for i in range(inner_count):
        step_sizes[i] = term["coefficient"]
    for dependent_index in range(index + 1, term_count):
        dependent = terms.records[dependent_index]
        if get_parent_term(dependent["node"]) == index:
            if dependent["dependent_count"]:
                return False
            evaluate_term(design, terms, dependent_index, inner_rows[:inner_count], inputs)
            sign = -1 if dependent["node"] & 1 else 1
            for i in range(inner_count):
                step_sizes[i] += sign * dependent["coefficient"] * inputs[i]

    # A row's gain is its decrease in squared error on moving from the low side to the high side.
    cell_row_counts = workspace.input_block[0]
    cell_gains = workspace.input_block[1]
    cell_maxima = workspace.input_block[2]
    for cell in range(GRID_SIZE):
        cell_row_counts[cell] = cell_gains[cell] = 0.0
        cell_maxima[cell] = -np.inf
    current_gain = 0.0
    for i in range(inner_count):
        value = values[inner_rows[i]]
        position = inner_positions[i]
        is_high = value > term["low"]
        low_residual = workspace.residuals[position] + step_sizes[i] * is_high
        gain = workspace.weights[position] * step_sizes[i] * (2 * low_residual - step_sizes[i])
        cell = min(int((value - low) / (high - low) * GRID_SIZE), GRID_SIZE - 1)
        cell_row_counts[cell] += 1
        cell_gains[cell] += gain
        cell_maxima[cell] = max(cell_maxima[cell], value)
        current_gain += gain * is_high

    # Try a threshold at the maximum of each cell, in descending order.
    min_row_count = params.min_samples_leaf if term["dependent_count"] else params.min_support
    best_gain = current_gain + MIN_REFINEMENT_GAIN * noise_variance
    has_moved = False
    gain_above = count_above = 0.0
    for cell in range(GRID_SIZE - 1, -1, -1):
        smaller_side_count = min(high_count + count_above, low_count + inner_count - count_above)
        if cell_row_counts[cell] and gain_above > best_gain and smaller_side_count >= min_row_count:
            term["low"] = cell_maxima[cell]
            best_gain = gain_above
            has_moved = True
        gain_above += cell_gains[cell]
        count_above += cell_row_counts[cell]
    return has_moved
