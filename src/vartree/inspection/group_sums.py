"""Sums over hashed groups of rows, from which the dependence within groups is estimated."""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray

BUCKET_COUNT = 2**16
"""Groups that share a bucket count as one group, so this bounds the memory and the group count."""
MAX_MAGNITUDE = 1e100  # keeps the squared sums finite


class ClusterVariances(NamedTuple):
    group_count: float
    """Kish's effective number of groups."""
    pair_fraction: float
    """The probability that two weighted random draws are different rows of one group."""
    row_variance: float
    """The variance of the weighted mean if rows are independent."""
    group_variance: float
    """Its cluster-robust variance, or NaN if there is about one group."""
    value_variance: float
    """The variance of one row's value."""


class GroupSums:
    """Accumulates one weighted value per row."""

    def __init__(self) -> None:
        self._bucket_sums = np.zeros((2, BUCKET_COUNT))
        """The weight and the weighted value of each bucket."""
        self._products = np.zeros((2, 2))
        """The sums over rows of the products of those two quantities."""

    def add_rows(self, buckets: IntArray, weights: FloatArray, values: FloatArray) -> None:
        """All arrays have shape (row_count,)."""
        columns = np.array([weights, weights * values.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)])
        self._products += columns @ columns.T
        self._bucket_sums += [np.bincount(buckets, column, BUCKET_COUNT) for column in columns]

    def compute_statistics(self) -> ClusterVariances:
        total_weight = self._bucket_sums[0].sum()
        weights, sums = self._bucket_sums / total_weight
        products = self._products / total_weight**2
        centering = np.array([-sums.sum(), 1.0])
        row_variance = max(float(centering @ products @ centering), 0.0)
        group_count = 1 / float(weights @ weights)
        group_variance = np.nan
        if group_count > 1.5:
            deviations = sums - weights * sums.sum()
            group_variance = float(deviations @ deviations) * group_count / (group_count - 1)
        return ClusterVariances(
            group_count=group_count,
            pair_fraction=max(1 / group_count - float(products[0, 0]), 0.0),
            row_variance=row_variance,
            group_variance=group_variance,
            value_variance=row_variance / float(products[0, 0]),
        )
