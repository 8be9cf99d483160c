"""The axis on which a tree plot shows the values of all leaves."""

import math
import sys
from dataclasses import dataclass

from vartree.render.text import formatting


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float

    def to_fraction(self, value: float) -> float:
        """Return the position of `value` from 0 to 1, or 0.5 if `low` equals `high`."""
        half_span = self.high / 2 - self.low / 2  # a difference of halves cannot overflow
        if not half_span:
            return 0.5
        return min(max((value / 2 - self.low / 2) / half_span, 0.0), 1.0)

    def compute_ticks(self) -> list[tuple[float, str]]:
        """Return up to five round values on the axis, each with its label."""
        min_step = self.high / 5 - self.low / 5
        if min_step < max(math.ulp(self.low), math.ulp(self.high), sys.float_info.min):
            return [(self.low, formatting.format_exact(self.low))]
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor > min_step)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = [multiple * step for multiple in multiples]
        return list(zip(values, formatting.format_numbers(values, step), strict=True))


def build_axis_scale(error_bars: list[tuple[float, float]]) -> AxisScale:
    """Return the smallest finite scale that contains every (center, radius) in `error_bars`."""
    low = min(center - radius for center, radius in error_bars)
    high = max(center + radius for center, radius in error_bars)
    return AxisScale(max(low, -sys.float_info.max), min(high, sys.float_info.max))
