"""Sums of terms, in which linear leaves are fitted and evaluated. `effects` has what is shown."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import groupby
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import FeatureTable
from vartree.data.schema import UNSEEN_LEVEL_BITS, Column

NonNegativeFloat = Annotated[float, Meta(ge=0)]

MICROSECONDS_PER_DAY = 86_400e6
DEFAULT_MAX_TERMS = 100  # two or three pages
MAX_TERMS = 1_000  # the most that a fit selects on request
MAX_EXPONENT = 709.0  # e to any larger power overflows
_OPERATORS = {"+": np.add, "-": np.subtract, "/": np.divide}


class _Term(
    msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="term"
):
    column: Annotated[int, Meta(ge=0)]
    """The index into the model's features."""
    coefficient: float
    input_mean: float = msgspec.field(name="typical")
    """The mean of the term's input (what the coefficient multiplies) on the node's rows."""
    input_sd: NonNegativeFloat = msgspec.field(name="sd")


class SlopeTerm(_Term, frozen=True, tag="slope"):
    """coefficient × (x - origin) / scale.

    x is the value clipped to `low` and `high`, or `fill_value` if it is missing. For a date, these
    three and `origin` are in microseconds, and `scale` is in days.
    """

    low: float
    high: float
    fill_value: float = msgspec.field(name="fill")
    origin: float = 0.0
    scale: Annotated[float, Meta(gt=0)] = msgspec.field(default=1.0, name="per")
    hinge: Literal["above", "below"] | None = msgspec.field(default=None, name="bend")
    """The side of `origin` on which the term is nonzero; `origin` is then one of the clip bounds.
    Below the knot, a non-logarithmic term's input is origin - x."""
    is_log: bool = msgspec.field(default=False, name="log")
    """Whether the input is ln(x / origin) instead."""

    def get_divisor(self, column: Column) -> float:
        sign = -1 if self.hinge == "below" else 1
        return sign * self.scale * (MICROSECONDS_PER_DAY if column.kind == "date" else 1)

    def get_operations(self, column: Column) -> list[tuple[str, float]]:
        """Return the (operator, operand) pairs to apply to the clipped value, before any log.

        Prediction and every exporter use this list, so that they round alike.
        """
        operations = []
        if self.origin and not self.is_log:
            operations.append(("-" if self.origin > 0 else "+", abs(self.origin)))
        divisor = self.origin if self.is_log else self.get_divisor(column)
        if divisor != 1:
            operations.append(("/", divisor))
        return operations

    def compute_max_abs_input(self) -> float:
        """Return an upper bound on the magnitude of the term's input."""
        if self.is_log:
            return max(abs(math.log(bound / self.origin)) for bound in (self.low, self.high))
        return max(self.high - self.origin, self.origin - self.low) / self.scale


class IndicatorTerm(_Term, frozen=True, tag="switch"):
    """The coefficient for a row that has one of `categories`, a number `above` or `at_most` a
    threshold, or a missing value if `includes_missing`; otherwise 0."""

    categories: tuple[str, ...] = msgspec.field(default=(), name="labels")
    includes_missing: bool = msgspec.field(default=False, name="missing")
    above: float | None = None
    at_most: float | None = None

    @property
    def threshold(self) -> float | None:
        return self.at_most if self.above is None else self.above


Term = SlopeTerm | IndicatorTerm
Link = Literal["identity", "log"]


