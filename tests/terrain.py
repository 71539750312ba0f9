"""Made-up rasters, and ways to write them."""

import numpy as np
import rasterio
from affine import Affine

UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500000, 0, -10, 5100000)}
# GeoTIFF's keys cannot describe it, so it needs a sidecar.
ROTATED_POLE = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=40 +lon_0=10 +R=6371229"


def terrain(shape=(96, 128), dtype="float32", seed=0, relief=100.0, base=500.0, smoothness=1.9):
    """Fractal hills with a standard deviation of `relief`."""
    rows, columns = np.meshgrid(*(np.fft.fftfreq(side + 32) for side in shape), indexing="ij")
    noise = np.fft.fft2(np.random.default_rng(seed).normal(size=rows.shape))
    hills = np.fft.ifft2(noise / (np.hypot(rows, columns) + 0.01) ** smoothness).real
    hills = ((hills - hills.mean()) / hills.std() * relief + base)[: shape[0], : shape[1]]
    if np.dtype(dtype).kind in "iu":
        return np.rint(hills).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return hills.astype(dtype)


def picture(shape=(64, 80), seed=0):
    """Three related bands of uint8."""
    common = terrain(shape, seed=seed, relief=40, base=128, smoothness=1.5)
    tints = [terrain(shape, seed=seed + band, relief=8, base=0) for band in (1, 2, 3)]
    return (common + np.array(tints)).clip(1, 255).astype("uint8")


def globe(height, width, repeat=0):
    """A smooth global surface, and its georeferencing."""
    cell = 360 / width
    transform = Affine(cell, 0, -180, 0, -180 / height, 90)
    lon = np.radians(-180 + (np.arange(width + repeat) + 0.5) * cell)
    lat = np.radians(90 - (np.arange(height)[:, None] + 0.5) * 180 / height)
    cells = 1000 * np.cos(lat) * np.sin(2 * lon + 1) + 500 * np.sin(2 * lat)
    return cells.astype("float32"), {"crs": "EPSG:4326", "transform": transform}


def write(path, cells, driver="GTiff", edit=None, **profile):
    """`edit` gets the open dataset, to add metadata."""
    cells = cells.reshape(-1, *cells.shape[-2:])
    shape = dict(zip(("count", "height", "width"), cells.shape, strict=True))
    with rasterio.open(path, "w", driver=driver, **({"dtype": cells.dtype} | UTM | shape | profile)) as dataset:
        dataset.write(cells)
        if edit:
            edit(dataset)
    return path


def read(path, masked=False):
    with rasterio.open(path) as dataset:
        cells = dataset.read(masked=masked)
    return cells[0] if len(cells) == 1 else cells


def largest_error(source, decoded):
    """In extended precision, so that the comparison itself does not round."""
    return np.abs(np.asarray(decoded, np.longdouble) - np.asarray(source, np.longdouble)).max()
