"""The formulas of the Calculator's `lower` and `upper` columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vartree.data.group_keys import KEY_HASH_DTYPE, hash_group_keys
from vartree.export.bound_arithmetic import LOWER, UPPER, BoundArithmetic, RowVariables
from vartree.export.excel.calculator_rows import CalculatorRows, to_level_cell
from vartree.export.excel.calculator_sheet import CalculatorSheet
from vartree.export.excel.cell_numbers import get_units_per_day, to_cell_number, to_cell_threshold
from vartree.export.excel.formula_syntax import (
    format_literal,
    write_exceeds_test,
    write_if,
    write_or,
)
from vartree.export.excel.input_columns import NEW_LEVEL_CODE, InputColumns
from vartree.export.excel.node_columns import NodeColumns
from vartree.export.segment_intervals import INTERVAL_COVERAGE, has_known_group_bounds
from vartree.inspection.intervals import MAX_RELATIVE_SIZE
from vartree.inspection.unseen_effects import is_missing_unseen, sum_unseen_variances
from vartree.model.model import Model
from vartree.model.prediction import find_unseen_value_nodes
from vartree.render.text import formatting

SIDE_NAMES = {LOWER: "lower", UPPER: "upper"}
_FUNCTION_NAMES = {"LEAST": "MIN", "GREATEST": "MAX", "FLOOR": "INT"}


class BoundColumns(BoundArithmetic):
    """The constructor raises `InputError` if the model has no intervals."""

    def __init__(self, model: Model, sheet: CalculatorSheet, rows: CalculatorRows) -> None:
        super().__init__(model, INTERVAL_COVERAGE)
        self._sheet, self._rows = sheet, rows
        groups = self.predictor.validation.new_group
        has_keys = has_known_group_bounds(self.predictor)
        self.key_indices = groups.key_indices if groups and has_keys else ()
        """The input columns that identify a group, if a known group has narrower bounds."""
        self._side = LOWER
        self._step_by_value: dict[str, str] = {}
        self._band_lookups: dict[tuple[str, tuple[float, ...]], str] = {}

    def format_number(self, value: float) -> str:
        return format_literal(value)

    def get_function_name(self, name: str) -> str:
        return _FUNCTION_NAMES[name]

    def write_choice(self, cases: Sequence[tuple[str, str]], default: str) -> str:
        return write_if(cases, default)

    def write_disjunction(self, tests: Sequence[str]) -> str:
        return write_or(tests)

    def write_band_lookup(self, value: str, edges: Sequence[float], results: list[float]) -> str:
        key = (value, (*edges, *results))
        if key not in self._band_lookups:
            edge_range = self._sheet.add_lookup("band edges", edges)
            result_range = self._sheet.add_lookup(f"{SIDE_NAMES[self._side]} multipliers", results)
            band = f"SUMPRODUCT(--({value}>{edge_range}))+1"
            self._band_lookups[key] = f"INDEX({result_range},{band})"
        return self._band_lookups[key]

    def bind_variable(self, name: str, value: str, write_body: Callable[[str], str]) -> str:
        return write_body(self.label_value(name, value))

    def label_value(self, name: str, value: str) -> str:
        if value not in self._step_by_value:
            header = f"{SIDE_NAMES[self._side]}: {name}"
            self._step_by_value[value] = self._sheet.add_step(header, value)
        return self._step_by_value[value]

    def describe_bounds(self) -> str:
        """Return the sentences that say which rows the bounds hold for."""
        validation = self.predictor.validation
        sentences = [f"lower and upper are the row's {INTERVAL_COVERAGE:.0%} prediction interval."]
        if validation.mean_exposure:
            exposure = formatting.format_rounded(validation.mean_exposure, 4)
            sentences.append(f"It is for the mean exposure in training, {exposure}.")
        if self.future and self.time_column is None:
            sentences.append("It is for a time at half the longest validated horizon.")
        if self.key_indices:
            sentences.append(
                "A group that the sheet 'lookups' does not list as known gets the wider interval "
                "of a new group."
            )
        return " ".join(sentences)

    def write_bounds(
        self, inputs: InputColumns, nodes: NodeColumns, leaf: str, prediction: str
    ) -> list[str]:
        """Add the intermediate columns, and return the formulas of the lower and upper bound."""
        sheet, predictor = self._sheet, self.predictor
        row = RowVariables(prediction)
        if self.needs_leaf_scale:
            scales = sheet.add_lookup("scales by node", predictor.leaf_scales.tolist())
            row = row._replace(leaf_scale=f"INDEX({scales},{leaf}+1)")
        if self.future:
            factor = sheet.add_step("horizon factor", self._write_horizon_factor(inputs))
            row = row._replace(horizon_factor=factor)
        if self.key_indices:
            row = row._replace(new_group_flag=self._add_new_group_flag(inputs))
        split_bounds: dict[int, list[str]] = {LOWER: [], UPPER: []}
        if predictor.validation.widens_for_unseen_values:
            if self.model.tree.is_linear:
                row = row._replace(unseen_variance=self._add_unseen_variance_column(inputs))
            elif self.model.tree.node_count > 1:
                split_bounds = self._add_split_bounds(nodes, leaf)
        formulas = []
        for side in (LOWER, UPPER):
            self._side = side
            bound = self.write_row_bound(side, row)
            if split_bounds[side]:
                is_at_leaf, split_bound = split_bounds[side]
                bound = self.label_value("bound", bound)
                bound = write_if(
                    [(is_at_leaf, bound)], self.write_widest(side, [bound, split_bound])
                )
            formulas.append(self.clip_to_sign(side, bound))
        return formulas

    def _write_horizon_factor(self, inputs: InputColumns) -> str:
        default_factor = self.write_scale_growth(format_literal(self.default_horizon))
        if self.future is None or self.time_index is None or self.time_column is None:
            return default_factor
        column, time = self.time_column, inputs.encoded[self.time_index]
        last_time = format_literal(to_cell_number(column, self.future.last_time))
        threshold = to_cell_threshold(column, self.future.last_time)
        unit = format_literal(get_units_per_day(column) or 1)
        horizon = f"MIN(({time}-{last_time})*{unit},{format_literal(MAX_RELATIVE_SIZE)})"
        is_used = self.time_index in self.model.required_indices
        is_later = write_exceeds_test(time, self._sheet.add_lookup("last time", [threshold]))
        cases = [
            (f"ISTEXT({time})", "0" if is_used else default_factor),
            (is_later, self.write_scale_growth(horizon)),
        ]
        return write_if(cases, "0")

    def _add_new_group_flag(self, inputs: InputColumns) -> str:
        groups = self._list_known_groups()
        tests = []
        for position, index in enumerate(self.key_indices):
            label = f"known {self.model.columns[index].name}"
            keys = self._sheet.add_lookup(label, [group[position] for group in groups])
            tests.append(f"EXACT({keys},{inputs.raw[index]})")
        self._sheet.comparisons_per_row += len(groups) * len(tests)
        formula = f"IF(SUMPRODUCT(1*{'*'.join(tests)}),0,1)" if groups else "1"
        assert self._rows.context.is_new_group is not None
        flags = self._rows.context.is_new_group.astype(int).tolist()
        return self._sheet.add_step("is new group", formula, flags)

    def _list_known_groups(self) -> list[tuple[Any, ...]]:
        """The model has only hashes of its groups, so list those of its levels and of the rows."""
        is_new_group, scenario = (
            self._rows.context.is_new_group,
            self.predictor.validation.new_group,
        )
        assert is_new_group is not None
        assert scenario
        keys = zip(*map(self._rows.list_cells, self.key_indices), strict=True)
        groups = [key for key, is_new in zip(keys, is_new_group, strict=True) if not is_new]
        column = self.model.columns[self.key_indices[0]]
        if len(self.key_indices) == 1 and column.kind == "category":
            hashes = hash_group_keys([(column, np.arange(len(column.categories)))])
            is_known = np.isin(hashes, np.frombuffer(scenario.key_hashes, KEY_HASH_DTYPE))
            levels = (column.categories[code] for code in np.flatnonzero(is_known))
            groups += [(to_level_cell(column, level),) for level in levels]
        return list(dict.fromkeys(groups))

    def _add_unseen_variance_column(self, inputs: InputColumns) -> str:
        """Return the reference to the sum of the variances of unseen values; "" if it is 0."""
        model, variances = self.model, self.predictor.unseen_variances
        if not variances.any():
            return ""
        missing_variances, level_variances = [], []
        for index in inputs.encoded:
            feature, variance = model.features[index], float(variances[index])
            lists_levels = feature.is_categorical and not feature.unlisted_checksums
            missing_variances.append(variance and variance * is_missing_unseen(model, index))
            level_variances.append(variance * lists_levels)
        cells = inputs.encoded_range
        products = [
            f"MMULT(1*({test}),{self._sheet.add_lookup(label, values)})"
            for test, label, values in (
                (f"ISTEXT({cells})", "variances if missing", missing_variances),
                (f"{cells}={NEW_LEVEL_CODE}", "variances if new", level_variances),
            )
        ]
        sums = sum_unseen_variances(model, self._rows.table, variances).tolist()
        return self._sheet.add_step("unseen variance", f"SUMPRODUCT({'+'.join(products)})", sums)

    def _add_split_bounds(self, nodes: NodeColumns, leaf: str) -> dict[int, list[str]]:
        """Return, by side, the test that the row has no unseen value, and its bound otherwise."""
        tree, mask = self.model.tree, self.predictor.checks_unseen_values
        splits = find_unseen_value_nodes(tree, self._rows.table, mask)
        node = nodes.add_path("certain node", np.where(splits < 0, self._rows.leaves, splits), mask)
        bounds = self.predictor.compute_node_bounds(np.arange(tree.node_count))
        results = {}
        for side, name in SIDE_NAMES.items():
            lookup = self._sheet.add_lookup(f"{name} by node", bounds[:, side].tolist())
            results[side] = [f"{node}={leaf}", f"INDEX({lookup},{node}+1)"]
        return results
