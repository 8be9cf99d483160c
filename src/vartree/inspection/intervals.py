"""Prediction intervals: the widest of the intervals of all the cases that apply to a row."""

import math
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import BoolArray, FloatArray, IntArray
from vartree.data.dataset import MIN_VALIDATION_ROWS, FeatureTable
from vartree.data.schema import get_sign_bounds
from vartree.errors import InputError
from vartree.inspection.unseen_effects import compute_unseen_variances, sum_unseen_variances
from vartree.model.calibration import (
    CALIBRATION_PROBABILITIES,
    TAIL_PROBABILITIES,
    IntervalCalibration,
)
from vartree.model.error_scales import PredictedRows
from vartree.model.model import Model
from vartree.model.prediction import find_unseen_value_nodes
from vartree.model.row_context import RowContext
from vartree.model.scenarios import Scenario
from vartree.model.tree import Tree
from vartree.model.validation import ValidationResult
from vartree.objectives import get_objective

ZERO_BOUND_FRACTION = 0.1  # a lower bound under this fraction of the prediction becomes 0
MAX_RELATIVE_SIZE = 1e100  # of a horizon or of 1 / exposure; keeps the variances finite


class IntervalRule(NamedTuple):
    """An `IntervalCalibration` at one coverage."""

    calibration: IntervalCalibration
    multipliers: FloatArray
    """The lower and upper multiple of the error scale in each band; shape (band_count, 2)."""
    zero_limit: float
    """Up to this expected amount, the interval includes 0."""

    def compute_margins(self, tree: Tree, rows: PredictedRows) -> FloatArray:
        """Return the bounds minus the predictions, shape (row_count, 2), before any adjustment."""
        multipliers = self.multipliers
        if band_edges := self.calibration.band_edges:
            multipliers = multipliers[np.searchsorted(band_edges, rows.expected_amounts)]
        margins: FloatArray = (
            self.calibration.scale.compute_scales(tree, rows)[:, None] * multipliers
        )
        return margins


