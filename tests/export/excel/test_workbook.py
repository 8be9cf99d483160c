"""The rate card, edits to a workbook, and the cases in which it has no Calculator."""

import datetime as dt
import re
from functools import cache
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from export_cases import fit_one_leaf_per_value, get_trips_example, ignore_unseen_value_warnings
from interval_cases import fit_interval_case, make_sales_table
from spreadsheets import (
    convert_workbooks,
    list_calculator_notes,
    read_calculator,
    recalculate_workbooks,
)

from vartree import DataWarning, InputError, RegressionTree, load
from vartree.cli import run_command
from vartree.export.excel import calculator, calculator_sheet

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"
RESULT_NAMES = ["prediction", "lower", "upper"]
ZONES = ["=1+1", "007", 'a "b", c', "*"]


@cache
def fit_rate_tree(leaves="linear"):
    """Return a tree for claims per year, its rows and their exposure."""
    rng = np.random.default_rng(0)
    row_count = 3000
    codes = rng.integers(0, len(ZONES), row_count)
    X = pd.DataFrame(
        {
            "=zone": np.array(ZONES)[codes],
            "age": rng.uniform(18, 80, row_count),
            "member": rng.random(row_count) < 0.5,
            "start": pd.Timestamp("2024-01-01"),
        }
    )
    X["start"] += pd.to_timedelta(rng.integers(0, 200, row_count), "D")
    exposure = pd.Series(rng.uniform(0.2, 1, row_count), name="years")
    log_rate = 0.5 * codes + X.age / 50 + 0.6 * X.member + 0.8 * (X.start.dt.day_of_week > 4)
    claims = pd.Series(rng.poisson(np.exp(log_rate) * exposure), name="claims")
    parameters = {"max_leaf_nodes": 2, "max_terms": 12} if leaves == "linear" else {}
    tree = RegressionTree(leaves=leaves, criterion="poisson", **parameters)
    return tree.fit(X, claims, exposure=exposure), X, exposure


def export_workbook(tree, path, X=None):
    tree.to_excel(path, X)
    return openpyxl.load_workbook(path)


def find_cells(worksheet, value):
    return [cell for row in worksheet.rows for cell in row if cell.value == value]


def set_inputs(workbook, values_by_row):
    worksheet = workbook["Calculator"]
    headers = [cell.value for cell in worksheet[1]]
    for row, (name, value) in enumerate(values_by_row, 2):
        worksheet.cell(row, headers.index(name) + 1).value = value


@pytest.mark.slow
def test_the_card_has_each_level_with_its_statistics_as_numbers(tmp_path):
    tree, X, exposure = fit_rate_tree()
    card = export_workbook(tree, tmp_path / "card.xlsx")["Rate card"]
    headings = [cell.value for cell in card[2]][1:7]
    assert headings == ["level or value", "relativity", "95% from", "95% to", "rows", "exposure"]
    assert find_cells(card, "Base")[0].offset(0, 1).value == tree.model_.net_effects.base
    for zone in ZONES:
        labels = find_cells(card, zone)
        assert {label.data_type for label in labels} == {"s"}
        is_in_zone = X["=zone"] == zone
        assert sum(label.offset(0, 4).value for label in labels) == is_in_zone.sum()
        total_exposure = sum(label.offset(0, 5).value for label in labels)
        assert total_exposure == pytest.approx(exposure[is_in_zone].sum(), rel=1e-3)
        effect, low, high = (labels[0].offset(0, offset) for offset in (1, 2, 3))
        assert effect.number_format.startswith("#,##0.0")
        assert low.value == "reference" or low.value <= effect.value <= high.value
    cells = [cell for row in card.rows for cell in row]
    assert "f" not in {cell.data_type for cell in cells}
    assert max(len(str(cell.value)) for cell in cells) < 200


@pytest.mark.slow
def test_the_reference_row_predicts_the_base(tmp_path):
    tree = fit_rate_tree()[0]
    assert "weekday of start" in {
        tree.model_.features[i].name for i in tree.model_.tree.used_columns
    }
    tree.to_excel(tmp_path / "tree.xlsx")
    (prediction,) = read_calculator(tmp_path / "tree.xlsx").prediction
    assert prediction == pytest.approx(tree.model_.net_effects.base)


