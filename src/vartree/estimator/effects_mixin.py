"""The estimator's access to the effects of a tree with linear leaves."""

from vartree.estimator.fitted_model_mixin import FittedModelMixin
from vartree.render.text.effects_result import build_effects_result
from vartree.render.text.result_table import ResultTable


class EffectsMixin(FittedModelMixin):
    def get_effects(self) -> ResultTable:
        """Return each level or point of each effect, for a tree with linear leaves.

        A prediction is `base_value_`, plus or times the effects that hold in the row's leaf,
        clipped to the bounds that `to_text` states.

        Returns
        -------
        list of dict
            With the keys `column`, `leaves`, `kind` ("level", "point", "missing" or "unseen"),
            `value`, `effect`, `rows`, `ci_low` and `ci_high`. It prints and displays as a table,
            and `pandas.DataFrame` accepts it.
        """
        return build_effects_result(self._model)
