"""The entry points for plots. Matplotlib is imported only when a plot is drawn."""

from numbers import Integral
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from vartree.atomic import StrPath, write_atomically
from vartree.errors import InputError, import_optional_dependency
from vartree.model.dataset_matching import encode_dataset_for_model, restore_categories
from vartree.model.model import Model
from vartree.objectives import get_objective

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

IMAGE_FORMATS = ("svg", "png", "pdf")
DEFAULT_MAX_LEAVES = 64
MAX_PLOTTED_LEAVES = 500


def infer_image_format(path: StrPath) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in IMAGE_FORMATS:
        raise InputError(f"Cannot save a picture as {str(path)!r}. Use .svg, .png or .pdf.")
    return suffix


def render_figure(function_name: str, path: StrPath | None, *arguments: Any) -> Figure:
    """Draw a figure, and save it to `path` or, if that is None, display it in a notebook.

    `function_name` is the "module:function" that draws the figure from `arguments`. It is a string
    because that module imports Matplotlib.
    """
    image_format = None if path is None else infer_image_format(path)
    import_optional_dependency("matplotlib", "plot")
    from vartree.render.plots import figure_output

    with figure_output.use_plot_settings(warn_on_missing_glyphs=False):
        figure: Figure = resolve_name(function_name)(*arguments)
    if path is None or image_format is None:
        figure_output.show_in_notebook(figure)
        return figure
    content = figure_output.encode_figure(figure, image_format)
    with write_atomically(path) as stream:
        stream.write(content)
    return figure


def plot_tree(
    model: Model,
    path: StrPath | None = None,
    *,
    title: str | None = None,
    ax: Axes | None = None,
    max_leaves: int = DEFAULT_MAX_LEAVES,
) -> Figure:
    """Plot the tree, collapsing its least important splits if it has more than `max_leaves`.

    A linear model without a split has no tree to show, so its effects are plotted instead.
    """
    if not isinstance(max_leaves, Integral) or not 2 <= int(max_leaves) <= MAX_PLOTTED_LEAVES:
        raise InputError(
            f"max_leaves must be a whole number from 2 to {MAX_PLOTTED_LEAVES}, not {max_leaves!r}."
        )
    if model.tree.is_linear and model.tree.node_count == 1:
        return plot_effects(model, path, title, ax)
    return render_figure(f"{__package__}.tree_plot:draw_tree", path, model, max_leaves, title, ax)


def plot_effects(
    model: Model, path: StrPath | None = None, title: str | None = None, ax: Axes | None = None
) -> Figure:
    if not model.tree.is_linear:
        raise InputError(
            "Only a tree with linear leaves has effects, and this tree's leaves are constants. "
            'Fit it with leaves="linear" (--leaves linear), or plot the tree itself.'
        )
    return render_figure(f"{__package__}.effects_plot:draw_effects", path, model, title, ax)


def plot_fit(
    model: Model,
    data: tuple[Any, Any, Any],
    path: StrPath | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the predictions together with `data`, which is (X, y, sample_weight)."""
    X, y, sample_weight = data
    plotted_indices = select_plotted_inputs(model)
    model = restore_categories(model, X, plotted_indices)
    used_indices = sorted({*model.tree.used_columns, *plotted_indices})
    check_targets = get_objective(model.settings).check_targets
    dataset = encode_dataset_for_model(model, X, y, sample_weight, check_targets, used=used_indices)
    if not len(dataset.active_rows):
        raise InputError("No row has a weight above zero, so there is nothing to draw.")
    function_name = f"{__package__}.fit_plot:draw_fit"
    return render_figure(function_name, path, model, dataset, plotted_indices, title, ax)


def select_plotted_inputs(model: Model) -> list[int]:
    """Return the indices of the one or two columns that `plot_fit` uses as axes, if any."""
    for indices in (model.candidate_indices, model.required_indices):
        if 1 <= len(indices) <= 2:
            return indices
    return []


def plot_pruning(
    model: Model, path: StrPath | None = None, title: str | None = None, ax: Axes | None = None
) -> Figure:
    return render_figure(f"{__package__}.pruning_plot:draw_pruning", path, model, title, ax)


def render_tree_image(
    model: Model, image_format: str, *, max_leaves: int = DEFAULT_MAX_LEAVES
) -> bytes:
    """Return the tree plot as the content of a file in one of `IMAGE_FORMATS`."""
    if image_format not in IMAGE_FORMATS:
        raise InputError(f"There is no picture format {image_format!r}. Use svg, png or pdf.")
    figure = plot_tree(model, max_leaves=max_leaves)  # checks that Matplotlib is installed
    from vartree.render.plots.figure_output import encode_figure

    return encode_figure(figure, image_format)
