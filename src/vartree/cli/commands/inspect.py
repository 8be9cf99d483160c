"""`vartree inspect`"""

from typing import Annotated

from typer import Option

from vartree.cli.arguments import TableFileArgument
from vartree.cli.input_options import TrainingInputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs
from vartree.cli.terminal import print_notice, print_result
from vartree.errors import prefix_errors_with_path


@expand_option_groups
def run_inspect(
    file: TableFileArgument,
    as_json: Annotated[bool, Option("--json", help="Write JSON, for programs.")] = False,
    *,
    input_options: TrainingInputOptions,
) -> None:
    """Show how a table is read: the type, missing values and mean of each column."""
    check_outputs([file])

    from vartree.cli.table_summary import format_summary_json, format_summary_text
    from vartree.io.multi_file import read_files

    parsed = read_files([file], input_options.to_read_options())
    with prefix_errors_with_path(file):
        text = format_summary_json(parsed) if as_json else format_summary_text(parsed)
    for notice in parsed.notices:
        print_notice(notice.text)
    print_result(text)
