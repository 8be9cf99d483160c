"""Formatting a node's statistics as numbers and as worked equations."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from vartree.data.number_styles import are_years
from vartree.inspection.splits.impurity_convention import ImpurityConvention
from vartree.inspection.splits.records import GroupStatistics, NodeAnalysis, SplitEvaluation
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.render.steps.document import EquationLine
from vartree.render.text import formatting
from vartree.render.text.formatting import format_weight

_MEASURE_NAMES = {"variance": "variance", "sd": "SD", "sse": "SSE"}


def format_convention_name(convention: ImpurityConvention) -> str:
    name = _MEASURE_NAMES[convention.measure]
    return f"sample {name}" if convention.ddof and convention.measure != "sse" else name


def format_precise_percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def format_at_scale(values: Iterable[float], scale: float, as_years: bool = False) -> list[str]:
    """Format `values` to four decimals, adjusted so that `scale` would get five to seven digits.

    Trailing zeros that all the values share are removed.
    """
    resolution = 0.0
    if scale:
        exponent = math.floor(math.log10(scale))
        resolution = 2 * 10.0 ** min(max(-4, exponent - 6), exponent - 4)
    texts = formatting.format_numbers(np.fromiter(values, np.float64), resolution, as_years)
    while texts and all(map(_has_redundant_last_character, texts)):
        texts = [text[:-1] for text in texts]
    return texts


def _has_redundant_last_character(number: str) -> bool:
    return "." in number and "e" not in number and number[-1] in "0."


def format_value_at_scale(value: float, scale: float) -> str:
    return format_at_scale([value], scale)[0]


def parenthesize_negative(number: str) -> str:
    return f"(−{number[1:]})" if number.startswith("-") else number


def format_weighted_sum(terms: Sequence[str], weights: Sequence[float]) -> str:
    """Join `terms` with plus signs, each multiplied by its weight unless `weights` is empty."""
    if not weights:
        return " + ".join(terms)
    return " + ".join(
        f"{format_weight(weight)} × {term}" for weight, term in zip(weights, terms, strict=True)
    )


def format_weighted_mean(terms: Iterable[str], weights: Iterable[float], total: float) -> str:
    """Join `terms` with plus signs, each multiplied by the fraction of its weight over `total`."""
    return " + ".join(
        f"{format_weight(weight)}/{format_weight(total)} × {term}"
        for weight, term in zip(weights, terms, strict=True)
    )


class EquationFormatter:
    """Formats all statistics of one node at a common precision, which `parent` determines."""

    def __init__(
        self,
        parent: GroupStatistics,
        settings: Settings,
        convention: ImpurityConvention | None = None,
        is_constrained: bool = False,
    ) -> None:
        self.parent = parent
        self.convention = convention
        self.objective = get_objective(settings)
        if convention:
            self.measure = convention.measure
            self.ddof = convention.ddof
            self.impurity_name = format_convention_name(convention)
        else:
            self.measure = self.objective.default_measure
            self.ddof = 0
            self.impurity_name = self.objective.impurity_name
        self.value_name = "value" if is_constrained else self.objective.value_name
        self.is_sse = self.measure == "sse"
        self.aggregation_name = "total" if self.is_sse else "weighted"
        self.is_weighted = bool(parent.weights) or parent.weight != parent.row_count
        self._as_years = are_years([parent.mean - parent.sd, parent.mean + parent.sd])

    @classmethod
    def from_analysis(
        cls,
        analysis: NodeAnalysis,
        settings: Settings,
        convention: ImpurityConvention | None = None,
    ) -> EquationFormatter:
        is_constrained = analysis.value_bounds is not None
        return cls(analysis.statistics, settings, convention, is_constrained)

    def get_impurity(self, group: GroupStatistics) -> float:
        return group.get_impurity(self.measure)

    def format_targets(self, values: Iterable[float]) -> list[str]:
        """Format numbers in the unit of the target, such as targets, means and predictions."""
        scale = self.parent.sd
        if self.objective.is_quantile and self.parent.impurity:
            scale = self.parent.impurity  # one outlier would inflate the SD
        return format_at_scale(values, scale, self._as_years)

    def format_target(self, value: float) -> str:
        return self.format_targets([value])[0]

    def format_impurities(self, values: Iterable[float]) -> list[str]:
        """Format numbers in the unit of the impurity, including reductions."""
        return format_at_scale(values, self.get_impurity(self.parent))

    def format_impurity(self, value: float) -> str:
        return self.format_impurities([value])[0]

    def format_group_impurity(self, group: GroupStatistics) -> str:
        return self.format_impurity(self.get_impurity(group))

    def format_moments(self, group: GroupStatistics, with_sd: bool) -> list[EquationLine]:
        """Return the equations of the group's prediction and impurity.

        They are expanded into sums over the targets if the group has kept those.
        """
        if group.value is not None:
            prediction_lines = self._format_prediction(group, group.value)
            return [*prediction_lines, self._format_loss(group, group.value)]
        lines = [self._format_mean(group), self._format_squared_deviations(group)]
        if with_sd:
            lines.append(self._format_sd_equation(group))
        return lines

    def format_coef_variation(self, coef_variation: float) -> EquationLine:
        sd = self._format_sd(self.parent)
        mean = self.format_target(abs(self.parent.mean))
        return "CV", f"{sd} / {mean} = {format_precise_percent(coef_variation)}"

    def format_reduction(self, split: SplitEvaluation) -> list[EquationLine]:
        """Return the equations of the branches' combined impurity and of the reduction."""
        combined_impurity = self.format_impurity(split.combined_impurity)
        expression = combined_impurity
        if split.has_all_branches:
            impurities = map(self.format_group_impurity, split.branches)
            if self.is_sse:
                expansion = " + ".join(impurities)
            else:
                weights = [branch.weight for branch in split.branches]
                expansion = format_weighted_mean(impurities, weights, self.parent.weight)
            expression = f"{expansion} = {combined_impurity}"
        parent_impurity = self.format_group_impurity(self.parent)
        reduction = self.format_impurity(split.reduction)
        return [
            (f"{self.aggregation_name} {self.impurity_name}", expression),
            ("reduction", f"{parent_impurity} − {combined_impurity} = {reduction}"),
        ]

    def _format_operand(self, value: float) -> str:
        return parenthesize_negative(self.format_target(value))

    def _format_sd(self, group: GroupStatistics) -> str:
        """Unlike `format_target`, this never formats the number as a year."""
        return format_value_at_scale(group.sd, self.parent.sd)

    def _format_variance(self, group: GroupStatistics) -> str:
        return format_value_at_scale(group.variance, self.parent.variance)

    def _format_mean(self, group: GroupStatistics) -> EquationLine:
        mean = self.format_target(group.mean)
        if not _has_distinct_targets(group):
            return "mean", mean
        total = format_weighted_sum(list(map(self._format_operand, group.targets)), group.weights)
        return "mean", f"({total}) / {format_weight(group.weight)} = {mean}"

    def _format_squared_deviations(self, group: GroupStatistics) -> EquationLine:
        """Return the equation of the SSE if that is the measure, and otherwise of the variance."""
        if self.is_sse:
            name = "SSE"
            result = self.format_group_impurity(group)
        else:
            name = "sample variance" if self.ddof else "variance"
            result = self._format_variance(group)
        if not _has_distinct_targets(group):
            return name, result

        mean = self._format_operand(group.mean)
        squares = [f"({self._format_operand(target)} − {mean})²" for target in group.targets]
        total = format_weighted_sum(squares, group.weights)
        if self.is_sse:
            return name, f"{total} = {result}"
        weight = format_weight(group.weight)
        divisor = f"({weight} − 1)" if self.ddof else weight
        return name, f"[{total}] / {divisor} = {result}"

    def _format_sd_equation(self, group: GroupStatistics) -> EquationLine:
        name = "sample SD" if self.ddof else "SD"
        if not group.sd:
            return name, "0"
        if self.is_sse:
            return name, self._format_sd(group)
        return name, f"√{self._format_variance(group)} = {self._format_sd(group)}"

    def _format_prediction(self, group: GroupStatistics, value: float) -> list[EquationLine]:
        """Return the group's quantile, or else its mean, followed by `value` if they differ."""
        value_text = self.format_target(value)
        if self.objective.is_quantile:
            return [(self.objective.value_name, value_text)]
        lines = [self._format_mean(group)]
        if value_text != self.format_target(group.mean):
            lines.append(("clipped to", value_text))
        return lines

    def _format_loss(self, group: GroupStatistics, value: float) -> EquationLine:
        """Return the equation of the group's impurity about its prediction `value`."""
        result = self.format_group_impurity(group)
        if len(group.targets) < 2 or not self.get_impurity(group):
            return self.impurity_name, result
        value_text = self._format_operand(value)
        losses = [
            self.objective.format_loss(self._format_operand(target), value_text, target - value)
            for target in group.targets
        ]
        total = format_weighted_sum(losses, group.weights)
        expansion = f"[{total}] / {format_weight(group.weight)}"
        if self.objective.is_moment_based and self.measure == "sd":
            expansion = f"√({expansion})"
        return self.impurity_name, f"{expansion} = {result}"


def _has_distinct_targets(group: GroupStatistics) -> bool:
    """Return whether `group` has kept its targets and they are not all equal."""
    return len(group.targets) > 1 and bool(group.sd)
