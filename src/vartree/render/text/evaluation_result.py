"""The result of `evaluate`: metrics, tables and a verdict."""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.inspection.evaluation import EvaluationMetrics
from vartree.inspection.metrics import EVALUATION_COVERAGE
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.leaf_rules import format_rule_conditions
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.result_table import (
    ColumnFormatter,
    ResultTable,
    escape_html,
    make_column_formatter,
    transpose_columns,
)

MAX_DISPLAYED_LEAVES = 12  # in the printed table
MAX_LISTED_LEAVES = 10  # in the verdict
_SCENARIO_PHRASES = {
    "random": "rows like the training rows",
    "future": "later rows at these horizons",
    "new_group": "new groups",
}


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A tree's performance on new rows."""

    rows: int
    rmse: float
    mae: float
    r2: float | None
    """None if the new targets are constant."""
    bias: float
    """The mean of the prediction minus the target."""
    coverage: float | None
    """The proportion of rows inside their 90% interval. None if the tree has no intervals."""
    errors: ResultTable
    """Each metric on the new rows, as stated for such rows, and for a constant prediction."""
    leaves: ResultTable
    columns: ResultTable
    moved: list[int]
    """The leaves with statistically significant drift."""
    degraded: bool
    """Whether the error, the coverage or a drift of the target is statistically significant."""
    verdict: str
    _headline: str
    _displayed_rules: dict[int, str]
    """The rule of each displayed leaf. Leaves with drift are selected first, then the largest."""

    def to_dict(self) -> dict[str, Any]:
        names = (field.name for field in fields(self))
        return {name: getattr(self, name) for name in names if not name.startswith("_")}

    def summary(self) -> list[str]:
        """Return the headline and the verdict."""
        return [self._headline, self.verdict]

    def build_sections(self, min_disclosed_rows: int = 0) -> list[str | ResultTable]:
        """Return the paragraphs and tables in display order.

        If `min_disclosed_rows` is positive, they omit unseen categories, and the actual value of
        each leaf with fewer rows.
        """
        leaf_table = self._build_displayed_leaves(min_disclosed_rows)
        sections: list[str | ResultTable] = [self._headline, self.errors, leaf_table]
        if self.columns:
            columns = self.columns.drop_column("examples") if min_disclosed_rows else self.columns
            sections.append(columns)
        return [*sections, self.verdict]

    def _build_displayed_leaves(self, min_disclosed_rows: int) -> ResultTable:
        rows_by_node = {row["node"]: row for row in self.leaves}
        rows = []
        for node, rule in self._displayed_rules.items():
            row: dict[str, Any] = rows_by_node[node] | {"rule": rule}
            if row["rows"] < min_disclosed_rows:
                row["actual"] = None
            rows.append(row)
        note = ""
        if omitted_count := len(self.leaves) - len(rows):
            note = f"… and {omitted_count:,} more; `leaves`, or --json, has them all"
        return self.leaves.replace_rows(rows, note)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.build_sections()))

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape_html(section)}</p>" if isinstance(section, str) else section._repr_html_()
            for section in self.build_sections()
        )


def build_evaluation(model: Model, metrics: EvaluationMetrics) -> Evaluation:
    leaves = model.tree.leaves
    # Four significant digits of the RMSE, unless it is negligible.
    resolution = max(metrics.errors.rmse, 1e-6 * model.tree.target_scale) / 1000
    drift_mask = metrics.drift.value_drift_mask | metrics.drift.fraction_drift_mask
    display_order = np.lexsort((-metrics.leaves.row_counts, ~drift_mask))
    displayed_leaves = leaves[display_order[:MAX_DISPLAYED_LEAVES]].tolist()
    return Evaluation(
        rows=metrics.row_count,
        rmse=metrics.errors.rmse,
        mae=metrics.errors.mae,
        r2=metrics.r2,
        bias=metrics.bias,
        coverage=metrics.coverage,
        errors=_build_error_table(model, metrics),
        leaves=_build_leaf_table(model, metrics, 10 * resolution),
        columns=_build_column_table(metrics),
        moved=leaves[drift_mask].tolist(),
        degraded=_is_degraded(metrics),
        verdict=_format_verdict(model, metrics),
        _headline=_format_headline(model, metrics, resolution),
        _displayed_rules=format_rule_conditions(model, displayed_leaves, shortened=True),
    )


