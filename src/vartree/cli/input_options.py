"""The flags that control how a table is read."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from vartree.api.files.column_request import split_names
from vartree.cli.arguments import split_assignment
from vartree.data.schema import DateOrder, DecimalMark

if TYPE_CHECKING:
    from vartree.data.parsing.read_options import ReadOptions


@dataclass(frozen=True)
class InputOptions:
    """Each field is the unparsed value of a flag."""

    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    header_row: Annotated[
        int | None,
        Option(metavar="N", help="The line or sheet row that holds the names; 0 for none."),
    ] = None
    skip_rows: Annotated[
        list[str] | None, Option(metavar="LINES", help="Lines or sheet rows to skip: 2,43-45.")
    ] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="The text encoding, such as gbk or cp932.")
    ] = None
    na: Annotated[
        list[str] | None, Option(metavar="CODE", help="A code for a missing value. Repeatable.")
    ] = None
    date_order: Annotated[
        DateOrder | None, Option(help="Whether 03/04/2024 is 3 April or March 4.")
    ] = None
    decimal: Annotated[
        DecimalMark | None, Option(help="Whether one and a half is written 1.5 or 1,5.")
    ] = None
    totals: Annotated[
        Literal["drop", "keep"] | None, Option(help="What to do with a row of totals.")
    ] = None

    def to_read_options(self) -> ReadOptions:
        from vartree.data.parsing.read_options import ReadOptions, parse_line_ranges

        values = {field.name: getattr(self, field.name) for field in fields(InputOptions)}
        values["na"] = tuple(self.na or ())
        values["skip_rows"] = parse_line_ranges(",".join(self.skip_rows or ()))
        return ReadOptions(**values)


@dataclass(frozen=True)
class TrainingInputOptions(InputOptions):
    """Adds the flags for column kinds, for commands that do not take them from a model."""

    categorical_features: Annotated[
        list[str] | None, Option(metavar="COLS", help="Read these columns as categories.")
    ] = None
    ordered: Annotated[
        list[str] | None,
        Option(
            metavar="COL=LEVELS", help="Categories from the lowest up: 'size=S,M,L'. Repeatable."
        ),
    ] = None

    def to_read_options(self) -> ReadOptions:
        categorical = [
            name for value in self.categorical_features or () for name in split_names(value)
        ]
        ordered = []
        for value in self.ordered or ():
            name, levels = split_assignment(value, "--ordered", "size=S,M,L")
            ordered.append((name, tuple(map(str.strip, split_names(levels)))))
        options = super().to_read_options()
        return replace(options, categorical=tuple(categorical), ordered=tuple(ordered))
