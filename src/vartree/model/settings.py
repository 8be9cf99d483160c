"""The resolved configuration with which a tree is grown."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, structs

from vartree.data.schema import Column, DatePart

CRITERIA = {
    "variance": "vartree.objectives.variance:VarianceObjective",
    "sdr": "vartree.objectives.sdr:SDRObjective",
    "poisson": "vartree.objectives.poisson:PoissonObjective",
    "gamma": "vartree.objectives.gamma:GammaObjective",
    "absolute_error": "vartree.objectives.quantile:AbsoluteErrorObjective",
    "quantile": "vartree.objectives.quantile:QuantileObjective",
}
"""The import path of each criterion's `Objective`, which is imported on first use."""

LeafKind = Literal["mean", "linear"]
LinkOption = Literal["auto", "identity", "log"]
CategoricalSplit = Literal["binary", "multiway"]

# These ranges validate both the parameters of a fit and the settings in a model file.
LOWER_BOUNDS = {
    "max_depth": 0,
    "max_leaf_nodes": 2,
    "max_terms": 1,
    "min_samples_split": 2,
    "min_samples_leaf": 1,
    "min_impurity_decrease": 0,
    "min_coef_variation": 0,
}
"""The smallest valid value of each numeric setting."""
QUANTILE_BOUNDS = (0, 1)
"""The open interval of valid values of `quantile`."""


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Everything that tree growth needs besides the rows.

    `FitParameters` holds what the user requested, and `Settings` holds what that resolves to for
    one dataset. Fractions and defaults are row counts here, and `first_split` is a column name.
    Each candidate of the hyperparameter search is a `Settings`, and a model stores the selected
    one. The search varies `high_cardinality_columns`, `eliminated_features` and, unless the user
    specified it, `min_samples_leaf`.
    """

    criterion: str = "variance"
    quantile: Annotated[float, Meta(gt=QUANTILE_BOUNDS[0], lt=QUANTILE_BOUNDS[1])] = 0.5
    categorical_split: CategoricalSplit = "binary"
    max_depth: Annotated[int, Meta(ge=LOWER_BOUNDS["max_depth"])] | None = None
    max_leaf_nodes: Annotated[int, Meta(ge=LOWER_BOUNDS["max_leaf_nodes"])] | None = None
    min_samples_split: Annotated[int, Meta(ge=LOWER_BOUNDS["min_samples_split"])] = 2
    min_samples_leaf: Annotated[int, Meta(ge=LOWER_BOUNDS["min_samples_leaf"])] = 1
    min_impurity_decrease: Annotated[float, Meta(ge=LOWER_BOUNDS["min_impurity_decrease"])] = 0.0
    min_coef_variation: Annotated[float, Meta(ge=LOWER_BOUNDS["min_coef_variation"])] = 0.0
    leaves: LeafKind = "mean"
    max_terms: Annotated[int, Meta(ge=LOWER_BOUNDS["max_terms"])] | None = None
    link: LinkOption = "auto"
    first_split: str | None = None
    date_parts: Literal["auto"] | tuple[DatePart, ...] = "auto"
    required_features: tuple[str, ...] = ()

    # The remaining fields have no parameter: training derives them from the dataset.
    high_cardinality_columns: tuple[str, ...] = msgspec.field(default=(), name="many_levels")
    """The categorical columns whose split gains are reduced by the cardinality penalty."""
    eliminated_features: tuple[str, ...] = msgspec.field(default=(), name="set_aside")
    """The columns and calendar parts that are excluded for not reducing the validation loss."""
    row_id_columns: tuple[str, ...] = msgspec.field(default=(), name="row_names")
    """The columns that are excluded because they contain row identifiers or row numbers."""
    time_column: str | None = None
    """The column that holds the `times` of the fit. Its slopes are trends, like a date's."""
    continues_trends: bool = True
    """Whether the trends of linear leaves continue far past the training times, or level off."""

    def __post_init__(self) -> None:
        if self.criterion not in CRITERIA:
            raise ValueError(f"there is no criterion {self.criterion!r}")

    @property
    def excluded_features(self) -> tuple[str, ...]:
        return self.row_id_columns + self.eliminated_features

    @property
    def depth_limit(self) -> float:
        return math.inf if self.max_depth is None else self.max_depth

    @property
    def has_cardinality_penalty(self) -> bool:
        return bool(self.high_cardinality_columns)

    def is_penalized(self, column: Column) -> bool:
        return column.name in self.high_cardinality_columns

    def adjust_for_subtree(self, depth: int, weight_fraction: float) -> Settings:
        """Return the settings for growing a subtree as a tree of its own.

        The root of the subtree is at `depth` and has `weight_fraction` of the total weight.
        """
        return structs.replace(
            self,
            max_depth=None if self.max_depth is None else self.max_depth - depth,
            min_impurity_decrease=self.min_impurity_decrease / weight_fraction,
        )
