"""Selection penalties: the gain, in noise variances, that the best of many useless candidates has.

The form of each penalty follows from the number of candidates. The constants were tuned on the
tuning tables of the `linear` benchmark, where held-out error changes little within a factor of
about 1.5.
"""

import math

from vartree.data.arrays import FloatArray, StructuredRecord
from vartree.jit import compile_inline, compile_reduction, compile_subroutine
from vartree.linear.design_matrix import DesignMatrix
from vartree.linear.state import (
    SLOPE_TERM,
    TermSearchParams,
    TermTable,
    TermWorkspace,
    get_row_range,
)
from vartree.linear.term_evaluation import evaluate_term
from vartree.linear.term_support import fence_slope, measure_support

LOG_PENALTY = 0.5  # breaks near ties in favor of the untransformed column
HINGE_PENALTY = 4.0  # adjacent knots are highly correlated, so they count as a few candidates
STEP_PENALTY = 2.5  # multiplies the logarithm of the number of thresholds
CATEGORY_SET_PENALTY = 1.6  # multiplies the logarithm of the number of sets of the same size
INTERACTION_PENALTY = 9.0  # for the choice of a split column and of a partner term
BASE_SHRINKAGE = 1.5
PENALTY_SHRINKAGE = 0.2
MAX_SHRUNK_PENALTY = 20.0


@compile_inline
def compute_indicator_penalty(
    column: StructuredRecord, ordering: int, bin_count: int, prefix_size: int
) -> float:
    """Return the penalty for an indicator of the first `prefix_size` of the `bin_count` bins that
    `order_bins` lists for `ordering`."""
    if column["is_nominal"]:
        log_set_count = (
            math.lgamma(bin_count + 1.0)
            - math.lgamma(prefix_size + 1.0)
            - math.lgamma(bin_count - prefix_size + 1.0)
        )
        return CATEGORY_SET_PENALTY * (log_set_count - math.log(2))
    return 0.0 if ordering else STEP_PENALTY * math.log(max(bin_count - 1, 1))


@compile_subroutine
def set_prior_precisions(terms: TermTable, term_count: int) -> None:
    """Give each term an adaptive ridge penalty, which offsets the optimism of its selection.

    A coefficient with the t-statistic t shrinks by the factor 1 / (1 + k / t²), where k grows with
    the selection penalty. A strong effect hardly changes.
    """
    for index in range(1, term_count):
        term = terms.records[index]
        if not term["dependent_count"]:
            strength = BASE_SHRINKAGE + PENALTY_SHRINKAGE * min(term["penalty"], MAX_SHRUNK_PENALTY)
            term["prior_precision"] = strength / (term["coefficient"] ** 2 + 1e-100)


@compile_subroutine
def assess_candidates(
    design: DesignMatrix,
    terms: TermTable,
    candidate_start: int,
    candidate_end: int,
    noise_variance: float,
    params: TermSearchParams,
    workspace: TermWorkspace,
) -> None:
    """Exclude the candidates without support, and raise the penalties of those on noisy rows.

    Spurious gains are larger where the residuals are, such as around an outlier. Robust standard
    errors make the same correction.
    """
    inputs = workspace.value_buffer
    for index in range(1, candidate_end):
        term = terms.records[index]
        start, end = get_row_range(workspace.node_ranges, term["node"])
        if index >= candidate_start and term["kind"] == SLOPE_TERM and term["node"]:
            fence_slope(design, term, workspace)
        evaluate_term(design, terms, index, workspace.row_order[start:end], inputs)
        weights, residuals = workspace.weights[start:end], workspace.residuals[start:end]
        is_supported = measure_support(term, inputs, weights, residuals, params)
        if index < candidate_start:
            continue
        term["is_excluded"] |= not is_supported
        robust_variance = _compute_robust_variance(inputs, weights, residuals)
        if term["kind"] == SLOPE_TERM and term["edge_bin"] >= 0:
            # Beside a slope, a hinge equals its mirror image, whose few rows have all the leverage.
            low, high = term["low"], term["high"]
            is_above = math.isfinite(low)
            term["low"], term["high"] = (-math.inf, low) if is_above else (high, math.inf)
            evaluate_term(design, terms, index, workspace.row_order[start:end], inputs)
            term["low"], term["high"] = low, high
            mirrored_variance = _compute_robust_variance(inputs, weights, residuals)
            robust_variance = max(robust_variance, mirrored_variance)
        variance_ratio = robust_variance / noise_variance
        if variance_ratio > 1:
            term["penalty"] += (term["penalty"] + params.min_penalized_gain) * (variance_ratio - 1)
        # The same term on either side of a split often gives the same model, so the two
        # candidates get the same penalty.
        previous = terms.records[index - 1]
        is_sibling = previous["node"] & 1 and previous["node"] + 1 == term["node"]
        if index > candidate_start and is_sibling and previous["column"] == term["column"]:
            term["penalty"] = previous["penalty"] = (term["penalty"] + previous["penalty"]) / 2


@compile_reduction
def _compute_robust_variance(
    inputs: FloatArray, weights: FloatArray, residuals: FloatArray
) -> float:
    """Regress `residuals` on `inputs`, and return the leverage-weighted mean of the squared
    leave-one-out errors. `weights` and `residuals` have shape (row_count,); `inputs` may be longer.
    """
    weight_sum = input_sum = sum_of_squares = cross_product = variance = 0.0
    for i in range(len(weights)):
        weight_sum += weights[i]
        input_sum += weights[i] * inputs[i]
    mean = input_sum / weight_sum
    for i in range(len(weights)):
        weighted_deviation = weights[i] * (inputs[i] - mean)
        sum_of_squares += weighted_deviation * (inputs[i] - mean)
        cross_product += weighted_deviation * residuals[i]
    inverse = 1 / (sum_of_squares * (1 + 1e-6) + 1e-300)
    for i in range(len(weights)):
        leverage = weights[i] * (inputs[i] - mean) ** 2 * inverse
        error = (residuals[i] - cross_product * inverse * (inputs[i] - mean)) / (1 - leverage)
        variance += leverage * weights[i] * error * error
    return variance
