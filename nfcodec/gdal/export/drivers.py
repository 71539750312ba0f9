"""What we need to know about GDAL's formats in order to write them."""

import ctypes
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import rasterio
import rasterio._base

from nfcodec.errors import OptionError
from nfcodec.format.header import Raster
from nfcodec.gdal.environment import rasterio_warnings
from nfcodec.gdal.geotiff import Validity, block_side, predictor_for
from nfcodec.runtime.forks import may_be_forked
from nfcodec.runtime.overrides import GlobalOverride

# `rasterio.open` would take these for its own arguments.
NOT_OPTIONS = {
    "driver", "width", "height", "count", "dtype", "nodata", "crs", "transform", "raster", "path", "mode",
    "gcps", "rpcs",
}  # fmt: skip
LOSSY_DRIVERS = ("JPEG", "WEBP", "JP2OpenJPEG", "JPEGXL", "AVIF")
LOSSY_WORDS = {
    "jpeg", "webp", "jxl", "max_z_error", "nbits", "discard_lsb", "decimal_precision", "significant_digits",
}  # fmt: skip
INTEGER_DRIVERS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "PNM", "JP2OpenJPEG", "AVIF")
SUFFIX_DRIVERS = {"zarr": "Zarr", "sdat": "SAGA"}  # rasterio's table lacks them, or has another driver.
DEFLATE_LEVEL = 3
MIN_COG_BLOCK = 128  # A COG's blocks are square. GDAL expects no smaller ones, and they would be too many.
PCIDSK_NAME_FIELD = slice(48, 112)


def usable_threads(threads: int) -> int:
    """GDAL's pool of threads does not survive a fork."""
    return 1 if may_be_forked() else threads


