"""The model during the term search, and the buffers of one search iteration.

The tree is stored only as a list of terms. An indicator term (step, missing or category) is 0 or 1
for each row, so it becomes a split as soon as another term is restricted to one of its sides. Node
0 is the root, and the sides of term t are the nodes 2t + 1 (indicator 0) and 2t + 2 (indicator 1).
Term 0 is the intercept, and every term comes after its parent term.
"""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray, StructuredRecord
from vartree.jit import compile_inline, compile_subroutine
from vartree.linear.design_matrix import MAX_EDGES, DesignMatrix

CONSTANT_TERM, SLOPE_TERM, STEP_TERM, MISSING_TERM, CATEGORY_TERM = range(5)
ROW_COUNT, WEIGHT, RESIDUAL_SUM = range(3)  # the statistics of a histogram bin
NON_ROOT_PENALTY = 2.0  # in noise variances: the selection penalty for the choice of a node
REQUIRED_BONUS = 1e9
"""In noise variances: added to the gain of the only term of a required column."""
PARTNER_COUNT = 7
"""The number of partners: terms that are tried on each side of a candidate split. Together with
the residual, they fill three SIMD vectors."""
LANE_COUNT = 3 * (1 + PARTNER_COUNT)
BLOCK_ROWS = 256  # the inputs of this many rows fit in the CPU cache
OUTLIER_BUFFER_SIZE = 6  # one more than the maximum number of outliers
MAX_COLUMN_TERMS = 10  # screening adjusts for at most this many of a node's terms on one column

TERM_DTYPE = np.dtype(
    [
        ("kind", np.int64),
        ("node", np.int64),
        ("column", np.int64),
        ("transform", np.int64),  # an index into `DesignMatrix.scaled_values`
        ("edge_bin", np.int64),  # the bin whose upper edge is the knot or threshold; -1 for none
        ("low", np.float64),  # a slope's lower knot, or a step's threshold
        ("high", np.float64),  # a slope's upper knot
        ("min_value", np.float64),  # below the root, a slope is constant beyond these two values
        ("max_value", np.float64),
        ("coefficient", np.float64),
        ("penalty", np.float64),  # the selection penalty, in noise variances
        # A candidate's screening score, or the increase in error if a selected term is dropped.
        ("score", np.float64),
        ("min_pivot", np.float64),  # below this pivot, the term is collinear with the model
        ("prior_precision", np.float64),  # of the coefficient; see `set_prior_precisions`
        ("rank", np.float64),  # the node's rows below its knot or threshold, or in its set
        ("dependent_count", np.int64),  # the number of terms on its sides; positive for a split
        ("is_selected", np.bool_),
        ("is_fixed", np.bool_),  # a split of a `FixedStructure`; it counts as its own dependent
        ("has_leaf_sides", np.bool_),  # its sides must not be split
        ("is_excluded", np.bool_),  # it must not enter the model in this iteration
    ],
    align=True,
)


class TermTable(NamedTuple):
    """The selected terms, followed during an iteration by the candidates."""

    records: Array
    """Shape (capacity,), of `TERM_DTYPE`."""
    category_masks: BoolArray
    """Shape (capacity, max_bin_count): the bins for which each category term is 1."""


class TermSearchParams(NamedTuple):
    is_log: bool
    variance_power: float
    """With a log link, the noise variance is assumed proportional to this power of the mean."""
    clips_outliers: bool
    """Whether the few largest residuals are winsorized, to limit their influence on the fit."""
    discounts_outliers: bool
    """Whether their rows lose weight instead, the more the larger they are. That also removes their
    leverage, so that they cannot justify a term, but it would bias the mean of a skewed target."""
    min_prediction: float
    max_prediction: float
    min_samples_leaf: int
    min_samples_split: int
    max_depth: int
    max_splits: int
    min_split_gain: float
    """`min_impurity_decrease`, in the units of the working residuals."""
    min_split_fraction: float
    """The fraction of the squared error that a split must remove, for each existing split."""
    min_coef_variation: float
    min_penalized_gain: float
    """The penalized gain that a move must exceed, per unit of complexity that it adds."""
    min_support: int
    """The rows, and for counts also the events, that each group, band and segment needs."""
    min_hinge_rows: int
    """The rows on each side of a knot. A slope needs more, since its outer rows have leverage."""
    events_per_weight: float
    """The expected events for each unit of working weight. NaN unless the targets are counts."""


class TermWorkspace(NamedTuple):
    """Buffers for kernels, which cannot allocate. `make_term_workspace` gives the shapes."""

    row_order: IntArray
    """The rows in use, ordered so that each node's rows are contiguous."""
    row_buffer: IntArray
    node_ranges: IntArray
    """Each node's start and end in `row_order`, and its depth."""
    linear_predictor: FloatArray
    """The sum of the terms. Like `residuals` and `weights`, it is aligned with `row_order`."""
    residuals: FloatArray
    weights: FloatArray
    value_buffer: FloatArray
    lanes: Array
    """The values that histograms sum for each row: 1, w, w·r, then w·r·f, w·f and w·f² for each
    partner's input f, where w is the weight and r is the residual."""
    histograms: FloatArray
    lane_sums: Array
    basis: FloatArray
    sum_buffers: FloatArray
    bin_order: IntArray
    sort_keys: FloatArray
    partner_indices: IntArray
    index_buffer: IntArray
    input_block: FloatArray
    leaf_gram: FloatArray
    gram: FloatArray
    largest_errors: FloatArray
    bin_row_counts: FloatArray
    row_positions: IntArray
    step_sizes: FloatArray
    bin_groups: IntArray
    conflicts: BoolArray


