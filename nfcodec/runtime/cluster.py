"""Executors, and their failures as one line."""

import pickle
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from nfcodec.errors import NfzError, OptionError, explained, import_extra

Result = TypeVar("Result")
CONNECT_SECONDS = 10
POLL_SECONDS = 1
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


def _run(work: Callable[..., Result], token: str, pickled: bytes, *part: Any) -> Result:
    return work(*pickle.loads(pickled), *part)


def _result(future: Future[Result], client: Any) -> Result:
    """A task that is sent just as a Dask client loses its scheduler is neither run nor cancelled."""
    while client and not wait([future], POLL_SECONDS).done:
        if client.status != "running":
            raise CancelledError
    return future.result()


def remote_map(
    executor: Executor, work: Callable[..., Result], shared: tuple, parts: Iterable[tuple], name: str
) -> Iterator[Result]:
    """`work(*shared, *part)` for each part, in order. Few are sent ahead of the results, which bounds memory."""
    token = uuid.uuid4().hex  # Dask would reuse the result of an equal task.
    # A Dask array may hold lambdas, which only the pickler that Dask has imported can take.
    pickled = sys.modules.get("cloudpickle", pickle).dumps(shared)
    pending: deque[Future[Result]] = deque()
    try:
        client = getattr(executor, "_client", None)
        threads = sum(client.nthreads().values()) if client else getattr(executor, "_max_workers", 0)
        for part in parts:
            pending.append(executor.submit(_run, work, token, pickled, *part))
            if len(pending) >= max(MIN_PENDING_TASKS, PENDING_TASKS_PER_THREAD * threads):
                yield _result(pending.popleft(), client)
        while pending:
            yield _result(pending.popleft(), client)
    except Exception as error:
        raise as_nfz_error(error, name) from None
    finally:
        for future in pending:
            future.cancel()


def remote_call(executor: Executor, work: Callable[..., Result], arguments: tuple, name: str) -> Result:
    return next(remote_map(executor, work, arguments, [()], name))
