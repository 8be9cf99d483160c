"""`vartree fit` on several files: in memory, on a given cluster and on local Dask workers."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from dask_helpers import start_test_cluster
from distributed import Client, Security
from distributed.comm import CommClosedError
from tree_helpers import assert_same_tree, make_shop_table

from vartree import RegressionTree, load
from vartree.cli.dask_cluster import start_local_cluster

FRAME = make_shop_table(20_000)
FIT_FLAGS = ["--target", "y", "--prune", "none", "--max-depth", "6", "-o", "model.json"]


@pytest.fixture(scope="module")
def cluster():
    with start_test_cluster() as cluster:
        yield cluster


@pytest.fixture
def parquet_files(tmp_path, monkeypatch):
    """Write `FRAME` to four files, and three rows with a missing target to a fifth.

    One of the files is empty, and one has its columns in reverse order.
    """
    monkeypatch.chdir(tmp_path)
    frames = [FRAME[:9000], FRAME[:0], FRAME.iloc[9000:19_800, ::-1], FRAME[19_800:]]
    for index, frame in enumerate(frames):
        frame.to_parquet(f"part{index}.parquet", row_group_size=4000)
    FRAME[:3].assign(y=None).astype({"y": float}).to_parquet("part4.parquet")


def assert_saved_tree_matches_in_memory_fit():
    RegressionTree(prune=None, max_depth=6).fit(FRAME, FRAME["y"]).save("expected.json")
    assert_same_tree(load("model.json"), load("expected.json"))


def get_listening_addresses(process):
    """Return the IP addresses on which `process` and its descendants accept connections."""
    addresses = set()
    with suppress(psutil.Error):  # a process may exit at any time
        for member in (process, *process.children(recursive=True)):
            for connection in member.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    addresses.add(connection.laddr.ip)
    return addresses


@pytest.mark.slow
def test_a_glob_pattern_reads_all_files_in_memory(parquet_files, vartree):
    assert "3 of 20,003 rows" in vartree("fit", "part*.parquet", *FIT_FLAGS).err
    assert_saved_tree_matches_in_memory_fit()


def test_a_glob_pattern_without_matches_is_an_error(vartree):
    assert "No file matches" in vartree("fit", "none*.parquet", "--target", "y", status=1).err


@pytest.mark.slow
def test_max_leaf_nodes_and_groups_give_the_same_output_on_a_cluster(
    cluster, parquet_files, vartree
):
    command = ["fit", "part*.parquet", "--target", "y", "--max-leaf-nodes", 6, "--group", "staff"]
    expected = vartree(*command).out
    assert vartree(*command, "--scheduler", cluster.scheduler_address).out == expected
    assert "grouped folds" in expected


@pytest.mark.slow
def test_the_scheduler_flag_runs_tasks_on_the_cluster(cluster, parquet_files, vartree):
    flags = [*FIT_FLAGS, "--scheduler", cluster.scheduler_address, "--report", "report.html"]
    initial_task_count = cluster.scheduler.n_tasks
    assert "3 of 20,003 rows" in vartree("fit", "part*.parquet", *flags).err
    assert cluster.scheduler.n_tasks > initial_task_count
    assert "What predicts" in Path("report.html").read_text("utf-8")
    assert_saved_tree_matches_in_memory_fit()


@pytest.mark.slow
@pytest.mark.parametrize("uses_cluster", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("frame", "expected_fragments"),
    [
        pytest.param(FRAME[:50].drop(columns="staff"), ["lacks", "'staff'"], id="missing feature"),
        pytest.param(FRAME[:50].assign(staff="few"), ["'staff'", "text"], id="type conflict"),
        pytest.param(FRAME[:50].drop(columns="y"), ["part9.parquet: "], id="missing target"),
    ],
)
def test_a_schema_mismatch_names_the_file(
    parquet_files, vartree, request, uses_cluster, frame, expected_fragments
):
    frame.to_parquet("part9.parquet")
    flags = list(FIT_FLAGS)
    if uses_cluster:
        flags += ["--scheduler", request.getfixturevalue("cluster").scheduler_address]
    message = vartree("fit", "part*.parquet", *flags, status=1).err
    for fragment in ["part9.parquet", *expected_fragments]:
        assert fragment in message


def test_an_unsupported_flag_is_rejected_before_connecting(parquet_files, vartree):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        flags = ["--target", "y", "--scheduler", address, "--time", "opened"]
        message = vartree("fit", "part*.parquet", *flags, status=1).err
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # no connection is waiting
            server.accept()
    assert "--time" in message
    assert "Dask" in message


@pytest.mark.slow
def test_a_table_over_the_memory_limit_uses_local_workers_on_loopback(parquet_files):
    # The limit is far below a worker's baseline memory, which must not pause or kill the worker.
    flags = [*FIT_FLAGS, "--memory-limit", "0.0015"]
    command = [sys.executable, "-m", "vartree", "fit", "part*.parquet", *flags]
    addresses = set()
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while process.poll() is None:
            addresses |= get_listening_addresses(process)
            time.sleep(0.05)
        stderr = process.stderr.read()
    assert "Dask workers on this machine" in stderr, stderr
    assert addresses == {"127.0.0.1"}
    assert_saved_tree_matches_in_memory_fit()


@pytest.mark.slow
def test_local_workers_reject_a_client_without_their_credentials():
    with start_local_cluster(1, 10**9) as client:
        assert client.submit(abs, -1).result() == 1
        scheduler_address = client.scheduler.address
        (worker_address,) = client.nthreads()
        other_credentials = Security.temporary()
        # This client trusts the server, so only the server's check of the client can fail.
        other_credentials.tls_ca_file = client.security.tls_ca_file
        for address, security in (
            (scheduler_address.replace("tls://", "tcp://"), None),
            (scheduler_address, other_credentials),
            (worker_address, other_credentials),
        ):
            with pytest.raises((OSError, CommClosedError)):
                Client(address, security=security, timeout=1, set_as_default=False)
        assert worker_address.startswith("tls://")


@pytest.mark.slow
def test_text_files_on_workers_are_parsed_like_their_concatenation(cluster, vartree):
    header = "region,size,y\n"
    first_rows = "NA,535.508,1\nNA,600.000,1\n"
    second_rows = "EU,1.234.567,9\nNA,2.000.000,5\n"
    Path("a.csv").write_text(header + first_rows)
    Path("b.csv").write_text(header + second_rows)
    Path("whole.txt").write_text(header + first_rows + second_rows)
    vartree("fit", "whole.txt", *FIT_FLAGS)
    expected = Path("model.json").read_text()
    Path("model.json").unlink()
    vartree("fit", "*.csv", *FIT_FLAGS, "--scheduler", cluster.scheduler_address)
    assert Path("model.json").read_text() == expected
