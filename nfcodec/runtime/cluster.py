"""Executors, and their failures as one line."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from nfcodec.errors import NfzError, OptionError, explained, import_extra

Result = TypeVar("Result")
CONNECT_SECONDS = 10
MIN_PENDING_TASKS = 16
PENDING_TASKS_PER_THREAD = 3


@contextmanager
def executor_for(executor: Executor | None, scheduler: str | None) -> Iterator[Executor | None]:
    """None if neither is given. A Dask client stands for its executor."""
    if executor is not None and scheduler is not None:
        raise OptionError("`executor` and `scheduler` cannot be combined")
    if scheduler is None:
        yield executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor  # type: ignore[union-attr]
        return
    distributed = import_extra("distributed", "dask")
    with explained(f"cannot reach the scheduler at {scheduler}", ValueError):
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    with client:
        yield client.get_executor(pure=False)


def as_nfz_error(error: Exception, name: str) -> NfzError:
    if isinstance(error, NfzError):
        return error
    # Dask cancels every task when it loses its scheduler, and then refuses new ones.
    if isinstance(error, CancelledError) or type(error).__name__ in ("ClosedClientError", "CommClosedError"):
        return NfzError(f"{name}: the connection to the scheduler was lost, or its tasks were cancelled")
    return NfzError(f"{name}: {type(error).__name__}: {' '.join(str(error).split())}")


def remote_map(executor: Executor, work: Callable[..., Result], jobs: Iterable[Any], name: str) -> Iterator[Result]:
    """In order. Jobs are sent only a little ahead of the results, which bounds memory."""
    pending: deque[Future[Result]] = deque()
    try:
        client = getattr(executor, "_client", None)
        threads = sum(client.nthreads().values()) if client else getattr(executor, "_max_workers", 0)
        for job in jobs:
            pending.append(executor.submit(work, job))
            if len(pending) >= max(MIN_PENDING_TASKS, PENDING_TASKS_PER_THREAD * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except Exception as error:
        raise as_nfz_error(error, name) from None
    finally:
        for future in pending:
            future.cancel()


def dumps(value: object) -> bytes:
    """A Dask array may hold lambdas, which only the pickler that Dask has imported can take."""
    return bytes(sys.modules.get("cloudpickle", pickle).dumps(value))
