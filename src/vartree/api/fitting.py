"""Fitting a model, in memory or on Dask."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

from msgspec import structs

from vartree.api.labeled_data import LabeledData
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset
from vartree.data.encoding import prepare_dataset
from vartree.data.parsing.text_columns import infer_datetime
from vartree.data.schema import Column
from vartree.data.target_vectors import GroupColumn
from vartree.data.time_columns import TimeColumn
from vartree.errors import format_row_number
from vartree.model.model import Model
from vartree.model.settings import CRITERIA, Settings
from vartree.objectives import get_objective
from vartree.training.parameters import FitParameters, get_fit_parameters
from vartree.training.pipeline import fit_model
from vartree.workers import ProgressCallback

if TYPE_CHECKING:
    from vartree.tree.distributed.partitioned_dataset import PartitionSource

PARAMETER_NAMES = tuple(field.name for field in fields(FitParameters))


def make_parameters(values: Mapping[str, Any]) -> FitParameters:
    """Validate `values`, whose keys are among `PARAMETER_NAMES`."""
    return FitParameters(**values)


def rejects_negative_targets(criterion: Any, link: Any) -> bool:
    """Return whether the fit predicts only positive values. The arguments can be invalid."""
    if link == "log":
        return True
    is_known = isinstance(criterion, str) and criterion in CRITERIA
    return is_known and get_objective(Settings(str(criterion))).links == ("log",)


def recover_parameters(model: Model) -> dict[str, Any]:
    """Return the parameter values, with `categorical_features`, that would fit `model` again."""
    declared_names = [column.name for column in model.columns if _needs_declaration(column)]
    return {"categorical_features": declared_names or "auto", **asdict(get_fit_parameters(model))}


def _needs_declaration(column: Column) -> bool:
    """Return whether the column's categories would be read as numbers, dates or times."""
    if column.kind != "category" or column.ordered:
        return False
    if column.has_numeric_categories:
        return True
    values = read_column_values(column.categories)
    return infer_datetime(values, is_partition=True) is not values


def prepare_training_dataset(
    data: LabeledData, parameters: FitParameters, categorical_features: Any = "auto"
) -> Dataset:
    """Validate and encode `data`, inferring the kind of each column."""
    return prepare_dataset(
        *data, categorical_features, options=parameters.feature_options, n_jobs=parameters.n_jobs
    )


def fit_dataset(
    dataset: Dataset,
    parameters: FitParameters,
    *,
    groups: GroupColumn | None = None,
    time: TimeColumn | None = None,
    progress: ProgressCallback | None = None,
    locate_row: Callable[[int], str] = format_row_number,
) -> Model:
    """Fit in memory.

    `groups` or `time` select grouped or time-ordered folds.
    `locate_row` converts a row index to the text that diagnostics show.
    """
    return fit_model(dataset, parameters, progress, groups, time, locate_row)


# The functions below import the Dask backend on first use.


def check_dask_parameters(
    parameters: FitParameters, unsupported_options: Mapping[str, Any]
) -> None:
    """Raise `InputError` if a parameter needs a fit in memory, or if an option is not None."""
    from vartree.training.dask_pipeline import check_dask_support

    check_dask_support(parameters, **unsupported_options)


def fit_dask_collection(
    data: LabeledData, parameters: FitParameters, categorical_features: Any, groups: Any
) -> Model:
    """Fit on a Dask frame or array, whose vectors must be Dask collections too."""
    from vartree.tree.distributed.dask_collections import make_partition_sources

    sources = make_partition_sources(*data, groups)
    model = fit_partition_sources(sources, parameters, categorical_features)
    is_series = hasattr(groups, "index")  # the name of a Dask array is its task key
    return attach_group_name(model, groups.name if is_series else None)


def attach_group_name(model: Model, name: Any) -> Model:
    """Name the groups of a Dask fit, whose partitions hold only their IDs."""
    validation = model.validation
    if not isinstance(name, str) or validation is None or validation.new_group is None:
        return model
    new_group = structs.replace(validation.new_group, column=validation.new_group.column or name)
    return replace(model, validation=structs.replace(validation, new_group=new_group))


def fit_partition_sources(
    sources: list[PartitionSource],
    parameters: FitParameters,
    categorical_features: Any = "auto",
    *,
    progress: ProgressCallback | None = None,
    on_metadata: Callable[[list[Any]], None] | None = None,
    keep_index_columns: bool = False,
) -> Model:
    """Fit on the current Dask scheduler.

    `on_metadata` receives the `metadata` of all sources once they are read. With
    `keep_index_columns`, columns that look like a row index remain candidates for splits.
    """
    from vartree.training.dask_pipeline import fit_partitions

    return fit_partitions(
        sources, parameters, categorical_features, progress, on_metadata, keep_index_columns
    )
