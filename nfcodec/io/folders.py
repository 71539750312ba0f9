"""Finds the .nfz files in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nfcodec.errors import NfzError, import_extra
from nfcodec.names import display_name, is_nfz_name, is_url


def _names_in(folder: str) -> list[str]:
    if not is_url(folder):
        return [str(path) for path in Path(folder).rglob("*") if not path.is_dir()]
    import_extra("tenacity", "remote")
    from nfcodec.io.remote import list_url

    return list_url(folder)


def nfz_files(sources: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Files as they are, and for a folder those in it at any depth, by name. A folder's URL ends in a slash."""
    for source in [os.fspath(source) for source in sources]:
        if not (source.endswith("/") if is_url(source) else os.path.isdir(source)):
            yield source
            continue
        # macOS writes a "._" file beside each file on a foreign disk.
        names = [name for name in _names_in(source) if is_nfz_name(name) and not Path(name).name.startswith("._")]
        if not names:
            raise NfzError(f"there is no .nfz file in {display_name(source)}")
        yield from sorted(names)
