"""Makes rasterio's reads and writes linear in the number of bands.

For each band in a call, rasterio lists all of the dataset's bands twice and searches that list. With the 10,000 bands
of a time series, that takes longer than all the rest.
"""

from functools import cache, cached_property
from typing import Any

MANY_BANDS = 256


class _Indexes(tuple[int, ...]):
    def __contains__(self, index: object) -> bool:
        return index in range(1, len(self) + 1)

    def index(self, index: Any, *limits: Any) -> int:
        return super().index(index, *limits) if limits else range(1, len(self) + 1).index(index)


@cache
def _with_listed_bands(kind: Any) -> type:
    class WithListedBands(kind):
        @cached_property
        def indexes(self) -> _Indexes:
            return _Indexes(super().indexes)

        @cached_property
        def dtypes(self) -> Any:
            return super().dtypes

    return WithListedBands


def quickened(dataset: Any) -> Any:
    """The same dataset, which must be one that we opened."""
    if dataset.count > MANY_BANDS:
        dataset.__class__ = _with_listed_bands(dataset.__class__)
    return dataset
