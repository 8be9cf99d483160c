"""The Calculator's path through the tree: one column for the node at each depth.

The splits are data on the lookup sheet, so no formula grows with the tree. A value's *outcome* at a
split is 0 if it is missing, 1 or 2 at a threshold, and otherwise 1 plus the code of its level.
"""

import math
from functools import cached_property

import numpy as np

from vartree.data.arrays import BoolArray, IntArray
from vartree.export.excel.calculator_sheet import CalculatorSheet
from vartree.export.excel.cell_numbers import to_cell_threshold
from vartree.export.excel.formula_syntax import write_exceeds_test, write_if
from vartree.export.excel.input_columns import NEW_LEVEL_CODE, InputColumns
from vartree.model.model import Model

_MISSING_OUTCOME = 0
_NEW_LEVEL_OUTCOME = 1 + NEW_LEVEL_CODE
_FIRST_LEVEL_OUTCOME = 2
_UNSEEN = -1  # the branch of a value that the split never saw


class NodeColumns:
    def __init__(self, model: Model, sheet: CalculatorSheet, inputs: InputColumns) -> None:
        self._model, self._sheet, self._inputs = model, sheet, inputs
        tree = model.tree
        level_count = max((len(model.features[i].categories) for i in tree.used_columns), default=0)
        self._stride = 10 ** len(str(level_count + _FIRST_LEVEL_OUTCOME))
        self._branches = [
            (node, outcome, branch)
            for node in range(tree.node_count)
            for outcome, branch in sorted(self._map_outcomes(node).items())
        ]
        """Each branch holds from its outcome up to the node's next listed one."""

    def add_path(self, label: str, last_nodes: IntArray, stop_mask: BoolArray | None = None) -> str:
        """Add the columns, and return the reference to the last node of each row's path.

        A path stops at a split that never saw the row's value, if its feature is in `stop_mask`
        (feature_count,). `last_nodes` (row_count,) is the result for the sheet's rows.
        """
        tree = self._model.tree
        if tree.node_count == 1:
            return "0"
        children = self._sheet.add_lookup(f"next {label}", self._list_children(stop_mask))
        keys, columns, thresholds = self._split_lookups
        nodes_by_depth = {}
        nodes = last_nodes
        for depth in range(int(tree.depth[-1]), 0, -1):
            nodes = nodes_by_depth[depth] = np.where(
                tree.depth[nodes] > depth, tree.parent[nodes], nodes
            )
        node = "0"
        for depth, nodes in reversed(nodes_by_depth.items()):
            value = f"INDEX({self._inputs.encoded_range},INDEX({columns},{node}+1))"
            threshold = f"INDEX({thresholds},{node}+1)"
            cases = [
                (f"ISTEXT({value})", str(_MISSING_OUTCOME)),
                (f"ISNUMBER({threshold})", f"1+{write_exceeds_test(value, threshold)}"),
            ]
            key = f"{node}*{self._stride}+{write_if(cases, f'1+{value}')}"
            formula = f"LOOKUP({key},{keys},{children})"
            node = self._sheet.add_step(f"{label} at depth {depth}", formula, nodes.tolist())
        return node

    @cached_property
    def _split_lookups(self) -> tuple[str, str, str]:
        """The names of the branches' keys, and of each node's column position and threshold."""
        model, tree = self._model, self._model.tree
        positions = {index: position for position, index in enumerate(self._inputs.encoded, 1)}
        thresholds: list[float | str] = []
        for index, threshold in zip(tree.column.tolist(), tree.threshold.tolist(), strict=True):
            if index >= 0 and model.features[index].is_categorical:
                thresholds.append("by level")
            elif index >= 0 and math.isfinite(threshold):
                thresholds.append(to_cell_threshold(model.features[index], threshold))
            else:
                thresholds.append(0.0)  # both outcomes lead to the same node
        keys = [node * self._stride + outcome for node, outcome, _ in self._branches]
        columns = [positions.get(index, 1) for index in tree.column.tolist()]
        return (
            self._sheet.add_lookup("branch keys", keys),
            self._sheet.add_lookup("columns by node", columns),
            self._sheet.add_lookup("cuts by node", thresholds),
        )

    def _map_outcomes(self, node: int) -> dict[int, int]:
        """Return the branch from each outcome at which it may change."""
        tree = self._model.tree
        if not tree.child_count[node]:
            return {_MISSING_OUTCOME: _UNSEEN}
        feature, threshold = self._model.features[tree.column[node]], float(tree.threshold[node])
        branches = {_MISSING_OUTCOME: max(int(tree.training_missing_branch[node]), _UNSEEN)}
        if not feature.is_categorical:
            return branches | {1: 0, 2: int(math.isfinite(threshold))}
        branches[_NEW_LEVEL_OUTCOME] = _UNSEEN
        if feature.ordered:
            left_count = int(min(threshold + 1, len(feature.categories)))
            return branches | {_FIRST_LEVEL_OUTCOME: 0, _FIRST_LEVEL_OUTCOME + left_count: 1}
        for code, branch in zip(*(array.tolist() for array in tree.get_routes(node)), strict=True):
            branches[_FIRST_LEVEL_OUTCOME + code] = branch
            branches[_FIRST_LEVEL_OUTCOME + code + 1] = _UNSEEN  # unless the next route has it
        return branches

    def _list_children(self, stop_mask: BoolArray | None) -> list[int]:
        tree = self._model.tree
        nodes, _, branches = np.array(self._branches).T
        is_unseen = branches == _UNSEEN
        stays = tree.child_count[nodes] == 0
        if stop_mask is not None:
            stays |= is_unseen & stop_mask[tree.column[nodes]]
        branches = np.where(is_unseen, tree.default_branch[nodes], branches)
        children: list[int] = np.where(stays, nodes, tree.first_child[nodes] + branches).tolist()
        return children
