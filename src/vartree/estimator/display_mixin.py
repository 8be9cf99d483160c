"""The estimator's methods that present a fitted tree as text, tables, plots or a report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vartree.api.labeled_data import encode_training_data, make_labeled_data
from vartree.api.prediction import explain_rows
from vartree.api.steps import compute_node_steps
from vartree.atomic import StrPath
from vartree.data.frame_adapters import collect_lazy_frame
from vartree.estimator.fitted_model_mixin import FittedModelMixin, make_aligned_data
from vartree.render.plots import plotting
from vartree.render.steps import Steps
from vartree.render.text.explanation_result import Explanation
from vartree.render.text.leaf_rules import build_leaf_table, format_rules
from vartree.render.text.result_table import ResultTable
from vartree.render.text.tree_text import format_tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class DisplayMixin(FittedModelMixin):
    def to_text(self) -> str:
        """Return the whole tree as indented text, one line per node, with its error and notes.

        With linear leaves it also has the base and a table for each effect.

        Returns
        -------
        str
            For printing. Its wording may change; programs should use `leaf_table` or the exports.
        """
        return format_tree(self._model)

    def rules(self) -> list[str]:
        """Return one rule for each leaf.

        Returns
        -------
        list of str
            In the order of `to_text`. The list prints one rule per line.
        """
        return format_rules(self._model)

    def leaf_table(self) -> ResultTable:
        """Return each leaf's rule, row count, fraction of the rows, mean and SD.

        Returns
        -------
        list of dict
            It prints and displays as a table, and `pandas.DataFrame` accepts it.
        """
        return build_leaf_table(self._model)

    def steps(
        self,
        X: Any,
        y: Any,
        node: int | str | list[int] = 0,
        sample_weight: Any = None,
        exposure: Any = None,
        *,
        measure: str | None = None,
        ddof: int = 0,
    ) -> Steps:
        """Return the worked calculation for one split, or for several as an answer key.

        Parameters
        ----------
        X, y : table and array-like
            The training rows and their targets, as they were given to `fit`.
        node : int, list of int or "all"
            As numbered in `to_text`. The default is the root.
        sample_weight, exposure : array-like, optional
            As they were given to `fit`.
        measure : "variance", "sd" or "sse", optional
            The impurity measure, instead of the tree's criterion. "sse" is the sum of squares.
        ddof : 0 or 1
            1 divides by n − 1. The result states if these options would select another split.

        Returns
        -------
        Steps
            It prints, and displays in a notebook. It has `plot`, `to_text`, `to_markdown`,
            `to_latex`, `to_html` and `to_json`.
        """
        data = make_labeled_data(X, y, sample_weight, exposure)
        training_data = encode_training_data(self._model, data)
        return compute_node_steps(self._model, training_data, node, measure, ddof)

    def explain(self, X: Any, method: str = "path") -> Explanation:
        """Return each row's rule, and each column's contribution to its prediction.

        Parameters
        ----------
        X : table
            Rows with the columns that the tree uses. They match by name if both tables have names.
        method : "path" or "shapley"
            Attribute to each column the changes in the prediction at its splits on the row's
            decision path, or its exact Shapley value. With linear leaves, "path" gives its effect.

        Returns
        -------
        Explanation
            It has `baseline`, and for each row `leaf`, `rule`, `prediction` and `contributions`.
            With linear leaves, `effects` has the amounts or factors, which give `unclipped`.
            Index it for one row.
        """
        return explain_rows(self._model, self._encode_rows(X), self.n_jobs, method)

    def plot(
        self,
        path: StrPath | None = None,
        *,
        title: str | None = None,
        ax: Axes | None = None,
        max_leaves: int = plotting.DEFAULT_MAX_LEAVES,
    ) -> Figure:
        """Draw the tree. This needs the `plot` extra.

        A linear model without a split is drawn as by `plot_effects`.

        Parameters
        ----------
        path : str or Path, optional
            A .svg, .png or .pdf file for the figure. Without one, a notebook displays it.
        title : str, optional
            Replaces the default title.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, instead of a new figure.
        max_leaves : int
            From 2 to 500. A larger tree is drawn with its least useful splits collapsed.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plotting.plot_tree(self._model, path, title=title, ax=ax, max_leaves=max_leaves)

    def plot_effects(
        self, path: StrPath | None = None, *, title: str | None = None, ax: Axes | None = None
    ) -> Figure:
        """Draw each column's effect in a tree with linear leaves. This needs the `plot` extra.

        Parameters
        ----------
        path : str or Path, optional
            A .svg, .png or .pdf file for the figure. Without one, a notebook displays it.
        title : str, optional
            Replaces the default title.
        ax : matplotlib.axes.Axes, optional
            The axes whose area all the panels are scaled to fit, instead of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plotting.plot_effects(self._model, path, title, ax)

    def plot_fit(
        self,
        X: Any,
        y: Any,
        path: StrPath | None = None,
        *,
        title: str | None = None,
        ax: Axes | None = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Figure:
        """Draw the predictions together with the data. This needs the `plot` extra.

        For one column it is the step function over the points, and for two the partition of the
        plane. If the tree uses more, it is actual against predicted.

        Parameters
        ----------
        X, y : table and array-like
            Rows and their targets: training rows or new ones.
        path : str or Path, optional
            A .svg, .png or .pdf file for the figure. Without one, a notebook displays it.
        title : str, optional
            Replaces the default title.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, instead of a new figure.
        sample_weight : array-like, optional
            The weight of each row.
        exposure : array-like, optional
            Required if the tree was fitted with one.

        Returns
        -------
        matplotlib.figure.Figure
        """
        data = make_aligned_data(X, y, sample_weight, exposure)
        data = data._replace(X=collect_lazy_frame(X))  # it is read more than once
        return plotting.plot_fit(self._model, data, path, title, ax)

    def plot_pruning(
        self, path: StrPath | None = None, *, title: str | None = None, ax: Axes | None = None
    ) -> Figure:
        """Draw training and cross-validated error against size. This needs the `plot` extra.

        Parameters
        ----------
        path : str or Path, optional
            A .svg, .png or .pdf file for the figure. Without one, a notebook displays it.
        title : str, optional
            Replaces the default title.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, instead of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plotting.plot_pruning(self._model, path, title, ax)

    def report(
        self,
        path: StrPath,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> None:
        """Write an HTML report that works offline.

        Parameters
        ----------
        path : str or Path
            The file is replaced atomically.
        X, y : table and array-like, optional
            The training rows and targets. They add histograms and each split's alternatives, and
            are not included in the report.
        sample_weight, exposure : array-like, optional
            As they were given to `fit`.
        """
        from vartree.render.report import write_report

        data = make_labeled_data(X, y, sample_weight, exposure)
        write_report(self._model, path, *data, n_jobs=self.n_jobs)
