"""Where the tiles of a mosaic lie, and which of their cells win. Reading and compressing both use it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from affine import Affine
from msgspec.structs import replace

from nfcodec.errors import NfzError
from nfcodec.format.header import LOSS_TAG, Band, Raster, Tags
from nfcodec.format.limits import MAX_SIDE
from nfcodec.format.tiling import Box
from nfcodec.format.validity import fits
from nfcodec.raster.crs import parse_crs
from nfcodec.raster.georeferencing import check_transform, wrap_period
from nfcodec.raster.masked_cells import MaskedCells

TOLERANCE = 0.01  # In cells, at each corner of a tile.
MAX_COVERAGE_CELLS = 2**24  # Of the grid that the tiles' edges make. With more, there are taken to be gaps.
COORDINATE_PREFIXES = ("NETCDF_DIM_", "NETCDF_SCALAR_")
GRIB_TAGS = ("GRIB_VALID_TIME", "GRIB_ELEMENT", "GRIB_SHORT_NAME")


class Piece(NamedTuple):
    """Where a box meets one tile."""

    number: int
    source: Box  # In the tile.
    target: tuple[slice, slice]  # In the box.


def _steps(raster: Raster) -> object:
    """Each band's time and level, and what those are counted in."""
    tags = raster.tags.get("", {})
    places = [
        {key: text for key, text in own.items() if key.startswith(COORDINATE_PREFIXES + GRIB_TAGS)}
        for own in (tags, *(band.tags.get("", {}) for band in raster.bands))
    ]
    coordinates = {key.split("_", 2)[-1] for place in places[:2] for key in place}
    return places, {name: (tags.get(f"{name}#units"), tags.get(f"{name}#calendar")) for name in coordinates}


def _has_other_band_order(raster: Raster, first: Raster) -> bool:
    """Names may also differ because they are those of the tiles."""
    names, first_names = ([band.description or "" for band in one.bands] for one in (raster, first))
    return names != first_names and sorted(names) == sorted(first_names)


def _meaning(raster: Raster) -> dict[str, object]:
    bands = raster.bands
    return {
        "dtype": raster.dtype,
        "number of bands": len(bands),
        "scale or offset": [(band.scale, band.offset) for band in bands],
        "variable": raster.variable.name if raster.variable else None,
        "time or level": _steps(raster),
        "unit": [band.unit for band in bands],
        "colour table or class names": [(band.palette, band.color == "alpha", band.has_classes) for band in bands],
    }


def _check_alike(names: Sequence[str], rasters: Sequence[Raster]) -> None:
    first = rasters[0]
    meaning = _meaning(first)
    same_crs = {first.crs}
    for name, raster in zip(names, rasters, strict=True):
        if raster.transform is None:
            raise NfzError(f"{name} has no transform, so it has no place in a mosaic")
        if raster.crs not in same_crs and raster.crs and first.crs and parse_crs(raster.crs) == parse_crs(first.crs):
            same_crs.add(raster.crs)
        differences = [key for key, value in _meaning(raster).items() if value != meaning[key]]
        differences += ["order of bands"] * _has_other_band_order(raster, first)
        if differences := ["CRS"] * (raster.crs not in same_crs) + differences:
            raise NfzError(f"{name} has another {differences[0]} than {names[0]}, so they make no mosaic")


def _boxes(names: Sequence[str], rasters: Sequence[Raster], transform: Affine) -> np.ndarray:
    """Each tile's top, left, bottom and right, in the cells of `transform`."""
    a, b, c, d, e, f = np.array([raster.transform for raster in rasters]).T
    heights, widths = np.array([(raster.height, raster.width) for raster in rasters]).T
    columns, rows = np.array([[0], [1], [0]]) * widths, np.array([[0], [0], [1]]) * heights
    inverse = ~Affine(*transform[:2], 0, *transform[3:5], 0)
    with np.errstate(all="ignore"):
        xs, ys = inverse @ (a * columns + b * rows + (c - transform.c), d * columns + e * rows + (f - transform.f))
        lefts, tops = np.rint(xs[0]), np.rint(ys[0])
        misfits = np.maximum(np.abs(xs - lefts - columns), np.abs(ys - tops - rows)).max(axis=0)
    if len(off := np.flatnonzero(~(misfits <= TOLERANCE) | (np.abs(lefts) + np.abs(tops) > MAX_SIDE))):
        raise NfzError(f"{names[off[0]]} is on another grid than {names[0]}, so they make no mosaic")
    return np.stack([tops, lefts, tops + heights, lefts + widths], axis=1).astype(np.int64)


def _has_gaps(boxes: np.ndarray) -> bool:
    row_edges, rows = np.unique(boxes[:, ::2], return_inverse=True)
    column_edges, columns = np.unique(boxes[:, 1::2], return_inverse=True)
    if len(row_edges) * len(column_edges) > MAX_COVERAGE_CELLS:
        return True
    covered = np.zeros((len(row_edges) - 1, len(column_edges) - 1), bool)
    for (top, bottom), (left, right) in zip(rows.reshape(-1, 2).tolist(), columns.reshape(-1, 2).tolist(), strict=True):
        covered[top:bottom, left:right] = True
    return not covered.all()


