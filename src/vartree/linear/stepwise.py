"""Stepwise selection by exact least squares, with the sweep operator (Goodnight, 1979).

Once the selected terms are swept, the response column of the Gram matrix holds their coefficients
and the squared error. The effect of adding or dropping any one or two terms, with all others
refitted, then follows from a few entries.

The penalized gain of a move is its decrease in squared error, in noise variances, minus its
selection penalty. Throughout, `records` has shape (size,), and `gram` has at least size + 1 rows
and columns, with the response at index `size`.
"""

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.jit import compile_inline, compile_subroutine
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.state import (
    REQUIRED_BONUS,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    copy_term,
    get_parent_term,
)

RIDGE_STRENGTH = 5.0  # in rows, if the model explains nothing; it shrinks with the noise variance
MAX_SHRINKAGE = 3.0  # a term's own prior divides its coefficient by at most about 1 plus this
EXTRA_FORWARD_TERMS = 8  # beyond the budget: enough for a split and a few terms on its sides
MIN_SWAP_GAIN = 0.1  # in noise variances
# The next three are fractions of a sum of squares.
MIN_RIDGE = 1e-13  # keeps every pivot positive
PIVOT_TOLERANCE = 1e-7  # sweeping a smaller pivot would destroy the precision of other entries
ERROR_TOLERANCE = 1e-11  # a smaller change in the squared error is rounding error


@compile_subroutine
def sweep_pivot(gram: FloatArray, size: int, index: int) -> None:
    """Sweep a term into the model, or back out. Only a selected term has a negative pivot."""
    pivot = gram[index, index]
    pivot_row = gram[index]
    for i in range(size + 1):
        row = gram[i]
        factor = gram[i, index] / pivot
        if i != index and factor != 0:
            for j in range(size + 1):
                row[j] -= factor * pivot_row[j]
    for i in range(size + 1):
        gram[i, index] = pivot_row[i] = pivot_row[i] / abs(pivot)
    pivot_row[index] = -1 / pivot


@compile_inline
def compute_term_gain(gram: FloatArray, size: int, index: int) -> float:
    """Return the decrease in squared error from sweeping the term; negative if it is selected."""
    return float(gram[index, size] ** 2 / gram[index, index])


@compile_inline
def compute_pair_gain(gram: FloatArray, size: int, first: int, second: int) -> float:
    """Return the decrease in squared error from sweeping both terms."""
    factor = gram[first, second] / gram[first, first]
    product = gram[second, size] - factor * gram[first, size]
    pivot = gram[second, second] - factor * gram[first, second]
    return compute_term_gain(gram, size, first) + float(product * product / pivot)


@compile_subroutine
def solve_ridge(
    design: DesignMatrix, records: Array, gram: FloatArray, noise_variance: float
) -> float:
    """Add a ridge penalty to `gram` and sweep the selected terms.

    Return the smallest noise variance that is distinguishable from rounding error.
    """
    size = len(records)
    weight_sum = gram[0, 0]
    min_variance = ERROR_TOLERANCE * gram[size, size] + 1e-300
    response_variance = (gram[size, size] - compute_term_gain(gram, size, 0)) / weight_sum
    for index in range(1, size):
        term = records[index]
        centered_squares = max(gram[index, index] - gram[0, index] ** 2 / weight_sum, 0.0)
        input_variance = centered_squares / weight_sum
        # A selected term with a large effect is shrunk less, as under a heavy-tailed prior.
        effect_variance = term["is_selected"] * term["coefficient"] ** 2 * input_variance
        prior_variance = max(response_variance, min_variance) / RIDGE_STRENGTH + effect_variance / 2
        ridge = min(noise_variance / prior_variance, weight_sum) * input_variance
        ridge += min(term["prior_precision"] * noise_variance, MAX_SHRINKAGE * centered_squares)
        # A duplicate of other terms has a pivot of twice the ridge, and would only halve their
        # penalty. However, a split may duplicate a step, which it then replaces.
        duplicate_pivot = 0.0 if term["dependent_count"] else 2.01 * ridge
        term["min_pivot"] = duplicate_pivot + PIVOT_TOLERANCE * gram[index, index] + 1e-199
        gram[index, index] += ridge + MIN_RIDGE * gram[index, index] + 1e-200
    for index in range(size):
        term = records[index]
        was_selected = term["is_selected"]
        term["is_selected"] = False
        term["dependent_count"] = term["is_fixed"]
        if was_selected:
            _toggle_term(gram, records, index)
    _enforce_monotonic_constraints(design, records, gram)
    return float(min_variance)


