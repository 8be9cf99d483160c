"""The estimator's methods that save a fitted tree, or export it for another program."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vartree.api import export
from vartree.atomic import StrPath, write_atomically
from vartree.errors import emit_data_warning
from vartree.estimator.fitted_model_mixin import FittedModelMixin
from vartree.model.persistence import save_model

if TYPE_CHECKING:
    from onnx import ModelProto


class ExportMixin(FittedModelMixin):
    def save(self, path: StrPath) -> None:
        """Write the tree as a JSON file that `vartree.load` and the command line read.

        Parameters
        ----------
        path : str or Path
            The file is replaced atomically.
        """
        save_model(self._model, path)

    def to_sql(self, dialect: str, output: str = "prediction", coverage: float = 0.9) -> str:
        """Return the tree as one SQL expression.

        Parameters
        ----------
        dialect : str
            "sqlite", "duckdb", "postgres", "mysql", "bigquery", "snowflake" or "spark".
        output : "prediction", "leaf", "lower" or "upper"
            Whether the expression evaluates to the prediction, the leaf's node number, or a bound
            of `predict_interval`. In a bound, every group is new, and the exposure is the mean
            exposure in training.
        coverage : float
            For "lower" and "upper", the coverage of the interval.

        Returns
        -------
        str
            An expression for a SELECT list, with the column names of the training table.
        """
        return export.export_sql(self._model, dialect, output, coverage)

    def to_excel(self, path: StrPath, X: Any = None) -> None:
        """Write a workbook with the leaves, a rate card for linear leaves, and a calculator.

        Parameters
        ----------
        path : str or Path
            The file is replaced atomically.
        X : table, optional
            The rows of the sheet "Calculator", whose formulas give each row's prediction and 90%
            interval. By default it has one reference row.
        """
        content = export.export_workbook(self._model, X, emit_data_warning)
        with write_atomically(path) as stream:
            stream.write(content)

    def to_python(self) -> str:
        """Return the tree as Python that needs only the standard library.

        Returns
        -------
        str
            The source of a module that defines `predict(row: dict) -> float`.
        """
        return export.export_python(self._model)

    def to_onnx(self) -> ModelProto:
        """Return the tree as an ONNX graph. This needs the `onnx` extra.

        Returns
        -------
        onnx.ModelProto
            It has an input for each column that the tree uses.
        """
        return export.export_onnx(self._model)

    def to_dot(self) -> str:
        """Return the tree in Graphviz's DOT language.

        Returns
        -------
        str
            A digraph with every node, and every condition in full.
        """
        return export.export_dot(self._model)
