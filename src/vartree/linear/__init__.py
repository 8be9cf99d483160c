"""Trees with linear leaves. Each node owns terms, and a leaf's formula sums those on its path.

`design_matrix` encodes the dataset once. `term_search` then grows a model through increasing
budgets of terms, with one `search_iteration` per budget: `term_screening`, `category_groups` and
`split_screening` propose candidates from histograms of the residuals, `gram_matrix` computes their
cross-products, and `stepwise` selects among them by exact least squares. `tree_builder` converts
the result to a `Tree` with net effects, and `refit` fits an existing tree to new rows.
"""
