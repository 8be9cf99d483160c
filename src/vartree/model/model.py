"""A fitted tree with its schema, settings, validation and diagnostics."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.data.date_parts import find_source_indices
from vartree.data.feature_ranges import FeatureRange
from vartree.data.schema import Column, ParseFormat, Sign
from vartree.model.diagnostics import Diagnostics, Outlier, PoorFit
from vartree.model.effect_derivation import derive_effects
from vartree.model.effect_domains import infer_domains
from vartree.model.effects import NetEffects
from vartree.model.formulas import DEFAULT_MAX_TERMS
from vartree.model.history import EditHistory, summarize_validation
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.model.validation import ValidationResult

UNKNOWN_MISSING_FRACTION = 0.5  # a version 1 file does not record it


@dataclass(frozen=True, eq=False)
class Model:
    tree: Tree
    columns: tuple[Column, ...]
    has_column_names: bool
    """False when the training table had no column names, so columns match by position."""
    target: str
    settings: Settings
    validation: ValidationResult | None = None
    """None when the tree was not cross-validated."""
    target_sign: Sign = 0
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    outliers: tuple[Outlier, ...] = ()
    """The rows that `diagnostics` counts. They are training data, so they are not saved."""
    worst_rows: tuple[PoorFit, ...] = ()
    """With linear leaves, the training rows whose losses stand out. They are not saved."""
    calendar_parts: tuple[Column, ...] = ()
    """The calendar parts that were candidate features."""
    exposure: str | None = None
    """The exposure's name, if the tree predicts a rate."""
    smaller_trees: tuple[Tree, ...] = ()
    """Validated linear trees with fewer leaves, in ascending order. Terms are fitted jointly, so a
    linear tree cannot be pruned to them."""
    feature_ranges: tuple[FeatureRange, ...] = ()
    """The training ranges of the used columns. A version 1 file has none."""
    edit_history: EditHistory | None = None
    """None unless the tree was changed after its fit."""
    target_format: ParseFormat | None = None
    exposure_format: ParseFormat | None = None
    """The formats of the target and exposure in the training file; None if there was no file."""
    validated_tree: Tree | None = field(default=None, repr=False)
    """The tree that `validation`, `diagnostics` and `outliers` describe. None means `tree`."""

    def __post_init__(self) -> None:
        """Discard the measurements if this is a copy with a different tree."""
        if self.validated_tree is not None and self.validated_tree is not self.tree:
            vars(self).update(
                validation=None,
                diagnostics=Diagnostics(),
                outliers=(),
                worst_rows=(),
                smaller_trees=(),
            )
        vars(self).update(validated_tree=self.tree)

    @classmethod
    def from_dataset(
        cls, tree: Tree, dataset: Dataset, settings: Settings, smaller_trees: tuple[Tree, ...] = ()
    ) -> Model:
        """Wrap a tree that was grown on `dataset`, or on a table with the same schema."""
        features = dataset.table.columns
        calendar_parts: tuple[Column, ...] = ()
        if features[-1].date_part:  # parts come last, which spares a scan of a wide table
            calendar_parts = tuple(feature for feature in features if feature.date_part)
        return cls(
            tree,
            columns=features[: len(features) - len(calendar_parts)],
            has_column_names=dataset.table.has_names,
            target=dataset.target_name,
            settings=settings,
            calendar_parts=calendar_parts,
            exposure=dataset.exposure_name,
            smaller_trees=smaller_trees,
        )

    @property
    def target_description(self) -> str:
        """The predicted quantity, such as "claims per years"."""
        return self.target if self.exposure is None else f"{self.target} per {self.exposure}"

    @cached_property
    def features(self) -> tuple[Column, ...]:
        """The input columns, then the calendar parts. `tree.column` indexes into these."""
        return self.columns + self.calendar_parts

    @cached_property
    def source_indices(self) -> IntArray:
        """The index of each feature's input column; shape (feature_count,)."""
        return np.array(find_source_indices(self.features))

    @cached_property
    def net_effects(self) -> NetEffects:
        """The effects of a tree with linear leaves, derived from its terms if its file has none."""
        if self.tree.net_effects:
            return self.tree.net_effects
        domains = infer_domains(self.tree, self.features)
        return derive_effects(self.tree, self.features, domains, precision=0.0).net

    @cached_property
    def required_indices(self) -> list[int]:
        """The indices of the input columns that a prediction needs."""
        return sorted(set(self.source_indices[self.tree.used_columns].tolist()))

    @cached_property
    def missing_fractions(self) -> dict[str, float]:
        """For each used input, the fraction of its training values that were missing.

        `feature_ranges` comes from a sample of the rows, so the splits are consulted too.
        """
        recorded = {
            feature_range.column: feature_range.missing_fraction
            for feature_range in self.feature_ranges
        }
        split_features = self.tree.column[self.tree.training_missing_branch >= 0]
        columns_with_missing = set(self.source_indices[split_features].tolist())
        fractions = {}
        for index in self.required_indices:
            name = self.columns[index].name
            minimum = 1 / int(self.tree.row_count[0] + 1) if index in columns_with_missing else 0.0
            fractions[name] = max(recorded.get(name, UNKNOWN_MISSING_FRACTION), minimum)
        return fractions

    @property
    def needs_more_terms(self) -> bool:
        """Whether the validation loss was still falling at the default limit on the terms."""
        validation = self.validation
        if not (validation and self.tree.is_linear) or self.settings.max_terms:
            return False
        best = min(validation.subtree_scores, key=lambda score: score.cv_error)
        is_selected = validation.selected_size == self.tree.term_count
        return is_selected and min(best.size, self.tree.term_count) > 0.9 * DEFAULT_MAX_TERMS

    @property
    def candidate_indices(self) -> list[int]:
        """The indices of the input columns that were candidate features."""
        excluded = self.settings.excluded_features
        return [index for index, column in enumerate(self.columns) if column.name not in excluded]

    def get_edit_history(self) -> EditHistory:
        """Return `edit_history`, or the history that a first edit would start."""
        if self.edit_history or not self.validation:
            return self.edit_history or EditHistory()
        return summarize_validation(self.validation, self.tree)

    def get_source_column(self, feature: Column) -> Column:
        if not feature.date_part:
            return feature
        return next(column for column in self.columns if column.name == feature.source)

    def with_validated_subtree(self, subtree: Tree) -> Model:
        """Return the model for one of `smaller_trees`, or for a subtree on the pruning path."""
        smaller_trees = tuple(
            tree for tree in self.smaller_trees if len(tree.leaves) < len(subtree.leaves)
        )
        is_listed = not self.validation or self.validation.find_size(subtree) is not None
        if self.edit_history or not is_listed:  # no other size of an edited tree was measured
            return replace(self, tree=subtree)
        return replace(
            self, tree=subtree, smaller_trees=smaller_trees, worst_rows=(), validated_tree=None
        )
