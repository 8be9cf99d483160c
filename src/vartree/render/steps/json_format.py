"""The JSON form of a worked calculation.

Its keys and their order are public, so they are spelled out here, apart from the field names in
`vartree.inspection.splits.records`, which documents the values.
"""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from vartree.inspection.splits.impurity_convention import ImpurityConvention
from vartree.inspection.splits.records import (
    AblationResult,
    CandidateTable,
    ColumnAnalysis,
    FormulaSummary,
    GroupStatistics,
    LinearAnalysis,
    NodeAnalysis,
    SplitEvaluation,
    SplitOverride,
)
from vartree.model.file_format import STOP_REASON_NAMES
from vartree.model.model import Model
from vartree.render.steps.branch_names import format_branch_name, format_group_name
from vartree.render.steps.column_section import REJECTION_NAMES
from vartree.render.steps.data_preview import DataPreview
from vartree.render.steps.linear_section import (
    format_ablation_name,
    format_node_formula,
)
from vartree.render.text import formatting
from vartree.render.text.effect_formulas import get_formula_notes
from vartree.render.text.effect_notes import format_clip_bounds


def render_json(
    model: Model,
    analyses: Iterable[NodeAnalysis],
    preview: DataPreview | None,
    convention: ImpurityConvention | None,
) -> str:
    document = {
        "target": model.target_description,
        "settings": model.settings,
        "nodes": [_serialize_node(model, analysis) for analysis in analyses],
        "table": preview and {"header": preview.header, "rows": preview.rows},
        "convention": convention and {"measure": convention.measure, "ddof": convention.ddof},
    }
    # msgspec encodes the settings and writes non-finite floats as null. json escapes to ASCII.
    return json.dumps(msgspec.json.decode(msgspec.json.encode(document)), indent=2)


def _serialize_node(model: Model, analysis: NodeAnalysis) -> dict[str, Any]:
    convention_best = None
    if analysis.convention_best:
        column_name, split = analysis.convention_best
        convention_best = [column_name, _serialize_split(split)]
    return {
        "node": analysis.node,
        "depth": analysis.depth,
        "path": list(map(format_branch_name, analysis.path)),
        "unit": analysis.target_scale,
        "parent": _serialize_group(analysis.statistics),
        "cv": analysis.coef_variation,
        "share": analysis.weight_fraction,
        "ranking": list(map(_serialize_column, analysis.ranking)),
        "unsplittable": analysis.unsplittable_columns,
        "winner": analysis.best_column_name,
        "children": {
            child: format_branch_name(condition) for child, condition in analysis.children.items()
        },
        "stop": STOP_REASON_NAMES.get(analysis.stop_reason),
        "alpha": analysis.alpha,
        "within": analysis.value_bounds,
        "chosen": analysis.split_override and _serialize_override(analysis.split_override),
        "linear": analysis.linear and _serialize_linear_analysis(model, analysis, analysis.linear),
        "own_score": analysis.objective_score,
        "own_cv": analysis.objective_coef_variation,
        "rival": convention_best,
    }


def _serialize_group(group: GroupStatistics) -> dict[str, Any]:
    return {
        "name": format_group_name(group),
        "rows": group.row_count,
        "weight": group.weight,
        "mean": group.mean,
        "variance": group.variance,
        "sd": group.sd,
        "values": group.targets,
        "weights": group.weights,
        "value": group.value,
        "impurity": group.impurity,
    }


def _serialize_split(split: SplitEvaluation) -> dict[str, Any]:
    reason = split.rejection_reason
    return {
        "branches": list(map(_serialize_group, split.branches)),
        "n_branches": split.branch_count,
        "threshold": split.threshold,
        "weighted": split.combined_impurity,
        "reduction": split.reduction,
        "allowed": split.is_allowed,
        "best": split.is_best,
        "ruled_out": None if reason is None else REJECTION_NAMES[reason],
    }


def _serialize_candidates(candidates: CandidateTable) -> dict[str, Any]:
    return {
        "count": candidates.candidate_count,
        "n_tied": candidates.tie_count,
        "shown": list(map(_serialize_split, candidates.splits)),
        "n_levels": candidates.level_count,
        "levels": list(map(_serialize_group, candidates.levels)),
        "in_order": candidates.is_ordinal,
        "round_to": candidates.round_to,
        "rival": candidates.convention_best and _serialize_split(candidates.convention_best),
        "curve": candidates.curve,
    }


def _serialize_column(analysis: ColumnAnalysis) -> dict[str, Any]:
    return {
        "name": analysis.name,
        "kind": analysis.column.kind,
        "best": _serialize_split(analysis.best),
        "factor": analysis.penalty_factor,
        "score": analysis.score,
        "tied": analysis.is_tied,
        "too_wide": analysis.exceeds_leaf_budget,
        "is_barred": analysis.violates_constraint,
        "detailed": analysis.is_detailed,
        "candidates": analysis.candidates and _serialize_candidates(analysis.candidates),
    }


def _serialize_override(override: SplitOverride) -> dict[str, Any]:
    return {
        "column": override.column_name,
        "by_hand": override.is_manual,
        "reduction": override.reduction,
        "cost": override.cost,
    }


def _serialize_linear_analysis(
    model: Model, analysis: NodeAnalysis, linear: LinearAnalysis
) -> dict[str, Any]:
    def serialize_ablation(ablation: AblationResult) -> dict[str, Any]:
        return {
            "name": format_ablation_name(ablation),
            "cost": ablation.term_count,
            "error": ablation.error,
            "rise": ablation.error_increase,
            "worth": ablation.gain_ratio,
        }

    return {
        "own": _serialize_formula(model, linear.formula, formatting.ALL_ROWS),
        "link": linear.link,
        "predictions": linear.predictions,
        "notes": get_formula_notes(model),
        "error": linear.error,
        "noise": linear.null_gain,
        "terms": list(map(serialize_ablation, linear.terms)),
        "split": linear.split and serialize_ablation(linear.split),
        "branches": [
            _serialize_formula(model, branch, format_branch_name(analysis.children[branch.node]))
            for branch in linear.branches
        ],
    }


def _serialize_formula(model: Model, summary: FormulaSummary, name: str) -> dict[str, Any]:
    """The numbers in `formula` and `limits` are not divided by the target scale."""
    return {
        "name": name,
        "rows": summary.row_count,
        "weight": summary.weight,
        "formula": format_node_formula(model, summary.node),
        "limits": format_clip_bounds(model, summary.node),
        "rmse": summary.rmse,
        "adds": summary.node > 0,  # whether `formula` is added to the ancestors' effects
    }
