"""Recalculating workbooks in LibreOffice, and reading their sheets."""

import re
import shutil
import subprocess
import zipfile
from contextlib import closing

import openpyxl
import pandas as pd
import pytest

SOFFICE_PATH = shutil.which("soffice")
_CACHED_RESULT = re.compile(rb"</f><v>[^<]*</v>")
_CONVERSION_TIMEOUT = 900  # seconds


def convert_workbooks(paths, output_format, output_directory):
    """Convert all `paths` in one LibreOffice process, which starts slowly. Return the new paths."""
    if not SOFFICE_PATH:
        pytest.skip("needs soffice on the PATH")
    profile = (output_directory / "profile").as_uri()  # a shared one would lock out other workers
    command = [SOFFICE_PATH, f"-env:UserInstallation={profile}", "--headless"]
    command += ["--convert-to", output_format, "--outdir", output_directory, *paths]
    subprocess.run(command, check=True, capture_output=True, timeout=_CONVERSION_TIMEOUT)
    return [output_directory / f"{path.stem}.{output_format}" for path in paths]


def recalculate_workbooks(paths, directory):
    """Return the paths of copies whose every result LibreOffice calculated."""
    copies = [directory / f"uncached-{index}.xlsx" for index in range(len(paths))]
    for path, copy in zip(paths, copies, strict=True):
        with zipfile.ZipFile(path) as source, zipfile.ZipFile(copy, "w") as target:
            for name in source.namelist():
                target.writestr(name, _CACHED_RESULT.sub(b"</f>", source.read(name)))
    return convert_workbooks(copies, "xlsx", directory / "recalculated")


def read_calculator(path):
    """Return the stored values of the sheet Calculator. An error is its text, such as #VALUE!."""
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
        header, *rows = workbook["Calculator"].values
    return pd.DataFrame(rows, columns=header, dtype=object)


def list_calculator_notes(path):
    rows = openpyxl.load_workbook(path)["model"].values
    return [note for key, note in rows if key == "Calculator"]
