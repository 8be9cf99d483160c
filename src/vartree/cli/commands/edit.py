"""`vartree refit` and `vartree edit`"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from vartree.api.files.column_request import resolve_column, split_names
from vartree.cli.arguments import JobsOption, ModelFileArgument, TableFileArgument, parse_fraction
from vartree.cli.input_options import InputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs, check_suffix
from vartree.cli.target_options import TargetOptions, open_labeled_file
from vartree.cli.terminal import print_notice, print_result, report_compilation
from vartree.data.parsing.name_matching import match_name
from vartree.data.schema import Column
from vartree.errors import InputError

if TYPE_CHECKING:
    from vartree.api.editing import NodeEdit
    from vartree.model.model import Model

OutputModelOption = Annotated[
    Path, Option("--output", "-o", metavar="NEW", help="Save the changed tree here.")
]


@expand_option_groups
def run_refit(
    model_file: ModelFileArgument,
    file: TableFileArgument,
    output: OutputModelOption,
    n_jobs: JobsOption = -1,
    *,
    target_options: TargetOptions,
    input_options: InputOptions,
) -> None:
    """Keep a saved tree's conditions, and refit its values on a file."""
    check_outputs([model_file, file], {"-o": output})
    check_suffix(output, "json")

    from vartree.api.editing import refit_tree
    from vartree.model.persistence import load_model

    model = load_model(model_file)
    column_indices = model.required_indices
    with (
        report_compilation(),
        open_labeled_file(model, file, target_options, input_options, column_indices) as data,
    ):
        model = refit_tree(model, data, n_jobs, print_notice)
    _save_and_print(model, output)


@expand_option_groups
def run_edit(
    model_file: ModelFileArgument,
    file: TableFileArgument,
    output: OutputModelOption,
    collapse: Annotated[
        list[int] | None, Option(metavar="N", help="Make this node a leaf. Repeatable.")
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(
            metavar="N=COL[@VALUE]", help="Split this node on the column, and regrow. Repeatable."
        ),
    ] = None,
    n_jobs: JobsOption = -1,
    *,
    target_options: TargetOptions,
    input_options: InputOptions,
) -> None:
    """Edit a saved tree manually. FILE is its training table, and numbers are as it prints
    them."""
    check_outputs([model_file, file], {"-o": output})
    check_suffix(output, "json")
    if not collapse and not split:
        raise InputError("Say what to change, with --collapse N or --split N=COL.")

    from vartree.api.editing import NodeEdit, apply_edits, check_edits, list_edit_inputs
    from vartree.model.persistence import load_model

    model = load_model(model_file)
    edits = [NodeEdit(node) for node in collapse or ()]
    edits += [_parse_split(text, model) for text in split or ()]
    check_edits(model, edits)
    with report_compilation():
        if split:
            indices = list_edit_inputs(model, edits)
            with open_labeled_file(model, file, target_options, input_options, indices) as data:
                model = apply_edits(model, edits, data, n_jobs)
        else:
            model = apply_edits(model, edits, data=None, n_jobs=n_jobs)
    _save_and_print(model, output)


def _parse_split(text: str, model: Model) -> NodeEdit:
    """Parse NODE=COLUMN or NODE=COLUMN@VALUE."""
    from vartree.api.editing import NodeEdit

    match = re.fullmatch(r"\s*(\d+)\s*=(.+)", text, re.DOTALL)
    if not match:
        raise InputError(
            f"--split takes a node and a column, as in 3=age or 3=age@40, not {text!r}."
        )
    feature_names = [feature.name for feature in model.features]
    name, value = _split_name_and_value(match[2], feature_names)
    feature_index = feature_names.index(resolve_column(name, feature_names, "--split"))
    split_value = _parse_split_value(value, model.features[feature_index])
    return NodeEdit(int(match[1]), feature_index, split_value)


def _split_name_and_value(text: str, feature_names: list[str]) -> tuple[str, str]:
    """Split NAME@VALUE after the longest known name, since both parts can contain an @."""
    separator_indices = [index for index, character in enumerate(text + "@") if character == "@"]
    name_ends = (index for index in separator_indices if match_name(text[:index], feature_names))
    name_end = max(name_ends, default=separator_indices[0])
    return text[:name_end], text[name_end + 1 :]


def _parse_split_value(text: str, column: Column) -> str | float | list[str] | list[float] | None:
    """Return a threshold or categories. Dates and times stay text, which the edit parses."""
    if not text:
        return None
    if column.kind == "date" or column.time_kind:
        return text
    if not column.is_categorical:
        return parse_fraction(text, "--split")
    if text in column.category_codes:  # one category, even if it contains a comma
        return text
    categories = [category.strip() for category in split_names(text)]
    if column.has_numeric_categories:
        return [parse_fraction(category, "--split") for category in categories]
    return categories


def _save_and_print(model: Model, output: Path) -> None:
    from vartree.model.persistence import save_model
    from vartree.render.text.tree_text import format_overview

    save_model(model, output)
    print_notice(f"Saved the tree to {output}.")
    print_result(format_overview(model, full_text_option="vartree show"))
