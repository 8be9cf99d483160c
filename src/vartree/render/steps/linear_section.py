"""The subsections for a node with linear leaves: its formula, its error and its ablations."""

from collections.abc import Iterator, Sequence

from vartree.inspection.splits.records import AblationResult, LinearAnalysis, NodeAnalysis
from vartree.model.model import Model
from vartree.render.steps.branch_names import format_branch_name
from vartree.render.steps.document import (
    DocumentBlock,
    EquationBlock,
    Heading,
    Paragraph,
    TableBlock,
)
from vartree.render.steps.equations import (
    EquationFormatter,
    format_at_scale,
    format_value_at_scale,
    format_weighted_sum,
    parenthesize_negative,
)
from vartree.render.text import formatting
from vartree.render.text.effect_formulas import format_node_formulas, get_formula_notes

_DIVISOR_BY_VARIANCE_POWER = {1: "the prediction", 2: "the prediction's square"}
_EXACT_FIT_GAIN_RATIO = 1e9  # from this ratio up, the remaining error is only rounding


def build_linear_section(
    model: Model, analysis: NodeAnalysis, linear: LinearAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    yield Heading(2, "Fit")
    yield Paragraph(_describe_formula(model, analysis.node))
    yield Paragraph(" ".join(get_formula_notes(model)))
    yield from _build_error_equations(analysis, linear, formatter)
    if linear.terms:
        legend = _describe_ablation_table(linear, formatter)
        yield Heading(2, "Why these columns")
        yield Paragraph(f"Remove each column's terms at this node, and refit the rest. {legend}")
        yield _build_ablation_table(linear, linear.terms)
    if linear.branches:
        yield from _build_split_section(model, analysis, linear, formatter)


def format_node_formula(model: Model, node: int) -> str:
    """Return the root's equation, or the effects that another `node` adds to its ancestors'."""
    return " ".join(format_node_formulas(model).get(node, []))


def format_ablation_name(ablation: AblationResult) -> str:
    if ablation.column_name is None:
        return "the split"
    return formatting.quote_name(ablation.column_name)


def _describe_formula(model: Model, node: int) -> str:
    formula = format_node_formula(model, node)
    if node == 0:
        return f"Formula: {formula}"
    if formula:
        return f"On top of the effects above it: {formula}"
    return "It adds nothing to the effects above it."


def _get_rmse_scale(analysis: NodeAnalysis, linear: LinearAnalysis) -> float:
    """Return the scale for printing RMSEs. Its minimum hides the rounding error of an exact fit."""
    return max(linear.formula.rmse, 1e-6 * analysis.statistics.sd)


def _build_error_equations(
    analysis: NodeAnalysis, linear: LinearAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    statistics = analysis.statistics
    scale = _get_rmse_scale(analysis, linear)
    mse, sse = format_at_scale([linear.formula.mse, linear.formula.sse], scale**2)
    rmse = format_value_at_scale(linear.formula.rmse, scale)
    if statistics.targets:
        targets = map(parenthesize_negative, formatter.format_targets(statistics.targets))
        predictions = map(parenthesize_negative, formatter.format_targets(linear.predictions))
        squares = [
            f"({target} − {prediction})²"
            for target, prediction in zip(targets, predictions, strict=True)
        ]
        sse = f"[{format_weighted_sum(squares, statistics.weights)}]"
    weight = formatting.format_weight(statistics.weight)
    yield Paragraph("The error on these rows, from the squared residuals (target − prediction):")
    yield EquationBlock([("MSE", f"{sse} / {weight} = {mse}"), ("RMSE", f"√{mse} = {rmse}")])


def _describe_ablation_table(linear: LinearAnalysis, formatter: EquationFormatter) -> str:
    error = format_value_at_scale(linear.error, scale=linear.error)
    null_gain = format_value_at_scale(linear.null_gain, scale=linear.null_gain)
    definition = "The error is the MSE of the whole fit"
    if linear.link == "log":
        divisor = _DIVISOR_BY_VARIANCE_POWER[formatter.objective.log_variance_power]
        definition = f"The error is the mean, over all rows, of each square divided by {divisor}"
    return (
        f"{definition}, and with every term it is {error}. An uninformative term would reduce it "
        f"by {null_gain} by chance, and the relative gain is the increase as a multiple of that. "
        "The search keeps what has the highest penalized gain per term. A hinge, a step or a set "
        "of categories has a larger penalty, because it was selected from many candidates."
    )


def _build_ablation_table(
    linear: LinearAnalysis, ablations: Sequence[AblationResult]
) -> TableBlock:
    increases = [ablation.error_increase for ablation in ablations]
    scale = linear.error or max(increases)
    columns = {"removed": [format_ablation_name(ablation) for ablation in ablations]}
    if any(ablation.term_count != 1 for ablation in ablations):
        columns["terms"] = [str(ablation.term_count) for ablation in ablations]
    columns["error"] = format_at_scale([ablation.error for ablation in ablations], scale)
    columns["increase"] = format_at_scale(increases, scale)
    columns["relative gain"] = [_format_gain_ratio(ablation.gain_ratio) for ablation in ablations]
    return TableBlock.from_columns(columns)


def _format_gain_ratio(gain_ratio: float | None) -> str:
    if gain_ratio is not None and gain_ratio < _EXACT_FIT_GAIN_RATIO:
        return f"{gain_ratio:,.1f}"
    return "exact"


def _build_split_section(
    model: Model, analysis: NodeAnalysis, linear: LinearAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    yield Heading(2, f"Split on {formatting.quote_name(analysis.best_column_name or '')}")
    child_count = len(analysis.children)
    if len(linear.branches) < child_count:
        yield Paragraph(f"The {len(linear.branches)} largest of {child_count:,} branches:")
    for branch in linear.branches:
        name = format_branch_name(analysis.children[branch.node])
        rows = formatting.format_count(branch.row_count, "row", "rows")
        rmse = format_value_at_scale(branch.rmse, _get_rmse_scale(analysis, linear))
        yield Paragraph(f"Where {name}, {rows} with RMSE {rmse}:")
        yield Paragraph(_describe_formula(model, branch.node))
    if linear.split:
        text = "Remove the split and its subtree, and refit the rest."
        if not linear.terms:  # otherwise the table of columns already has the legend
            text += f" {_describe_ablation_table(linear, formatter)}"
        yield Paragraph(text)
        yield _build_ablation_table(linear, [linear.split])
