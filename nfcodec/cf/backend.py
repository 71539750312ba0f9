"""`xarray.open_dataset("dem.nfz")`.

xarray imports this module whenever it looks for backends, so the decoder is imported only on use.
"""

import os
from collections.abc import Iterable
from typing import Any

import xarray
from xarray.backends import BackendEntrypoint, NetCDF4BackendEntrypoint

from nfcodec.names import is_nfz_name, is_url

_netcdf4_can_open = NetCDF4BackendEntrypoint.guess_can_open


def _netcdf4_can_open_unless_ours(self: Any, filename_or_obj: Any) -> bool:
    """xarray asks netCDF4 first, which claims every URL and would then fail on a .nfz."""
    return not (is_url(filename_or_obj) and is_nfz_name(filename_or_obj)) and _netcdf4_can_open(self, filename_or_obj)


NetCDF4BackendEntrypoint.guess_can_open = _netcdf4_can_open_unless_ours  # type: ignore[method-assign]


class NfzBackend(BackendEntrypoint):
    description = "Open .nfz rasters with nfcodec"

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return is_nfz_name(filename_or_obj)

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        mask_and_scale: Any = True,
        decode_times: Any = True,
        decode_timedelta: Any = None,
        decode_coords: Any = True,
        concat_characters: Any = True,
        use_cftime: Any = None,
    ) -> xarray.Dataset:
        from nfcodec.cf.band_data import band_dataset
        from nfcodec.cf.variables import stored_dataset
        from nfcodec.reader.reader import SharedReader

        is_path = isinstance(filename_or_obj, str | os.PathLike) and not is_url(filename_or_obj)
        reader = SharedReader(os.path.expanduser(filename_or_obj) if is_path else filename_or_obj)  # noqa: PTH111
        variable = reader.tiles.raster.variable
        if variable is None or variable.name is None:
            unpacks = mask_and_scale.get("band_data", True) if isinstance(mask_and_scale, dict) else mask_and_scale
            dataset = band_dataset(reader, unpacks).drop_vars(drop_variables or [], errors="ignore")
        else:
            dataset = xarray.decode_cf(
                stored_dataset(reader),
                drop_variables=drop_variables,
                mask_and_scale=mask_and_scale,
                decode_times=decode_times,
                decode_timedelta=decode_timedelta,
                decode_coords=decode_coords,
                concat_characters=concat_characters,
                use_cftime=use_cftime,
            )
        dataset.encoding["source"] = reader.name  # Left to itself, xarray puts the URL there, with its credentials.
        # xarray's users expect a closed dataset to stay readable, and the reader holds no descriptor.
        dataset.set_close(reader.free_cache)
        return dataset
