"""The files behind a dataset, and whether they stay as they are."""

import os
import re
from collections.abc import Hashable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from nfcodec.errors import NfzError
from nfcodec.gdal.environment import open_dataset
from nfcodec.io.opening import open_bytes

MAX_VRT_DEPTH = 8


def member_names(dataset: Any, depth: int = MAX_VRT_DEPTH) -> list[str]:
    """GDAL's names of every file that a dataset reads: its own, sidecars, and the sources of nested VRTs."""
    names = list(getattr(dataset, "files", [dataset.name]))
    for name in names[1:] if depth else []:
        if name.lower().endswith(".vrt"):
            with open_dataset(name) as inner:
                names += member_names(inner, depth - 1)[1:]
    return names


def local_files(names: list[str]) -> list[Path]:
    """A member of an archive counts as the archive, and a format that is a folder as all that is in it."""
    files: list[Path] = []
    for name in names:
        path = Path(re.sub(r"^(/vsi\w+/)+|[{}]", "", name) if name.startswith("/vsi") else name)
        if os.path.isdir(name):
            files += [inner for inner in path.rglob("*") if inner.is_file()]
        files += [candidate for candidate in (path, *path.parents) if os.path.isfile(candidate)][:1]
    return list(dict.fromkeys(files))


def _local_revision(path: Path) -> Hashable:
    with suppress(OSError):
        status = path.stat()
        # A copy can keep the time of modification, but not that of the status.
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    return None


def _remote_revision(url: str) -> Hashable:
    """None if the server answers only to GDAL, which has credentials of its own."""
    with suppress(NfzError), closing(open_bytes(url)) as remote:
        return remote.read(0, 1).revision
    return None


class Revisions:
    """The state of a dataset's files when it was opened."""

    def __init__(self, names: list[str]) -> None:
        self._local = {path: _local_revision(path) for path in local_files(names)}
        url = re.fullmatch(r"/vsicurl/(https?://.*)", names[0]) if names else None
        self._remote = {url[1]: _remote_revision(url[1])} if url else {}

    @property
    def total_bytes(self) -> int:
        """0 if it is not known."""
        revisions: list[Any] = [*self._local.values(), *self._remote.values()]
        return sum(int(revision[0] or 0) for revision in revisions if revision and revision[0] != "*")

    def check(self) -> None:
        changed = [str(path) for path, revision in self._local.items() if _local_revision(path) != revision]
        for url, revision in self._remote.items():
            if revision is not None and _remote_revision(url) not in (revision, None):
                changed.append(url)
        if changed:
            raise NfzError(f"{changed[0]} changed while it was being read; run this again when it is complete")
