"""The sentences that tell a reader how to calculate a prediction from the effect tables."""

from collections import defaultdict

from vartree.data.number_styles import are_years
from vartree.model.formulas import SlopeTerm
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.effect_rows import (
    MISSING_LABEL,
    UNSEEN_LABEL,
    format_base,
    get_effect_kind,
)

UNLISTED_NOTE = (
    f"Missing values take {MISSING_LABEL} and unnamed categories {UNSEEN_LABEL}, if listed, and "
    "otherwise no effect."
)
SCOPE_NOTE = "A table that names leaves applies only to rows in those leaves."
APPROXIMATION_NOTE = "The curves are approximate, because this model's file has logarithmic terms."
CURVE_ROWS_NOTE = "A point's rows are those since the previous point; the last also has later ones."


def format_base_equation(model: Model) -> str:
    return f"{formatting.quote_name(model.target_description)} = {format_base(model)}"


def format_combination(model: Model) -> str:
    """Return a line such as "price = 180,000 + the effect of each column"."""
    net = model.net_effects
    equation = format_base_equation(model)
    if not net.effects:
        return equation
    operand = "× the factor" if net.link == "log" else "+ the effect"
    return f"{equation} {operand} of each column"


def format_base_note(model: Model) -> str:
    return f"The base, {format_base(model)}, is for a row with every column at its reference."


def format_interpolation_note(model: Model) -> str:
    if model.net_effects.link == "log":
        rule = "geometrically: a × (b / a)^t at fraction t of the way from a to b"
    else:
        rule = "along a straight line"
    return f"Between two points, interpolate {rule}. Beyond the end points, a curve is constant."


def format_clip_bounds(model: Model, node: int) -> str:
    """Return the range of the predictions of `node`, such as "0 to 950"."""
    formula = model.tree.formulas[node]
    bounds = [formula.low, formula.high]
    return " to ".join(formatting.format_number(bound, are_years(bounds)) for bound in bounds)


def format_clip_notes(model: Model) -> list[str]:
    """Return one sentence, or in a file of an earlier format one for each distinct range."""
    leaves_by_bounds = defaultdict(list)
    for leaf in model.tree.leaves.tolist():
        leaves_by_bounds[format_clip_bounds(model, leaf)].append(leaf)
    if len(leaves_by_bounds) == 1:
        return [f"The result is clipped to the range {bounds}." for bounds in leaves_by_bounds]
    return [
        f"In {formatting.format_leaf_list(leaves)}, the result is clipped to the range {bounds}."
        for bounds, leaves in leaves_by_bounds.items()
    ]


def has_approximate_curves(model: Model) -> bool:
    """Return whether the model predicts by logarithmic terms, which its curves approximate."""
    terms = (term for formula in model.tree.prediction_formulas for term in formula.terms)
    return any(isinstance(term, SlopeTerm) and term.is_log for term in terms)


def get_calculation_notes(model: Model) -> list[str]:
    """Return the notes that, with the base, the tree and the tables, determine any prediction."""
    effects = model.net_effects.effects
    kinds = [get_effect_kind(model.features[effect.column], effect) for effect in effects]
    notes = []
    if any(len(effect.leaves) < len(model.tree.leaves) for effect in effects):
        notes.append(SCOPE_NOTE)
    if "curve" in kinds:
        notes.append(format_interpolation_note(model))
    if has_approximate_curves(model):
        notes.append(APPROXIMATION_NOTE)
    if effects:
        notes.append(UNLISTED_NOTE)
    if any(model.features[index].style == "zero-one" for index in model.tree.used_columns):
        notes.append("In a column of zeros and ones, 0 and 1 stand for ≤ 0.5 and > 0.5.")
    return notes + format_clip_notes(model)
