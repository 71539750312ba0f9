"""nfz serve, exec, qgis-plugin and prepare."""

import json
import sys
import threading
from contextlib import suppress
from typing import Any

import click

import nfcodec

from . import terminal
from .programs import run_program


class _Failures(set[str]):
    def report(self, error: nfcodec.NfzError) -> None:
        """Each only once, since GDAL asks for a damaged tile again and again."""
        if str(error) not in self:
            self.add(str(error))
            terminal.complain(str(error))


def _announce(source: str, path: str | None, error: str | None, as_json: bool) -> None:
    click.echo(json.dumps({"source": nfcodec.redact(source), "path": path, "error": error}) if as_json else path or "")


@click.command()
@click.argument("sources", metavar="PATH...", nargs=-1, required=True)
@click.option("--mosaic", is_flag=True, help="Serve all the files as one layer.")
@click.option("--port", type=int, default=0, metavar="N", help="[default: any free one]")
@click.option("--host", default="127.0.0.1", metavar="H", show_default=True, help="The address to listen on.")
@click.option("--token", metavar="T", help="The secret in every path.  [default: a random one]")
@terminal.threads
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")
def serve(sources: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Present files and folders to GDAL and QGIS as GeoTIFFs.

    It prints each file's /vsicurl/ path on a line, and serves until Ctrl-C. If a PATH is -, it also serves each file
    that standard input names on a line, and ends when that closes.
    """
    given = [source for source in sources if source != "-"]
    with nfcodec.serve(given, on_error=_Failures().report, **options) as server, suppress(KeyboardInterrupt):
        for source, path in server.paths.items():
            _announce(source, path, None, as_json)
        while "-" not in sources:
            threading.Event().wait(1)  # On Windows, Ctrl-C does not end a wait.
        for line in sys.stdin.buffer:
            source = line.decode(errors="surrogateescape").rstrip("\r\n")
            try:
                _announce(source, server.add(source), None, as_json)
            except nfcodec.NfzError as error:
                if not as_json:
                    terminal.complain(str(error))
                _announce(source, None, str(error), as_json)


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND [ARG]...", nargs=-1, required=True)
def execute(command: tuple[str, ...]) -> int:
    """Run a GDAL program on .nfz arguments, and exit with its status.

    \b
    Example:
      nfz exec -- gdaldem hillshade dem.nfz shade.tif
    """
    failures = _Failures()
    with nfcodec.serve(on_error=failures.report) as server:
        status = run_program(command, server)
    # Some programs, such as gdaldem, leave their output unfinished after a failed read, and still exit with 0.
    return status or int(bool(failures))


@click.command("qgis-plugin")
@click.option("-o", "--output", metavar="ZIP", help="[default: nfcodec-qgis.zip]")
@terminal.overwrite
@terminal.quiet
def qgis_plugin(output: str | None, overwrite: bool, quiet: bool) -> None:
    """Write the QGIS plugin, set up for this installation."""
    path = nfcodec.write_qgis_plugin(output, overwrite=overwrite)
    advice = "in QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP"
    terminal.present(None, [f"wrote {path}; {advice}"], False, quiet)


@click.command()
@terminal.quiet
def prepare(quiet: bool) -> None:
    """Compile every kernel now, so that no later run has to."""
    with terminal.progress_bar(quiet) as progress:
        folder = nfcodec.prepare(progress=progress)
    terminal.present(None, [f"the kernels are in {folder}"], False, quiet)


COMMANDS = [serve, execute, qgis_plugin, prepare]
