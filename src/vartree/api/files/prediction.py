"""Appending predictions, intervals and explanations to the rows of a file, batch by batch."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from vartree.api.callbacks import NoticeCallback, RowCountCallback
from vartree.api.files.column_request import resolve_column
from vartree.api.files.context_columns import select_context_indices
from vartree.api.files.row_locations import locate_batch_row, translate_error_rows
from vartree.api.prediction import (
    check_explainable,
    encode_batch,
    explain_rows,
    predict_in_leaves,
)
from vartree.data.arrays import Array, IntArray
from vartree.data.dataset import FeatureTable
from vartree.data.parsing.name_matching import match_name
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.schema import DecimalMark
from vartree.data.target_vectors import read_exposure
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError
from vartree.inspection.leaf_intervals import CachingIntervalPredictor
from vartree.io.input_source import is_parquet
from vartree.io.parquet_directories import list_data_files
from vartree.io.streaming import OptionalColumns, StreamedBatch, stream_batches
from vartree.model.model import Model
from vartree.model.prediction import gather_leaf_values
from vartree.model.row_context import RowContext, read_row_context
from vartree.render.text.leaf_rules import format_rule_conditions, format_rule_footnote

PREDICTION_COLUMN = "prediction"
RULE_COLUMN = "rule"


class FilePredictor:
    """Predicts for one file. A value that depends only on the leaf is computed once per leaf."""

    def __init__(
        self,
        model: Model,
        *,
        coverage: float | None,
        exposure: str | None,
        explanation_method: str | None,
        n_jobs: int | None,
        notify: NoticeCallback,
    ) -> None:
        """Validate `coverage` and `explanation_method`, each of which adds columns unless None.

        `exposure` is the column for the intervals, if it has another name than in training.
        """
        if exposure is not None and coverage is None:
            raise InputError("--exposure affects only intervals. Add --interval, or omit it.")
        if exposure is not None and model.exposure is None:
            raise InputError("The tree was fitted without an exposure. Omit --exposure.")
        if explanation_method is not None:
            check_explainable(model, explanation_method)
        self._interval_predictor = None
        if coverage is not None:
            self._interval_predictor = CachingIntervalPredictor(model, coverage)
        self._model = model
        self._explanation_method = explanation_method
        self._n_jobs = n_jobs
        self._notify = notify
        self._requested_exposure = exposure
        self._exposure_name: str | None = None
        """The file's exposure column, if the intervals use one."""
        self._is_constant_per_leaf = not model.tree.is_linear and explanation_method != "shapley"
        """Whether the leaf determines all new columns except the bounds."""
        self._used_columns = model.tree.used_columns
        self._unseen_values = UnseenValues(model.missing_fractions, n_jobs)
        self._rule_by_leaf: dict[int, str] = {}
        self._output_names: list[str] = []

    def predict_file(
        self, file: Path, options: ReadOptions, output_format: str, count_rows: RowCountCallback
    ) -> tuple[Iterator[pa.Table], DecimalMark]:
        """Return the batches of `file` with the new columns, in types that suit `output_format`,
        and the decimal mark of `file`."""
        batches = stream_batches(
            file, options, self._model, notify=self._notify, select_optional=self._select_optional
        )
        if output_format == "xlsx" and not all(map(is_parquet, list_data_files(file))):
            from vartree.io.workbook_columns import convert_text_columns

            batches = convert_text_columns(batches, self._model)
        use_dictionaries = output_format == "csv"  # each distinct value is then formatted once
        first_batch = next(batches)
        tables = self._predict_batches(chain([first_batch], batches), use_dictionaries, count_rows)
        return tables, first_batch.resolve_decimal_mark()

    def _predict_batches(
        self, batches: Iterable[StreamedBatch], use_dictionaries: bool, count_rows: RowCountCallback
    ) -> Iterator[pa.Table]:
        row_count = 0
        for batch in batches:
            with translate_error_rows(partial(locate_batch_row, row_count)):
                table = self._predict_batch(batch, use_dictionaries)
            yield table
            row_count += len(table)
            count_rows(len(table))

    def list_final_notices(self) -> list[str]:
        """Return the messages about unseen values, and the footnote for the rules, so far."""
        notices = self._unseen_values.format_messages()
        if footnote := format_rule_footnote(self._rule_by_leaf.values()):
            notices.append(footnote)
        return notices

    def _select_optional(self, names: list[str]) -> OptionalColumns:
        """Return those of a file's columns that only the intervals need."""
        model = self._model
        if self._interval_predictor is None:
            return OptionalColumns()
        indices = select_context_indices(model, names, self._notify)
        if self._requested_exposure is not None:
            self._exposure_name = resolve_column(self._requested_exposure, names, "--exposure")
        elif model.exposure is not None:
            self._exposure_name = match_name(model.exposure, names)
            if self._exposure_name is None:
                self._notify(
                    f"The table lacks the exposure {model.exposure!r}, so the bounds are for the "
                    "mean exposure in training. If it has another name, give --exposure."
                )
        if self._exposure_name is None:
            return OptionalColumns(indices)
        return OptionalColumns(indices, {self._exposure_name: model.exposure_format})

    def _predict_batch(self, batch: StreamedBatch, use_dictionaries: bool) -> pa.Table:
        X = batch.parsed
        if self._exposure_name is not None and not self._model.has_column_names:
            X = X.select([column.name for column in self._model.columns])
        table = encode_batch(self._model, X, self._unseen_values)
        leaves, missing_mask = gather_leaf_values(self._model.tree, table, None, self._n_jobs)
        distinct_leaves, first_rows, leaf_indices = np.unique(
            leaves, return_index=True, return_inverse=True
        )
        if self._is_constant_per_leaf:
            leaf_table = table.take_rows(first_rows, self._used_columns)
            values = self._compute_columns(leaf_table, distinct_leaves, distinct_leaves)
        else:
            values = self._compute_columns(table, leaves, distinct_leaves)
        new_columns = {name: pa.array(column) for name, column in values.items()}
        for name, column in new_columns.items():
            if self._is_constant_per_leaf or name == RULE_COLUMN:
                new_columns[name] = _expand_to_rows(column, leaf_indices, use_dictionaries)

        if predictor := self._interval_predictor:
            predictions = values[PREDICTION_COLUMN]
            if self._is_constant_per_leaf:
                predictions = predictions[leaf_indices]
            context = self._read_context(X, batch.parsed)
            bounds = predictor.compute_cached_bounds(
                table, leaves, missing_mask, predictions, context
            )
            lower, upper = map(pa.array, bounds.T)
            if use_dictionaries and predictor.is_mostly_constant_per_leaf(context):
                lower, upper = lower.dictionary_encode(), upper.dictionary_encode()
            prediction = new_columns.pop(PREDICTION_COLUMN)
            new_columns = {
                PREDICTION_COLUMN: prediction,
                "lower": lower,
                "upper": upper,
                **new_columns,
            }

        cells = batch.cells
        if not self._output_names:
            self._output_names = self._choose_output_names(list(new_columns), cells.column_names)
        for output_name, column in zip(self._output_names, new_columns.values(), strict=True):
            cells = cells.append_column(output_name, column)  # keeps the input's field metadata
        return cells

    def _read_context(self, X: pa.Table, parsed: pa.Table) -> RowContext:
        if not len(X):
            return RowContext()
        exposure = None
        if self._exposure_name is not None:
            exposure = read_exposure(parsed.select([self._exposure_name]), len(X))
        return read_row_context(self._model, X, exposure)

    def _compute_columns(
        self, table: FeatureTable, leaves: IntArray, distinct_leaves: IntArray
    ) -> dict[str, Array]:
        """Return one value for each row of `table`, but one rule for each of `distinct_leaves`."""
        columns: dict[str, Array] = {
            PREDICTION_COLUMN: predict_in_leaves(self._model, table, leaves)
        }
        if self._explanation_method is not None:
            columns[RULE_COLUMN] = self._format_rules(distinct_leaves.tolist())
            explanation = explain_rows(self._model, table, self._n_jobs, self._explanation_method)
            columns["baseline"] = np.full(len(explanation), explanation.baseline)
            names = explanation.columns
            for index in self._model.required_indices:
                columns[f"contribution_{names[index]}"] = explanation.contributions[:, index]
            columns["leaf"] = leaves
            if explanation.effects is not None:
                columns["unclipped"] = explanation.unclipped
                if self._model.net_effects.link == "log":
                    for index in self._model.required_indices:
                        columns[f"factor_{names[index]}"] = explanation.effects[:, index]
        return columns

    def _format_rules(self, leaves: list[int]) -> pa.Array:
        new_leaves = (leaf for leaf in leaves if leaf not in self._rule_by_leaf)
        self._rule_by_leaf |= format_rule_conditions(self._model, new_leaves, shortened=True)
        return pa.array([self._rule_by_leaf[leaf] for leaf in leaves], pa.large_string())

    def _choose_output_names(self, names: list[str], input_names: list[str]) -> list[str]:
        """Prefix each of `names` until it is unique, since an input can be called "rule" too."""
        if PREDICTION_COLUMN in input_names:
            raise InputError(
                f"There is a column {PREDICTION_COLUMN!r} already. Rename or remove it."
            )
        used_names = set(input_names)
        output_names = []
        for name in names:
            output_name = name
            while output_name in used_names:
                output_name = f"{PREDICTION_COLUMN}_{output_name}"
            if output_name != name:
                self._notify(
                    f"There is a column {name!r} already, so the new one is {output_name!r}."
                )
            used_names.add(output_name)
            output_names.append(output_name)
        return output_names


def _expand_to_rows(leaf_values: pa.Array, leaf_indices: IntArray, as_dictionary: bool) -> pa.Array:
    """Return `leaf_values[leaf_indices]`, where `leaf_indices` has shape (row_count,)."""
    if as_dictionary:
        return pa.DictionaryArray.from_arrays(leaf_indices, leaf_values)
    return leaf_values.take(leaf_indices)