def _common_tags(all_tags: Sequence[Tags]) -> Tags:
    common = {
        namespace: {
            key: text for key, text in tags.items() if all(t.get(namespace, {}).get(key) == text for t in all_tags)
        }
        for namespace, tags in all_tags[0].items()
    }
    return {namespace: tags for namespace, tags in common.items() if tags}


def _bands(rasters: Sequence[Raster], has_gaps: bool) -> list[Band]:
    """A band gets a mask where one nodata value or an alpha band cannot say which of its cells are valid."""
    first = rasters[0]
    bands = []
    masks = 0
    for number, band in enumerate(first.bands):
        versions = [raster.bands[number] for raster in rasters]
        is_uniform = all((other.nodata, other.mask) == (band.nodata, band.mask) for other in versions)
        has_alpha = band.mask is not None and band.mask < first.data_planes
        can_mark_gaps = fits(band.nodata_value, np.dtype(first.dtype)) or band.color == "alpha" or not has_gaps
        mask = band.mask
        if not (is_uniform and (has_alpha or (mask is None and can_mark_gaps))):
            mask = first.data_planes + masks
            masks += 1
        nodata = band.nodata if all(other.nodata == band.nodata for other in versions) else None
        bands.append(replace(band, nodata=nodata, mask=mask, tags=_common_tags([other.tags for other in versions])))
    return bands


class MosaicLayout:
    def __init__(self, names: Sequence[str], rasters: Sequence[Raster]) -> None:
        _check_alike(names, rasters)
        first = rasters[0]
        transform = Affine(*first.transform or ())
        check_transform(transform, (first.height, first.width), names[0])
        boxes = _boxes(names, rasters, transform)
        top, left = boxes[:, :2].min(axis=0).tolist()
        self._boxes = boxes - [top, left, top, left]
        height, width = self._boxes[:, 2:].max(axis=0).tolist()
        if max(height, width) > MAX_SIDE:
            raise NfzError(f"the mosaic would be {width} x {height}; the limit is {MAX_SIDE} cells a side")
        self.has_gaps = _has_gaps(self._boxes)
        tags = _common_tags([raster.tags for raster in rasters])
        if loss := max(raster.earlier_loss or 0 for raster in rasters):
            tags[""] = tags.get("", {}) | {LOSS_TAG: repr(loss).removesuffix(".0")}
        self.raster = Raster(
            width=width,
            height=height,
            dtype=first.dtype,
            bands=_bands(rasters, self.has_gaps),
            dimensions=2 if len(first.bands) == 1 else 3,
            crs=first.crs,
            transform=tuple((transform @ Affine.translation(left, top))[:6]),
            tags=tags,
        )
        self.raster.wrap = wrap_period(self.raster)

    def box(self, number: int) -> Box:
        return Box(*self._boxes[number].tolist())

    def pieces(self, box: Box) -> Iterator[Piece]:
        """In the tiles' order."""
        tops, lefts, bottoms, rights = self._boxes.T
        meeting = (tops < box.bottom) & (bottoms > box.top) & (lefts < box.right) & (rights > box.left)
        for number in np.flatnonzero(meeting).tolist():
            tile = self.box(number)
            part = tile.clipped(box)
            rows, columns = part.within(tile)
            yield Piece(number, Box(rows.start, columns.start, rows.stop, columns.stop), part.within(box))


class Canvas:
    """One band of a box of a mosaic. A later tile's valid cells win."""

    def __init__(self, raster: Raster, band: int, shape: tuple[int, int]) -> None:
        dtype = np.dtype(raster.dtype)
        nodata = raster.bands[band].nodata_value
        self.cells = np.full(shape, nodata if fits(nodata, dtype) else math.nan if dtype.kind in "fc" else 0, dtype)
        self._pasted: list[tuple[tuple, MaskedCells]] = []
        self._valid: np.ndarray | None = None

    @property
    def valid(self) -> np.ndarray:
        """Most tiles overlap no other, so this is worked out only when it is needed."""
        if self._valid is None:
            self._valid = np.zeros(self.cells.shape, bool)
        while self._pasted:
            target, cells = self._pasted.pop()
            self._valid[target] |= cells.valid()
        return self._valid

    def paste(self, target: tuple[slice, slice], cells: MaskedCells) -> None:
        if self._valid is None and not any(_overlap(target, earlier) for earlier, _ in self._pasted):
            self.cells[target] = cells.cells
        else:
            np.copyto(self.cells[target], cells.cells, where=_data(cells) | ~self.valid[target])
        self._pasted.append((target, cells))

    def conflicts(self, target: tuple[slice, slice], cells: MaskedCells) -> np.ndarray:
        """The rows and columns, in `target`, of valid cells that differ from those that are there."""
        if self._valid is None and not any(_overlap(target, earlier) for earlier, _ in self._pasted):
            return np.zeros((0, 2), int)
        there = self.cells[target]
        shared = self.valid[target] & (there == there)
        return np.argwhere(shared & _data(cells) & (there != cells.cells)) if shared.any() else np.zeros((0, 2), int)


def _data(cells: MaskedCells) -> np.ndarray:
    """A NaN hides nothing, even where it is not the declared nodata."""
    valid = cells.valid()
    return valid & ~np.isnan(cells.cells) if cells.cells.dtype.kind in "fc" else valid


def _overlap(first: tuple[slice, slice], second: tuple[slice, slice]) -> bool:
    return all(one.start < other.stop and other.start < one.stop for one, other in zip(first, second, strict=True))
