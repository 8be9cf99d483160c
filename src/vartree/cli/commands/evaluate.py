"""`vartree evaluate` and `vartree stability`"""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from vartree.api.files.column_request import ColumnRequest
from vartree.cli.arguments import JobsOption, ModelFileArgument, TableFileArgument
from vartree.cli.input_options import InputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs
from vartree.cli.target_options import TargetOptions
from vartree.cli.terminal import print_notice, print_result, report_compilation, show_row_counter

if TYPE_CHECKING:
    from vartree.data.parsing.read_options import ReadOptions
    from vartree.model.model import Model
    from vartree.render.text.evaluation_result import Evaluation

JsonOption = Annotated[bool, Option("--json", help="Print the metrics as JSON.")]
GroupOption = Annotated[
    str | None,
    Option(metavar="COL", help="The groups of dependent rows; by default those of the tree."),
]


@expand_option_groups
def run_evaluate(
    model_file: ModelFileArgument,
    file: TableFileArgument,
    group: GroupOption = None,
    as_json: JsonOption = False,
    n_jobs: JobsOption = -1,
    *,
    target_options: TargetOptions,
    input_options: InputOptions,
) -> None:
    """Check a saved tree on new rows that have a target."""
    check_outputs([model_file, file])

    from vartree.model.persistence import load_model

    model = load_model(model_file)
    request = replace(target_options.to_column_request(model), group=group)
    read_options = input_options.to_read_options()
    evaluation = evaluate_with_row_counter(model, file, request, read_options, n_jobs)
    print_result(json.dumps(evaluation.to_dict(), indent=2) if as_json else str(evaluation))


def evaluate_with_row_counter(
    model: Model, file: Path, request: ColumnRequest, options: ReadOptions, n_jobs: int
) -> Evaluation:
    from vartree.api.files.evaluation import evaluate_file

    with report_compilation(), show_row_counter("Evaluating", writes_to_stdout=False) as count_rows:
        return evaluate_file(
            model, file, request, options, n_jobs=n_jobs, notify=print_notice, count_rows=count_rows
        )


@expand_option_groups
def run_stability(
    model_file: ModelFileArgument,
    file: TableFileArgument,
    group: GroupOption = None,
    n_resamples: Annotated[int, Option(metavar="N", help="How many trees to fit.")] = 100,
    random_state: Annotated[
        int, Option(metavar="N", min=0, help="The random seed for sampling rows.")
    ] = 0,
    as_json: JsonOption = False,
    n_jobs: JobsOption = -1,
    *,
    target_options: TargetOptions,
    input_options: InputOptions,
) -> None:
    """Show how often fits on random halves of the training file agree with the top splits."""
    check_outputs([model_file, file])

    from vartree.api.files.context_columns import select_group_column
    from vartree.api.files.labeled_input import open_grouped_file
    from vartree.api.stability import measure_stability
    from vartree.model.persistence import load_model

    model = load_model(model_file)
    request = target_options.to_column_request(model)
    read_options = input_options.to_read_options()
    select_columns = partial(select_group_column, model, model.candidate_indices, group)
    with (
        report_compilation(),
        open_grouped_file(model, file, request, read_options, select_columns, print_notice) as rows,
    ):
        stability = measure_stability(model, *rows, n_resamples, random_state, n_jobs)
    print_result(json.dumps(vars(stability), indent=2) if as_json else str(stability))
