"""The schema of a model file. msgspec enforces these types and ranges while it parses."""

from typing import Annotated

import msgspec
from msgspec import Meta

from vartree.data.feature_ranges import FeatureRange
from vartree.data.schema import Column, ParseFormat, Sign
from vartree.model.diagnostics import Diagnostics
from vartree.model.effects import NetEffects
from vartree.model.formulas import Formula, NonNegativeFloat
from vartree.model.history import EditHistory
from vartree.model.settings import Settings
from vartree.model.tree import StopReason
from vartree.model.validation import ValidationResult

FORMAT_NAME = "vartree"
FORMAT_VERSION = 3

STOP_REASON_NAMES = {
    reason.value: reason.name.lower() for reason in StopReason if reason != StopReason.SPLIT
}


class ModelFileHeader(msgspec.Struct):
    """The fields that every format version has. They are read first."""

    format: str = ""
    version: int = 0


class SerializedNode(
    msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True, gc=False
):
    index: int = msgspec.field(name="node")
    row_count: Annotated[int, Meta(ge=0, le=2**53)] = msgspec.field(name="rows")
    weight: NonNegativeFloat | None = None
    """Omitted when it equals `row_count`."""
    mean: float
    sd: NonNegativeFloat
    value: float | None = None
    """The prediction, if the tree has quantiles or monotonic constraints."""
    loss: NonNegativeFloat | None = None
    column: str | None = None
    threshold: float | None = None
    child_categories: tuple[tuple[str, ...], ...] | None = msgspec.field(
        default=None, name="labels"
    )
    """The categories that lead to each child."""
    children: tuple[int, ...] = ()
    missing_child: int | None = msgspec.field(default=None, name="missing")
    """The child that missing values took in training."""
    default_child: int | None = msgspec.field(default=None, name="otherwise")
    """After a refit, the child for values that the split had none of in training."""
    is_manual: bool = msgspec.field(default=False, name="by_hand")
    stop_reason: str | None = msgspec.field(default=None, name="stop")
    formula: Formula | None = None


class SerializedModel(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    target: str
    has_column_names: bool = msgspec.field(name="named")
    settings: Settings
    columns: Annotated[tuple[Column, ...], Meta(min_length=1)]
    nodes: Annotated[list[SerializedNode], Meta(min_length=1)]
    exposure: str | None = None
    target_format: ParseFormat | None = msgspec.field(default=None, name="target_spelling")
    exposure_format: ParseFormat | None = msgspec.field(default=None, name="exposure_spelling")
    calendar_parts: tuple[Column, ...] = msgspec.field(default=(), name="parts")
    validation: ValidationResult | None = None
    target_sign: Sign = msgspec.field(default=0, name="sign")
    diagnostics: Diagnostics = msgspec.field(default_factory=Diagnostics, name="findings")
    feature_ranges: tuple[FeatureRange, ...] = msgspec.field(default=(), name="seen")
    edit_history: EditHistory | None = msgspec.field(default=None, name="history")
    smaller_trees: tuple[Annotated[list[SerializedNode], Meta(min_length=1)], ...] = msgspec.field(
        default=(), name="smaller"
    )
    net_effects: tuple[NetEffects | None, ...] = msgspec.field(default=(), name="effects")
    """With linear leaves, those of the tree and then of each smaller tree."""
