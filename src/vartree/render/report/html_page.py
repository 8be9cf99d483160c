"""Assembling the data, the template, the style sheet and the scripts into one HTML file."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, Template

from vartree.inspection.importance import rank_columns_by_importance
from vartree.inspection.splits.disclosure import MIN_DISCLOSED_ROWS
from vartree.model.dataset_matching import TrainingData
from vartree.model.model import Model
from vartree.render.report.chart_data import build_distribution_data, build_pruning_curve_data
from vartree.render.report.effects_section import build_effects_section
from vartree.render.report.node_data import build_node_data, quote_if_unprintable
from vartree.render.report.printed_rules import build_split_rules, get_input_notes
from vartree.render.report.split_data import build_split_data
from vartree.render.text import formatting
from vartree.render.text.accuracy_summary import list_accuracy_paragraphs
from vartree.render.text.effect_tables import EffectTable, build_effect_tables
from vartree.render.text.fit_summary import describe_fit
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.pruning_tables import build_pruning_table, get_error_keys

if TYPE_CHECKING:
    from vartree.render.text.evaluation_result import Evaluation

# The scripts are concatenated in this order and share one scope.
SCRIPT_NAMES = (
    "dom",
    "model",
    "charts",
    "effect_charts",
    "diagram",
    "viewport",
    "actions",
    "panel",
    "effects",
    "calculation",
    "parsing",
    "form",
    "leaves",
    "main",
)
MAX_IMPORTANCE_BARS = 5
MAX_PRINTED_LEAVES = 100
"""A tree of means with more leaves prints as it is shown, and not in full."""


def render_page(
    model: Model,
    max_nodes: int,
    training: TrainingData | None = None,
    test: Evaluation | None = None,
    n_jobs: int | None = 1,
    is_embedded: bool = False,
) -> str:
    """Return a page with the first `max_nodes` nodes. `is_embedded` selects a compact layout."""
    node_count = min(max_nodes, model.tree.node_count)
    tables = build_effect_tables(model) if model.tree.is_linear else []
    data = _build_script_data(model, tables, training, node_count, n_jobs)
    explanations = data["explanations"].values()
    style = _read_asset("report.css")
    script = "\n".join(['"use strict";', *(_read_asset(f"{name}.js") for name in SCRIPT_NAMES)])
    return _load_template().render(
        data=data,
        style=style,
        style_hash=_compute_csp_hash(style),
        script=script,
        script_hash=_compute_csp_hash(script),
        is_embedded=is_embedded,
        is_validated=model.validation is not None,
        has_all_nodes=node_count == model.tree.node_count,
        total_node_count=model.tree.node_count,
        included_node_count=node_count,
        searched_node_count=sum("ranking" in explanation for explanation in explanations),
        accuracy_paragraphs=list_accuracy_paragraphs(model),
        statistics=_format_tree_statistics(model),
        fit_summary=describe_fit(model, include_row_values=False),
        importance_bars=_build_importance_bars(model),
        effects=build_effects_section(model, tables) if model.tree.is_linear else None,
        split_rules=build_split_rules(model) if data["printsAllNodes"] else [],
        input_notes=get_input_notes(model),
        test_blocks=_build_test_blocks(test) if test else [],
    )


def _build_script_data(
    model: Model,
    tables: list[EffectTable],
    training: TrainingData | None,
    node_count: int,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the JSON document that the scripts read. Its keys are internal to the page."""
    tree, display = model.tree, MetricDisplay(model)
    return {
        "names": {
            "target": quote_if_unprintable(model.target_description),
            "value": display.value_name,
            "dispersion": display.dispersion_name,
            "weight": display.weight_name,
            "impurity": display.objective.impurity_name,
            "loss": display.objective.loss_name,
        },
        "hasTrainingData": training is not None,
        "printsAllNodes": node_count == tree.node_count
        and (tree.is_linear or len(tree.leaves) <= MAX_PRINTED_LEAVES),
        "explanations": build_split_data(model, training, node_count, n_jobs),
        **build_node_data(model, tables, training, node_count),
        "distributions": build_distribution_data(model, training, node_count),
        "pruningCurve": build_pruning_curve_data(model),
    }


def _read_asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=FunctionLoader(_read_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("report.html")


def _compute_csp_hash(source: str) -> str:
    """Return the hash by which a Content-Security-Policy allows an inline script or style sheet."""
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()


def _format_tree_statistics(model: Model) -> dict[str, str]:
    tree = model.tree
    statistics = {"Training rows": f"{tree.row_count[0]:,}"}
    if tree.is_linear:
        statistics["Terms"] = f"{tree.term_count:,}"
    if tree.node_count > 1:
        statistics["Leaves"] = f"{len(tree.leaves):,}"
        statistics["Depth"] = f"{tree.depth[-1]:,}"
    statistics["Columns used"] = f"{len(model.required_indices):,} of {len(model.columns):,}"
    if model.validation:
        display = MetricDisplay(model)
        *_, score_key = get_error_keys(display)
        selected_row = next(row for row in build_pruning_table(model) if row["this_tree"])
        statistics[f"Cross-validated {display.score_name}"] = f"{selected_row[score_key]:z.3f}"
    return statistics


def _build_importance_bars(model: Model) -> list[dict[str, str]]:
    """Return a bar for each top column, and one for all others if there are two or more."""
    bars = [
        (quote_if_unprintable(name), importance)
        for name, importance in rank_columns_by_importance(model)
    ]
    other_bars = bars[MAX_IMPORTANCE_BARS:]
    if len(other_bars) > 1:
        other_importance = sum(importance for _, importance in other_bars)
        bars[MAX_IMPORTANCE_BARS:] = [(f"{len(other_bars):,} others", other_importance)]
    max_importance = max((importance for _, importance in bars), default=0) or 1
    return [
        {
            "name": name,
            "percent": formatting.format_percent(importance),
            "width": f"{importance / max_importance:.1%}",
        }
        for name, importance in bars
    ]


def _build_test_blocks(test: Evaluation) -> list[str | dict[str, Any]]:
    """Return the paragraphs and tables of `test`. The first and the last are paragraphs."""
    blocks: list[str | dict[str, Any]] = []
    for part in test.build_sections(MIN_DISCLOSED_ROWS):
        if isinstance(part, str):
            blocks.append(part)
        else:
            alignments, rows = part.format_cells()
            blocks.append({"alignments": alignments, "rows": rows, "note": part.note})
    return blocks
