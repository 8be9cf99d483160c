"""What later edits need from the cross-validation that the first edit invalidated."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta

from vartree.model.formulas import NonNegativeFloat
from vartree.model.scenarios import FutureScenario, GroupScenario, Scenario
from vartree.model.tree import Tree
from vartree.model.validation import PruningRule, ValidationResult


class EditHistory(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`pruning_rule`, `alpha` and `optimism` are None if the first fit was not cross-validated."""

    pruning_rule: PruningRule | None = msgspec.field(default=None, name="rule")
    alpha: NonNegativeFloat | None = None
    """The cost-complexity alpha of the first fit, on the scale of a `SubtreeScore`."""
    optimism: Annotated[float, Meta(ge=1)] | None = None
    """The first fit's ratio of held-out error to training error."""
    is_refitted: bool = msgspec.field(default=False, name="refitted")
    """Whether the values come from other rows than the splits."""
    future: FutureScenario | None = None
    new_group: GroupScenario | None = None
    """Both have the first fit's interval calibration, which a refit reuses, and no errors."""


MAX_OPTIMISM = 1e6  # a tree may have no training error at all


def summarize_validation(validation: ValidationResult, tree: Tree) -> EditHistory:
    scores = validation.subtree_scores
    score = validation.get_subtree_score(tree)
    smaller_score = scores[max(scores.index(score) - 1, 0)]
    alpha = math.sqrt(score.alpha * smaller_score.alpha)  # the middle of its range of alphas
    ratio = score.cv_error / max(score.train_error, score.cv_error / MAX_OPTIMISM, 1e-300)
    optimism = ratio if len(tree.loss) else math.sqrt(ratio)
    return EditHistory(
        validation.pruning_rule,
        alpha,
        max(optimism, 1.0),
        future=_keep_calibration(validation.future, tree),
        new_group=_keep_calibration(validation.new_group, tree),
    )


def _keep_calibration[S: Scenario](scenario: S | None, tree: Tree) -> S | None:
    if scenario is None or not scenario.calibrations:
        return None
    calibration = scenario.find_calibration(len(tree.leaves))
    return msgspec.structs.replace(scenario, errors={}, calibrations=(calibration,))
