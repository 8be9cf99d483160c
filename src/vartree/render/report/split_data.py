"""The page's explanations of the largest nodes: equations, column rankings and gain curves."""

from typing import Any

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.inspection.splits.candidate_splits import find_largest_indices
from vartree.inspection.splits.disclosure import can_disclose_split
from vartree.inspection.splits.gain_curve import compute_gain_curve
from vartree.inspection.splits.node_targets import choose_target_scale
from vartree.inspection.splits.records import AnalysisOptions, ColumnAnalysis, NodeAnalysis
from vartree.inspection.splits.stored_splits import (
    compute_children_mse,
    compute_deviance_reduction,
    evaluate_stored_split,
)
from vartree.inspection.splits.tree_analysis import analyze_nodes, iter_largest_nodes
from vartree.model.dataset_matching import TrainingData
from vartree.model.model import Model
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.render.report.chart_data import build_gain_curve_data
from vartree.render.report.node_data import quote_if_unprintable
from vartree.render.steps.branch_names import format_split_name
from vartree.render.steps.decision_section import build_decision_section
from vartree.render.steps.document import EquationBlock, EquationLine, Paragraph
from vartree.render.steps.equations import (
    EquationFormatter,
    format_at_scale,
    format_value_at_scale,
    format_weighted_mean,
)
from vartree.render.text import formatting

MAX_EXPLAINED_SPLITS = 1_000
"""The number of splits that get equations, which need only the model."""
MAX_SEARCHED_NODES = 120
"""The number of nodes whose split search is repeated, which needs the training data and time."""
MAX_SEARCHED_CELLS = 40_000_000
"""The budget for those searches, in rows × columns."""
MAX_RANKED_COLUMNS = 5

# These options copy no training row into the analysis.
_OPTIONS = AnalysisOptions(max_detailed_columns=0, top_candidate_count=1, max_target_values=0)


def build_split_data(
    model: Model, training: TrainingData | None, node_count: int, n_jobs: int | None
) -> dict[int, dict[str, Any]]:
    """Return explanations by node. Equations cover only the first `node_count` nodes."""
    tree = model.tree
    splits = tree.splits[(tree.splits < node_count) & (tree.row_count[tree.splits] > 0)]
    largest_splits = splits[find_largest_indices(tree.row_count[splits], MAX_EXPLAINED_SPLITS)]
    explanations = {node: _explain_stored_split(model, node) for node in largest_splits.tolist()}
    if training is not None and not tree.is_linear:  # the split search compares constant leaves
        nodes = iter_largest_nodes(model, MAX_SEARCHED_NODES, MAX_SEARCHED_CELLS)
        for analysis in analyze_nodes(model, training, nodes, _OPTIONS, n_jobs):
            explanation = explanations.setdefault(analysis.node, {})
            explanation.update(_explain_search(model, training, analysis))
    return explanations


def _explain_stored_split(model: Model, node: int) -> dict[str, Any]:
    """Return the equations that follow from the statistics stored in the tree."""
    objective = get_objective(model.settings)
    target_scale = choose_target_scale(float(model.tree.sd[node]))
    explanation: dict[str, Any] = {"scaleText": "" if target_scale == 1 else f"{target_scale:g}"}
    if model.tree.is_linear:
        explanation["equations"] = _format_linear_equations(model.tree, node, target_scale)
    elif objective.is_moment_based or objective.is_quantile:
        parent, split = evaluate_stored_split(model, node, target_scale, _OPTIONS.max_listed)
        formatter = EquationFormatter(parent, model.settings)
        moment_lines = formatter.format_moments(parent, with_sd=True)
        explanation["equations"] = moment_lines + formatter.format_reduction(split)
        relative_reduction = split.reduction / (formatter.get_impurity(parent) or 1)
        explanation["reductionText"] = formatting.format_percent(relative_reduction)
    else:
        explanation["equations"] = _format_deviance_equations(model, node, target_scale)
    return explanation


