"""`vartree show`"""

from typing import Annotated

from typer import Option

from vartree.cli.arguments import ModelFileArgument
from vartree.cli.output_paths import check_outputs
from vartree.cli.terminal import print_result
from vartree.errors import InputError, prefix_errors_with_path


def run_show(
    model_file: ModelFileArgument,
    rules: Annotated[bool, Option("--rules", help="One rule for each leaf.")] = False,
    leaves: Annotated[bool, Option("--leaves", help="A table of the leaves.")] = False,
    effects: Annotated[
        bool, Option("--effects", help="With linear leaves, the base and each column's effect.")
    ] = False,
    pruning: Annotated[
        bool, Option("--pruning", help="Cross-validated error against the number of leaves.")
    ] = False,
) -> None:
    """Print a saved tree."""
    if [rules, leaves, effects, pruning].count(True) > 1:
        raise InputError("Give only one of --rules, --leaves, --effects and --pruning.")
    check_outputs([model_file])

    from vartree.model.persistence import load_model
    from vartree.render.text.leaf_rules import build_leaf_table, format_rules
    from vartree.render.text.pruning_tables import build_pruning_table
    from vartree.render.text.tree_text import format_effects, format_tree

    model = load_model(model_file)
    with prefix_errors_with_path(model_file):
        if rules:
            print_result(str(format_rules(model)))
        elif leaves:
            print_result(str(build_leaf_table(model)))
        elif effects:
            print_result(format_effects(model))
        elif pruning:
            print_result(str(build_pruning_table(model)))
        else:
            print_result(format_tree(model))
