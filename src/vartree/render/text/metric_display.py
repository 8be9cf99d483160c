"""The display names of a model's statistics, which depend on its objective."""

from vartree.model.model import Model
from vartree.objectives import get_objective


class MetricDisplay:
    def __init__(self, model: Model) -> None:
        objective = get_objective(model.settings)
        is_rate = model.exposure is not None and not objective.is_quantile
        self.objective = objective
        self.is_constrained = any(column.monotonic for column in model.columns)
        """Whether any column has a monotonic constraint."""
        self.center_name = "rate" if is_rate else objective.value_name
        """The statistic that a node predicts unless a monotonic constraint clips it."""
        self.value_name = "value" if self.is_constrained else self.center_name
        self.dispersion_name = objective.loss_name if objective.is_quantile else "SD"
        self.weight_name = "weight" if model.exposure is None else "exposure"
        self.score_name = "R²" if objective.is_moment_based else "D²"

    @property
    def prediction_phrase(self) -> str:
        """The object of "a leaf predicts", such as "its mean"."""
        if self.is_constrained:
            return f"its {self.center_name}, clipped by the monotonic constraints"
        return f"its {self.center_name}"
