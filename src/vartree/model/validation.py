"""The cross-validation results that are stored with a model."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from vartree.model.calibration import PositiveCount
from vartree.model.formulas import NonNegativeFloat
from vartree.model.scenarios import FutureScenario, GroupScenario, Scenario
from vartree.model.tree import Tree

PruningRule = Literal["auto", "min", "1se"] | NonNegativeFloat
"""How the size is chosen; a number is a cost-complexity alpha."""
ValidationScheme = Literal["shuffled", "grouped", "time-ordered", "given", "refit"]


class SubtreeScore(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The mean losses of one subtree, for the target divided by the root's SD."""

    leaf_count: PositiveCount = msgspec.field(name="leaves")
    alpha: NonNegativeFloat = msgspec.field(name="price")
    """The lowest cost-complexity alpha at which this subtree is optimal."""
    train_error: NonNegativeFloat
    cv_error: NonNegativeFloat
    cv_se: NonNegativeFloat
    term_count: PositiveCount | None = msgspec.field(default=None, name="terms")
    """If set, the size is measured in terms, and alpha is the cost of a term."""

    @property
    def size(self) -> int:
        return self.term_count or self.leaf_count


class ValidationResult(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first fields describe the folds that selected the tree, and the last the scenarios."""

    pruning_rule: PruningRule = msgspec.field(name="rule")
    scheme: ValidationScheme
    fold_count: PositiveCount = msgspec.field(name="folds")
    held_out_count: PositiveCount = msgspec.field(name="rows")
    """The number of distinct held-out rows. Repeats and duplicate rows add nothing to it."""
    subtree_scores: tuple[SubtreeScore, ...] = msgspec.field(name="sizes")
    """In ascending size: every size up to the selected one, and some of the larger ones."""
    selected_size: PositiveCount | None = msgspec.field(default=None, name="chosen")
    """The `SubtreeScore.size` that the pruning rule selected. None after a refit."""
    repeat_count: PositiveCount = msgspec.field(default=1, name="repeats")
    """The number of cross-validation repeats. `fold_count` includes all of them."""
    baseline_error: NonNegativeFloat | None = None
    """The loss of predicting the mean; None if that is the first of `subtree_scores`."""
    is_time_order_automatic: bool = False
    """Whether time-ordered folds replaced shuffled ones, because their tree forecast better."""
    mean_exposure: Annotated[float, Meta(gt=0)] | None = None
    widens_for_unseen_values: bool = False
    """False in files before version 3, whose intervals stay as they were."""
    skipped_group_search: bool = False
    """True on Dask, which does not search a large table for dependent rows."""
    random: Scenario | None = None
    future: FutureScenario | None = None
    new_group: GroupScenario | None = None

    def __post_init__(self) -> None:
        if not any(scenario.calibrations for scenario in self.scenarios.values()):
            raise ValueError("no scenario has a calibration")
        sizes = [score.size for score in self.subtree_scores]
        if sizes[:1] != [1] or sizes != sorted(set(sizes)):
            raise ValueError("the sizes must ascend from one leaf")

    @property
    def scenarios(self) -> dict[str, Scenario]:
        scenarios = {"random": self.random, "future": self.future, "new_group": self.new_group}
        return {name: scenario for name, scenario in scenarios.items() if scenario is not None}

    @property
    def counts_terms(self) -> bool:
        """Whether sizes are measured in terms, and not in leaves."""
        return self.subtree_scores[-1].term_count is not None

    def find_size(self, tree: Tree) -> SubtreeScore | None:
        """Return the entry of `subtree_scores` that has the size of `tree`, if any."""
        size = tree.term_count if self.counts_terms else len(tree.leaves)
        return next((score for score in self.subtree_scores if score.size == size), None)

    def get_subtree_score(self, tree: Tree) -> SubtreeScore:
        score = self.find_size(tree)
        assert score is not None
        return score
