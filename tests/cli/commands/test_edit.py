"""`vartree refit` and `vartree edit`"""

import pytest
from cli_helpers import fit_policy_model, read_policies

from vartree import load


@pytest.fixture
def tree(vartree):
    fit_policy_model(vartree)
    return load("model.json")


@pytest.mark.slow
def test_refit_matches_the_estimator(vartree, tree):
    output = vartree("refit", "model.json", "new.csv", "-o", "refitted.json").out
    assert output == tree.refit(*read_policies("new.csv")).to_text() + "\n"


def test_edits_match_the_estimator(vartree, tree):
    expected = tree.collapse(2).split(*read_policies("old.csv"), 1, "region", ["N", "E"])
    edits = ("--split", "1=Region@N,E", "--collapse", 2)
    vartree("edit", "model.json", "old.csv", *edits, "-o", "edited.json")
    assert load("edited.json").rules() == expected.rules()
    output = vartree("edit", "edited.json", "old.csv", "--split", "0=size@2.5", "-o", "2.json").out
    assert "size ≤ 2.5" in output


@pytest.mark.usefixtures("tree")
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("old.csv --collapse 0 --collapse 1", "node 0 replaces node 1"),
        ("new.csv --split 0=age", "not the data"),
    ],
)
@pytest.mark.slow
def test_invalid_edit_is_rejected(vartree, arguments, expected):
    streams = vartree("edit", "model.json", *arguments.split(), "-o", "edited.json", status=1)
    assert expected in streams.err
