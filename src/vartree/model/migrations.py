"""Migrating model files of earlier format versions."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import combinations
from typing import Any

import msgspec

from vartree.data.number_styles import are_years
from vartree.model.file_format import FORMAT_VERSION, SerializedModel, SerializedNode
from vartree.model.file_reader import InconsistentModelError, build_model
from vartree.model.formulas import (
    CollapsedLeafFit,
    Formula,
    IndicatorTerm,
    SlopeTerm,
    Term,
    TermSummary,
)
from vartree.model.model import Model
from vartree.model.scenarios import HeldOutErrors
from vartree.model.tree_operations import propagate_errors
from vartree.model.validation import ValidationResult
from vartree.model.version_2_validation import Version2Validation, convert_validation


def read_model(text: bytes, version: int) -> Model:
    """Decode and validate the text of a model file of the given `version`."""
    if version == 1:
        document = migrate_version_1(text)
    elif version == 2:
        document = _migrate_version_2(msgspec.json.decode(text, type=_Version2File))
    else:
        document = msgspec.json.decode(text, type=SerializedModel)
    if all(map(_has_standalone_formula, document.nodes)):
        return _convert_standalone_formulas(document)
    return build_model(document)


class _Version2File(SerializedModel):
    validation: Version2Validation | None = None  # type: ignore[assignment]


def _migrate_version_2(version_2: _Version2File) -> SerializedModel:
    """Version 3 stores the validation results by scenario, and otherwise only adds fields."""
    validation = None
    if version_2.validation:
        root = version_2.nodes[0]
        mean_exposure = None
        if version_2.exposure is not None and root.row_count:
            mean_exposure = (root.weight or root.row_count) / root.row_count
        try:
            validation = convert_validation(
                version_2.validation, version_2.settings.criterion, mean_exposure
            )
        except ValueError as error:
            raise InconsistentModelError(str(error)) from None
    fields = msgspec.structs.asdict(version_2)
    fields.update(version=FORMAT_VERSION, validation=validation)
    return SerializedModel(**fields)


class _Version1File(msgspec.Struct, forbid_unknown_fields=True):
    """The part of the schema that the migration relies on. The rest is validated afterwards."""

    format: str
    version: int
    target: str
    named: bool
    settings: dict[str, Any]
    columns: list[Any]
    nodes: list[dict[str, Any]]
    validation: dict[str, Any] | None = None


def migrate_version_1(text: bytes) -> SerializedModel:
    version_1 = msgspec.json.decode(text, type=_Version1File)
    for node in version_1.nodes:
        node.pop("margin", None)  # how far the threshold could be rounded for print
    if version_1.validation and version_1.nodes:
        version_1.validation["rows"] = version_1.nodes[0].get("rows")
        if version_1.validation.get("rule") == "auto":
            version_1.validation["rule"] = "min"
    document = _migrate_version_2(msgspec.convert(msgspec.structs.asdict(version_1), _Version2File))
    if document.validation:
        selected_size = _infer_selected_size(document.validation, document.nodes[0].sd)
        document.validation = msgspec.structs.replace(
            document.validation, selected_size=selected_size
        )
    thresholds: dict[str | None, list[float]] = defaultdict(list)
    for split in document.nodes:
        if split.threshold is not None:
            thresholds[split.column].append(split.threshold)
    document.columns = tuple(
        msgspec.structs.replace(column, style="year")
        if column.kind == "number" and are_years(thresholds[column.name])
        else column
        for column in document.columns
    )
    return document


def _infer_selected_size(validation: ValidationResult, sd: float) -> int:
    """Return the size that version 1's rule selected. The tree may have been pruned since."""
    rule, scores = validation.pruning_rule, validation.subtree_scores
    tolerance = 1 + 1e-9
    if isinstance(rule, str):
        best = min(scores, key=lambda score: score.cv_error)
        allowance = best.cv_se if rule == "1se" else 0.0
        limit = (best.cv_error + allowance) * tolerance
        return next(score.size for score in scores if score.cv_error <= limit)
    return next(
        (score for score in scores if score.alpha * sd * sd <= rule * tolerance), scores[-1]
    ).size


def _has_standalone_formula(node: SerializedNode) -> bool:
    """Whether the node has a version 1 formula, which version 2 also saved unchanged."""
    formula = node.formula
    if formula is None or formula.is_shared:
        return False
    return formula.link == "identity" and not formula.summaries and formula.collapsed_fit is None


def _convert_standalone_formulas(document: SerializedModel) -> Model:
    """Build a model in which splits add 0, so that each leaf's sum is unchanged, bit for bit."""
    for node in document.nodes:
        assert node.formula is not None
        node.formula = _convert_formula(node.formula, is_split=bool(node.children))
    if document.validation:
        # The smallest size is a formula, so the variance stands in for the loss of the mean.
        variance = float(document.nodes[0].sd > 0)
        baseline = HeldOutErrors(variance, variance, None)
        scenarios = {
            name: msgspec.structs.replace(scenario, baseline=baseline)
            for name, scenario in document.validation.scenarios.items()
        }
        document.validation = msgspec.structs.replace(
            document.validation, baseline_error=variance, **scenarios
        )
    model = build_model(document)
    return replace(model, tree=propagate_errors(model.tree, model.tree.leaves), validated_tree=None)


def _convert_formula(formula: Formula, is_split: bool) -> Formula:
    """A split's stand-alone formula applies only once the split is a leaf."""
    summaries = _summarize_terms(formula.terms)
    if not is_split:
        return msgspec.structs.replace(formula, is_shared=True, summaries=summaries)
    as_leaf = CollapsedLeafFit(formula.intercept, formula.rmse, formula.terms, summaries)
    return msgspec.structs.replace(
        formula, is_shared=True, intercept=0.0, terms=(), collapsed_fit=as_leaf
    )


def _summarize_terms(terms: tuple[Term, ...]) -> tuple[TermSummary, ...]:
    """Return one effect for each column, the strongest first. A slope's clip bounds stand in for
    the column's usual range."""
    effects = []
    for column in sorted({term.column for term in terms}):
        column_terms = [term for term in terms if term.column == column]
        ranges = ((term.low, term.high) for term in column_terms if isinstance(term, SlopeTerm))
        effects.append(
            TermSummary(column, _compute_sum_sd(column_terms), *next(ranges, (0.0, 0.0)))
        )
    return tuple(sorted(effects, key=lambda effect: -effect.sd))


def _compute_sum_sd(terms: list[Term]) -> float:
    """Return the SD of the sum of one column's terms, from the moments of each.

    Indicators on one column are mutually exclusive. A slope imputes the mean, so it is
    uncorrelated with the indicator of missing values.
    """
    scale = math.hypot(*(term.coefficient * term.input_sd for term in terms))
    if not scale:
        return 0.0
    means = [
        term.coefficient * term.input_mean / scale
        for term in terms
        if isinstance(term, IndicatorTerm)
    ]
    covariance = -sum(first * second for first, second in combinations(means, 2))
    return scale * math.sqrt(max(1 + 2 * covariance, 0.0))
