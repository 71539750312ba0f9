"""Carries Ctrl-C past GDAL.

GDAL calls Python to read a virtual file, and no exception can pass back through it: Python prints it, or aborts.
So one that is raised in such a call waits until GDAL has returned, and is raised in the code that called GDAL.
"""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import CodeType, FrameType
from typing import Any, TypeVar

from nfcodec.runtime.overrides import GlobalOverride

Function = TypeVar("Function", bound=Callable[..., Any])
SIGNALS = (signal.SIGINT, signal.SIGTERM)

_callbacks: set[CodeType] = set()
_interruptible: set[CodeType] = set()
_handlers: dict[int, Any] = {}
_waiting = threading.local()


def gdal_callback(function: Function) -> Function:
    """Mark a function that GDAL calls."""
    _callbacks.add(function.__code__)
    return function


def interruptible(function: Function) -> Function:
    """Mark a slow function whose caller catches everything and passes it to `postpone`."""
    _interruptible.add(function.__code__)
    return function


def is_interrupted() -> bool:
    """Whether an exception waits for GDAL to return, which it does sooner if reads fail."""
    return getattr(_waiting, "error", None) is not None


def postpone(error: BaseException, callback: FrameType) -> None:
    """Raise `error` in the frame that called `callback`, as soon as that runs again."""

    def deliver(*event: object) -> None:
        _waiting.error = None
        raise error from None

    if callback.f_back is None:
        raise error
    _waiting.error = error
    callback.f_back.f_trace = deliver
    # Python ends tracing by itself when `deliver` raises.
    sys.settrace(lambda *event: None)


def _on_signal(number: int, frame: FrameType | None) -> None:
    try:
        _handlers[number](number, frame)
    except BaseException as error:
        callback = None
        while frame is not None and frame.f_code not in _interruptible:
            callback = frame if frame.f_code in _callbacks else callback
            frame = frame.f_back
        if callback is None or frame is not None:
            raise
        postpone(error, callback)


def _wrap_handlers(wanted: int) -> None:
    if threading.current_thread() is not threading.main_thread():
        return
    for number in SIGNALS:
        handler = signal.getsignal(number)
        if wanted and callable(handler) and handler is not _on_signal:
            _handlers[number] = handler
            signal.signal(number, _on_signal)
        elif not wanted and handler is _on_signal:
            signal.signal(number, _handlers[number])


_wrapped_handlers = GlobalOverride(lambda: 0, _wrap_handlers)


def guarding_callbacks() -> AbstractContextManager[None]:
    """Needed for as long as GDAL may call back. Python handles signals only on the main thread."""
    return _wrapped_handlers(1) if threading.current_thread() is threading.main_thread() else nullcontext()
