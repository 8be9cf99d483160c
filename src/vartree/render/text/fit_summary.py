"""Sentences on how a tree was validated and selected."""

from vartree.inspection import scores
from vartree.model.formulas import DEFAULT_MAX_TERMS
from vartree.model.model import Model
from vartree.model.validation import ValidationResult
from vartree.objectives import get_objective
from vartree.render.text import formatting
from vartree.render.text.accuracy_summary import ERROR_TOLERANCE
from vartree.render.text.diagnostic_notes import format_diagnostic_notes, format_diagnostic_warnings
from vartree.render.text.edit_notes import describe_edits
from vartree.render.text.metric_display import MetricDisplay


def describe_fit(model: Model, include_row_values: bool = True) -> list[str]:
    """Describe the validation results, edits, constraints and diagnostics.

    Unless `include_row_values` is set, the sentences disclose no row's value or location.
    """
    sentences = _describe_validation(model, model.validation) if model.validation else []
    return [
        *sentences,
        *describe_edits(model),
        *_describe_constraints(model),
        *(_describe_worst_rows(model) if include_row_values else []),
        *format_diagnostic_notes(model),
        *format_diagnostic_warnings(model, include_row_values),
    ]


def describe_size_selection(model: Model, validation: ValidationResult) -> str:
    """Explain the tree's size in one sentence. The result is "" after a refit."""
    if validation.scheme == "refit":
        return ""
    if not model.tree.sd[0]:
        return "The target is constant, so there is nothing to split."
    current = validation.get_subtree_score(model.tree)
    best = scores.find_best_subtree(model, validation)
    rule = validation.pruning_rule
    nouns = ("term", "terms") if current.term_count else ("leaf", "leaves")
    current_size = formatting.format_count(current.size, *nouns)
    best_size = formatting.format_count(best.size, *nouns)

    if validation.selected_size and current.size != validation.selected_size:
        return f"Pruned to {current_size}; the lowest cross-validated error is at {best_size}."
    if current.size == 1 and (best.size == 1 or (current.term_count and isinstance(rule, str))):
        return _describe_single_leaf(model, validation)
    outcome = f"Kept {current_size}" if current.term_count else f"Pruned to {current_size}"
    if not isinstance(rule, str):
        return f"{outcome} by alpha = {formatting.format_exact(rule)}."
    max_terms = model.settings.max_terms or (DEFAULT_MAX_TERMS if model.needs_more_terms else None)
    constraint = f" within max_terms = {max_terms:,}" if max_terms else ""
    if current.cv_error <= best.cv_error * (1 + ERROR_TOLERANCE):
        return f"{outcome}, the size with the lowest cross-validated error{constraint}."
    is_near_best = current.cv_error <= best.cv_error + max(best.cv_se, 0.02 * best.cv_error)
    if current.term_count and rule == "auto" and (current.size > best.size or not is_near_best):
        return (
            f"{outcome}, selected with the few largest errors capped. With those in full, the "
            f"lowest cross-validated error{constraint} is at {best_size}."
        )
    margin = "within one standard error of" if rule == "1se" else "that validate nearly as well as"
    return f"{outcome}, the fewest {margin} the best{constraint} ({best_size})."


def compute_cv_resolution(model: Model, validation: ValidationResult) -> float:
    """Return the resolution that shows four digits of the lowest error, unless it is negligible."""
    losses = [score.cv_error for score in validation.subtree_scores]
    # A squared loss is standardized, so that of a single leaf is about 1.
    reference_loss = 1 if get_objective(model.settings).is_moment_based else losses[0]
    return scores.convert_loss_to_error(model, max(min(losses), 1e-6 * reference_loss)) / 1000


