"""The estimator's methods that measure a fitted tree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from vartree.api.evaluation import evaluate_model
from vartree.api.labeled_data import make_labeled_data
from vartree.api.stability import measure_stability
from vartree.data.target_vectors import check_index_alignment
from vartree.errors import emit_data_warning
from vartree.estimator.fitted_model_mixin import FittedModelMixin, make_aligned_data

if TYPE_CHECKING:
    from vartree.render.text.evaluation_result import Evaluation
    from vartree.render.text.stability_result import Stability


class EvaluationMixin(FittedModelMixin):
    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, *, groups: Any = None
    ) -> Evaluation:
        """Measure the tree's error on new rows.

        Parameters
        ----------
        X, y : table and array-like
            Rows and their targets.
        sample_weight : array-like, optional
            The weight of each row.
        exposure : array-like, optional
            Required if the tree was fitted with one.
        groups : array-like, optional
            The group of each row, such as its customer. Rows of a group may be dependent.
            The default is the tree's own group column, if `X` has it.

        Returns
        -------
        Evaluation
            It prints and displays with a summary. Its attributes are `rmse`, `mae`, `r2`,
            `bias`, `coverage`, `degraded`, `verdict`, and the tables `errors`, `leaves` and
            `columns`.
        """
        check_index_alignment(X, emit_data_warning, groups=groups)
        data = make_aligned_data(X, y, sample_weight, exposure)
        return evaluate_model(self._model, data, groups, self.n_jobs)

    def stability(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        exposure: Any = None,
        *,
        groups: Any = None,
        n_resamples: int = 100,
    ) -> Stability:
        """Measure how often fits on random halves of the training rows repeat the top splits.

        Parameters
        ----------
        X, y : table and array-like
            The training rows and their targets, as they were given to `fit`.
        sample_weight, exposure : array-like, optional
            As they were given to `fit`.
        groups : array-like, optional
            The group of each row, such as its customer. Whole groups are then resampled.
            The default is the tree's own group column, if `X` has it.
        n_resamples : int
            The number of trees to fit.

        Returns
        -------
        Stability
            It prints and displays as tables.
        """
        data = make_labeled_data(X, y, sample_weight, exposure)
        return measure_stability(
            self._model, data, groups, n_resamples, self.random_state, self.n_jobs
        )
