"""Points as people type them, and as spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import nfcodec

X_NAMES = {
    "x",
    "lon",
    "lng",
    "long",
    "longitude",
    "easting",
    "east",
    "rechtswert",
    "l\N{LATIN SMALL LETTER A WITH DIAERESIS}nge",
}
Y_NAMES = {"y", "lat", "latitude", "northing", "north", "hochwert", "breite"}
Point = tuple[float, float]


class Table(NamedTuple):
    points: list[Point]  # A blank coordinate is NaN.
    header: list[str]
    rows: list[list[str]]  # Each point's cells, as they were written.


def _number(text: str, decimal_comma: bool) -> float | None:
    text = text.strip().replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}")
    try:
        number = float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None


def _split(lines: list[str]) -> tuple[list[list[str]], str]:
    """The separator is the one that the most lines have. A comma may be a decimal mark, so it comes last."""
    lines = [re.sub(r"^\s*\((.*)\)\s*$", r"\1", line) for line in lines]
    filled = [line for line in lines if line.strip()][:1000]
    for separator in ";\t|":
        if sum(separator in line for line in filled) * 2 > len(filled):
            return list(csv.reader(lines, delimiter=separator)), separator
    if sum(
        bool(re.fullmatch(r"\s*[-+.\d]+(,\d+)?(\s+[-+.\d]+(,\d+)?)+\s*", line)) or "," not in line for line in filled
    ) * 2 > len(filled):
        return [line.split() for line in lines], " "
    return list(csv.reader(lines, skipinitialspace=True)), ","


def _named_columns(row: list[str]) -> tuple[int, int] | None:
    # "POINT_X" and "Longitude (deg)" count too.
    words = [{word.removesuffix("s") for word in re.findall(r"[^\W\d_]+", cell.lower())} for cell in row]
    xs, ys = ([at for at, cell_words in enumerate(words) if cell_words & names] for names in (X_NAMES, Y_NAMES))
    if not (xs and ys) or xs == ys:
        return None
    if len(xs) > 1 or len(ys) > 1:
        raise nfcodec.NfzError(
            f"several columns could be the coordinates ({', '.join(row[at] for at in sorted(xs + ys))}); keep one pair"
        )
    return xs[0], ys[0]


def parse_arguments(arguments: Iterable[str]) -> Table:
    points = []
    # The shell splits "1.5, 42.5" in two.
    for text in re.sub(r"\s*([,;])\s*", r"\1", " ".join(arguments)).split():
        numbers = [_number(part, True) for part in text.strip("()").split(";" if ";" in text else ",")]
        if len(numbers) != 2 or numbers[0] is None or numbers[1] is None:
            raise nfcodec.OptionError(f"{text!r} is not a point; write X,Y with a dot for decimals, such as 1.5,42.5")
        points.append((numbers[0], numbers[1]))
    return Table(points, ["x", "y"], [list(map(repr, point)) for point in points])


def parse_table(text: str) -> Table:
    """Two columns, X and Y, or any columns under a header that names the coordinates."""
    try:
        rows, separator = _split(re.findall(r"[^\r\n]*(?:\r\n?|\n|$)", text))
    except csv.Error as error:
        raise nfcodec.NfzError(f"the points are not a table: {error}") from error
    points: list[Point] = []
    columns = None
    width = 0
    header = ["x", "y"]
    kept: list[list[str]] = []
    unknown = None
    marks: dict[tuple[str, bool], tuple[int, str]] = {}
    for line, row in enumerate(rows, 1):
        filled = [cell.strip() for cell in row if cell.strip()]
        if not filled or (re.match(r"#+(\s|$)", filled[0]) and not (not points and _named_columns(row))):
            continue
        if not points and (named := _named_columns(row)):
            columns = named
            width = len(row)
            header = row
            continue
        cells = (
            (row if len(row) == 2 else filled)
            if columns is None
            else [row[at] if at < len(row) else "" for at in columns]
        )
        numbers = [_number(cell, True) if cell.strip() else math.nan for cell in cells]
        if not points and columns is None and not any(re.match(r"\W?\d", cell) for cell in cells[-2:]):
            unknown = filled if len(filled) == 2 else None  # Otherwise it is a title.
            continue
        if unknown and columns is None:
            raise nfcodec.NfzError(f"the header {unknown} does not say which column is X; name them x and y")
        if len(numbers) != 2 or len(row) < 2 or any(cell.strip() for cell in row[width:] if columns):
            raise nfcodec.NfzError(
                f"line {line}: found {len(filled)} values; give X,Y with a dot for decimals, or a header with x and y"
            )
        if numbers[0] is None or numbers[1] is None:
            raise nfcodec.NfzError(f"line {line}: {cells[numbers.index(None)]!r} is not a number")
        for cell in cells:
            if found := re.search(r"[.,](\d*)", cell):
                grouped = re.fullmatch(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*", cell) is not None
                marks.setdefault((found[0][0], grouped), (line, cell))
        points.append((numbers[0], numbers[1]))
        kept.append([*row, *[""] * width][:width] if columns else cells)
    # 564,123 is a decimal only if some other number shows that commas are, or semicolons part the columns.
    if (",", True) in marks and (",", False) not in marks and (separator != ";" or (".", False) in marks):
        line, cell = marks[",", True]
        raise nfcodec.NfzError(
            f"line {line}: {cell!r} may have a decimal comma or a thousands separator; write it with a dot or with none"
        )
    if not points:
        raise nfcodec.NfzError("no points; give them as X,Y arguments, or as a CSV on standard input")
    return Table(points, header, kept)
