"""The coordinates of a curve panel's lines and histogram.

An x is an encoded number, or the code of an ordered category.
"""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.model.effects import Effect
from vartree.model.model import Model
from vartree.render.plots.effect_axes import apply_link, invert_link
from vartree.render.text.effect_tables import EffectTable

_SAMPLE_COUNT = 200  # a segment is curved on a compressed axis


class CurveLine(NamedTuple):
    x: FloatArray
    """Shape (point_count,)."""
    y: FloatArray
    """Shape (3, point_count): the effect and its confidence bounds, which are NaN if unknown."""


class RowHistogram(NamedTuple):
    edges: FloatArray
    """Shape (bin_count + 1,)."""
    counts: FloatArray
    """Shape (table_count, bin_count)."""

    def find_range(self, table_index: int) -> tuple[float, float]:
        """Return the extent of the bins in which a table has rows, or of all if it has none."""
        indices = np.flatnonzero(self.counts[table_index])
        if not len(indices):
            return float(self.edges[0]), float(self.edges[-1])
        return float(self.edges[indices[0]]), float(self.edges[indices[-1] + 1])

    @property
    def row_count(self) -> float:
        return float(self.counts.sum())

    def find_core(self, fraction: float) -> tuple[float, float]:
        """Return the extent of the bins that hold the central `fraction` of the rows."""
        totals = self.counts.sum(axis=0).cumsum()
        first, last = np.searchsorted(
            totals, totals[-1] * np.array([1 - fraction, 1 + fraction]) / 2
        )
        return float(self.edges[first]), float(self.edges[last + 1])


def build_histogram(tables: list[EffectTable]) -> RowHistogram | None:
    """Return None if any of one feature's `tables` has no statistics, or its bins have no width."""
    column, domain = tables[0].column, tables[0].domain
    edges: FloatArray
    if column.is_categorical:
        counts = np.zeros((len(tables), len(column.categories)))
        for index, table in enumerate(tables):
            for entry in table.effect.entries:
                counts[index, column.category_codes[str(entry.value)]] = entry.row_count or 0
        edges = np.arange(len(column.categories) + 1, dtype=np.float64) - 0.5
    else:
        if len({len(table.effect.histogram) for table in tables}) > 1:
            return None
        counts = np.array([table.effect.histogram for table in tables], np.float64)
        edges = np.linspace(domain.low, domain.high, counts.shape[1] + 1)
    if not counts.any() or not (np.diff(edges) > 0).all():
        return None
    if domain.is_integer and domain.high < 2**52:
        # Equal bins hold unequal numbers of integers, so each is moved to enclose its own.
        edges = np.append(np.ceil(edges[:-1]), domain.high + 1) - 0.5
        counts, edges = counts[:, np.diff(edges) > 0], np.unique(edges)
    return RowHistogram(edges, counts)


def trace_curve(model: Model, effect: Effect, low: float, high: float) -> CurveLine:
    """Return the curve from `low` to `high`, without values that cannot reach its leaves."""
    if not effect.entries:
        return CurveLine(np.empty(0), np.empty((3, 0)))
    first, last = effect.entries[0], effect.entries[-1]
    tree = model.tree
    if first.is_after:
        low = max(low, first.position)
    if not last.is_after and last.value in tree.threshold[tree.column == effect.column]:
        high = min(high, last.position)
    positions = np.array([point.position for point in effect.entries])
    x = np.union1d(positions, np.linspace(low, high, _SAMPLE_COUNT))
    x = x[(x >= low) & (x <= high)]
    values = np.array([(p.effect, p.ci_low, p.ci_high) for p in effect.entries], np.float64).T
    amounts = np.array([np.interp(x, positions, row) for row in apply_link(model, values)])
    return CurveLine(x, invert_link(model, amounts))


def trace_levels(table: EffectTable) -> CurveLine:
    """Return a step for each level of an ordered category, and NaN where the table has none."""
    column = table.column
    y = np.full((3, len(column.categories)), np.nan)
    for entry in table.effect.entries:
        values = entry.effect, entry.ci_low, entry.ci_high
        y[:, column.category_codes[str(entry.value)]] = np.array(values, np.float64)
    edges = np.arange(len(column.categories) + 1, dtype=np.float64) - 0.5
    return CurveLine(edges.repeat(2)[1:-1], y.repeat(2, axis=1))
