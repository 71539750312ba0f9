"""Runs another program with a server's paths in place of its .nfz arguments."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

import nfcodec

_OPTION = re.compile(r"(?:-{0,2}[\w-]+=)?")
_NFZ = re.compile(r"(?is).*\.nfz|.*://[^?]*\.nfz\?.*")
# File systems round their times, by up to two seconds.
CLOCK_MARGIN_SECONDS = 2
SIGNAL_STATUS = 128  # As in a shell, the signal's number is added.


def _split(argument: str) -> tuple[str, str]:
    """Any "--option=", and the value."""
    found = None if os.path.exists(argument) else _OPTION.match(argument)
    return (found[0], argument[found.end() :]) if found else ("", argument)


def _without_proxy() -> dict[str, str]:
    """A proxy would get the requests for loopback too, and their token."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = listed if listed == "*" else ",".join(filter(None, ["127.0.0.1", listed]))
    return os.environ | {"no_proxy": hosts, "NO_PROXY": hosts}


def _vrt_text(path: Path) -> bytes:
    """Empty for any other file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(1024)
                return start + file.read() if b"<VRTDataset" in start else b""
    return b""


def _changed_files(names: Sequence[Path], since: float) -> Iterator[Path]:
    """In the current folder, beside each argument, and anywhere in a folder that is one."""
    patterns = {(folder.absolute(), "*") for folder in (Path(), *(name.parent for name in names))}
    patterns |= {(name.absolute(), "**/*") for name in names if os.path.isdir(name)}
    for folder, pattern in patterns:
        with suppress(OSError):
            for path in folder.glob(pattern):
                with suppress(OSError):
                    if path.stat().st_mtime >= since - CLOCK_MARGIN_SECONDS:
                        yield path


def _wait(arguments: list[str]) -> int:
    try:
        program = subprocess.Popen(arguments, env=_without_proxy())
    except OSError as error:
        failure = click.ClickException(f"cannot run {arguments[0]}: {error.strerror}")
        failure.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # type: ignore[misc]
        raise failure from None
    with program:
        try:
            status = program.wait()
        except KeyboardInterrupt:
            program.terminate()
            program.wait()
            raise
    return status if status >= 0 else SIGNAL_STATUS - status


def run_program(command: Sequence[str], server: nfcodec.Server) -> int:
    """Its exit status. A VRT that it writes over a served path is undone, because that path ends with the server."""
    pairs = list(map(_split, command[1:]))
    arguments = [option + (server.add(value) if _NFZ.fullmatch(value) else value) for option, value in pairs]
    names = [Path(value) for _, value in pairs if value]
    earlier_vrts = {name.absolute(): _vrt_text(name) for name in names}
    served = [path.encode() for path in server.paths.values()]
    start = time.time()
    undone = []
    try:
        status = _wait([command[0], *arguments])
    finally:
        for path in _changed_files(names, start):
            text = _vrt_text(path)
            if any(source in text for source in served):
                undone.append(path.name)
                if earlier := earlier_vrts.get(path):
                    path.write_bytes(earlier)
                else:
                    path.unlink()
    if undone:
        raise click.ClickException(
            f"{', '.join(undone)} was not kept: a VRT would point at a server that has ended; "
            "write a GeoTIFF, or use the paths of nfz serve with a fixed --port and --token"
        )
    return status
