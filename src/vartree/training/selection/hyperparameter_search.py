"""Selecting `min_samples_leaf`, the features and the cardinality penalty by validation loss.

A "leaf size" in this module is a value of `min_samples_leaf`.
"""

from collections.abc import Callable, Sequence
from functools import cache

from msgspec import structs

from vartree.data.schema import Column
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.training.selection.subtree_selection import compute_error_tolerance
from vartree.training.selection.validation_curve import ValidationCurve
from vartree.tree.cardinality_penalty import HIGH_CARDINALITY

SettingsEvaluator = Callable[[Settings], ValidationCurve]
"""Grows and evaluates the trees of a candidate, always on the same folds."""
ConcurrentMap = Callable[[SettingsEvaluator, list[Settings]], object]
"""Calls the evaluator on several candidates concurrently."""

LARGE_TABLE_ROWS = 50_000
"""Above this row count, fewer candidates are evaluated, since each is slow and gains little."""

LEAF_SIZE_GRID = (1, 2, 5, 8, *(20 * 3**power for power in range(15)))
# The search starts with the INITIAL_SIZE_COUNT largest leaf sizes within the other two limits.
INITIAL_SIZE_COUNT = 3
MAX_INITIAL_LEAF_SIZE = 20
MIN_INITIAL_LEAF_COUNT = 25
ELIMINATION_LEAF_SIZE = 6
"""Feature elimination runs at the leaf size nearest to this, which suits most targets."""
MAX_LEAF_COUNT = 40_000
"""With millions of rows, the leaf size is large enough to allow no more leaves than this."""
MIN_LEAF_COUNT = 10
"""Every leaf size allows at least this many leaves."""
MIN_LEAF_SIZE_RATIO = 3
"""A larger leaf size is evaluated if the best tree's mean leaf has this multiple of its rows."""
TOLERANCE_FACTOR = 4
"""Leaf sizes are compared with this multiple of the pruning tolerance, because the minima of
different trees differ by more noise than the sizes of one tree do."""

MAX_SINGLE_ELIMINATIONS = 5
"""Each test costs a cross-validation, so any further features are tested as one group."""
STANDARD_ERROR_MARGIN = 1.0
"""The conventional one-standard-error rule."""
FLEXIBLE_CANDIDATE_MARGIN = 2.0
"""For a candidate that allows every split that its rival does, and many more that fit noise."""


