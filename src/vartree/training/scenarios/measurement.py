"""Validating a selected tree in each scenario that applies, which may replace the tree."""

from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.target_vectors import GroupColumn
from vartree.data.time_columns import TimeColumn, find_time_columns
from vartree.model.scenarios import FutureScenario, GroupScenario, Scenario
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.model.validation import PruningRule, ValidationResult
from vartree.training.scenarios import forecast, group_detection
from vartree.training.scenarios.error_dependence import measure_group_correlation
from vartree.training.scenarios.panel_layout import find_small_panel_key
from vartree.training.selection.calibration import calibrate_intervals, compute_mean_exposure
from vartree.training.selection.driver import SelectedTree, select_on_curve
from vartree.training.selection.folds import (
    DEFAULT_FOLD_COUNT,
    FoldSet,
    make_folds,
    make_grouped_folds,
    make_time_ordered_folds,
)
from vartree.training.selection.held_out import HeldOutPredictions


class FoldRequest(NamedTuple):
    """What the user specified about the folds."""

    cv: Any = None
    seed: Any = 0
    groups: GroupColumn | None = None
    time: TimeColumn | None = None


class SelectionResult(NamedTuple):
    tree: Tree
    settings: Settings
    """The selected candidate."""
    validation: ValidationResult
    smaller_trees: tuple[Tree, ...]


def validate_scenarios(
    selected: SelectedTree, rule: PruningRule, request: FoldRequest, fold_set: FoldSet | None
) -> SelectionResult:
    """`fold_set` has the folds on which the tree was selected, or is None on Dask."""
    return _ScenarioValidator(selected, rule, request, fold_set).validate_tree()


