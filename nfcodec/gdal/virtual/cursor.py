"""One client's way through a virtual TIFF."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from nfcodec.errors import FormatError
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.runtime.forks import watch_forks

MAX_READ_AHEAD_BYTES = 2**24


class TiffCursor:
    """While its client goes through the blocks in order, other cores make the next ones. It is for one thread.

    A damaged block is given as zeros, which are no Deflate stream. So GDAL fails on it, and only if it needs it.
    """

    def __init__(
        self, tiff: VirtualTiff, threads: int, reads_ahead: bool, on_damage: Callable[[FormatError], None]
    ) -> None:
        self.tiff = tiff
        self._threads = threads
        self._reads_ahead = reads_ahead
        self._on_damage = on_damage
        self._last: dict[int, bytes] = {}
        self._blocks_in_order = 0
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._pool = ThreadPoolExecutor(self._threads)
        self._pending: dict[int, Future[dict[int, bytes]]] = {}  # In order. The blocks of a batch share a future.

    def _make(self, batch: range) -> dict[int, bytes]:
        return dict(self.tiff.make(batch, self._threads if len(batch) > 1 else 1))

    def _read_ahead(self, blocks: list[int]) -> None:
        in_order = blocks[0] - 1 in self._last and len(blocks) == blocks[-1] - blocks[0] + 1
        if not (in_order and self._reads_ahead):
            self._blocks_in_order = 0
            while self._pending:
                self._pending.popitem()[1].cancel()
            return
        # Batches grow as the client goes on, so that one that wants only a few bands waits for no more.
        self._blocks_in_order += len(blocks)
        count = max(len(blocks), 2 * self._threads, 2 * len(self.tiff.batch_from(blocks[0], self._blocks_in_order)))
        count = min(count, MAX_READ_AHEAD_BYTES // len(self.tiff.slot(blocks[0])))
        block = next(reversed(self._pending)) + 1 if self._pending else blocks[0]
        while block < min(blocks[-1] + 1 + count, self.tiff.blocks):
            batch = self.tiff.batch_from(block, self._blocks_in_order)
            self._pending |= dict.fromkeys(batch, self._pool.submit(self._make, batch))
            block = batch.stop

    def _block(self, block: int) -> bytes:
        future = self._pending.pop(block, None)
        # A batch may have failed on another block, or for a cause that has passed.
        if future and not future.exception():
            return future.result()[block]
        try:
            return self._make(range(block, block + 1))[block]
        except FormatError as error:
            self._on_damage(error)
            return bytes(len(self.tiff.slot(block)))

    def _blocks(self, blocks: list[int]) -> dict[int, bytes]:
        found = {block: self._last[block] for block in blocks if block in self._last}
        if not (missing := [block for block in blocks if block not in found]):
            return found
        self._read_ahead(missing)
        with suppress(FormatError):  # The rest are then made one by one, to find which are damaged.
            found.update(self.tiff.make([block for block in missing if block not in self._pending], self._threads))
        found |= {block: self._block(block) for block in missing if block not in found}
        self._last = {missing[-1]: found[missing[-1]]}
        return found

    def read(self, spans: Sequence[range]) -> list[bytes]:
        """Ranges of the file. They must lie within it."""
        tiff = self.tiff
        blocks = self._blocks(sorted({block for span in spans for block in tiff.blocks_in(span.start, span.stop)}))
        found = []
        for span in spans:
            parts: list[bytes | memoryview] = []
            if span.start < tiff.slots_start:
                parts.append(tiff.front(span.start, min(span.stop, tiff.slots_start)))
            for block in tiff.blocks_in(span.start, span.stop):
                start = tiff.slot(block).start
                parts.append(memoryview(blocks[block])[max(span.start - start, 0) : span.stop - start])
            found.append(b"".join(parts))
        return found

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
