"""The `nfz` command's entry point. Every failure that a user can cause is one line."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from itertools import chain

import click

import nfcodec

from . import analysis, decoding, encoding, gdal, inspecting, sampling
from .terminal import complain, keywords


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="""\b
Examples:
  nfz compress dem.tif                   lossless, to dem.nfz
  nfz compress dem.tif --max-error 0.5   no cell moves by more than 0.5
  nfz decompress dem.nfz --grid 360      360 rows, to dem.decoded.tif""",
)
@click.version_option(nfcodec.__version__, prog_name="nfz")
def nfz() -> None:
    """Compress elevation models and other rasters with a small neural network."""


for command in chain(*(module.COMMANDS for module in (encoding, decoding, inspecting, sampling, analysis, gdal))):
    nfz.add_command(command)
    keywords.update(str(option.name) for option in command.params if isinstance(option, click.Option))


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        return nfz.main(arguments, "nfz", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return 2
    except click.ClickException as error:
        complain(error.format_message())
        return error.exit_code
    except nfcodec.NfzError as error:
        complain(str(error))
        return 2 if isinstance(error, nfcodec.OptionError) else 1
    except MemoryError:
        complain("out of memory; try fewer --threads")
        return 1
    except click.Abort:
        complain("interrupted")
        return 130


def main() -> None:
    # A polite kill cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Our matrices are too small for BLAS threads, whose start-up slows every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing and compiling make many objects that last, and the collector would go through them again and again.
    gc.set_threshold(100_000)
    # On Windows, output to a file or a pipe has a code page that lacks most characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run()
    gc.freeze()  # Python would go through them all once more as it ends.
    sys.exit(status)
