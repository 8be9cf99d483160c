"""Every supported file format gives the same table, and an unsupported one is identified."""

import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import build_workbook, build_zip, write_file

from vartree import InputError, read_table

pytestmark = pytest.mark.usefixtures("vartree")


def build_parquet(columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


SALES_CSV = "town,area,price\nZürich,1.5,10\nKöln,2.25,25\nNA,,17\n"
SALES = {"town": ["Zürich", "Köln", "NA"], "area": [1.5, 2.25, None], "price": [10, 25, 17]}
SALES_ROWS = [list(SALES), *zip(*SALES.values(), strict=True)]
SALES_FILES = {
    **{encoding: SALES_CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le")},
    **{repr(separator): SALES_CSV.replace(",", separator) for separator in (";", "\t", "|", " , ")},
    **{
        repr(line_ending): SALES_CSV.replace("\n", line_ending)
        for line_ending in ("\r\n", "\r", ",\n", "\n\n", "\n  \n")
    },
    "gzip": gzip.compress(SALES_CSV.encode()),
    "title": "Sales\n\n" + SALES_CSV,
    "export metadata": "By,Shop\nOn,2024-01-01\n\n" + SALES_CSV,
    "decimal comma": SALES_CSV.replace(",", ";").replace(".", ","),
    "padded quotes": SALES_CSV.replace(",2.25", ', "2.25"'),
    "no final newline": SALES_CSV.strip(),
    "decomposed Unicode": SALES_CSV.replace("ü", "u\u0308"),
    "jsonl": "\n".join(json.dumps(row) for row in pa.table(SALES).to_pylist()),
    "parquet": build_parquet(SALES),
    "xlsx": build_workbook(
        notes=[["Hello"]], data=[["Sales"], [], *([None, *row] for row in SALES_ROWS)]
    ),
}


@pytest.mark.parametrize("file_format", SALES_FILES)
def test_every_format_gives_the_same_table(file_format):
    assert read_table(write_file(SALES_FILES[file_format])).to_pydict() == SALES


RAIN_NAMES = ["town", "rain", "y"]
RAIN_ROWS = [("New York", 1.5, 30), ("O'Hare, IL", 2.25, None), ("Ulm", 10.0, 55), ("Rye", 4.0, 7)]
RAIN_RECORDS = [dict(zip(RAIN_NAMES, row, strict=True)) for row in RAIN_ROWS]
RAIN_CSV = 'town,rain,y\nNew York,1.5,30\n"O\'Hare, IL",2.25,\nUlm,10,55\nRye,4,7\n'
WHITESPACE_ROWS = '"New York"  1.5  30\n"O\'Hare, IL"  2.25\tNA \n  Ulm  10  55\r\n\nRye  4  7'
R_ROWS = '"7" "New York" 1.5 30\n"a" "O\'Hare, IL" 2.25 NA\n"3" "Ulm" 10 55\n"4" "Rye" 4 7\n'
RAIN_ARFF = """% A comment
@RELATION 'wet towns'

@attribute town {'New York','O\\'Hare, IL',Ulm,Rye}
@ATTRIBUTE 'rain' NUMERIC
@attribute y integer
@data
'New York', 1.5, 30
% another
"O'Hare, IL",2.25,?
Ulm,10,55
Rye,4,7
"""
RAIN_FILES = {
    "spaces": "town  rain  y\n" + WHITESPACE_ROWS,
    "spaces under a title": "Rainfall\n\ntown rain y\n" + WHITESPACE_ROWS,
    "R": '"town" "rain" "y"\n' + R_ROWS,
    "R with tabs": '"town"\t"rain"\t"y"\n' + re.sub(r'(?<=["\d]) ', "\t", R_ROWS),
    "ARFF": RAIN_ARFF,
    "JSON array": json.dumps(RAIN_RECORDS, indent=1),
    "zip": build_zip({"t.csv": RAIN_CSV, "README.txt": "About", "__MACOSX/._t": "x"}),
    "zipped workbook": build_zip({"t.xlsx": build_workbook(data=[RAIN_NAMES, *RAIN_ROWS])}),
}


@pytest.mark.parametrize("file_format", RAIN_FILES)
@pytest.mark.slow
def test_every_format_gives_the_same_tree_and_predictions(file_format, vartree):
    path = write_file(RAIN_FILES[file_format], "t.dat")
    assert read_table(path).select(RAIN_NAMES).to_pylist() == RAIN_RECORDS
    flags = ("--target", "y", "--prune", "none")
    expected = vartree("fit", write_file(RAIN_CSV, "clean.csv"), *flags, "-o", "m.json").out
    assert vartree("fit", path, *flags).out.startswith(expected)
    lines = vartree("predict", "m.json", path).out.splitlines()
    assert [lines[index].rpartition(",")[2] for index in (1, 3, 4)] == ["30.0", "55.0", "7.0"]


@pytest.mark.parametrize(
    ("content", "pattern"),
    [("", "empty"), ("1,2\n3,4\n", "no header"), ('{"a": 1}\n[2]\n', "Line 2")],
)
def test_file_without_a_valid_table_is_rejected(content, pattern):
    with pytest.raises(InputError, match=pattern):
        read_table(write_file(content))


UNREADABLE_FILES = {
    "two zipped tables": (
        build_zip({"a.csv": RAIN_CSV, "b.csv": RAIN_CSV}),
        "'a.csv', 'b.csv'",
        "password",
    ),
    "truncated zip": (build_zip({"a.csv": RAIN_CSV})[:60], "cannot be read", "password"),
    "cp932": ("時刻,y\n午前,1\n".encode("cp932"), "--encoding", "damaged"),
    "Stata 118": (b"<stata_dta><header><release>118", "Stata", "encoding"),
    "Stata 114": (b"\x72\x02\x01\x00\x03\x00", "Stata", "encoding"),
    "SPSS": (b"$FL2@(#) SPSS DATA FILE", "SPSS", "encoding"),
    "JSON array of arrays": ("[[1, 2], [3, 4]]", "not an object", "header"),
    "sparse ARFF": ("@relation r\n@attribute y real\n@data\n{0 1}\n", "sparse", "header"),
}


@pytest.mark.parametrize("case", UNREADABLE_FILES)
def test_error_names_the_actual_cause(case, vartree):
    content, cause, wrong_cause = UNREADABLE_FILES[case]
    error = vartree("fit", write_file(content, "t.dat"), "--target", "y", status=1).err
    assert cause in error
    assert wrong_cause not in error
