"""Formatting of names, numbers, dates and conditions, shared by all output formats."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.number_styles import are_years
from vartree.data.schema import Column, TimeKind
from vartree.model.conditions import CategoryCondition, Condition, RangeCondition
from vartree.model.tree import Tree

ALL_ROWS = "all rows"
UNSEEN_MARK = "*"
UNSEEN_NOTE = (
    f"{UNSEEN_MARK} also takes missing values and categories that its split did not see in training"
)
ZERO_ONE_NOTE = "= 0 and = 1 stand for ≤ 0.5 and > 0.5"
SHORT_LIST_LENGTH = 6  # the number of categories in a shortened list

# Numbers outside this range use scientific notation, as they do in Python's repr.
_MIN_FIXED_POINT = 1e-4
_MAX_FIXED_POINT = 1e16
_FLOAT_DIGITS = 17
_MAX_DECIMAL_PLACES = 10
# A value with at most this many significant digits is assumed to be input, not a computed result.
_MAX_INPUT_DIGITS = 12
_DEFAULT_DIGITS = 7
_ROUNDING_ERROR = 1e-15  # relative; a few units in the last place of a float64

# NumPy's name for each unit, and its length in microseconds.
_DATE_UNITS = (("D", 86_400_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1_000), ("us", 1))

# Text that is empty, has outer spaces, or could be read as the syntax of a condition.
_AMBIGUOUS_NAME = re.compile(
    r'^$|^ | $|[,{}\[\]"\\*<>≤≥=≠]|(^| )(or|and|missing)( |$)', re.IGNORECASE
)


# Names and lists


def quote_name(text: str) -> str:
    """Quote a column name or category if it is ambiguous or has control characters."""
    if text.isprintable() and not _AMBIGUOUS_NAME.search(text):
        return text
    return add_quotes(text)


def quote_unless_empty(text: str) -> str:
    """Apply `quote_name`, but leave an empty table cell empty."""
    return quote_name(text) if text else ""


def add_quotes(text: str) -> str:
    """Return `text` as a printable Python string literal in double quotes."""
    return '"' + "".join(map(_escape_character, text)) + '"'


def _escape_character(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else ascii(character)[1:-1]


def format_feature_name(column: Column) -> str:
    if column.date_part:
        return f"{column.date_part} of {quote_name(str(column.source))}"
    return quote_name(column.name)


def format_list(names: Sequence[str], max_count: int | None = None) -> str:
    """Join the first `max_count` of `names` and count the rest, unless only one remains."""
    if max_count == 0:
        return format_count(len(names), "category", "categories")
    if max_count is None or len(names) <= max_count + 1:
        return ", ".join(map(quote_name, names))
    return ", ".join([*map(quote_name, names[:max_count]), f"… {len(names) - max_count:,} more"])


def format_node_list(nodes: Sequence[int], max_count: int) -> str:
    """Join the first `max_count` of `nodes` and count the rest."""
    text = ", ".join(map(str, nodes[:max_count]))
    if len(nodes) > max_count:
        text += f" and {len(nodes) - max_count:,} more"
    return text


def format_leaf_list(leaves: Sequence[int]) -> str:
    return f"{'leaf' if len(leaves) == 1 else 'leaves'} {', '.join(map(str, leaves))}"


def format_yes_no(flag: bool) -> str:
    return "yes" if flag else "no"


# Single numbers, dates and times


def format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"


def format_exact(value: float) -> str:
    """Return the shortest text that parses back to `value`."""
    return repr(float(value) + 0.0).removesuffix(".0")  # adding 0.0 turns -0.0 into 0.0


def format_number(value: float, is_year: bool = False) -> str:
    """Format `value` exactly, with thousands separators unless it is a year."""
    text = format_exact(value)
    return text if is_year or "e" in text else f"{value + 0.0:,}".removesuffix(".0")


def format_rounded(value: float, digits: int = 3, is_year: bool = False) -> str:
    """Format `value` with at most `digits` significant digits."""
    return format_number(float(f"{value:.{digits}g}"), is_year)


def format_short_number(value: float, is_year: bool = False) -> str:
    """Format `value` exactly if it has at most `_MAX_INPUT_DIGITS` significant digits.

    Otherwise round it to `_DEFAULT_DIGITS` significant digits or to an integer, whichever keeps
    more digits.
    """
    if float(f"{value:.{_MAX_INPUT_DIGITS}g}") == value:
        return format_number(value, is_year)
    if 10**_DEFAULT_DIGITS <= abs(value) < _MAX_FIXED_POINT:
        return format_number(round(value), is_year)
    return format_rounded(value, _DEFAULT_DIGITS, is_year)


def format_four_digits(value: float | None) -> str:
    """Format `value` with at least four significant digits, and None as ""."""
    return "" if value is None else format_numbers([value], abs(value) / 1000, as_years=False)[0]


def is_weighted(tree: Tree) -> bool:
    """Return whether any node's weight differs from its row count."""
    return not np.array_equal(tree.weight, tree.row_count)


