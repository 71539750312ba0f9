"""nfz compress."""

from pathlib import Path
from typing import Any

import click

import nfcodec

from . import terminal
from .summaries import describe, earlier_loss, figure

TARGETS = ("max_error", "rmse", "ratio", "size")


def _one(source: str | tuple[str, ...], output: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    with terminal.progress_bar(quiet) as progress:
        report = nfcodec.compress(source, output, progress=progress, **options)
    lines = describe(report)
    if report.lossless and not any(options[name] for name in TARGETS):
        lines.append("--max-error gives smaller files; nfz sweep shows how much smaller.")
    terminal.present(report.to_dict(), lines, as_json, quiet)


def _skip(source: str, output: str, as_json: bool, quiet: bool, **options: Any) -> None:
    (outcome,) = nfcodec.compress_many([source], output, skip_existing=True, **options)
    if outcome.report is None:
        raise outcome.error or AssertionError("an outcome has a report or an error")
    terminal.present(outcome.report.to_dict(), [f"{output}: already there"], as_json, quiet)


def _many(sources: tuple[str, ...], folder: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    with terminal.progress_bar(quiet) as progress:
        outcomes = nfcodec.compress_many(sources, folder, progress=progress, **options)
    data = []
    lines = []
    for source, output, report, error, skipped in outcomes:
        data.append(
            {
                "source": source,
                "skipped": skipped,
                "error": error and terminal.with_flags(str(error)),
                **(report.to_dict() if report else {}),
            }
        )
        if report:
            result = f"{report.bytes:,} bytes, ratio {report.ratio:.2f}, maximum error {figure(report.max_error)}"
            remarks = "".join(f"; {remark}" for remark in (earlier_loss(report), report.advice) if remark)
            lines.append(f"{output}: {'already there' if skipped else result + remarks}")
    failures = [outcome for outcome in outcomes if outcome.error]
    skips = sum(outcome.skipped for outcome in outcomes)
    terminal.present(
        data, [*lines, f"{len(lines) - skips} compressed, {skips} skipped, {len(failures)} failed"], as_json, quiet
    )
    for failure in failures:
        terminal.complain(
            str(failure.error)
            if Path(failure.source).name in str(failure.error)
            else f"{failure.source}: {failure.error}"
        )
    if failures:
        raise click.exceptions.Exit(1)


@click.command(epilog="Errors are in the raster's stored values.")
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="OUT", help="A file, or a folder for several.  [default: SRC.nfz]")
@terminal.encoder_options()
@click.option("--all-variables", is_flag=True, help="Write NAME.VARIABLE.nfz for each gridded variable.")
@click.option("--recursive", is_flag=True, help="Take the rasters in folders, and keep their tree.")
@click.option("--mosaic", is_flag=True, help="Make one file from tiles on one grid.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the files, or the chunks of one, over this Dask cluster.")
@click.option("--skip-existing", is_flag=True, help="Leave out files whose output exists, to resume a batch.")
@terminal.overwrite
@terminal.as_json
@terminal.quiet
def compress(sources: tuple[str, ...], output: str | None, mosaic: bool, **options: Any) -> None:
    """Compress rasters into .nfz files. With no target, every bit comes back."""
    batch = {name: options.pop(name) for name in ("skip_existing", "all_variables", "recursive")}
    names_file = output is not None and output.lower().endswith(".nfz") and not Path(output).is_dir()
    is_batch = len(sources) > 1 or batch["all_variables"] or batch["recursive"]
    if mosaic:
        if batch["skip_existing"] or batch["all_variables"]:
            raise click.UsageError("--mosaic writes one file; leave out --skip-existing and --all-variables")
        _one(sources, output, mosaic=True, recursive=batch["recursive"], **options)
    elif names_file and is_batch:
        raise click.UsageError("-o must be a folder for several files; --mosaic makes one file of them")
    elif is_batch or (batch["skip_existing"] and not names_file):
        _many(sources, output, **batch, **options)
    elif batch["skip_existing"] and Path(str(output)).exists():
        _skip(sources[0], str(output), **options)
    else:
        _one(sources[0], output, **options)


COMMANDS = [compress]
