"""Finds the .nfz files in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nfcodec.errors import NfzError, import_extra
from nfcodec.names import display_name, is_nfz_name, is_url


def refuse_unreadable(error: OSError) -> None:
    raise NfzError(f"cannot read {error.filename}: {error.strerror}")


def _names_in(folder: str) -> list[str]:
    if not is_url(folder):
        names = []
        for parent, folders, files in os.walk(folder, onerror=refuse_unreadable):
            folders[:] = [name for name in folders if not name.startswith(".")]  # Drafts are in hidden ones.
            names += [os.path.join(parent, name) for name in files]  # noqa: PTH118
        return names
    import_extra("tenacity", "remote")
    from nfcodec.io.remote import list_url

    return list_url(folder)


def is_folder(source: object) -> bool:
    """A folder's URL ends in a slash."""
    if not isinstance(source, str | os.PathLike):
        return False
    return str(source).endswith("/") if is_url(source) else os.path.isdir(source)


def find_files(sources: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Files as they are, and in place of each folder the .nfz files in it, at any depth and by name.

    Args:
        sources: Paths or URLs. A folder's URL ends in a slash.
    """
    return list(_nfz_files(sources))


def _nfz_files(sources: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    for source in [os.fspath(source) for source in sources]:
        if not is_folder(source):
            yield source
            continue
        # macOS writes a "._" file beside each file on a foreign disk.
        names = [name for name in _names_in(source) if is_nfz_name(name) and not Path(name).name.startswith("._")]
        if not names:
            raise NfzError(f"there is no .nfz file in {display_name(source)}")
        yield from sorted(names)
