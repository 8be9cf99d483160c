"""Screening terms: the best candidate for each node and column, from a histogram of the residuals.

Each row is approximated by the mean of its bin, and a candidate is credited only with what the
node's other terms on that column do not explain. The scores only decide which candidates are then
evaluated exactly.
"""

import math

import numpy as np

from vartree.data.arrays import FloatArray, IntArray, StructuredRecord
from vartree.jit import compile_inline, compile_subroutine
from vartree.linear.category_groups import set_category_term, sort_bins
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.selection_penalty import (
    HINGE_PENALTY,
    LOG_PENALTY,
    compute_indicator_penalty,
)
from vartree.linear.state import (
    MAX_COLUMN_TERMS,
    MISSING_TERM,
    RESIDUAL_SUM,
    ROW_COUNT,
    SLOPE_TERM,
    STEP_TERM,
    WEIGHT,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    offer_candidate,
    reset_term,
)

TARGET_ROW = MAX_COLUMN_TERMS + 1  # the row of `TermWorkspace.basis` for the mean residuals
# In noise variances. Screening underestimates a replacement, since it does not refit other terms.
REPLACEMENT_BONUS = 4.0
# A candidate is collinear with the node's terms if they leave less of its variance unexplained.
COLLINEARITY_TOLERANCE = 1e-4


