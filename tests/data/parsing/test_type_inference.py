"""The kind and the values that a column of text is parsed into."""

import datetime as dt

import pytest
from input_files import UNPRUNED_FIT_FLAGS, format_column, predict_file, write_file

from vartree import InputError, read_table

pytestmark = pytest.mark.usefixtures("vartree")

MARCH_31 = dt.datetime(2024, 3, 31)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["$1,234.50", "-$3", "($2.00)", "?"], {}, [1234.5, -3, -2, None]),
        (["1.234,5 €", "1\xa0000", "n/a"], {}, [1234.5, 1000, None]),
        (["7%", "12.5 %", "0"], {}, [0.07, 0.125, 0]),
        (["1,234", "2"], {"decimal": "comma"}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "point"}, [1234, 2]),
        (["-200.0", "2.5"], {"na": -200}, [None, 2.5]),
        (["a\0", *"b" * 100], {}, ["a\0", *"b" * 100]),
        (["007", "12"], {}, ["007", "12"]),
        (["None", "NA", "red", "3"], {}, ["None", "NA", "red", "3"]),
        (["1", "2", "3+"], {"categorical": "X"}, ["1", "2", "3+"]),
        (["TRUE", "false", "NA"], {}, [True, False, None]),
        (["31/03/2024", "1/2/24", "-"], {}, [MARCH_31, dt.datetime(2024, 2, 1), None]),
        (["3/31/2024 2:30 PM", "3/31/2024"], {}, [MARCH_31.replace(hour=14, minute=30), MARCH_31]),
        (["31-Mar-24", "March 31st, 2024", "2024/3/31", "31 mar 2024"], {}, [MARCH_31] * 4),
        (["01.02.2024"] * 2, {"date_order": "month-first"}, [dt.datetime(2024, 1, 2)] * 2),
        (["2011-12", "2012-13"], {}, ["2011-12", "2012-13"]),
    ],
)
@pytest.mark.slow
def test_formatted_cells_are_parsed(cells, options, expected):
    assert read_table(write_file(format_column(cells)), **options)["x"].to_pylist() == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["01", "09", "31"], [1, 9, 31]),
        (["01", "09", "56"], ["01", "09", "56"]),
        (["1248 CC", "NA", "998 CC", "null CC", "0"], [1248, None, 998, None, 0]),
        (["-3.5°C", "20°C"], [-3.5, 20]),
        (["12 kg", "500 g"], ["12 kg", "500 g"]),
        (["8:05", "14:30:10"], [dt.time(8, 5), dt.time(14, 30, 10)]),
        (["0:05:00", "30:40:00"], [dt.timedelta(minutes=5), dt.timedelta(hours=30, minutes=40)]),
    ],
)
def test_codes_units_and_times_are_parsed(cells, expected):
    text = "x;y\n" + "".join(f"{cell};0.5\n" for cell in cells)
    assert read_table(write_file(text))["x"].to_pylist() == expected


INVALID_COLUMNS = {
    "ambiguous comma": (format_column(["1,234", "5"]), "--decimal"),
    "ambiguous point": (format_column(["1.234", "5"], ";"), "--decimal"),
    "ambiguous date order": (format_column(["01/02/2024", "03/04/2024"]), "--date-order"),
    "mixed date orders": (format_column(["13/02/2024", "14/02/2024", "02/15/2024"]), "line 4"),
    "mixed currencies": (format_column(["$1", "$2", "€4"]), "'€4'"),
    "late invalid cell": (format_column(["1.5"] * 400_000 + ["oops"]), "line 400002.*'oops'"),
}


@pytest.mark.parametrize("case", INVALID_COLUMNS)
@pytest.mark.slow
def test_ambiguous_or_invalid_column_is_rejected(case):
    text, pattern = INVALID_COLUMNS[case]
    with pytest.raises(InputError, match=f"'x'.*{pattern}"):
        read_table(write_file(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,y\n1,yes\n2,no\n3,no\n", "not numbers"),
        ("a,y\n1,5 kg\n2,7 g\n3,9\n", "not numbers"),
        ("a,y\n59:10,1\n1:02:03,2\n", "minutes and seconds"),
    ],
)
def test_na_flag_is_not_suggested_for_other_causes(text, cause, vartree):
    error = vartree("fit", write_file(text, "t.dat"), "--target", "y", status=1).err
    assert cause in error
    assert "--na" not in error


def test_prediction_rejects_a_different_unit(vartree):
    vartree("fit", write_file("net w,y\n1 kg,1\n9 kg,2\n", "t.dat"), *UNPRUNED_FIT_FLAGS)
    assert predict_file(vartree, write_file("net w\n8 kg\n2\n", "t.dat")) == [2, 1]
    assert (
        "'8 g'" in vartree("predict", "m.json", write_file("net w\n8 g\n", "t.dat"), status=1).err
    )


@pytest.mark.parametrize(
    ("times", "has_notice"), [(("59:10", "48:02"), True), (("0:59:00", "0:48:00"), False)]
)
def test_commands_report_two_part_times(times, has_notice, vartree):
    path = write_file(f"x,y\n1,{times[0]}\n2,{times[1]}\n", "t.csv")
    for command in (("fit", path, *UNPRUNED_FIT_FLAGS), ("evaluate", "m.json", path)):
        assert ("'y' has times with two parts" in vartree(*command).err) == has_notice
