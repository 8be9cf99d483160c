"""Conditions as SQL predicates: true for a branch's rows, and false or NULL for all others."""

import math
from collections import Counter
from collections.abc import Iterable

from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.export.sql.column_operands import (
    MAX_EXACT_INTEGER,
    SqlOperand,
    build_column_operand,
    build_date_part_operand,
    write_timestamp_literal,
)
from vartree.export.sql.dialects import SqlDialect
from vartree.model.conditions import CategoryCondition, Condition, MissingCondition, RangeCondition
from vartree.model.model import Model


class SqlConditionWriter:
    """Writes the conditions of one model in one dialect.

    It knows the columns that the tree uses, and the input columns at `extra_indices`.
    """

    def __init__(
        self, model: Model, dialect: SqlDialect, extra_indices: Iterable[int] = ()
    ) -> None:
        used_columns = [model.columns[index] for index in (*model.required_indices, *extra_indices)]
        if dialect.ignores_case:
            _check_case_collisions(used_columns, model.columns)
        self.dialect = dialect
        self.operands = {
            column.name: build_column_operand(column, dialect) for column in used_columns
        }
        for feature in (model.features[index] for index in model.tree.used_columns):
            if feature.date_part:
                source = model.get_source_column(feature)
                self.operands[feature.name] = build_date_part_operand(
                    feature, source, self.operands[source.name], dialect
                )

    def write_condition(self, condition: Condition) -> str:
        """Return the predicate for one branch of one split. It can be an operand of AND."""
        operand = self.operands[condition.column.name]
        value_test = None
        accepts_nan = False
        if isinstance(condition, RangeCondition):
            value_test = self._write_range_test(condition, operand)
            accepts_nan = not condition.is_lower_branch  # most engines sort NaN above every number
        elif isinstance(condition, CategoryCondition):
            value_test = _write_category_test(condition, operand)
            accepts_nan = condition.includes_unseen

        if condition.includes_missing:
            null_test = f"{operand.reference} IS NULL"
            tests = (value_test, null_test, operand.nan_test, *operand.missing_tests)
            alternatives = [test for test in tests if test]
            return f"({' OR '.join(alternatives)})" if len(alternatives) > 1 else alternatives[0]
        if value_test is None:
            return "1 = 0"
        exclusions = operand.missing_tests
        if accepts_nan and operand.nan_test:
            exclusions = (operand.nan_test, *exclusions)
        return " AND NOT ".join((value_test, *exclusions))

    def write_missing_test(self, column: Column) -> str:
        return self.write_condition(
            MissingCondition(column, includes_missing=True, missing_in_training=True)
        )

    def write_number(self, column: Column) -> str:
        """Return a number or date as the double that `predict` encodes it as."""
        operand = self.operands[column.name]
        if column.kind != "date":
            return operand.value
        microseconds = self.dialect.epoch_microseconds.format(operand.reference, date=operand.value)
        return self.dialect.double_cast.format(microseconds)

    def _write_range_test(self, condition: RangeCondition, operand: SqlOperand) -> str:
        threshold = condition.threshold
        if threshold is None:
            return f"{operand.reference} IS NOT NULL"
        if condition.column.kind == "date":
            microseconds = _find_last_microsecond(threshold)
            literal = write_timestamp_literal(condition.column, microseconds, self.dialect)
        else:
            literal = self.dialect.format_number(threshold)
        return f"{operand.value} {'<=' if condition.is_lower_branch else '>'} {literal}"


def _write_category_test(condition: CategoryCondition, operand: SqlOperand) -> str | None:
    """Return None if no category that the engine can store satisfies `condition`."""
    categories: Iterable[str] = condition.categories
    if condition.includes_unseen:
        categories = sorted(condition.known_categories.difference(categories))
    literals = operand.category_literals or {}
    in_list = ", ".join(literals[category] for category in categories if category in literals)
    if not in_list:
        return f"{operand.reference} IS NOT NULL" if condition.includes_unseen else None
    return f"{operand.value} {'NOT IN' if condition.includes_unseen else 'IN'} ({in_list})"


def _find_last_microsecond(threshold: float) -> int:
    """Return the largest integer that is at most `threshold` after rounding to a double.

    `predict` converts a date to a double before it compares, which rounds beyond 2**53.
    """
    last = math.floor(threshold)
    if MAX_EXACT_INTEGER <= abs(last) < 2**64:
        last = (last + int(math.nextafter(threshold, math.inf))) // 2
        if float(last) > threshold:
            last -= 1
    return last


def _check_case_collisions(used_columns: list[Column], all_columns: tuple[Column, ...]) -> None:
    """Reject a used name that a case-insensitive engine could resolve to another column."""
    counts = Counter(column.name.encode().lower() for column in all_columns)  # folds ASCII only
    for column in used_columns:
        if counts[column.name.encode().lower()] > 1:
            raise InputError(
                f"Column {column.name!r} differs from another only in letter case, which this "
                "SQL dialect ignores. Rename one of them and fit the tree again."
            )
