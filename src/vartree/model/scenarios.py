"""The errors and interval calibrations of a model, for each kind of row that it may meet."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from vartree.data.time_columns import TimeUnit
from vartree.model.calibration import IntervalCalibration, PositiveCount
from vartree.model.formulas import NonNegativeFloat

BaselineMethod = Literal["constant", "last value", "day", "week", "year"]
"""The last three are seasonal naive forecasts: the target one such period earlier."""


class HeldOutErrors(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Mean errors for the target divided by the root's SD. Older files lack the last two."""

    loss: NonNegativeFloat
    squared_error: NonNegativeFloat | None
    absolute_error: NonNegativeFloat | None


class HorizonErrors(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The errors of the forecasts whose horizon is above `start` and at most `end`."""

    start: NonNegativeFloat
    end: NonNegativeFloat
    errors: HeldOutErrors


class ErrorCorrelation(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The correlation between the errors of two rows in one cluster: a group or a time window."""

    signed: Annotated[float, Meta(ge=0, le=1)]
    absolute: Annotated[float, Meta(ge=0, le=1)]
    """That of the absolute errors."""
    cluster_count: Annotated[float, Meta(ge=1, le=2**53)]
    """The effective number of held-out clusters."""
    duration: NonNegativeFloat = 0.0
    """The length of a time window."""
    log_loss_sd: NonNegativeFloat | None = None
    """How much the logarithm of a time window's loss varies between folds, at equal horizons."""


class Scenario(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """The results of one way to hold out rows."""

    held_out_count: PositiveCount = msgspec.field(name="rows")
    errors: dict[int, HeldOutErrors]
    """By `SubtreeScore.size`. A size that was not measured is absent."""
    baseline: HeldOutErrors
    baseline_method: BaselineMethod = "constant"
    calibrations: tuple[IntervalCalibration, ...]
    """In ascending order of size."""
    column: str | None = None
    """The name of the times or groups, which need not be a column of the model."""
    correlations: tuple[ErrorCorrelation, ...] = ()
    """Within groups and then folds, or within time windows of ascending duration. May be empty."""

    def find_calibration(self, leaf_count: float) -> IntervalCalibration:
        """Return the calibration whose size is nearest to `leaf_count`."""
        return min(
            self.calibrations,
            key=lambda calibration: abs(math.log(calibration.leaf_count / leaf_count)),
        )


class FutureScenario(Scenario, frozen=True, kw_only=True):
    """Rows that are later than all training rows."""

    time_unit: TimeUnit = "date"
    time_index: Annotated[int, Meta(ge=0)] | None = None
    """The index of the model's column that holds the times, if one does."""
    last_time: float = 0.0
    max_horizon: NonNegativeFloat = 0.0
    """The longest horizon that was measured."""
    horizon_errors: tuple[HorizonErrors, ...] = ()
    """For a near and a far horizon, at the selected size."""


class GroupScenario(Scenario, frozen=True, kw_only=True):
    """Rows of a group, such as a customer, that had no training rows."""

    key_indices: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    """The indices of the model's columns that identify a group. If empty, every group is new."""
    key_hashes: bytes = b""
    """The `hash_group_keys` of the training groups, as sorted little-endian 32-bit integers."""

    def __post_init__(self) -> None:
        if len(self.key_hashes) % 4 or not self.calibrations:
            raise ValueError("a group scenario needs a calibration, and 4 bytes for each key")
