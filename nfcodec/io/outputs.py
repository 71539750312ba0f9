"""Outputs get their names only when they are whole."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nfcodec.errors import NfzError, explained
from nfcodec.names import display_name

# Any of these makes a folder a Zarr store, which counts as one raster.
ZARR_MARKERS = (".zgroup", ".zarray", "zarr.json")
# From a draft and its output, the old files beside the output that would be taken for part of the new one.
FindStale = Callable[[Path, Path], list[Path]]


def default_output(source: str, suffix: str) -> Path:
    """Beside a local source, and in the working folder for any other."""
    path = Path(source)
    if not os.path.exists(source):  # Path.exists raises on a name that is too long.
        first_link = next((link for link in display_name(source).split("::") if "://" in link), display_name(source))
        path = Path(re.split(r"[/:!]", first_link.rstrip("/"))[-1])
    return path.with_name(path.stem + suffix) if path.name not in ("", "..") else Path("raster" + suffix)


def make_folder(folder: str | os.PathLike[str]) -> Path:
    check_local(folder)
    with explained(f"cannot make the folder {folder}"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def check_local(output: str | os.PathLike[str]) -> None:
    if re.match(r"\w\w+:/|/vsi", Path(output).as_posix()):
        raise NfzError(f"the output must be local, not {output}")


def is_zarr_store(path: Path) -> bool:
    return any(os.path.isfile(path / marker) for marker in ZARR_MARKERS)


def choose_output(given: str | os.PathLike[str] | None, source: str, suffix: str) -> Path:
    """`given` may be a folder: one that exists, or any that ends in a slash."""
    if given is None:
        return default_output(source, suffix)
    if (os.fspath(given).endswith(("/", os.sep)) or os.path.isdir(given)) and not is_zarr_store(Path(given)):
        return make_folder(given) / default_output(source, suffix).name
    return Path(given)


def _exists(output: Path) -> NfzError:
    return NfzError(f"{output} exists; use `overwrite` to replace it")


def check_free(output: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    with explained(f"cannot write {output}", ValueError):
        if output.exists():
            holders = {holder for path in inputs for holder in path.resolve().parents} if output.is_dir() else inputs
            if any(os.path.exists(holder) and output.samefile(holder) for holder in holders):
                raise NfzError(f"{output} is an input, and is never overwritten; choose another output")
            if not (output.is_file() or is_zarr_store(output)):
                raise NfzError(f"{output} is not a regular file; choose another output")
        if os.path.lexists(output) and not overwrite:
            raise _exists(output)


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
def _draft_folder(output: Path) -> Iterator[Path]:
    # On Windows a file keeps the access rights of its first folder, and tempfile's folders are private.
    folder = output.with_name(_draft_prefix(output) + secrets.token_hex(4))
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _create(draft: Path, output: Path) -> None:
    """Give the draft its name, unless another writer has taken that name since it was checked."""
    try:
        try:
            os.link(draft, output)
        except FileExistsError:
            raise
        except OSError:  # It is a folder, or the file system has no hard links.
            output.mkdir() if draft.is_dir() else output.touch(exist_ok=False)
            with ExitStack() as undo:
                undo.callback(output.rmdir if draft.is_dir() else output.unlink)
                if draft.is_dir() and os.name == "nt":
                    output.rmdir()  # Windows renames no folder onto another.
                draft.replace(output)
                undo.pop_all()
    except FileExistsError:
        raise _exists(output) from None


def _publish(written: list[Path], output: Path, overwrite: bool) -> None:
    """Sidecars first, and the main file last. If any rename fails, the old files are put back."""
    with _draft_folder(output) as old_files, ExitStack() as undo:
        for draft in written:
            target = output.with_name(draft.name)
            if overwrite and target == output and not (draft.is_dir() or target.is_dir()):
                draft.replace(target)
                continue
            if overwrite and os.path.lexists(target):
                undo.callback(target.replace(old_files / target.name).replace, target)
            _create(draft, target)
            if target != output:
                undo.callback(target.unlink)
        undo.pop_all()


@contextmanager
def staged(
    output: Path, inputs: Sequence[Path], overwrite: bool, find_stale: FindStale = lambda draft, output: []
) -> Iterator[Path]:
    """A path to write to. On success it becomes `output`, together with any sidecars written beside it."""
    check_local(output)
    check_free(output, inputs, overwrite)
    with explained(f"cannot write {output}"), _draft_folder(output) as folder:
        draft = folder / output.name
        try:
            yield draft
        except NfzError as error:
            # GDAL's messages name the draft.
            raise type(error)(str(error).replace(f"{folder.name}{os.sep}", "")) from error.__cause__
        written = sorted(folder.iterdir(), key=lambda path: path == draft)
        stale = find_stale(draft, output)
        for path in [output.with_name(path.name) for path in written] + stale:
            check_free(path, inputs, overwrite)
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        _publish(written, output, overwrite)
        for path in stale:
            with suppress(FileNotFoundError):
                path.unlink()
