"""Data quality diagnostics that are stored with a model."""

from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from vartree.data.schema import TargetShape


class Diagnostics(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    has_target_name_conflict: bool = msgspec.field(default=False, name="namesake")
    """A column with the target's name was excluded, because the target is a transform of it."""
    non_numeric_values: dict[str, str] = msgspec.field(default_factory=dict, name="stray_labels")
    """Maps each numeric column that was read as categorical to a value that is not a number."""
    row_index_columns: tuple[str, ...] = msgspec.field(default=(), name="counters")
    """The used columns that number the rows."""
    leakage_columns: tuple[str, ...] = msgspec.field(default=(), name="restating")
    """The used columns that are almost perfectly correlated with the target."""
    target_sum: dict[str, Literal[-1, 1]] = msgspec.field(default_factory=dict)
    """Maps each column to its sign, if the target is a sum or difference of a few columns."""
    duplicate_count: Annotated[int, Meta(ge=0)] = msgspec.field(default=0, name="copies")
    """The number of held-out rows that duplicate another row, and so share its fold."""
    outlier_count: Annotated[int, Meta(ge=0)] = msgspec.field(default=0, name="outliers")
    """The number of rows that hold most of the target's variance, if only a few do."""
    outlier_variance_fraction: Annotated[float, Meta(ge=0, le=1)] = msgspec.field(
        default=0.0, name="outlier_share"
    )
    target_distribution: TargetShape | None = msgspec.field(default=None, name="shape")
    """Set if another criterion would suit the target better."""


class Outlier(NamedTuple):
    location: str
    """The row as the user would find it, such as "line 12"."""
    value: float


class PoorFit(NamedTuple):
    """A training row that the model predicts badly."""

    location: str
    actual: float
    predicted: float