@compile_subroutine
def propose_terms(
    design: DesignMatrix,
    terms: TermTable,
    slots: tuple[int, int],
    node: int,
    column_index: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Propose the best new term on an ordered column, and a replacement for each of the node's
    terms on it. They compete for the range of `slots`, which follows the selected terms."""
    term_count, candidate_end = slots
    column = design.columns[column_index]
    first_transform = column["first_transform"]
    candidate = terms.records[len(terms.records) - 1]
    for replaced_index in range(term_count):  # index 0, the intercept, stands for no replacement
        replaced = terms.records[replaced_index]
        if replaced_index and (
            replaced["node"] != node
            or replaced["column"] != column_index
            or replaced["dependent_count"]
        ):
            continue
        reset_term(candidate, SLOPE_TERM, node, column_index, first_transform)
        candidate["score"] = -np.inf
        basis_size, replaced_gain = _build_basis(
            design, terms, term_count, node, column_index, replaced_index, workspace
        )
        for transform in range(first_transform, first_transform + column["slope_count"]):
            _scan_slopes(
                design, candidate, transform, basis_size, noise_variance, params, workspace
            )
        _scan_steps(design, terms, basis_size, noise_variance, params, workspace)
        if replaced_index:
            candidate["score"] -= replaced_gain / noise_variance - replaced["penalty"]
            is_duplicate = (
                candidate["kind"] == replaced["kind"]
                and candidate["transform"] == replaced["transform"]
                and candidate["edge_bin"] == replaced["edge_bin"]
            )
            if is_duplicate:
                continue
            candidate["score"] += REPLACEMENT_BONUS
        offer_candidate(design, terms, term_count, candidate_end)


@compile_subroutine
def _build_basis(
    design: DesignMatrix,
    terms: TermTable,
    term_count: int,
    node: int,
    column_index: int,
    replaced_index: int,
    workspace: TermWorkspace,
) -> tuple[int, float]:
    """Orthonormalize a constant and the node's terms on the column into `workspace.basis`.

    The row after the basis receives the target: the bins' mean residuals, orthogonal to the basis.
    If `replaced_index` is positive, that term is left out and its contribution is added to the
    target. Return the size of the basis and the gain of the replaced term.
    """
    histogram = workspace.histograms[node, : design.columns[column_index]["bin_count"]]
    basis = workspace.basis
    target = basis[TARGET_ROW]
    for bin_index in range(len(histogram)):
        basis[0, bin_index] = 1.0
        bin_weight = max(histogram[bin_index, WEIGHT], 1e-300)
        target[bin_index] = histogram[bin_index, RESIDUAL_SUM] / bin_weight
    basis_size = 0
    for index in range(term_count):
        term = terms.records[index]
        is_retained = (
            term["node"] == node and term["column"] == column_index and index != replaced_index
        )
        if index == 0 or (is_retained and basis_size < MAX_COLUMN_TERMS):
            if index:
                _evaluate_term_by_bin(design, terms, index, basis[basis_size])
            norm = math.sqrt(_orthogonalize_vector(basis, basis_size, basis[basis_size], histogram))
            if norm > 1e-9:
                for bin_index in range(len(histogram)):
                    basis[basis_size, bin_index] /= norm
                basis_size += 1
    replaced_gain = 0.0
    if replaced_index > 0:
        replaced_inputs = basis[basis_size]
        _evaluate_term_by_bin(design, terms, replaced_index, replaced_inputs)
        coefficient = terms.records[replaced_index]["coefficient"]
        squared_norm = _orthogonalize_vector(basis, basis_size, replaced_inputs, histogram)
        replaced_gain = coefficient**2 * squared_norm
        for bin_index in range(len(histogram)):
            target[bin_index] += coefficient * replaced_inputs[bin_index]
    _orthogonalize_vector(basis, basis_size, target, histogram)
    for bin_index in range(len(histogram)):
        basis[basis_size, bin_index] = target[bin_index]
    return basis_size, replaced_gain


@compile_subroutine
def _evaluate_term_by_bin(
    design: DesignMatrix, terms: TermTable, index: int, inputs: FloatArray
) -> None:
    """Write the term's input at the mean of each bin to `inputs[:bin_count]`."""
    term = terms.records[index]
    column = design.columns[term["column"]]
    for bin_index in range(column["bin_count"]):
        if term["kind"] == SLOPE_TERM:
            bin_mean = design.bin_means[term["transform"], bin_index]
            inputs[bin_index] = min(max(bin_mean, term["low"]), term["high"])
        elif term["kind"] == STEP_TERM:
            inputs[bin_index] = bin_index > term["edge_bin"]
        else:
            inputs[bin_index] = bin_index == column["missing_bin"]


@compile_subroutine
def _orthogonalize_vector(
    basis: FloatArray, basis_size: int, vector: FloatArray, histogram: FloatArray
) -> float:
    """Subtract from `vector` its projection onto `basis[:basis_size]`, and return its squared
    norm. The inner product is weighted by `histogram`, of shape (bin_count, 3)."""
    for k in range(basis_size):
        projection = 0.0
        for bin_index in range(len(histogram)):
            projection += histogram[bin_index, WEIGHT] * basis[k, bin_index] * vector[bin_index]
        for bin_index in range(len(histogram)):
            vector[bin_index] -= projection * basis[k, bin_index]
    squared_norm = 0.0
    for bin_index in range(len(histogram)):
        squared_norm += histogram[bin_index, WEIGHT] * vector[bin_index] ** 2
    return squared_norm


@compile_inline
def _compute_candidate_gain(
    squared_norm: float, products: FloatArray, basis_size: int, monotonic_sign: int
) -> float:
    """Return the decrease in squared error, or -inf if the candidate is collinear or has the wrong
    sign. `products` holds its inner products with each basis vector and then with the target."""
    orthogonal_part = squared_norm
    for k in range(basis_size):
        orthogonal_part -= products[k] * products[k]
    centered_part = squared_norm - products[0] ** 2
    is_independent = orthogonal_part > COLLINEARITY_TOLERANCE * centered_part + 1e-9 * squared_norm
    if is_independent and products[basis_size] * monotonic_sign >= 0:
        return float(products[basis_size] ** 2 / orthogonal_part)
    return -np.inf


@compile_inline
def _update_best_score(
    candidate: StructuredRecord, gain: float, penalty: float, noise_variance: float
) -> bool:
    """Store the penalized gain if it exceeds the candidate's score, and return whether it did."""
    score = gain / noise_variance - penalty
    if not score > candidate["score"]:
        return False
    candidate["score"] = score
    candidate["penalty"] = penalty
    return True


@compile_subroutine
def _scan_slopes(
    design: DesignMatrix,
    candidate: StructuredRecord,
    transform: int,
    basis_size: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Update `candidate` with the best of the unhinged slope and the two hinges at each knot."""
    column = design.columns[candidate["column"]]
    bin_count = column["bin_count"]
    histogram = workspace.histograms[candidate["node"]]
    bin_means = design.bin_means[transform]
    knots = design.knots[transform]
    basis_sums = workspace.sum_buffers[0, :16]
    basis_moments = workspace.sum_buffers[0, 16:]
    products = workspace.sum_buffers[1]
    node_row_count = 0.0
    for bin_index in range(bin_count):
        node_row_count += histogram[bin_index, ROW_COUNT]
    slope_penalty = LOG_PENALTY * (transform - column["first_transform"])
    hinge_penalty = slope_penalty + HINGE_PENALTY
    for is_above in range(2):  # the side of the knot on which the hinge is nonzero
        for k in range(basis_size + 1):
            basis_sums[k] = basis_moments[k] = 0.0
        row_count = weight_sum = x_sum = x_squared_sum = 0.0
        for offset in range(bin_count):
            bin_index = bin_count - 1 - offset if is_above else offset
            weight = histogram[bin_index, WEIGHT]
            x = bin_means[bin_index]
            if weight == 0:
                continue
            row_count += histogram[bin_index, ROW_COUNT]
            weight_sum += weight
            x_sum += weight * x
            x_squared_sum += weight * x * x
            for k in range(basis_size + 1):
                basis_sums[k] += weight * workspace.basis[k, bin_index]
                basis_moments[k] += weight * workspace.basis[k, bin_index] * x
            edge_bin = -1 if row_count == node_row_count else bin_index - is_above
            is_hinge = edge_bin >= 0
            if is_hinge and min(row_count, node_row_count - row_count) < params.min_hinge_rows:
                continue
            knot = knots[edge_bin] if is_hinge else 0.0
            for k in range(basis_size + 1):
                products[k] = basis_moments[k] - knot * basis_sums[k]
            squared_norm = x_squared_sum - 2 * knot * x_sum + knot * knot * weight_sum
            gain = _compute_candidate_gain(
                squared_norm, products, basis_size, column["monotonic_sign"]
            )
            penalty = hinge_penalty if is_hinge else slope_penalty
            if _update_best_score(candidate, gain, penalty, noise_variance):
                candidate["kind"] = SLOPE_TERM
                candidate["transform"] = transform
                candidate["edge_bin"] = edge_bin
                candidate["low"] = knot if is_hinge and is_above else -np.inf
                candidate["high"] = knot if is_hinge and not is_above else np.inf


@compile_subroutine
def _scan_steps(
    design: DesignMatrix,
    terms: TermTable,
    basis_size: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Update the candidate in the scratch slot with the best step or missing indicator."""
    index = len(terms.records) - 1
    candidate = terms.records[index]
    column = design.columns[candidate["column"]]
    histogram = workspace.histograms[candidate["node"]]
    products = workspace.sum_buffers[1]
    node_row_count = 0.0
    for bin_index in range(column["bin_count"]):
        workspace.bin_row_counts[bin_index] = histogram[bin_index, ROW_COUNT]
        node_row_count += histogram[bin_index, ROW_COUNT]
    for ordering in range(1 if column["monotonic_sign"] else 2):
        bin_count = order_bins(design, candidate["column"], ordering, workspace)
        for k in range(basis_size + 1):
            products[k] = 0.0
        best_size = 0
        row_count = weight = 0.0
        for prefix_size in range(1, bin_count + 1):
            bin_index = workspace.bin_order[prefix_size - 1]
            row_count += histogram[bin_index, ROW_COUNT]
            weight += histogram[bin_index, WEIGHT]
            for k in range(basis_size + 1):
                products[k] += histogram[bin_index, WEIGHT] * workspace.basis[k, bin_index]
            gain = _compute_candidate_gain(weight, products, basis_size, column["monotonic_sign"])
            is_too_small = min(row_count, node_row_count - row_count) < params.min_support
            if is_too_small or gain / noise_variance <= candidate["score"]:
                continue
            penalty = compute_indicator_penalty(column, ordering, bin_count, prefix_size)
            if _update_best_score(candidate, gain, penalty, noise_variance):
                best_size = prefix_size
        if best_size:
            set_indicator_term(design, terms, index, ordering, workspace.bin_order[:best_size])


@compile_subroutine
def order_bins(
    design: DesignMatrix, column_index: int, ordering: int, workspace: TermWorkspace
) -> int:
    """Fill `workspace.bin_order` so that each prefix defines an indicator, and return its length.

    Bins that are empty in `workspace.bin_row_counts` are skipped. For an ordered column, `ordering`
    0 lists the bins in descending order, and 1 lists only the missing-value bin. For a nominal
    column, 0 sorts by descending `workspace.sort_keys`, and 1 negates the keys first.
    """
    column = design.columns[column_index]
    is_nominal = column["is_nominal"]
    first_bin = 1 if is_nominal else 0  # the rare categories are never in a set
    bin_count = 0
    for bin_index in range(column["bin_count"] - 1, first_bin - 1, -1):
        if workspace.bin_row_counts[bin_index] > 0 and (
            ordering == 0 or is_nominal or bin_index == column["missing_bin"]
        ):
            workspace.bin_order[bin_count] = bin_index
            workspace.sort_keys[bin_index] *= -1 if ordering else 1
            bin_count += 1
    if is_nominal:
        sort_bins(workspace.sort_keys, workspace.bin_order, bin_count)
    return bin_count


@compile_subroutine
def set_indicator_term(
    design: DesignMatrix, terms: TermTable, index: int, ordering: int, bins: IntArray
) -> None:
    """Make the term at `index` the indicator of `bins`, a prefix from `order_bins`."""
    term = terms.records[index]
    column = design.columns[term["column"]]
    term["transform"] = column["first_transform"]
    term["edge_bin"] = bins[-1] - 1
    if column["is_nominal"]:
        set_category_term(design, terms, index, bins)
    else:
        term["kind"] = MISSING_TERM if ordering else STEP_TERM
        term["low"] = design.knots[column["first_transform"], max(term["edge_bin"], 0)]
