"""The flags that control how a tree is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from vartree.api.files.column_request import ColumnRequest
from vartree.cli.arguments import (
    JobsOption,
    parse_coef_variation,
    parse_count_or_fraction,
    parse_date_parts,
    parse_fraction,
    parse_prune_option,
    parse_rounding_steps,
)
from vartree.errors import InputError
from vartree.model.settings import CRITERIA, CategoricalSplit, LeafKind, LinkOption

if TYPE_CHECKING:
    from vartree.training.parameters import FitParameters

    Criterion = str
else:
    Criterion = Literal[tuple(CRITERIA)]

_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "min_samples_split": parse_count_or_fraction,
    "min_samples_leaf": parse_count_or_fraction,
    "min_coef_variation": parse_coef_variation,
    "quantile": parse_fraction,
    "prune": parse_prune_option,
    "date_parts": parse_date_parts,
    "round_to": parse_rounding_steps,
}


@dataclass(frozen=True)
class FitOptions:
    """Each field is the unparsed value of a flag."""

    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None
    exposure: Annotated[
        str | None, Option(metavar="COL", help="Predict the target for each unit of this.")
    ] = None
    features: Annotated[
        list[str] | None, Option(metavar="COLS", help="Split on these columns only.")
    ] = None
    drop: Annotated[list[str] | None, Option(metavar="COLS", help="Ignore these columns.")] = None
    leaves: Annotated[
        LeafKind,
        Option(help="Predict each leaf's mean, or by a short formula."),
    ] = "mean"
    max_terms: Annotated[
        int | None, Option(metavar="N", help="With linear leaves, maximum terms and splits.")
    ] = None
    link: Annotated[
        LinkOption, Option(help="With linear leaves, add effects (identity) or multiply (log).")
    ] = "auto"
    required_features: Annotated[
        list[str] | None,
        Option(metavar="COLS", help="With linear leaves, columns that always get an effect."),
    ] = None
    first_split: Annotated[
        str | None, Option(metavar="COL", help="The column that the root must split on.")
    ] = None
    criterion: Annotated[Criterion, Option(help="The impurity that a split reduces.")] = "variance"
    quantile: Annotated[
        str, Option(metavar="SHARE", help="For --criterion quantile, such as 0.9 or 90%.")
    ] = "0.5"
    increasing: Annotated[
        list[str] | None, Option(metavar="COLS", help="The prediction never falls as these rise.")
    ] = None
    decreasing: Annotated[
        list[str] | None, Option(metavar="COLS", help="The prediction never rises as these rise.")
    ] = None
    categorical_split: Annotated[
        CategoricalSplit, Option(help="Two sets of categories, or one branch for each.")
    ] = "binary"
    max_depth: Annotated[
        int | None, Option(metavar="N", help="Maximum splits from the root to a leaf.")
    ] = None
    max_leaf_nodes: Annotated[
        int | None, Option(metavar="N", help="Maximum leaves; the best splits come first.")
    ] = None
    min_samples_split: Annotated[
        str, Option(metavar="ROWS", help="Minimum rows to split: a count, or a percentage like 5%.")
    ] = "2"
    min_samples_leaf: Annotated[
        str | None, Option(metavar="ROWS", help="Minimum rows in a leaf: a count or a percentage.")
    ] = None
    min_impurity_decrease: Annotated[
        float, Option(metavar="X", help="Minimum gain of a split, times its fraction of the rows.")
    ] = 0.0
    min_coef_variation: Annotated[
        str, Option(metavar="SHARE", help="Stop where SD / |mean| is below this, such as 10%.")
    ] = "0"
    date_parts: Annotated[
        str,
        Option(metavar="PARTS", help="auto, none, or some of weekday,month,day,hour,time."),
    ] = "auto"
    round_to: Annotated[
        list[str] | None,
        Option(metavar="COL=STEP", help="Cut only at multiples, as in age=5. Repeatable."),
    ] = None
    prune: Annotated[
        str | None,
        Option(
            metavar="auto|min|1se|none|ALPHA",
            help="How to choose the tree's size. By default 'auto' for fit and 'none' for steps.",
        ),
    ] = None
    cv: Annotated[int | None, Option(metavar="N", help="The number of folds.")] = None
    random_state: Annotated[
        int, Option(metavar="N", help="The random seed for assigning rows to folds.")
    ] = 0
    group: Annotated[
        str | None, Option(metavar="COL", help="Hold out whole groups. It is not split on.")
    ] = None
    time: Annotated[
        str | None, Option(metavar="COL", help="Validate on later rows, by this number or date.")
    ] = None
    n_jobs: JobsOption = -1

    def __post_init__(self) -> None:
        if self.group is not None and self.time is not None:
            raise InputError("--group and --time are two ways to make folds. Give only one.")

    def to_parameters(self, default_prune: str) -> FitParameters:
        """Leave `monotonic_cst` unset: it is resolved from the `ColumnRequest` and the file."""
        from vartree.api.fitting import PARAMETER_NAMES, make_parameters

        values: dict[str, Any] = {name: getattr(self, name, None) for name in PARAMETER_NAMES}
        if self.prune is None:
            values["prune"] = default_prune
        for name, parse in _PARSERS.items():
            if values[name] is not None:
                values[name] = parse(values[name], _format_flag(name))
        return make_parameters(values)

    def to_column_request(self, target: str) -> ColumnRequest:
        return ColumnRequest(
            target=target,
            weight=self.weight,
            exposure=self.exposure,
            group=self.group,
            time=self.time,
            features=self.features or (),
            drop=self.drop or (),
            increasing=self.increasing or (),
            decreasing=self.decreasing or (),
        )

    def list_non_default_flags(self) -> list[str]:
        return [
            _format_flag(field.name)
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]


def _format_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
