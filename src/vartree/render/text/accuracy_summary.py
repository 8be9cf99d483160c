"""The sentences that state a tree's error, each with the rows that it holds for."""

from vartree.data.dataset import MIN_VALIDATION_ROWS
from vartree.data.time_columns import MICROSECONDS_PER_YEAR, TimeUnit
from vartree.inspection.scenario_metrics import ScenarioMetrics, compute_scenario_metrics
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.model.model import Model
from vartree.model.validation import ValidationResult
from vartree.render.text import formatting
from vartree.render.text.metric_display import MetricDisplay

# Errors within this relative tolerance differ only by floating-point rounding.
ERROR_TOLERANCE = 1e-9
_CENTER_NAMES = {"mean": "average", "rate": "overall rate"}
_NAIVE_FORECAST_NAMES = {
    "last value": "repeating the last value",
    "day": "repeating the last day",
    "week": "repeating the last week",
    "year": "repeating the last year",
}
_DURATION_UNITS = (
    ("year", MICROSECONDS_PER_YEAR),
    ("month", MICROSECONDS_PER_YEAR / 12),
    ("day", MICROSECONDS_PER_DAY),
    ("hour", MICROSECONDS_PER_DAY / 24),
    ("minute", 60e6),
    ("second", 1e6),
)
_SCENARIO_FLAGS = {"future": ("time-ordered", "--time"), "new_group": ("grouped", "--group")}


def describe_accuracy(model: Model) -> str:
    """State the error of each scenario briefly, the hardest first."""
    if model.validation is None:
        return _describe_missing_validation(model)
    validation = model.validation
    return " ".join(
        _describe_errors(model, validation, metrics) for metrics in compute_scenario_metrics(model)
    )


def list_accuracy_paragraphs(model: Model) -> list[str]:
    """Like `describe_accuracy`, with the horizons and the flag that suits each scenario."""
    if model.validation is None:
        return [_describe_missing_validation(model)]
    validation = model.validation
    paragraphs = []
    for metrics in compute_scenario_metrics(model):
        sentences = [
            _describe_errors(model, validation, metrics),
            _describe_horizons(model, validation, metrics),
            _suggest_flag(validation, metrics),
        ]
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


def _describe_missing_validation(model: Model) -> str:
    if model.edit_history and model.edit_history.pruning_rule is not None:
        return "The edited tree has no stated error or intervals. Evaluate or refit it on new rows."
    row_count = int(model.tree.row_count[0])
    if row_count < MIN_VALIDATION_ROWS:
        rows = formatting.format_count(row_count, "row", "rows")
        return f"With {rows}, the table is too small to state an error on new rows."
    return "The tree was not cross-validated, so its error on new rows is unknown."


def _describe_rows(validation: ValidationResult, metrics: ScenarioMetrics) -> str:
    column = metrics.column and formatting.quote_name(metrics.column)
    if metrics.name == "future":
        return f"On later rows (by {column})" if column else "On later rows"
    if metrics.name == "new_group":
        return f"On rows with a new {column}" if column else "On rows of a new group"
    if validation.scheme == "given":
        return "On the rows that cv holds out"
    conditions = []
    if groups := validation.new_group:
        conditions.append(f"with a known {formatting.quote_name(groups.column or 'group')}")
    if validation.future:
        conditions.append("within the training period")
    if validation.skipped_group_search:
        conditions.insert(0, "drawn at random")
    return f"On new rows {', '.join(conditions)}".strip()


def _describe_errors(model: Model, validation: ValidationResult, metrics: ScenarioMetrics) -> str:
    display = MetricDisplay(model)
    loss_name = display.objective.loss_name
    center = _CENTER_NAMES.get(display.center_name, display.center_name)
    baseline = _NAIVE_FORECAST_NAMES.get(metrics.baseline_method, f"predicting the {center}")
    error, baseline_error = metrics.errors.loss, metrics.baseline.loss

    look_equal = formatting.format_rounded(error) == formatting.format_rounded(baseline_error)

    def format_error(value: float) -> str:
        is_negligible = value <= ERROR_TOLERANCE * baseline_error
        return formatting.format_rounded(0.0 if is_negligible else value, 4 if look_equal else 3)

    text = f"{_describe_rows(validation, metrics)}: {loss_name} {format_error(error)}"
    baseline_text = format_error(baseline_error)
    if display.objective.is_moment_based and metrics.errors.mae is not None:
        baseline_text = f"{loss_name} {baseline_text}"
        text += f" and MAE {format_error(metrics.errors.mae)}"
    is_constant = model.tree.term_count == 1 and validation.baseline_error is None
    if is_constant and metrics.baseline_method == "constant":
        return f"{text}. The tree only predicts the {center}."
    text += f", against {baseline_text} for {baseline}"
    if not display.objective.is_error_a_distance and error < baseline_error:
        text += f" ({formatting.format_percent(1 - error / baseline_error)} less)"
    return f"{text}."


def _describe_horizons(model: Model, validation: ValidationResult, metrics: ScenarioMetrics) -> str:
    if not metrics.horizons or validation.future is None:
        return ""
    unit = validation.future.time_unit
    near, *farther = metrics.horizons
    near_text = f"up to {_format_duration(near.end, unit)} ahead"
    if not farther:
        return f"That is {near_text}."
    far = farther[0]
    far_text = _format_duration(far.end, unit, far.start)
    return (
        f"The {MetricDisplay(model).objective.loss_name} is "
        f"{formatting.format_rounded(near.errors.loss)} {near_text}, and "
        f"{formatting.format_rounded(far.errors.loss)} at {far_text}."
    )


def _format_duration(end: float, time_unit: TimeUnit, start: float | None = None) -> str:
    """Format a duration, or the range from `start`, in the largest unit that it fills."""
    name, length = ("year" if time_unit == "year" else "unit"), 1.0
    if time_unit != "number":
        units = _DURATION_UNITS if time_unit == "date" else (("year", 1.0), ("month", 1 / 12))
        filled_units = (unit for unit in units if (start or end) >= 0.97 * unit[1])
        name, length = next(filled_units, units[-1])

    def format_count(duration: float) -> str:
        count = duration / length
        is_whole = count >= 3 or abs(count - round(count)) < 0.1
        return f"{round(count):,}" if is_whole and count > 0.5 else f"{count:.2g}"

    end_text = format_count(end)
    text = f"{end_text} {name}" if end_text == "1" else f"{end_text} {name}s"
    return text if start is None else f"{format_count(start)} to {text}"


def _suggest_flag(validation: ValidationResult, metrics: ScenarioMetrics) -> str:
    if metrics.name not in _SCENARIO_FLAGS or metrics.column is None:
        return ""
    scheme, flag = _SCENARIO_FLAGS[metrics.name]
    if validation.scheme == scheme:
        return ""
    return f"To select the tree for such rows, use {flag} {formatting.quote_name(metrics.column)}."