def list_leaf_sizes(row_count: int, settings: Settings) -> list[int]:
    """Return the leaf sizes that the search may evaluate, in ascending order."""
    min_size = get_objective(settings).min_leaf_size
    grid: Sequence[int] = LEAF_SIZE_GRID
    if row_count > LARGE_TABLE_ROWS:
        min_size = max(10, row_count // MAX_LEAF_COUNT, min_size)
        grid = [size for size in LEAF_SIZE_GRID if size > MAX_INITIAL_LEAF_SIZE][::2]
    return [min_size, *(size for size in grid if min_size < size <= row_count / MIN_LEAF_COUNT)]


def find_identifier_columns(columns: Sequence[Column], row_count: int) -> tuple[str, ...]:
    """Return the names of the columns with one category per row, which cannot generalize."""
    return tuple(
        column.name
        for column in columns
        if column.is_nominal and len(column.categories) >= row_count > HIGH_CARDINALITY
    )


class HyperparameterSearch:
    """A greedy search over `Settings` that evaluates each candidate at most once.

    With `map_concurrently`, the candidates that depend on no earlier result are evaluated first,
    concurrently. That does not change which candidates are evaluated or selected.
    """

    def __init__(
        self,
        evaluate: SettingsEvaluator,
        columns: Sequence[Column],
        row_count: int,
        map_concurrently: ConcurrentMap | None = None,
    ) -> None:
        self._evaluate = cache(evaluate)
        self._columns = columns
        self._row_count = row_count
        self._map_concurrently = map_concurrently
        self._is_large = row_count > LARGE_TABLE_ROWS
        # For a large dataset, `screen_calendar_parts` has already tested the calendar parts.
        self._optional_features = sorted(
            (
                column
                for column in columns
                if (column.date_part and not self._is_large)
                or (column.is_nominal and len(column.categories) > HIGH_CARDINALITY)
            ),
            key=lambda column: (column.date_part != "time", -len(column.categories)),
        )
        """The features that are kept only if they reduce the loss, the most flexible first."""

    def select_hyperparameters(
        self, settings: Settings, is_leaf_size_fixed: bool
    ) -> ValidationCurve:
        """Return the curve of the best candidate, starting from `settings`."""
        if is_leaf_size_fixed:
            return self._select_features(settings)
        sizes = list_leaf_sizes(self._row_count, settings)
        max_initial_size = min(MAX_INITIAL_LEAF_SIZE, self._row_count / MIN_INITIAL_LEAF_COUNT)
        small_sizes = [size for size in sizes if size <= max_initial_size] or sizes[:1]
        initial_sizes = small_sizes[-INITIAL_SIZE_COUNT:]
        elimination_size = min(initial_sizes, key=lambda size: abs(size - ELIMINATION_LEAF_SIZE))
        needs_elimination = bool(self._list_optional_features(settings))
        # All later candidates depend on the result of feature elimination.
        if self._map_concurrently is not None and not needs_elimination:
            candidates = [_replace_leaf_size(settings, size) for size in initial_sizes]
            self._map_concurrently(self._evaluate, candidates)

        curve = self._select_features(_replace_leaf_size(settings, elimination_size))
        curve = self._select_leaf_size(curve.settings, sizes, initial_sizes)
        selected_size = curve.settings.min_samples_leaf
        if selected_size <= initial_sizes[-1] or not needs_elimination:
            return curve
        # Repeat feature elimination at the selected leaf size; the small sizes overfit.
        return self._select_features(_replace_leaf_size(settings, selected_size))

    def reconsider_calendar_parts(self, settings: Settings) -> ValidationCurve:
        """Test again the parts that other folds eliminated. With shuffled folds, splits on the date
        can replace the month, which a forecast needs."""
        part_names = {column.name for column in self._columns if column.date_part}
        eliminated = tuple(name for name in settings.eliminated_features if name not in part_names)
        settings = structs.replace(settings, eliminated_features=eliminated)
        parts = [column for column in self._list_optional_features(settings) if column.date_part]
        return self._eliminate_features(settings, parts)

    def _select_leaf_size(
        self, settings: Settings, sizes: list[int], initial_sizes: list[int]
    ) -> ValidationCurve:
        """Extend `initial_sizes` along `sizes` in both directions, while that may help.

        Small leaves suit targets with little noise. On noisy targets they fit single rows, and
        pruning then removes useful splits together with the spurious ones.
        """
        curves = [self._evaluate(_replace_leaf_size(settings, size)) for size in initial_sizes]
        for size in reversed(sizes[: sizes.index(initial_sizes[0])]):
            if any(curve.min_loss <= curves[0].min_loss for curve in curves[1:]):
                break
            curves.insert(0, self._evaluate(_replace_leaf_size(settings, size)))
        for size in sizes[sizes.index(initial_sizes[-1]) + 1 :]:
            best_curve = _select_simplest(curves)
            would_limit_tree = (
                size * MIN_LEAF_SIZE_RATIO * best_curve.best_leaf_count > self._row_count
            )
            if would_limit_tree or (self._is_large and best_curve.relative_error <= 0.5):
                break
            curves.append(self._evaluate(_replace_leaf_size(settings, size)))
        return _select_simplest(curves)

    def _select_features(self, settings: Settings) -> ValidationCurve:
        """Eliminate the optional features, with and without the cardinality penalty.

        The penalty uses only the rows of one node. It can therefore hide an effect that appears
        only in small nodes, below the splits on other columns.
        """
        features = self._list_optional_features(settings)
        curve = self._eliminate_features(settings, features)
        if set(settings.high_cardinality_columns) <= set(settings.excluded_features):
            return curve
        unpenalized_settings = structs.replace(settings, high_cardinality_columns=())
        if self._evaluate(unpenalized_settings).min_loss >= curve.min_loss:
            return curve
        unpenalized = self._eliminate_features(unpenalized_settings, features)
        return (
            unpenalized if unpenalized.is_better_than(curve, FLEXIBLE_CANDIDATE_MARGIN) else curve
        )

    def _list_optional_features(self, settings: Settings) -> list[Column]:
        skipped_names = {*settings.excluded_features, settings.first_split}
        return [column for column in self._optional_features if column.name not in skipped_names]

    def _eliminate_features(self, settings: Settings, features: list[Column]) -> ValidationCurve:
        """Backward elimination: drop each of `features` that does not clearly reduce the loss."""
        curve = self._evaluate(settings)
        used_names = {self._columns[index].name for index in curve.used_columns}
        used = [column for column in features if column.name in used_names]
        if unused_names := [column.name for column in features if column.name not in used_names]:
            curve = self._evaluate_without(settings, unused_names)
        groups = [[column] for column in used[:MAX_SINGLE_ELIMINATIONS]]
        for group in filter(None, [*groups, used[MAX_SINGLE_ELIMINATIONS:]]):
            reduced = self._evaluate_without(curve.settings, [column.name for column in group])
            is_time_of_day = group[0].date_part == "time"  # whose rival is the hour
            margin = FLEXIBLE_CANDIDATE_MARGIN if is_time_of_day else STANDARD_ERROR_MARGIN
            if not curve.is_better_than(reduced, margin):
                curve = reduced
        return curve

    def _evaluate_without(self, settings: Settings, names: list[str]) -> ValidationCurve:
        eliminated = {*settings.eliminated_features, *names}
        ordered_names = tuple(column.name for column in self._columns if column.name in eliminated)
        return self._evaluate(structs.replace(settings, eliminated_features=ordered_names))


def _replace_leaf_size(settings: Settings, leaf_size: int) -> Settings:
    return structs.replace(settings, min_samples_leaf=leaf_size)


def _select_simplest(curves: list[ValidationCurve]) -> ValidationCurve:
    """Return the curve that comes within the tolerance of the lowest loss with the fewest leaves.

    `curves` is in ascending order of leaf size, and the last wins a tie.
    """
    lowest = min(curves, key=lambda curve: curve.min_loss)
    gain = lowest.mean_losses[-1] - lowest.min_loss
    max_loss = lowest.min_loss + TOLERANCE_FACTOR * compute_error_tolerance(lowest.min_loss, gain)

    def count_leaves(curve: ValidationCurve) -> tuple[int, float]:
        index = curve.find_smallest_subtree(max_loss - curve.min_loss)
        return int(curve.pruning_path.leaf_counts[index]), float(curve.mean_losses[index])

    acceptable_curves = [curve for curve in reversed(curves) if curve.min_loss <= max_loss]
    best_curve = min(acceptable_curves, key=count_leaves)
    # Even on pure noise, the best of several trees is slightly better than a single leaf.
    single_leaf_curve = next((curve for curve in curves if curve.best_leaf_count == 1), None)
    if single_leaf_curve is None:
        return best_curve
    is_significant = best_curve.is_better_than(single_leaf_curve, STANDARD_ERROR_MARGIN / 2)
    return best_curve if is_significant else single_leaf_curve
