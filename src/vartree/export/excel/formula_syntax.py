"""Pieces of formulas that Excel and LibreOffice evaluate alike."""

import re
from collections.abc import Sequence

from xlsxwriter.utility import xl_range_abs

INVALID_VALUE = "#VALUE!"
_MAX_NAME_LENGTH = 30


class DefinedNames:
    """The named ranges of a workbook, through which its formulas refer to other sheets."""

    def __init__(self) -> None:
        self.ranges: dict[str, str] = {}
        self._lowercase_names: set[str] = set()

    def define_range(self, label: str, sheet: str, rows: range, columns: range) -> str:
        """Return a new name that resembles `label`, for a range with these zero-based indices.

        `label` must start with a word that is not a cell reference.
        """
        stem = name = re.sub(r"[^A-Za-z0-9]+", "_", label)[:_MAX_NAME_LENGTH].rstrip("_")
        number = 1
        while name.lower() in self._lowercase_names:
            number += 1
            name = f"{stem}_{number}"
        self._lowercase_names.add(name.lower())
        cells = xl_range_abs(rows[0], columns[0], rows[-1], columns[-1])
        self.ranges[name] = f"'{sheet}'!{cells}"
        return name


def format_literal(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0").upper()


def write_if(cases: Sequence[tuple[str, str]], default: str) -> str:
    """Return the result of the first (test, result) pair whose test holds, or else `default`."""
    return "".join(f"IF({test},{result}," for test, result in cases) + default + ")" * len(cases)


def write_or(tests: Sequence[str]) -> str:
    return f"OR({','.join(tests)})" if len(tests) > 1 else tests[0]


def write_exceeds_test(value: str, threshold: str) -> str:
    """Return `value > threshold` for all the digits of a double.

    Spreadsheets compare only 15 digits. Subtracting a nearby number from both sides is exact, and
    moves the remaining digits into that range.
    """
    return f"({value}-0.9999*{threshold}>{threshold}-0.9999*{threshold})"
