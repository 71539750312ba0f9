"""nfz decompress, info, verify and sample."""

import sys
from typing import Any

import click

import nfcodec

from . import terminal
from .points import parse_arguments, parse_table
from .summaries import describe, figure


def _creation_options(pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.UsageError(f"--co must be KEY=VALUE, not {bad[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("source", metavar="SRC")
@click.option("-o", "--output", metavar="OUT", help="[default: NAME.decoded.tif]")
@click.option("--grid", metavar="ROWS|WIDTHxHEIGHT", help="Another grid over the same outer bounds.")
@click.option("--res", type=float, metavar="R", help="Another cell size, as near as the bounds allow.")
@click.option("--like", metavar="RASTER", help="The grid and CRS of this raster.")
@click.option("--bounds", type=float, nargs=4, metavar="LEFT BOTTOM RIGHT TOP", help="A part, in the output's CRS.")
@click.option("--crs", metavar="CRS", help="Reproject, such as to EPSG:3857.")
@click.option(
    "--resampling", metavar="NAME", help="cubic, bilinear, average or nearest.  [default: cubic; means if coarser]"
)
@click.option("--dtype", metavar="T", help="[default: the source's on its own grid, floats on others]")
@click.option("--driver", metavar="D", help="A GDAL format, such as COG.  [default: by OUT's suffix]")
@click.option("--co", multiple=True, metavar="K=V", help="A GDAL creation option. May be repeated.")
@click.option("--use-overviews", is_flag=True, help="Take a coarser grid from the overviews: quicker, and less exact.")
@terminal.threads
@terminal.overwrite
@terminal.as_json
@terminal.quiet
def decompress(
    source: str, output: str | None, co: tuple[str, ...], as_json: bool, quiet: bool, **options: Any
) -> None:
    """Write a .nfz as a GeoTIFF or another raster, on any grid."""
    with terminal.progress_bar(quiet) as progress:
        report = nfcodec.decompress(source, output, co=_creation_options(co), progress=progress, **options)
    written = "wrote {path}: {width} x {height}, {dtype}, {driver}, {bytes:,} bytes".format_map(report.output or {})
    terminal.present(report.to_dict(), [*describe(report), written], as_json, quiet)


@click.command()
@click.argument("source", metavar="SRC")
@terminal.as_json
def info(source: str, as_json: bool) -> None:
    """Show a .nfz file's size, error and model."""
    report = nfcodec.info(source)
    terminal.present(report.to_dict(), describe(report), as_json)


@click.command()
@click.argument("path", metavar="SRC")
@click.option("--source", metavar="RASTER", help="Also check every cell against the original.")
@terminal.variable
@terminal.threads
@terminal.as_json
@terminal.quiet
def verify(path: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Decode every tile, and exit with 1 if any is damaged."""
    try:
        with terminal.progress_bar(quiet) as progress:
            result = nfcodec.verify(path, progress=progress, **options)
    except nfcodec.FormatError as error:
        terminal.present({"path": nfcodec.redact(path), "ok": False, "error": str(error)}, [], as_json, quiet=True)
        raise
    match = (
        ""
        if result.max_error is None
        else f", and it matches {result.source} (maximum error {figure(result.max_error)})"
    )
    terminal.present(
        result.to_dict(), [f"{result.path}: OK; {result.tiles} of {result.tiles} tiles decode{match}"], as_json, quiet
    )


# A point such as -3.5,40 must not be taken for an option.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("source", metavar="SRC")
@click.argument("points", metavar="[X,Y]...", nargs=-1)
@click.option("--crs", metavar="CRS", help="The points' CRS, with longitude first.  [default: the raster's]")
@terminal.threads
@terminal.as_json
@terminal.quiet
def sample(
    source: str, points: tuple[str, ...], crs: str | None, threads: int | None, as_json: bool, quiet: bool
) -> None:
    """Print the surface at points, as CSV. A value outside the raster or on nodata is empty.

    With no X,Y, points come from standard input: two columns, or a CSV whose header has x and y, or lon and lat.
    """
    if points in ((), ("-",)):
        if sys.stdin.isatty():
            raise click.UsageError("give points as X,Y arguments, or as a CSV on standard input")
        found = parse_table(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
    else:
        found = parse_arguments(points)
    with terminal.progress_bar(quiet), nfcodec.open(source, threads=threads) as reader:
        xs, ys = zip(*found, strict=True)
        rows = list(zip(found, reader.interpolate(xs, ys, crs).T.tolist(), strict=True))
    if as_json:
        terminal.present(
            [
                {"x": x, "y": y, "values": [str(v) if isinstance(v, complex) else v for v in values]}
                for (x, y), values in rows
            ],
            [],
            True,
        )
    else:
        names = ["value"] if reader.count == 1 else [f"band_{index}" for index in reader.indexes]
        lines = (
            ",".join("" if number is None else repr(number) for number in (*point, *values)) for point, values in rows
        )
        click.echo("\n".join([",".join(["x", "y", *names]), *lines]))


COMMANDS = [decompress, info, verify, sample]
