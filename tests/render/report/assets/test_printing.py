"""The text of the printed report is enough to calculate any row's prediction."""

import math
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from boundary_rows import make_boundary_rows
from report_helpers import FIXTURES, fit_postcode_tree, fit_sales_tree
from strategies import make_case

from vartree import load
from vartree.render.report import render_report

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::vartree.DataWarning")]

NUMBER = r"[+−-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?"
STATISTICS = rf" (?:continued|(?:reference |{NUMBER} to {NUMBER} )?[\d,]+)"
LEAF_LIST = r"lea(?:f|ves) (\d+(?:, \d+)*)"


def print_report(page):
    """Return the text of the page's PDF."""
    with pytest.importorskip("pypdfium2").PdfDocument(page.pdf(format="A4")) as document:
        texts = [pdf_page.get_textpage().get_text_range() for pdf_page in document]
    return "\n".join(texts)


def parse_value(text):
    """Parse a number, or a date as microseconds."""
    if re.match(r"\d{4}-\d\d-", text):
        return encode_value(pd.Timestamp(text))
    return float(text.replace(",", "").replace("−", "-"))


def encode_value(value):
    if isinstance(value, pd.Timestamp):
        return float(value.as_unit("us").asm8.view("int64"))
    return str(value).lower() if isinstance(value, bool | np.bool_) else value


def is_in_band(value, label):
    bounds = re.findall(r"([>≤]) (.+?)(?= and |$)", label)
    return all((value > parse_value(bound)) == (operator == ">") for operator, bound in bounds)


def look_up(results_by_label, value, default=None):
    """Return the result for `value` from the labels of categories or of bands."""
    if pd.isna(value):
        return results_by_label.get("(missing)", default)
    if isinstance(value, str):
        return results_by_label.get(value, results_by_label.get("(other)", default))
    bands = (label for label in results_by_label if label != "(missing)")
    return results_by_label[next(label for label in bands if is_in_band(value, label))]


class PrintedModel:
    """Predicts as a reader of the printout would. It knows only the text and the column names."""

    def __init__(self, text, column_names):
        prose = " ".join(text.split())
        self.splits = defaultdict(dict)
        pattern = r"node (\d+) (\S+): (.*?) → (?:node|leaf) (\d+)"
        for node, name, labels, child in re.findall(pattern, prose):
            self.splits[int(node)] |= {(name, label): int(child) for label in labels.split(", ")}
        self.leaf_values = dict(re.findall(rf"→ leaf (\d+): ({NUMBER})", prose))
        self.base, self.operator = (re.findall(rf"= ({NUMBER}) ([+×]) the", prose) or [("", "")])[0]
        self.is_geometric = "a × (b / a)^t" in prose
        pattern = (
            rf"(?:In {LEAF_LIST}, t|T)he result is clipped to the range ({NUMBER}) to ({NUMBER})"
        )
        self.clip_bounds = re.findall(pattern, prose)
        self.tables = defaultdict(dict)
        self._parse_tables(text, column_names)

    def _parse_tables(self, text, column_names):
        """Fill in `tables`, whose keys are a column name and a list of leaves, "" for all."""
        statistics = STATISTICS if "95% interval Rows" in text else ""
        key, pending_text = None, ""
        for line in map(str.strip, text.splitlines()):
            if header := re.fullmatch(r"(\S+) (?:Effect|Factor)(?: 95% interval Rows)?", line):
                scope = re.search(rf"{LEAF_LIST}\)?$", pending_text)
                key, pending_text = (header[1], scope[1] if scope else ""), ""
                continue
            if line in column_names or re.match("Split rules|Error against|(except )?where ", line):
                key = None
            pending_text = f"{pending_text} {line}".strip()
            pattern = rf"(.*?[^,]) (?:× )?({NUMBER}){statistics}"
            if key and (row := re.fullmatch(pattern, pending_text)):
                self.tables[key] |= dict.fromkeys(row[1].split(", "), parse_value(row[2]))
                pending_text = ""

    def find_leaf(self, row):
        node = 0
        while node in self.splits:
            [name] = {name for name, _ in self.splits[node]}
            children = {label: child for (_, label), child in self.splits[node].items()}
            node = look_up(children, row[name])
        return node

    def find_effect(self, table, value):
        neutral_effect = 1.0 if self.operator == "×" else 0.0
        if pd.isna(value) or isinstance(value, str) or next(iter(table))[0] in ">≤":
            return look_up(table, value, neutral_effect)
        points = []
        for label, effect in table.items():
            if label.startswith("just above "):
                points.append((math.nextafter(parse_value(label[11:]), math.inf), effect))
            elif label != "(missing)":
                points.append((parse_value(label), effect))
        for (start, a), (end, b) in pairwise(points):
            if start <= value < end:
                t = (value - start) / (end - start)
                return a * (b / a) ** t if self.is_geometric else a + t * (b - a)
        return points[0 if value < points[0][0] else -1][1]

    def predict_row(self, row):
        leaf = str(self.find_leaf(row))
        if not self.base:
            return parse_value(self.leaf_values[leaf])
        effects = [
            self.find_effect(table, row[name])
            for (name, leaves), table in self.tables.items()
            if not leaves or leaf in leaves.split(", ")
        ]
        result = (math.prod if self.operator == "×" else sum)([parse_value(self.base), *effects])
        [(low, high)] = [
            bounds for leaves, *bounds in self.clip_bounds if leaf in (leaves or leaf).split(", ")
        ]
        return min(max(result, parse_value(low)), parse_value(high))


