"""The schema of a model's training columns.

The structs are written to the model file. `msgspec.field(name=...)` gives a field's key there, if
it differs from the attribute name.
"""

import datetime as dt
import math
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Annotated, Literal

import msgspec

from vartree.errors import InputError, suggest_closest_name

ColumnKind = Literal["number", "category", "date", "boolean"]
DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]
TimezoneKind = Literal["naive", "utc", "zoned"]
"""Whether timestamps have no time zone, are in UTC, or are in any other time zone."""
TimeKind = Literal["time", "duration"]
"""Whether a number of seconds is a time of day or a duration."""
TargetShape = Literal["count", "positive skew", "skew with zeros", "skew"]
DatePart = Literal["weekday", "month", "day", "hour", "time"]
NumberStyle = Literal["year", "zero-one"]
Sign = Literal[-1, 0, 1]
"""For a target: 1 if it is never negative, -1 if it is never positive, and otherwise 0."""

MIXED_OFFSETS = "own"
"""The `timezone` of timestamps that have several UTC offsets: each keeps its own."""
BOOLEAN_CATEGORIES = ("false", "true")
UNSEEN_LEVEL_BITS = 0x7FF8_0000_0000_0001
UNSEEN_LEVEL: float = struct.unpack("d", struct.pack("Q", UNSEEN_LEVEL_BITS))[0]
"""The code of an unseen level in an ordered column: a NaN that no arithmetic produces. It fails
every threshold comparison, but its payload distinguishes it from a missing value."""

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class ParseFormat(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The text format of a training column, which resolves ambiguous values in later input."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    na: tuple[str, ...] = ()
    """The user-defined tokens for a missing value."""
    unit: str | None = None
    """The suffix of every number, such as "kg"."""
    is_iso: bool = msgspec.field(default=True, name="iso")
    """False if dates were strings in a format other than 2024-12-31."""
    window_start: int | None = msgspec.field(default=None, name="first_year")
    """The first year of the 100-year window for two-digit years, if one was inferred."""
    is_compact: bool = msgspec.field(default=False, name="compact")
    """True if dates were numbers such as 20241231. Later input may then be numbers too."""
    is_percent: bool | None = msgspec.field(default=None, name="percent")
    """Whether numbers had a percent sign; later strings must match. None if unknown."""
    is_hours_minutes: bool = msgspec.field(default=False, name="hours_minutes")
    """True if two-part times such as 59:10 were parsed as hours and minutes."""


class Column(
    msgspec.Struct, dict=True, frozen=True, omit_defaults=True, forbid_unknown_fields=True
):
    """The schema of an input column, or of a date part derived from one.

    Every value is encoded as a float, with NaN for a missing value. A date is microseconds since
    1970, in UTC if it had a time zone. A category or boolean is its index in `categories`. An
    unlisted category is `len(categories)`, or `UNSEEN_LEVEL` if the column is ordered.
    """

    name: str
    kind: ColumnKind
    categories: tuple[str, ...] = msgspec.field(default=(), name="labels")
    has_numeric_categories: bool = msgspec.field(default=False, name="numeric_labels")
    """Whether the categories were numbers in training, such as integer codes."""
    parse_format: ParseFormat = msgspec.field(default=ParseFormat(), name="spelling")
    timezone_kind: TimezoneKind | None = msgspec.field(default=None, name="clock")
    """Set for dates, and for categories that were dates. Version 1 files have no "clock" key, so
    it is None for their columns."""
    unlisted_checksums: tuple[int, ...] = msgspec.field(default=(), name="other_labels")
    """In a saved model, the checksum of each training category that `categories` omits."""
    ordered: bool = False
    """Whether the categories are in ascending order, and are split at a threshold."""
    time_kind: TimeKind | None = msgspec.field(default=None, name="timing")
    timezone: str | None = msgspec.field(default=None, name="zone")
    """The time zone of the date parts: a name, a UTC offset or `MIXED_OFFSETS`. None if the
    timestamps are naive or in UTC."""
    round_to: Annotated[float, msgspec.Meta(gt=0)] | None = None
    """If set, thresholds are multiples of this step."""
    monotonic: Sign = 0
    """The monotonic constraint: 1 for non-decreasing predictions, -1 for non-increasing ones."""
    style: NumberStyle | None = None
    """How the numbers are displayed, if they are not quantities. It affects no prediction."""
    source: str | None = None
    """For a date part, the name of the date column from which it is derived."""
    date_part: DatePart | None = msgspec.field(default=None, name="part")
    """Which part of `source` this is. None for an input column."""
    utc_offsets: tuple[Annotated[int, msgspec.Meta(gt=-86_400, lt=86_400)], ...] = msgspec.field(
        default=(), name="offsets"
    )
    """The UTC offsets in training, in seconds. Empty for naive timestamps and named time zones."""

    @cached_property
    def category_codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def category_set(self) -> frozenset[str]:
        return frozenset(self.categories)

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("category", "boolean")

    @property
    def is_nominal(self) -> bool:
        """Whether the column is split into sets of categories, and not at a threshold."""
        return self.is_categorical and not self.ordered

    def is_known_category(self, category: str) -> bool:
        """Return whether `category` occurred in training, even if the saved model omits it."""
        if category in self.category_codes:
            return True
        return bool(self.unlisted_checksums) and compute_checksum(category) in self._checksum_set

    @cached_property
    def _checksum_set(self) -> frozenset[int]:
        return frozenset(self.unlisted_checksums)

    @cached_property
    def missing_tokens(self) -> tuple[str, ...]:
        """The `parse_format.na` tokens that are not categories. "-200.0" also yields "-200"."""
        tokens = [token.strip() for token in self.parse_format.na]
        variants = (*tokens, *(token.removesuffix(".0") for token in tokens))
        return tuple(text for text in dict.fromkeys(variants) if text not in self.category_codes)

    @cached_property
    def missing_sentinels(self) -> tuple[float, ...]:
        """The encoded `parse_format.na` tokens that are valid numbers or dates for this column."""
        sentinels: list[float] = []
        for token in self.parse_format.na:
            with suppress(ValueError, OverflowError):
                if self.kind == "date":
                    timestamp = dt.datetime.fromisoformat(token.strip())
                    timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or dt.UTC)
                    sentinels.append((timestamp - _EPOCH) / dt.datetime.resolution)
                elif self.kind == "number" and math.isfinite(number := float(token)):
                    sentinels.append(number)
                    sentinels += struct.unpack("f", struct.pack("f", number))  # rounded to float32
        return tuple(dict.fromkeys(sentinels))


def compute_checksum(category: str) -> int:
    return zlib.crc32(category.encode(errors="surrogatepass"))


def infer_sign(minimum: float, maximum: float) -> Sign:
    if minimum >= 0:
        return 1
    return -1 if maximum <= 0 else 0


def get_sign_bounds(sign: Sign) -> tuple[float, float]:
    lower = 0.0 if sign > 0 else -math.inf
    upper = 0.0 if sign < 0 else math.inf
    return lower, upper


def find_feature_index(features: Sequence[Column], key: object, parameter: str) -> int:
    """Resolve `key`, a name or an index, to an index. An error message names `parameter`."""
    names = [feature.name for feature in features]
    if isinstance(key, str) and key in names:
        return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        return int(key)
    raise InputError(
        f"{parameter} is {key!r}, which is neither a column's name nor a position from 0 to "
        f"{len(names) - 1}.{suggest_closest_name(str(key), names)}"
    )
