"""Structural rules that the import contracts in pyproject.toml cannot express."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "src" / "vartree"


def test_no_modules_import_each_other_even_for_types():
    graph = grimp.build_graph("vartree", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # or a CycleError


@pytest.mark.slow
def test_no_class_name_is_used_twice():
    counts = Counter(
        node.name
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []
