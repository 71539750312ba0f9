"""Outputs get their names only when they are whole."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from nfcodec.errors import NfzError, explained

# GDAL would apply these to a new file of the same name.
STALE_SIDECARS = (".aux.xml", ".msk", ".ovr")


def default_output(source: str, suffix: str) -> Path:
    """Beside a local source, and in the working folder for any other."""
    path = Path(source)
    if not path.exists():
        path = Path(re.split(r"[/:!]", source.partition("?")[0].rstrip("/"))[-1])
    if not path.name or path.name == "..":
        raise NfzError(f"no output name follows from {source}; give one")
    return path.with_name(path.stem + suffix)


def check_free(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    with explained(f"cannot write {output}", ValueError):
        if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
            raise NfzError(f"{output} is an input, and is never overwritten; choose another output")
        if output.exists() and not output.is_file():
            raise NfzError(f"{output} is not a regular file; choose another output")
        if os.path.lexists(output) and not overwrite:
            raise NfzError(f"{output} exists; add --overwrite to replace it")


@contextmanager
def staged(output: Path, inputs: Sequence[Path], overwrite: bool) -> Iterator[Path]:
    """A path to write to. On success it becomes `output`, together with any sidecars written beside it."""
    if re.match(r"\w\w+:/|/vsi", output.as_posix()):
        raise NfzError(f"the output must be a local file, not {output}")
    check_free(output, inputs, overwrite)
    with explained(f"cannot write {output}"), tempfile.TemporaryDirectory(prefix=".nfz-", dir=output.parent) as folder:
        draft = Path(folder, output.name)
        yield draft
        written = sorted(Path(folder).iterdir(), key=lambda path: path == draft)
        stale = [old for suffix in STALE_SIDECARS if (old := output.with_name(output.name + suffix)).exists()]
        for path in [output.with_name(path.name) for path in written] + stale:
            check_free(path, inputs, overwrite)
        for path in written:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        for path in stale:
            path.unlink()
        for path in written:
            path.replace(output.with_name(path.name))
