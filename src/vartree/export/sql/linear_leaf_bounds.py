"""An interval's bound in SQL for linear leaves."""

from collections.abc import Callable

import numpy as np

from vartree.export.bound_arithmetic import RowVariables
from vartree.export.sql.bound_writer import BINDING_NESTING, BoundWriter
from vartree.export.sql.case_writer import MAX_NESTING, write_case, write_prediction
from vartree.inspection.unseen_effects import is_missing_unseen


def write_linear_bound(writer: BoundWriter, side: int) -> str:
    model, predictor = writer.model, writer.predictor
    values = {"prediction": write_prediction(model, writer.conditions, BINDING_NESTING)}
    if writer.needs_leaf_scale:
        values["leaf_scale"] = write_case(
            model,
            writer.conditions,
            lambda leaf: [writer.dialect.format_number(float(predictor.leaf_scales[leaf]))],
            MAX_NESTING - BINDING_NESTING,
        )
    if writer.future:
        values["horizon_factor"] = writer.write_horizon_factor()
    if unseen_variance := _write_unseen_variance(writer):
        values["unseen_variance"] = unseen_variance

    def write_bound(references: dict[str, str]) -> str:
        return writer.write_row_bound(side, RowVariables(**references))

    return writer.clip_to_sign(side, _bind_variables(writer, values, write_bound))


def _bind_variables(
    writer: BoundWriter, values: dict[str, str], write_body: Callable[[dict[str, str]], str]
) -> str:
    """Call `write_body` with a reference to each of `values`, by name."""
    if not values:
        return write_body({})
    (name, value), *other_values = values.items()
    return writer.bind_variable(
        name,
        value,
        lambda reference: _bind_variables(
            writer, dict(other_values), lambda others: write_body({name: reference} | others)
        ),
    )


def _write_unseen_variance(writer: BoundWriter) -> str:
    """Return the sum of the variances of the row's unseen values; empty if it can have none."""
    model, predictor = writer.model, writer.predictor
    if not predictor.validation.widens_for_unseen_values:
        return ""
    operands = []
    for index in np.flatnonzero(predictor.unseen_variances).tolist():
        feature = model.features[index]
        lists_categories = feature.is_categorical and not feature.unlisted_checksums
        known_categories = feature.categories if lists_categories else None
        includes_missing = is_missing_unseen(model, index)
        if predicate := writer.write_unseen_test(feature, known_categories, includes_missing):
            variance = writer.dialect.format_number(float(predictor.unseen_variances[index]))
            operands.append(f"CASE WHEN {predicate} THEN {variance} ELSE 0 END")
    return "\n  + ".join(operands)