def _format_deviance_equations(model: Model, node: int, target_scale: float) -> list[EquationLine]:
    tree = model.tree
    children = tree.get_children(node)
    value = float(tree.value[node]) / target_scale
    means = tree.mean[children] / target_scale
    value_text, *mean_texts = format_at_scale([value, *means], scale=value)
    reduction = compute_deviance_reduction(model, node, target_scale)
    expression = format_value_at_scale(reduction, scale=abs(reduction))

    # The expansion holds only if no monotonic constraint has clipped a child's mean.
    is_unclipped = (means == tree.value[children] / target_scale).all()
    if is_unclipped and len(children) <= _OPTIONS.max_listed:
        objective = get_objective(model.settings)
        losses = [objective.format_loss(mean_text, value_text, 0) for mean_text in mean_texts]
        expansion = format_weighted_mean(losses, tree.weight[children], tree.weight[node])
        expression = f"{expansion} = {expression}"
    return [("value", value_text), ("reduction in deviance", expression)]


def _format_linear_equations(tree: Tree, node: int, target_scale: float) -> list[EquationLine]:
    children = tree.get_children(node)
    node_rmse = float(tree.node_error[node]) / target_scale
    rmse_texts = format_at_scale(tree.node_error[children] / target_scale, scale=node_rmse)
    squares = [f"{rmse_text}²" for rmse_text in rmse_texts]
    expansion = format_weighted_mean(squares, tree.weight[children], tree.weight[node])
    mse = format_value_at_scale(compute_children_mse(tree, node, target_scale), scale=node_rmse**2)
    return [("weighted MSE", f"{expansion} = {mse}")]


def _explain_search(model: Model, training: TrainingData, analysis: NodeAnalysis) -> dict[str, Any]:
    """Return the column ranking, the decision and the gain curve of an analyzed node."""
    dataset = training.dataset
    rows = training.get_node_rows(analysis.node)
    formatter = EquationFormatter.from_analysis(analysis, model.settings)
    node_impurity = formatter.get_impurity(analysis.statistics) or 1
    top_columns = analysis.ranking[:MAX_RANKED_COLUMNS]
    max_score = max((column.score for column in top_columns), default=0) or 1
    explanation: dict[str, Any] = {
        "ranking": [
            {
                "columnName": quote_if_unprintable(column.name),
                "splitText": _format_disclosed_split(column, dataset, rows),
                "scoreText": formatting.format_fraction(column.score / node_impurity),
                "relativeScore": round(column.score / max_score, 3),
                "isWinner": column.name == analysis.best_column_name and not analysis.is_leaf,
                "isPenalized": column.penalty_factor < 1,
            }
            for column in top_columns
        ],
        "rankedColumnCount": len(analysis.ranking),
        "decision": _serialize_decision(analysis, model.settings, formatter),
    }
    winner = analysis.best_column
    if winner and not analysis.is_leaf and not analysis.split_override:
        reduction = winner.best.reduction
        explanation["reductionText"] = formatting.format_percent(reduction / node_impurity)
        curve = compute_gain_curve(model, dataset, rows, analysis, reduction)
        explanation["gainCurve"] = None if curve is None else build_gain_curve_data(curve)
    return explanation


def _format_disclosed_split(column: ColumnAnalysis, dataset: Dataset, rows: IntArray) -> str:
    """Return the column's best split without the column name, or "" if it could identify rows."""
    if not can_disclose_split(column, dataset, rows):
        return ""
    return format_split_name(column.best).removeprefix(f"{formatting.quote_name(column.name)} ")


def _serialize_decision(
    analysis: NodeAnalysis, settings: Settings, formatter: EquationFormatter
) -> list[dict[str, Any]]:
    """Return the decision's paragraphs and equations. The page has its own heading and table."""
    blocks: list[dict[str, Any]] = []
    for block in build_decision_section(analysis, settings, formatter):
        if isinstance(block, Paragraph):
            blocks.append({"text": block.text})
        elif isinstance(block, EquationBlock):
            blocks.append({"equations": block.lines})
    return blocks
