"""Fetches a remote file's chunks in few requests: neighbours together, and the rest at the same time."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from nfcodec.runtime.forks import watch_forks

CONCURRENT_REQUESTS = 16
# Together, these two bound the bytes that wait in memory.
MAX_REQUEST_BYTES = 2**22
# Fetching this many bytes in vain is quicker than another request.
MAX_GAP_BYTES = 2**13


@dataclass
class _Request:
    start: int
    stop: int
    following: "_Request | None" = None
    response: Future[bytes] | None = None


class Prefetcher:
    """Safe across threads. A request is sent only when one of its chunks, or one a little before it, is read."""

    def __init__(self, offsets: np.ndarray, read: Callable[[int, int], bytes]) -> None:
        """`offsets` has each chunk's start, and the last one's end."""
        self._offsets = offsets
        self._read = read
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(CONCURRENT_REQUESTS)
        self._expected: dict[int, _Request] = {}
        self._read_ahead: dict[int, _Request] = {}
        self._run = range(0)  # The chunks that were last read one after another.

    def _merge(self, chunks: Iterable[int]) -> dict[int, _Request]:
        requests: dict[int, _Request] = {}
        request = None
        for chunk in sorted(chunks):
            start, stop = self._offsets[chunk : chunk + 2].tolist()
            if request and start - request.stop <= MAX_GAP_BYTES and stop - request.start <= MAX_REQUEST_BYTES:
                request.stop = stop
            else:
                previous = request
                request = _Request(start, stop)
                if previous:
                    previous.following = request
            requests[chunk] = request
        return requests

    @contextmanager
    def expecting(self, chunks: Iterable[int]) -> Iterator[None]:
        with self._lock:
            requests = self._merge(set(chunks) - self._expected.keys() - self._read_ahead.keys())
            # A lone chunk is left to `_guess`, which notices a loop over single chunks.
            announced = list(requests) if len(requests) > 1 else []
            self._expected |= {chunk: requests[chunk] for chunk in announced}
            del requests
        try:
            yield
        finally:
            with self._lock:
                for chunk in announced:
                    self._expected.pop(chunk, None)

    def _guess(self, chunk: int) -> _Request:
        """For a chunk that nobody announced. A reader that goes in order gets as many again as it has had."""
        limit = np.searchsorted(self._offsets, self._offsets[chunk] + MAX_REQUEST_BYTES, "right") - 1
        stop = max(min(chunk + len(self._run) - 1, int(limit)), chunk + 1)
        requests = self._merge(range(chunk, stop))
        request = requests.pop(chunk)
        self._read_ahead = requests or self._read_ahead
        return request

    def get(self, chunk: int) -> bytes:
        with self._lock:
            self._run = range(self._run.start if chunk == self._run.stop else chunk, chunk + 1)
            request = self._expected.pop(chunk, None) or self._read_ahead.pop(chunk, None) or self._guess(chunk)
            ahead: _Request | None = request
            for _ in range(CONCURRENT_REQUESTS):
                if ahead is None:
                    break
                ahead.response = ahead.response or self._pool.submit(self._read, ahead.start, ahead.stop - ahead.start)
                ahead = ahead.following
        assert request.response is not None
        start, stop = (self._offsets[chunk : chunk + 2] - request.start).tolist()
        try:
            return request.response.result()[start:stop]
        except BaseException:
            self._read_ahead = {}  # A later read tries again.
            raise

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
