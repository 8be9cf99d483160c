"""The syntax of identifiers, literals and conversions in each SQL dialect."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from vartree.errors import InputError, suggest_closest_name
from vartree.export.sql import timestamp_templates
from vartree.export.sql.float_literals import format_sqlite_number, format_with_exponent

_CONTROL_PATTERN = r"[\x00-\x1f\x7f-\x9f]"
# Engines limit the depth of an expression and the number of arguments of a call.
_MAX_CONCAT_OPERANDS = 50
# SQLite's date functions convert ISO 8601 text to UTC but round its fractional seconds, so the
# fraction is removed from their argument and appended to their result.
_SQLITE_SECONDS = "SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789')"
_SQLITE_FRACTION = "PRINTF('%.6f', '0' || SUBSTR({0}, 20, 7))"
_STRFTIME_CODES = {"MONTH": "m", "DAY": "d", "HOUR": "H", "MINUTE": "M", "SECOND": "S"}


@dataclass(frozen=True)
class SqlDialect:
    """The templates and capabilities of one engine.

    Templates are for `str.format`, with the operand as `{}` or `{0}`. Those that take a date column
    also receive the result of `timestamp_cast` as `{date}`.
    """

    name: str
    """The dialect's name in SQLGlot."""
    double_cast: str
    text_cast: str
    timestamp_cast: str
    """Converts a date column to UTC."""
    timestamp_literal: str
    """Converts ISO 8601 text in UTC to the type that `timestamp_cast` returns."""
    epoch_microseconds: str
    """Converts a date column to whole microseconds since 1970, UTC."""
    time_at_offset: str
    """Converts a date column to the local time that is `{1}` seconds ahead of UTC."""
    iso_weekday: str
    """Extracts the weekday from a local time, with Monday as 1."""
    naive_timestamp_cast: str | None = None
    """Replaces `timestamp_cast` for a column whose training values had no time zone."""
    time_in_zone: str | None = None
    """Converts a date column to the local time of the named zone `{1}`."""
    time_at_own_offset: str | None = None
    """Converts a date column to the local time of each value's own UTC offset."""
    extract_date_part: Callable[[str, str], str] = "EXTRACT({} FROM {})".format
    """Takes MONTH, DAY, HOUR, MINUTE or SECOND, and a local time."""
    whole_seconds: str = "{}"
    """Truncates an extracted SECOND to an integer."""
    colon_position: str = "POSITION(':' IN {})"
    interval_seconds: str | None = None
    """Converts the text of a time or a duration to seconds, if the engine has a parser for it."""
    binary_collation: str = "{}"
    """Overrides a collation that ignores case or accents."""
    binary_literal: str = "{}"
    """Converts a string literal to the type that `binary_collation` returns."""
    nan_test: str | None = None
    invalid_number_test: str | None = None
    invalid_date_test: str | None = None
    invalid_time_test: str | None = None
    """These three detect unparsable text, which counts as missing, if the engine accepts it."""
    boolean_literals: tuple[tuple[str, ...], tuple[str, ...]] = (
        ("false", "0", "0.0"),
        ("true", "1", "1.0"),
    )
    """The lowercase strings that a false value and a true value can be cast to."""
    infinity_literal: str | None = None
    result_cast: str = "{}"
    format_number: Callable[[float], str] = format_with_exponent
    least_function: str = "LEAST"
    greatest_function: str = "GREATEST"
    variable_binding: str | None = "(SELECT {body}\nFROM (SELECT {value} AS {name}) AS {name}_row)"
    """Evaluates `{body}`, in which `{name}` stands for `{value}`. None if the engine cannot."""
    raises_on_underflow: bool = False
    """Whether a product that is too small for a double is an error instead of 0."""
    char_function: str = "CHR({})"
    unquotable_pattern: str = _CONTROL_PATTERN
    """Matches characters to write as code points, because a client or setting might alter them."""
    hex_literal: str | None = None
    """If set, a string with an unquotable character is written entirely as hexadecimal UTF-8."""
    invalid_identifier_pattern: str = r"\x00"
    has_concat: bool = True
    supports_nul: bool = True
    ignores_case: bool = True
    """Whether identifiers are case-insensitive even when quoted."""

    def quote_identifier(self, name: str) -> str:
        if not name or re.search(self.invalid_identifier_pattern, name):
            raise InputError(
                f"A column cannot be named {name!r} in {self.name}. "
                "Rename it and fit the tree again."
            )
        if self.name == "sqlite":  # SQLite parses an unknown double-quoted name as a string
            return "`" + name.replace("`", "``") + "`"
        return self._generator.sql(exp.to_identifier(name, quoted=True))

    def quote_string(self, text: str) -> str | None:
        """Return an expression for `text`; None if the engine cannot store it."""
        if "\0" in text and not self.supports_nul:
            return None
        if self.hex_literal and re.search(self.unquotable_pattern, text):
            return self.hex_literal.format(text.encode(errors="replace").hex().upper())
        operands = []
        for index, piece in enumerate(re.split(f"({self.unquotable_pattern})", text)):
            if index % 2:  # re.split puts the matches at odd indices
                operands.append(self.char_function.format(ord(piece)))
            elif piece or not text:
                operands.append(self._generator.sql(exp.Literal.string(piece)))
        while len(operands) > 1:
            batches = batched(operands, _MAX_CONCAT_OPERANDS, strict=False)
            operands = [self.concatenate(batch) for batch in batches]
        return operands[0]

    def quote_category(self, category: str) -> str | None:
        """Return a literal to compare with `binary_collation`; None if it cannot be stored."""
        literal = self.quote_string(category)
        return literal and self.binary_literal.format(literal)

    def format_category_code(self, value: float) -> str | None:
        """Return the literal for a numeric category; None if the engine cannot store it."""
        if not math.isinf(value):
            return self.format_number(value)
        if self.infinity_literal and value < 0:
            return f"-{self.infinity_literal}"
        return self.infinity_literal

    def concatenate(self, operands: Sequence[str]) -> str:
        return f"CONCAT({', '.join(operands)})" if self.has_concat else f"({' || '.join(operands)})"

    @cached_property
    def _generator(self) -> Generator:
        return sqlglot.Dialect.get_or_raise(self.name).generator()


