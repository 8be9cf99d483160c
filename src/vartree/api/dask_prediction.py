"""The functions of `prediction`, applied to each partition of a Dask collection."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from vartree.api.labeled_data import LabeledData
from vartree.api.prediction import encode_rows, predict_intervals, predict_values
from vartree.data.arrays import Array, FloatArray
from vartree.data.dataset import FeatureTable
from vartree.errors import InputError
from vartree.model.model import Model

RowPredictor = Callable[[Model, FeatureTable, int], Array]
"""Takes a model, encoded rows and `n_jobs`, and returns a result for each row."""


def is_dask_collection(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def predict_lazily(predict: RowPredictor, model: Model, X: Any, name: str, dtype: type) -> Any:
    """Return a lazy array of shape (row_count,), or for a Dask frame a series called `name`."""
    from vartree.tree.distributed.dask_collections import map_rows

    return map_rows(partial(_predict_partition, predict, model), X, name, dtype)


def predict_intervals_lazily(model: Model, X: Any, coverage: float, exposure: Any) -> Any:
    """Return lazy bounds, shape (row_count, 2). `exposure` may be a number or a column name."""
    from vartree.tree.distributed.dask_collections import map_rows

    if not isinstance(exposure, str | Real | None):
        raise InputError(
            "With a Dask collection, exposure must be one number or the name of a column of X."
        )
    predict = partial(_predict_partition_intervals, model, coverage, exposure)
    return map_rows(predict, X, "interval", float, width=2)


def _predict_partition_intervals(model: Model, coverage: float, exposure: Any, X: Any) -> Array:
    from vartree.tree.distributed.cluster import warn_client

    if isinstance(exposure, str):
        exposure = X[exposure]
    return predict_intervals(model, X, 1, warn_client, coverage, exposure)


def gather_targets_and_predictions(
    model: Model, data: LabeledData
) -> tuple[FloatArray, FloatArray, FloatArray | None]:
    """Return the targets, predictions and weights, aligned and each of shape (row_count,)."""
    from vartree.tree.distributed.dask_collections import gather_predictions

    return gather_predictions(partial(_predict_partition, predict_values, model), *data)


def _predict_partition(predict: RowPredictor, model: Model, X: Any) -> Array:
    """Run on a worker, in one thread, since Dask already runs partitions in parallel."""
    from vartree.tree.distributed.cluster import warn_client

    n_jobs = 1
    return predict(model, encode_rows(model, X, n_jobs, warn_client), n_jobs)
