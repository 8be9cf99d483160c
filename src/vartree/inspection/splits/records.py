"""The results of analyzing a node, as plain data.

Statistics are of the target divided by `NodeAnalysis.target_scale`.
"""

from dataclasses import dataclass
from enum import IntEnum

from vartree.data.schema import Column
from vartree.inspection.splits.impurity_convention import ImpurityConvention, ImpurityMeasure
from vartree.model.conditions import Condition
from vartree.model.formulas import Link
from vartree.model.tree import StopReason


class RejectionReason(IntEnum):
    """Why a candidate split is not allowed. If several reasons apply, the first is reported."""

    MIN_SAMPLES_LEAF = 0
    NO_EVENTS = 1
    """The targets of one branch sum to zero, which the objective forbids."""
    MONOTONIC_CONSTRAINT = 2
    EQUAL_VALUES = 3
    """The node's value bounds clip both branches to the same prediction."""


@dataclass(frozen=True)
class AnalysisOptions:
    """How much detail an analysis keeps."""

    max_detailed_columns: int = 10
    """This many top-ranked columns keep their candidates. The rest keep only their best split."""
    max_listed: int = 20
    """A list of candidates, categories or branches up to this length is kept in full."""
    top_candidate_count: int = 5
    """The number of candidates kept from a list longer than `max_listed`."""
    max_target_values: int = 16
    """A node with at most this many rows keeps their targets. With 0, no row is copied."""
    convention: ImpurityConvention | None = None
    """How to report impurities. None reports those of the tree's objective."""


@dataclass(frozen=True)
class GroupStatistics:
    """The target statistics of a node, a branch or a category."""

    condition: Condition | None
    """The condition that selects the group from the node's rows. None for the node itself."""
    row_count: int
    weight: float
    mean: float
    variance: float
    sd: float
    targets: tuple[float, ...] = ()
    """The targets, if the node has at most `AnalysisOptions.max_target_values` rows."""
    weights: tuple[float, ...] = ()
    """The weights of `targets`. Empty if all are 1."""
    value: float | None = None
    """The prediction. None if the tree predicts unconstrained means by variance or SD."""
    impurity: float | None = None
    """The objective's impurity about `value`, or else the impurity under a convention."""

    @property
    def prediction(self) -> float:
        return self.mean if self.value is None else self.value

    def get_impurity(self, measure: ImpurityMeasure) -> float:
        """Return `impurity`, or if that is None, the SD or the variance as `measure` selects."""
        if self.impurity is not None:
            return self.impurity
        return self.sd if measure == "sd" else self.variance


@dataclass(frozen=True)
class SplitEvaluation:
    """A candidate split and the reduction in impurity that it achieves."""

    branches: tuple[GroupStatistics, ...]
    """All branches, or `AnalysisOptions.max_listed` of them."""
    branch_count: int
    threshold: float | None
    combined_impurity: float
    """The weighted mean of the branches' impurities, or the sum of their SSEs."""
    reduction: float
    is_best: bool = False
    rejection_reason: RejectionReason | None = None

    @property
    def is_allowed(self) -> bool:
        return self.rejection_reason is None

    @property
    def has_all_branches(self) -> bool:
        return len(self.branches) == self.branch_count


@dataclass(frozen=True)
class CandidateTable:
    """A column's binary splits: at each midpoint, or between categories sorted by prediction."""

    candidate_count: int
    tie_count: int
    """The number of other candidates whose reduction equals that of the best."""
    splits: tuple[SplitEvaluation, ...]
    """All candidates, or the top `AnalysisOptions.top_candidate_count`."""
    convention_best: SplitEvaluation | None
    """The best candidate under the convention, if it beats the one that the search selected."""
    curve: tuple[tuple[float, float], ...]
    """Pairs of a threshold, or the number of categories on the left, and its reduction. A long
    curve is downsampled in a way that keeps its maximum."""
    level_count: int = 0
    levels: tuple[GroupStatistics, ...] = ()
    """For a nominal column, all categories, or the `AnalysisOptions.max_listed` heaviest."""
    is_ordinal: bool = False
    """Whether the column's categories have a declared order."""
    round_to: float | None = None


