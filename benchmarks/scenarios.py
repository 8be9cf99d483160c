"""Whether stated errors and 90% intervals hold for new groups, later rows and duplicated tables.

The real tables were chosen by their documentation, and no default was tuned on them. The fit is
never told which column holds the groups or the times.
"""

import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.harness import THREAD_COUNT, print_table
from benchmarks.scenario_tables import (
    FRESH_PANELS,
    FRESH_TIME_SERIES,
    PANELS,
    SIMULATIONS,
    TIME_SERIES,
)
from benchmarks.tables import compute_geometric_mean
from vartree import DataWarning, RegressionTree

COVERAGE = 0.9
COVERAGE_RANGE = (0.85, 0.95)
MAX_RMSE_FACTOR = 1.25


class Scores(NamedTuple):
    name: str
    stated_rmse: float
    real_rmse: float
    coverage: float
    scenarios: str
    """The keys of `validation_scores_` that gave `stated_rmse`."""

    @property
    def ratio(self):
        return self.stated_rmse / self.real_rmse


def score_case(case, leaves):
    """Pool the test rows of all splits of `case`."""
    stated_errors, real_errors, is_covered, scenarios = [], [], [], set()
    for train, test in case.make_splits():
        tree = RegressionTree(leaves=leaves, n_jobs=THREAD_COUNT)
        X, y = test.drop(columns=case.target), test[case.target].to_numpy(float)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            tree.fit(train.drop(columns=case.target), train[case.target])
            real_errors.extend(tree.predict(X) - y)
            lower, upper = tree.predict_interval(X, COVERAGE).T
        is_covered.extend((lower <= y) & (y <= upper))
        scenario = case.scenario if case.scenario in tree.validation_scores_ else "random"
        scenarios.add(scenario)
        stated_errors.extend([tree.validation_scores_[scenario]["rmse"]] * len(y))
    return Scores(
        case.name,
        stated_rmse=np.sqrt(np.mean(np.square(stated_errors))),
        real_rmse=np.sqrt(np.mean(np.square(real_errors))),
        coverage=np.mean(is_covered),
        scenarios=", ".join(sorted(scenarios)),
    )


def make_row(name, *, scenarios="", stated_rmse="", real_rmse="", ratio="", coverage=""):
    return {
        "table": name,
        "stated for": scenarios,
        "stated RMSE": stated_rmse,
        "real RMSE": real_rmse,
        "stated / real": ratio,
        "90% interval covers": coverage,
    }


def mark_if_missed(text, value, lower, upper):
    return text if lower <= value <= upper else f"{text} **missed**"


def measure_cases(cases, leaves):
    all_scores = []
    for case in cases:
        scores = score_case(case, leaves)
        all_scores.append(scores)
        yield make_row(
            scores.name,
            scenarios=scores.scenarios,
            stated_rmse=f"{scores.stated_rmse:.3g}",
            real_rmse=f"{scores.real_rmse:.3g}",
            ratio=f"{scores.ratio:.2f}×",
            coverage=f"{scores.coverage:.1%}",
        )
    if not all_scores:
        return
    ratio = compute_geometric_mean([scores.ratio for scores in all_scores])
    coverage = np.mean([scores.coverage for scores in all_scores])
    yield make_row(
        "**mean** (geometric for the ratio)",
        ratio=mark_if_missed(f"{ratio:.2f}×", ratio, 1 / MAX_RMSE_FACTOR, MAX_RMSE_FACTOR),
        coverage=mark_if_missed(f"{coverage:.1%}", coverage, *COVERAGE_RANGE),
    )
    worst_ratio = max(all_scores, key=lambda scores: abs(np.log(scores.ratio)))
    worst_coverage = max(all_scores, key=lambda scores: abs(scores.coverage - COVERAGE))
    yield make_row(
        "**worst**",
        ratio=f"{worst_ratio.ratio:.2f}× ({worst_ratio.name})",
        coverage=f"{worst_coverage.coverage:.1%} ({worst_coverage.name})",
    )


def run_suite(options):
    case_lists = {
        "New groups": PANELS,
        "New groups, fresh tables": FRESH_PANELS,
        "Later rows": TIME_SERIES,
        "Later rows, fresh tables": FRESH_TIME_SERIES,
        "Simulations": SIMULATIONS,
    }
    for leaves in ("mean", "linear"):
        for title, cases in case_lists.items():
            rows = measure_cases(options.select_by_name(cases), leaves)
            print_table(f"{title}, {leaves} leaves", rows)
