"""The term search: a sequence of linear fits under increasing budgets of terms."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.quality_checks import has_count_values
from vartree.data.schema import get_sign_bounds, infer_sign
from vartree.errors import InputError
from vartree.linear.design_matrix import DesignMatrix, EncodedDataset
from vartree.linear.search_iteration import (
    compute_term_capacity,
    get_candidate_count,
    run_irls_step,
    run_search_iteration,
)
from vartree.linear.state import (
    CATEGORY_TERM,
    TermSearchParams,
    TermTable,
    make_term_table,
    make_term_workspace,
)
from vartree.linear.term_evaluation import predict_rows
from vartree.model.formulas import DEFAULT_MAX_TERMS, MAX_TERMS
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.tree.state import NO_LIMIT

MIN_PENALIZED_GAIN = 1.0  # low, since weak terms are shrunk and cross-validation selects the budget
MIN_SPLIT_FRACTION = 0.006
"""A split repeats whole tables for the reader, so each further one must matter more, however
many rows there are. The fraction falls as `max_terms` exceeds the default."""
MAX_ROWS_PER_TERM = 600  # more rows rarely change which terms are selected
SUPPORT_BOUNDS = (2, 10)
"""Each group, band and segment needs rows that grow with the table's, within these bounds."""
HINGE_ROW_BOUNDS = (10, 25)
MIN_ROWS_PER_TERM = 3  # with fewer rows, some of many columns would fit spuriously
PREDICTION_MARGIN = 0.05  # predictions may exceed the targets' range by this fraction of it
MIN_ROWS_PER_CATEGORY = 20
SAMPLE_GROWTH_FACTOR = 4
EARLY_ITERATION_COUNT = 4  # with a log link, these iterations need more IRLS steps


