"""The section for one node: its statistics, each top column's candidates, and the decision."""

from collections.abc import Iterator

from vartree.inspection.splits.impurity_convention import ImpurityConvention
from vartree.inspection.splits.records import NodeAnalysis
from vartree.model.model import Model
from vartree.render.steps.branch_names import format_node_path
from vartree.render.steps.column_section import build_column_section, format_group_size
from vartree.render.steps.decision_section import build_decision_section, build_ranking_section
from vartree.render.steps.document import DocumentBlock, EquationBlock, Heading, Paragraph
from vartree.render.steps.equations import EquationFormatter
from vartree.render.steps.linear_section import build_linear_section
from vartree.render.text import formatting


def build_node_section(
    model: Model, analysis: NodeAnalysis, convention: ImpurityConvention | None
) -> Iterator[DocumentBlock]:
    settings = model.settings
    formatter = EquationFormatter.from_analysis(analysis, settings, convention)
    yield Heading(1, f"Node {analysis.node}: {format_node_path(analysis)}")
    yield from _build_node_statistics(analysis, model.target_description, formatter)
    yield from _build_bounds_note(analysis, formatter)
    if analysis.linear:
        yield from build_linear_section(model, analysis, analysis.linear, formatter)
    for column in analysis.ranking:
        if column.is_detailed:
            yield from build_column_section(column, settings, formatter)
    yield from build_ranking_section(analysis, settings, formatter)
    yield from build_decision_section(analysis, settings, formatter)


def _build_node_statistics(
    analysis: NodeAnalysis, target_name: str, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    statistics = analysis.statistics
    objective = formatter.objective
    size = format_group_size(statistics, formatter)
    unit = "" if analysis.target_scale == 1 else f", in units of {analysis.target_scale:g}"
    yield Paragraph(f"The target {formatting.quote_name(target_name)}, over {size}{unit}:")

    with_sd = not formatter.is_sse or bool(formatter.ddof)
    lines = formatter.format_moments(statistics, with_sd)
    if (
        with_sd
        and objective.is_moment_based
        and statistics.sd
        and analysis.coef_variation is not None
    ):
        lines.append(formatter.format_coef_variation(analysis.coef_variation))
    yield EquationBlock(lines)
    if not objective.is_moment_based and not analysis.linear:
        yield Paragraph(
            f"Each group's {formatter.impurity_name} is the mean of {objective.loss_definition}."
        )


def _build_bounds_note(
    analysis: NodeAnalysis, formatter: EquationFormatter
) -> Iterator[DocumentBlock]:
    low, high = analysis.value_bounds or (None, None)
    phrases = []
    if low is not None:
        phrases.append(f"at least {formatter.format_target(low)}")
    if high is not None:
        phrases.append(f"at most {formatter.format_target(high)}")
    if phrases:
        yield Paragraph(
            "The monotonic constraints clip the values of this node and its subtree to "
            f"{' and '.join(phrases)}."
        )
