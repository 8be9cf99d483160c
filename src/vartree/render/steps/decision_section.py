"""The end of a node's section: the column ranking, then the split or the reason for stopping."""

from collections.abc import Iterator, Sequence

from vartree.inspection.splits.records import (
    ColumnAnalysis,
    NodeAnalysis,
    RejectionReason,
    SplitOverride,
)
from vartree.model.settings import Settings
from vartree.model.tree import StopReason
from vartree.objectives import get_objective
from vartree.render.steps.branch_names import format_branch_name, format_split_name
from vartree.render.steps.column_section import REJECTION_NAMES
from vartree.render.steps.document import (
    DocumentBlock,
    EquationBlock,
    Heading,
    Paragraph,
    TableBlock,
)
from vartree.render.steps.equations import EquationFormatter, format_precise_percent
from vartree.render.text import formatting

MAX_LISTED_COLUMNS = 20
MAX_LISTED_CHILDREN = 20


def build_ranking_section(
    analysis: NodeAnalysis, settings: Settings, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    if len(analysis.ranking) > 1:
        yield Heading(2, "Ranking")
        yield _build_ranking_table(analysis, formatter)
    if analysis.unsplittable_columns and analysis.ranking:
        requirements = _describe_split_requirements(analysis, settings)
        names = _format_column_names(analysis.unsplittable_columns)
        yield Paragraph(f"Not ranked, for lack of {requirements}: {names}.")
    was_searched = bool(analysis.ranking) or analysis.stop_reason == StopReason.NO_SPLIT
    if settings.eliminated_features and was_searched:
        yield Paragraph(
            "Excluded from the whole fit for high cardinality (many categories) with no gain on "
            f"held-out rows: {_format_column_names(settings.eliminated_features)}."
        )


def build_decision_section(
    analysis: NodeAnalysis, settings: Settings, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    yield Heading(2, "Decision")
    winner = analysis.best_column
    if analysis.linear:
        yield from _build_linear_decision(analysis, settings)
    elif analysis.split_override:
        yield from _build_override_decision(analysis, analysis.split_override, formatter)
    elif winner and not analysis.is_leaf:
        yield from _build_split_decision(analysis, winner, settings, formatter)
    else:
        yield from _build_leaf_decision(analysis, settings, formatter)


def _format_column_names(names: Sequence[str]) -> str:
    return formatting.format_list(names, MAX_LISTED_COLUMNS)


def _format_best_split(column: ColumnAnalysis) -> str:
    """Name the column's best split. The name of a binary split already includes the column's."""
    split_name = format_split_name(column.best)
    if column.best.branch_count == 2:
        return split_name
    return f"{formatting.quote_name(column.name)}, {split_name}"


def _build_ranking_table(analysis: NodeAnalysis, formatter: EquationFormatter) -> TableBlock:
    ranking = analysis.ranking
    impurity_heading = f"{formatter.aggregation_name} {formatter.impurity_name}"
    combined_impurities = [column.best.combined_impurity for column in ranking]
    table_columns = {
        "best split of each column": list(map(_format_best_split, ranking)),
        impurity_heading: formatter.format_impurities(combined_impurities),
        "reduction": formatter.format_impurities(column.best.reduction for column in ranking),
    }
    if any(column.penalty_factor < 1 for column in ranking):
        scores = [column.score for column in ranking]
        table_columns["factor"] = [f"{column.penalty_factor:.4f}" for column in ranking]
        table_columns["discounted"] = formatter.format_impurities(scores)
    remarks = [_format_ranking_remark(column, analysis) for column in ranking]
    return TableBlock.from_columns(table_columns, remarks)


def _format_ranking_remark(column: ColumnAnalysis, analysis: NodeAnalysis) -> str:
    if column.name == analysis.best_column_name:
        return "best" if analysis.is_leaf or analysis.split_override else "winner"
    if column.violates_constraint:
        return REJECTION_NAMES[RejectionReason.MONOTONIC_CONSTRAINT]
    if column.exceeds_leaf_budget:
        return "too wide"
    return "tie" if column.is_tied else ""


def _build_override_decision(
    analysis: NodeAnalysis, override: SplitOverride, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    winner = analysis.best_column
    reduction = override.reduction or 0.0
    reason = "was chosen manually" if override.is_manual else "was kept when the tree was changed"
    text = (
        f"The split on {formatting.quote_name(override.column_name)} {reason}. "
        f"It reduces the {formatter.impurity_name} by {formatter.format_impurity(reduction)}"
    )
    if winner:
        best_reduction = formatter.format_impurity(winner.best.reduction)
        text += f", and the best split, {_format_best_split(winner)}, by {best_reduction}"
    yield Paragraph(f"{text}.")
    if winner and override.cost:
        best_text, reduction_text, cost_text = formatter.format_impurities(
            [reduction + override.cost, reduction, override.cost]
        )
        yield EquationBlock([("cost", f"{best_text} − {reduction_text} = {cost_text}")])
    yield from _build_children_table(analysis)


def _build_split_decision(
    analysis: NodeAnalysis, winner: ColumnAnalysis, settings: Settings, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    impurity_name = formatter.impurity_name
    text = (
        f"Split on {formatting.quote_name(winner.name)}, which reduces the {impurity_name} by "
        f"{formatter.format_impurity(winner.best.reduction)}."
    )
    if tied_names := [column.name for column in analysis.ranking if column.is_tied]:
        text += (
            f" It ties with {_format_column_names(tied_names)}, and a tie goes to the earlier "
            "column."
        )
    over_budget_names = [column.name for column in analysis.ranking if column.exceeds_leaf_budget]
    if over_budget_names:
        text += (
            f" A split on {_format_column_names(over_budget_names)} would rank higher, but had too "
            f"many branches for what was left of max_leaf_nodes = {settings.max_leaf_nodes:,}."
        )
    yield Paragraph(text)

    if analysis.convention_best:
        column_name, split = analysis.convention_best
        is_binary = split.branch_count == 2
        split_name = format_split_name(split) if is_binary else formatting.quote_name(column_name)
        yield Paragraph(
            f"Going by the {impurity_name} would pick another split: {split_name}, with a "
            f"reduction of {formatter.format_impurity(split.reduction)}. The tree goes by the "
            f"{formatter.objective.impurity_name} with the divisor n, and the nodes below follow "
            "the tree."
        )
    yield from _build_children_table(analysis)


def _build_leaf_decision(
    analysis: NodeAnalysis, settings: Settings, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    if winner := analysis.best_column:
        yield from _build_gain_equation(analysis, winner, formatter)
        yield Paragraph(_describe_discarded_split(analysis, winner, settings))
    else:
        yield Paragraph(_describe_stop_reason(analysis, settings))
    prediction = formatter.format_target(analysis.statistics.prediction)
    yield Paragraph(
        f"Node {analysis.node} is a leaf and predicts its {formatter.value_name}, {prediction}."
    )


def _build_linear_decision(analysis: NodeAnalysis, settings: Settings) -> Iterator[DocumentBlock]:
    if analysis.is_leaf:
        yield Paragraph(_describe_linear_stop_reason(analysis, settings))
        yield Paragraph(f"Node {analysis.node} is a leaf and predicts by its formula.")
        return
    reason = (
        "as chosen manually"
        if analysis.split_override
        else "because its sides need different effects"
    )
    yield Paragraph(f"Split on {formatting.quote_name(analysis.best_column_name or '')}, {reason}.")
    yield from _build_children_table(analysis)


def _build_children_table(analysis: NodeAnalysis) -> Iterator[DocumentBlock]:
    children = list(analysis.children.items())
    rows = [
        (format_branch_name(condition), str(child))
        for child, condition in children[:MAX_LISTED_CHILDREN]
    ]
    yield TableBlock(["branch", "node"], rows)
    if len(children) > MAX_LISTED_CHILDREN:
        yield Paragraph(f"The other branches lead to the nodes up to {max(analysis.children)}.")


def _build_gain_equation(
    analysis: NodeAnalysis, winner: ColumnAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    """Yield the gain of a leaf's best split by the tree's objective, whatever the convention."""
    score = winner.score if analysis.objective_score is None else analysis.objective_score
    if formatter.convention:
        quantity = f"reduction in {formatter.objective.impurity_name}"
        score_text = formatting.format_rounded(score, 6)
    else:
        quantity = "reduction"
        score_text = formatter.format_impurity(score)
    yield Paragraph(
        f"The best split is on {formatting.quote_name(winner.name)}. For the whole tree, its "
        f"{quantity} counts in proportion to the node's fraction of the weight:"
    )
    gain = formatting.format_rounded(analysis.weight_fraction * score, 6)
    yield EquationBlock([("gain", f"{analysis.weight_fraction:.6g} × {score_text} = {gain}")])


def _describe_discarded_split(
    analysis: NodeAnalysis, winner: ColumnAnalysis, settings: Settings
) -> str:
    """Explain why a node is a leaf although the search found the split `winner`."""
    match analysis.stop_reason:
        case StopReason.MIN_IMPURITY_DECREASE:
            min_decrease = formatting.format_exact(settings.min_impurity_decrease)
            return f"That is below min_impurity_decrease = {min_decrease}."
        case StopReason.BY_HAND:
            return "The node was collapsed to a leaf manually, which loses that reduction."
        case StopReason.MAX_LEAF_NODES:
            return (
                f"The budget of max_leaf_nodes = {settings.max_leaf_nodes:,} goes to the greatest "
                f"gains first, and had no room left for these {winner.best.branch_count:,} "
                "branches."
            )
        case StopReason.PRUNED:
            return _describe_pruning(analysis, settings)
    return "The node stayed a leaf when the tree was changed."


def _describe_linear_stop_reason(analysis: NodeAnalysis, settings: Settings) -> str:
    match analysis.stop_reason:
        case StopReason.NO_SPLIT:
            return "No split here gained enough to offset the penalty for its terms."
        case StopReason.MIN_IMPURITY_DECREASE:
            min_decrease = formatting.format_exact(settings.min_impurity_decrease)
            return (
                "The best split's estimated reduction, times the node's fraction of the weight, "
                f"is below min_impurity_decrease = {min_decrease}."
            )
        case StopReason.MAX_LEAF_NODES:
            return (
                f"The budget of max_leaf_nodes = {settings.max_leaf_nodes:,} went to greater gains."
            )
    return _describe_stop_reason(analysis, settings)


def _describe_stop_reason(analysis: NodeAnalysis, settings: Settings) -> str:
    """Explain why a node that has no best split is a leaf."""
    rows = formatting.format_count(analysis.statistics.row_count, "row", "rows")
    match analysis.stop_reason:
        case StopReason.CONSTANT if analysis.statistics.row_count == 1:
            return "One row cannot be split."
        case StopReason.CONSTANT:
            return f"All {rows} have the same target, so there is nothing to reduce."
        case StopReason.MIN_COEF_VARIATION:
            return _describe_coef_variation_stop(analysis, settings)
        case StopReason.MIN_SAMPLES_SPLIT:
            return f"The node has {rows}, under min_samples_split = {settings.min_samples_split:,}."
        case StopReason.MIN_SAMPLES_LEAF:
            return (
                f"Two leaves of min_samples_leaf = {settings.min_samples_leaf:,} need "
                f"{2 * settings.min_samples_leaf:,} rows, and the node has {rows}."
            )
        case StopReason.MAX_DEPTH:
            return (
                f"The node is at depth {analysis.depth:,}, and max_depth = {settings.max_depth:,}."
            )
        case StopReason.BY_HAND:
            return "The node was collapsed to a leaf manually."
        case StopReason.PRUNED:
            return _describe_pruning(analysis, settings)
    return f"In these {rows}, no column has {_describe_split_requirements(analysis, settings)}."


def _describe_coef_variation_stop(analysis: NodeAnalysis, settings: Settings) -> str:
    coef_variation = analysis.coef_variation or 0
    reported = format_precise_percent(coef_variation)
    minimum = format_precise_percent(settings.min_coef_variation)
    if analysis.objective_coef_variation is None or coef_variation < settings.min_coef_variation:
        return f"The CV of {reported} is below min_coef_variation = {minimum}."
    return (
        f"By the sample SD, the CV of {reported} is not below min_coef_variation = {minimum}, so "
        "that convention would go on splitting. The tree divides by n, which gives "
        f"{format_precise_percent(analysis.objective_coef_variation)}, and stops."
    )


def _describe_pruning(analysis: NodeAnalysis, settings: Settings) -> str:
    amount = "too little"
    if analysis.alpha is not None:
        amount = f"by at most alpha = {formatting.format_rounded(analysis.alpha, 6)}"
    return (
        "Pruning removed the split. With its subtree, it lowered the tree's "
        f"{get_objective(settings).loss_full_name} {amount} for each leaf that it added."
    )


def _describe_split_requirements(analysis: NodeAnalysis, settings: Settings) -> str:
    """Describe what a column lacks if the search finds no split on it."""
    objective = get_objective(settings)
    is_constrained = analysis.value_bounds is not None
    requirements = []
    if settings.min_samples_leaf > 1:
        requirements.append(f"satisfies min_samples_leaf = {settings.min_samples_leaf:,}")
    if objective.needs_positive_sum:
        requirements.append("leaves events in each branch")
    if objective.is_quantile or is_constrained:
        requirements.append("has a positive gain")
    if is_constrained:
        requirements.append("satisfies the monotonic constraints")
    if settings.has_cardinality_penalty:
        requirements.append("gains more than expected by chance")
    return f"a split that {' and '.join(requirements)}" if requirements else "two different values"
