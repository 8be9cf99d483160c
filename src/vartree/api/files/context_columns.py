"""The columns of a file that a prediction does not need, but its interval or evaluation does."""

from collections.abc import Iterable

from vartree.api.callbacks import NoticeCallback
from vartree.api.files.column_request import resolve_column
from vartree.api.files.labeled_input import ModelColumnSelection
from vartree.api.labeled_data import get_group_name
from vartree.data.parsing.name_matching import format_name_list, match_name
from vartree.io.streaming import match_model_columns
from vartree.model.model import Model
from vartree.model.row_context import list_context_indices


def select_context_indices(model: Model, names: list[str], notify: NoticeCallback) -> list[int]:
    """Return the `list_context_indices` that a file with these column `names` has.

    Send a notice for each scenario that is assumed because the file lacks a column.
    """
    indices = list_context_indices(model)
    if not (indices and model.validation and model.has_column_names):
        return indices
    sources = match_model_columns(model, names, indices)
    # A required column that is absent is an error, which needs no notice.
    absent_indices = set(indices).difference(sources, model.required_indices)
    future, new_group = model.validation.future, model.validation.new_group
    for scenario_indices, assumption in (
        ([future.time_index] if future else [], "is later than the training rows"),
        (new_group.key_indices if new_group else [], "belongs to a new group"),
    ):
        if absent := sorted(absent_indices.intersection(scenario_indices)):
            absent_names = format_name_list([model.columns[index].name for index in absent])
            notify(
                f"The table lacks {absent_names}, so the intervals assume that every row "
                f"{assumption}."
            )
    return list(sources)


def select_group_column(
    model: Model, indices: Iterable[int], requested_name: str | None, names: list[str]
) -> ModelColumnSelection:
    """Add the group column to `indices`: `requested_name`, or else the model's own if it is among
    a file's column `names`."""
    if requested_name is not None:
        name: str | None = resolve_column(requested_name, names, "--group")
    else:
        default_name = get_group_name(model)
        name = None if default_name is None else match_name(default_name, names)
    if name is not None and model.has_column_names:
        for index, source in match_model_columns(model, names, range(len(model.columns))).items():
            if source == name:
                return ModelColumnSelection(sorted({*indices, index}), model.columns[index].name)
    return ModelColumnSelection(sorted(set(indices)), name)