def predict_from_printout(page, rows):
    model = PrintedModel(print_report(page), list(rows.columns))
    records = rows.to_dict("records")
    return [model.predict_row({name: encode_value(row[name]) for name in row}) for row in records]


@pytest.mark.parametrize("link", ["identity", "log"])
def test_printout_of_a_linear_tree_gives_its_predictions(open_page, link):
    tree, X = fit_sales_tree(link)
    assert tree.get_n_leaves() > 1
    rng = np.random.default_rng(0)
    rows = X.sample(400, random_state=0).astype(object)
    unusual_values = {
        "size": [None, -500.0, 500.0],
        "region": [None, "new"],
        "grade": [None, "new"],
        "hour": [None, 7.5, 8.5, 99],
        "day": [None, *map(pd.Timestamp, ["1990-01-01", "2024-02-03", "2200-01-01"])],
    }
    for name, values in unusual_values.items():
        mask = rng.random(len(rows)) < 0.3
        rows.loc[mask, name] = rng.choice(np.array(values, object), mask.sum())
    predictions = predict_from_printout(open_page(render_report(tree.model_)), rows)
    np.testing.assert_allclose(predictions, tree.predict(rows), rtol=1e-9, atol=1e-9)


def test_printout_of_a_version_1_file_has_each_leafs_clip_bounds(open_page):
    tree = load(FIXTURES / "version1" / "clipped.json")
    assert not tree.model_.tree.has_common_clip_bounds
    rows = make_boundary_rows(tree)
    expected = tree.predict(rows)
    predictions = predict_from_printout(open_page(render_report(tree.model_)), rows)
    np.testing.assert_allclose(predictions, expected, atol=1e-4 * np.ptp(expected))


def test_printout_of_a_tree_of_means_gives_its_predictions(open_page):
    case = make_case(3, 600, ["real", "date", "40 categories", "boolean"], missing_fraction=0.1)
    tree = case.fit(max_leaf_nodes=70)
    rows = make_boundary_rows(tree)
    page = open_page(render_report(tree.model_))
    np.testing.assert_allclose(predict_from_printout(page, rows), tree.predict(rows), rtol=1e-6)


def test_printout_has_every_level_and_every_character_of_a_long_name(open_page):
    tree, X = fit_postcode_tree()
    text = print_report(open_page(render_report(tree.model_)))
    [effect] = [effect for effect in tree.model_.net_effects.effects if effect.column == 0]
    printed_effects = PrintedModel(text, []).tables["postcode", ""]
    assert len(effect.entries) == 10_000
    assert all(printed_effects[entry.value] == entry.effect for entry in effect.entries)
    for name in (*X.columns, "W" * 200):
        assert "".join(name.split()) in "".join(text.split())
