"""A tree with its summary and notes as plain text, in full or as a one-screen overview."""

from collections.abc import Iterable, Sequence

from vartree.inspection.importance import rank_columns_by_importance
from vartree.model.model import Model
from vartree.render.text import effect_notes, formatting
from vartree.render.text.accuracy_summary import list_accuracy_paragraphs
from vartree.render.text.diagnostic_notes import format_diagnostic_warnings
from vartree.render.text.display_tree import DisplayNode, select_display_nodes
from vartree.render.text.effect_lines import format_effect_lines, format_top_effect_lines
from vartree.render.text.effects_result import check_has_effects
from vartree.render.text.fit_summary import describe_fit
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.node_lines import COLLAPSED_SYMBOL, LEAF_SYMBOL, format_node_lines
from vartree.render.text.pruning_tables import format_size_options
from vartree.render.text.wrapping import (
    TERMINAL_WIDTH,
    get_display_width,
    truncate_middle,
    wrap_sentences,
)

SCREEN_LINES = 56  # a 60-line terminal also shows the command and its notices
MAX_OVERVIEW_DEPTH = 8
MAX_FOOTER_LINES = 16
MIN_EFFECT_LINES = 4
TOP_COLUMN_COUNT = 4
_MAX_COLUMN_NAME_WIDTH = 40
_MAX_SENTENCE_WIDTH = 3 * TERMINAL_WIDTH

type _LineBlocks = list[list[str]]
"""Groups of lines, which are separated by blank lines in the output."""


def format_tree(model: Model, test_summary: Sequence[str] = ()) -> str:
    """Format every node, effect and category, after any `test_summary`."""
    blocks = [
        *_format_header(model, test_summary),
        *_format_body(model),
        format_size_options(model),
        _wrap_paragraphs(describe_fit(model)),
    ]
    return _join_blocks(blocks)


def format_effects(model: Model) -> str:
    """Format a linear model's base, tree and effects, without the summary of its fit."""
    check_has_effects(model)
    return _join_blocks(_format_body(model))


