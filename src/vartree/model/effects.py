"""A tree with linear leaves as a base, plus or times one effect for each column.

This is the form that is shown, and whose rounded numbers predict. The search fits other terms,
which may overlap and cancel; `effect_derivation` converts them.
"""

import math
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from vartree.model.formulas import Link, NonNegativeFloat

Count = Annotated[int, Meta(ge=0, le=2**53)]


class EffectEntry(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """The effect of one category, at one point of a curve, or of a missing or unseen value.

    The statistics are None if the effect was not measured on rows: in a file of an earlier format,
    or if an edit changed it.
    """

    value: str | float | None
    """The category or the encoded number. None for a missing or an unseen value."""
    effect: float
    """An amount, or with a log link a factor."""
    is_after: bool = False
    """Whether the point lies just above `value`, where the curve has a step."""
    row_count: Count | None = None
    """The training rows of the category, or those above the previous point and up to this one. The
    last point also has all later ones."""
    weight: NonNegativeFloat | None = None
    """The sum of the weights of those rows, which for a rate is their exposure."""
    ci_low: float | None = None
    ci_high: float | None = None
    """An approximate 95% confidence interval of `effect`. None if the rows do not determine it."""

    @property
    def position(self) -> float:
        """The number at which a point's effect holds."""
        assert isinstance(self.value, float)
        return math.nextafter(self.value, math.inf) if self.is_after else self.value


class EffectGroup(NamedTuple):
    """The categories of a table that share an effect."""

    categories: tuple[str, ...]
    includes_missing: bool
    includes_unseen: bool
    total: EffectEntry
    """Their effect and interval, and the sums of their rows and weights."""


class Effect(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The net effect of one column in some leaves: a table of categories, or a curve.

    A curve is constant beyond its end points. Between two points it is straight or, with a log
    link, its logarithm is. Values that cannot reach any of `leaves` have no entry.
    """

    column: Count
    """The index into the model's features."""
    leaves: tuple[Count, ...]
    entries: tuple[EffectEntry, ...]
    """The categories in the column's order, or the points in ascending order."""
    missing: EffectEntry | None = None
    unseen: EffectEntry | None = None
    """For any category that `entries` lacks."""
    histogram: tuple[Count, ...] = ()
    """For a curve, the rows in equal bins between the `low` and `high` of its `FeatureDomain`."""

    @property
    def is_curve(self) -> bool:
        return bool(self.entries) and not isinstance(self.entries[0].value, str)

    @property
    def is_stepwise(self) -> bool:
        """Whether this is a curve without a slope, which reads best as bands."""
        pairs = zip(self.entries, self.entries[1:], strict=False)
        return self.is_curve and all(
            right.is_after or left.effect == right.effect for left, right in pairs
        )

    @property
    def all_entries(self) -> list[EffectEntry]:
        return [*self.entries, *(entry for entry in (self.missing, self.unseen) if entry)]

    def group_categories(self) -> list[EffectGroup]:
        """Return a table's disjoint groups, in the order of their first categories."""
        members: dict[float, list[EffectEntry]] = {}
        for entry in self.all_entries:
            members.setdefault(entry.effect, []).append(entry)
        return [
            EffectGroup(
                categories=tuple(entry.value for entry in group if isinstance(entry.value, str)),
                includes_missing=any(entry is self.missing for entry in group),
                includes_unseen=any(entry is self.unseen for entry in group),
                total=pool_entries(group),
            )
            for group in members.values()
        ]


class FeatureDomain(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the effects of one feature have in common."""

    column: Count
    reference: str | float
    """The typical value, whose effect is 0 or × 1."""
    low: float = 0.0
    high: float = 0.0
    """`low` and `high` are round bounds of the training values of a number, without outliers."""
    is_integer: bool = msgspec.field(default=False, name="integer")
    is_date: bool = msgspec.field(default=False, name="date")
    is_trend: bool = msgspec.field(default=False, name="trend")
    """Whether its curves continue far past `high`."""
    importance: NonNegativeFloat | None = None
    """The training loss that the feature removes, in arbitrary units."""


class NetEffects(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row's prediction combines `base` with those `effects` that hold in its leaf.

    The result is then clipped to the `low` and `high` of the leaf's `Formula`.
    """

    base: float
    """The prediction, before clipping, for the row that has every feature's reference value."""
    link: Link
    precision: NonNegativeFloat
    """The precision to which effects are rounded, on the scale of the link. 0 means exact."""
    domains: tuple[FeatureDomain, ...]
    """One for each used feature."""
    effects: tuple[Effect, ...]
    """A leaf has at most one for each feature."""

    @property
    def neutral_effect(self) -> float:
        return 1.0 if self.link == "log" else 0.0

    def get_domain(self, column: int) -> FeatureDomain:
        return next(domain for domain in self.domains if domain.column == column)

    def apply_link(self, effect: float) -> float:
        """Return `effect` on the scale on which effects add."""
        return math.log(effect) if self.link == "log" else effect


def pool_entries(entries: list[EffectEntry]) -> EffectEntry:
    """Combine entries of one effect. The interval is that of the entry with the most rows."""
    largest = max(entries, key=lambda entry: entry.row_count or 0)
    if largest.row_count is None:
        return largest
    return msgspec.structs.replace(
        largest,
        row_count=sum(entry.row_count or 0 for entry in entries),
        weight=math.fsum(entry.weight or 0.0 for entry in entries),
    )
