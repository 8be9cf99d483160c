"""Measuring a model: its error on rows with targets, and the importance of its columns."""

from typing import Any

from vartree.api.labeled_data import LabeledData, encode_labeled_data, read_group_ids
from vartree.data.arrays import FloatArray
from vartree.data.frame_adapters import collect_lazy_frame
from vartree.inspection.evaluation import compute_evaluation_metrics
from vartree.inspection.importance import compute_importances
from vartree.inspection.metrics import MetricAccumulator
from vartree.inspection.scenario_metrics import build_validation_scores
from vartree.model.model import Model
from vartree.model.row_context import read_row_context
from vartree.render.text.evaluation_result import Evaluation, build_evaluation


class BatchEvaluator:
    """Evaluates a model on any number of batches, in bounded memory."""

    def __init__(self, model: Model, n_jobs: int | None) -> None:
        self._model = model
        self._accumulator = MetricAccumulator(model, n_jobs)
        self._row_count = 0

    def add_batch(self, data: LabeledData, groups: Any) -> None:
        data = data._replace(X=collect_lazy_frame(data.X))  # it is read more than once
        dataset = encode_labeled_data(self._model, data, self._accumulator.unseen_values)
        context = read_row_context(self._model, data.X, dataset.exposure)
        group_ids = read_group_ids(self._model, data.X, groups, self._row_count)
        self._accumulator.add_batch(dataset, context, group_ids)
        self._row_count += len(dataset.y)

    def build_result(self) -> Evaluation:
        return build_evaluation(
            self._accumulator.model, compute_evaluation_metrics(self._accumulator)
        )


def evaluate_model(model: Model, data: LabeledData, groups: Any, n_jobs: int | None) -> Evaluation:
    evaluator = BatchEvaluator(model, n_jobs)
    evaluator.add_batch(data, groups)
    return evaluator.build_result()


def compute_validation_scores(model: Model) -> dict[str, dict[str, Any]]:
    """Return the cross-validated errors by scenario."""
    return build_validation_scores(model)


def compute_feature_importances(model: Model) -> FloatArray:
    """Return each input column's fraction of the total gain, with shape (column_count,)."""
    return compute_importances(model)
