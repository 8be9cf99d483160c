"""The nodes and text that a tree plot displays."""

import numpy as np
import pytest
from render_cases import (
    fit_chain_model,
    fit_model,
    ignore_row_index_warning,
)

from vartree.render.plots.tree_diagram import MAX_DIAGRAM_DEPTH, TreeDiagram


@ignore_row_index_warning
def test_deep_tree_is_collapsed_at_the_maximum_depth():
    terminal_nodes = TreeDiagram(fit_chain_model(), max_leaves=64).terminal_nodes
    assert max(entry.depth for entry in terminal_nodes) == MAX_DIAGRAM_DEPTH
    assert sum(entry.leaf_count for entry in terminal_nodes) == 40


def test_lightest_branches_of_a_multiway_split_are_pooled():
    categories = np.array(["big"] * 9 + [*"abcdef"] * 2 + [None])
    y = np.arange(22.0) ** 2
    model = fit_model({"kind": categories}, y, categorical_split="multiway")
    diagram = TreeDiagram(model, max_leaves=2)
    heaviest, pooled = diagram.terminal_nodes
    assert diagram.format_branch(heaviest) == "kind = big"
    assert diagram.format_branch(pooled) == "kind in {a, b, c, d, e, f} or missing"
    assert pooled.row_count == 13
    assert (pooled.value, pooled.dispersion) == pytest.approx((y[9:].mean(), y[9:].std()))
