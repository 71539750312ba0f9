"""nfz compare, sweep and sensitivity."""

from typing import Any

import click

import nfcodec

from . import terminal
from .summaries import figure, labelled, table


def _drawn(options: dict[str, Any]) -> list[str]:
    return [f"wrote {options['plot']}"] if options["plot"] else []


@click.command()
@click.argument("raster")
@click.argument("source", metavar="SRC")
@terminal.plot
@click.option("--view", type=float, metavar="LON", help="The longitude that a global raster's globes face.")
@click.option("--sea-level", type=float, default=0.0, metavar="V", help="[default: 0]")
@terminal.variable
@terminal.threads
@terminal.overwrite
@terminal.as_json
@terminal.quiet
def compare(raster: str, source: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Measure what a .nfz lost against its original."""
    with terminal.progress_bar(quiet) as progress:
        result = nfcodec.compare(raster, source, progress=progress, **options)
    worst = " at band {band}, row {row}, column {column}".format(**result.worst) if result.max_error else ""
    rows = [
        ("ratio", f"{result.ratio:,.2f}"),
        ("RMSE", figure(result.rmse)),
        ("RMSE by area", None if result.weighted_rmse is None else figure(result.weighted_rmse)),
        ("mean error", figure(result.mean_error)),
        ("bias", figure(result.bias)),
        ("maximum error", figure(result.max_error) + worst),
        ("PSNR", None if result.psnr is None else f"{result.psnr:.1f} dB"),
        ("slope error", f"{figure(result.slope_rmse)} degrees (RMS)"),
        ("new pits", f"{result.new_pits:,}"),
        ("spikes", f"{result.spikes:,}, where the source has {result.source_spikes:,}" if result.max_error else None),
        ("changed side of sea level", f"{result.sea_level_changes:,} of {result.cells:,} cells"),
        ("changed validity", f"{result.mask_changes:,} cells" if result.mask_changes else None),
    ]
    title = f"{nfcodec.redact(source)} against {nfcodec.redact(raster)}"
    terminal.present(result.to_dict(), labelled(title, rows) + _drawn(options), as_json, quiet)


@click.command()
@click.argument("raster")
@terminal.plot
@terminal.encoder_options("effort", "nodata", "variable", "threads")
@terminal.overwrite
@terminal.as_json
@terminal.quiet
def sweep(raster: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Show size against error, to help choose --max-error."""
    with terminal.progress_bar(quiet) as progress:
        result = nfcodec.sweep(raster, progress=progress, **options)
    rows = [
        (
            row.max_error or "lossless",
            row.rmse,
            row.bytes,
            row.ratio,
            row.bits_per_cell,
            row.geotiff_bytes,
            f"{row.geotiff_bytes / row.bytes:.1f}",
        )
        for row in result.rows
    ]
    lines = table(["--max-error", "RMSE", "bytes", "ratio", "bits a cell", "GeoTIFF bytes", "times smaller"], rows)
    lines.append("GeoTIFF is the smaller of LERC_ZSTD at that error and lossless ZSTD.")
    lines += ["The raster is large, so these are estimates from sampled tiles."] if result.sampled else []
    terminal.present(result.to_dict(), lines + _drawn(options), as_json, quiet)


@click.command()
@click.argument("raster")
@terminal.plot
@terminal.encoder_options("layers", "width", "steps", "seed", "device", "nodata", "variable", "threads")
@terminal.overwrite
@terminal.as_json
@terminal.quiet
def sensitivity(raster: str, as_json: bool, quiet: bool, **options: Any) -> None:
    """Show how each activation takes the rounding of its weights.

    Trains four coordinate fields of equal size (by default 4 layers of 96), which
    takes a minute or two on a large raster.
    """
    with terminal.progress_bar(quiet) as progress:
        rows = nfcodec.sensitivity(raster, progress=progress, **options)
    lines = table([name.replace("_", " ") for name in rows[0]], [list(row.values()) for row in rows])
    lines.append("Drift is the output's move against float32, with no tuning. A large raster is measured on a sample.")
    terminal.present(rows, lines + _drawn(options), as_json, quiet)


COMMANDS = [compare, sweep, sensitivity]
