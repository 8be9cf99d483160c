"""The result of `stability`: how often the top splits and the columns recur in refitted trees."""

from dataclasses import dataclass
from html import escape
from typing import Any

from vartree.data.schema import Column
from vartree.inspection.stability import SplitStability, StabilityMetrics
from vartree.render.text import formatting
from vartree.render.text.result_table import ResultTable, make_column_formatter

_SPLITS_NOTE = "kept: how often the node has the same column; range: the middle 90% of its cuts"


@dataclass(frozen=True, repr=False)
class Stability:
    """A comparison of a tree with trees fitted on random halves of its rows."""

    resamples: int
    groups: int | None
    """The number of groups, if whole groups were resampled."""
    splits: ResultTable
    """For each top split: how often its column recurs, its threshold range and its alternative."""
    columns: ResultTable
    """For each column that any of the trees uses: the fraction of the trees that use it."""

    def __repr__(self) -> str:
        return "\n\n".join([self._format_title(), str(self.splits), str(self.columns)])

    def _repr_html_(self) -> str:
        title = f"<p>{escape(self._format_title())}</p>"
        return title + self.splits._repr_html_() + self.columns._repr_html_()

    def _format_title(self) -> str:
        times = formatting.format_count(self.resamples, "time", "times")
        units = "rows" if self.groups is None else f"{self.groups:,} groups"
        return f"Refitted {times}, on half of the {units}"


def build_stability(metrics: StabilityMetrics) -> Stability:
    format_percentages = make_column_formatter("{:.0%}".format)
    format_names = make_column_formatter(formatting.quote_unless_empty)
    formatters = {
        "column": format_names,
        "kept": format_percentages,
        "rival": format_names,
        "rival_share": format_percentages,
        "used": format_percentages,
        "in_this_tree": make_column_formatter(formatting.format_yes_no),
    }
    split_rows = [_build_split_row(split) for split in metrics.splits]
    column_rows = [
        {"column": usage.name, "used": usage.used_fraction, "in_this_tree": usage.is_used_by_model}
        for usage in metrics.columns
    ]
    hidden_keys = ("threshold", "low", "high")  # "cut" and "range" show them as text
    return Stability(
        resamples=metrics.resample_count,
        groups=metrics.group_count,
        splits=ResultTable(split_rows, formatters, _SPLITS_NOTE, hidden_keys=hidden_keys),
        columns=ResultTable(column_rows, formatters),
    )


def _build_split_row(split: SplitStability) -> dict[str, Any]:
    feature = split.feature
    condition = ""
    if split.threshold is not None:
        condition = f"≤ {_format_split_value(feature, split.threshold)}"
    bound_texts = [_format_split_value(feature, bound) for bound in split.threshold_range or ()]
    low, high = split.threshold_range or (None, None)
    return {
        "node": split.node,
        "kept": split.same_feature_fraction,
        "rival_share": split.alternative_fraction,
        "column": feature.name,
        "cut": condition,
        "range": " to ".join(bound_texts),
        "rival": _format_alternative(split),
        "threshold": split.threshold,
        "low": low,
        "high": high,
    }


def _format_split_value(feature: Column, threshold: float) -> str:
    if feature.is_categorical:  # the threshold of an ordered category is a rank
        return formatting.quote_name(feature.categories[int(threshold)])
    return formatting.format_threshold(feature, threshold)


def _format_alternative(split: SplitStability) -> str:
    if split.alternative_feature is not None:
        return split.alternative_feature.name
    return "(no split)" if split.alternative_fraction else ""