def format_overview(
    model: Model, test_summary: Sequence[str] = (), full_text_option: str = "--all"
) -> str:
    """Format the tree, collapsed as far as necessary to fit one screen.

    `full_text_option` names the option or method that shows the full text.
    """
    if model.tree.node_count < SCREEN_LINES:
        full_text = format_tree(model, test_summary)
        if _fits_screen(full_text):
            return full_text

    header = _format_header(model, _truncate_sentences(list(test_summary)))
    equation = _format_equation(model)
    hint = f"This is an overview. For every node and category, use {full_text_option}."
    if model.tree.is_linear:
        hint = f"This is an overview. For every effect in full, use {full_text_option}."
    footer = [format_size_options(model), _format_overview_footer(model)]
    for max_terminal_nodes in range(min(len(model.tree.leaves), SCREEN_LINES // 3), 0, -1):
        display_nodes = select_display_nodes(model, max_terminal_nodes, MAX_OVERVIEW_DEPTH)
        node_lines, _ = _format_nodes(model, display_nodes, brief=True)
        legend = [*_format_legend(model, display_nodes), hint]
        line_count = _count_lines([*header, equation, node_lines, legend, *footer])
        # The effects get twice as many lines as the nodes, and need a blank line.
        required_count = 2 * len(node_lines) + 1 if model.tree.is_linear else 0
        if line_count + required_count <= SCREEN_LINES:
            break

    effect_lines = []
    if model.tree.is_linear:
        max_lines = max(SCREEN_LINES - line_count - 1, MIN_EFFECT_LINES)
        effect_lines = format_top_effect_lines(model, max_lines)
    blocks = [*header, equation, node_lines, effect_lines, legend, *footer]
    return _join_blocks([[truncate_middle(line) for line in block] for block in blocks])


def _format_body(model: Model) -> _LineBlocks:
    """Return all that is needed to calculate a prediction."""
    display_nodes = select_display_nodes(model, len(model.tree.leaves))
    blocks = [
        _format_equation(model),
        *_format_nodes(model, display_nodes, brief=False),
        _format_legend(model, display_nodes),
    ]
    if model.tree.is_linear:
        notes = effect_notes.get_calculation_notes(model)
        effects = model.net_effects.effects
        if any(effect.histogram and not effect.is_stepwise for effect in effects):
            notes.append(effect_notes.CURVE_ROWS_NOTE)
        blocks += [format_effect_lines(model), _wrap_paragraphs(notes)]
    return blocks


def _format_equation(model: Model) -> list[str]:
    if not model.tree.is_linear:
        return []
    paragraphs = [effect_notes.format_combination(model)]
    if model.net_effects.effects:
        paragraphs.append(effect_notes.format_base_note(model))
    return _wrap_paragraphs(paragraphs)


def _format_nodes(
    model: Model, display_nodes: list[DisplayNode], brief: bool
) -> tuple[list[str], list[str]]:
    """Apply `format_node_lines`, unless the model is a single formula."""
    if _is_single_formula(model):
        return [], []
    return format_node_lines(model, display_nodes, brief)


def _is_single_formula(model: Model) -> bool:
    return model.tree.is_linear and model.tree.node_count == 1


def _fits_screen(text: str) -> bool:
    lines = text.split("\n")
    return len(lines) <= SCREEN_LINES and max(map(get_display_width, lines)) <= TERMINAL_WIDTH


def _format_header(model: Model, test_summary: Sequence[str]) -> _LineBlocks:
    tree = model.tree
    size = formatting.format_count(len(tree.leaves), "leaf", "leaves")
    if tree.is_linear:
        size = f"{formatting.format_count(tree.term_count, 'term', 'terms')}, {size}"
    target = formatting.quote_name(model.target_description)
    title = f"Tree for {target}: {size}, depth {tree.depth[-1]:,}"
    sentences = list_accuracy_paragraphs(model)
    if _is_single_formula(model):  # the line of a node would state these
        rows = formatting.format_count(int(tree.row_count[0]), "row", "rows")
        resolution = formatting.compute_error_resolution(tree)
        (rmse,) = formatting.format_numbers(tree.node_error, resolution, as_years=False)
        sentences.append(f"Fitted on {rows}, with a training RMSE of {rmse}.")
    if len(model.required_indices) > 1:
        sentences.append(_format_top_columns(model))
    return [[title], _wrap_paragraphs(test_summary), _wrap_paragraphs(sentences)]


def _format_top_columns(model: Model) -> str:
    ranking = rank_columns_by_importance(model)
    entries = []
    for name, importance in ranking[:TOP_COLUMN_COUNT]:
        short_name = truncate_middle(formatting.quote_name(name), _MAX_COLUMN_NAME_WIDTH)
        entries.append(f"{short_name} {formatting.format_percent(importance)}")
    if omitted_count := len(ranking) - len(entries):
        entries.append(f"and {formatting.format_count(omitted_count, 'other', 'others')}")
    return f"Most important columns: {', '.join(entries)}."


def _format_legend(model: Model, display_nodes: list[DisplayNode]) -> list[str]:
    tree = model.tree
    symbols = []
    if not tree.is_linear:
        prediction = MetricDisplay(model).prediction_phrase
        symbols.append(f"{LEAF_SYMBOL} a leaf, which predicts {prediction}")
    elif len(display_nodes) > 1:
        symbols.append(f"{LEAF_SYMBOL} a leaf, which selects the effects that apply to its rows")
    if any(entry.is_collapsed for entry in display_nodes):
        symbols.append(f"{COLLAPSED_SYMBOL} a collapsed subtree")

    paragraphs = ["   ".join(symbols)] if symbols else []
    paragraphs += formatting.get_condition_notes(tree, (entry.condition for entry in display_nodes))
    return _wrap_paragraphs(paragraphs)


def _format_overview_footer(model: Model) -> list[str]:
    """Format the fit summary in at most `MAX_FOOTER_LINES`.

    If it is longer, the error and the warnings take priority.
    """
    sentences = _truncate_sentences(describe_fit(model))
    lines = _wrap_paragraphs(sentences)
    if len(lines) <= MAX_FOOTER_LINES:
        return lines
    high_priority = _truncate_sentences(format_diagnostic_warnings(model))
    kept: list[str] = []
    for sentence in dict.fromkeys([*sentences[:1], *high_priority, *sentences]):
        if len(_wrap_paragraphs([*kept, sentence])) < MAX_FOOTER_LINES:
            kept.append(sentence)
    omitted = formatting.format_count(len(sentences) - len(kept), "more note", "more notes")
    return [*_wrap_paragraphs(kept), f"… and {omitted}."]


def _truncate_sentences(sentences: list[str]) -> list[str]:
    return [truncate_middle(sentence, _MAX_SENTENCE_WIDTH) for sentence in sentences]


def _wrap_paragraphs(paragraphs: Iterable[str]) -> list[str]:
    return [line for paragraph in paragraphs for line in wrap_sentences(paragraph)]


def _count_lines(blocks: _LineBlocks) -> int:
    """Return the number of lines in `_join_blocks(blocks)`."""
    return sum(len(block) + 1 for block in blocks if block) - 1


def _join_blocks(blocks: _LineBlocks) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)
