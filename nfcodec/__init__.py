"""A neural codec for elevation models and other rasters.

`compress` and `decompress` work on files, `encode` and `decode` on arrays, and `open` reads windows and points.
Names load on first use, so that reading a header imports neither numba nor rasterio, and decoding never imports torch.
"""

import lazy_loader

from nfcodec.runtime import forks as _forks  # noqa: F401  # It has to be there before a fork.

__version__ = "2.0.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