_DIALECTS = (
    SqlDialect(
        "sqlite",
        double_cast="CAST({} AS REAL)",
        text_cast="CAST({} AS TEXT)",
        timestamp_cast=f"DATETIME({_SQLITE_SECONDS}) || SUBSTR({_SQLITE_FRACTION}, 2)",
        timestamp_literal="'{}'",
        epoch_microseconds=f"(STRFTIME('%s', {_SQLITE_SECONDS}) * 1000000"
        f" + SUBSTR({_SQLITE_FRACTION}, 3))",
        time_at_offset=f"DATETIME({_SQLITE_SECONDS}, '{{1}} seconds')",
        iso_weekday="((STRFTIME('%w', {}) + 6) % 7 + 1)",
        time_at_own_offset="SUBSTR({0}, 1, 10) || ' ' || SUBSTR({0}, 12, 5)"
        " || CASE SUBSTR({0}, 17, 1) WHEN ':' THEN SUBSTR({0}, 17, 3) ELSE '' END",
        extract_date_part=lambda part, time: (
            f"CAST(STRFTIME('%{_STRFTIME_CODES[part]}', {time}) AS INTEGER)"
        ),
        colon_position="INSTR({}, ':')",
        invalid_time_test="CAST({0} AS NUMERIC) <> {0} AND ({0} NOT GLOB '*[0-9]:[0-9][0-9]*'"
        " OR {0} GLOB '*[^0-9:.-]*')",
        binary_collation="{} COLLATE BINARY",
        invalid_number_test="CAST({0} AS NUMERIC) <> {0}",
        invalid_date_test=f"DATETIME({_SQLITE_SECONDS}) IS NULL",
        infinity_literal="9e999",
        format_number=format_sqlite_number,
        least_function="MIN",
        greatest_function="MAX",
        char_function="CHAR({})",
        has_concat=False,
    ),
    SqlDialect(
        "duckdb",
        double_cast="{}::DOUBLE",
        text_cast="{}::TEXT",
        timestamp_cast=timestamp_templates.DUCKDB_MICROSECONDS,
        timestamp_literal="EPOCH_US(TIMESTAMP '{}')",
        epoch_microseconds="{date}",
        time_at_offset="(MAKE_TIMESTAMP({date}) + TO_SECONDS({1}))",
        iso_weekday="ISODOW({})",
        time_in_zone="TIMEZONE({1}, TIMEZONE('UTC', MAKE_TIMESTAMP({date})))",
        interval_seconds="EPOCH({}::INTERVAL)",
        binary_collation='{} COLLATE "C"',
        nan_test="ISNAN({})",
        infinity_literal="'inf'::DOUBLE",
        # A correlated subquery would share one result among rows that a collation makes equal.
        variable_binding="LIST_TRANSFORM([{value}], LAMBDA {name}:\n{body})[1]",
    ),
    SqlDialect(
        "postgres",
        double_cast="{}::FLOAT8",
        text_cast="{}::TEXT",
        timestamp_cast=timestamp_templates.POSTGRES_SECONDS,
        timestamp_literal="EXTRACT(EPOCH FROM TIMESTAMP '{}')",
        epoch_microseconds="({date} * 1000000)",
        time_at_offset="(TO_TIMESTAMP(FLOOR({date}) + {1}) AT TIME ZONE 'UTC')",
        iso_weekday="EXTRACT(ISODOW FROM {})",
        time_in_zone="(TO_TIMESTAMP(FLOOR({date})) AT TIME ZONE {1})",
        interval_seconds="EXTRACT(EPOCH FROM {}::INTERVAL)::FLOAT8",
        binary_collation='{} COLLATE "C"',
        nan_test="{} = 'NaN'",
        infinity_literal="'Infinity'::FLOAT8",
        # Every numeric literal is an exact decimal, which is rounded once on conversion to double.
        result_cast="CAST({} AS FLOAT8)",
        format_number=repr,
        # Without OFFSET, the planner copies the value into each use of the variable.
        variable_binding="(SELECT {body}\nFROM (SELECT {value} AS {name} OFFSET 0) AS {name}_row)",
        raises_on_underflow=True,
        unquotable_pattern=_CONTROL_PATTERN + r"|\\",  # standard_conforming_strings may be off
        supports_nul=False,
        ignores_case=False,
    ),
    SqlDialect(
        "mysql",
        double_cast="CAST({} AS DOUBLE)",
        text_cast="CONVERT({} USING utf8mb4)",
        timestamp_cast=timestamp_templates.MYSQL_DATETIME,
        timestamp_literal="TIMESTAMP '{}'",
        epoch_microseconds="TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {date})",
        # There is no `time_in_zone`: CONVERT_TZ silently returns NULL without the zone tables.
        time_at_offset="({date} + INTERVAL {1} SECOND)",
        iso_weekday="(WEEKDAY({}) + 1)",
        invalid_time_test="CONVERT({} USING utf8mb4) NOT REGEXP '^[0-9:.e+-]+$'",
        binary_collation="CAST({} AS BINARY)",
        invalid_date_test="CAST(LEFT({}, 10) AS DATE) IS NULL",
        # A BIT(1) column is cast to the characters \0 and \1.
        boolean_literals=(("false", "0", "0.0", "\0"), ("true", "1", "1.0", "\1")),
        # A view or a client may transcode non-ASCII text, and NO_BACKSLASH_ESCAPES may be on.
        unquotable_pattern=r"[^ -~]|\\",
        hex_literal="X'{}'",
    ),
    SqlDialect(
        "bigquery",
        double_cast="CAST({} AS FLOAT64)",
        text_cast="CAST({} AS STRING)",
        timestamp_cast=timestamp_templates.BIGQUERY_TIMESTAMP,
        timestamp_literal="TIMESTAMP '{}+00'",
        epoch_microseconds="UNIX_MICROS({date})",
        time_at_offset="DATETIME(TIMESTAMP_ADD({date}, INTERVAL {1} SECOND), 'UTC')",
        iso_weekday="(MOD(EXTRACT(DAYOFWEEK FROM {}) + 5, 7) + 1)",
        time_in_zone="DATETIME({date}, {1})",
        colon_position="INSTR({}, ':')",
        binary_collation="COLLATE({}, '')",
        nan_test="IS_NAN({})",
        infinity_literal="CAST('inf' AS FLOAT64)",
        variable_binding="(SELECT {body}\nFROM UNNEST([{value}]) AS {name})",
        invalid_identifier_pattern=_CONTROL_PATTERN + r"|[`\\.]",
    ),
    SqlDialect(
        "snowflake",
        double_cast="CAST({} AS DOUBLE)",
        text_cast="CAST({} AS VARCHAR)",
        timestamp_cast=timestamp_templates.SNOWFLAKE_TIMESTAMP,
        timestamp_literal="CAST('{}' AS TIMESTAMP_NTZ)",
        epoch_microseconds="DATE_PART(EPOCH_MICROSECOND, {date})",
        time_at_offset="DATEADD(SECOND, {1}, {date})",
        iso_weekday="DAYOFWEEKISO({})",
        time_in_zone="CONVERT_TIMEZONE('UTC', {1}, {date})",
        binary_collation="COLLATE({}, '')",
        nan_test="{} = 'NaN'",
        infinity_literal="CAST('inf' AS DOUBLE)",
        # Snowflake parses a numeric literal as a decimal even if it has an exponent.
        format_number=lambda value: f"'{value!r}'::DOUBLE",
        variable_binding=None,  # Snowflake evaluates only some forms of correlated subquery
        ignores_case=False,
    ),
    SqlDialect(
        "spark",
        double_cast="CAST({} AS DOUBLE)",
        text_cast="CAST({} AS STRING)",
        timestamp_cast=timestamp_templates.SPARK_TIMESTAMP,
        whole_seconds="FLOOR({})",
        # Spark loads naive times into TIMESTAMP in the session time zone; this cast reverses that.
        naive_timestamp_cast="CAST({} AS TIMESTAMP_NTZ)",
        timestamp_literal="TIMESTAMP_NTZ '{}'",
        epoch_microseconds="(CAST({date} - TIMESTAMP_NTZ '1970-01-01' AS DECIMAL(18, 6))"
        " * 1000000)",
        time_at_offset="({date} + INTERVAL {1} SECOND)",
        iso_weekday="(WEEKDAY({}) + 1)",
        time_in_zone="CONVERT_TIMEZONE('UTC', {1}, {date})",
        binary_collation="CAST({} AS BINARY)",  # COLLATE is a syntax error before Spark 4
        binary_literal="BINARY({})",
        nan_test="ISNAN({})",
        infinity_literal="CAST('inf' AS DOUBLE)",
        variable_binding="TRANSFORM(ARRAY({value}), {name} ->\n{body})[0]",
        # Spark substitutes ${variable} before it parses a query.
        unquotable_pattern=_CONTROL_PATTERN + r"|\$(?=\{)",
        invalid_identifier_pattern=r"\x00|\$\{",
    ),
)


def get_dialect(name: str) -> SqlDialect:
    dialects = {dialect.name: dialect for dialect in _DIALECTS}
    normalized_name = str(name).lower().replace("postgresql", "postgres")
    if normalized_name not in dialects:
        raise InputError(
            f"There is no SQL dialect {name!r}.{suggest_closest_name(normalized_name, dialects)} "
            f"Choose one of {', '.join(dialects)}."
        )
    return dialects[normalized_name]
