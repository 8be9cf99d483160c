"""The stability of a tree's top splits under resampling.

It is separate from `evaluation` because it fits trees, and so imports the training code.
"""

from typing import Any

from vartree.api.labeled_data import LabeledData, encode_training_data, read_group_ids
from vartree.data.frame_adapters import collect_lazy_frame
from vartree.inspection.stability import compute_stability_metrics
from vartree.model.model import Model
from vartree.render.text.stability_result import Stability, build_stability


def measure_stability(
    model: Model,
    data: LabeledData,
    groups: Any,
    resample_count: int,
    random_state: Any,
    n_jobs: int | None,
) -> Stability:
    """Fit a tree on each of `resample_count` random halves of the training `data`."""
    data = data._replace(X=collect_lazy_frame(data.X))  # it is read more than once
    training_data = encode_training_data(model, data)
    group_ids = read_group_ids(model, data.X, groups)
    metrics = compute_stability_metrics(
        model, training_data, group_ids, resample_count, random_state, n_jobs
    )
    return build_stability(metrics)
