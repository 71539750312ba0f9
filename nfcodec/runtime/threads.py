"""Threads. The kernels release the GIL, so threads use every core."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from nfcodec.errors import OptionError

Job = TypeVar("Job")
Result = TypeVar("Result")
MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise OptionError(f"`threads` must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return threads


def ordered_map(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int, ahead: int = 8) -> Iterator[Result]:
    """`map` on threads. Only `ahead` jobs a thread are drawn before their results, which bounds memory."""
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
            if len(pending) >= ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
