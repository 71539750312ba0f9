"""Threads. The kernels release the GIL, so threads use every core."""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from nfcodec.errors import OptionError
from nfcodec.forks import watch_forks

Job = TypeVar("Job")
Result = TypeVar("Result")
# Called with a stage's name, the work done and the work in all.
Progress = Callable[[str, int, int], None]
MOST_THREADS = 1024


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def thread_count(threads: int | None) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, int) or not 1 <= threads <= MOST_THREADS:
        raise OptionError(f"threads must be a whole number from 1 to {MOST_THREADS}, not {threads!r}")
    return threads


def ordered_map(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> Iterator[Result]:
    """`map` on threads. Jobs are drawn only a little ahead of the results, which bounds memory."""
    jobs = iter(jobs)
    first = list(itertools.islice(jobs, 2))
    if threads == 1 or len(first) < 2:
        yield from map(work, itertools.chain(first, jobs))
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for job in itertools.chain(first, jobs):
            pending.append(pool.submit(work, job))
            if len(pending) >= 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def reported(results: Iterable[Result], stage: str, total: int, progress: Progress) -> Iterator[Result]:
    for done, result in enumerate(results, 1):
        progress(stage, done, total)
        yield result


class Borrowed:
    """Another library's global setting, changed for a while and put back, also when threads overlap."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], object], per_thread: bool = False) -> None:
        self._read, self._write, self._per_thread = read, write, per_thread
        self._lock = threading.RLock()
        self._users = self._original = 0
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
