"""The estimator's parameters, and its methods for fitting and prediction."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import estimator_html_repr

from vartree.api import fitting, prediction
from vartree.api.dask_prediction import (
    gather_targets_and_predictions,
    is_dask_collection,
    predict_intervals_lazily,
    predict_lazily,
)
from vartree.api.evaluation import compute_feature_importances, compute_validation_scores
from vartree.api.labeled_data import LabeledData, make_labeled_data
from vartree.atomic import StrPath
from vartree.data.arrays import Array, FloatArray
from vartree.data.target_vectors import check_index_alignment, read_group_column, read_targets
from vartree.data.time_columns import read_times
from vartree.errors import InputError, emit_data_warning
from vartree.estimator.display_mixin import DisplayMixin
from vartree.estimator.editing_mixin import EditingMixin
from vartree.estimator.effects_mixin import EffectsMixin
from vartree.estimator.evaluation_mixin import EvaluationMixin
from vartree.estimator.export_mixin import ExportMixin
from vartree.model.dataset_matching import check_exposure
from vartree.model.model import Model
from vartree.model.persistence import load_model
from vartree.model.settings import CategoricalSplit, LeafKind, LinkOption
from vartree.render.text.diagnostic_notes import format_diagnostic_warnings
from vartree.render.text.pruning_tables import build_pruning_table
from vartree.render.text.result_table import ResultTable


class RegressionTree(
    EvaluationMixin,
    EditingMixin,
    EffectsMixin,
    DisplayMixin,
    ExportMixin,
    RegressorMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """An exact regression tree for tables of numbers, text, booleans, dates and missing values.

    Parameters
    ----------
    criterion : "variance", "sdr", "poisson", "gamma", "absolute_error" or "quantile"
        The impurity that splits minimize: the target's variance, its standard deviation, the
        deviance of counts or of positive amounts, or the loss about a median or a quantile.
    quantile : float
        The quantile that leaves predict with criterion="quantile".
    categorical_split : "binary" or "multiway"
        Whether a split divides the categories into two sets, or gives each its own branch.
    categorical_features : "auto", or a list of names or indices
        Further columns to treat as categorical. Categorical and boolean columns always are, and
        so is text unless all values are dates or times. "from_dtype" is the same as "auto".
    max_depth : int or None
        The maximum number of splits between the root and a leaf.
    max_leaf_nodes : int or None
        The maximum number of leaves. The splits with the highest gain are made first.
    min_samples_split : int or float
        The minimum number of rows that a node needs to split. A float is a fraction of all rows.
    min_samples_leaf : int, float or None
        The minimum number of rows in a leaf. A float is a fraction of all rows. None is 1 for an
        unpruned tree, and is otherwise selected by cross-validation.
    min_impurity_decrease : float
        The minimum gain of a split, multiplied by the node's fraction of the total weight.
    min_coef_variation : float
        A node whose SD / abs(mean) is below this value is a leaf.
    prune : "auto", "min", "1se", float or None
        Prune to the smallest size whose cross-validated error is close to the minimum, to the
        size with the minimum, to the smallest within one standard error of it, or at a
        cost-complexity alpha. None keeps the greedy tree and does not cross-validate, and so
        does "auto" on a table of fewer than 20 rows.
    cv : int, splitter, iterable of (train, test) pairs, or None
        The folds. None is 5-fold cross-validation, repeated on a small table.
    random_state : int
        The seed for the folds and for the resamples of `stability`.
    leaves : "mean" or "linear"
        Whether a leaf predicts its mean, or uses a short formula whose terms leaves share.
    max_terms : int or None
        With linear leaves, the maximum of `get_n_terms()`. None allows 100.
    link : "auto", "identity" or "log"
        With linear leaves, whether effects add or multiply. "auto" selects by cross-validation.
    required_features : list or None
        With linear leaves, the names or indices of the columns that always get an effect.
    first_split : str, int or None
        The name or index of the column that the root must split on.
    date_parts : "auto", None, or a list of "weekday", "month", "day", "hour" and "time"
        The parts of each date that the tree may split on. "auto" uses all but the day if they
        vary and repeat, and none if `prune` is None.
    round_to : dict or None
        For example {"age": 5}: the thresholds for that column are multiples of 5.
    monotonic_cst : dict, array or None
        For example {"age": 1, "price": -1}: the prediction never decreases with age, and never
        increases with price. An array has 1, 0 or -1 for each column.
    n_jobs : int or None
        The number of threads; -1 uses all cores. The tree does not depend on it.

    Attributes
    ----------
    model_ : Model
        The fitted tree and the description of its columns.
    n_features_in_ : int
        The number of training columns.
    feature_names_in_ : ndarray of str, shape (n_features_in_,)
        Their names. Absent if the training table had none.
    feature_importances_ : ndarray of float, shape (n_features_in_,)
        Each column's fraction of the impurity reduction of all splits.
    pruning_table_ : list of dict
        Training and cross-validated error by number of leaves or terms. Absent if unpruned.
    validation_scores_ : dict
        The cross-validated errors for "random" rows and, where they apply, for the "future" and
        for a "new_group". Absent if the tree is unpruned, or was edited and not refitted.
    """

    # With scikit-learn's metadata routing, both methods always request the exposure.
    __metadata_request__fit: ClassVar = {"exposure": True}
    __metadata_request__score: ClassVar = {"exposure": True}

    def __init__(
        self,
        *,
        criterion: str = "variance",
        quantile: float = 0.5,
        categorical_split: CategoricalSplit = "binary",
        categorical_features: Any = "auto",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_impurity_decrease: float = 0.0,
        min_coef_variation: float = 0.0,
        prune: str | float | None = "auto",
        cv: Any = None,
        random_state: Any = 0,
        leaves: LeafKind = "mean",
        max_terms: int | None = None,
        link: LinkOption = "auto",
        required_features: Any = None,
        first_split: str | int | None = None,
        date_parts: Any = "auto",
        round_to: Any = None,
        monotonic_cst: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.criterion = criterion
        self.quantile = quantile
        self.categorical_split = categorical_split
        self.categorical_features = categorical_features
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.min_coef_variation = min_coef_variation
        self.prune = prune
        self.cv = cv
        self.random_state = random_state
        self.leaves = leaves
        self.max_terms = max_terms
        self.link = link
        self.required_features = required_features
        self.first_split = first_split
        self.date_parts = date_parts
        self.round_to = round_to
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        exposure: Any = None,
        times: Any = None,
    ) -> Self:
        """Grow the tree and, unless `prune` is None, prune it by cross-validation.

        Parameters
        ----------
        X : table
            A data frame, an Arrow table, an array, lists or dicts, or a Dask collection. Text,
            dates and missing values need no preparation.
        y : array-like
            A finite number for each row.
        sample_weight : array-like, optional
            The weight of each row. A row of weight 0 is ignored.
        groups : array-like, optional
            Rows with the same value are held out together in cross-validation.
        exposure : array-like, optional
            For example, years insured. The tree then predicts `y` per unit of exposure.
        times : array-like, optional
            A date or number for each row. The tree is selected on folds that predict later rows
            from earlier ones.

        Returns
        -------
        RegressionTree
            This estimator.
        """
        # `get_params` inspects the signature, which would be a large part of a small fit.
        values = {name: getattr(self, name) for name in fitting.PARAMETER_NAMES}
        data = make_labeled_data(X, y, sample_weight, exposure)
        if is_dask_collection(X):
            self.model_ = self._fit_on_dask(data, groups, times, values)
        else:
            vectors = {"sample_weight": sample_weight, "groups": groups, "exposure": exposure}
            check_index_alignment(X, emit_data_warning, y=y, times=times, **vectors)
            self.model_ = self._fit_in_memory(data, groups, times, values)
        for message in format_diagnostic_warnings(self.model_):
            emit_data_warning(message)
        return self

    def _fit_on_dask(
        self, data: LabeledData, groups: Any, times: Any, values: dict[str, Any]
    ) -> Model:
        parameters = fitting.make_parameters(values | {"cv": None})
        fitting.check_dask_parameters(parameters, {"cv": self.cv, "times": times})
        return fitting.fit_dask_collection(data, parameters, self.categorical_features, groups)

    def _fit_in_memory(
        self, data: LabeledData, groups: Any, times: Any, values: dict[str, Any]
    ) -> Model:
        """Convert a scikit-learn splitter to (train, test) pairs once the targets are encoded."""
        is_splitter = hasattr(self.cv, "get_n_splits")
        parameters = fitting.make_parameters(values | {"cv": None if is_splitter else self.cv})
        dataset = fitting.prepare_training_dataset(data, parameters, self.categorical_features)
        row_count = len(dataset.y)
        if is_splitter:
            splits = self.cv.split(np.empty((row_count, 0)), dataset.y, groups)
            parameters = replace(parameters, cv=splits)
        group_column = None if groups is None else read_group_column(groups, row_count)
        time_column = None if times is None else read_times(times, dataset)
        if isinstance(data.y, np.ndarray) and data.y.ndim == 2:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return fitting.fit_dataset(dataset, parameters, groups=group_column, time=time_column)

    def predict(self, X: Any) -> Any:
        """Return the prediction for each row.

        Parameters
        ----------
        X : table
            Rows with the columns that the tree uses. They match by name if both tables have names.

        Returns
        -------
        ndarray of float, shape (row_count,)
            For a Dask collection, the result is a lazy Dask collection.
        """
        if is_dask_collection(X):
            return predict_lazily(prediction.predict_values, self._model, X, "prediction", float)
        return prediction.encode_and_predict(self._model, X, self.n_jobs, emit_data_warning)

    def apply(self, X: Any) -> Any:
        """Return the leaf that each row reaches.

        Parameters
        ----------
        X : table
            Rows with the columns that the tree uses. They match by name if both tables have names.

        Returns
        -------
        ndarray of int, shape (row_count,)
            Node numbers, as in `to_text`.
        """
        if is_dask_collection(X):
            return predict_lazily(prediction.predict_leaves, self._model, X, "leaf", np.int64)
        return prediction.encode_and_route(self._model, X, None, self.n_jobs, emit_data_warning)

    def predict_interval(self, X: Any, coverage: float = 0.9, exposure: Any = None) -> Any:
        """Return a prediction interval for each row.

        The intervals are calibrated on held-out errors, so a tree with `prune=None` has none.
        They are wider for a row that is later than the training rows, that belongs to a new group,
        or that has a missing value or category that training never had.

        Parameters
        ----------
        X : table
            Rows with the columns that the tree uses. They match by name if both tables have names.
        coverage : float
            The expected fraction of new targets that lie within their intervals.
        exposure : array-like or float, optional
            The bounds are on the rate observed over this exposure. None is the mean exposure in
            training. For a Dask frame, give a number or the name of a column.

        Returns
        -------
        ndarray of float, shape (row_count, 2)
            The lower and upper bounds.
        """
        if is_dask_collection(X):
            return predict_intervals_lazily(self._model, X, coverage, exposure)
        check_index_alignment(X, emit_data_warning, exposure=exposure)
        return prediction.predict_intervals(
            self._model, X, self.n_jobs, emit_data_warning, coverage, exposure
        )

    def decision_path(self, X: Any) -> Any:
        """Return the nodes that each row passes through.

        Parameters
        ----------
        X : table
            Rows with the columns that the tree uses. They match by name if both tables have names.

        Returns
        -------
        scipy.sparse matrix or array, shape (row_count, node_count)
            It has 1 for each node on the row's path. Its type follows scikit-learn's
            `sparse_interface` setting.
        """
        paths = prediction.predict_decision_paths(self._model, self._encode_rows(X), self.n_jobs)
        return paths if get_config()["sparse_interface"] == "sparray" else csr_matrix(paths)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Return R², the fraction of the targets' variance that the predictions explain.

        Parameters
        ----------
        X, y : table and array-like
            Rows and their targets.
        sample_weight : array-like, optional
            The weight of each row.
        exposure : array-like, optional
            Required if the tree was fitted with one.

        Returns
        -------
        float
            With `exposure`, it is the R² of the rates, each weighted by its exposure.
        """
        from sklearn.metrics import r2_score

        if exposure is None and self._model.exposure is not None:
            raise InputError(
                f"The tree was fitted with the exposure {self._model.exposure!r}, so score needs "
                "exposure too. For GridSearchCV or cross_validate to pass it on, first call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        data = make_labeled_data(X, y, sample_weight, exposure)
        check_exposure(self._model, data.y)
        if is_dask_collection(X):
            targets, predictions, weights = gather_targets_and_predictions(self._model, data)
        else:
            vectors = {"sample_weight": sample_weight, "exposure": exposure}
            check_index_alignment(X, emit_data_warning, y=y, **vectors)
            predictions = self.predict(X)
            targets, weights, *_ = read_targets(data.y, sample_weight, len(predictions))
        return float(r2_score(targets, predictions, sample_weight=weights))

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._model.tree.leaves)

    @property
    def base_value_(self) -> float:
        """With linear leaves, the prediction for the reference row, to which the effects apply."""
        if not self._model.tree.is_linear:
            raise AttributeError("base_value_ is defined only for a tree with linear leaves.")
        return self._model.net_effects.base

    def get_n_terms(self) -> int:
        """Return the number of splits, coefficients, intercepts and leaf values."""
        return self._model.tree.term_count

    def get_depth(self) -> int:
        """Return the maximum number of splits between the root and a leaf."""
        return int(self._model.tree.depth[-1])

    @property
    def feature_importances_(self) -> FloatArray:
        """Each column's fraction of the loss that all columns remove."""
        return compute_feature_importances(self._model)

    @property
    def pruning_table_(self) -> ResultTable:
        """Training and cross-validated error by tree size, with the alpha for each size."""
        try:
            return build_pruning_table(self._model)
        except InputError as error:
            raise AttributeError(str(error)) from None

    @property
    def validation_scores_(self) -> dict[str, dict[str, Any]]:
        """The cross-validated errors by scenario, the hardest first."""
        if self._model.validation is None:
            raise AttributeError("There is no validation_scores_: the tree is unpruned or edited.")
        return compute_validation_scores(self._model)

    @property
    def n_features_in_(self) -> int:
        """The number of training columns."""
        return len(self._model.columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the training columns, if they had any."""
        if not self._model.has_column_names:
            raise AttributeError("There is no feature_names_in_: the training table had no names.")
        return np.array([column.name for column in self._model.columns], object)

    def _html_repr(self) -> str:
        """Return the notebook display: the tree if it is fitted, or else scikit-learn's diagram."""
        if not hasattr(self, "model_"):
            return str(estimator_html_repr(self))
        from vartree.render.report import render_notebook_html

        return render_notebook_html(self.model_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.target_tags.positive_only = fitting.rejects_negative_targets(self.criterion, self.link)
        return tags


def load(path: StrPath) -> RegressionTree:
    """Load a saved tree, with the parameters that would fit it again.

    Parameters
    ----------
    path : str or Path
        A file from `RegressionTree.save` or `vartree fit -o`, of this or any earlier release.

    Returns
    -------
    RegressionTree
    """
    model = load_model(path)
    estimator = RegressionTree(**fitting.recover_parameters(model))
    estimator.model_ = model
    return estimator
