"""Where a .nfz goes: a path, a file object or a URL. Each gets the file whole or not at all."""

import io
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from nfcodec.errors import NfzError, OptionError, explained, import_extra
from nfcodec.io.outputs import check_free, check_local, choose_output, default_output, staged
from nfcodec.names import display_name, is_url

Output = str | os.PathLike[str] | BinaryIO
COPY_BYTES = 2**20


class Destination:
    name: str

    def check(self, inputs: Sequence[Path]) -> None:
        """Refuse it now if it would be refused after the work."""

    def publish(self, draft: Path) -> None:
        raise NotImplementedError

    def scratch_folder(self) -> Path | None:
        """Where large temporary files belong, if not in the temporary folder."""
        return None

    @contextmanager
    def staged(self, inputs: Sequence[Path]) -> Iterator[Path]:
        self.check(inputs)
        with explained(f"cannot write {self.name}"), tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "draft.nfz")
            self.publish(Path(folder, "draft.nfz"))


class _PathDestination(Destination):
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.name = str(path)
        self._path = path
        self._overwrite = overwrite

    def check(self, inputs: Sequence[Path]) -> None:
        check_local(self._path)
        check_free(self._path, inputs, self._overwrite)

    def scratch_folder(self) -> Path:
        return self._path.parent

    def staged(self, inputs: Sequence[Path]) -> Any:
        return staged(self._path, inputs, self._overwrite)


class _FileDestination(Destination):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.name = display_name(str(getattr(file, "name", "the file object")))

    def check(self, inputs: Sequence[Path]) -> None:
        is_text = isinstance(self._file, io.TextIOBase)
        if is_text or getattr(self._file, "closed", False) or not getattr(self._file, "writable", lambda: True)():
            raise OptionError("the output must be open for writing, with 'wb'")
        if os.path.isfile(self.name):
            check_free(Path(self.name), inputs, overwrite=True)

    def publish(self, draft: Path) -> None:
        start = self._file.tell() if getattr(self._file, "seekable", bool)() else None
        try:
            with draft.open("rb") as file:
                while data := file.read(COPY_BYTES):
                    # An unbuffered file may take only a part.
                    while data := data[self._file.write(data) or len(data) :]:
                        pass
            getattr(self._file, "flush", bool)()
        except BaseException:
            if start is not None:
                with suppress(OSError, ValueError):
                    self._file.truncate(self._file.seek(start))
            raise


class _UrlDestination(Destination):
    def __init__(self, url: str, overwrite: bool) -> None:
        self.name = display_name(url)
        self._url = url
        self._overwrite = overwrite
        if url.lower().startswith(("http://", "https://")) or "::" in url:
            raise NfzError(f"cannot write {self.name}: HTTP and chained URLs are only for reading")
        with self._writing():
            self._system, self._path = import_extra("fsspec", "remote").core.url_to_fs(url)

    def _writing(self) -> Any:
        """Each protocol's client has its own errors."""
        return explained(f"cannot write {self.name}", Exception, location=self._url)

    def check(self, inputs: Sequence[Path]) -> None:
        with self._writing():
            if self._system.isdir(self._path):
                raise NfzError(f"{self.name} is a folder; end it in a slash")
            if not self._overwrite and self._system.exists(self._path):
                raise NfzError(f"{self.name} exists; use `overwrite` to replace it")

    def publish(self, draft: Path) -> None:
        upload = f"{self._path}.{secrets.token_hex(4)}.part"
        with self._writing():
            try:
                self._system.put_file(str(draft), upload)
                self.check([])
                self._system.mv(upload, self._path)
            except BaseException:
                with suppress(Exception):
                    self._system.rm_file(upload)
                raise


def choose_destination(output: Output | None, source_name: str, overwrite: bool) -> Destination:
    if isinstance(output, str) and output.lower().startswith("file://"):
        output = url2pathname(urlsplit(output).path) if "%" in output else output[len("file://") :]
    if isinstance(output, str) and is_url(output):
        name = default_output(source_name, ".nfz").name if output.endswith("/") else ""
        return _UrlDestination(output + name, overwrite)
    if output is None or isinstance(output, str | os.PathLike):
        return _PathDestination(choose_output(output, source_name, ".nfz"), overwrite)
    if not hasattr(output, "write"):
        raise OptionError(f"the output must be a path, a URL or a file object, not {type(output).__name__}")
    return _FileDestination(output)
