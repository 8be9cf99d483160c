"""The subsection for one column of a node: its candidate splits, and the best one worked out."""

from collections.abc import Iterator, Sequence

from vartree.inspection.splits.records import (
    CandidateTable,
    ColumnAnalysis,
    GroupStatistics,
    RejectionReason,
    SplitEvaluation,
)
from vartree.model.settings import Settings
from vartree.render.steps.branch_names import format_group_name
from vartree.render.steps.document import (
    DocumentBlock,
    EquationBlock,
    Heading,
    Paragraph,
    TableBlock,
)
from vartree.render.steps.equations import EquationFormatter
from vartree.render.text import formatting
from vartree.render.text.formatting import format_weight
from vartree.tree.state import MAX_EXHAUSTIVE_LEVELS

REJECTION_NAMES = {
    RejectionReason.MIN_SAMPLES_LEAF: "too small",
    RejectionReason.NO_EVENTS: "no events",
    RejectionReason.MONOTONIC_CONSTRAINT: "violates constraint",
    RejectionReason.EQUAL_VALUES: "no change",
}
"""These are both the remarks in tables and the values of `ruled_out` in JSON."""

_REJECTION_TEMPLATES = {
    RejectionReason.MIN_SAMPLES_LEAF: (
        "A side is too small under min_samples_leaf = {min_samples_leaf:,}."
    ),
    RejectionReason.NO_EVENTS: "A side with no events would predict a rate of zero.",
    RejectionReason.MONOTONIC_CONSTRAINT: (
        "A cut whose sides are in the wrong order violates the monotonic constraint."
    ),
    RejectionReason.EQUAL_VALUES: (
        "Where the constraints clip both sides to one value, a cut changes nothing."
    ),
}