@dataclass(frozen=True)
class ColumnAnalysis:
    """A column's best split and its standing among the node's columns."""

    column: Column
    column_index: int
    best: SplitEvaluation
    penalty_factor: float
    """The cardinality penalty, as a multiplier of the reduction. 1 if there is no penalty."""
    score: float
    """The best reduction times `penalty_factor`. Columns are ranked by it."""
    violates_constraint: bool
    """Whether the monotonic constraint rejects every split. `best` is then the best rejected."""
    is_tied: bool = False
    """Whether the column scores the same as the winner, which precedes it in the table."""
    exceeds_leaf_budget: bool = False
    """Whether the column would have won, had `max_leaf_nodes` left room for its branches."""
    is_detailed: bool = False
    """Whether the column is the winner or among the top `max_detailed_columns`."""
    candidates: CandidateTable | None = None
    """Set for a detailed column, and for all under a convention, except for multiway splits."""

    @property
    def name(self) -> str:
        return self.column.name


@dataclass(frozen=True)
class FormulaSummary:
    """The size and training error of a node of a tree with linear leaves."""

    node: int
    row_count: int
    weight: float
    rmse: float

    @property
    def mse(self) -> float:
        return self.rmse * self.rmse

    @property
    def sse(self) -> float:
        return self.mse * self.weight


@dataclass(frozen=True)
class AblationResult:
    """The result of removing a split, or a column's terms at one node, and refitting the rest."""

    column_name: str | None
    """None for the node's split, which is removed together with its subtree."""
    term_count: int
    """The number of terms removed."""
    error: float
    error_increase: float
    gain_ratio: float | None
    """`error_increase` divided by `LinearAnalysis.null_gain`. None if the fit is exact."""


@dataclass(frozen=True)
class LinearAnalysis:
    """The analysis that replaces the column ranking in a tree with linear leaves."""

    formula: FormulaSummary
    link: Link
    predictions: tuple[float, ...]
    """One prediction for each of the node's `GroupStatistics.targets`."""
    error: float
    """The error of a least-squares fit of all the tree's terms."""
    null_gain: float
    """The expected decrease in `error` from adding an uninformative term."""
    terms: tuple[AblationResult, ...]
    """One for each column that has terms at the node, in descending order of the increase."""
    split: AblationResult | None
    branches: tuple[FormulaSummary, ...]
    """All children, or the `AnalysisOptions.max_listed` heaviest."""


@dataclass(frozen=True)
class SplitOverride:
    """A split that the user chose, or that the search would not select on the current rows."""

    column_name: str
    is_manual: bool
    """False if the split was retained through an edit or a refit."""
    reduction: float | None = None
    """None with linear leaves."""
    cost: float | None = None
    """The best split's reduction minus `reduction`. None with linear leaves."""


@dataclass(frozen=True)
class NodeAnalysis:
    """A node's statistics, its candidate splits, and the reason for its split or for stopping."""

    node: int
    depth: int
    path: tuple[Condition, ...]
    """The branch conditions from the root to the node."""
    target_scale: float
    """The divisor of all targets. It is 1 unless their squares would leave the float range."""
    statistics: GroupStatistics
    coef_variation: float | None
    """SD / abs(mean). None if the mean is 0."""
    weight_fraction: float
    """The node's weight divided by the root's."""
    children: dict[int, Condition]
    """The branch condition of each child, by node index."""
    stop_reason: StopReason
    alpha: float | None
    """At a pruned leaf, the smallest cost-complexity alpha that gives the tree its size."""
    value_bounds: tuple[float | None, float | None] | None
    """Under monotonic constraints, the lowest and highest prediction allowed. None is unbounded."""
    ranking: tuple[ColumnAnalysis, ...] = ()
    """Empty with linear leaves, and if the node stopped before a search."""
    unsplittable_columns: tuple[str, ...] = ()
    """The columns that were searched and have no allowed split."""
    best_column_name: str | None = None
    """The name of the best split's column. At a leaf, that split is not in the tree."""
    split_override: SplitOverride | None = None
    linear: LinearAnalysis | None = None
    objective_score: float | None = None
    """Under a convention, the winner's score by the tree's objective."""
    objective_coef_variation: float | None = None
    """Under a convention, the coefficient of variation that the stopping rule tested."""
    convention_best: tuple[str, SplitEvaluation] | None = None
    """The column name and split that the convention would select, if they are not the winner's."""

    @property
    def is_leaf(self) -> bool:
        return self.stop_reason != StopReason.SPLIT

    @property
    def best_column(self) -> ColumnAnalysis | None:
        """The entry of `ranking` for `best_column_name`."""
        return next(
            (column for column in self.ranking if column.name == self.best_column_name), None
        )
