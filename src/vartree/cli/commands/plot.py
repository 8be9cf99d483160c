"""`vartree plot`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vartree.cli.arguments import ModelFileArgument, TitleOption
from vartree.cli.input_options import InputOptions
from vartree.cli.option_groups import expand_option_groups
from vartree.cli.output_paths import check_outputs
from vartree.cli.target_options import TargetOptions, open_labeled_file
from vartree.cli.terminal import print_notice, report_compilation
from vartree.errors import InputError


@expand_option_groups
def run_plot(
    model_file: ModelFileArgument,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PICTURE", help="A name in .svg, .png or .pdf.")
    ],
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="Draw the predictions over these rows, and not the tree."),
    ] = None,
    pruning: Annotated[bool, Option("--pruning", help="Draw error against size.")] = False,
    effects: Annotated[
        bool, Option("--effects", help="Draw each column's effect in a tree with linear leaves.")
    ] = False,
    title: TitleOption = None,
    max_leaves: Annotated[
        int | None, Option(metavar="N", help="Collapse a tree with more leaves. The default is 64.")
    ] = None,
    *,
    target_options: TargetOptions,
    input_options: InputOptions,
) -> None:
    """Draw a saved tree, its effects, its fit to a table, or its error against its size."""
    if [file is not None, pruning, effects, max_leaves is not None].count(True) > 1:
        raise InputError(
            "FILE, --pruning, --effects and --max-leaves are for different pictures. Give one."
        )
    check_outputs([model_file, file], {"-o": output})

    from vartree.model.persistence import load_model
    from vartree.render.plots import plotting

    plotting.infer_image_format(output)  # raises for an unsupported suffix
    model = load_model(model_file)
    with report_compilation():
        if file:
            indices = sorted({*model.required_indices, *plotting.select_plotted_inputs(model)})
            with open_labeled_file(model, file, target_options, input_options, indices) as data:
                plotting.plot_fit(model, data, output, title)
        elif effects:
            plotting.plot_effects(model, output, title)
        elif pruning:
            plotting.plot_pruning(model, output, title)
        else:
            if max_leaves is None:
                max_leaves = plotting.DEFAULT_MAX_LEAVES
            plotting.plot_tree(model, output, title=title, max_leaves=max_leaves)
    print_notice(f"Saved the picture to {output}.")