@pytest.mark.slow
@ignore_unseen_value_warnings
def test_edits_to_effects_values_and_inputs_change_the_results(tmp_path):
    paths = [tmp_path / f"{name}.xlsx" for name in ("effect", "value", "linear", "mean", "group")]
    (linear_tree, X, _), mean_tree = fit_rate_tree(), fit_rate_tree("mean")[0]
    X = X[:20]

    workbook = export_workbook(linear_tree, paths[0], X)
    for label in find_cells(workbook["Rate card"], "007"):
        label.offset(0, 1).value *= 1.01
    workbook.save(paths[0])

    workbook = export_workbook(mean_tree, paths[1], X)
    segments = workbook["segments"]
    edited_leaf = mean_tree.apply(X)[0]
    (row,) = (cell.row for cell in segments["A"] if cell.value == edited_leaf)
    segments.cell(row, find_cells(segments, "value")[0].column).value = 123
    workbook.save(paths[1])

    valid_inputs = [
        ("age", None),
        ("age", 33.3),
        ("=zone", "new"),
        ("=zone", "007"),
        ("member", False),
        ("start", dt.datetime(2031, 3, 8)),
    ]
    invalid_inputs = [("age", "old"), ("age", "40"), ("member", 2), ("start", "soon"), ("start", 5)]
    edited_rows = X.astype(object)[: len(valid_inputs)].copy()
    for row, (name, value) in enumerate(valid_inputs):
        edited_rows.loc[row, name] = value
    for tree, path in ((linear_tree, paths[2]), (mean_tree, paths[3])):
        workbook = export_workbook(tree, path, X[: len(valid_inputs) + len(invalid_inputs)])
        set_inputs(workbook, valid_inputs + invalid_inputs)
        workbook.save(path)

    group_tree = fit_interval_case("detected groups")
    sales = make_sales_table()[0][:2]
    workbook = export_workbook(group_tree, paths[4], sales)
    customers = ["new", sales.customer[0]]
    set_inputs(workbook, [("customer", customer) for customer in customers])
    workbook.save(paths[4])

    results = [read_calculator(path) for path in recalculate_workbooks(paths, tmp_path)]
    expected = linear_tree.predict(X) * np.where(X["=zone"] == "007", 1.01, 1)
    assert results[0].prediction.tolist() == pytest.approx(expected)
    expected = np.where(mean_tree.apply(X) == edited_leaf, 123, mean_tree.predict(X))
    assert results[1].prediction.tolist() == pytest.approx(expected)
    for tree, result, rows in (
        (linear_tree, results[2], edited_rows),
        (mean_tree, results[3], edited_rows),
        (group_tree, results[4], sales.assign(customer=customers)),
    ):
        expected = np.column_stack([tree.predict(rows), tree.predict_interval(rows)])
        np.testing.assert_allclose(result[RESULT_NAMES][: len(rows)].to_numpy(float), expected)
        assert (result[RESULT_NAMES][len(rows) :] == "#VALUE!").all(axis=None)