def _format_headline(model: Model, metrics: EvaluationMetrics, resolution: float) -> str:
    """Summarize the metrics, with the criterion's own loss first."""
    rmse, mae, bias = formatting.format_numbers(
        [metrics.errors.rmse, metrics.errors.mae, abs(metrics.bias)], resolution, as_years=False
    )
    loss_name = MetricDisplay(model).objective.loss_name
    texts = {loss_name: formatting.format_four_digits(metrics.errors.objective_error)}
    texts |= {"RMSE": rmse, "MAE": mae}
    if metrics.r2 is not None:
        texts["R²"] = f"{metrics.r2:z.3f}"
    *first_measures, last_measure = (f"{name} {text}" for name, text in texts.items())
    rows = formatting.format_count(metrics.row_count, "test row", "test rows")
    direction = "high" if metrics.bias > 0 else "low"
    sentences = [
        f"On {rows}: {', '.join(first_measures)} and {last_measure}.",
        f"Predictions are {bias} too {direction} on average.",
    ]
    if metrics.coverage is not None:
        sentences.append(
            f"The {EVALUATION_COVERAGE:.0%} intervals have a coverage of {metrics.coverage:.1%}."
        )
    return " ".join(sentences)


def _build_error_table(model: Model, metrics: EvaluationMetrics) -> ResultTable:
    display = MetricDisplay(model)
    keys = ("new_rows", "cross_validated", "baseline")
    errors = np.transpose([metrics.errors, metrics.stated_errors, metrics.baseline_errors])
    rmse, mae, objective_error = map(_to_optional_floats, errors)
    errors_by_name = {"RMSE": rmse, "MAE": mae, display.objective.loss_name: objective_error}
    rows = [
        {"measure": name, **dict(zip(keys, values, strict=True))}
        for name, values in errors_by_name.items()
    ]
    formatters = dict.fromkeys(keys, make_column_formatter(formatting.format_four_digits))
    note = f"baseline: predicting the training {display.center_name} for every row"
    if model.validation and list(model.validation.scenarios) != ["random"]:
        note = f"cross_validated: for {_describe_scenarios(metrics)}; {note}"
    return ResultTable(rows, formatters, note, leading_keys=("measure",))


def _describe_scenarios(metrics: EvaluationMetrics) -> str:
    fractions = metrics.scenario_fractions
    if len(fractions) == 1:
        return _SCENARIO_PHRASES[next(iter(fractions))]
    return " and ".join(
        f"{_SCENARIO_PHRASES[name]} ({formatting.format_fraction(fraction)})"
        for name, fraction in fractions.items()
    )


def _build_leaf_table(model: Model, metrics: EvaluationMetrics, resolution: float) -> ResultTable:
    leaves = metrics.leaves
    drift = metrics.drift
    drift_flags = zip(drift.value_drift_mask, drift.fraction_drift_mask, strict=True)
    columns: dict[str, list[Any]] = {
        "node": model.tree.leaves.tolist(),
        "rows": leaves.row_counts.tolist(),
        "predicted": _to_optional_floats(leaves.predicted),
        "actual": _to_optional_floats(leaves.actual),
        "share": _to_optional_floats(leaves.weight_fractions),
        "training_share": _to_optional_floats(leaves.training_weight_fractions),
        "moved": [_format_drift_kinds(*flags) for flags in drift_flags],
    }
    format_targets = partial(formatting.format_optional_numbers, resolution=resolution)
    format_fractions = make_column_formatter(formatting.format_fraction)
    formatters: dict[str, ColumnFormatter] = {
        "rows": make_column_formatter("{:,}".format),
        "predicted": format_targets,
        "actual": format_targets,
        "share": format_fractions,
        "training_share": format_fractions,
    }
    return ResultTable(transpose_columns(columns), formatters)


