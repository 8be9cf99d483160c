"""A tree as a single offline HTML page.

The `*_data` modules format the statistics from `vartree.inspection`, and `html_page` embeds the
result as JSON. The scripts in `assets` render only the nodes that the reader has expanded. The
tables of effects and the printed split rules are plain HTML.
"""

from html import escape
from typing import TYPE_CHECKING, Any

from vartree.atomic import StrPath, write_atomically
from vartree.errors import InputError
from vartree.model.dataset_matching import TrainingData, match_training_data
from vartree.model.model import Model
from vartree.render.report.html_page import render_page
from vartree.render.text.result_table import escape_html
from vartree.render.text.tree_text import format_overview

if TYPE_CHECKING:
    from vartree.render.text.evaluation_result import Evaluation

__all__ = ["render_notebook_html", "render_report", "save_report", "write_report"]

# A notebook displays and stores its output automatically, so it gets only the top of a large tree.
MAX_NOTEBOOK_NODES = 1_000


def render_report(
    model: Model,
    training: TrainingData | None = None,
    n_jobs: int | None = -1,
    test: Evaluation | None = None,
) -> str:
    """Return the page. `training` adds histograms, gain curves and column rankings."""
    return render_page(model, model.tree.node_count, training, test, n_jobs)


def write_report(
    model: Model,
    path: StrPath,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
) -> None:
    """Write the page atomically. `X` and `y`, if given, must be the training data."""
    if (X is None) != (y is None) or (X is None and sample_weight is not None):
        raise InputError("A report takes both X and y, as given to fit, or no data at all.")
    training = None if X is None else match_training_data(model, X, y, sample_weight)
    save_report(model, path, training, n_jobs)


def save_report(
    model: Model,
    path: StrPath,
    training: TrainingData | None,
    n_jobs: int | None,
    test: Evaluation | None = None,
) -> None:
    """Write the page atomically, for training data that is already matched to `model`."""
    page = render_report(model, training, n_jobs, test)
    with write_atomically(path) as stream:
        stream.write(page.encode())


def render_notebook_html(model: Model) -> str:
    """Return the page in a sandboxed iframe, which shares no style, script or id with the notebook.

    An untrusted notebook strips iframes and styles, which reveals the plain-text fallback.
    """
    page = render_page(model, MAX_NOTEBOOK_NODES, is_embedded=True)
    fallback_text = escape_html(format_overview(model, full_text_option="to_text()"))
    return (
        f'<iframe sandbox="allow-scripts" title="Regression tree" srcdoc="{escape(page)}" '
        'style="width:100%;height:720px;border:1px solid #d9dee3;border-radius:8px;'
        'box-sizing:border-box;resize:vertical"></iframe>'
        "<style>iframe ~ pre.vartree-text { display: none }</style>"
        f'<pre class="vartree-text">{fallback_text}</pre>'
    )
