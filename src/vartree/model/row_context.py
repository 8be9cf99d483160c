"""The facts about new rows, besides their features, that determine their prediction intervals."""

from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import BoolArray, FloatArray, IntArray
from vartree.data.frame_adapters import FrameAdapter, adapt_frame
from vartree.data.group_keys import KEY_HASH_DTYPE, hash_group_keys
from vartree.data.prediction_encoding import encode_features
from vartree.model.dataset_matching import infer_categories
from vartree.model.model import Model
from vartree.model.scenarios import FutureScenario, GroupScenario


class RowContext(NamedTuple):
    """Each array has shape (row_count,), and is None if it does not apply to the model."""

    horizons: FloatArray | None = None
    """How far each row is past the last time in training, or 0."""
    is_new_group: BoolArray | None = None
    exposure: FloatArray | None = None
    """None stands for the mean exposure in training."""

    def take_rows(self, rows: IntArray) -> RowContext:
        horizons, is_new_group, exposure = self
        return RowContext(
            None if horizons is None else horizons[rows],
            None if is_new_group is None else is_new_group[rows],
            None if exposure is None else exposure[rows],
        )


def list_context_indices(model: Model) -> list[int]:
    """Return the indices of the input columns that `read_row_context` reads if they are present."""
    indices = set()
    if validation := model.validation:
        if validation.future and validation.future.time_index is not None:
            indices.add(validation.future.time_index)
        if validation.new_group:
            indices.update(validation.new_group.key_indices)
    return sorted(indices)


def read_row_context(model: Model, X: Any, exposure: FloatArray | None = None) -> RowContext:
    """Read the times and groups of `X`. Without their columns, a row has the harder case."""
    validation = model.validation
    if validation is None:
        return RowContext(exposure=exposure)
    horizons = is_new_group = None
    if validation.future and validation.future.calibrations:
        horizons = _read_horizons(model, validation.future, X)
    if validation.new_group:
        is_new_group = _find_new_groups(model, validation.new_group, X)
    return RowContext(horizons, is_new_group, exposure)


def get_default_horizon(future: FutureScenario) -> float:
    """Return the horizon of a row whose time is unknown. It must be positive."""
    return future.max_horizon / 2 or 1.0


def _has_columns(model: Model, frame: FrameAdapter, indices: tuple[int, ...]) -> bool:
    names = frame.names
    if not model.has_column_names or names is None:
        return True
    return all(model.columns[index].name in names for index in indices)


def _read_horizons(model: Model, future: FutureScenario, X: Any) -> FloatArray:
    frame, index = adapt_frame(X), future.time_index
    if index is None or not _has_columns(model, frame, (index,)):
        return np.full(frame.shape[0], get_default_horizon(future))
    times = encode_features(X, model.features, model.has_column_names, [index]).values[index]
    horizons: FloatArray = np.maximum(times.astype(np.float64), future.last_time) - future.last_time
    # The tree has a rule of its own for a missing value in a column that it uses.
    is_used = index in model.required_indices
    horizons[np.isnan(horizons)] = 0.0 if is_used else get_default_horizon(future)
    return horizons


def _find_new_groups(model: Model, groups: GroupScenario, X: Any) -> BoolArray:
    frame = adapt_frame(X)
    if not groups.key_indices or not _has_columns(model, frame, groups.key_indices):
        return np.ones(frame.shape[0], np.bool_)
    key_columns = []
    for index in groups.key_indices:
        column = model.columns[index]
        if column.kind == "category" and not column.ordered:  # a model file omits most categories
            key_columns.append(infer_categories(model, frame, index))
        else:
            table = encode_features(X, model.features, model.has_column_names, [index])
            key_columns.append((column, table.values[index]))
    training_hashes = np.frombuffer(groups.key_hashes, KEY_HASH_DTYPE)
    return np.isin(hash_group_keys(key_columns), training_hashes, invert=True)
