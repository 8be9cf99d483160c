"""A tree and its plots in a real kernel and in JupyterLab."""

import os
import secrets
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from browsers import find_free_port, launch_chromium

pytest.importorskip("jupyterlab")
nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

pytestmark = pytest.mark.slow

TIMEOUT_SECONDS = 60
WINDOW_SIZE = {"width": 1280, "height": 800}
CELL_SOURCES = [
    """import numpy as np
from vartree import RegressionTree
X = np.random.default_rng(0).random((400, 2))
y = 9 * X[:, 0] * X[:, 1]
tree = RegressionTree().fit(X, y)
tree""",
    "for leaf_count in (2, 3, 4):\n    tree.pruned(leaf_count).plot_fit(X, y)",
    "tree.plot_pruning()",
    "figure = tree.pruned(2).plot()\nfigure.axes[0].set_title('changed')\nfigure",
]
JUPYTERLAB_FLAGS = [
    "--ip=127.0.0.1",
    "--no-browser",
    "--allow-root",
    "--LabApp.news_url=",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


def wait_for_server(url):
    opener = build_opener(ProxyHandler({}))  # a proxy cannot reach this loopback server
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            with opener.open(url):
                return
        except OSError:
            time.sleep(0.2)
    pytest.fail(f"{url} did not respond within {TIMEOUT_SECONDS} seconds")


@pytest.fixture(scope="module")
def executed_notebook():
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELL_SOURCES)))
    return nbclient.NotebookClient(notebook, kernel_name="python3").execute()


@pytest.fixture(scope="module")
def notebook_urls(executed_notebook, tmp_path_factory):
    """The URLs of a "trusted" (signed) and an "untrusted" copy of the notebook's first cell."""
    directory = tmp_path_factory.mktemp("jupyterlab")
    environment = os.environ | {
        f"JUPYTER_{kind}_DIR": str(directory / kind) for kind in ("CONFIG", "DATA", "RUNTIME")
    }
    names = ("trusted", "untrusted")
    for name in names:
        metadata = {**executed_notebook.metadata, "title": name}
        notebook = nbformat.v4.new_notebook(cells=executed_notebook.cells[:1], metadata=metadata)
        nbformat.write(notebook, directory / f"{name}.ipynb")
    sign_command = [sys.executable, "-m", "nbformat.sign", directory / "trusted.ipynb"]
    subprocess.run(sign_command, env=environment, check=True)

    port = find_free_port()
    token = secrets.token_hex()
    base_url = f"http://127.0.0.1:{port}"
    flags = [f"--port={port}", f"--IdentityProvider.token={token}", *JUPYTERLAB_FLAGS]
    command = [sys.executable, "-m", "jupyterlab", *flags]
    with subprocess.Popen(command, cwd=directory, env=environment) as server:
        try:
            wait_for_server(f"{base_url}/api")
            yield {
                name: f"{base_url}/lab/workspaces/{name}/tree/{name}.ipynb?token={token}"
                for name in names
            }
        finally:
            server.terminate()


def test_loop_displays_each_plot_and_a_result_displays_once(executed_notebook):
    image_counts = [
        sum("image/png" in output.get("data", ()) for output in cell.outputs)
        for cell in executed_notebook.cells[1:]
    ]
    assert image_counts == [3, 1, 2]


def test_tree_is_interactive_if_trusted_and_text_otherwise(notebook_urls):
    timeout_ms = 1000 * TIMEOUT_SECONDS
    with launch_chromium() as browser:
        page = browser.new_page(viewport=WINDOW_SIZE)
        page.goto(notebook_urls["trusted"])
        nodes = page.frame_locator(".jp-OutputArea iframe").locator(".node")
        nodes.nth(10).wait_for(state="attached", timeout=timeout_ms)
        nodes.nth(1).click()
        assert nodes.nth(1).get_attribute("aria-selected") == "true"
        assert page.locator(".jp-OutputArea pre").is_hidden()

        page = browser.new_page(viewport=WINDOW_SIZE)
        page.goto(notebook_urls["untrusted"])
        text = page.locator(".jp-OutputArea pre").inner_text(timeout=timeout_ms)
        assert page.locator(".jp-OutputArea pre").is_visible()
        assert "On new rows: RMSE" in text
        assert "├─" in text
        assert page.locator(".jp-OutputArea iframe").count() == 0
