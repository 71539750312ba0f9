"""A neural codec for elevation models and other rasters.

Names load on first use, so that reading a header imports neither numba nor rasterio, and decoding never
imports torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nfcodec import forks  # noqa: F401  # It has to be there before a fork.
from nfcodec.errors import FormatError, NfzError, OptionError, TargetError
from nfcodec.names import redact

if TYPE_CHECKING:
    from nfcodec.container.report import Report, info
    from nfcodec.encoding.api import compress, encode
    from nfcodec.export.api import decompress
    from nfcodec.integrations.batch import compress_many
    from nfcodec.integrations.rasterio_opener import opener
    from nfcodec.reading.arrays import decode
    from nfcodec.reading.reader import Reader, open
    from nfcodec.reports.comparison import compare
    from nfcodec.reports.ladder import sweep
    from nfcodec.reports.rounding import sensitivity
    from nfcodec.reports.verification import verify

__version__ = "1.0.0"
__all__ = [
    "FormatError",
    "NfzError",
    "OptionError",
    "Reader",
    "Report",
    "TargetError",
    "compare",
    "compress",
    "compress_many",
    "decode",
    "decompress",
    "encode",
    "info",
    "open",
    "opener",
    "redact",
    "sensitivity",
    "sweep",
    "verify",
]
_HOMES = {
    "Reader": "reading.reader",
    "Report": "container.report",
    "compare": "reports.comparison",
    "compress": "encoding.api",
    "compress_many": "integrations.batch",
    "decode": "reading.arrays",
    "decompress": "export.api",
    "encode": "encoding.api",
    "info": "container.report",
    "open": "reading.reader",
    "opener": "integrations.rasterio_opener",
    "sensitivity": "reports.rounding",
    "sweep": "reports.ladder",
    "verify": "reports.verification",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nfcodec' has no attribute {name!r}")
        return getattr(importlib.import_module(f"nfcodec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
