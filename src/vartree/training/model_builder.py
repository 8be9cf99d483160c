"""The last stage of a fit: combining a tree with its diagnostics and column metadata.

In this module, `dataset` is the training table or, on Dask, a subsample of it.
"""

import dataclasses

from msgspec import structs

from vartree.data.arrays import Array
from vartree.data.dataset import Dataset
from vartree.data.feature_ranges import compute_feature_ranges, select_range_rows
from vartree.data.number_styles import infer_number_styles
from vartree.data.parsing.percentages import infer_percent_from_values
from vartree.data.schema import Column, infer_sign
from vartree.model.model import Model
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.training.diagnostics import ExtremeTargets, compute_diagnostics
from vartree.training.scenarios.measurement import SelectionResult


def build_unvalidated_model(
    tree: Tree, dataset: Dataset, settings: Settings, smaller_trees: tuple[Tree, ...] = ()
) -> Model:
    model = Model.from_dataset(tree, dataset, settings, smaller_trees)
    diagnostics, _ = compute_diagnostics(model, dataset)
    return _attach_column_metadata(dataclasses.replace(model, diagnostics=diagnostics), dataset)


def build_validated_model(
    result: SelectionResult, dataset: Dataset, duplicate_count: int, extreme_targets: ExtremeTargets
) -> Model:
    model = Model.from_dataset(result.tree, dataset, result.settings, result.smaller_trees)
    target_sign = infer_sign(extreme_targets.y.min(), extreme_targets.y.max())
    model = dataclasses.replace(model, validation=result.validation, target_sign=target_sign)
    diagnostics, outliers = compute_diagnostics(model, dataset, duplicate_count, extreme_targets)
    model = dataclasses.replace(model, diagnostics=diagnostics, outliers=outliers)
    return _attach_column_metadata(model, dataset)


def _attach_column_metadata(model: Model, dataset: Dataset) -> Model:
    """Record the number styles of all columns, and the ranges and formats of the used ones."""
    used_indices = {
        int(model.source_indices[feature_index])
        for tree in (model.tree, *model.smaller_trees)
        for feature_index in tree.used_columns
    }
    rows = select_range_rows(dataset)
    columns = list(infer_number_styles(model.columns, dataset.table, rows))
    for index in used_indices:
        columns[index] = _record_percent_form(columns[index], dataset.table.values[index])
    feature_ranges = compute_feature_ranges(dataset.table, rows, sorted(used_indices))
    return dataclasses.replace(model, columns=tuple(columns), feature_ranges=feature_ranges)


def _record_percent_form(column: Column, values: Array) -> Column:
    """Mark numbers that are too large to be fractions, so that a later 90% is not read as 0.9."""
    if column.kind != "number" or column.time_kind or column.parse_format.is_percent is not None:
        return column
    is_percent = infer_percent_from_values(values)
    parse_format = structs.replace(column.parse_format, is_percent=is_percent)
    return structs.replace(column, parse_format=parse_format)
