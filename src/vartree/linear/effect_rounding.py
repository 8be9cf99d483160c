"""The precision to which effects are rounded, and removing the bias that rounding adds."""

import dataclasses
import math

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray
from vartree.data.dataset import FeatureTable
from vartree.model.effect_derivation import round_base
from vartree.model.effects import NetEffects
from vartree.model.prediction import predict_rows
from vartree.model.tree import Tree

ROUNDING_ERROR_FRACTION = 0.02  # rounding may change an effect by this fraction of the error
MIN_RELATIVE_NOISE = 1e-4  # of the targets' range; the search cannot resolve smaller errors
CENTERING_ROWS = 2_000


def compute_precision(
    y: FloatArray, errors: FloatArray, target_scale: float, is_log: bool
) -> float:
    """Return `NetEffects.precision`.

    `y` and `errors` are divided by `target_scale`. `errors` may cover only a subsample.
    """
    noise_sd = min(math.sqrt(np.mean(errors**2)), 3 * abs(errors).mean())
    noise_sd = max(noise_sd, MIN_RELATIVE_NOISE * float(np.ptp(y)))
    if is_log:
        return ROUNDING_ERROR_FRACTION * float(min(noise_sd / y.mean(), 0.5))
    return ROUNDING_ERROR_FRACTION * float(noise_sd * target_scale)


def center_effects(
    tree: Tree, net: NetEffects, table: FeatureTable, fitted: FloatArray, weights: FloatArray
) -> NetEffects:
    """Adjust the base so that the sample `table` has the mean of its `fitted` predictions.

    Rounding and the straight segments that replace a logarithm would otherwise add a bias.
    """
    if not net.effects:
        return net
    predictions = predict_rows(dataclasses.replace(tree, net_effects=net), table)
    fractions = weights / weights.sum()
    bias = net.apply_link(float(fractions @ predictions)) - net.apply_link(
        float(fractions @ fitted)
    )
    base = round_base(net.apply_link(net.base) - bias, net.precision, net.link == "log")
    return structs.replace(net, base=base)