def generate_term_budgets(max_terms: int, min_terms: int = 2) -> Iterator[int]:
    """Yield budgets from `min_terms` to `max_terms`, each about 20% above the previous one."""
    max_terms = min(max_terms, MAX_TERMS)
    budget = min_terms
    while budget < max_terms:
        yield budget
        budget += max(1, (budget + 2) // 5)
    if min_terms <= max_terms:
        yield max_terms


def generate_budgets(encoded_dataset: EncodedDataset, settings: Settings) -> Iterable[int]:
    """Return the ascending term budgets. There are none without features or target variance."""
    structures = encoded_dataset.fixed_structures
    fixed_count = max([1, *(structure.complexity for structure in structures)])
    fixed_count += len(settings.required_features)
    min_budget, max_budget = max(fixed_count, 2), settings.max_terms or DEFAULT_MAX_TERMS
    if fixed_count > max_budget:
        raise InputError(
            f"The splits and features that must be kept take {fixed_count:,} terms, and the most "
            f"allowed is {max_budget:,}. Raise max_terms."
        )
    design = encoded_dataset.design
    if not design.feature_count or not np.ptp(design.y):
        return ()
    return generate_term_budgets(max_budget, min_budget)


def make_term_search_params(
    encoded: EncodedDataset, settings: Settings, is_log: bool
) -> TermSearchParams:
    y = encoded.design.y
    objective = get_objective(settings)
    margin = PREDICTION_MARGIN * float(np.ptp(y))
    sign_bounds = get_sign_bounds(infer_sign(y.min(), y.max()))
    min_prediction, max_prediction = np.clip([y.min() - margin, y.max() + margin], *sign_bounds)
    min_split_gain = objective.scale_loss(settings.min_impurity_decrease, 1 / encoded.target_scale)
    if is_log:
        positive_floor = y[y > 0].min() / 2
        if not y.all():  # a group of zeros needs a prediction near 0
            positive_floor = min(1e-4 * y.mean(), positive_floor)
        min_prediction = max(min_prediction, positive_floor, 1e-150)
        if objective.is_moment_based:
            min_split_gain /= y.mean()
    return TermSearchParams(
        is_log=is_log,
        variance_power=float(objective.log_variance_power),
        clips_outliers=objective.is_moment_based,
        discounts_outliers=False,
        min_prediction=float(min_prediction),
        max_prediction=float(max_prediction),
        min_samples_leaf=min(settings.min_samples_leaf, NO_LIMIT),
        min_samples_split=min(settings.min_samples_split, NO_LIMIT),
        max_depth=int(min(settings.depth_limit, NO_LIMIT)),
        max_splits=min(settings.max_leaf_nodes or NO_LIMIT, NO_LIMIT) - 1,
        min_split_gain=float(min_split_gain),
        min_split_fraction=MIN_SPLIT_FRACTION
        / max((settings.max_terms or 0) / DEFAULT_MAX_TERMS, 1) ** 2,
        min_coef_variation=float(settings.min_coef_variation),
        min_penalized_gain=MIN_PENALIZED_GAIN,
        min_support=int(np.clip(math.sqrt(len(y)) / 3, *SUPPORT_BOUNDS)),
        min_hinge_rows=int(np.clip(math.sqrt(len(y)) / 2, *HINGE_ROW_BOUNDS)),
        events_per_weight=_count_events(encoded, settings) / float(encoded.design.weights @ y or 1),
    )


def _count_events(encoded: EncodedDataset, settings: Settings) -> float:
    """Return the sum of the targets if they are modeled as counts, and otherwise NaN."""
    dataset, rows = encoded.dataset, encoded.row_indices
    counts = dataset.y[rows] if dataset.exposure is None else (dataset.y * dataset.exposure)[rows]
    is_count = get_objective(settings).has_mass_at_zero and has_count_values(counts)
    return float(counts.sum()) if is_count else math.nan


class LinearFit(NamedTuple):
    """Selected terms and their coefficients, in the units of `design`."""

    design: DesignMatrix
    terms: TermTable
    params: TermSearchParams
    max_prediction: float
    """The upper bound on predictions; at most `params.max_prediction`."""

    @property
    def intercept(self) -> float:
        return float(self.terms.records[0]["coefficient"])

    @property
    def leaf_count(self) -> int:
        return 1 + int(np.count_nonzero(self.terms.records["dependent_count"]))

    @property
    def complexity(self) -> int:
        """The number of terms plus the number of splits."""
        return len(self.terms.records) + self.leaf_count - 1

    def predict(self, rows: IntArray) -> FloatArray:
        """Return the predictions for the design's `rows`; both have shape (row_count,)."""
        term_count = len(self.terms.records)
        workspace = make_term_workspace(self.design, len(rows), term_count)
        predictions = np.empty(len(self.design.y))
        predict_rows(self.design, self.terms, term_count, rows, self.params, workspace, predictions)
        return np.minimum(predictions[rows], self.max_prediction)

    def refit_coefficients(self, rows: IntArray, step_count: int) -> LinearFit:
        """Return a copy of this fit after `step_count` IRLS steps on `rows`."""
        design, params = self.design, self.params
        terms = TermTable(self.terms.records.copy(), self.terms.category_masks.copy())
        term_count = len(terms.records)
        workspace = make_term_workspace(design, len(rows), term_count)
        for _ in range(step_count):
            term_count = run_irls_step(design, terms, term_count, rows, params, workspace)
        max_prediction = params.max_prediction
        if params.is_log:  # factors multiply, so an unseen combination can be far too large
            max_fitted = math.exp(min(workspace.linear_predictor.max(), 1.0))
            max_prediction = min(max_prediction, (1 + PREDICTION_MARGIN) * max_fitted)
        return LinearFit(design, _truncate_terms(terms, term_count), params, max_prediction)


class TermSearch:
    """A search on the design's `rows` that keeps the splits of the fixed structure at
    `structure_index`, if `encoded` has any."""

    def __init__(
        self,
        encoded: EncodedDataset,
        rows: IntArray,
        params: TermSearchParams,
        structure_index: int = 0,
    ) -> None:
        design = encoded.design
        self.row_indices = rows.astype(np.int32)
        mean = float(np.average(design.y[rows], weights=design.weights[rows]))
        intercept = math.log(max(mean, params.min_prediction)) if params.is_log else mean
        terms = make_term_table(design, 1)
        terms.records["coefficient"] = intercept
        terms.records["is_selected"] = True
        self.fits = [LinearFit(design, terms, params, params.max_prediction)]
        """The intercept-only fit, followed by the fit for each budget so far."""
        self._min_sample_size = 0
        self._terms = terms
        """Where the next iteration starts: the last terms, with outliers discounted."""
        if encoded.fixed_structures:
            self._terms = _make_fixed_terms(encoded, structure_index)
            self._terms.records[0] = terms.records[0]

    def grow_to_budget(self, budget: int) -> LinearFit:
        """Run one iteration from the last fit. Append the result to `fits` and return it."""
        last_fit = self.fits[-1]
        design, params = last_fit.design, last_fit.params
        iteration = len(self.fits) - 1
        previous_terms = self._terms
        rows = self._sample_rows(budget, params)
        budget = min(budget, max(len(rows) // MIN_ROWS_PER_TERM, 2))

        term_count = len(previous_terms.records)
        capacity = compute_term_capacity(term_count, budget)
        terms = make_term_table(design, capacity)
        terms.records[:term_count] = previous_terms.records
        terms.category_masks[:term_count] = previous_terms.category_masks
        workspace = make_term_workspace(design, len(rows), capacity)
        candidate_end = term_count + get_candidate_count(budget)
        robust_params = params._replace(discounts_outliers=True)
        term_count = run_search_iteration(
            design,
            terms,
            term_count,
            rows,
            budget,
            candidate_end,
            iteration,
            robust_params,
            workspace,
        )

        fit = LinearFit(
            design, _truncate_terms(terms, term_count), robust_params, params.max_prediction
        )
        if params.is_log and iteration < EARLY_ITERATION_COUNT:
            fit = fit.refit_coefficients(rows, 2)
        self._terms = fit.terms
        self.fits.append(fit._replace(params=params).refit_coefficients(rows, 1))
        if fit.complexity < budget - 1:  # weaker effects need more rows than the sample has
            self._min_sample_size = SAMPLE_GROWTH_FACTOR * len(rows)
        return self.fits[-1]

    def _sample_rows(self, budget: int, params: TermSearchParams) -> IntArray:
        # A large minimum leaf size would forbid more splits on a subsample than on all rows.
        if max(params.min_samples_leaf, params.min_samples_split / 2) >= MAX_ROWS_PER_TERM / 6:
            return self.row_indices
        sample_size = MAX_ROWS_PER_TERM * max(budget, 10)
        # Rare events and many categories need more rows to show their effects.
        design = self.fits[0].design
        min_size = MIN_ROWS_PER_CATEGORY * int(design.columns["bin_count"].max())
        if params.events_per_weight > 0:
            events_per_row = params.events_per_weight * math.exp(self.fits[0].intercept)
            min_size = max(min_size, int(sample_size / min(events_per_row, 1.0)))
        return self.row_indices[: max(sample_size, min_size, self._min_sample_size)]


def _truncate_terms(terms: TermTable, term_count: int) -> TermTable:
    return TermTable(terms.records[:term_count], terms.category_masks[:term_count])


def _make_fixed_terms(encoded: EncodedDataset, structure_index: int) -> TermTable:
    """Return an empty slot for the intercept, followed by a term for each fixed split."""
    structure = encoded.fixed_structures[structure_index]
    tree = structure.tree
    terms = make_term_table(encoded.design, 1 + len(tree.splits))
    growable_nodes = set(tree.list_preorder(structure.growth_root))
    search_nodes = {0: 0}  # by node of `tree`
    for index, node in enumerate(tree.splits.tolist(), 1):
        low_child, high_child = tree.get_children(node)
        term = terms.records[index]
        term["kind"] = CATEGORY_TERM
        term["node"] = search_nodes[node]
        term["column"] = encoded.design.feature_count + structure_index
        term["is_selected"] = term["is_fixed"] = True
        term["dependent_count"] = 1
        term["has_leaf_sides"] = node not in growable_nodes
        terms.category_masks[index, tree.list_preorder(high_child)] = True
        search_nodes[low_child] = 2 * index + 1
        search_nodes[high_child] = 2 * index + 2
    return terms
