"""The stated errors of a model in each scenario, in the units of the target."""

import math
from typing import Any, NamedTuple

from vartree.inspection.scores import convert_loss_to_error
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.model.model import Model
from vartree.model.scenarios import BaselineMethod, FutureScenario, HeldOutErrors
from vartree.objectives import get_objective


class StatedErrors(NamedTuple):
    loss: float
    """The error that `Objective.loss_name` names."""
    rmse: float | None
    mae: float | None
    """Both are None if an older model file lacks them."""


class HorizonMetrics(NamedTuple):
    start: float
    end: float
    errors: StatedErrors


class ScenarioMetrics(NamedTuple):
    name: str
    column: str | None
    errors: StatedErrors
    baseline: StatedErrors
    baseline_method: BaselineMethod
    horizons: list[HorizonMetrics]


def compute_scenario_metrics(model: Model) -> list[ScenarioMetrics]:
    """Return the scenarios in which the tree's own size was measured, the hardest first."""
    validation = model.validation
    if validation is None:
        return []
    size = validation.get_subtree_score(model.tree).size
    results = []
    for name, scenario in validation.scenarios.items():
        if size not in scenario.errors:
            continue
        horizons = []
        if isinstance(scenario, FutureScenario) and size == validation.selected_size:
            horizons = [
                HorizonMetrics(entry.start, entry.end, _convert_errors(model, entry.errors))
                for entry in scenario.horizon_errors
            ]
        errors = _convert_errors(model, scenario.errors[size])
        baseline = _convert_errors(model, scenario.baseline)
        results.append(
            ScenarioMetrics(
                name, scenario.column, errors, baseline, scenario.baseline_method, horizons
            )
        )
    return sorted(results, key=lambda metrics: -metrics.errors.loss)


def build_validation_scores(model: Model) -> dict[str, dict[str, Any]]:
    """Return the estimator's `validation_scores_`."""
    loss_key = get_objective(model.settings).loss_key

    def to_dict(errors: StatedErrors) -> dict[str, float | None]:
        return {"rmse": errors.rmse, "mae": errors.mae, loss_key: errors.loss}

    future = model.validation.future if model.validation else None
    horizon_unit = MICROSECONDS_PER_DAY if future and future.time_unit == "date" else 1.0
    scores: dict[str, dict[str, Any]] = {}
    for metrics in compute_scenario_metrics(model):
        scores[metrics.name] = {
            "column": metrics.column,
            **to_dict(metrics.errors),
            "baseline_rmse": metrics.baseline.rmse,
        }
        if metrics.name == "future":
            scores[metrics.name]["horizons"] = [
                {"from": start / horizon_unit, "to": end / horizon_unit, **to_dict(errors)}
                for start, end, errors in metrics.horizons
            ]
    return scores


def _convert_errors(model: Model, errors: HeldOutErrors) -> StatedErrors:
    target_sd = float(model.tree.sd[0])
    return StatedErrors(
        loss=convert_loss_to_error(model, errors.loss),
        rmse=None if errors.squared_error is None else math.sqrt(errors.squared_error) * target_sd,
        mae=None if errors.absolute_error is None else errors.absolute_error * target_sd,
    )
