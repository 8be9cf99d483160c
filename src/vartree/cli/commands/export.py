"""`vartree export`"""

import sys
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Option

from vartree.atomic import write_atomically
from vartree.cli.arguments import STANDARD_STREAM, ModelFileArgument, parse_fraction
from vartree.cli.input_options import InputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import BINARY_FORMATS, check_outputs, check_suffix, infer_format
from vartree.cli.terminal import print_notice, print_result, report_compilation
from vartree.errors import InputError, prefix_errors_with_path

ExportFormat = Literal["sql", "python", "onnx", "dot", "svg", "png", "pdf", "html", "xlsx", "csv"]


@expand_option_groups
def run_export(
    model_file: ModelFileArgument,
    to: Annotated[
        ExportFormat | None, Option(help="The format. By default, the one that -o's suffix names.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    dialect: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For SQL: sqlite (the default), duckdb, postgres, mysql, bigquery, snowflake "
            "or spark.",
        ),
    ] = None,
    leaf: Annotated[bool, Option("--leaf", help="For SQL: give the leaf's number.")] = False,
    interval: Annotated[
        str | None,
        Option(
            metavar="COVERAGE",
            help="For SQL: give the prediction and the bounds of an interval with this coverage, "
            "such as 90%.",
        ),
    ] = None,
    rows: Annotated[
        Path | None,
        Option(metavar="FILE", help="For xlsx: put this table's rows in the sheet Calculator."),
    ] = None,
    *,
    input_options: InputOptions,
) -> None:
    """Write a saved tree as code, a picture, a report, a workbook or a table of segments."""
    output = None if output == STANDARD_STREAM else output
    output_format = _select_format(to, output)
    sql_flags = {
        "--leaf": leaf,
        "--interval": interval is not None,
        "--dialect": dialect is not None,
    }
    for flag, is_given in sql_flags.items():
        if is_given and output_format != "sql":
            raise InputError(f"{flag} is for SQL, not {output_format}. Omit it, or give --to sql.")
    if rows is not None and output_format != "xlsx":
        raise InputError(f"--rows is for xlsx, not {output_format}. Omit it, or give --to xlsx.")
    if rows is None and input_options != InputOptions():
        raise InputError("The flags for reading a table need --rows. Give it, or omit them.")
    if leaf and interval is not None:
        raise InputError("--leaf and --interval cannot be combined. Export each separately.")
    coverage = None if interval is None else parse_fraction(interval, "--interval")
    if output_format in BINARY_FORMATS and output is None and sys.stdout.isatty():
        raise InputError(
            f"A terminal cannot show {output_format.upper()}. "
            f"Give a file, as in -o tree.{output_format}."
        )
    check_outputs([model_file, *filter(None, [rows])], {"-o": output})
    check_suffix(output, output_format)

    from vartree.api.export import (
        export_file_content,
        export_segments,
        export_sql_file,
        export_workbook,
        export_workbook_for_file,
    )
    from vartree.model.persistence import load_model

    model = load_model(model_file)
    if output_format == "csv":
        from vartree.cli.table_output import write_table_output

        write_table_output(iter([export_segments(model)]), output, output_format)
    elif output_format == "xlsx":
        with report_compilation():
            if rows is None:
                content = export_workbook(model, None, print_notice)
            else:
                options = input_options.to_read_options()
                with prefix_errors_with_path(rows):
                    content = export_workbook_for_file(model, rows, options, print_notice)
        _write_content(content, output)
    elif output_format == "sql":
        sql_dialect = "sqlite" if dialect is None else dialect
        sql_output = "leaf" if leaf else "prediction"
        _write_content(export_sql_file(model, sql_dialect, sql_output, coverage), output)
        if dialect is None:
            print_notice("This SQL is for SQLite. For another engine, give --dialect.")
    else:
        _write_content(export_file_content(model, output_format), output)


def _select_format(requested_format: ExportFormat | None, output: Path | None) -> ExportFormat:
    output_format = requested_format or infer_format(output, get_args(ExportFormat))
    if output_format is None:
        raise InputError(
            f"Choose a format with --to {'|'.join(get_args(ExportFormat))}, "
            "or give -o a name such as tree.svg."
        )
    return output_format


def _write_content(content: bytes, output: Path | None) -> None:
    if output:
        with write_atomically(output) as stream:
            stream.write(content)
    elif sys.stdout.isatty():
        print_result(content.decode().removesuffix("\n"))
    else:  # UTF-8 whatever the locale, since an escaped category would no longer match the data
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
