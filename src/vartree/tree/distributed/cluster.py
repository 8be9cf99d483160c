"""The interface to the Dask scheduler: running delayed calls, and querying threads and memory."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import batched
from types import ModuleType
from typing import Any, NamedTuple

from vartree.errors import ClusterError, DataWarning, import_optional_dependency

DelayedValue = Any  # a result of `dask.delayed`

FAN_IN = 8  # the maximum number of results that one task of a reduction holds
DEFAULT_MEMORY_PER_THREAD = 2**30  # bytes; assumed while a cluster has no workers


class ClusterCapacity(NamedTuple):
    thread_count: int
    memory_per_thread: int
    """The minimum over all workers, in bytes."""


def get_machine_memory() -> int:
    """Return the bytes of memory of this machine, or the container's limit if that is lower."""
    memory_limit: int = _import_dask("distributed.system").MEMORY_LIMIT
    return memory_limit


def get_cluster_capacity() -> ClusterCapacity:
    """Return the capacity of the current client's cluster or, without one, of this machine."""
    try:
        client = _import_dask("distributed").get_client()
    except ValueError:
        core_count = os.cpu_count() or 1
        return ClusterCapacity(core_count, get_machine_memory() // 2 // core_count)
    with _translate_cluster_errors():
        workers = client.sync(client.scheduler.identity, n_workers=-1)["workers"].values()
    if not workers:  # an adaptive cluster starts workers only when it receives tasks
        return ClusterCapacity(1, DEFAULT_MEMORY_PER_THREAD)
    thread_count = sum(worker["nthreads"] for worker in workers)
    memory_per_thread = min(
        (worker["memory_limit"] or get_machine_memory()) // worker["nthreads"] for worker in workers
    )
    return ClusterCapacity(thread_count, memory_per_thread)


def delay_call(function: Callable[..., Any], *arguments: Any) -> DelayedValue:
    return _import_dask("dask").delayed(function)(*arguments)


def delay_value(value: Any) -> DelayedValue:
    """Add `value` to the task graph once, however many tasks read it."""
    return _import_dask("dask").delayed(value, traverse=False)


def compute_delayed(values: Sequence[DelayedValue]) -> list[Any]:
    with _translate_cluster_errors():
        return list(_import_dask("dask").compute(*values))


def persist_delayed(values: Sequence[DelayedValue]) -> list[DelayedValue]:
    with _translate_cluster_errors():
        return list(_import_dask("dask").persist(*values))


def reduce_delayed[Result](values: list[DelayedValue], merge: Callable[..., Result]) -> Result:
    """Compute a tree reduction of `values` on the workers, in a deterministic order.

    `merge` takes up to `FAN_IN` values as separate arguments, and is called at least once.
    """
    while True:
        values = [delay_call(merge, *batch) for batch in batched(values, FAN_IN, strict=False)]
        if len(values) == 1:
            result: Result = compute_delayed(values)[0]
            return result


def warn_client(message: str) -> None:
    """Issue a `DataWarning` that reaches the client, even from a task in another process."""
    _import_dask("distributed").warn(message, DataWarning)


def _import_dask(module: str) -> ModuleType:
    return import_optional_dependency(module, "dask")


@contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    """Raise `ClusterError` if the scheduler is lost, or if one task repeatedly kills workers."""
    distributed = _import_dask("distributed")
    connection_errors = (
        CancelledError,
        ConnectionError,
        TimeoutError,
        distributed.comm.CommClosedError,
        distributed.client.ClosedClientError,
    )
    try:
        yield
    except connection_errors as error:
        raise ClusterError(
            f"The Dask scheduler was lost ({error}). Reconnect and fit again."
        ) from None
    except distributed.KilledWorker:
        raise ClusterError(
            "Dask workers crash repeatedly on one task, most likely for lack of memory. "
            "Use smaller partitions or larger workers."
        ) from None
