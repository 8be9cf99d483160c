"""Export of a tree as a double-precision ONNX model with one input for each column that it uses."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.export.onnx.date_parts import add_date_part_codes, convert_compact_dates
from vartree.export.onnx.graph_builder import ML_DOMAIN, OnnxGraphBuilder
from vartree.export.onnx.linear_leaves import add_formula_predictions
from vartree.export.onnx.tree_ensemble import FIRST_CATEGORY_CODE, build_ensemble_attributes
from vartree.export.unique_names import make_unique_name
from vartree.model.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto

_NOT_A_TIME = np.iinfo(np.int64).min
_DEFAULT_MISSING_TOKEN = "<missing>"
# A string tensor has no null, so onnxruntime converts None, NaN and pandas.NA to these strings.
_NULL_STRINGS = ("None", "nan", "<NA>")
# The dtype and the description of an input, by column kind.
_INPUT_SPECS = {
    "number": (np.float64, "A number. NaN is a missing value."),
    "boolean": (np.float64, "1 for true, 0 for false. NaN is a missing value."),
    "date": (np.int64, "Microseconds since 1970, UTC. The lowest int64 (NaT) is a missing value."),
    "category": (
        np.object_,
        "A category. The text of the metadata entry 'missing' is a missing value.",
    ),
}


class _InputTensors(NamedTuple):
    """The names of one column's tensors; both have shape (row_count,)."""

    raw: str
    """The values in the input's dtype. Compact dates are already converted to microseconds."""
    encoded: str
    """The values as float64, as `Column` encodes them."""


def to_onnx(model: Model) -> ModelProto:
    """Return a model that takes a vector for each used column and outputs `prediction`."""
    # A single leaf uses no column, but the graph needs one input to determine the row count.
    columns = [model.columns[index] for index in model.required_indices or [0]]
    categories = {category for column in columns for category in column.categories}
    missing_token = make_unique_name(_DEFAULT_MISSING_TOKEN, categories)
    graph = OnnxGraphBuilder({column.name for column in columns})
    try:
        inputs = {column.name: _add_input(graph, column, missing_token) for column in columns}
        feature_matrix = _add_feature_matrix(graph, model, inputs)
    except UnicodeEncodeError as error:
        raise InputError(
            f"ONNX holds text as UTF-8, which cannot encode {error.object!r}. "
            "Correct that name or category and fit again."
        ) from None
    leaf_indices = _add_leaf_indices(graph, model, feature_matrix)
    if model.tree.is_linear:
        predictions = add_formula_predictions(graph, model, feature_matrix, leaf_indices)
    else:
        leaf_values = model.tree.value[model.tree.leaves]
        predictions = graph.add_lookup(leaf_values, np.float64, leaf_indices)
    return graph.build_model(predictions, {"missing": missing_token})


def _add_input(graph: OnnxGraphBuilder, column: Column, missing_token: str) -> _InputTensors:
    dtype, description = _INPUT_SPECS[column.kind]
    if column.time_kind or column.parse_format.unit:
        description = (
            f"A number of {column.parse_format.unit or 'seconds'}. NaN is a missing value."
        )
    if column.parse_format.is_compact:
        description = f"A date such as 20241231, or else: {description}"
    raw = graph.add_input(column.name, dtype, description)
    if column.parse_format.is_compact:
        raw = convert_compact_dates(graph, raw)
    return _InputTensors(raw, _encode_input(graph, column, raw, missing_token))


def _encode_input(graph: OnnxGraphBuilder, column: Column, values: str, missing_token: str) -> str:
    """Convert `values` to float64, with NaN for a missing value."""
    if column.kind == "date":
        is_missing = graph.add_node("Equal", values, graph.add_constant(_NOT_A_TIME, np.int64))
        nan = graph.add_constant(math.nan, np.float64)
        values = graph.add_node("Where", is_missing, nan, graph.add_cast(values, np.float64))
    elif column.kind == "category":
        codes = _build_category_codes(column, missing_token)
        values = graph.add_node(
            "LabelEncoder",
            values,
            domain=ML_DOMAIN,
            keys_strings=list(codes),
            values_tensor=np.array(list(codes.values()), np.float64),
            default_tensor=np.array([len(column.categories)], np.float64),
        )
    for sentinel in _get_missing_sentinels(column):
        is_missing = graph.add_node("Equal", values, graph.add_constant(sentinel, np.float64))
        nan = graph.add_constant(math.nan, np.float64)
        values = graph.add_node("Where", is_missing, nan, values)
    return values


def _get_missing_sentinels(column: Column) -> tuple[float, ...]:
    """Return the user's missing-value codes that a numeric input can contain."""
    if column.kind == "boolean":
        return structs.replace(column, kind="number").missing_sentinels
    return column.missing_sentinels


def _build_category_codes(column: Column, missing_token: str) -> dict[str, float]:
    """Map each accepted string to its category code, or to NaN if it denotes a missing value."""
    codes = dict.fromkeys((missing_token, *_NULL_STRINGS, *column.missing_tokens), math.nan)
    for code, category in enumerate(column.categories):
        codes[category] = code
        if column.has_numeric_categories and _is_exact_integer(category):
            # An integer column with missing values is stored as floats, so 3 arrives as "3.0".
            codes[repr(float(category))] = code
    if column.has_numeric_categories and "0" in codes:
        codes["-0.0"] = codes["0"]
    return codes


def _is_exact_integer(text: str) -> bool:
    """Whether `text` is an integer that float64 represents exactly."""
    return text.lstrip("-").isdigit() and float(text) == int(text)


def _add_feature_matrix(
    graph: OnnxGraphBuilder, model: Model, inputs: dict[str, _InputTensors]
) -> str:
    """Add the values of `tree.used_columns`; shape (row_count, used_column_count)."""
    matrix_columns = []
    for index in model.tree.used_columns or [0]:
        feature = model.features[index]
        source = model.get_source_column(feature)
        values = _add_feature(graph, feature, source, inputs[source.name])
        matrix_columns.append(graph.add_column_axis(values))
    return graph.add_node("Concat", *matrix_columns, axis=1)


def _add_feature(
    graph: OnnxGraphBuilder, feature: Column, source: Column, tensors: _InputTensors
) -> str:
    """Derive `feature` from the `tensors` of its `source` column; shape (row_count,)."""
    values = tensors.encoded
    if feature.date_part:
        codes = graph.add_cast(add_date_part_codes(graph, feature, source, tensors.raw), np.float64)
        values = graph.add_node("Where", graph.add_node("IsNaN", values), values, codes)
    if feature.is_categorical:
        values = graph.add_node("Add", values, graph.add_constant(FIRST_CATEGORY_CODE, np.float64))
    return values


def _add_leaf_indices(graph: OnnxGraphBuilder, model: Model, feature_matrix: str) -> str:
    """Add each row's index into `tree.leaves`; shape (row_count,)."""
    attributes = build_ensemble_attributes(model)
    scores = graph.add_node("TreeEnsemble", feature_matrix, domain=ML_DOMAIN, **attributes)
    indices = graph.add_cast(scores, np.int64)
    return graph.add_node("Squeeze", indices, graph.add_constant([1], np.int64))
