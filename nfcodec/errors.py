"""The errors that a user can cause."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType

from nfcodec.names import redact, without_secrets_of


class NfzError(Exception):
    """Base of every error that input, options or the file system can cause. The message is one line.

    It names options by their keywords, in backticks.

    Args:
        message: What went wrong. Any credentials in it are removed.
    """

    def __init__(self, message: str) -> None:
        # Other libraries' words, which messages quote, repeat URLs with their credentials.
        super().__init__(redact(message))


class OptionError(NfzError, ValueError):
    """An option has a wrong value, or options contradict each other."""


class FormatError(NfzError):
    """The bytes are no .nfz file, a damaged one, or one of a newer version."""


class TargetError(NfzError):
    """An error or size target cannot be met."""


def too_small(budget: int, smallest: int, raw_bytes: int) -> TargetError:
    smallest += 8  # The header's size moves by a few bytes with the figures in it.
    reachable = f"about {smallest} (ratio {raw_bytes / smallest:,.1f})"
    return TargetError(f"{budget} bytes are too few; the smallest file for this raster takes {reachable}")


@contextmanager
def explained(action: str, *kinds: type[Exception], location: str = "") -> Iterator[None]:
    """Turn an OSError, or one of `kinds`, into an NfzError that starts with `action`.

    The credentials in `location` are taken out of the error's own words.
    """
    caught: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except NfzError:
        raise
    except caught as error:
        # rasterio keeps GDAL's own words in the cause.
        cause = error.__cause__ or error
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        message = f"{action}: {' '.join(without_secrets_of(location, reason).split())}"
        # A traceback would show the cause's text too.
        texts = f"{reason} {error}"
        raise NfzError(message) from (error if redact(without_secrets_of(location, texts)) == texts else None)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        folder = "." if find_spec("torch") else "./packaging/lite"
        advice = f'in nfcodec\'s source folder, run: pip install "{folder}[{extra}]"'
        raise NfzError(f"this needs {module}; {advice}") from error
