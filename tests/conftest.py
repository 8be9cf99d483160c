"""Settings and fixtures that all tests share."""

import gc
from functools import cache

import dask
import pytest
import typer.main
from hypothesis import HealthCheck, settings

from vartree.cli import run_command

pytest.register_assert_rewrite("reference", "strategies")

# Typer rebuilds every command from its annotations on each call, which dominates a small run.
typer.main.get_command = cache(typer.main.get_command)
# The imported libraries hold many long-lived objects, which make frequent collections expensive.
gc.set_threshold(100_000)

# No deadline: the first example of a run may have to wait for the kernels to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
# For a more thorough search: pytest --hypothesis-profile=thorough
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1000)
settings.load_profile("seeded")


@pytest.fixture
def vartree(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command, checks its exit status and returns its output.

    The working directory is an empty temporary one.
    """
    monkeypatch.chdir(tmp_path)

    def run_vartree(*arguments, status=0):
        actual_status = run_command([str(argument) for argument in arguments])
        streams = capsys.readouterr()
        assert actual_status == status, streams.err
        return streams

    return run_vartree


@pytest.fixture
def no_cluster():
    """Run Dask tasks in the calling thread, without converting object columns to strings."""
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield
