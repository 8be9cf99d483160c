"""A model in the formats of other programs.

Each function imports its exporter when it is called, because their dependencies load slowly.
"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vartree.api.callbacks import NoticeCallback
from vartree.model.model import Model

if TYPE_CHECKING:
    import pyarrow as pa
    from onnx import ModelProto

    from vartree.data.parsing.read_options import ReadOptions


def export_sql(model: Model, dialect: str, output: str, coverage: float) -> str:
    """Return an expression for the `output`: "prediction", "leaf", "lower" or "upper"."""
    from vartree.export.sql.case_expression import to_sql

    return to_sql(model, dialect, output, coverage)


def export_python(model: Model) -> str:
    from vartree.export.python import to_python

    return to_python(model)


def export_onnx(model: Model) -> ModelProto:
    from vartree.export.onnx.converter import to_onnx

    return to_onnx(model)


def export_dot(model: Model) -> str:
    from vartree.export.dot import to_dot

    return to_dot(model)


def export_workbook(model: Model, X: Any, notify: NoticeCallback) -> bytes:
    """Return an xlsx file whose Calculator has the rows of `X`, or with None a reference row."""
    from vartree.data.frame_adapters import collect_lazy_frame
    from vartree.export.excel.workbook import to_excel

    return to_excel(model, collect_lazy_frame(X), notify)


def export_workbook_for_file(
    model: Model, file: Path, options: ReadOptions, notify: NoticeCallback
) -> bytes:
    """Return an xlsx file whose Calculator has the rows of `file`."""
    import pyarrow as pa

    from vartree.api.files.context_columns import select_context_indices
    from vartree.api.files.row_locations import locate_batch_row, translate_error_rows
    from vartree.io.streaming import OptionalColumns, stream_batches

    def select_optional(names: list[str]) -> OptionalColumns:
        return OptionalColumns(select_context_indices(model, names, notify))

    batches = stream_batches(file, options, model, notify=notify, select_optional=select_optional)
    rows = pa.concat_tables((batch.parsed for batch in batches), promote_options="permissive")
    with translate_error_rows(partial(locate_batch_row, 0)):
        return export_workbook(model, rows, notify)


def export_segments(model: Model) -> pa.Table:
    """Return a table with one row for each leaf."""
    from vartree.export.segments import build_segment_table

    return build_segment_table(model)


def export_sql_file(model: Model, dialect: str, output: str, coverage: float | None) -> bytes:
    """Return the expression for `output`, or with a `coverage` the prediction and its bounds."""
    from vartree.export.sql.case_expression import to_select_list, to_sql

    if coverage is None:
        return _encode_text_file(to_sql(model, dialect, output))
    return _encode_text_file(to_select_list(model, dialect, coverage))


def export_file_content(model: Model, output_format: str) -> bytes:
    """Return the content of a python, dot, html, onnx, svg, png or pdf file."""
    match output_format:
        case "python":
            return _encode_text_file(export_python(model))
        case "dot":
            return _encode_text_file(export_dot(model))
        case "html":
            from vartree.render.report import render_report

            return _encode_text_file(render_report(model))
        case "onnx":
            return bytes(export_onnx(model).SerializeToString())
        case _:
            from vartree.render.plots.plotting import render_tree_image

            return render_tree_image(model, output_format)


def _encode_text_file(text: str) -> bytes:
    """Return `text` as UTF-8 that ends with a line break."""
    return text.removesuffix("\n").encode() + b"\n"
