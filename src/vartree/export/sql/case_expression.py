"""Export of a tree as SQL expressions."""

from vartree.errors import InputError
from vartree.export.bound_arithmetic import LOWER, UPPER
from vartree.export.sql.bound_writer import BoundWriter
from vartree.export.sql.case_writer import write_case, write_prediction
from vartree.export.sql.condition_writer import SqlConditionWriter
from vartree.export.sql.dialects import get_dialect
from vartree.export.sql.linear_leaf_bounds import write_linear_bound
from vartree.export.sql.mean_leaf_bounds import write_mean_bound
from vartree.model.model import Model

_SIDES = {"lower": LOWER, "upper": UPPER}


def to_sql(model: Model, dialect: str, output: str = "prediction", coverage: float = 0.9) -> str:
    """Return an expression over the input columns: the leaf's ID, or else a double."""
    if output not in ("prediction", "leaf", *_SIDES):
        raise InputError(
            f"output must be 'prediction', 'leaf', 'lower' or 'upper', not {output!r}."
        )
    if output in _SIDES:
        bound_writer = BoundWriter(model, get_dialect(dialect), coverage)
        return bound_writer.write_comments() + _write_bound(bound_writer, output)
    writer = SqlConditionWriter(model, get_dialect(dialect))
    if output == "leaf":
        return write_case(model, writer, lambda leaf: [str(leaf)], outer_nesting=0)
    return write_prediction(model, writer)


def to_select_list(model: Model, dialect: str, coverage: float) -> str:
    """Return the prediction and its two bounds, each with an alias, separated by commas."""
    writer = BoundWriter(model, get_dialect(dialect), coverage)
    expressions = {"prediction": write_prediction(model, writer.conditions)}
    expressions |= {output: _write_bound(writer, output) for output in _SIDES}
    return writer.write_comments() + ",\n".join(
        f"{expression} AS {writer.dialect.quote_identifier(writer.make_name(output))}"
        for output, expression in expressions.items()
    )


def _write_bound(writer: BoundWriter, output: str) -> str:
    write_bound = write_linear_bound if writer.model.tree.is_linear else write_mean_bound
    return writer.dialect.result_cast.format(write_bound(writer, _SIDES[output]))
