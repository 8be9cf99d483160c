"""The parts of an interval's bound in SQL that mean leaves and linear leaves share."""

from collections.abc import Callable, Collection, Sequence

from vartree.data.schema import Column
from vartree.export.bound_arithmetic import BoundArithmetic
from vartree.export.sql.condition_writer import SqlConditionWriter
from vartree.export.sql.dialects import SqlDialect
from vartree.export.sql.linear_leaves import write_clip_affixes
from vartree.export.unique_names import make_unique_name
from vartree.inspection.intervals import MAX_RELATIVE_SIZE
from vartree.model.conditions import CategoryCondition, RangeCondition
from vartree.model.model import Model

BINDING_NESTING = 2
"""A bound variable uses as much of SQLite's parser stack as this many CASEs."""
# Below this multiple of the doubling horizon, the factor rounds to 1. PostgreSQL raises an error if
# the square of a smaller one underflows.
_MIN_RELATIVE_HORIZON = 1e-20


class BoundWriter(BoundArithmetic):
    """Writes SQL for the intervals of one model, in one dialect and at one coverage."""

    def __init__(self, model: Model, dialect: SqlDialect, coverage: float) -> None:
        super().__init__(model, coverage)
        self.dialect = dialect
        extra_indices = () if self.time_index is None else (self.time_index,)
        self.conditions = SqlConditionWriter(model, dialect, extra_indices)

    def format_number(self, value: float) -> str:
        return self.dialect.format_number(value)

    def get_function_name(self, name: str) -> str:
        names = {"LEAST": self.dialect.least_function, "GREATEST": self.dialect.greatest_function}
        return names.get(name, name)

    def write_choice(self, cases: Sequence[tuple[str, str]], default: str) -> str:
        clauses = " ".join(f"WHEN {test} THEN {result}" for test, result in cases)
        return f"CASE {clauses} ELSE {default} END"

    def write_disjunction(self, tests: Sequence[str]) -> str:
        return " OR ".join(tests)

    def write_comments(self) -> str:
        """Return a line for each assumption. None has user text, which could end a comment."""
        validation = self.predictor.validation
        comments = []
        if validation.new_group:
            comments.append(
                "Every row gets the bounds of a new group. Group keys are not exported."
            )
        if validation.mean_exposure:
            comments.append(
                f"The bounds are for the mean exposure in training, {validation.mean_exposure:.6g}."
            )
        if self.future and self.time_column is None:
            comments.append(
                "No column of the model holds the times. "
                "Every row gets the bounds for half the longest validated horizon."
            )
        return "".join(f"/* {comment} */\n" for comment in comments)

    def make_name(self, name: str) -> str:
        """Return the lowercase `name`, altered if a column has it in any letter case."""
        return make_unique_name(name, {column.name.lower() for column in self.model.columns})

    def bind_variable(self, name: str, value: str, write_body: Callable[[str], str]) -> str:
        value = self.dialect.result_cast.format(value)
        if self.dialect.variable_binding is None:
            return write_body(f"({value})")
        name = self.make_name(f"vartree_{name}")
        return self.dialect.variable_binding.format(name=name, value=value, body=write_body(name))

    def write_horizon_factor(self) -> str:
        """Return the factor of a later row's error scale, which is at least 1, and 0 for others."""
        assert self.future
        format_number = self.dialect.format_number
        scale = self.predictor.get_rule(self.future).calibration.scale
        default_horizon = self.dialect.result_cast.format(format_number(self.default_horizon))
        default_factor = self.write_scale_growth(default_horizon)
        column = self.time_column
        if column is None:
            return default_factor

        horizon = f"{self.conditions.write_number(column)} - {format_number(self.future.last_time)}"
        min_horizon = _MIN_RELATIVE_HORIZON * (scale.doubling_horizon or 0.0)
        prefix, suffix = write_clip_affixes(min_horizon, MAX_RELATIVE_SIZE, self.dialect)
        factor = self.write_scale_growth(prefix + horizon + suffix)
        is_later = RangeCondition(
            column,
            includes_missing=False,
            missing_in_training=False,
            lower_bound=self.future.last_time,
        )
        clauses = f"WHEN {self.conditions.write_condition(is_later)} THEN {factor}"
        if self.future.time_index not in self.model.required_indices:
            clauses += f" WHEN {self.conditions.write_missing_test(column)} THEN {default_factor}"
        return f"CASE {clauses} ELSE 0 END"

    def write_unseen_test(
        self, feature: Column, known_categories: Collection[str] | None, includes_missing: bool
    ) -> str | None:
        """Return a predicate for the categories outside `known_categories`, unless that is None,
        and with `includes_missing` for missing values. Return None if no value can satisfy it."""
        has_fixed_categories = feature.kind == "boolean" or feature.date_part
        if known_categories is None or (
            has_fixed_categories and len(known_categories) == len(feature.categories)
        ):
            return self.conditions.write_missing_test(feature) if includes_missing else None
        condition = CategoryCondition(
            feature,
            includes_missing,
            missing_in_training=not includes_missing,
            categories=(),
            includes_unseen=True,
            known_categories=frozenset(known_categories),
        )
        return self.conditions.write_condition(condition)
