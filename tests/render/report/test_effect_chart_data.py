"""The coordinates of the effects' charts, for effects that are built by hand."""

import math

import numpy as np
import pytest

from vartree.data.schema import Column
from vartree.model.effects import Effect, EffectEntry, FeatureDomain, NetEffects
from vartree.render.report.effect_chart_data import build_effect_chart
from vartree.render.text.effect_tables import EffectTable

DAY = 86_400e6


def build_curve_chart(points, domain, link="identity", kind="number", histogram=()):
    effect = Effect(0, (0,), tuple(EffectEntry(*point) for point in points), histogram=histogram)
    net = NetEffects(1.0, link, 0.0, (domain,), (effect,))
    table = EffectTable(effect, Column("x", kind), domain, "curve", "x", "", [])
    return build_effect_chart(net, [table], {})


def read_curve(chart):
    """Return the values and effects that the chart draws, in their own units."""
    positions, effects, *_ = np.array(chart["series"][0]).T
    (x_low, x_high), (y_low, y_high) = chart["valueRange"], chart["effectRange"]
    return x_low + positions * (x_high - x_low), y_low + effects * (y_high - y_low)


def test_far_end_of_a_trend_leaves_most_of_both_axes_to_the_training_range():
    domain = FeatureDomain(0, 0.0, 0.0, 1000 * DAY, is_date=True, is_trend=True)
    points = [(0.0, 0.0), (1000 * DAY, 10.0), (11_000 * DAY, 110.0)]
    chart = build_curve_chart(points, domain, kind="date")
    values, effects = read_curve(chart)
    assert effects == pytest.approx(values / DAY / 100, abs=0.01)
    assert 0.8 < chart["trendStart"] < 1
    assert chart["effectRange"].high < 13
    assert chart["valueTicks"][1][1] == "1970-04"


def test_few_integers_are_drawn_without_the_peaks_between_them():
    domain = FeatureDomain(0, 0.0, 0.0, 3.0, is_integer=True)
    points = [(0.0, 0.0), (1.5, 0.0), (1.5, 9.0, True), (3.0, 0.0)]
    histogram = tuple(np.histogram([0, 1, 1, 2, 2, 2, 2, 3], 24)[0].tolist())
    chart = build_curve_chart(points, domain, histogram=histogram)
    np.testing.assert_allclose(read_curve(chart), [[0, 1, 2, 3], [0, 0, 6, 0]], atol=0.01)
    assert chart["bars"] == [0.25, 0.5, 1, 0.25]


@pytest.mark.parametrize("factor", [1e-200, 0.001, 0.3, 0.999, 1.3, 50, 1e200])
def test_factor_ticks_lie_at_their_logarithms(factor):
    chart = build_curve_chart([(0.0, 1.0), (1.0, factor)], FeatureDomain(0, 0.0, 0.0, 1.0), "log")
    low, high = chart["effectRange"]
    ticks = {text: position for position, text in chart["effectTicks"]}
    assert "× 1" in ticks
    assert 2 <= len(ticks) <= 10
    for text, position in ticks.items():
        expected = (math.log(float(text[2:].replace(",", ""))) - low) / (high - low)
        assert position == pytest.approx(expected, abs=1e-4)


def test_wide_interval_does_not_flatten_the_curve():
    points = [(0.0, 1.0), (1.0, 2.0, False, 1, 1.0, 0.0, 1e9)]
    chart = build_curve_chart(points, FeatureDomain(0, 0.0, 0.0, 1.0), "log")
    (_, first, *_), (_, last, low, high) = chart["series"][0]
    assert last - first > 0.4
    assert low < 0 < 1 < high
