"""Selecting the rows of a partition that belong to given nodes."""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.data.schema import Column
from vartree.model.prediction import gather_leaf_values
from vartree.model.tree import Tree
from vartree.tree.distributed.partitioned_dataset import EncodedPartition, to_dataset

NO_SLOT = -1


class RowSelector(NamedTuple):
    """Selects the training rows that reach certain leaves of a partially grown `tree`.

    The selected leaves are numbered from 0. That number, a leaf's *slot*, indexes a pass's results.
    """

    columns: tuple[Column, ...]
    excludes_holdout: bool
    """Whether to omit the rows in each partition's `holdout_mask`."""
    tree: Tree
    node_slots: IntArray
    """The slot of each node of `tree`, or `NO_SLOT`. Shape (node_count,)."""

    def select_rows(self, partition: EncodedPartition) -> tuple[Dataset, IntArray, IntArray]:
        """Return (dataset, rows, slot_starts), where `rows` are row indices sorted by slot.

        The rows of slot i are `rows[slot_starts[i] : slot_starts[i + 1]]`.
        """
        dataset = to_dataset(partition, self.columns)
        slot_count = int(self.node_slots.max()) + 1
        # The sort key is slot + 1, so unselected rows have key 0 and come first. NumPy's stable
        # sort takes linear time for small integer types.
        node_keys = (self.node_slots + 1).astype(np.min_scalar_type(slot_count))
        row_keys, _ = gather_leaf_values(self.tree, dataset.table, node_keys)
        if dataset.weights is not None:
            row_keys[dataset.weights == 0] = 0
        if self.excludes_holdout:
            row_keys[partition.holdout_mask] = 0
        order = row_keys.argsort(kind="stable")
        all_keys = np.arange(slot_count + 1, dtype=row_keys.dtype)
        key_ends = np.searchsorted(row_keys, all_keys, side="right", sorter=order)
        unselected_count = key_ends[0]
        return dataset, order[unselected_count:], key_ends - unselected_count