def _describe_validation(model: Model, validation: ValidationResult) -> list[str]:
    sentences = [_describe_cv_error(model, validation)]
    if validation.is_time_order_automatic:
        sentences.append(
            "The tree was selected on time-ordered folds, because it forecasts clearly better "
            "than the one from shuffled folds."
        )
    if not model.settings.continues_trends:
        sentences.append("Trends level off after the training period, which forecasts better.")
    if validation.skipped_group_search:
        sentences.append(
            "Dask does not search a table this large for dependent rows. If customers or other "
            "groups repeat, name their column with --group."
        )
    if validation.scheme == "refit" and len(validation.scenarios) > 1:
        sentences.append(
            "The error on later rows or new groups was not measured again. Their intervals keep "
            "the first fit's calibration."
        )
    if size_selection := describe_size_selection(model, validation):
        sentences.append(size_selection)
    if model.needs_more_terms:
        sentences.append(
            f"The error was still falling at the default limit of {DEFAULT_MAX_TERMS} terms, so "
            "more would lower it. To allow them, raise --max-terms (max_terms in Python)."
        )
    if model.settings.leaves == "linear" and not model.tree.is_linear:
        sentences.append(
            "Mean leaves cross-validated better than linear leaves, so they were kept."
        )
    calendar_names = {part.name for part in model.calendar_parts}
    eliminated = [name for name in model.settings.eliminated_features if name not in calendar_names]
    if eliminated:
        names = formatting.format_list(eliminated)
        sentences.append(f"High-cardinality columns left out, as they only overfit: {names}.")
    return sentences


def _describe_cv_error(model: Model, validation: ValidationResult) -> str:
    display = MetricDisplay(model)
    error = scores.compute_cv_error(model, validation)
    resolution = compute_cv_resolution(model, validation)
    (error_text,) = formatting.format_numbers([error], resolution, as_years=False)
    score = validation.get_subtree_score(model.tree)
    explained_fraction = scores.compute_explained_fraction(score, validation)
    return (
        f"Cross-validated {display.objective.loss_name} {error_text} and {display.score_name} "
        f"{explained_fraction:z.3f} ({_describe_folds(model, validation)})."
    )


def _describe_folds(model: Model, validation: ValidationResult) -> str:
    scheme = validation.scheme
    if scheme == "refit":
        return "on the rows of the refit"
    if scheme == "grouped" and validation.fold_count == 1:
        return f"{validation.held_out_count:,} rows of held-out groups"
    if scheme != "shuffled":
        return formatting.format_count(validation.fold_count, f"{scheme} fold", f"{scheme} folds")
    validated_count = validation.held_out_count + model.diagnostics.duplicate_count
    if validation.fold_count == 1 or validated_count < model.tree.row_count[0]:
        return f"{validation.held_out_count:,} held-out rows"
    folds = f"{validation.fold_count // validation.repeat_count:,} folds"
    if validation.repeat_count == 1:
        return folds
    if validation.repeat_count == 2:
        return f"{folds}, repeated twice"
    return f"{folds}, repeated {validation.repeat_count} times"


def _describe_single_leaf(model: Model, validation: ValidationResult) -> str:
    tree = model.tree
    baseline = f"predicting the {MetricDisplay(model).center_name}"
    if validation.counts_terms:
        return f"No term beats {baseline} on held-out rows."
    if model.diagnostics.outlier_count:
        return "No split shows a gain on held-out rows, because a few outliers dominate the error."
    if tree.is_linear and tree.formulas[0].terms:
        baseline = "one formula"
    return (
        f"No split beats {baseline}. "
        "To see the splits anyway, fit with --prune none (prune=None in Python)."
    )


def _describe_worst_rows(model: Model) -> list[str]:
    """Return one sentence on the training rows with the largest losses, if any were recorded."""
    if not model.worst_rows:
        return []
    resolution = formatting.compute_error_resolution(model.tree)
    examples = []
    for location, actual, predicted in model.worst_rows:
        actual_text, predicted_text = formatting.format_numbers([actual, predicted], resolution)
        examples.append(f"{actual_text} (predicted {predicted_text}) in {location}")
    return [f"Worst-fitting training rows: {'; '.join(examples)}."]


def _describe_constraints(model: Model) -> list[str]:
    """Return one sentence on the monotonic constraints, if there are any."""
    clauses = []
    for direction, forbidden_change in ((1, "falls"), (-1, "rises")):
        names = [
            formatting.quote_name(column.name)
            for column in model.columns
            if column.monotonic == direction
        ]
        if names:
            verb = "rises" if len(names) == 1 else "rise"
            clauses.append(f"never {forbidden_change} as {', '.join(names)} {verb}")
    return [f"The prediction {', and '.join(clauses)}."] if clauses else []
