"""Outputs get their names only when they are whole."""

import hashlib
import os
import re
import shutil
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
    if not os.path.exists(source):  # noqa: PTH110  # Path.exists raises on a name that is too long.
        path = Path(re.split(r"[/:!]", source.partition("?")[0].rstrip("/"))[-1])
    return path.with_name(path.stem + suffix) if path.name not in ("", "..") else Path("raster" + suffix)


def make_folder(folder: str | os.PathLike[str]) -> Path:
    check_local(folder)
    with explained(f"cannot make the folder {folder}"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def check_local(output: str | os.PathLike[str]) -> None:
    if re.match(r"\w\w+:/|/vsi", Path(output).as_posix()):
        raise NfzError(f"the output must be local, not {output}")


def choose_output(given: str | os.PathLike[str] | None, source: str, suffix: str) -> Path:
    """`given` may be a folder: one that exists, or any that ends in a slash."""
    if given is None:
        return default_output(source, suffix)
    if os.fspath(given).endswith(("/", os.sep)) or os.path.isdir(given):  # noqa: PTH112
        return make_folder(given) / default_output(source, suffix).name
    return Path(given)


def check_free(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    with explained(f"cannot write {output}", ValueError):
        if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
            raise NfzError(f"{output} is an input, and is never overwritten; choose another output")
        if output.exists() and not output.is_file():
            raise NfzError(f"{output} is not a regular file; choose another output")
        if os.path.lexists(output) and not overwrite:
            raise NfzError(f"{output} exists; add --overwrite to replace it")


def _draft_prefix(output: Path) -> str:
    return f".nfz-{hashlib.sha256(os.fsencode(output.name)).hexdigest()[:16]}-"


def discard_drafts(outputs: Sequence[Path]) -> None:
    """Remove what killed writers of these outputs left behind."""
    prefixes = {output.parent / _draft_prefix(output) for output in outputs}
    for folder in {output.parent for output in outputs}:
        for draft in folder.glob(".nfz-*"):
            if draft.with_name(draft.name[: len(_draft_prefix(draft))]) in prefixes:
                shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def staged(output: Path, inputs: Sequence[Path], overwrite: bool) -> Iterator[Path]:
    """A path to write to. On success it becomes `output`, together with any sidecars written beside it."""
    check_local(output)
    check_free(output, inputs, overwrite)
    with (
        explained(f"cannot write {output}"),
        tempfile.TemporaryDirectory(prefix=_draft_prefix(output), dir=output.parent) as folder,
    ):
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
