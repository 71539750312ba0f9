"""nfz sample."""

import csv
import io
import itertools
import math
import os
import re
import sys
from typing import Any

import click

import nfcodec

from . import terminal
from .points import Table, parse_arguments, parse_table

_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:e[-+]?\d+)?\W?\s*$))", re.IGNORECASE)
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def _is_source(argument: str) -> bool:
    return argument.lower().endswith(".nfz") or "://" in argument or os.path.exists(argument)


def _as_text(cell: str) -> str:
    """Neither a terminal nor a spreadsheet may take it for a command."""
    cell = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _number_text(number: Any) -> str:
    return "" if number is None or number != number else repr(number)


def _print_json(table: Table, values: list[list[Any]], keep_columns: bool) -> None:
    rows = []
    for point, cells, found in zip(table.points, table.rows, values, strict=True):
        x, y = (None if math.isnan(number) else number for number in point)
        row = {"x": x, "y": y, "values": [str(value) if isinstance(value, complex) else value for value in found]}
        rows.append(row | {"columns": dict(zip(table.header, cells, strict=False))} if keep_columns else row)
    terminal.present(rows, [], True)


def _print_csv(table: Table, values: list[list[Any]], names: list[str], keep_columns: bool) -> None:
    header = list(map(_as_text, table.header)) if keep_columns else ["x", "y"]
    for name in names:
        while name in header:
            name += "_"
        header.append(name)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for point, cells, found in zip(table.points, table.rows, values, strict=True):
        writer.writerow(
            [*(map(_as_text, cells) if keep_columns else map(_number_text, point)), *map(_number_text, found)]
        )
    # Bytes that were not UTF-8 go out as they came in.
    click.echo(text.getvalue().encode(errors="surrogateescape"), nl=False)


# A point such as -3.5,40 must not be taken for an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", metavar="SRC... [X,Y]...", nargs=-1, required=True)
@click.option("--crs", metavar="CRS", help="The points' CRS, with longitude first.  [default: the raster's]")
@click.option("--resampling", metavar="NAME", help="cubic, or nearest for the cell itself.  [default: cubic]")
@click.option("--unscale", is_flag=True, help="Apply each band's scale and offset.")
@click.option("--keep-columns", is_flag=True, help="Print the input's own columns before the values.")
@terminal.threads
@terminal.as_json
@terminal.quiet
def sample(
    arguments: tuple[str, ...], threads: int | None, keep_columns: bool, as_json: bool, quiet: bool, **options: Any
) -> None:
    """Print the surface at points, as CSV. A value outside the raster or on nodata is empty.

    Several files, or a folder, are one mosaic. With no X,Y, points come from standard input: two columns, or a CSV
    whose header has x and y, or lon and lat.
    """
    sources = [arguments[0], *itertools.takewhile(_is_source, arguments[1:])]
    points = arguments[len(sources) :]
    if points in ((), ("-",)):
        if sys.stdin.isatty():
            raise click.UsageError("give points as X,Y arguments, or as a CSV on standard input")
        table = parse_table(sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape"))
    else:
        table = parse_arguments(points)
    with terminal.progress_bar(quiet), nfcodec.open(sources if sources[1:] else sources[0], threads=threads) as reader:
        xs, ys = zip(*table.points, strict=True)
        values = reader.interpolate(xs, ys, **options).T.tolist()
    if as_json:
        _print_json(table, values, keep_columns)
    else:
        names = ["value"] if reader.count == 1 else [f"band_{index}" for index in reader.indexes]
        _print_csv(table, values, names, keep_columns)


COMMANDS = [sample]
