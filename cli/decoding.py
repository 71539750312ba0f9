"""nfz decompress."""

from typing import Any

import click

import nfcodec

from . import terminal
from .summaries import describe


def _creation_options(pairs: tuple[str, ...]) -> dict[str, str]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.UsageError(f"--co must be KEY=VALUE, not {bad[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT", help="[default: NAME.decoded.tif]")
@click.option("--grid", metavar="ROWS|WIDTHxHEIGHT", help="Another grid over the same outer bounds.")
@click.option("--res", type=float, metavar="R", help="Another cell size, as near as the bounds allow.")
@click.option("--align", is_flag=True, help="Cells of exactly --res, with their edges on multiples of it.")
@click.option("--band", type=int, multiple=True, metavar="N", help="Only this band. May be repeated.")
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
    sources: tuple[str, ...], output: str | None, co: tuple[str, ...], as_json: bool, quiet: bool, **options: Any
) -> None:
    """Write a .nfz as a GeoTIFF or another raster, on any grid. Several files, or a folder, are one mosaic."""
    with terminal.progress_bar(quiet) as progress:
        report = nfcodec.decompress(
            sources if sources[1:] else sources[0], output, co=_creation_options(co), progress=progress, **options
        )
    written = "wrote {path}: {width} x {height}, {dtype}, {driver}, {bytes:,} bytes".format_map(report.output or {})
    terminal.present(report.to_dict(), [*describe(report), written], as_json, quiet)


COMMANDS = [decompress]
