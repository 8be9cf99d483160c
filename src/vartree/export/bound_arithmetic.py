"""The arithmetic of `IntervalPredictor` as expressions, in the syntax of a subclass."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vartree.data.schema import get_sign_bounds
from vartree.inspection.intervals import ZERO_BOUND_FRACTION, IntervalPredictor, IntervalRule
from vartree.model.error_scales import MIN_RELATIVE_PREDICTION
from vartree.model.model import Model
from vartree.model.row_context import get_default_horizon

LOWER, UPPER = 0, 1
"""The values of a `side`, which is an index into a pair of bounds."""


class RowVariables(NamedTuple):
    """The expression that refers to each value of a row; empty if the bound does not need it."""

    prediction: str
    leaf_scale: str = ""
    horizon_factor: str = ""
    """At least 1 for a row that is later than the training rows, and 0 for others."""
    unseen_variance: str = ""
    new_group_flag: str = ""
    """1 for a row of a new group, and 0 for others. If empty, every group is new."""


class BoundArithmetic(ABC):
    """Writes the bounds of one model at one coverage, for the mean exposure in training.

    The target language must have the usual operators, and ABS, EXP, POWER and SQRT.
    """

    def __init__(self, model: Model, coverage: float) -> None:
        self.model = model
        self.predictor = IntervalPredictor(model, coverage)
        future = self.predictor.validation.future
        self.future = future if future and future.calibrations else None
        """The scenario of later rows, if they have intervals of their own."""
        self.time_index = self.future.time_index if self.future else None
        self.time_column = None if self.time_index is None else model.columns[self.time_index]

    @abstractmethod
    def format_number(self, value: float) -> str: ...

    @abstractmethod
    def get_function_name(self, name: str) -> str:
        """Translate LEAST, GREATEST or FLOOR."""

    @abstractmethod
    def write_choice(self, cases: Sequence[tuple[str, str]], default: str) -> str:
        """Return the result of the first (test, result) pair whose test holds, or `default`."""

    @abstractmethod
    def write_disjunction(self, tests: Sequence[str]) -> str: ...

    @abstractmethod
    def bind_variable(self, name: str, value: str, write_body: Callable[[str], str]) -> str:
        """Return the result of `write_body`, which receives a short reference to `value`."""

    def label_value(self, name: str, value: str) -> str:
        """Return an expression for the intermediate `value`, which a subclass may show by name."""
        return value

    def write_band_lookup(self, value: str, edges: Sequence[float], results: list[float]) -> str:
        """Return the result of the first of `edges` that is at least `value`, or else the last."""
        cases = [
            (f"{value} <= {self.format_number(edge)}", self.format_number(result))
            for edge, result in zip(edges, results[:-1], strict=True)
        ]
        return self.write_choice(cases, self.format_number(results[-1]))

    @property
    def needs_leaf_scale(self) -> bool:
        predictor = self.predictor
        scenarios = (predictor.base_scenario, predictor.validation.new_group, self.future)
        rules = [predictor.get_rule(scenario) for scenario in scenarios if scenario]
        return any(rule.calibration.scale.power is None for rule in rules)

    def write_widest(self, side: int, bounds: Iterable[str]) -> str:
        """Return the outermost of `bounds`. None may be NULL, which engines treat differently."""
        operands = list(dict.fromkeys(bounds))
        function = self.get_function_name(("LEAST", "GREATEST")[side])
        return f"{function}({', '.join(operands)})" if len(operands) > 1 else operands[0]

    def clip_to_sign(self, side: int, bound: str) -> str:
        """Keep `bound` from passing 0. The prediction limits it in the other direction."""
        limit = get_sign_bounds(self.model.target_sign)[side]
        if math.isinf(limit):
            return bound
        return self.write_widest(1 - side, [bound, self.format_number(limit)])

    @property
    def default_horizon(self) -> float:
        assert self.future
        return get_default_horizon(self.future)

    def write_scale_growth(self, horizon: str) -> str:
        """Return the factor of the error scale at a positive `horizon`."""
        assert self.future
        scale = self.predictor.get_rule(self.future).calibration.scale
        if not scale.doubling_horizon:
            return self.format_number(1.0)
        relative_horizon = f"{horizon} / {self.format_number(scale.doubling_horizon)}"
        return f"SQRT(1 + POWER({relative_horizon}, {scale.horizon_power}))"

    def write_row_bound(self, side: int, row: RowVariables) -> str:
        """Return the bound of `row`, before `clip_to_sign`."""
        bound = self._write_scenario_bound(side, row)
        if not row.unseen_variance:
            return bound
        return self.bind_variable(
            "bound", bound, lambda reference: self._add_unseen_variance(side, row, reference)
        )

    def _write_scenario_bound(self, side: int, row: RowVariables) -> str:
        """Return the widest bound of the scenarios that apply to the row."""
        predictor = self.predictor
        bounds = self._list_rule_bounds(side, predictor.get_rule(predictor.base_scenario), row)
        for name, scenario, flag, horizon_factor in (
            ("new group", predictor.validation.new_group, row.new_group_flag, ""),
            ("later row", self.future, row.horizon_factor, row.horizon_factor),
        ):
            if not scenario:
                continue
            rule = predictor.get_rule(scenario)
            rule_bounds = self._list_rule_bounds(side, rule, row, horizon_factor)
            rule_bounds = [bound for bound in rule_bounds if bound not in bounds]
            if not (rule_bounds and flag):
                bounds += rule_bounds
                continue
            # It widens no bound. A lower bound is at most the prediction, unless it is set to 0.
            inner_bound = f"ABS({row.prediction})" if side == LOWER else row.prediction
            outer_bound = self.write_widest(side, rule_bounds)
            choice = self.write_choice([(f"{flag} = 0", inner_bound)], outer_bound)
            bounds.append(self.label_value(name, choice))
        return self.write_widest(side, bounds)

    def _list_rule_bounds(
        self, side: int, rule: IntervalRule, row: RowVariables, horizon_factor: str = ""
    ) -> list[str]:
        """Return the calibrated bound, and for counts also the Poisson bound."""
        format_number = self.format_number
        if rule.calibration.is_centered_on_root:  # the base scenario's bound has the prediction
            row = row._replace(prediction=format_number(float(self.model.tree.value[0])))
        margin = self.label_value("margin", self._write_margin(side, rule, row))
        if horizon_factor and rule.calibration.scale.doubling_horizon:
            margin += f" * {horizon_factor}"
        bound = f"{row.prediction} + {margin}"
        zero_tests = []
        if side == LOWER and math.isfinite(rule.zero_limit):
            zero_tests.append(f"{row.prediction} <= {format_number(rule.zero_limit)}")
        if side == LOWER and self.predictor.has_mass_at_zero:
            zero_tests.append(f"{bound} < {format_number(ZERO_BOUND_FRACTION)} * {row.prediction}")
        if zero_tests:
            zero_case = self.write_disjunction(zero_tests), format_number(0.0)
            bound = self.write_choice([zero_case], bound)
        if not rule.calibration.is_count:
            return [bound]
        return [bound, self.label_value("count", self._write_poisson_bound(side, row.prediction))]

    def _write_margin(self, side: int, rule: IntervalRule, row: RowVariables) -> str:
        """Return the product of the multiplier of the row's band and the row's error scale."""
        tree, format_number = self.model.tree, self.format_number
        power, multipliers = rule.calibration.scale.power, rule.multipliers[:, side]
        scale = row.leaf_scale
        if power is not None:
            # The prediction is not divided by the mean, because PostgreSQL raises on underflow.
            mean = abs(float(tree.mean[0])) or 1.0
            multipliers = multipliers * (tree.sd[0] / mean**power)
            base = f"ABS({row.prediction}) + {format_number(MIN_RELATIVE_PREDICTION * mean)}"
            general_scale = f"POWER({base}, {format_number(power)})"
            scale = {0.0: "", 1.0: f"({base})"}.get(power, general_scale)
        multiplier = format_number(float(multipliers[0]))
        if edges := rule.calibration.band_edges:
            multiplier = self.write_band_lookup(row.prediction, edges, multipliers.tolist())
        return f"{multiplier} * {scale}" if scale else multiplier

    def _write_poisson_bound(self, side: int, prediction: str) -> str:
        exposure = self.format_number(self.predictor.validation.mean_exposure or 1.0)
        count = self.write_widest(UPPER, [f"{prediction} * {exposure}", "0"])
        half_width = self.format_number(self.predictor.z_score / 2)
        root = f"SQRT({count}) + {half_width}"
        if side == LOWER:
            root = self.write_widest(UPPER, [f"SQRT({count}) - {half_width}", "0"])
        return f"{self.get_function_name('FLOOR')}(POWER({root}, 2)) / {exposure}"

    def _add_unseen_variance(self, side: int, row: RowVariables, bound: str) -> str:
        """Add the margin of `bound` and that of the unseen values in quadrature."""
        tree, format_number = self.model.tree, self.format_number
        sign = -1.0 if side == LOWER else 1.0
        # Margins are squared in this unit, so that very large or small targets stay in range.
        unit = format_number(tree.target_scale)
        deviation = f"{format_number(sign * self.predictor.z_score)} * SQRT({row.unseen_variance})"
        if tree.formulas[0].link == "log":
            deviation = f"{row.prediction} / {unit} * (EXP({deviation}) - 1)"
        squares = f"POWER(({bound} - {row.prediction}) / {unit}, 2) + POWER({deviation}, 2)"
        widened = f"{row.prediction} + {format_number(sign * tree.target_scale)} * SQRT({squares})"
        return self.write_choice([(f"{row.unseen_variance} = 0", bound)], widened)