@compile_subroutine
def select_terms(
    design: DesignMatrix,
    records: Array,
    workspace: TermWorkspace,
    row_count: int,
    min_variance: float,
    budget: int,
    params: TermSearchParams,
) -> None:
    """Add terms beyond `budget` and then drop back to it, since terms may help only jointly."""
    gram = workspace.gram
    forward_budget = min(budget + EXTRA_FORWARD_TERMS + budget // 4, row_count // 2 + 1)
    for _ in range(len(records)):
        remaining_budget = forward_budget - _compute_complexity(records)
        noise_variance = _estimate_noise_variance(records, gram, row_count, min_variance)
        index, _gain = _find_best_addition(
            design, records, workspace, noise_variance, row_count, remaining_budget, params
        )
        if index < 0:
            break
        _add_term(design, records, gram, index)
    _run_local_search(design, records, workspace, row_count, min_variance, budget, params)


@compile_subroutine
def compact_selected_terms(
    design: DesignMatrix, terms: TermTable, size: int, gram: FloatArray, new_indices: IntArray
) -> int:
    """Move the selected terms to the front, store their coefficients, and return their number.

    `new_indices` is a buffer of at least `size` elements.
    """
    term_count = 0
    for index in range(size):
        term = terms.records[index]
        if term["is_selected"]:
            # `compute_gram_matrix` subtracted the previous intercept from the response.
            term["coefficient"] = gram[index, size] + (0.0 if index else term["coefficient"])
            term["score"] = -compute_term_gain(gram, size, index)
            term["is_excluded"] = False
            parent = get_parent_term(term["node"])
            if parent >= 0:
                term["node"] += 2 * (new_indices[parent] - parent)
            copy_term(design, terms, index, term_count)
            new_indices[index] = term_count
            term_count += 1
    return term_count


@compile_subroutine
def _run_local_search(
    design: DesignMatrix,
    records: Array,
    workspace: TermWorkspace,
    row_count: int,
    min_variance: float,
    budget: int,
    params: TermSearchParams,
) -> None:
    """Drop, add and swap terms until the model is within `budget` and no single move helps."""
    gram = workspace.gram
    for _ in range(3 * len(records)):
        complexity = _compute_complexity(records)
        noise_variance = _estimate_noise_variance(records, gram, row_count, min_variance)
        index, gain = _find_weakest_term(design, records, gram, noise_variance)
        if index > 0 and (complexity > budget or gain < params.min_penalized_gain):
            _toggle_term(gram, records, index)
            records[index]["is_excluded"] = complexity <= budget
            _enforce_monotonic_constraints(design, records, gram)
            continue
        index, gain = _find_best_addition(
            design, records, workspace, noise_variance, row_count, budget - complexity, params
        )
        if gain > params.min_penalized_gain:
            _add_term(design, records, gram, index)
        elif not _apply_best_swap(design, records, workspace, noise_variance):
            break


@compile_subroutine
def _find_best_addition(
    design: DesignMatrix,
    records: Array,
    workspace: TermWorkspace,
    noise_variance: float,
    row_count: int,
    remaining_budget: int,
    params: TermSearchParams,
) -> tuple[int, float]:
    """Return the candidate with the highest penalized gain per unit of complexity, and that ratio.

    A candidate whose parent term is not selected is scored together with it. The index is -1 if no
    candidate can be added.
    """
    size, gram = len(records), workspace.gram
    split_count = 0
    for term in records:
        split_count += term["dependent_count"] > 0
    min_split_gain = max(
        params.min_split_gain / noise_variance, split_count * params.min_split_fraction
    )
    best_index, best_gain = -1, -np.inf
    for index in range(1, size):
        parent = get_parent_term(records[index]["node"])
        if not _can_add_term(design, records, gram, index):
            continue
        cost = 1
        gain = compute_term_gain(gram, size, index) / noise_variance - records[index]["penalty"]
        if parent >= 0 and not records[parent]["is_selected"]:
            grandparent = get_parent_term(records[parent]["node"])
            if grandparent >= 0 and not records[grandparent]["dependent_count"]:
                continue
            if not (
                _can_add_term(design, records, gram, parent)
                and _is_independent_after_sweep(records, gram, parent, index)
            ):
                continue
            cost = 3  # the term, its parent term and the split
            penalty = records[index]["penalty"] + records[parent]["penalty"]
            gain = compute_pair_gain(gram, size, parent, index) / noise_variance - penalty
        elif parent >= 0 and not records[parent]["dependent_count"]:
            cost = 2  # the term and the split
        if cost > 1 and gain < min_split_gain * row_count:
            continue
        gain += REQUIRED_BONUS * _is_required(design, records, index)
        if (
            cost <= remaining_budget
            and gain / cost > best_gain
            and not _has_conflict(records, workspace.conflicts[index], 0)
        ):
            best_index, best_gain = index, gain / cost
    return best_index, best_gain


@compile_subroutine
def _find_weakest_term(
    design: DesignMatrix, records: Array, gram: FloatArray, noise_variance: float
) -> tuple[int, float]:
    """Return the removable term with the lowest penalized gain per unit of complexity, and that
    ratio. The index is -1 if no term can be removed."""
    size = len(records)
    weakest_index, weakest_gain = -1, np.inf
    for index in range(1, size):
        term = records[index]
        parent = get_parent_term(term["node"])
        if term["is_selected"] and not term["dependent_count"]:
            gain = -compute_term_gain(gram, size, index) / noise_variance - term["penalty"]
            # Dropping a split's last term also removes the split, and lets the parent term go.
            if parent >= 0 and records[parent]["dependent_count"] == 1:
                pair_gain = -compute_pair_gain(gram, size, index, parent) / noise_variance
                gain = min(gain / 2, (pair_gain - term["penalty"] - records[parent]["penalty"]) / 3)
            gain += REQUIRED_BONUS * _is_required(design, records, index)
            if gain < weakest_gain:
                weakest_index, weakest_gain = index, gain
    return weakest_index, weakest_gain


@compile_subroutine
def _apply_best_swap(
    design: DesignMatrix, records: Array, workspace: TermWorkspace, noise_variance: float
) -> bool:
    """Make the best exchange of a selected term for a candidate. Return whether any helped."""
    size, gram = len(records), workspace.gram
    best_leaving = best_entering = -1
    best_gain = MIN_SWAP_GAIN
    for leaving in range(1, size):
        if not records[leaving]["is_selected"] or records[leaving]["dependent_count"]:
            continue
        is_required = _is_required(design, records, leaving)
        for entering in range(1, size):
            candidate = records[entering]
            parent = get_parent_term(candidate["node"])
            if (
                candidate["is_selected"]
                or candidate["is_excluded"]
                or (parent >= 0 and not records[parent]["dependent_count"])
                or (
                    is_required
                    and (parent >= 0 or candidate["column"] != records[leaving]["column"])
                )
            ):
                continue
            pair_gain = compute_pair_gain(gram, size, leaving, entering) / noise_variance
            gain = pair_gain - candidate["penalty"] + records[leaving]["penalty"]
            if (
                gain > best_gain
                and _is_independent_after_sweep(records, gram, leaving, entering)
                and not _has_conflict(records, workspace.conflicts[entering], leaving)
            ):
                best_leaving, best_entering, best_gain = leaving, entering, gain
    if best_leaving > 0:
        _toggle_term(gram, records, best_leaving)
        _toggle_term(gram, records, best_entering)
        _enforce_monotonic_constraints(design, records, gram)
    return best_leaving > 0


@compile_subroutine
def _add_term(design: DesignMatrix, records: Array, gram: FloatArray, index: int) -> None:
    """Select the term, and its parent term if necessary."""
    parent = get_parent_term(records[index]["node"])
    if parent >= 0 and not records[parent]["is_selected"]:
        _toggle_term(gram, records, parent)
    _toggle_term(gram, records, index)
    _enforce_monotonic_constraints(design, records, gram)


@compile_subroutine
def _toggle_term(gram: FloatArray, records: Array, index: int) -> None:
    sweep_pivot(gram, len(records), index)
    term = records[index]
    term["is_selected"] = not term["is_selected"]
    if term["node"]:
        parent = get_parent_term(term["node"])
        records[parent]["dependent_count"] += 1 if term["is_selected"] else -1


@compile_subroutine
def _enforce_monotonic_constraints(design: DesignMatrix, records: Array, gram: FloatArray) -> None:
    """Drop and exclude terms whose coefficient has the wrong sign.

    Every input is non-decreasing in its column, so a monotonic constraint is a sign constraint.
    """
    size = len(records)
    index = size - 1
    while index > 0:
        term = records[index]
        if (
            term["is_selected"]
            and design.columns[term["column"]]["monotonic_sign"] * gram[index, size] < 0
        ):
            _toggle_term(gram, records, index)
            term["is_excluded"] = True
            index = size  # restart, since the other coefficients have changed
        index -= 1


@compile_inline
def _can_add_term(design: DesignMatrix, records: Array, gram: FloatArray, index: int) -> bool:
    term = records[index]
    if term["is_selected"] or term["is_excluded"] or gram[index, index] < term["min_pivot"]:
        return False
    return bool(design.columns[term["column"]]["monotonic_sign"] * gram[index, len(records)] >= 0)


@compile_subroutine
def _has_conflict(records: Array, conflicts: BoolArray, ignored_index: int) -> bool:
    """Whether any selected term, other than that at `ignored_index`, is marked in `conflicts`."""
    for index in range(1, len(records)):
        if conflicts[index] and records[index]["is_selected"] and index != ignored_index:
            return True
    return False


@compile_inline
def _is_required(design: DesignMatrix, records: Array, index: int) -> bool:
    """Whether the term is, or would be, the only one of a required column at the root."""
    column_index = records[index]["column"]
    if records[index]["node"] or not design.columns[column_index]["is_required"]:
        return False
    for other in range(1, len(records)):
        term = records[other]
        is_sibling = other != index and not term["node"] and term["column"] == column_index
        if is_sibling and term["is_selected"]:
            return False
    return True


@compile_inline
def _is_independent_after_sweep(records: Array, gram: FloatArray, swept: int, index: int) -> bool:
    """Whether term `index` is linearly independent of the model once term `swept` is toggled."""
    pivot = gram[index, index] - gram[swept, index] ** 2 / gram[swept, swept]
    return bool(pivot > records[index]["min_pivot"])


@compile_inline
def _compute_complexity(records: Array) -> int:
    """Return the number of selected terms plus the number of splits."""
    complexity = 0
    for term in records:
        complexity += term["is_selected"] + (term["dependent_count"] > 0)
    return complexity


@compile_inline
def _estimate_noise_variance(
    records: Array, gram: FloatArray, row_count: int, min_variance: float
) -> float:
    squared_error = float(gram[len(records), len(records)])
    degrees_of_freedom = max(row_count - _compute_complexity(records), 1)
    return max(squared_error / degrees_of_freedom, min_variance)
