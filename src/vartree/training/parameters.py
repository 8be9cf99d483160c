"""The parameters that a user requests for a fit, their validation and their resolution."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, cast, get_args

import msgspec
import numpy as np

from vartree.data.arrays import BoolArray, FloatArray
from vartree.data.dataset import MIN_VALIDATION_ROWS
from vartree.data.date_parts import DATE_PART_SPECS, DEFAULT_DATE_PARTS
from vartree.data.encoding import EncodingOptions
from vartree.data.schema import DatePart
from vartree.errors import InputError, format_row_number
from vartree.model.model import Model
from vartree.model.settings import (
    CRITERIA,
    LOWER_BOUNDS,
    QUANTILE_BOUNDS,
    CategoricalSplit,
    LeafKind,
    LinkOption,
    Settings,
)
from vartree.model.validation import PruningRule
from vartree.objectives import get_objective
from vartree.objectives.base import Objective

_CHOICES = {
    "criterion": tuple(CRITERIA),
    "categorical_split": get_args(CategoricalSplit),
    "leaves": get_args(LeafKind),
    "link": get_args(LinkOption),
}


@dataclass(frozen=True)
class FitParameters:
    """The request for a fit. `RegressionTree` documents each parameter.

    Training only reads it. The values that depend on the dataset are in `Settings`, and the
    outcome of model selection is a `SelectionResult`.
    """

    criterion: str = "variance"
    quantile: float = 0.5
    categorical_split: str = "binary"
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | None = None
    min_impurity_decrease: float = 0.0
    min_coef_variation: float = 0.0
    prune: str | float | None = "auto"
    cv: Any = None
    """None, a fold count, or an iterable of (train, test) pairs."""
    random_state: Any = 0
    leaves: str = "mean"
    max_terms: int | None = None
    link: str = "auto"
    required_features: Any = None
    first_split: str | int | None = None
    date_parts: Any = "auto"
    round_to: Any = None
    monotonic_cst: Any = None
    n_jobs: int | None = -1

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            self._check_value(name, getattr(self, name) in choices, " or ".join(map(repr, choices)))
        self._check_growth_limits()
        self._check_selection_options()
        self._check_feature_options()
        low, high = QUANTILE_BOUNDS
        is_valid = _is_number_at_least(self.quantile, low) and low < self.quantile < high
        self._check_value("quantile", is_valid, f"between {low} and {high}")
        self._check_monotonic_constraints()
        self._check_compatibility()

    @property
    def objective(self) -> Objective:
        return get_objective(Settings(str(self.criterion), float(self.quantile)))

    @property
    def is_leaf_size_fixed(self) -> bool:
        """Whether `min_samples_leaf` is specified, so that the search must not change it."""
        return self.min_samples_leaf is not None

    @property
    def pruning_rule(self) -> PruningRule | None:
        """`prune` as a built-in string or float."""
        if self.prune is None:
            return None
        if isinstance(self.prune, str):
            return cast(PruningRule, str(self.prune))
        return float(self.prune)

    @property
    def feature_options(self) -> EncodingOptions:
        steps = tuple((column, float(step)) for column, step in (self.round_to or {}).items())
        constraints: Any
        if self.monotonic_cst is None:
            constraints = ()
        elif isinstance(self.monotonic_cst, Mapping):
            constraints = {column: int(sign) for column, sign in self.monotonic_cst.items()}
        else:
            constraints = tuple(map(int, self.monotonic_cst))
        return EncodingOptions(
            date_parts=self._resolve_date_parts(),
            require_repeating_parts=self._has_auto_date_parts,
            round_to=steps,
            monotonic=constraints,
            check_targets=self._check_targets,
        )

    def resolve_pruning_rule(self, row_count: int) -> PruningRule | None:
        """Return `pruning_rule`, or None for "auto" with too few rows to cross-validate."""
        if self.prune == "auto" and row_count < MIN_VALIDATION_ROWS:
            return None
        return self.pruning_rule

    def to_settings(self, row_count: int) -> Settings:
        """Resolve the parameters that depend only on `row_count`, and so name no column."""

        def resolve_row_count(value: float) -> int:
            return math.ceil(value * row_count) if _is_fraction(value) else int(value)

        # A linear leaf needs enough rows to estimate its terms.
        default_leaf_size = max(4, min(20, row_count // 8)) if self.leaves == "linear" else 1
        # `tolist` converts NumPy scalars to built-in types.
        values = {name: np.asarray(getattr(self, name)).tolist() for name in _SETTINGS_FIELDS}
        values["date_parts"] = "auto" if self._has_auto_date_parts else self._resolve_date_parts()
        values["first_split"], values["required_features"] = None, ()
        values["min_samples_split"] = max(
            LOWER_BOUNDS["min_samples_split"], resolve_row_count(self.min_samples_split)
        )
        values["min_samples_leaf"] = resolve_row_count(self.min_samples_leaf or default_leaf_size)
        return msgspec.convert(values, Settings)

    @property
    def _has_auto_date_parts(self) -> bool:
        return isinstance(self.date_parts, str) and self.date_parts == "auto"

    def _resolve_date_parts(self) -> tuple[DatePart, ...]:
        if self._has_auto_date_parts:  # Without pruning, nothing would eliminate useless parts.
            requested_parts = () if self.prune is None else DEFAULT_DATE_PARTS
        else:
            requested_parts = self.date_parts or ()
        return tuple(part for part in DATE_PART_SPECS if part in requested_parts)

    def _check_value(self, name: str, is_valid: bool, expected: str) -> None:
        if not is_valid:
            raise InputError(f"{name} must be {expected}, not {getattr(self, name)!r}.")

    def _check_growth_limits(self) -> None:
        for name in ("max_depth", "max_leaf_nodes", "max_terms"):
            value, minimum = getattr(self, name), LOWER_BOUNDS[name]
            is_valid = value is None or is_integer_at_least(value, minimum)
            self._check_value(name, is_valid, f"a whole number of at least {minimum}")
        for name in ("min_samples_split", "min_samples_leaf"):
            value, minimum = getattr(self, name), LOWER_BOUNDS[name]
            is_automatic = name == "min_samples_leaf" and value is None
            is_valid = is_automatic or is_integer_at_least(value, minimum) or _is_fraction(value)
            self._check_value(
                name, is_valid, f"at least {minimum} rows, or a fraction between 0 and 1"
            )
        for name in ("min_impurity_decrease", "min_coef_variation"):
            value, minimum = getattr(self, name), LOWER_BOUNDS[name]
            is_valid = _is_number_at_least(value, minimum)
            self._check_value(name, is_valid, f"a number of at least {minimum}")

    def _check_selection_options(self) -> None:
        is_valid = self.prune in ("auto", "min", "1se", None) or _is_number_at_least(self.prune, 0)
        self._check_value(
            "prune", is_valid, "'auto', 'min', '1se', an alpha of at least 0, or None"
        )

        has_splits = isinstance(self.cv, Iterable) and not isinstance(self.cv, str)
        is_valid = self.cv is None or is_integer_at_least(self.cv, 2) or has_splits
        self._check_value("cv", is_valid, "at least 2 folds, a splitter, or (train, test) pairs")

        seed = self.random_state
        is_generator = isinstance(seed, np.random.RandomState | np.random.Generator)
        is_valid = seed is None or is_generator or is_integer_at_least(seed, 0)
        self._check_value("random_state", is_valid, "a whole number of at least 0")

        is_valid = self.n_jobs is None or (_is_integer(self.n_jobs) and self.n_jobs != 0)
        self._check_value("n_jobs", is_valid, "a number of threads, or -1 for all cores")

    def _check_feature_options(self) -> None:
        known_parts = tuple(DATE_PART_SPECS)
        if isinstance(self.date_parts, list | tuple | set):
            is_valid = all(part in known_parts for part in self.date_parts)
        else:
            is_valid = self.date_parts is None or self._has_auto_date_parts
        expected = f"'auto', None, or a list of {', '.join(map(repr, known_parts))}"
        self._check_value("date_parts", is_valid, expected)

        if isinstance(self.round_to, Mapping):
            is_valid = all(_is_rounding_step(step) for step in self.round_to.values())
        else:
            is_valid = self.round_to is None
        expected = "a positive step for each column, such as {'age': 5}"
        self._check_value("round_to", is_valid, expected)

        is_list = isinstance(self.required_features, list | tuple | np.ndarray | None)
        self._check_value("required_features", is_list, "a list of columns, such as ['age']")

    def _check_monotonic_constraints(self) -> None:
        constraints = self.monotonic_cst
        if constraints is None:
            return
        if isinstance(constraints, Mapping):
            is_valid = all(sign in (-1, 0, 1) for sign in constraints.values())
        else:
            is_valid = np.ndim(constraints) == 1 and all(sign in (-1, 0, 1) for sign in constraints)
        expected = "1, 0 or -1 for each column, such as {'age': 1}"
        self._check_value("monotonic_cst", is_valid, expected)

    def _check_compatibility(self) -> None:
        objective = self.objective
        if objective.quantile != float(self.quantile):  # The objective would ignore the value.
            raise InputError(f"quantile={self.quantile} needs criterion='quantile'.")
        if self.max_depth == 0 and self.first_split is not None:
            raise InputError("first_split needs a max_depth of at least 1, not 0.")
        if self.leaves != "linear":
            if self.required_features is not None:
                raise InputError("required_features needs leaves='linear'.")
            for name, default in (("max_terms", None), ("link", "auto")):
                if (value := getattr(self, name)) != default:
                    raise InputError(f"{name}={value!r} needs leaves='linear'.")
        elif not objective.links:
            raise InputError(
                f"criterion={self.criterion!r} does not work with leaves='linear'. "
                "Leave one of them out."
            )
        elif self.link == "identity" and self.link not in objective.links:
            raise InputError(
                f"criterion={self.criterion!r} needs predictions above zero, which "
                "link='identity' cannot promise. Leave link out."
            )

    def _check_targets(self, y: FloatArray, is_active: BoolArray | bool) -> None:
        """Check `y` where `is_active` is true. The arrays have shape (row_count,)."""
        self.objective.check_targets(y, is_active)
        if self.link == "log" and (is_negative := (y < 0) & is_active).any():
            row = int(is_negative.argmax())
            raise InputError(
                f"The target in {format_row_number(row)} is {y[row]:g}, but link='log' predicts "
                "only positive amounts. Correct or drop such rows, or leave link out.",
                row,
            )


_SETTINGS_FIELDS = [
    field.name for field in fields(FitParameters) if field.name in Settings.__struct_fields__
]


def get_fit_parameters(model: Model) -> FitParameters:
    """Return parameters that reproduce `model`, except for the choice of folds."""
    values = {name: getattr(model.settings, name) for name in _SETTINGS_FIELDS}
    if values["date_parts"] != "auto":
        values["date_parts"] = list(values["date_parts"]) or None
    values["required_features"] = list(values["required_features"]) or None
    steps = {column.name: column.round_to for column in model.columns if column.round_to}
    constraints = {column.name: column.monotonic for column in model.columns if column.monotonic}
    return FitParameters(
        prune=model.get_edit_history().pruning_rule,
        round_to=steps or None,
        monotonic_cst=constraints or None,
        **values,
    )


def is_integer_at_least(value: Any, minimum: int) -> bool:
    return _is_integer(value) and int(value) >= minimum


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_number_at_least(value: Any, minimum: float) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and minimum <= float(value) < math.inf


def _is_rounding_step(value: Any) -> bool:
    return _is_number_at_least(value, 0) and 1e-200 < value < 1e200


def _is_fraction(value: Any) -> bool:
    return _is_number_at_least(value, 0) and not _is_integer(value) and 0 < float(value) <= 1