class IntervalPredictor:
    """Computes prediction intervals of one coverage, for any number of batches.

    The constructor raises `InputError` if the model has no intervals of that coverage.
    """

    def __init__(self, model: Model, coverage: float) -> None:
        self.model = model
        self.validation = _check_coverage(model, coverage)
        self.coverage = coverage
        self.tail_probability = (1 - coverage) / 2
        self.z_score = -NormalDist().inv_cdf(self.tail_probability)
        objective = get_objective(model.settings)
        self.has_mass_at_zero = objective.has_mass_at_zero
        self.leaf_scales = objective.compute_error_scales(model.tree)
        """Shape (node_count,)."""
        self.base_scenario = next(
            scenario
            for scenario in (
                self.validation.random,
                self.validation.new_group,
                self.validation.future,
            )
            if scenario and scenario.calibrations
        )
        """The scenario that applies to every row."""

    def compute_bounds(
        self, table: FeatureTable, leaves: IntArray, predictions: FloatArray, context: RowContext
    ) -> FloatArray:
        """Return the bounds, shape (row_count, 2). The other arrays have shape (row_count,)."""
        rows = self._describe_rows(leaves, predictions, context)
        bounds = self._compute_scenario_bounds(rows, context)
        if self.validation.widens_for_unseen_values:
            if self.model.tree.is_linear:
                self._add_unseen_variances(bounds, table, predictions)
            else:
                self._include_unseen_value_nodes(bounds, table, rows)
        return bounds.clip(*get_sign_bounds(self.model.target_sign), out=bounds)

    def compute_leaf_bounds(self, leaves: IntArray, context: RowContext) -> FloatArray:
        """Return the bounds (leaf_count, 2) of a row without unseen values in each mean leaf."""
        rows = self._describe_rows(leaves, self.model.tree.value[leaves], context)
        bounds = self._compute_scenario_bounds(rows, context)
        return bounds.clip(*get_sign_bounds(self.model.target_sign), out=bounds)

    def get_rule(self, scenario: Scenario, leaf_count: float | None = None) -> IntervalRule:
        """Return the rule for a tree of `leaf_count` leaves, by default the model's."""
        calibration = scenario.find_calibration(leaf_count or len(self.model.tree.leaves))
        probabilities = [self.tail_probability, (1 + self.coverage) / 2]
        multipliers = np.array(
            [
                np.interp(probabilities, CALIBRATION_PROBABILITIES, row)
                for row in calibration.quantiles
            ]
        )
        # Skewed errors can all have one sign, but an interval must contain its prediction.
        multipliers = multipliers.clip([-np.inf, 0.0], [0.0, np.inf])
        tail_index = np.searchsorted(TAIL_PROBABILITIES, self.tail_probability + 1e-9) - 1
        zero_limit = -math.inf
        if tail_index < len(calibration.zero_limits):
            zero_limit = calibration.zero_limits[tail_index]
        return IntervalRule(calibration, multipliers, zero_limit)

    def compute_node_bounds(
        self, nodes: IntArray, relative_exposures: FloatArray | None = None
    ) -> FloatArray:
        """Return the bounds (len(nodes), 2) that each of `nodes` would have as a leaf."""
        tree = self.model.tree
        rows = PredictedRows(tree.value[nodes], self.leaf_scales[nodes], relative_exposures)
        # A node's errors resemble those of a tree whose leaves all have its weight.
        weight_fractions = np.maximum(tree.weight[nodes] / tree.weight[0], 1 / tree.node_count)
        size_exponents = np.rint(-np.log2(weight_fractions))
        bounds = np.empty((len(nodes), 2))
        for exponent in np.unique(size_exponents).tolist():
            indices = np.flatnonzero(size_exponents == exponent)
            rule = self.get_rule(self.base_scenario, 2**exponent)
            bounds[indices] = self._apply_rule(rule, rows.take_rows(indices))
        return bounds

    @cached_property
    def checks_unseen_values(self) -> BoolArray:
        """Whether an unseen value in each feature widens the interval; shape (feature_count,).

        The new-group scenario already accounts for the column that names the groups.
        """
        mask = np.ones(len(self.model.features), np.bool_)
        if self.validation.new_group:
            mask[list(self.validation.new_group.key_indices[:1])] = False
        return mask

    @cached_property
    def unseen_variances(self) -> FloatArray:
        """With linear leaves, the variance that an unseen value adds; shape (feature_count,)."""
        variances = compute_unseen_variances(self.model.tree, len(self.model.features))
        return variances * self.checks_unseen_values

    def _describe_rows(
        self, leaves: IntArray, predictions: FloatArray, context: RowContext
    ) -> PredictedRows:
        relative_exposures = horizons = None
        if context.exposure is not None and self.validation.mean_exposure:
            relative_exposures = context.exposure / self.validation.mean_exposure
            relative_exposures = np.maximum(relative_exposures, 1 / MAX_RELATIVE_SIZE)
        if context.horizons is not None:
            horizons = np.minimum(context.horizons, MAX_RELATIVE_SIZE)
        return PredictedRows(predictions, self.leaf_scales[leaves], relative_exposures, horizons)

    def _compute_scenario_bounds(self, rows: PredictedRows, context: RowContext) -> FloatArray:
        bounds = self._apply_rule(self.get_rule(self.base_scenario), rows)
        for scenario, row_mask in (
            (self.validation.future, context.horizons),
            (self.validation.new_group, context.is_new_group),
        ):
            if scenario and row_mask is not None:
                indices = np.flatnonzero(row_mask)
                scenario_bounds = self._apply_rule(self.get_rule(scenario), rows.take_rows(indices))
                _widen_bounds(bounds, indices, scenario_bounds)
        return bounds

    def _apply_rule(self, rule: IntervalRule, rows: PredictedRows) -> FloatArray:
        if not rule.calibration.is_centered_on_root:
            return self._surround_predictions(rule, rows)
        centers = np.full(len(rows.predictions), self.model.tree.value[0])
        bounds = self._surround_predictions(rule, rows._replace(predictions=centers))
        _widen_bounds(bounds, slice(None), np.column_stack([rows.predictions, rows.predictions]))
        return bounds

    def _surround_predictions(self, rule: IntervalRule, rows: PredictedRows) -> FloatArray:
        calibration, _, zero_limit = rule
        predictions, amounts = rows.predictions, rows.expected_amounts
        bounds: FloatArray = predictions[:, None] + rule.compute_margins(self.model.tree, rows)
        # A bound just above 0 would exclude all the zeros.
        includes_zero = amounts <= zero_limit
        if self.has_mass_at_zero:
            includes_zero |= bounds[:, 0] < ZERO_BOUND_FRACTION * predictions
        bounds[includes_zero, 0] = 0.0
        if calibration.is_count:
            _widen_bounds(bounds, slice(None), self._compute_poisson_bounds(rows))
        return bounds

    def _compute_poisson_bounds(self, rows: PredictedRows) -> FloatArray:
        """Approximate the quantiles of Poisson counts, whose square roots have an SD of 1/2."""
        exposure = np.full(len(rows.predictions), self.validation.mean_exposure or 1.0)
        if rows.relative_exposures is not None:
            exposure *= rows.relative_exposures
        roots = np.sqrt(np.maximum(rows.predictions * exposure, 0.0))
        root_bounds = np.maximum(roots[:, None] + np.array([-0.5, 0.5]) * self.z_score, 0.0)
        bounds: FloatArray = np.floor(root_bounds * root_bounds) / exposure[:, None]
        return bounds

    def _include_unseen_value_nodes(
        self, bounds: FloatArray, table: FeatureTable, rows: PredictedRows
    ) -> None:
        """A row with a value that a split never saw could belong anywhere below that split."""
        nodes = find_unseen_value_nodes(self.model.tree, table, self.checks_unseen_values)
        indices = np.flatnonzero(nodes >= 0)
        exposures = rows.take_rows(indices).relative_exposures
        _widen_bounds(bounds, indices, self.compute_node_bounds(nodes[indices], exposures))

    def _add_unseen_variances(
        self, bounds: FloatArray, table: FeatureTable, predictions: FloatArray
    ) -> None:
        """The effect of a value that training never had is unknown, which adds to the error."""
        tree = self.model.tree
        variances = sum_unseen_variances(self.model, table, self.unseen_variances)
        indices = np.flatnonzero(variances)
        centers = predictions[indices, None]
        signs = np.array([-1.0, 1.0])
        margins = self.z_score * np.sqrt(variances[indices, None])
        if tree.formulas[0].link == "log":
            deviations = centers * np.expm1(signs * margins)
        else:
            deviations = margins * tree.target_scale
        bounds[indices] = centers + signs * np.hypot(bounds[indices] - centers, deviations)


