"""What a field learns from and is measured on: a bounded sample of cells, and points between cells."""

import itertools
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.sampling import sample_windows
from nfcodec.encoder.streaming import read_chunks
from nfcodec.errors import OptionError
from nfcodec.format.header import Field
from nfcodec.format.tiling import Box, ChunkLayout
from nfcodec.format.zones import extremes
from nfcodec.raster.georeferencing import Latitudes, row_areas
from nfcodec.reader.resampling import interpolate_points
from nfcodec.reader.sampler import REACH, continue_slopes

MAX_VALUES = 2**22
WINDOW_VALUES = 2**21


class Points(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # (planes, points), NaN where a plane is not usable.
    areas: np.ndarray

    @classmethod
    def joined(cls, parts: list["Points"]) -> "Points":
        whole = cls(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))
        return whole.taken(np.flatnonzero(~np.isnan(whole.values).all(axis=0)))

    def taken(self, index: np.ndarray) -> "Points":
        return Points(*(column[..., index] for column in self))

    def thinned(self, count: int, rng: np.random.Generator) -> "Points":
        return self if len(self.rows) <= count else self.taken(rng.integers(len(self.rows), size=count))


class PointsBetween(NamedTuple):
    points: Points  # Random ones, with the source's cubic surface there.
    nearest_cells: Points
    uncertainty: np.ndarray  # How far bilinear interpolation is from cubic.


class TrainingPoints:
    def __init__(self, job: EncodingJob, layout: ChunkLayout, rng: np.random.Generator) -> None:
        self._job = job
        self._rng = rng
        raster = job.raster
        self._latitudes = Latitudes.of(raster)
        if any(raster.is_exact(plane) for plane in range(raster.data_planes)):
            raise OptionError(
                f"a field cannot hold the palette, alpha, class, bool or float16 cells of {job.source.name}; "
                "use the default preset"
            )
        share = MAX_VALUES / (raster.cells * raster.parts)
        self.cells, usable_values = self._draw_cells(layout, share)
        if share < 1 and usable_values * 2 < raster.cells * raster.parts:
            # Most of the raster is empty, so the first draw found too few cells.
            self.cells, _ = self._draw_cells(layout, MAX_VALUES / max(usable_values, 1))
        self._windows = sample_windows(
            job.source, range(raster.data_planes), max(WINDOW_VALUES // raster.data_planes, 1)
        ).windows

    def _draw_cells(self, layout: ChunkLayout, share: float) -> tuple[Points, int]:
        """This share of the cells, and the number of values at all positions where any plane is usable."""
        job = self._job
        raster = self._job.raster
        self.ranges = [np.zeros(0, raster.plane_type(0))] * raster.data_planes
        parts = []
        usable_positions = 0
        for tile, chunks in itertools.groupby(read_chunks(job.source, layout), lambda chunk: chunk.tile):
            box = layout.box(tile)
            rows, columns = np.nonzero(self._rng.random(box.shape) < share)
            values = np.empty((raster.data_planes, len(rows)))
            anywhere = np.zeros(box.shape, bool)
            for chunk in chunks:
                for plane, surroundings in zip(layout.planes_of[chunk.group], chunk.planes, strict=True):
                    if plane < raster.data_planes:
                        source = surroundings.crop(box.within(chunk.box))
                        values[plane] = source.crop((rows, columns)).numbers()
                        anywhere |= (usable := source.usable())
                        seen = np.concatenate([self.ranges[plane], source.cells[usable]])
                        self.ranges[plane] = extremes(seen) if len(seen) else seen
            usable_positions += int(np.count_nonzero(anywhere))
            drawn = Points(
                rows + (box.top + 0.5), columns + (box.left + 0.5), values, row_areas(self._latitudes, box)[rows]
            )
            parts.append(Points.joined([drawn]))
        return Points.joined(parts), usable_positions * raster.data_planes

    def scaled(self, field: Field) -> Field:
        """The field with outputs that are about -1 to 1. Bands share a scale, since their errors add up."""
        known = [values[~np.isnan(values)] for values in self.cells.values]
        peak = max((float(np.abs(values).max(initial=0)) for values in known), default=0) or 1.0
        offsets = [float(np.mean(values / peak)) * peak if len(values) else 0.0 for values in known]
        scale = max(float(np.std(values / peak)) * peak if len(values) else 0.0 for values in known)
        return replace(field, offsets=offsets, scales=[float(f"{scale:.4g}")] * len(known))

    def between(self, count: int) -> PointsBetween:
        total = sum(window.cells for window in self._windows)
        points = []
        nearest_cells = []
        differences = []
        for box, planes in self._windows:
            rows, columns = (
                self._rng.random(-(-count * box.shape[0] * box.shape[1] // total)) * side for side in box.shape
            )
            cubic, bilinear, nearest = np.empty((3, len(planes), len(rows)))
            for plane, source in enumerate(planes):
                patch = _padded(source.numbers(), box)
                for values, is_cubic in ((cubic, True), (bilinear, False)):
                    interpolate_points(patch, rows + (REACH - 0.5), columns + (REACH - 0.5), is_cubic, values[plane])
                nearest[plane] = patch[rows.astype(int) + REACH, columns.astype(int) + REACH]
            areas = row_areas(self._latitudes, box)[rows.astype(int)]
            points.append(Points(rows + box.top, columns + box.left, cubic, areas))
            nearest_cells.append(
                Points(np.floor(rows) + (box.top + 0.5), np.floor(columns) + (box.left + 0.5), nearest, areas)
            )
            differences.append((cubic - bilinear).ravel())
        return PointsBetween(Points.joined(points), Points.joined(nearest_cells), np.concatenate(differences))


def _padded(numbers: np.ndarray, box: Box) -> np.ndarray:
    patch = np.pad(numbers, REACH, constant_values=np.nan)
    continue_slopes(patch, REACH, REACH + box.shape[0])
    continue_slopes(patch.T, REACH, REACH + box.shape[1])
    return patch