class _ScenarioValidator:
    def __init__(
        self,
        selected: SelectedTree,
        rule: PruningRule,
        request: FoldRequest,
        fold_set: FoldSet | None,
    ) -> None:
        self._selected = selected
        self._backend = selected.backend
        """Keeps the original folds, even if `_selected` is replaced."""
        self._rule = rule
        self._request = request
        self._fold_set = fold_set
        self._dataset = self._backend.dataset
        self._mean_exposure = compute_mean_exposure(self._dataset)
        # A table so large that a few folds sufficed for selection needs no more in a scenario.
        self._fold_count = min(self._backend.fold_count, DEFAULT_FOLD_COUNT)
        if self._backend.scheme != "shuffled" and not self._backend.is_distributed:
            self._fold_count = DEFAULT_FOLD_COUNT

    @property
    def _tree(self) -> Tree:
        return self._selected.selection.selected_tree

    def validate_tree(self) -> SelectionResult:
        future = self._measure_future()  # first, because it may replace the tree
        random_predictions = self._predict_random_rows()
        random = None
        if random_predictions is not None:
            random = Scenario(**self._describe_scenario(random_predictions))
        new_group = self._measure_new_groups(random_predictions, future)

        backend, selection = self._selected.backend, self._selected.selection
        validation = ValidationResult(
            pruning_rule=self._rule,
            scheme=backend.scheme,
            fold_count=backend.fold_count,
            held_out_count=backend.held_out_count,
            subtree_scores=tuple(score for _, score in selection.scores),
            selected_size=selection.selected_size,
            repeat_count=backend.repeat_count,
            is_time_order_automatic=backend.scheme != self._backend.scheme,
            mean_exposure=self._mean_exposure,
            widens_for_unseen_values=True,
            skipped_group_search=backend.is_distributed and new_group is None,
            random=random,
            future=future,
            new_group=new_group,
        )
        *smaller_trees, tree = selection.trees.values()
        return SelectionResult(tree, selection.settings, validation, tuple(smaller_trees))

    def _describe_scenario(
        self, held_out: HeldOutPredictions, group_count: int | None = None
    ) -> dict[str, Any]:
        """Return the fields that every `Scenario` has."""
        calibrations = calibrate_intervals(held_out, self._tree, self._mean_exposure, group_count)
        return {
            "held_out_count": held_out.distinct_count,
            "errors": held_out.errors,
            "baseline": held_out.baseline,
            "calibrations": calibrations,
        }

    def _measure_future(self) -> FutureScenario | None:
        # The default rule decides between forecasts, so that every rule prunes the same tree.
        default = self._selected
        if self._rule != "auto":
            default = select_on_curve(default.backend, default.curve, "auto")
        time = self._request.time or forecast.select_time_column(
            self._dataset, [self._tree, default.selection.selected_tree]
        )
        if time is None:
            return None
        fold_set, backend = self._fold_set, self._backend
        if fold_set is None or fold_set.scheme != "time-ordered":
            fold_set = make_time_ordered_folds(self._dataset, time, self._fold_count)
            if not fold_set.folds:
                return None
            backend = backend.with_folds(fold_set)
        may_reselect = self._backend.scheme == "shuffled" and self._request.cv is None
        best, held_out = forecast.select_forecaster(default, backend, may_reselect)
        if self._rule == "auto":
            self._selected = best
        else:
            self._selected = select_on_curve(best.backend, best.curve, self._rule)
            held_out = self._selected.predict_held_out(backend)
        return forecast.build_future_scenario(
            held_out, self._tree, self._dataset, time, fold_set, self._mean_exposure
        )

    def _predict_random_rows(self) -> HeldOutPredictions | None:
        backend = self._backend
        if backend.scheme not in ("shuffled", "given"):
            if backend.is_distributed:
                return None
            excluded_features = self._selected.selection.settings.excluded_features
            fold_set = make_folds(
                self._dataset, DEFAULT_FOLD_COUNT, self._request.seed, None, None, excluded_features
            )
            backend = backend.with_folds(fold_set.limit_folds())
        return self._selected.predict_held_out(backend)

    def _measure_new_groups(
        self, random: HeldOutPredictions | None, future: FutureScenario | None
    ) -> GroupScenario | None:
        if self._backend.is_distributed:
            if self._backend.scheme != "grouped":
                return None
            held_out = self._selected.predict_held_out(self._backend)
            return GroupScenario(**self._describe_scenario(held_out))

        if groups := self._request.groups:
            column_index = group_detection.find_group_column(self._dataset, groups.ids)
            return self._build_group_scenario(
                self._predict_groups(groups.ids), groups, column_index
            )

        time_index = future.time_index if future else None
        settings = self._selected.selection.settings
        column_index = find_small_panel_key(self._dataset)
        is_panel = column_index is not None
        if not is_panel:
            column_index = group_detection.find_group_candidate(
                self._dataset, settings, [time_index]
            )
        if column_index is None or random is None:
            return None
        group_ids = group_detection.to_group_ids(self._dataset.table.values[column_index])
        held_out = self._predict_groups(group_ids)
        if not group_detection.is_clearly_harder(held_out, random, group_ids, is_panel):
            return None
        return self._build_group_scenario(held_out, GroupColumn(None, group_ids), column_index)

    def _predict_groups(self, group_ids: IntArray) -> HeldOutPredictions:
        backend = self._backend
        if backend.scheme != "grouped":
            fold_set = make_grouped_folds(
                self._dataset, group_ids, DEFAULT_FOLD_COUNT, self._request.seed
            )
            backend = backend.with_folds(fold_set.take_first_folds(self._fold_count))
        return self._selected.predict_held_out(backend)

    def _build_group_scenario(
        self, held_out: HeldOutPredictions, groups: GroupColumn, column_index: int | None
    ) -> GroupScenario:
        fields = self._describe_scenario(held_out, len(np.unique(groups.ids[held_out.rows])))
        fields["correlations"] = measure_group_correlation(held_out, groups.ids)
        if column_index is None:
            return GroupScenario(**fields, column=groups.name)
        dataset = self._dataset
        columns = dataset.table.columns
        used_indices = {index for index in self._tree.used_columns if not columns[index].date_part}
        used_indices -= {time.column_index for time in find_time_columns(dataset, used_indices)}
        key_indices, key_hashes = group_detection.select_group_key(
            dataset, column_index, used_indices
        )
        name = groups.name or columns[column_index].name
        return GroupScenario(**fields, column=name, key_indices=key_indices, key_hashes=key_hashes)
