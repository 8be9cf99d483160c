"""The segment table and the model description, read back from a workbook."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from export_cases import INJECTION_STRINGS, ignore_unseen_value_warnings
from interval_cases import fit_interval_case, make_sales_table
from model_variants import POLICY_GRADES, fit_variant, make_policy_table, parametrize_variants

from vartree import RegressionTree
from vartree.export.segments import build_segment_table


def export_worksheets(tree, directory):
    tree.to_excel(directory / "tree.xlsx")
    return openpyxl.load_workbook(directory / "tree.xlsx").worksheets[:2]


def read_segments(worksheet):
    header, *rows = worksheet.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def get_interval(segment, suffix=""):
    return [segment[f"90% from{suffix}"], segment[f"90% to{suffix}"]]


def satisfies_condition(segment, name, value):
    """Whether `value` satisfies the segment's cells for column `name`, by the workbook's legend."""
    missing_rule = segment[f"{name} missing"]
    if missing_rule is None:
        return True
    if pd.isna(value) or missing_rule == "only":
        return pd.isna(value) and missing_rule != "no"
    low, high, included, excluded = (
        segment.get(f"{name} {suffix}") for suffix in ("from", "to", "is", "is not")
    )
    if name == "grade":
        return POLICY_GRADES.index(low) <= POLICY_GRADES.index(value) <= POLICY_GRADES.index(high)
    if not isinstance(value, str):
        return (low is None or value > low) and (high is None or value <= high)
    if included:
        return value in included.split(", ")
    return value not in (excluded or "").split(", ")


def contains_row(segment, row):
    names = [key.removesuffix(" missing") for key in segment if key.endswith(" missing")]
    return all(satisfies_condition(segment, name, row[name]) for name in names)


@pytest.mark.parametrize("split", ["binary", "multiway"])
@ignore_unseen_value_warnings
@pytest.mark.slow
def test_each_row_is_in_exactly_the_segment_of_its_leaf(split, tmp_path):
    tree = RegressionTree(prune=None, max_leaf_nodes=150, categorical_split=split)
    tree.fit(*make_policy_table())
    segments = read_segments(export_worksheets(tree, tmp_path)[0])
    X, _ = make_policy_table(150, seed=1)
    X.loc[::5, "town"] = "new"
    X.loc[::7, "size"] = np.nan
    assert {"day from", "town is not"} <= set(segments[0])
    assert "grade to" in segments[0] or split == "multiway"
    for row, leaf, value in zip(X.to_dict("records"), tree.apply(X), tree.predict(X), strict=True):
        (segment,) = (segment for segment in segments if contains_row(segment, row))
        assert (segment["leaf"], segment["value"]) == (leaf, pytest.approx(value, rel=1e-15))


@pytest.mark.slow
@parametrize_variants
def test_a_segment_has_its_interval_or_formula_and_the_model_is_described(variant, tmp_path):
    tree = fit_variant(variant)
    X = make_policy_table()[0][:1]
    segment_sheet, model_sheet = export_worksheets(tree, tmp_path)
    (leaf,) = tree.apply(X)
    (segment,) = (segment for segment in read_segments(segment_sheet) if segment["leaf"] == leaf)
    if tree.model_.tree.is_linear:
        assert segment["formula"] == "see the sheet 'Rate card'"
        csv_formulas = build_segment_table(tree.model_)["formula"].to_pylist()
        assert set(csv_formulas) == {row["formula"] for row in tree.leaf_table()}
        assert not any("90%" in name for name in segment)
    else:
        assert get_interval(segment) == pytest.approx(tree.predict_interval(X)[0])
    description = list(model_sheet.values)
    assert ("training rows", 1500) in description
    assert any("Cross-validated" in str(value) for _, value in description)


@pytest.mark.slow
@ignore_unseen_value_warnings
@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        ("independent", None),
        ("later", "rows with day at most 2023-08-22;"),
        ("external times", "rows with a time at half the longest validated horizon;"),
        ("exposure", "rows with the mean exposure in training, 0.5"),
        ("groups", "rows with a new or known customer;"),
        ("detected groups", "rows with a known customer, or in the '(new group)' columns a new"),
    ],
)
def test_a_segment_has_the_interval_of_the_rows_that_it_names(case, phrase, tmp_path):
    tree = fit_interval_case(case)
    segment_sheet, model_sheet = export_worksheets(tree, tmp_path)
    segments = {segment["leaf"]: segment for segment in read_segments(segment_sheet)}
    X, _ = make_sales_table()
    rows_by_suffix = {"": X}
    if case == "detected groups":
        rows_by_suffix[" (new group)"] = X.assign(customer="new")
    for suffix, rows in rows_by_suffix.items():
        actual = [get_interval(segments[leaf], suffix) for leaf in tree.apply(rows)]
        np.testing.assert_allclose(actual, tree.predict_interval(rows), rtol=1e-14)
    segment = next(iter(segments.values()))
    assert ("90% to (new group)" in segment) == (case == "detected groups")
    if phrase:
        assert phrase in segment["90% holds for"]
    else:
        assert "90% holds for" not in segment
        assert any("wider interval" in str(value) for _, value in model_sheet.values)


def test_text_is_not_converted_to_formulas_numbers_or_links(tmp_path):
    categories = ["=1+1", "007", "https://example.org", "{=A1}", *INJECTION_STRINGS]
    X = pd.DataFrame({"=SUM(A1)": categories * 2})
    tree = RegressionTree(prune=None, categorical_split="multiway").fit(X, np.arange(20) % 10)
    worksheets = export_worksheets(tree, tmp_path)
    cells = [cell for worksheet in worksheets for row in worksheet.rows for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert not any(cell.hyperlink for cell in cells)
    assert {"=SUM(A1) is", "007"} <= {cell.value for cell in cells}


@pytest.mark.parametrize("name", ["<r><t>a</t></r>", "<r>a & b</r>"])
def test_text_that_resembles_rich_text_xml_is_escaped(name, tmp_path):
    tree = RegressionTree(prune=None).fit(pd.DataFrame({"x": [1, 2]}), pd.Series([1, 2], name=name))
    assert ("predicts", name) in export_worksheets(tree, tmp_path)[1].values