class TermSummary(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A summary of one node's terms on one column."""

    column: int
    sd: NonNegativeFloat
    """The SD of their sum on the node's training rows."""
    low: float = 0.0
    high: float = 0.0
    """In a file of version 2, `low` and `high` bound the typical values of a number."""


class CollapsedLeafFit(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The formula that a split takes when its subtree is collapsed."""

    intercept: float
    error: NonNegativeFloat
    terms: tuple[Term, ...] = ()
    """Terms that replace the subtree, in addition to the split's own."""
    summaries: tuple[TermSummary, ...] = msgspec.field(default=(), name="effects")
    """Those of `terms`, on columns that the split's own terms do not use."""


class Formula(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The intercept plus the terms, through the inverse link, clipped to `low` and `high`.

    The intercept and terms apply to every leaf in the node's subtree. The clip bounds that apply
    are the leaf's.
    """

    intercept: float
    terms: tuple[Term, ...]
    low: float
    high: float
    rmse: NonNegativeFloat = msgspec.field(name="error")
    """The root mean squared error on the node's training rows."""
    link: Link = "identity"
    is_shared: bool = msgspec.field(default=False, name="shared")
    """A marker in the model file. It is true in every loaded or fitted linear tree."""
    summaries: tuple[TermSummary, ...] = msgspec.field(default=(), name="effects")
    collapsed_fit: CollapsedLeafFit | None = msgspec.field(default=None, name="as_leaf")

    def apply_inverse_link(self, linear_sums: FloatArray) -> FloatArray:
        """Return the predictions for `linear_sums`; both have shape (row_count,)."""
        unclipped = (
            np.exp(np.minimum(linear_sums, MAX_EXPONENT)) if self.link == "log" else linear_sums
        )
        return unclipped.clip(self.low, self.high)

    @property
    def constant_value(self) -> float:
        """The value if there are no terms."""
        if self.link == "log":
            return float(self.apply_inverse_link(np.array(self.intercept)))
        return min(max(self.intercept, self.low), self.high)

    @property
    def stored_terms(self) -> tuple[Term, ...]:
        """`terms` followed by those of `collapsed_fit`."""
        return self.terms + (self.collapsed_fit.terms if self.collapsed_fit else ())

    def to_leaf(self) -> Formula:
        """Return the formula that the node has once its subtree is removed."""
        if self.collapsed_fit is None:
            return self
        return replace(
            self,
            intercept=self.collapsed_fit.intercept,
            terms=self.stored_terms,
            rmse=self.collapsed_fit.error,
            summaries=self.summaries + self.collapsed_fit.summaries,
            collapsed_fit=None,
        )

    def add_ancestor_terms(self, ancestors: Formula) -> Formula:
        """Return the sum with `ancestors`. Intercepts are added as decimals, as they print."""
        intercept = ancestors.intercept
        if self.intercept:
            intercept = float(Fraction(repr(intercept)) + Fraction(repr(self.intercept)))
        return replace(self, intercept=intercept, terms=ancestors.terms + self.terms)

    def has_finite_sum(self) -> bool:
        """Whether no row can make the sum overflow."""
        magnitudes = (
            abs(term.coefficient)
            * (term.compute_max_abs_input() if isinstance(term, SlopeTerm) else 1)
            for term in self.terms
        )
        return math.isfinite(sum(magnitudes, abs(self.intercept)))


def compute_term_inputs(term: Term, column: Column, values: Array) -> FloatArray:
    """Return the term's input for the column's `values`; both have shape (row_count,)."""
    values = np.asarray(values, np.float64)
    is_missing = np.isnan(values)
    if isinstance(term, SlopeTerm):
        clipped = np.minimum(np.maximum(values, term.low), term.high)
        clipped[is_missing] = term.fill_value
        for operator, operand in term.get_operations(column):
            _OPERATORS[operator](clipped, operand, out=clipped)
        return np.log(clipped) if term.is_log else clipped
    if term.threshold is not None:
        is_met = values <= term.threshold if term.above is None else values > term.threshold
        return np.where(is_missing, float(term.includes_missing), is_met)
    if column.ordered:
        is_missing &= values.view(np.int64) != UNSEEN_LEVEL_BITS
    if not term.categories:
        return is_missing * float(term.includes_missing)
    input_by_code = np.zeros(len(column.categories) + 2)  # the last two are unseen and missing
    input_by_code[[column.category_codes[category] for category in term.categories]] = 1.0
    input_by_code[-1] = term.includes_missing
    codes = np.fmin(values, len(column.categories)).astype(np.intp)
    codes[is_missing] = -1
    return input_by_code[codes]


def add_terms(
    sums: FloatArray, terms: Iterable[Term], table: FeatureTable, rows: IntArray
) -> FloatArray:
    """Add the values of `terms` for `rows` to `sums`, in place; both have shape (row_count,)."""
    for index, column_terms in groupby(terms, key=lambda term: term.column):
        values = np.asarray(table.values[index][rows], np.float64)
        for term in column_terms:
            inputs = compute_term_inputs(term, table.columns[index], values)
            inputs *= term.coefficient
            sums += inputs
    return sums


def group_rows_by_node(nodes: IntArray) -> Iterator[tuple[int, IntArray]]:
    """Yield each distinct node in `nodes` (row_count,), with the indices at which it occurs."""
    if not len(nodes):
        return
    sort_keys = nodes.astype(np.uint16) if nodes.max() < 2**16 else nodes  # for a radix sort
    order = sort_keys.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(nodes[order])) + 1):
        yield int(nodes[rows[0]]), rows