def format_weight(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= value < _MAX_FIXED_POINT else f"{value:,.6g}"


def format_fraction(value: float) -> str:
    """Format a percentage with one decimal place, without rounding it to 0% or 100%."""
    if 0 < value < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < value < 1 else f"{value:.1%}"


def format_percent(value: float) -> str:
    """Format a whole percentage, or use `format_fraction` close to 0% and 100%."""
    return f"{value:.0%}" if 0.01 <= value <= 0.99 or value in (0, 1) else format_fraction(value)


def format_date(timestamp: float) -> str:
    """Format `timestamp`, in microseconds since 1970, in the coarsest unit that is exact."""
    if abs(timestamp) >= 2**62:  # near the limit of datetime64
        return f"{format_exact(timestamp)} µs from 1970"
    microseconds = math.floor(timestamp)
    unit, unit_length = next(
        (unit, length) for unit, length in _DATE_UNITS if microseconds % length == 0
    )
    return str(np.array(microseconds // unit_length, f"datetime64[{unit}]")).replace("T", " ")


def format_time(seconds: float, time_kind: TimeKind) -> str:
    """Format a time of day as 08:05, and a duration as 30:40:00 or, from 100 hours, in days."""
    integer_digits, _, decimals = np.format_float_positional(abs(seconds), trim="-").partition(".")
    if len(integer_digits) > 15 or not integer_digits.isdigit():
        return f"{format_exact(seconds)} s"
    total_minutes, whole_seconds = divmod(int(integer_digits), 60)
    hours, minutes = divmod(total_minutes, 60)
    suffix = f":{minutes:02}:{whole_seconds:02}"
    if decimals:
        suffix += f".{decimals}"

    if time_kind == "time":
        text = f"{hours:02}{suffix.removesuffix(':00')}"
    elif hours < 100 or seconds < 0:
        text = f"{hours}{suffix}"
    else:
        text = f"{hours // 24} days {hours % 24}{suffix}".removesuffix(" 0:00:00")
    return f"-{text}" if seconds < 0 else text


def format_threshold(column: Column, value: float) -> str:
    """Format `value` without rounding, so that the text routes every row as the tree does."""
    if column.time_kind:
        return format_time(value, column.time_kind)
    if column.kind == "date":
        text = format_date(value)
        return f"{text} UTC" if column.timezone_kind == "zoned" else text
    text = format_number(value, is_year=column.style == "year")
    unit = column.parse_format.unit
    return f"{text} {quote_name(unit)}" if unit else text


# Columns of numbers with a common precision


def compute_target_resolution(tree: Tree, displayed_splits: IntArray | None = None) -> float:
    """Return the smallest difference in the target that printed node values must show.

    It distinguishes the children of the nodes in `displayed_splits`, by default of all splits.
    """
    first_children = tree.first_child[tree.splits]
    half_values = tree.value / 2  # a difference of halves cannot overflow
    half_maxima = np.maximum.reduceat(half_values, first_children)
    half_ranges = half_maxima - np.minimum.reduceat(half_values, first_children)
    # The children of a split with no gain differ only by rounding error.
    is_relevant = half_ranges > 1e-6 * tree.dispersion[tree.splits]
    # The same applies to equal targets that were computed in different ways, such as rates.
    is_relevant &= half_ranges > _ROUNDING_ERROR * np.abs(tree.value[tree.splits])
    if displayed_splits is not None:
        is_relevant &= np.isin(tree.splits, displayed_splits)
    return float(half_ranges[is_relevant].min(initial=tree.dispersion[0] / 100))


def compute_error_resolution(tree: Tree) -> float:
    """Return a resolution that shows two digits of the smallest non-negligible node error.

    The errors of linear leaves can be far smaller than the differences between node means.
    """
    errors = tree.node_error[tree.node_error > 1e-6 * tree.sd[0]]
    return float((errors / 10).min(initial=compute_target_resolution(tree)))


def format_numbers(
    values: FloatArray | list[float], resolution: float, as_years: bool | None = None
) -> list[str]:
    """Format the one-dimensional `values` in a common notation, each precise to `resolution`.

    If `resolution` is within their rounding error, each is formatted by `format_short_number`. If
    `as_years` is None, they are formatted as years when all of them could be years.
    """
    numbers: list[float] = np.asarray(values).tolist()
    if as_years is None:
        as_years = are_years(numbers)
    max_magnitude = max((abs(value) for value in numbers if math.isfinite(value)), default=0.0)
    if resolution <= _ROUNDING_ERROR * max_magnitude:
        return [format_short_number(value, as_years) for value in numbers]

    last_digit_exponent = math.floor(math.log10(resolution))
    decimal_places = max(0, -last_digit_exponent)
    is_in_fixed_range = max_magnitude == 0 or _MIN_FIXED_POINT <= max_magnitude < _MAX_FIXED_POINT
    if decimal_places <= _MAX_DECIMAL_PLACES and is_in_fixed_range:
        separator = "" if as_years else ","
        format_spec = f"z{separator}.{decimal_places}f"
        return [format(value, format_spec) for value in numbers]
    return [_format_scientific(value, last_digit_exponent) for value in numbers]


def format_optional_numbers(values: list[float | None], resolution: float) -> list[str]:
    """Apply `format_numbers`, and format None as ""."""
    numbers = [value for value in values if value is not None]
    texts = iter(format_numbers(numbers, resolution) if numbers else ())
    return ["" if value is None else next(texts) for value in values]


def _format_scientific(value: float, last_digit_exponent: int) -> str:
    if not value or not math.isfinite(value):
        return format_exact(value)
    decimal_places = math.floor(math.log10(abs(value))) - last_digit_exponent
    return f"{value:.{min(max(decimal_places, 1), _FLOAT_DIGITS - 1)}e}"


# Conditions


def format_condition(
    condition: Condition, *, joined: bool = False, max_categories: int | None = None
) -> str:
    """Format `condition`, listing at most `max_categories` categories.

    If it will be `joined` to others by "and", a disjunction is parenthesized. Output that shows the
    text must also show `get_condition_notes`.
    """
    column = condition.column
    text = _format_matching_values(condition, max_categories)
    if text is None:
        name = quote_name(column.source or column.name)
        text = f"{name} is missing" if condition.includes_missing else f"{name} in {{}}"
    else:
        categories = condition.categories if isinstance(condition, CategoryCondition) else ()
        is_disjunction = column.date_part == "weekday" and len(categories) > 1
        if condition.includes_missing and condition.missing_in_training:
            text += " or missing"
            is_disjunction = True
        if joined and is_disjunction:
            text = f"({text})"
    return f"{text} {UNSEEN_MARK}" if _has_unseen_mark(condition) else text


def get_condition_notes(tree: Tree, conditions: Iterable[Condition | None]) -> list[str]:
    """Return the notes that a reader needs to route new rows through `conditions` correctly."""
    displayed = [condition for condition in conditions if condition]
    if not displayed:
        return []
    measure = "weight" if is_weighted(tree) else "rows"
    notes = [
        f"Missing values and categories unseen at a split take its branch with the most {measure}."
    ]
    if any(map(_has_unseen_mark, displayed)):
        notes.append(f"{UNSEEN_NOTE}.")
    if any(map(_is_binary_test, displayed)):
        notes.append(f"{ZERO_ONE_NOTE}.")
    return notes


def is_listed_by_complement(condition: CategoryCondition) -> bool:
    """Return whether the text of `condition` lists the categories that do not match.

    That is done for a long list, and is exact only if the condition includes unseen categories.
    """
    known_count = len(condition.known_categories)
    max_direct_count = max(SHORT_LIST_LENGTH - 2, known_count / 2)
    return condition.includes_unseen and max_direct_count < len(condition.categories) < known_count


def _has_unseen_mark(condition: Condition) -> bool:
    if not condition.is_explicit_default:
        return False
    if isinstance(condition, CategoryCondition) and condition.includes_unseen:
        return True
    return condition.includes_missing and not condition.missing_in_training


def _is_binary_test(condition: Condition) -> bool:
    """Return whether `condition` compares a column of zeros and ones with 0.5."""
    if condition.column.style != "zero-one" or not isinstance(condition, RangeCondition):
        return False
    return (condition.lower_bound, condition.upper_bound) in ((-math.inf, 0.5), (0.5, math.inf))


def _format_matching_values(condition: Condition, max_categories: int | None) -> str | None:
    """Format the non-missing values that match `condition`, or return None if there are none."""
    match condition:
        case RangeCondition():
            return _format_range(condition)
        case CategoryCondition(rank_range=range() as ranks):
            return _format_rank_range(condition.column, ranks)
        case CategoryCondition(categories=[_, *_]) if condition.column.date_part == "weekday":
            return _format_weekdays(condition)
        case CategoryCondition(categories=[_, *_]):
            return _format_category_set(condition, max_categories)
    return None


def _format_range(condition: RangeCondition) -> str:
    column = condition.column
    name = format_feature_name(column)
    if _is_binary_test(condition):
        return f"{name} = 0" if condition.is_lower_branch else f"{name} = 1"
    if condition.lower_bound > -math.inf and condition.upper_bound < math.inf:
        lower_bound = format_threshold(column, condition.lower_bound)
        upper_bound = format_threshold(column, condition.upper_bound)
        return f"{lower_bound} < {name} ≤ {upper_bound}"
    threshold = condition.threshold
    if threshold is None:
        return f"{name} is present"
    operator = "≤" if condition.is_lower_branch else ">"
    return f"{name} {operator} {format_threshold(column, threshold)}"


def _format_rank_range(column: Column, ranks: range) -> str:
    """Format consecutive categories of an ordered column as a comparison."""
    name = format_feature_name(column)
    category_count = len(column.categories)
    lowest = quote_name(column.categories[ranks[0]])
    highest = quote_name(column.categories[ranks[-1]])
    if ranks.start == 0:
        return f"{name} is present" if len(ranks) == category_count else f"{name} ≤ {highest}"
    if ranks.stop == category_count:
        return f"{name} ≥ {lowest}"
    return f"{name} = {lowest}" if len(ranks) == 1 else f"{lowest} ≤ {name} ≤ {highest}"


def _format_weekdays(condition: CategoryCondition) -> str:
    column = condition.column
    *other_days, last_day = sorted(condition.categories, key=column.category_codes.__getitem__)
    days = f"{', '.join(other_days)} or {last_day}" if other_days else last_day
    return f"{quote_name(str(column.source))} is {days}"


def _format_category_set(condition: CategoryCondition, max_categories: int | None) -> str:
    column = condition.column
    name = format_feature_name(column)
    is_complement = is_listed_by_complement(condition)
    categories = list(condition.categories)
    if is_complement:
        categories = list(condition.known_categories.difference(categories))
    if is_complement or column.date_part or column.ordered:
        categories.sort(key=column.category_codes.__getitem__)

    if len(categories) == 1:
        operator = "≠" if is_complement else "="
        return f"{name} {operator} {quote_name(categories[0])}"
    operator = "not in" if is_complement else "in"
    return f"{name} {operator} {{{format_list(categories, max_categories)}}}"
