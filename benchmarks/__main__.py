"""Measure vartree and its peers in one run, and print the results as Markdown."""

import argparse
import warnings
from importlib import import_module

from benchmarks.harness import BenchmarkOptions, describe_machine
from vartree import DataWarning

# Each suite is a module that defines `run_suite(options)`.
SUITES = [
    "fit",
    "shapes",
    "predict",
    "memory",
    "startup",
    "exports",
    "report",
    "files",
    "default_fit",
    "accuracy",
    "levels",
    "dates",
    "scenarios",
    "losses",
    "linear",
    "checks",
    "methods",
    "scaling",
    "dask_fit",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex for case names")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply all row counts by this")
    parser.add_argument("--no-peers", action="store_true", help="measure vartree alone")
    parser.add_argument("--chart", metavar="FILE", help="also draw the fit suite's times")
    arguments = parser.parse_args()
    for suite in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {suite!r}; choose from {', '.join(SUITES)}")

    options = BenchmarkOptions(
        case_pattern=arguments.only,
        scale=arguments.scale,
        with_peers=not arguments.no_peers,
        chart_path=arguments.chart,
    )
    warnings.simplefilter("ignore", DataWarning)  # real tables have outliers and rare categories
    print(describe_machine())
    for suite in arguments.suites or SUITES:
        import_module(f"benchmarks.{suite}").run_suite(options)


if __name__ == "__main__":
    main()