def build_column_section(
    column: ColumnAnalysis, settings: Settings, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    yield Heading(2, f"Try {formatting.quote_name(column.name)}")
    candidates = column.candidates
    if candidates is None:
        yield Paragraph(_describe_multiway_split(settings, formatter))
    elif candidates.candidate_count > 1 or column.violates_constraint:
        if candidates.levels:
            yield from _build_category_table(candidates, formatter)
        yield Paragraph(_describe_search(candidates, formatter))
        yield _build_candidate_table(candidates, formatter)
        yield Paragraph(_describe_search_result(candidates, settings, column.violates_constraint))
        if column.violates_constraint:
            return
    else:
        yield Paragraph("There is only one way to split.")

    yield from _build_branch_statistics(column.best, formatter)
    yield EquationBlock(formatter.format_reduction(column.best))
    if column.penalty_factor < 1:
        yield from _build_penalty_note(column, formatter)


def format_group_size(group: GroupStatistics, formatter: EquationFormatter) -> str:
    row_count = formatting.format_count(group.row_count, "row", "rows")
    if formatter.is_weighted:
        return f"{row_count} of total weight {format_weight(group.weight)}"
    return row_count


def _describe_multiway_split(settings: Settings, formatter: EquationFormatter) -> str:
    sentences = ["Each category gets a branch."]
    if settings.min_samples_leaf > 1:
        sentences.append(
            f"Those with under {settings.min_samples_leaf:,} rows are merged into one branch."
        )
    if formatter.objective.needs_positive_sum:
        sentences.append("One with no events cannot stand alone.")
    return " ".join(sentences)


def _build_category_table(
    candidates: CandidateTable, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    subject = "The categories"
    if len(candidates.levels) < candidates.level_count:
        subject = f"The {len(candidates.levels)} largest of {candidates.level_count:,} categories"
    yield Paragraph(f"{subject}, in order of their {formatter.objective.value_name}s:")
    yield _build_group_table("category", candidates.levels, formatter)


def _describe_search(candidates: CandidateTable, formatter: EquationFormatter) -> str:
    is_exhaustive = (
        not formatter.objective.can_order_by_mean
        and candidates.level_count <= MAX_EXHAUSTIVE_LEVELS
    )
    if candidates.is_ordinal:
        text = "Keep the levels in their own order, and cut between each two neighbours."
    elif candidates.round_to:
        step = formatting.format_number(candidates.round_to)
        text = f"Sort the rows and cut at multiples of {step}."
    elif not candidates.levels:
        text = "Sort the rows and cut midway between each two neighbouring values."
    elif is_exhaustive:
        text = "Every way to form two sets is tried. Here are the cuts in that order."
    else:
        text = "Cut that order into two sets, at each position in turn."
    if len(candidates.splits) < candidates.candidate_count:
        text += f" The best {len(candidates.splits)} of {candidates.candidate_count:,} candidates:"
    return text


def _describe_search_result(
    candidates: CandidateTable, settings: Settings, violates_constraint: bool
) -> str:
    listed_reasons = {split.rejection_reason for split in candidates.splits}
    sentences = [
        template.format(min_samples_leaf=settings.min_samples_leaf)
        for reason, template in _REJECTION_TEMPLATES.items()
        if reason in listed_reasons
    ]
    if violates_constraint:
        return " ".join([*sentences, "No cut of this column is allowed."])
    if candidates.tie_count:
        tie_breaker = "the first found" if candidates.levels else "the lowest threshold"
        sentences.append(
            f"There is a tie among {candidates.tie_count + 1:,}, which goes to {tie_breaker}."
        )
    if not any(split.is_best for split in candidates.splits):
        sentences.append("The best of all allowed pairs of sets is not one of these cuts:")
    elif candidates.convention_best:
        sentences.append("The tree's best, worked out:")
    else:
        sentences.append("The best one, worked out:")
    return " ".join(sentences)


def _build_candidate_table(candidates: CandidateTable, formatter: EquationFormatter) -> TableBlock:
    splits = candidates.splits
    impurity_name = formatter.impurity_name
    left_groups = [split.branches[0] for split in splits]
    right_groups = [split.branches[1] for split in splits]

    def format_remark(split: SplitEvaluation) -> str:
        if split == candidates.convention_best:
            return f"best by {impurity_name}"
        if split.is_best:
            return "the tree's best" if candidates.convention_best else "best"
        return "" if split.rejection_reason is None else REJECTION_NAMES[split.rejection_reason]

    size_heading = "weight" if formatter.is_weighted else "rows"
    sizes = [
        f"{format_weight(left.weight)} + {format_weight(right.weight)}"
        for left, right in zip(left_groups, right_groups, strict=True)
    ]
    combined_impurities = [split.combined_impurity for split in splits]
    columns = {
        "left side": list(map(format_group_name, left_groups)),
        size_heading: sizes,
        f"left {impurity_name}": _format_impurity_column(left_groups, formatter),
        f"right {impurity_name}": _format_impurity_column(right_groups, formatter),
        formatter.aggregation_name: formatter.format_impurities(combined_impurities),
        "reduction": formatter.format_impurities(split.reduction for split in splits),
    }
    return TableBlock.from_columns(columns, remarks=list(map(format_remark, splits)))


def _build_group_table(
    name_heading: str, groups: Sequence[GroupStatistics], formatter: EquationFormatter
) -> TableBlock:
    columns = {
        name_heading: list(map(format_group_name, groups)),
        "rows": [f"{group.row_count:,}" for group in groups],
    }
    if formatter.is_weighted:
        columns["weight"] = [format_weight(group.weight) for group in groups]
    columns[formatter.value_name] = formatter.format_targets(group.prediction for group in groups)
    columns[formatter.impurity_name] = _format_impurity_column(groups, formatter)
    return TableBlock.from_columns(columns)


def _format_impurity_column(
    groups: Sequence[GroupStatistics], formatter: EquationFormatter
) -> list[str]:
    return formatter.format_impurities(map(formatter.get_impurity, groups))


def _build_branch_statistics(
    split: SplitEvaluation, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    """Yield each branch's equations if the node has kept its targets, and otherwise a table."""
    if not split.has_all_branches:
        yield Paragraph(f"The {len(split.branches)} largest of {split.branch_count:,} branches:")
    if not formatter.parent.targets:
        yield _build_group_table("branch", split.branches, formatter)
        return
    for branch in split.branches:
        size = format_group_size(branch, formatter)
        yield Paragraph(f"Where {format_group_name(branch)}, {size}:")
        yield EquationBlock(formatter.format_moments(branch, with_sd=formatter.measure == "sd"))
    if not split.has_all_branches:
        return
    if formatter.is_sse:
        yield Paragraph("The branches' sums of squares add up:")
    else:
        yield Paragraph("Each branch is weighted by its fraction of the node:")


def _build_penalty_note(
    column: ColumnAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    yield Paragraph(
        "With this many categories, some reduction comes by chance. The column is ranked by the "
        "fraction that chance does not explain:"
    )
    reduction = formatter.format_impurity(column.best.reduction)
    score = formatter.format_impurity(column.score)
    yield EquationBlock([("discounted", f"{column.penalty_factor:.4f} × {reduction} = {score}")])