def _widen_bounds(bounds: FloatArray, rows: IntArray | slice, other_bounds: FloatArray) -> None:
    """Extend `bounds[rows]` to include `other_bounds`, which has the same shape."""
    bounds[rows, 0] = np.minimum(bounds[rows, 0], other_bounds[:, 0])
    bounds[rows, 1] = np.maximum(bounds[rows, 1], other_bounds[:, 1])


def _check_coverage(model: Model, coverage: float) -> ValidationResult:
    """Return the model's validation results, if they can support `coverage`."""
    is_number: bool = isinstance(coverage, Real)
    if not is_number or not 0 < coverage < 1:
        raise InputError(f"The coverage must lie between 0 and 1, like 0.9, not {coverage!r}.")
    if model.validation is None:
        if model.edit_history and model.edit_history.pruning_rule is not None:
            raise InputError(
                "The tree was edited, so its intervals no longer hold. Refit it to get new ones."
            )
        raise InputError(
            "Intervals come from cross-validation, and this tree had none. "
            f"Fit it on {MIN_VALIDATION_ROWS} or more rows with any prune but None."
        )
    # A new error is equally likely to fall in each of the n + 1 ranges that n errors delimit.
    row_count = max(scenario.held_out_count for scenario in model.validation.scenarios.values())
    required_count = math.ceil((1 + coverage) / (1 - coverage) - 1e-6)
    if row_count < required_count:
        raise InputError(
            f"A coverage of {coverage:g} needs at least {required_count:,} held-out rows, and this "
            f"tree had {row_count:,}. Ask for at most {_compute_max_coverage(row_count):g}, or fit "
            "on more rows."
        )
    return model.validation


def _compute_max_coverage(row_count: int) -> float:
    """Return the highest supported coverage, rounded down with enough digits to stay under 1."""
    scale: int = 10 ** max(2, len(str(row_count)))
    return scale * (row_count - 1) // (row_count + 1) / scale
