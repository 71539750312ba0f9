"""Another library's global setting, changed for a while and put back."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nfcodec.runtime.forks import watch_forks


class GlobalOverride:
    """The original value returns when the last of several overlapping users leaves."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], object], per_thread: bool = False) -> None:
        self._read = read
        self._write = write
        self._per_thread = per_thread
        self._users = 0
        self._original = 0
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    @contextmanager
    def __call__(self, value: int) -> Iterator[None]:
        with self._lock:
            current = self._read()
            if not self._users:
                self._original = current
            self._users += 1
            self._write(value)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._per_thread or not self._users:
                    self._write(self._original)


def ignoring(*categories: type[Warning]) -> GlobalOverride:
    """Enter it with 1. warnings.catch_warnings would not be safe across threads."""
    ours = [("ignore", None, category, None, 0) for category in categories]

    def write(wanted: int) -> None:
        filters: Any = warnings.filters
        filters[:] = ours * wanted + [entry for entry in filters if not any(entry is own for own in ours)]

    return GlobalOverride(lambda: 0, write)