def make_term_table(design: DesignMatrix, capacity: int) -> TermTable:
    return TermTable(
        records=np.zeros(capacity, TERM_DTYPE),
        category_masks=np.zeros((capacity, _get_max_bin_count(design)), np.bool_),
    )


def make_term_workspace(design: DesignMatrix, row_count: int, capacity: int) -> TermWorkspace:
    bin_count = _get_max_bin_count(design)
    node_count = 2 * capacity + 1
    padded_size = capacity + 5  # the terms, the response and the overrun of a Gram matrix tile
    return TermWorkspace(
        row_order=np.empty(row_count, np.int32),
        row_buffer=np.empty(row_count, np.int32),
        node_ranges=np.zeros((node_count, 3), np.int64),
        linear_predictor=np.empty(row_count),
        residuals=np.empty(row_count),
        weights=np.empty(row_count),
        value_buffer=np.empty(row_count),
        lanes=np.empty((row_count, LANE_COUNT), np.float32),
        histograms=np.empty((node_count, bin_count, 3)),
        lane_sums=np.empty((bin_count, LANE_COUNT), np.float32),
        basis=np.empty((MAX_COLUMN_TERMS + 2, bin_count)),
        sum_buffers=np.empty((2, 2 * LANE_COUNT)),
        bin_order=np.empty(bin_count, np.int64),
        sort_keys=np.zeros(bin_count),
        partner_indices=np.empty(PARTNER_COUNT, np.int64),
        index_buffer=np.empty(capacity + 1, np.int64),
        input_block=np.zeros((padded_size, BLOCK_ROWS)),
        leaf_gram=np.empty((padded_size, padded_size)),
        gram=np.empty((capacity + 1, capacity + 1)),
        largest_errors=np.empty(OUTLIER_BUFFER_SIZE),
        bin_row_counts=np.empty(bin_count),
        row_positions=np.empty(row_count, np.int32),
        step_sizes=np.empty(row_count),
        bin_groups=np.empty(bin_count, np.int64),
        conflicts=np.empty((capacity, capacity), np.bool_),
    )


def _get_max_bin_count(design: DesignMatrix) -> int:
    return int(design.columns["bin_count"].max(initial=MAX_EDGES + 1))


@compile_inline
def get_parent_term(node: int) -> int:
    """Return the index of the term that `node` is a side of, or -1 for the root."""
    return (node - 1) >> 1


@compile_inline
def get_row_range(node_ranges: IntArray, node: int) -> tuple[int, int]:
    return node_ranges[node, 0], node_ranges[node, 1]


@compile_inline
def get_slope_range(term: StructuredRecord) -> tuple[float, float]:
    """Return the scaled values between which a slope rises."""
    low = min(max(term["low"], term["min_value"]), term["high"])
    return low, max(min(term["high"], term["max_value"]), low)


@compile_inline
def is_leaf(terms: TermTable, term_count: int, node: int) -> bool:
    for index in range(term_count):
        if terms.records[index]["dependent_count"] and terms.records[index]["node"] == node:
            return False
    return node == 0 or terms.records[get_parent_term(node)]["dependent_count"] > 0


@compile_inline
def reset_term(
    term: StructuredRecord, kind: int, node: int, column_index: int, transform: int
) -> None:
    term["kind"] = kind
    term["node"] = node
    term["column"] = column_index
    term["transform"] = transform
    term["edge_bin"] = -1
    term["low"] = term["min_value"] = -np.inf
    term["high"] = term["max_value"] = np.inf
    term["coefficient"] = term["penalty"] = term["score"] = term["prior_precision"] = 0.0
    term["dependent_count"] = 0
    term["is_selected"] = term["is_excluded"] = term["is_fixed"] = term["has_leaf_sides"] = False


@compile_inline
def copy_term(design: DesignMatrix, terms: TermTable, source: int, destination: int) -> None:
    terms.records[destination] = terms.records[source]
    if terms.records[source]["kind"] == CATEGORY_TERM:
        for bin_index in range(design.columns[terms.records[source]["column"]]["bin_count"]):
            terms.category_masks[destination, bin_index] = terms.category_masks[source, bin_index]


@compile_subroutine
def offer_candidate(design: DesignMatrix, terms: TermTable, start: int, end: int) -> None:
    """Let the term in the last slot replace the candidate from `start` to `end` that scores lowest,
    if it scores higher."""
    source = len(terms.records) - 1
    term = terms.records[source]
    if term["node"]:
        term["penalty"] += NON_ROOT_PENALTY
        term["score"] -= NON_ROOT_PENALTY
    elif design.columns[term["column"]]["is_required"]:
        term["score"] += REQUIRED_BONUS
    weakest = start
    for index in range(start, end):
        if terms.records[index]["score"] < terms.records[weakest]["score"]:
            weakest = index
    if term["score"] > terms.records[weakest]["score"]:
        copy_term(design, terms, source, weakest)
