"""The labelled rows of one effect: groups of categories, points of a curve, or bands."""

from itertools import groupby
from typing import Literal, NamedTuple

from vartree.data.number_styles import are_years
from vartree.data.schema import Column
from vartree.model.effects import Effect, EffectEntry, pool_entries
from vartree.model.model import Model
from vartree.render.text import formatting

MISSING_LABEL = "(missing)"
UNSEEN_LABEL = "(other)"
REFERENCE_LABEL = "reference"
DERIVED_DIGITS = 6  # for effects that are derived from the terms in a file of an earlier format

EffectKind = Literal["categories", "curve", "bands"]


class EffectRow(NamedTuple):
    """One row of an effect's table. A statistic that the model lacks is ""."""

    label_parts: tuple[str, ...]
    """Each category of a group, quoted if necessary; or the one label of a point or band."""
    effect_text: str
    interval_text: str
    """`REFERENCE_LABEL` if `is_reference`."""
    row_count_text: str
    weight_text: str
    is_reference: bool
    entry: EffectEntry
    """The effect and interval of `members`, with the sums of their rows and weights."""
    members: tuple[EffectEntry, ...]
    """The entries in this row. They can include the effect's `missing` and `unseen`."""

    @property
    def label(self) -> str:
        return ", ".join(self.label_parts)


def get_effect_kind(column: Column, effect: Effect) -> EffectKind:
    if column.is_categorical:
        return "categories"
    return "bands" if effect.is_stepwise else "curve"


def build_effect_rows(model: Model, effect: Effect) -> list[EffectRow]:
    """Return the rows in display order. Missing and unseen values that have no effect and no
    training rows are omitted, as `effect_notes` states."""
    column = model.features[effect.column]
    kind = get_effect_kind(column, effect)
    if kind == "categories":
        return _build_category_rows(model, effect)
    if kind == "bands":
        rows = _build_band_rows(model, effect)
    else:
        reference = model.net_effects.get_domain(effect.column).reference
        rows = [
            _build_row(model, [_format_point(column, point)], [point], point.position == reference)
            for point in effect.entries
        ]
    for label, entry in list_special_entries(model, effect):
        rows.append(_build_row(model, [label], [entry], has_reference_value=False))
    return rows


def list_special_entries(model: Model, effect: Effect) -> list[tuple[str, EffectEntry]]:
    """Return the labelled entries for missing and unseen values that have an effect or rows."""
    can_be_unseen = not model.features[effect.column].date_part
    candidates = [
        (MISSING_LABEL, effect.missing),
        (UNSEEN_LABEL, effect.unseen if can_be_unseen else None),
    ]
    return [
        (label, entry)
        for label, entry in candidates
        if entry and (entry.row_count or entry.effect != model.net_effects.neutral_effect)
    ]


def format_effect(model: Model, effect: float) -> str:
    """Format an amount as "+1,200" or "0", and a factor as "× 1.09"."""
    text = _format_amount_or_factor(model, effect)
    return f"× {text}" if model.net_effects.link == "log" else text


def format_base(model: Model) -> str:
    formula = model.tree.formulas[0]
    base = model.net_effects.base
    is_year = are_years([base, formula.low, formula.high])
    return _format_model_number(model, base, is_year).replace("-", "−", base < 0)


def format_feature_value(column: Column, value: str | float) -> str:
    """Format a category, or an encoded number, date or time, exactly."""
    if not isinstance(value, str):
        return formatting.format_threshold(column, value)
    if value in (MISSING_LABEL, UNSEEN_LABEL) or ";" in value or ": " in value:  # formula syntax
        return formatting.add_quotes(value)
    return formatting.quote_name(value)


def _format_model_number(model: Model, value: float, is_year: bool = False) -> str:
    if model.tree.net_effects is None:
        return formatting.format_rounded(value, DERIVED_DIGITS, is_year)
    return formatting.format_number(value, is_year)


def _format_amount_or_factor(model: Model, effect: float) -> str:
    magnitude = _format_model_number(model, abs(effect))
    if model.net_effects.link == "log" or not effect:
        return magnitude
    return f"{'−' if effect < 0 else '+'}{magnitude}"


def _format_point(column: Column, point: EffectEntry) -> str:
    assert point.value is not None
    text = format_feature_value(column, point.value)
    return f"just above {text}" if point.is_after else text


def _build_row(
    model: Model, label_parts: list[str], members: list[EffectEntry], has_reference_value: bool
) -> EffectRow:
    entry = pool_entries(members)
    is_reference = has_reference_value and entry.effect == model.net_effects.neutral_effect
    interval_text = ""
    if is_reference:
        interval_text = REFERENCE_LABEL
    elif entry.ci_low is not None and entry.ci_high is not None and entry.ci_low < entry.ci_high:
        bounds = (entry.ci_low, entry.ci_high)
        interval_text = " to ".join(_format_amount_or_factor(model, bound) for bound in bounds)
    return EffectRow(
        label_parts=tuple(label_parts),
        effect_text=format_effect(model, entry.effect),
        interval_text=interval_text,
        row_count_text="" if entry.row_count is None else f"{entry.row_count:,}",
        weight_text="" if entry.weight is None else formatting.format_weight(entry.weight),
        is_reference=is_reference,
        entry=entry,
        members=tuple(members),
    )


def _build_category_rows(model: Model, effect: Effect) -> list[EffectRow]:
    """Levels that have an order keep it, so a group of them is a run of consecutive levels."""
    column = model.features[effect.column]
    reference = model.net_effects.get_domain(effect.column).reference
    labeled = [(format_feature_value(column, str(entry.value)), entry) for entry in effect.entries]
    labeled += list_special_entries(model, effect)
    if not (column.ordered or column.date_part):
        labeled.sort(key=lambda pair: pair[1].effect)
    rows = []
    for _, group in groupby(labeled, key=lambda pair: pair[1].effect):
        labels, members = map(list, zip(*group, strict=True))
        has_reference_value = any(entry.value == reference for entry in members)
        rows.append(_build_row(model, labels, members, has_reference_value))
    return rows


def _build_band_rows(model: Model, effect: Effect) -> list[EffectRow]:
    column = model.features[effect.column]
    reference = float(model.net_effects.get_domain(effect.column).reference)
    bands = [list(points) for _, points in groupby(effect.entries, key=lambda point: point.effect)]
    # A band starts just above the value of its first point, unless it is open below.
    lower_bounds = [float(band[0].value or 0.0) if band[0].is_after else None for band in bands]
    rows = []
    for band, low, high in zip(bands, lower_bounds, [*lower_bounds[1:], None], strict=True):
        has_reference = (low is None or low < reference) and (high is None or reference <= high)
        rows.append(_build_row(model, [_format_band(column, low, high)], band, has_reference))
    return rows


def _format_band(column: Column, low: float | None, high: float | None) -> str:
    if column.style == "zero-one" and {low, high} == {None, 0.5}:
        return "0" if low is None else "1"
    bounds = [
        f"{operator} {format_feature_value(column, bound)}"
        for operator, bound in ((">", low), ("≤", high))
        if bound is not None
    ]
    return " and ".join(bounds) or "any value"
