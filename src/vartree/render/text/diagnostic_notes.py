"""Notes and warnings about the training data, from a model's diagnostics."""

from collections.abc import Mapping

from vartree.model.model import Model
from vartree.model.tree import StopReason
from vartree.render.text import formatting

# For each target distribution: its description and the recommended criterion.
_CRITERION_RECOMMENDATIONS = {
    "count": ("a count", "poisson"),
    "positive skew": ("heavily skewed", "gamma"),
    "skew with zeros": ("heavily skewed and has zeros", "poisson"),
    "skew": ("heavily skewed", "absolute_error"),
}


def format_diagnostic_notes(model: Model) -> list[str]:
    """Describe the problems that the fit handled automatically, and any better criterion."""
    notes = []
    if names := model.settings.row_id_columns:
        notes.append(
            f"Excluded as row numbers or row names: {formatting.format_list(names)}. "
            "To use one, give it to --features, or in Python rename it."
        )
    duplicate_count = model.diagnostics.duplicate_count
    if duplicate_count and model.validation:
        row_count = duplicate_count + model.validation.held_out_count
        verb = "repeats" if duplicate_count == 1 else "repeat"
        notes.append(
            f"Duplicate rows were held out together: {duplicate_count:,} of {row_count:,} "
            f"rows {verb} another."
        )
    distribution = model.diagnostics.target_distribution
    if distribution and model.settings.leaves == "mean":
        description, criterion = _CRITERION_RECOMMENDATIONS[distribution]
        target = formatting.quote_name(model.target)
        notes.append(f"{target} is {description}, which --criterion {criterion} suits better.")
    return notes


def format_diagnostic_warnings(model: Model, include_row_values: bool = True) -> list[str]:
    """Describe the problems that need the user's judgment.

    Unless `include_row_values` is set, the warnings disclose no outlier's value or location.
    """
    diagnostics = model.diagnostics
    target = formatting.quote_name(model.target)
    warnings = [
        f"{formatting.quote_name(name)} was read as categories, because "
        f"{formatting.add_quotes(value)} occurs among its numbers or dates. If that marks a "
        "missing value, replace it with one and convert the column."
        for name, value in diagnostics.non_numeric_values.items()
    ]
    if diagnostics.has_target_name_conflict:
        warnings.append(
            f"The column {target} was excluded, because the target has its name. "
            "If the two are different things, rename the target."
        )
    warnings += [
        f"{formatting.quote_name(name)} is a row index, and the tree uses it. Unless new rows will "
        "be numbered in the same way, exclude it."
        for name in diagnostics.row_index_columns
    ]
    warnings += [
        f"Possible target leakage: {formatting.quote_name(name)} predicts {target} almost exactly. "
        "Unless it is known before the target is, exclude it."
        for name in diagnostics.leakage_columns
    ]
    if diagnostics.target_sum:
        warnings.append(
            f"Possible target leakage: {target} = {_format_signed_sum(diagnostics.target_sum)}. "
            "Unless these columns are known before the target is, exclude them."
        )
    threshold = model.settings.min_coef_variation
    if threshold >= 1 and model.tree.stop_reason[0] == StopReason.MIN_COEF_VARIATION:
        warnings.append(
            f"min_coef_variation = {threshold:g} is {100 * threshold:g}%, which stops the tree at "
            f"its root. Did you mean {threshold:g}%? That is {threshold / 100:g}."
        )
    if diagnostics.outlier_count:
        warnings.append(_format_outlier_warning(model, include_row_values))
    return warnings


def _format_signed_sum(signs: Mapping[str, int]) -> str:
    """Format a sum such as "a + c - b", with the positive terms first."""
    terms = (
        f"{'+' if signs[name] > 0 else '-'} {formatting.quote_name(name)}"
        for name in sorted(signs, key=lambda name: -signs[name])
    )
    return " ".join(terms).removeprefix("+ ")


def _format_outlier_warning(model: Model, include_row_values: bool) -> str:
    outlier_count = model.diagnostics.outlier_count
    subject = formatting.format_count(outlier_count, "row holds", "rows hold")
    percentage = formatting.format_fraction(model.diagnostics.outlier_variance_fraction)
    target = formatting.quote_name(model.target_description)
    examples = ""
    if include_row_values and model.outliers:
        examples = ": " + "; ".join(
            f"{formatting.format_short_number(value)} in {location}"
            for location, value in model.outliers
        )
    pronoun = "it" if outlier_count == 1 else "them"
    return (
        f"{subject} {percentage} of the variance of {target}{examples}. "
        f"The tree's size and error depend mostly on {pronoun}, so check {pronoun} for mistakes."
    )
