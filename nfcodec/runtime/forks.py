"""A forked process inherits locks and thread pools, but not the threads that would release or serve them."""

import os
import sys
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None:
        """Replace every lock and pool."""


_watched: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_forked = False


def watch_forks(holder: ForkAware) -> None:
    _watched.add(holder)


def may_be_forked() -> bool:
    """Whether the thread pools of GDAL and torch may be a parent's, and so would never run a job."""
    # A worker that imports us only after its fork has missed the hook.
    multiprocessing = sys.modules.get("multiprocessing")
    return _forked or (multiprocessing is not None and multiprocessing.parent_process() is not None)


def _in_child() -> None:
    global _forked
    _forked = True
    for holder in list(_watched):
        holder.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
