"""What all commands share: common options, progress bars and safe printing."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

import nfcodec

as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only errors.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
threads = click.option("--threads", type=int, metavar="N", help="Cores to use.  [default: all]")
variable = click.option("--variable", metavar="NAME", help="The variable of a netCDF or HDF file, or a TIFF's page.")
plot = click.option("--plot", metavar="PNG", help="Also draw a picture.")


def _number(text: str) -> int | float:
    """A whole number stays one, since a float cannot hold every 64-bit value."""
    return int(text) if text.lstrip("+-").isdigit() else float(text)


_number.__name__ = "number"
nodata = click.option("--nodata", type=_number, metavar="V", help="Declare this value to be nodata.")


def printable(text: str) -> str:
    """File names and tags must not be able to steer the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def complain(message: str) -> None:
    click.echo(f"nfz: error: {printable(nfcodec.redact(message))}", err=True)


def present(data: Any, lines: list[str], as_json: bool, quiet: bool = False) -> None:
    if as_json:
        click.echo(json.dumps(data, indent=2))
    elif not quiet:
        click.echo("\n".join(map(printable, lines)))


@contextmanager
def _notices(quiet: bool) -> Iterator[None]:
    """Show, once, that the library is compiling its kernels."""
    logger, handler = logging.getLogger("nfcodec.compile"), logging.StreamHandler()

    def first_only(record: logging.LogRecord) -> bool:
        logger.setLevel(logging.WARNING)
        return not quiet

    handler.addFilter(first_only)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage, on a terminal only. Text after a colon is the stage's running figure."""
    bar: Any = None

    def update(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if quiet or not sys.stderr.isatty():
            return
        from tqdm import tqdm

        name, _, figure = stage.partition(": ")
        if bar is not None and (name != bar.desc or done < bar.n):
            bar = bar.close()
        if bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
            bar = tqdm(desc=name, total=total, leave=False, delay=0.2, bar_format=layout)
        bar.set_postfix_str(figure, refresh=False)
        bar.update(done - bar.n)

    with _notices(quiet):
        try:
            yield update
        finally:
            if bar is not None:
                bar.close()
