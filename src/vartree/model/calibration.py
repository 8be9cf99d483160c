"""The stored distribution of held-out errors, from which prediction intervals are computed."""

from typing import Annotated

import msgspec
from msgspec import Meta

from vartree.model.error_scales import ScaleFunction

PositiveCount = Annotated[int, Meta(ge=1, le=2**53)]

TAIL_PROBABILITIES = (
    0,
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.075,
    0.1,
    0.15,
    0.2,
    0.25,
    0.3,
    0.4,
)
CALIBRATION_PROBABILITIES = (
    *TAIL_PROBABILITIES,
    0.5,
    *(1 - probability for probability in reversed(TAIL_PROBABILITIES)),
)
"""The probabilities at which an `IntervalCalibration` records quantiles."""


class IntervalCalibration(
    msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True
):
    """Quantiles of the held-out errors at one tree size, each divided by its error scale.

    `band_edges` and `zero_limits` are values of `PredictedRows.expected_amounts`.
    """

    leaf_count: PositiveCount = msgspec.field(name="leaves")
    quantiles: tuple[tuple[float, ...], ...]
    """One row for each band."""
    scale: ScaleFunction = ScaleFunction()
    band_edges: tuple[float, ...] = ()
    """The upper edge of each band but the last."""
    zero_limits: tuple[float, ...] = ()
    """For each of the first `TAIL_PROBABILITIES`, the largest amount at which a target is 0 with
    more than that probability."""
    is_count: bool = False
    """Whether the targets are counts that vary at least about as much as Poisson counts do."""
    is_centered_on_root: bool = False
    """Whether the errors are those of the root's value, which then stands for the prediction."""

    def __post_init__(self) -> None:
        if len(self.quantiles) != len(self.band_edges) + 1 or not _is_ascending(self.band_edges):
            raise ValueError("a calibration needs an ascending edge between each two bands")
        expected_count = len(CALIBRATION_PROBABILITIES)
        if any(len(row) != expected_count or not _is_ascending(row) for row in self.quantiles):
            raise ValueError(f"a calibration needs {expected_count} ascending quantiles")


def _is_ascending(values: tuple[float, ...]) -> bool:
    return list(values) == sorted(values)