def _to_optional_floats(values: FloatArray) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]


def _format_drift_kinds(has_value_drift: bool, has_fraction_drift: bool) -> str:
    kinds = []
    if has_value_drift:
        kinds.append("level")
    if has_fraction_drift:
        kinds.append("share")
    return " and ".join(kinds)


def _build_column_table(metrics: EvaluationMetrics) -> ResultTable:
    rows = [
        {
            "column": column.name,
            "gaps": column.missing_count,
            "training_gaps": column.training_missing_fraction,
            "new_labels": column.unseen_count,
            "out_of_range": column.out_of_range_count,
            "examples": column.unseen_examples,
        }
        for column in metrics.columns
    ]
    format_counts = make_column_formatter(partial(_format_row_count, total=metrics.row_count))
    formatters = {
        "column": make_column_formatter(formatting.quote_name),
        "gaps": format_counts,
        "training_gaps": make_column_formatter(_format_optional_fraction),
        "new_labels": format_counts,
        "out_of_range": format_counts,
    }
    has_examples = any(column.unseen_examples for column in metrics.columns)
    hidden_keys = () if has_examples else ("examples",)
    return ResultTable(rows, formatters, hidden_keys=hidden_keys, leading_keys=("column",))


def _format_row_count(count: int | None, total: int) -> str:
    if count is None:
        return ""
    return f"{count:,} ({formatting.format_fraction(count / total)})" if count else "0"


def _format_optional_fraction(fraction: float | None) -> str:
    return "" if fraction is None else formatting.format_fraction(fraction)


def _has_target_drift(metrics: EvaluationMetrics) -> bool:
    return bool(metrics.drift.value_drift_mask.any()) or metrics.drift.has_overall_drift


def _is_degraded(metrics: EvaluationMetrics) -> bool:
    """Drift in the proportions of the leaves alone does not make a prediction worse."""
    return metrics.has_excess_loss or metrics.has_low_coverage or _has_target_drift(metrics)


def _format_verdict(model: Model, metrics: EvaluationMetrics) -> str:
    drift, leaves = metrics.drift, model.tree.leaves
    loss_name = MetricDisplay(model).objective.loss_name
    stated_error = metrics.stated_errors.objective_error
    findings = []
    if metrics.has_excess_loss:
        stated_text = formatting.format_four_digits(stated_error)
        findings.append(f"The {loss_name} is significantly above the stated {stated_text}.")
    if metrics.has_low_coverage:
        findings.append(f"The coverage is significantly below {EVALUATION_COVERAGE:.0%}.")
    if drift.has_overall_drift:
        findings.append(f"The target has drifted {'down' if metrics.bias > 0 else 'up'} overall.")
    for subject, mask in (
        ("target", drift.value_drift_mask),
        ("proportion of rows", drift.fraction_drift_mask),
    ):
        if mask.any():
            findings.append(
                f"The {subject} has drifted in {_format_leaf_list(leaves[mask].tolist())}."
            )

    if _is_degraded(metrics):
        return " ".join(["The model has degraded.", *findings, "Fit or refit it on recent rows."])
    if not findings:
        findings.append("No significant degradation or drift was found.")
    else:
        findings.insert(0, "No significant degradation was found.")
    if math.isnan(stated_error):
        findings.insert(0, "The tree states no error for these rows, so the error was not tested.")
    return " ".join(findings)


def _format_leaf_list(leaves: list[int]) -> str:
    noun = "leaf" if len(leaves) == 1 else "leaves"
    return f"{noun} {formatting.format_node_list(leaves, MAX_LISTED_LEAVES)}"
