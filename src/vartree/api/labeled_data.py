"""Rows with targets as the caller provides them, and their encoding for a fitted model."""

from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.column_encoding import fit_encode_column
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset
from vartree.data.frame_adapters import adapt_frame
from vartree.data.group_keys import hash_group_keys
from vartree.data.target_vectors import attach_exposure
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError
from vartree.model.dataset_matching import (
    TrainingData,
    encode_dataset_for_model,
    match_training_data,
)
from vartree.model.model import Model
from vartree.objectives import get_objective


class LabeledData(NamedTuple):
    """A table and its vectors, in any supported container and not yet validated."""

    X: Any
    y: Any
    """A `RateTarget` if there is an exposure."""
    sample_weight: Any


def make_labeled_data(X: Any, y: Any, sample_weight: Any, exposure: Any) -> LabeledData:
    return LabeledData(X, attach_exposure(y, exposure), sample_weight)


def encode_labeled_data(model: Model, data: LabeledData, unseen_values: UnseenValues) -> Dataset:
    """Encode the features that the tree uses, and validate the targets for its criterion."""
    check_targets = get_objective(model.settings).check_targets
    return encode_dataset_for_model(model, *data, check_targets, unseen_values)


def encode_training_data(model: Model, data: LabeledData) -> TrainingData:
    """Assign the rows to nodes. Raise `InputError` unless they are the model's training rows."""
    return match_training_data(model, *data)


def get_group_name(model: Model) -> str | None:
    """Return the name of the model's group column, unless it has none or matches by position."""
    scenario = model.validation.new_group if model.validation else None
    if scenario is None or (scenario.key_indices and not model.has_column_names):
        return None
    return scenario.column


def read_group_ids(model: Model, X: Any, groups: Any, first_row: int = 0) -> IntArray | None:
    """Return an ID for the group of each row of `X`, shape (row_count,), or None without groups.

    `groups` defaults to the model's group column in `X`. IDs agree among batches. A row with a
    missing value is a group of its own, so `first_row` is the row count of the earlier batches.
    """
    if groups is None and (groups := _find_group_column(model, X)) is None:
        return None
    column, codes = fit_encode_column("groups", read_column_values(groups), categorical=True)
    row_count = adapt_frame(X).shape[0]
    if len(codes) != row_count:
        raise InputError(f"groups must have {row_count:,} values, not {len(codes):,}.")
    group_ids = hash_group_keys([(column, codes)]).astype(np.int64)
    missing_rows = np.flatnonzero(np.isnan(codes))
    group_ids[missing_rows] = -1 - first_row - missing_rows
    return group_ids


def _find_group_column(model: Model, X: Any) -> Any:
    scenario = model.validation.new_group if model.validation else None
    if scenario is None:
        return None
    frame = adapt_frame(X)
    if frame.names and (name := get_group_name(model)):
        return frame.get_column(frame.names.index(name)) if name in frame.names else None
    return frame.get_column(scenario.key_indices[0]) if scenario.key_indices else None
