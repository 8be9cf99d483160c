"""The validation results of format versions 1 and 2, and their conversion to scenarios."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from vartree.model.calibration import IntervalCalibration, PositiveCount
from vartree.model.error_scales import ScaleFunction
from vartree.model.formulas import NonNegativeFloat
from vartree.model.scenarios import FutureScenario, GroupScenario, HeldOutErrors, Scenario
from vartree.model.validation import PruningRule, SubtreeScore, ValidationResult, ValidationScheme


class _Score(SubtreeScore, frozen=True):
    latest_error: NonNegativeFloat | None = None


class _TemporalHoldout(msgspec.Struct, forbid_unknown_fields=True):
    column: str
    rows: PositiveCount
    baseline: NonNegativeFloat


class _Calibration(msgspec.Struct, forbid_unknown_fields=True):
    leaves: PositiveCount
    quantiles: tuple[float, ...]
    power: Annotated[float, Meta(ge=0, le=1)] | None = None


class Version2Validation(msgspec.Struct, forbid_unknown_fields=True):
    rule: PruningRule
    scheme: ValidationScheme
    folds: PositiveCount
    rows: PositiveCount
    sizes: Annotated[tuple[_Score, ...], Meta(min_length=1)]
    calibrations: Annotated[tuple[_Calibration, ...], Meta(min_length=1)]
    latest: _TemporalHoldout | None = None
    chosen: PositiveCount | None = None
    repeats: PositiveCount = 1
    baseline_error: NonNegativeFloat | None = None


def convert_validation(
    old: Version2Validation, criterion: str, mean_exposure: float | None
) -> ValidationResult:
    """Raise `ValueError` if `old` is inconsistent."""

    def to_errors(loss: float) -> HeldOutErrors:
        return HeldOutErrors(
            loss=loss,
            squared_error=loss if criterion in ("variance", "sdr") else None,
            absolute_error=loss if criterion == "absolute_error" else None,
        )

    exposure_fraction = 1.0 if mean_exposure else None
    fields: dict[str, Any] = {
        "held_out_count": old.rows,
        "errors": {score.size: to_errors(score.cv_error) for score in old.sizes},
        "baseline": to_errors(
            old.sizes[0].cv_error if old.baseline_error is None else old.baseline_error
        ),
        "calibrations": tuple(
            IntervalCalibration(
                entry.leaves, (entry.quantiles,), ScaleFunction(entry.power, exposure_fraction)
            )
            for entry in old.calibrations
        ),
    }
    future = FutureScenario(**fields) if old.scheme == "time-ordered" else None
    if old.latest and future is None:
        future = FutureScenario(
            held_out_count=old.latest.rows,
            errors={
                score.size: to_errors(score.latest_error)
                for score in old.sizes
                if score.latest_error is not None
            },
            baseline=to_errors(old.latest.baseline),
            calibrations=(),
            column=old.latest.column,
        )
    return ValidationResult(
        pruning_rule=old.rule,
        scheme=old.scheme,
        fold_count=old.folds,
        held_out_count=old.rows,
        subtree_scores=tuple(
            SubtreeScore(**{name: getattr(score, name) for name in SubtreeScore.__struct_fields__})
            for score in old.sizes
        ),
        selected_size=old.chosen,
        repeat_count=old.repeats,
        baseline_error=old.baseline_error,
        mean_exposure=mean_exposure,
        random=None if old.scheme in ("grouped", "time-ordered") else Scenario(**fields),
        future=future,
        new_group=GroupScenario(**fields) if old.scheme == "grouped" else None,
    )