@pytest.mark.slow
def test_the_card_of_forty_terms_prints_on_two_pages(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"number {index}": rng.normal(size=2000) for index in range(12)})
    y = np.abs(X).sum(axis=1)
    for index in range(8):
        codes = rng.integers(0, 12, len(X))
        X[f"category {index}"], y = [f"level {code}" for code in codes], y + codes % 3
    tree = RegressionTree(leaves="linear", max_terms=40).fit(X, y + rng.normal(size=len(X)))
    workbook = export_workbook(tree, tmp_path / "card.xlsx")
    assert workbook["Rate card"].print_title_rows == "$1:$2"
    for name in set(workbook.sheetnames) - {"Rate card"}:
        del workbook[name]
    workbook.save(tmp_path / "card.xlsx")
    (pdf_path,) = convert_workbooks([tmp_path / "card.xlsx"], "pdf", tmp_path / "printed")
    assert len(re.findall(rb"/Type\s*/Page\b", pdf_path.read_bytes())) in (1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("leaves", ["mean", "linear"])
def test_formulas_are_short_and_contain_no_user_text(leaves, tmp_path):
    tree, X, _ = fit_rate_tree(leaves)
    workbook = export_workbook(tree, tmp_path / "tree.xlsx", X[:20])
    cells = [cell for worksheet in workbook for row in worksheet.rows for cell in row]
    formulas = [cell.value for cell in cells if cell.data_type == "f"]
    assert max(map(len, formulas)) < 500
    literals = {text for formula in formulas for text in re.findall(r'"([^"]*)"', formula)}
    assert literals <= {"missing", "true", "false", "0", "1", ""}
    assert read_calculator(tmp_path / "tree.xlsx")["=zone"].tolist() == X["=zone"][:20].tolist()


def test_a_tree_without_intervals_has_empty_bounds_and_says_why(tmp_path):
    tree, rows = fit_one_leaf_per_value([1.0, 2.0])
    tree.to_excel(tmp_path / "tree.xlsx", rows.to_numpy())
    results = read_calculator(tmp_path / "tree.xlsx")
    assert results[RESULT_NAMES].to_numpy().tolist() == [[0.1, None, None], [1.1, None, None]]
    assert "this tree had none" in list_calculator_notes(tmp_path / "tree.xlsx")[-1]


def test_rows_that_predict_rejects_are_rejected(tmp_path):
    tree, _ = fit_one_leaf_per_value([1.0, 2.0])
    with pytest.raises(InputError, match="Expected a number"):
        tree.to_excel(tmp_path / "tree.xlsx", pd.DataFrame({"x": ["one"]}))
    with pytest.raises(InputError, match="lacks the column 'x'"):
        tree.to_excel(tmp_path / "tree.xlsx", pd.DataFrame({"z": [1]}))
    assert not (tmp_path / "tree.xlsx").exists()


def assert_calculator_is_omitted(tree, rows, reason, path):
    with pytest.warns(DataWarning, match=reason):
        workbook = export_workbook(tree, path, rows)
    assert not {"Calculator", "lookups"} & set(workbook.sheetnames)
    assert not any("lookups" in name.value for name in workbook.defined_names.values())
    (note,) = list_calculator_notes(path)
    assert reason in note


@pytest.mark.parametrize(
    ("module", "limit", "reason"),
    [
        (calculator, "MAX_LEAF_COUNT", "this one has 9 leaves"),
        (calculator, "MAX_DEPTH", "a depth of at most 3"),
        (calculator_sheet, "MAX_FORMULA_COUNT", "The limits are 3 formulas"),
        (calculator_sheet, "MAX_LEVEL_COMPARISONS", "3 comparisons"),
    ],
)
def test_a_calculator_past_a_size_limit_is_omitted(module, limit, reason, monkeypatch, tmp_path):
    monkeypatch.setattr(module, limit, 3)
    tree, rows = fit_one_leaf_per_value(list("abcdefghi"))
    assert_calculator_is_omitted(tree, rows, reason, tmp_path / "tree.xlsx")


@pytest.mark.parametrize(
    ("dates", "reason"),
    [
        (["1850-01-01", "1950-01-01"], "before March 1900"),
        (["2024-01-01T00:00:00.0001", "2024-01-01T00:00:00.0009"], "fraction of a millisecond"),
    ],
)
def test_a_calculator_for_dates_that_cells_cannot_hold_is_omitted(dates, reason, tmp_path):
    tree, rows = fit_one_leaf_per_value(np.array(dates, "M8[us]"))
    assert_calculator_is_omitted(tree, rows, reason, tmp_path / "tree.xlsx")


@pytest.mark.slow
def test_a_calculator_for_a_named_time_zone_is_omitted(tmp_path):
    tree, rows = get_trips_example("mean", "Europe/Berlin")
    assert_calculator_is_omitted(tree, rows[-5:], "Europe/Berlin", tmp_path / "tree.xlsx")


@pytest.mark.slow
def test_a_calculator_for_a_curve_between_nearly_equal_numbers_is_omitted(tmp_path):
    steps = np.arange(400) % 40
    X = pd.DataFrame({"x": 2.0**52 + steps})
    tree = RegressionTree(leaves="linear", prune=None, max_terms=2).fit(X, steps)
    assert_calculator_is_omitted(tree, X[:5], "two points", tmp_path / "tree.xlsx")


def test_an_older_file_with_logarithms_has_a_card_but_no_calculator(tmp_path):
    tree = load(FIXTURE_DIRECTORY / "version2" / "linear-log.json")
    workbook = export_workbook(tree, tmp_path / "tree.xlsx")
    assert workbook.sheetnames == ["segments", "model", "Rate card"]
    assert "logarithmic terms" in list_calculator_notes(tmp_path / "tree.xlsx")[0]


@pytest.mark.slow
def test_a_list_of_categories_that_exceeds_a_cell_is_truncated(tmp_path):
    X = pd.DataFrame({"postcode": [f"postcode {index}" for index in range(6000)] * 2})
    tree = RegressionTree(prune=None, max_depth=1).fit(X, np.arange(len(X)) % 2)
    segments = export_workbook(tree, tmp_path / "tree.xlsx", X[:5])["segments"]
    assert any(str(cell.value).endswith("in a CSV export)") for cell in segments[2])
    assert read_calculator(tmp_path / "tree.xlsx").prediction.tolist() == [0, 1, 0, 1, 0]


@pytest.mark.slow
def test_the_command_reads_the_rows_from_a_file(tmp_path, capsys):
    tree, X, _ = fit_rate_tree()
    model_path, rows_path, output = (str(tmp_path / name) for name in ("m.json", "x.csv", "m.xlsx"))
    tree.save(model_path)
    X[:9].to_csv(rows_path, index=False, sep=";", decimal=",")
    command = ["export", model_path, "--rows", rows_path]
    assert run_command([*command, "--decimal", "comma", "-o", output]) == 0
    expected = np.column_stack([tree.predict(X[:9]), tree.predict_interval(X[:9])])
    np.testing.assert_allclose(read_calculator(output)[RESULT_NAMES].to_numpy(float), expected)
    assert run_command([*command, "--to", "sql"]) != 0
    assert "--rows is for xlsx" in capsys.readouterr().err
    assert run_command(["export", model_path, "--decimal", "comma", "-o", output]) != 0
    assert "need --rows" in capsys.readouterr().err
