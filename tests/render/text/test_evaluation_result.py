"""The text and HTML of an `Evaluation`."""

import pytest
from model_variants import fit_variant, make_policy_table, parametrize_variants


@parametrize_variants
@pytest.mark.slow
def test_evaluation_is_displayed_as_text_and_html(variant):
    result = fit_variant(variant).evaluate(*make_policy_table(900, seed=1))
    assert str(result).endswith(result.verdict)
    assert "<table>" in result._repr_html_()


def test_min_disclosed_rows_hides_the_values_of_a_single_row():
    X, _ = make_policy_table(1, seed=1)
    result = fit_variant("variance").evaluate(X.assign(town="secret"), [77.77])

    def format_tables(min_disclosed_rows):
        _, _, leaf_table, column_table, _ = result.build_sections(min_disclosed_rows)
        return f"{leaf_table}{column_table}"

    for value in ("secret", "77.8"):
        assert value in format_tables(min_disclosed_rows=0)
        assert value not in format_tables(min_disclosed_rows=5)
