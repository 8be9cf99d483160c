"""`vartree steps`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from typer import Option

from vartree.atomic import write_atomically
from vartree.cli.arguments import STANDARD_STREAM, TableFileArgument, TargetOption, TitleOption
from vartree.cli.commands.fit import fit_in_memory
from vartree.cli.fit_options import FitOptions
from vartree.cli.input_options import TrainingInputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs, check_suffix, infer_format
from vartree.cli.terminal import print_notice, print_result, report_compilation
from vartree.errors import InputError, prefix_errors_with_path

if TYPE_CHECKING:
    from vartree.api.steps import NodeSelection
    from vartree.model.dataset_matching import TrainingData
    from vartree.model.model import Model

DEFAULT_MAX_NODES = 31  # five full levels of binary splits

StepsFormat = Literal["text", "markdown", "latex", "html", "json"]
_UNPRUNED_NOTE = (
    "These steps are for the unpruned tree, not the one that `vartree fit` makes. That one is\n"
    "cross-validated, and even its first split can differ. To follow it, add --prune auto,\n"
    "or give the saved tree to --model."
)
# The flags of `FitOptions` that also have an effect with --model.
_SAVED_MODEL_FLAGS = ("--weight", "--exposure", "--features", "--drop", "--group", "--n-jobs")


@expand_option_groups
def run_steps(
    file: TableFileArgument,
    target: TargetOption,
    node: Annotated[
        str | None,
        Option(metavar="N|all", help="One node, as numbered in the printed tree, or all of them."),
    ] = None,
    model_file: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="A tree that was fitted on FILE.")
    ] = None,
    measure: Annotated[
        Literal["variance", "sd", "sse"] | None,
        Option(help="The impurity measure to show; sse is sums of squares."),
    ] = None,
    ddof: Annotated[
        int, Option(metavar="0|1", min=0, max=1, help="1 divides by n − 1, for the sample SD.")
    ] = 0,
    output_format: Annotated[
        StepsFormat | None,
        Option("--format", help="How to write it. By default text, or as -o's suffix says."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="PICTURE", help="Also draw the reduction at each threshold.")
    ] = None,
    title: TitleOption = None,
    *,
    fit_options: FitOptions,
    input_options: TrainingInputOptions,
) -> None:
    """Show the arithmetic of each split: of the unpruned tree, or of a saved one."""
    output = None if output == STANDARD_STREAM else output
    check_outputs([file, model_file], {"-o": output, "--plot": plot})
    output_format = _select_format(output_format, output)
    if plot:
        from vartree.render.plots.plotting import infer_image_format

        infer_image_format(plot)  # raises for an unsupported suffix
    selected_nodes = _parse_node_option(node)
    if model_file:
        _report_ignored_flags(fit_options, input_options)

    from vartree.api.steps import compute_node_steps, format_steps_document, list_top_nodes
    from vartree.data.dataset import MIN_VALIDATION_ROWS

    with report_compilation():
        model, training_data = _load_or_fit(file, model_file, target, fit_options, input_options)
        if selected_nodes is None:
            selected_nodes = list_top_nodes(model, DEFAULT_MAX_NODES)
        with prefix_errors_with_path(file):
            steps = compute_node_steps(
                model, training_data, selected_nodes, measure, ddof, fit_options.n_jobs
            )
    text = format_steps_document(steps, output_format)
    is_unpruned_by_default = model_file is None and fit_options.prune is None
    if is_unpruned_by_default and model.tree.row_count[0] >= MIN_VALIDATION_ROWS:
        if output_format == "text" and output is None:
            text = f"{_UNPRUNED_NOTE}\n\n{text}"
        else:  # advice on flags does not belong in an answer key or in JSON
            print_notice(_UNPRUNED_NOTE)
    if plot:
        steps.plot(plot, title=title)
        print_notice(f"Saved the picture to {plot}.")
    _write_document(text, output)
    if node is None and model.tree.node_count > DEFAULT_MAX_NODES:
        print_notice(
            f"Showing the top {DEFAULT_MAX_NODES} of {model.tree.node_count:,} nodes. "
            "Use --node for another, or --node all."
        )


def _select_format(requested_format: StepsFormat | None, output: Path | None) -> StepsFormat:
    """Return `requested_format`, or the one that the suffix implies; reject a mismatch."""
    if infer_format(output, ["svg", "png", "pdf"]):
        raise InputError(
            f"-o writes text, such as key.md or key.tex. To draw, use --plot {output}."
        )
    if requested_format:
        check_suffix(output, requested_format)
        return requested_format
    output_format: StepsFormat = infer_format(output, get_args(StepsFormat)) or "text"
    check_suffix(output, output_format, alternatives=get_args(StepsFormat))
    return output_format


def _parse_node_option(text: str | None) -> NodeSelection | None:
    if text is None or text == "all":
        return text
    if not text.removeprefix("-").isdecimal():
        raise InputError(f"--node takes a node's number or all, not {text!r}.")
    return int(text)


def _report_ignored_flags(fit_options: FitOptions, input_options: TrainingInputOptions) -> None:
    flags = [
        flag for flag in fit_options.list_non_default_flags() if flag not in _SAVED_MODEL_FLAGS
    ]
    if input_options.categorical_features:
        flags.append("--categorical-features")
    if input_options.ordered:
        flags.append("--ordered")
    if flags:
        print_notice(f"The saved tree has its own settings, so {', '.join(flags)} had no effect.")


def _load_or_fit(
    file: Path,
    model_file: Path | None,
    target: str,
    fit_options: FitOptions,
    input_options: TrainingInputOptions,
) -> tuple[Model, TrainingData]:
    """Return the model in `model_file`, or else a new one, with `file` as its training data."""
    from vartree.api.files.labeled_input import open_file_for_model
    from vartree.api.labeled_data import encode_training_data
    from vartree.model.persistence import load_model

    if model_file is None:
        result = fit_in_memory([file], target, fit_options, input_options, default_prune="none")
        training_data = result.build_training_data()
        assert training_data is not None  # only a fit on Dask has none
        return result.model, training_data
    model = load_model(model_file)
    request = fit_options.to_column_request(target)
    options = input_options.to_read_options()
    indices = model.candidate_indices
    with open_file_for_model(model, file, request, options, indices, print_notice) as data:
        return model, encode_training_data(model, data)


def _write_document(text: str, output: Path | None) -> None:
    if output is None:
        print_result(text)
        return
    with write_atomically(output) as stream:
        stream.write(f"{text}\n".encode())
    print_notice(f"Wrote the steps to {output}.")
