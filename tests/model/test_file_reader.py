"""Validation of model files that are corrupt or inconsistent."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from json_mutations import REMOVE, iter_key_paths, mutate_json

from vartree import ModelFileError
from vartree.data.dataset import FeatureTable
from vartree.model.persistence import load_model
from vartree.model.prediction import find_leaves
from vartree.render.text.tree_text import format_tree

FIXTURE_PATH = Path(__file__).parents[1] / "fixtures" / "model-v1.json"
FIXTURE_BYTES = FIXTURE_PATH.read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def mutate_fixture(key_path, value):
    return mutate_json(FIXTURE_BYTES, key_path, value)


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (("version",), 4, "Upgrade vartree"),
        (("format",), "other", "not a vartree model"),
        (("nodes",), [], "length >= 1"),
        (("nodes", 15), REMOVE, "node 15 is absent"),
        (("nodes", 5), REMOVE, "node 6 is at the position of node 5"),
        (("nodes", 0, "children"), [], "node 1 is not the child"),
        (("nodes", 1, "children"), [0, 5], "node 1 has child 0"),
        (("nodes", 1, "children"), [4, 10**30], "level order needs 5"),
        (("nodes", 1, "column"), "Sise", "'Sise', which is not one of the columns"),
        (("nodes", 1, "threshold"), REMOVE, "needs a threshold"),
        (("nodes", 1, "threshold"), np.nan, "malformed"),
        (("nodes", 1, "missing"), 6, "not its child"),
        (("nodes", 1, "stop"), "constant", "both children and a stop"),
        (("nodes", 1, "column"), "Town", "cannot have a threshold"),
        (("nodes", 0, "column"), "Size", "two children and no categories"),
        (("nodes", 0, "labels"), [[], [], []], "sends nothing to node 1"),
        (("nodes", 0, "labels"), [["Ayr"]], "a list of categories for each"),
        (("nodes", 0, "labels", 2), ["Ayr"], "routes 'Ayr' twice"),
        (("nodes", 0, "labels", 2), ["Ely"], "does not list"),
        (("nodes", 5, "stop"), "tired", "known stop reason"),
        (("nodes", 5, "column"), "Size", "has no children"),
        (("nodes", 5, "rows"), 5, "node 1 and its children differ in total rows"),
        (("nodes", 5, "weight"), 1.0, "differ in total weight"),
        (("nodes", 5, "\x1b[2J"), 1, "unknown field `?[2J`"),
        (("columns", 5, "name"), "Town", "two columns"),
        (("columns", 0, "labels", 1), "Ayr", "a category twice"),
        (("columns", 3, "labels"), ["true", "false"], "are invalid for a boolean"),
    ],
)
def test_the_error_describes_the_inconsistency(path, key_path, value, message):
    path.write_bytes(mutate_fixture(key_path, value))
    with pytest.raises(ModelFileError, match=re.escape(message)):
        load_model(path)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"a,b\n1,2\n", id="csv"),
        pytest.param(b"\x80\x04\x95", id="pickle"),
        pytest.param(b"[]", id="other json"),
        pytest.param(FIXTURE_BYTES.replace(b"Price", b"Pr\xe9ce"), id="latin-1"),
        pytest.param(FIXTURE_BYTES.replace(b"1350.25", b"1e999"), id="overflow"),
        pytest.param(
            FIXTURE_BYTES.replace(b"[4,5]", b"[4,%b]" % (b"9" * 10_000)), id="long integer"
        ),
        pytest.param(b'{"nodes":' + b"[" * 1_000_000, id="nested"),
    ],
)
def test_a_file_of_another_format_is_rejected(path, content):
    path.write_bytes(content)
    with pytest.raises(ModelFileError, match="not a vartree model"):
        load_model(path)


@pytest.mark.slow
def test_a_truncated_file_is_rejected(path):
    for length in range(0, len(FIXTURE_BYTES) - 1, 7):
        path.write_bytes(FIXTURE_BYTES[:length])
        with pytest.raises(ModelFileError):
            load_model(path)


REPLACEMENT_VALUES = st.one_of(
    st.integers(-1, 17),
    st.sampled_from([REMOVE, None, True, 2**31, 2**64, 1e308, -1e308, 5e-324, [], [[]], {}]),
    st.sampled_from(["Town", "Size", "Sold", "Garden", "Owner", "Ayr", "date", "category"]),
    st.lists(st.integers(0, 16), max_size=3),
)
KEY_PATHS = list(iter_key_paths(json.loads(FIXTURE_BYTES)))
VALUE_MUTATIONS = st.builds(mutate_fixture, st.sampled_from(KEY_PATHS), REPLACEMENT_VALUES)
BYTE_MUTATIONS = st.builds(
    lambda index, replacement: FIXTURE_BYTES[:index] + replacement + FIXTURE_BYTES[index + 1 :],
    st.integers(0, len(FIXTURE_BYTES)),
    st.binary(max_size=2) | st.sampled_from([b"0", b"1", b"9", b"-", b"e9"]),
)


@pytest.mark.slow
@settings(max_examples=600)
@given(VALUE_MUTATIONS | BYTE_MUTATIONS)
@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered:RuntimeWarning")  # 1e308
def test_any_mutation_is_rejected_or_gives_a_valid_tree(path, content):
    path.write_bytes(content)
    try:
        model = load_model(path)
    except ModelFileError:
        return
    cell_values = [np.nan, -np.inf, 0, 1, 2, 3, 1e4, np.inf]
    values = np.random.default_rng(0).choice(cell_values, (len(model.columns), 200))
    leaves = find_leaves(model.tree, FeatureTable(model.columns, values))
    assert np.isin(leaves, model.tree.leaves).all()
    assert format_tree(model).count("─") == model.tree.node_count - 1
