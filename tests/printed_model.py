"""A calculator that reads `to_text()` of a linear model as a person would."""

import math
import re
from dataclasses import dataclass, field
from itertools import pairwise

import pandas as pd

_NODE_LINE = re.compile(r" *(\d+) +([\d,]+) .*?  ((?:[│ ] )*)(?:┌|[├└]─[┬●]) (.*)")
_ROW_LINE = re.compile(r"  (\S.*?)  +(?:× )?([+−]?[\d,.]+(?:e[-+]\d+)?)(?:  .*)?")
_PARTS = {
    "hour": lambda timestamp: str(timestamp.hour),
    "weekday": lambda timestamp: timestamp.day_name()[:3],
    "month": lambda timestamp: timestamp.month_name()[:3],
}


@dataclass
class PrintedTable:
    name: str
    is_curve: bool
    leaves: list[int] | None
    rows: list[tuple[str, float]] = field(default_factory=list)


def parse_number(text):
    """Parse a number, or a date as seconds since 1970."""
    if re.match(r"\d{4}-", text):
        return pd.Timestamp(text).timestamp()
    return float(text.replace(",", "").replace("−", "-"))


def read_value(name, row):
    """Return None, a category or a number."""
    part, _, source = name.rpartition(" of ")
    value = row[source]
    if pd.isna(value):
        return None
    if part:
        return _PARTS[part](value)
    if isinstance(value, bool):
        return str(value).lower()
    return value.timestamp() if isinstance(value, pd.Timestamp) else value


def look_up_effect(table, value, is_log):
    neutral = 1.0 if is_log else 0.0
    effects = {part: effect for label, effect in table.rows for part in label.split(", ")}
    if value is None:
        return effects.get("(missing)", neutral)
    if isinstance(value, str):
        return effects.get(value, effects.get("(other)", neutral))
    effects.pop("(missing)", None)
    if table.is_curve:
        return _interpolate([row for row in table.rows if row[0] != "(missing)"], value, is_log)
    (effect,) = (effect for label, effect in effects.items() if _is_in_band(label, value))
    return effect


def _is_in_band(label, value):
    if label in ("0", "1"):
        return (value > 0.5) == (label == "1")
    bounds = re.findall(r"([≤>]) (\S+(?: \d\d:\S+)?)", label)
    return all((value <= parse_number(text)) == (operator == "≤") for operator, text in bounds)


def _interpolate(rows, value, is_log):
    points = [(parse_number(label.removeprefix("just above ")), effect) for label, effect in rows]
    if value <= points[0][0]:
        return points[0][1]
    for (start, first), (end, second) in pairwise(points):
        if start < value <= end:
            fraction = (value - start) / (end - start)
            if is_log:
                return first * (second / first) ** fraction
            return first + fraction * (second - first)
    return points[-1][1]


def combine_effects(base, tables, row, is_log):
    effects = [look_up_effect(table, read_value(table.name, row), is_log) for table in tables]
    return base * math.prod(effects) if is_log else base + sum(effects)


def _meets_condition(condition, row):
    """Return whether the text of `condition` lists the row's value."""
    if match := re.fullmatch(r"(\w+) is ((?:Mon|Tue|Wed|Thu|Fri|Sat|Sun).*)", condition):
        name, days = match.groups()
        return (read_value(f"weekday of {name}", row) or "missing") in days
    name, operator, operand = re.fullmatch(r"(.*?) (is|not in|in|[≤≥>=≠]) (.*)", condition).groups()
    value = read_value(name, row)
    if value is None:
        return operand.endswith("missing")
    operand = operand.removesuffix(" or missing")
    if operator == "is":
        return operand == "present"
    if operator == "≥":
        return float(value) >= parse_number(operand)
    if operator in "≤>":
        return (float(value) <= parse_number(operand)) == (operator == "≤")
    if not isinstance(value, str):
        return _is_in_band(operand, value)
    return (value in operand.strip("{}").split(", ")) == (operator in ("in", "="))


class PrintedModel:
    def __init__(self, text):
        base, operator = re.search(
            r"^.* = (\S+) ([+×]) the \w+ of each column$", text, re.MULTILINE
        ).groups()
        self.base, self.is_log = parse_number(base), operator == "×"
        self._branches = self._parse_tree(text)
        self.tables = self._parse_tables(text)
        self._bounds = {}
        pattern = r"(?:In lea\w+ (.*), t|T)he result is clipped to the range (\S+) to (\S+)\."
        for leaves, low, high in re.findall(pattern, text):
            self._bounds |= dict.fromkeys(
                leaves.split(", "), (parse_number(low), parse_number(high))
            )

    def find_leaf(self, row):
        node = 0
        while branches := self._branches.get(node):
            matches = [
                child for _, child, condition in branches if _meets_condition(condition, row)
            ]
            (node,) = matches or [max(branches, key=lambda branch: branch[0])[1]]
        return node

    def predict(self, X):
        return [self._predict_row(row) for row in X.to_dict("records")]

    def _predict_row(self, row):
        leaf = self.find_leaf(row)
        tables = [table for table in self.tables if table.leaves is None or leaf in table.leaves]
        low, high = self._bounds.get(str(leaf)) or self._bounds[""]
        return min(max(combine_effects(self.base, tables, row, self.is_log), low), high)

    @staticmethod
    def _parse_tree(text):
        """Return each split's (row count, child, condition) triples."""
        footnotes = dict(re.findall(r"^node (\d+): (.*(?:\n  \S.*)*)", text, re.MULTILINE))
        branches, path = {}, []
        for line in text.splitlines():
            if match := _NODE_LINE.fullmatch(line):
                node, row_count, _, condition = match.groups()
                offset = match.start(4)
                path = [(ancestor, start) for ancestor, start in path if start < offset]
                if path:
                    condition = " ".join(footnotes.get(node, condition).split())
                    branch = parse_number(row_count), int(node), condition
                    branches.setdefault(path[-1][0], []).append(branch)
                path.append((int(node), offset))
        return branches

    @staticmethod
    def _parse_tables(text):
        (block,) = re.findall(r"^ +(?:effect|factor)\b.*\n((?:.+\n)+)", text, re.MULTILINE)
        tables = []
        for line in block.splitlines():
            if line.startswith("    "):  # a list of categories continues
                label, effect = tables[-1].rows.pop()
                tables[-1].rows.append((f"{label} {line.strip()}", effect))
            elif line.startswith(" "):
                label, effect = _ROW_LINE.fullmatch(line).groups()
                tables[-1].rows.append((label, parse_number(effect)))
            else:
                name = line.partition(", ")[0]
                scope = re.search(r"lea(?:f|ves) ([\d, ]+)\)?$", line)
                leaves = scope and [int(leaf) for leaf in scope[1].split(", ")]
                tables.append(
                    PrintedTable(name.removesuffix(" (curve)"), "(curve)" in name, leaves)
                )
        return tables
