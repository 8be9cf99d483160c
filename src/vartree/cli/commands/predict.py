"""`vartree predict`"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from vartree.cli.arguments import (
    STANDARD_STREAM,
    JobsOption,
    ModelFileArgument,
    TableFileArgument,
    parse_fraction,
)
from vartree.cli.input_options import InputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs, check_suffix, infer_format
from vartree.cli.terminal import print_notice, report_compilation, show_row_counter
from vartree.errors import prefix_errors_with_path

_FORMATS = ("csv", "parquet", "xlsx")


@expand_option_groups
def run_predict(
    model_file: ModelFileArgument,
    file: TableFileArgument,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write to a CSV, Parquet or xlsx file."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each row's rule and what each column contributes.")
    ] = False,
    method: Annotated[
        Literal["path", "shapley"] | None,
        Option(help="Explain along the path, or by Shapley values."),
    ] = None,
    interval: Annotated[
        str | None,
        Option(
            metavar="COVERAGE", help="Add a prediction interval with this coverage, such as 90%."
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The exposure for --interval, if it has another name than in training.",
        ),
    ] = None,
    n_jobs: JobsOption = -1,
    *,
    input_options: InputOptions,
) -> None:
    """Write a table's rows with a 'prediction' column added."""
    output = None if output == STANDARD_STREAM else output
    output_format = infer_format(output, _FORMATS) or "csv"
    check_outputs([model_file, file], {"-o": output})
    check_suffix(output, output_format, alternatives=_FORMATS)
    coverage = None if interval is None else parse_fraction(interval, "--interval")
    if explain and method is None:
        method = "path"

    from vartree.api.files.prediction import FilePredictor
    from vartree.cli.table_output import write_table_output
    from vartree.model.persistence import load_model

    model = load_model(model_file)
    read_options = input_options.to_read_options()
    with (
        report_compilation(),
        show_row_counter("Predicting", writes_to_stdout=output is None) as count_rows,
    ):
        predictor = FilePredictor(
            model,
            coverage=coverage,
            exposure=exposure,
            explanation_method=method,
            n_jobs=n_jobs,
            notify=print_notice,
        )
        with prefix_errors_with_path(file):
            tables, decimal_mark = predictor.predict_file(
                file, read_options, output_format, count_rows
            )
            write_table_output(tables, output, output_format, decimal_mark)
    for notice in predictor.list_final_notices():
        print_notice(notice)
