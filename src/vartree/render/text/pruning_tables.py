"""Tables of a tree's error against its size."""

import math
from decimal import ROUND_CEILING, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

from vartree.data.dataset import MIN_VALIDATION_ROWS
from vartree.errors import InputError
from vartree.inspection.scores import compute_subtree_metrics
from vartree.model.model import Model
from vartree.model.validation import SubtreeScore, ValidationResult
from vartree.render.text import formatting
from vartree.render.text.fit_summary import compute_cv_resolution, describe_size_selection
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.result_table import ColumnFormatter, ResultTable, make_column_formatter
from vartree.training.selection.subtree_selection import MAX_FULLY_LISTED_LEAVES

SUGGESTED_SIZES = (4, 8, 16, MAX_FULLY_LISTED_LEAVES)


class ErrorKeys(NamedTuple):
    """The keys of the pruning table that depend on the objective."""

    train_error: str
    cv_error: str
    cv_standard_error: str
    explained_fraction: str


def get_error_keys(display: MetricDisplay) -> ErrorKeys:
    loss_key = display.objective.loss_key
    return ErrorKeys(
        train_error=f"train_{loss_key}",
        cv_error=f"cv_{loss_key}",
        cv_standard_error=f"cv_{loss_key}_se",
        explained_fraction="cv_r2" if display.objective.is_moment_based else "cv_d2",
    )


def build_pruning_table(model: Model) -> ResultTable:
    """Return one row per validated subtree, in ascending order of size and in target units."""
    validation = _require_validation(model)
    keys = get_error_keys(MetricDisplay(model))
    current_score = validation.get_subtree_score(model.tree)
    rows = []
    for metrics in compute_subtree_metrics(model, validation):
        row: dict[str, Any] = {"terms": metrics.score.size} if validation.counts_terms else {}
        row |= {
            "leaves": metrics.score.leaf_count,
            "alpha": metrics.alpha,
            keys.train_error: metrics.train_error,
            keys.cv_error: metrics.cv_error,
            keys.cv_standard_error: metrics.cv_standard_error,
            keys.explained_fraction: metrics.explained_fraction,
            "this_tree": metrics.score is current_score,
        }
        rows.append(row)

    resolution = compute_cv_resolution(model, validation)
    format_errors = partial(formatting.format_numbers, resolution=resolution, as_years=False)
    format_counts = make_column_formatter("{:,}".format)
    formatters: dict[str, ColumnFormatter] = {
        "terms": format_counts,
        "leaves": format_counts,
        "alpha": _format_alphas,
        keys.train_error: format_errors,
        keys.cv_error: format_errors,
        keys.cv_standard_error: format_errors,
        keys.explained_fraction: make_column_formatter("{:z.3f}".format),
        "this_tree": make_column_formatter(_format_current_marker),
    }
    return ResultTable(rows, formatters, describe_size_selection(model, validation))


def format_size_options(model: Model) -> list[str]:
    """Return a table of a few small sizes, with the error of each and the flag that selects it.

    The list is empty if there is no alternative to the current size.
    """
    validation = model.validation
    if not validation or validation.scheme == "refit":
        return []
    if validation.counts_terms != model.tree.is_linear:  # no flag reproduces these sizes
        return []
    current_score = validation.get_subtree_score(model.tree)
    displayed_scores = _select_suggested_scores(validation, current_score) | {current_score}
    if len(displayed_scores) == 1:
        return []

    display = MetricDisplay(model)
    subtrees = compute_subtree_metrics(model, validation)
    alphas = [metrics.alpha for metrics in subtrees[:MAX_FULLY_LISTED_LEAVES]]
    alpha_texts = _format_alphas(alphas, min_digits=2)
    rows = []
    for index, metrics in enumerate(subtrees):
        if metrics.score not in displayed_scores:
            continue
        if metrics.score is current_score:
            flag = "this tree"
        elif validation.counts_terms:
            flag = f"--max-terms {metrics.score.size}"
        else:
            flag = f"--prune {alpha_texts[index]}"
        rows.append(
            {
                "terms" if validation.counts_terms else "leaves": metrics.score.size,
                display.objective.loss_name: metrics.cv_error,
                display.score_name: metrics.explained_fraction,
                "to get it": flag,
            }
        )

    resolution = 10 * compute_cv_resolution(model, validation)
    format_errors = partial(formatting.format_numbers, resolution=resolution, as_years=False)
    formatters: dict[str, ColumnFormatter] = {
        "leaves": make_column_formatter("{:,}".format),
        display.objective.loss_name: format_errors,
        display.score_name: make_column_formatter("{:z.3f}".format),
    }
    lines = str(ResultTable(rows, formatters)).splitlines()
    if not validation.counts_terms:
        lines[0] += " (or set a limit with --max-leaf-nodes N)"
    return lines


def _require_validation(model: Model) -> ValidationResult:
    if model.validation is not None:
        return model.validation
    if model.edit_history and model.edit_history.pruning_rule is not None:
        raise InputError("The tree was edited, so the errors of its sizes no longer hold.")
    raise InputError(
        "The pruning table comes from cross-validation, and this tree had none. "
        f"Fit it on {MIN_VALIDATION_ROWS} or more rows with any prune but None."
    )


def _select_suggested_scores(
    validation: ValidationResult, current_score: SubtreeScore
) -> set[SubtreeScore]:
    """Return the largest subtree within each of `SUGGESTED_SIZES`, except the single leaf.

    A subtree larger than the current one must have a lower error than the single leaf.
    """
    scores = validation.subtree_scores
    root_score = scores[0]
    candidates = {
        next(score for score in reversed(scores) if score.size <= max_size)
        for max_size in SUGGESTED_SIZES
    }
    return {
        score
        for score in candidates - {root_score}
        if score.size < current_score.size or score.cv_error < root_score.cv_error
    }


def _format_alphas(alphas: list[float | None], min_digits: int = 6) -> list[str]:
    """Format the descending `alphas` so that each, when passed to `prune`, selects its subtree.

    Each is rounded up, but stays below the previous alpha. There are no thousands separators.
    """
    texts = []
    previous_alpha = math.inf
    for alpha in alphas:
        if alpha is None:
            texts.append("")
            continue
        rounded = _round_up_below(alpha, previous_alpha * (1 - 1e-9), min_digits)
        texts.append(formatting.format_exact(rounded))
        previous_alpha = alpha
    return texts


def _round_up_below(value: float, upper_bound: float, min_digits: int) -> float:
    """Round `value` up to the fewest significant digits that keep it below `upper_bound`."""
    for digits in range(min_digits, 17):
        rounded = float(Context(digits, ROUND_CEILING).plus(Decimal(repr(value))))
        if rounded < upper_bound:
            return rounded
    return value


def _format_current_marker(is_current: bool) -> str:
    return "◀" if is_current else ""