@dataclass(frozen=True)
class Driver:
    name: str
    options: Mapping[str, Any]  # The user's creation options, with lower-case keys.

    @classmethod
    def choose(cls, output: Path, name: str | None, options: Mapping[str, Any]) -> "Driver":
        if not isinstance(options, Mapping) or NOT_OPTIONS & {str(key).lower() for key in options}:
            raise OptionError(f"`co` takes a driver's creation options, not {options!r}")
        with rasterio.Env() as env:
            drivers = {driver.lower(): driver for driver in env.drivers()}
        name = name or (rasterio.drivers.raster_driver_extensions() | SUFFIX_DRIVERS).get(output.suffix[1:].lower())
        if name is None:
            raise OptionError(f"no raster format goes with the name {output.name}; end it in .tif or give `driver`")
        if name.lower() not in drivers or name.lower() in ("vrt", "mem"):
            raise OptionError(f"{name!r} is not a GDAL driver that stores cells; try GTiff or COG")
        return cls(drivers[name.lower()], {str(key).lower(): value for key, value in options.items()})

    @property
    def lossy(self) -> bool:
        words = {str(word).lower() for pair in self.options.items() for word in pair}
        return self.name in LOSSY_DRIVERS or bool(words & LOSSY_WORDS)

    @property
    def is_tiled(self) -> bool:
        if self.name == "GTiff":
            return str(self.options.get("tiled", "yes")).upper() not in ("NO", "FALSE", "OFF", "0")
        return self.name in ("COG", "Zarr", "GPKG", "HFA", "JP2OpenJPEG")

    @property
    def _photographic(self) -> bool:
        return str(self.options.get("compress", self.name)).upper() in ("JPEG", "WEBP")

    @property
    def is_picture(self) -> bool:
        """Whether it holds only integers."""
        return self.name in INTEGER_DRIVERS or self._photographic

    @property
    def added_error(self) -> float:
        """LERC's bound. Other lossy methods have none."""
        with suppress(ValueError):
            return float(self.options.get("max_z_error", 0))
        return 0.0

    def band_count(self, raster: Raster) -> int:
        """JPEG has no alpha band, so that becomes its mask."""
        return len(raster.bands) - (self.name == "JPEG" and len(raster.bands) > 1 and raster.bands[-1].color == "alpha")

    def adapt(self, validity: Validity, raster: Raster) -> Validity:
        """A picture's pixel is valid as a whole, and JPEG would blur a nodata value."""
        keeps_alpha = validity.mask == "alpha" and self.name != "JPEG"
        if self._photographic and not keeps_alpha and validity != Validity(None, "none"):
            return Validity(None, "shared", per_pixel=True)
        if self.name == "PNG" and len(raster.bands) == 3 and validity.nodata is not None and validity.mask == "none":
            return validity._replace(per_pixel=True)
        return validity

    def creation_options(self, raster: Raster, threads: int) -> dict[str, Any]:
        """The user's, over our defaults."""
        defaults: dict[str, Any] = {}
        compressed_our_way = not {"compress", "nbits"} & set(self.options)
        if self.name in ("GTiff", "COG"):
            defaults = {"bigtiff": "if_safer", "num_threads": usable_threads(threads)}
        if self.name == "GTiff" and compressed_our_way:
            defaults |= {"predictor": predictor_for(raster), "zlevel": DEFLATE_LEVEL}
        elif self.name == "COG":
            defaults["copy_src_mdd"] = "yes"
            short_side, long_side = sorted((raster.height, raster.width))
            defaults["blocksize"] = block_side(max(short_side, min(long_side, MIN_COG_BLOCK)))
            if long_side > short_side * defaults["blocksize"] and "overviews" not in self.options:
                # Past the overview that is one cell across, GDAL's time and memory grow out of bounds.
                defaults["overview_count"] = max(short_side.bit_length() - 1, 1)
            if compressed_our_way:
                predictor = "no" if predictor_for(raster) == 1 else "yes"
                defaults |= {"compress": "deflate", "predictor": predictor, "level": DEFLATE_LEVEL}
            if any(band.discrete and band.color != "alpha" for band in raster.bands):
                defaults["resampling"] = "nearest"
        elif self.name == "Zarr" and compressed_our_way:
            defaults["compress"] = "zlib"
        elif self.name in ("netCDF", "ISIS3"):
            # Their history holds the path that they were written to.
            defaults["write_gdal_history" if self.name == "netCDF" else "add_gdal_history"] = "no"
        return defaults | dict(self.options)

    def remove_draft_path(self, draft: Path) -> None:
        """These formats hold their own path, with no option against it."""
        if self.name == "ENVI":
            for header in draft.parent.glob("*.hdr"):
                header.write_bytes(header.read_bytes().replace(bytes(draft), draft.name.encode()))
        elif self.name == "PCIDSK":
            with draft.open("rb+") as file:
                file.seek(PCIDSK_NAME_FIELD.start)
                length = PCIDSK_NAME_FIELD.stop - PCIDSK_NAME_FIELD.start
                file.write(draft.name.encode()[:length].ljust(length))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """GDAL only warns about a creation option that it does not know, and goes on without it."""
        with rasterio_warnings() as warnings, _libtiff_handler(0):
            yield
        for warning in map(str, warnings):
            words = set(re.findall(r"\w+", warning.lower()))
            if "creation option" in warning.lower() and words & set(self.options):
                raise OptionError(f"`co`: {warning}")


@cache
def _libtiff_setter() -> Any:
    """TIFFSetErrorHandler of the libtiff that rasterio has loaded. None where the system's loader cannot find it."""
    with suppress(OSError, AttributeError):
        setter = ctypes.CDLL(rasterio._base.__file__).TIFFSetErrorHandler
        setter.argtypes = [ctypes.c_void_p]
        setter.restype = ctypes.c_void_p
        return setter
    return None


def _set_libtiff_handler(address: int) -> int:
    """Returns the one before."""
    setter = _libtiff_setter()
    return int(setter(address) or 0) if setter else 0


def _get_libtiff_handler() -> int:
    _set_libtiff_handler(address := _set_libtiff_handler(0))
    return address


# On a full disk, libtiff's own handler prints a line for every block, past GDAL and Python.
_libtiff_handler = GlobalOverride(_get_libtiff_handler, _set_libtiff_handler)
