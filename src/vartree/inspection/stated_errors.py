"""The error that a model states for a given set of rows, each in its own scenario."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray
from vartree.model.model import Model
from vartree.model.row_context import RowContext
from vartree.model.scenarios import FutureScenario, HeldOutErrors, Scenario
from vartree.objectives import get_objective

SCENARIO_NAMES = ("random", "future", "new_group")
MIN_HORIZON_ROWS = 30
"""The lower bound of the estimated number of held-out rows in a range of horizons."""
MAX_RELATIVE_HORIZON = 1e50  # keeps the extrapolated errors finite


class ScenarioMeans(NamedTuple):
    """Weighted means over rows. The errors are as in `HeldOutErrors`, and NaN if not stated."""

    loss: float
    squared_error: float
    absolute_error: float
    inverse_count: float
    """The reciprocal of the number of held-out rows from which the errors were estimated."""


_LOSS_INDEX = ScenarioMeans._fields.index("loss")
_COUNT_INDEX = ScenarioMeans._fields.index("inverse_count")


class StatedErrorAccumulator:
    """Sums the stated errors of batches of rows. A row in two scenarios has the larger error."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._size = 0
        scenarios: dict[str, Scenario] = {}
        if model.validation:
            self._size = model.validation.get_subtree_score(model.tree).size
            scenarios = model.validation.scenarios
        self._means = {name: self._get_means(scenario) for name, scenario in scenarios.items()}
        # Without shuffled folds, the scenario that selected the tree applies to every row.
        self._base_name = next(iter(scenarios), "random")
        self._means.setdefault(self._base_name, np.full(len(ScenarioMeans._fields), np.nan))
        self._weights = dict.fromkeys(SCENARIO_NAMES, 0.0)
        self._sums = {name: np.zeros(len(ScenarioMeans._fields)) for name in SCENARIO_NAMES}
        self._later_weight = 0.0
        self._new_group_weight = 0.0
        self._horizon_range = math.inf, -math.inf

    def add_rows(self, context: RowContext, weights: FloatArray) -> None:
        """`context` and `weights`, shape (row_count,), describe the same rows."""
        validation = self._model.validation
        future = validation.future if validation else None
        is_new_group = context.is_new_group
        if is_new_group is not None:
            self._new_group_weight += float(weights @ is_new_group)
        if future:
            # A file before version 3 may state a forecast error without the last training time.
            horizons = np.ones(len(weights)) if context.horizons is None else context.horizons
            rows = np.flatnonzero(horizons)
            if len(rows):
                self._later_weight += float(weights[rows].sum())
                low, high = self._horizon_range
                horizons = horizons[rows]
                self._horizon_range = min(low, horizons.min()), max(high, horizons.max())
                means = self._compute_horizon_means(future, horizons)
                if is_new_group is not None:
                    has_larger_loss = self._means["new_group"][_LOSS_INDEX] > means[:, _LOSS_INDEX]
                    is_kept = ~(is_new_group[rows] & has_larger_loss)
                    rows, means = rows[is_kept], means[is_kept]
                self._weights["future"] += float(weights[rows].sum())
                self._sums["future"] += weights[rows] @ means
                weights = weights.copy()
                weights[rows] = 0.0
        if is_new_group is not None:
            self._add_weight("new_group", float(weights[is_new_group].sum()))
            weights = weights[~is_new_group]
        self._add_weight(self._base_name, float(weights.sum()))

    @property
    def means(self) -> ScenarioMeans:
        return ScenarioMeans(*(np.sum([*self._sums.values()], 0) / self._total_weight).tolist())

    @property
    def base_loss(self) -> float:
        """The loss that is stated for a row that is neither later nor in a new group."""
        return float(self._means[self._base_name][_LOSS_INDEX])

    @property
    def scenario_fractions(self) -> dict[str, float]:
        """The fraction of the weight that has each scenario's error, where that is not 0."""
        total = self._total_weight
        return {name: weight / total for name, weight in self._weights.items() if weight}

    @property
    def later_fraction(self) -> float:
        return self._later_weight / self._total_weight

    @property
    def new_group_fraction(self) -> float:
        return self._new_group_weight / self._total_weight

    @property
    def horizon_span(self) -> float:
        """The time from the first to the last of the later rows, of which there must be one."""
        low, high = self._horizon_range
        return float(high - low) if low < high else 0.0

    def compute_loss_fraction(self, name: str) -> float:
        """Return the fraction of the stated loss that comes from the rows of one scenario."""
        total_loss = self.means.loss * self._total_weight
        return float(self._sums[name][_LOSS_INDEX]) / total_loss if total_loss > 0 else 0.0

    @property
    def _total_weight(self) -> float:
        return sum(self._weights.values())

    def _add_weight(self, name: str, weight: float) -> None:
        if weight:  # otherwise the NaN of a scenario without rows would propagate
            self._weights[name] += weight
            self._sums[name] += weight * self._means[name]

    def _get_means(self, scenario: Scenario) -> FloatArray:
        return _to_array(scenario.errors.get(self._size), scenario.held_out_count)

    def _compute_horizon_means(self, future: FutureScenario, horizons: FloatArray) -> FloatArray:
        """Return the `ScenarioMeans` of each of `horizons`, with shape (row_count, field_count).

        The errors are interpolated between the measured ranges of horizons. Past the last range,
        they grow as the variance of the prediction intervals does.
        """
        validation = self._model.validation
        if not (future.horizon_errors and validation and validation.selected_size == self._size):
            return np.tile(self._means["future"], (len(horizons), 1))
        knots, knot_means = [], []
        for entry in future.horizon_errors:
            count = future.held_out_count * (entry.end - entry.start) / future.max_horizon
            count = min(max(count, MIN_HORIZON_ROWS), future.held_out_count)
            knots += [np.nextafter(entry.start, math.inf), entry.end]
            knot_means += [_to_array(entry.errors, count)] * 2
        means = np.stack(
            [np.interp(horizons, knots, values) for values in np.transpose(knot_means)], axis=1
        )
        scale = future.find_calibration(len(self._model.tree.leaves)).scale
        rows = np.flatnonzero(horizons > future.max_horizon)
        if scale.doubling_horizon and len(rows):
            last = future.horizon_errors[-1]
            reference = (last.start + last.end) / 2 / scale.doubling_horizon
            relative = np.minimum(horizons[rows] / scale.doubling_horizon, MAX_RELATIVE_HORIZON)
            growth = (1 + relative**scale.horizon_power) / (1 + reference**scale.horizon_power)
            loss_power = 0.5 if get_objective(self._model.settings).is_quantile else 1.0
            means[rows, :_COUNT_INDEX] *= growth[:, None] ** np.array([loss_power, 1.0, 0.5])
        return means


def _to_array(errors: HeldOutErrors | None, held_out_count: float) -> FloatArray:
    """Return the fields of a `ScenarioMeans`. NumPy converts None to NaN."""
    values = structs.astuple(errors) if errors else (None, None, None)
    return np.array([*values, 1 / held_out_count], np.float64)
