"""Hashes that identify the groups of dependent rows, without storing their values."""

from collections.abc import Iterable

import numpy as np

from vartree.data.arrays import Array
from vartree.data.row_hashing import mix_hashes
from vartree.data.schema import Column, compute_checksum

KEY_HASH_DTYPE = np.dtype("<u4")


def hash_group_keys(key_columns: Iterable[tuple[Column, Array]]) -> Array:
    """Return a hash of each row's values in one or more columns; all have shape (row_count,).

    A category is hashed by its text, so the hash does not depend on the category codes.
    """
    hashes = np.zeros(1, np.uint64)
    for column, values in key_columns:
        numbers = values.astype(np.float64) + 0.0  # adding 0.0 converts -0.0 to 0.0
        if column.is_categorical:
            texts = (category.strip().casefold() for category in column.categories)
            checksums = np.array([*map(compute_checksum, texts), np.nan])
            numbers = checksums[np.fmin(numbers, len(column.categories)).astype(np.intp)]
        numbers[np.isnan(numbers)] = np.nan  # one bit pattern
        hashes = hashes + numbers.view(np.uint64)
        mix_hashes(hashes)
    return hashes.astype(KEY_HASH_DTYPE)
