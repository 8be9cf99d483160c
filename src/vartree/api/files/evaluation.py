"""Evaluating a model on a file, which is streamed unless it is small."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from vartree.api.callbacks import NoticeCallback, RowCountCallback
from vartree.api.evaluation import BatchEvaluator
from vartree.api.files.column_request import ColumnRequest
from vartree.api.files.column_roles import ColumnRoles
from vartree.api.files.context_columns import select_context_indices, select_group_column
from vartree.api.files.labeled_input import (
    ModelColumnSelection,
    describe_missing_targets,
    drop_missing_targets,
    get_vector_formats,
    open_grouped_file,
)
from vartree.api.files.row_locations import locate_batch_row, translate_error_rows
from vartree.api.labeled_data import LabeledData
from vartree.data.parsing.category_parsing import parse_categories
from vartree.data.parsing.raw_table import is_text
from vartree.data.parsing.read_options import ReadOptions
from vartree.errors import InputError, prefix_errors_with_path
from vartree.io.file_reader import ParsedTable
from vartree.io.streaming import OptionalColumns, stream_batches
from vartree.io.totals_detection import StreamingTotalsDetector
from vartree.model.model import Model
from vartree.render.text.evaluation_result import Evaluation

# Smaller files are read whole, because only the whole table shows all of its totals rows.
MIN_STREAMING_BYTES = 4_000_000


def evaluate_file(
    model: Model,
    file: Path,
    request: ColumnRequest,
    options: ReadOptions,
    *,
    n_jobs: int | None,
    notify: NoticeCallback,
    count_rows: RowCountCallback,
) -> Evaluation:
    """Evaluate `model` on the rows of `file` that have a target."""
    evaluator = BatchEvaluator(model, n_jobs)

    def select_columns(names: list[str]) -> ModelColumnSelection:
        indices = [*model.required_indices, *select_context_indices(model, names, notify)]
        return select_group_column(model, indices, request.group, names)

    def add_batch(data: LabeledData, groups: pa.ChunkedArray | None) -> None:
        evaluator.add_batch(data, groups)
        count_rows(len(data.X))

    is_small = file.is_file() and file.stat().st_size < MIN_STREAMING_BYTES
    if is_small or options.totals == "drop":
        with open_grouped_file(model, file, request, options, select_columns, notify) as batch:
            add_batch(*batch)
    else:
        with prefix_errors_with_path(file):
            _stream_labeled_batches(
                model, file, request, options, select_columns, notify, add_batch
            )
    return evaluator.build_result()


def _stream_labeled_batches(
    model: Model,
    file: Path,
    request: ColumnRequest,
    options: ReadOptions,
    select_columns: Callable[[list[str]], ModelColumnSelection],
    notify: NoticeCallback,
    process_batch: Callable[[LabeledData, pa.ChunkedArray | None], None],
) -> None:
    """Call `process_batch` on the rows that have a target, and add their location to its errors."""
    target = request.target
    vector_formats = get_vector_formats(model, request)
    totals_detector = StreamingTotalsDetector(target)
    row_count = 0
    missing_count = 0
    group = None

    def select_optional(names: list[str]) -> OptionalColumns:
        nonlocal group
        indices, group = select_columns(names)
        return OptionalColumns(indices, ignored_names=[] if group is None else [group])

    batches = stream_batches(file, options, model, vector_formats, notify, select_optional)
    for cells, parsed, _ in batches:
        features = [name for name in parsed.column_names if name not in vector_formats]
        table = parsed
        if group is not None and group not in parsed.column_names:
            groups = cells[group]
            groups = parse_categories(groups, options.na) if is_text(groups) else groups
            table = parsed.append_column(group, groups)
        locate_row = partial(locate_batch_row, row_count)
        if options.totals is None:
            totals_row = totals_detector.find_totals_row(cells, parsed[target])
            if totals_row is not None:
                raise InputError(
                    f"The table seems to hold totals ({locate_row(totals_row)}). "
                    "Give --totals drop to exclude totals, or --totals keep to use them."
                )
        labeled = drop_missing_targets(ParsedTable(table, {}, locate_row, []), target)
        if len(labeled.table):
            roles = ColumnRoles(target, request.weight, request.exposure, features)
            with translate_error_rows(labeled.locate_row):
                groups = None if group is None else labeled.table[group]
                process_batch(roles.split_table(labeled.table), groups)
        row_count += len(parsed)
        missing_count += len(parsed) - len(labeled.table)
    if missing_count:
        notify(describe_missing_targets(missing_count, row_count, target))
