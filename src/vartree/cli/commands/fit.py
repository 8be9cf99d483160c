"""`vartree fit`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vartree.api.files.column_request import ColumnRequest
from vartree.cli.arguments import STANDARD_STREAM, ShowAllOption, TargetOption
from vartree.cli.commands.evaluate import evaluate_with_row_counter
from vartree.cli.fit_options import FitOptions
from vartree.cli.input_options import TrainingInputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs, check_suffix
from vartree.cli.terminal import print_notice, print_result, report_compilation, show_progress_bar

if TYPE_CHECKING:
    from vartree.api.files.fitting import FileFitResult
    from vartree.io.partitioning import FilePartition
    from vartree.model.model import Model
    from vartree.render.text.evaluation_result import Evaluation

_PROGRESS_TITLE = "Growing"


@expand_option_groups
def run_fit(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="One table, in files or as a pattern like 'data/*.parquet'; - is standard input.",
        ),
    ],
    target: TargetOption,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the tree as JSON.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a report that opens in any browser.")
    ] = None,
    test: Annotated[
        Path | None,
        Option(metavar="FILE", help="Evaluate the tree on this test set."),
    ] = None,
    show_all: ShowAllOption = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    memory_limit: Annotated[
        float | None,
        Option(
            metavar="GB", min=0.001, help="Use Dask workers for a table that needs more than this."
        ),
    ] = None,
    *,
    fit_options: FitOptions,
    input_options: TrainingInputOptions,
) -> None:
    """Grow a tree on a table and print an overview with its cross-validated error."""
    from vartree.io.partitioning import can_fit_in_memory, expand_globs, plan_partitions

    files = expand_globs(files)
    check_outputs([*files, test], {"-o": output, "--report": report})
    check_suffix(output, "json")
    check_suffix(report, "html", flag="--report")
    if test and test != STANDARD_STREAM:
        test.stat()  # raises for a mistyped name before the fit starts

    from vartree.cli.memory_limit import get_available_memory
    from vartree.model.persistence import save_model
    from vartree.render.text.tree_text import format_overview, format_tree

    memory_bytes = int(min(get_available_memory(), (memory_limit or math.inf) * 1e9))
    partitions = plan_partitions(files, memory_bytes)
    with report_compilation():
        if scheduler or not can_fit_in_memory(partitions, memory_bytes):
            result = _fit_on_cluster(
                partitions, target, fit_options, input_options, scheduler, memory_bytes
            )
        else:
            result = fit_in_memory(files, target, fit_options, input_options, default_prune="auto")
    model = result.model
    if output:  # before printing, so that a closed pipe does not lose the model
        save_model(model, output)
        print_notice(f"Saved the tree to {output}.")
    evaluation = _evaluate_test_file(model, test, fit_options, input_options) if test else None
    if report:
        from vartree.render.report import save_report

        with report_compilation():
            save_report(model, report, result.build_training_data(), fit_options.n_jobs, evaluation)
        print_notice(f"Wrote the report to {report}.")
    test_summary = evaluation.summary() if evaluation else ()
    if show_all:
        print_result(format_tree(model, test_summary))
    else:
        option = "--all or vartree show --effects" if model.tree.is_linear else "--all"
        print_result(format_overview(model, test_summary, option))


def fit_in_memory(
    files: list[Path],
    target: str,
    fit_options: FitOptions,
    input_options: TrainingInputOptions,
    default_prune: str,
) -> FileFitResult:
    from vartree.api.files.fitting import load_training_job, run_training_job

    request = fit_options.to_column_request(target)
    read_options = input_options.to_read_options()
    parameters = fit_options.to_parameters(default_prune)
    job = load_training_job(files, request, read_options, parameters, print_notice)
    with show_progress_bar(_PROGRESS_TITLE) as progress:
        return run_training_job(job, progress)


def _fit_on_cluster(
    partitions: list[FilePartition],
    target: str,
    fit_options: FitOptions,
    input_options: TrainingInputOptions,
    scheduler: str | None,
    memory_bytes: int,
) -> FileFitResult:
    from vartree.api.files.dask_fitting import check_dask_request, fit_file_partitions
    from vartree.cli.dask_cluster import open_cluster

    request = fit_options.to_column_request(target)
    read_options = input_options.to_read_options()
    parameters = fit_options.to_parameters(default_prune="auto")
    check_dask_request(partitions, request, parameters)
    with (
        open_cluster(partitions, scheduler, memory_bytes, fit_options.n_jobs),
        show_progress_bar(_PROGRESS_TITLE) as progress,
    ):
        return fit_file_partitions(
            partitions, request, read_options, parameters, notify=print_notice, progress=progress
        )


def _evaluate_test_file(
    model: Model, file: Path, fit_options: FitOptions, input_options: TrainingInputOptions
) -> Evaluation:
    request = ColumnRequest(model.target, weight=fit_options.weight, exposure=fit_options.exposure)
    # The model has the column kinds, and the line numbers in --skip-rows are for the training file.
    read_options = replace(
        input_options.to_read_options(), categorical=(), ordered=(), skip_rows=()
    )
    return evaluate_with_row_counter(model, file, request, read_options, fit_options.n_jobs)
