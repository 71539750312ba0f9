"""What a field learns from and is measured on: a bounded sample of cells, and points between cells."""

import itertools
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nfcodec.cells.zones import extremes
from nfcodec.container.header import Field, Header
from nfcodec.container.tiling import Box, Tiling
from nfcodec.encoding.draft import Context, read_jobs
from nfcodec.encoding.survey import survey
from nfcodec.errors import OptionError
from nfcodec.reading.kernels import interpolate_points
from nfcodec.reading.sampler import REACH, continue_slopes

MOST_VALUES = 2**22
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


class FieldData:
    def __init__(self, context: Context, header: Header, rng: np.random.Generator) -> None:
        self._context, self._rng, raster, tiling = context, rng, header.raster, Tiling(header)
        if any(raster.is_exact(plane) for plane in range(raster.data_planes)):
            raise OptionError(
                f"a field cannot hold the palette, alpha, class, bool or float16 cells of {context.source.name}; "
                "use the default preset"
            )
        share = MOST_VALUES / (raster.cells * raster.parts)
        self.cells, usable_values = self._draw_cells(tiling, share)
        if share < 1 and usable_values * 2 < raster.cells * raster.parts:
            # Most of the raster is empty, so the first draw found too few cells.
            self.cells, _ = self._draw_cells(tiling, MOST_VALUES / max(usable_values, 1))
        self._windows = survey(
            context.source, range(raster.data_planes), max(WINDOW_VALUES // raster.data_planes, 1)
        ).windows

    def _draw_cells(self, tiling: Tiling, share: float) -> tuple[Points, int]:
        """This share of the cells, and the number of values at all positions where any plane is usable."""
        context, raster = self._context, self._context.source.raster
        self.ranges = [np.zeros(0, raster.plane_type(0))] * raster.data_planes
        parts = []
        usable_positions = 0
        for tile, jobs in itertools.groupby(read_jobs(context.source, tiling), lambda job: job.tile):
            box = tiling.box(tile)
            rows, columns = np.nonzero(self._rng.random(box.shape) < share)
            values = np.empty((raster.data_planes, len(rows)))
            anywhere = np.zeros(box.shape, bool)
            for job in jobs:
                for plane, surroundings in zip(tiling.planes_of[job.group], job.pieces, strict=True):
                    if plane < raster.data_planes:
                        piece = surroundings.crop(box.within(job.around))
                        values[plane] = piece.crop((rows, columns)).numbers()
                        anywhere |= (usable := piece.usable())
                        seen = np.concatenate([self.ranges[plane], piece.cells[usable]])
                        self.ranges[plane] = extremes(seen) if len(seen) else seen
            usable_positions += int(np.count_nonzero(anywhere))
            drawn = Points(rows + (box.top + 0.5), columns + (box.left + 0.5), values, context.row_weights(box)[rows])
            parts.append(Points.joined([drawn]))
        return Points.joined(parts), usable_positions * raster.data_planes

    def scaled(self, field: Field) -> Field:
        """The field with outputs that are about -1 to 1. Bands share a scale, since their errors add up."""
        known = [values[~np.isnan(values)] for values in self.cells.values]
        peak = max((float(np.abs(values).max(initial=0)) for values in known), default=0) or 1.0
        offsets = [float(np.mean(values / peak)) * peak if len(values) else 0.0 for values in known]
        scale = max(float(np.std(values / peak)) * peak if len(values) else 0.0 for values in known)
        return replace(field, offsets=offsets, scales=[float(f"{scale:.4g}")] * len(known))

    def between(self, count: int) -> tuple[Points, Points, np.ndarray]:
        """Random points with the source's cubic surface there; their own cells; and how far bilinear is from cubic."""
        total, points, homes, doubts = sum(window.cells for window in self._windows), [], [], []
        for box, pieces in self._windows:
            rows, columns = (
                self._rng.random(-(-count * box.shape[0] * box.shape[1] // total)) * side for side in box.shape
            )
            cubic, bilinear, own = np.empty((3, len(pieces), len(rows)))
            for plane, piece in enumerate(pieces):
                patch = _padded(piece.numbers(), box)
                for values, is_cubic in ((cubic, True), (bilinear, False)):
                    interpolate_points(patch, rows + (REACH - 0.5), columns + (REACH - 0.5), is_cubic, values[plane])
                own[plane] = patch[rows.astype(int) + REACH, columns.astype(int) + REACH]
            areas = self._context.row_weights(box)[rows.astype(int)]
            points.append(Points(rows + box.top, columns + box.left, cubic, areas))
            homes.append(Points(np.floor(rows) + (box.top + 0.5), np.floor(columns) + (box.left + 0.5), own, areas))
            doubts.append((cubic - bilinear).ravel())
        return Points.joined(points), Points.joined(homes), np.concatenate(doubts)


def _padded(numbers: np.ndarray, box: Box) -> np.ndarray:
    patch = np.pad(numbers, REACH, constant_values=np.nan)
    continue_slopes(patch, REACH, REACH + box.shape[0])
    continue_slopes(patch.T, REACH, REACH + box.shape[1])
    return patch
