"""What a sample of the raster says: each plane's traits, and estimates for a style and networks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nfcodec.cells.piece import Piece
from nfcodec.cells.zones import extremes
from nfcodec.encoding.lattice import float_lattice, last_place, typical_last_place
from nfcodec.encoding.layout import modelled_groups
from nfcodec.encoding.records import SMALLEST_NETWORK_BYTES, Style, Traits, exact_record, raw_record
from nfcodec.encoding.rehearsal import Programs, Rehearsal
from nfcodec.encoding.survey import Sample, survey
from nfcodec.encoding.tally import Tally
from nfcodec.rasters.source import Source

MOST_GROUPS = 6  # More are taken to be like the nearest sampled one.
PROBE_SIDE = 128
MOST_PROBE_CELLS = 8 * PROBE_SIDE**2
RECORD_BYTES = 30
MOST_EXTENT = 1e34  # Steps are float32.


class Estimate(NamedTuple):
    """For the whole raster."""

    size: float
    bits: float  # For each cell that the model codes.
    rmse: float


def _widespread(pieces: list[Piece]) -> np.ndarray:
    """The values whose large areas cover a hundredth of the sample."""
    found, total = [], 0
    for piece in pieces:
        sparse = piece.cells[::8, ::8]
        rows = (sparse[:, :-2] == sparse[:, 1:-1]) & (sparse[:, 2:] == sparse[:, 1:-1])
        level = (
            rows[:-2]
            & rows[1:-1]
            & rows[2:]
            & (sparse[:-2] == sparse[1:-1])[:, 1:-1]
            & (sparse[2:] == sparse[1:-1])[:, 1:-1]
        )
        found.append(sparse[1:-1, 1:-1][level])
        total += sparse.size
    values, counts = np.unique(np.concatenate(found), return_counts=True)
    return values[counts > total / 100]


class Study:
    def __init__(self, source: Source, cells: int, threads: int) -> None:
        """`cells` bounds the sample, over all planes. 0 asks for a quick look, with no training to follow."""
        raster, self._threads = source.raster, threads
        modelled = modelled_groups(raster)
        picks = np.unique(np.linspace(0, len(modelled) - 1, min(len(modelled), MOST_GROUPS)).round().astype(int))
        self.groups = [modelled[pick] for pick in picks]
        planes = max(sum(map(len, self.groups)), 1)
        self._share = planes / max(sum(map(len, modelled)), 1)
        probe_cells = max(min(MOST_PROBE_CELLS // planes, cells or raster.height * raster.width // 16), PROBE_SIDE**2)
        self.samples = [survey(source, group, (cells or 2**21) // planes) for group in self.groups]
        self.probes = [sample.thinned(probe_cells, PROBE_SIDE) for sample in self.samples]
        self.traits: list[list[Traits | None]] = []
        self._unmodelled: dict[int, Traits] = {}  # By plane, where that was judged from a part of it.
        self.finest_step, self.extent = np.inf, 0.0
        for sample, probe in zip(self.samples, self.probes, strict=True):
            self.traits.append([self._traits(sample, probe, at) for at in range(len(probe.windows[0].pieces))])

    def _traits(self, sample: Sample, probe: Sample, position: int) -> Traits:
        pieces = [window.pieces[position] for window in probe.windows]
        values = np.concatenate([piece.cells[piece.usable()] for piece in pieces])
        floats = values.dtype.kind == "f"
        lattice = float_lattice(values[:: len(values) // 2**15 + 1]) if floats else None
        low, high = map(float, extremes(values)) if len(values) else (0.0, 1.0)
        finest = max(typical_last_place(values), 1e-30) if floats and len(values) else 1.0
        self.finest_step = min(self.finest_step, float(lattice or finest), 1e30)
        self.extent = min(max(self.extent, high - low, self.finest_step), MOST_EXTENT)
        return Traits(lattice, _widespread([window.pieces[position] for window in sample.windows]))

    def widen(self, low: float, high: float, dtype: np.dtype) -> None:
        """Take in the whole raster's range, once a pass over it has shown that."""
        self.extent = min(max(self.extent, high - low), MOST_EXTENT)
        partial = self._share < 1 or any(probe.scale != 1 for probe in self.probes)
        if partial and dtype.kind == "f" and high > low:
            # The sample's lattice need not be that of the cells outside it.
            self.finest_step = min(self.finest_step, max(last_place(max(-low, high), dtype), 1e-30))

    def traits_of(self, plane: int, position: int) -> Traits | None:
        """For a plane at this position in its group."""
        if plane in self._unmodelled:
            return self._unmodelled[plane]
        nearest = min(range(len(self.groups)), key=lambda at: abs(self.groups[at].start + position - plane))
        traits = self.traits[nearest][min(position, len(self.traits[nearest]) - 1)]
        # A plane that was not sampled gets the model, and each of its tiles is checked against Zstandard.
        return traits if traits or plane in self.groups[nearest] else Traits(None, np.zeros(0), repetitive=True)

    def rehearse(self, style: Style, whole_sample: bool = False) -> list[Rehearsal]:
        samples = self.samples if whole_sample else self.probes
        return [Rehearsal(sample, style, own, self._threads) for sample, own in zip(samples, self.traits, strict=True)]

    def estimate(self, rehearsals: list[Rehearsal], programs: Programs) -> Estimate:
        return self._estimate(rehearsals, [rehearsal.encode(programs) for rehearsal in rehearsals])

    def _estimate(self, rehearsals: list[Rehearsal], results: list[tuple[np.ndarray, Tally]]) -> Estimate:
        # A small window pays a record's fixed bytes as a whole tile does, so they must not be scaled up.
        size = sum(
            (sizes - RECORD_BYTES * len(rehearsal.windows)).clip(0).sum() * rehearsal.scale
            for (sizes, _), rehearsal in zip(results, rehearsals, strict=True)
        )
        coded = sum(rehearsal.coded_cells() * rehearsal.scale for rehearsal in rehearsals)
        errors = sum((errors for _, errors in results), Tally())
        # Constant blocks are not in the sample, and have no error.
        varied = sum(errors.cells * rehearsal.scale for (_, errors), rehearsal in zip(results, rehearsals, strict=True))
        varied_share = min(varied / max(sum(sample.usable_cells for sample in self.samples), 1), 1)
        return Estimate(float(size / self._share), float(8 * size / max(coded, 1)), errors.rmse * varied_share**0.5)

    def choose_methods(self, style: Style, programs: Programs, may_skip_model: bool) -> Estimate:
        """Take the model off planes that are smaller without it: class rasters, patterns, tiny rasters."""
        rehearsals = self.rehearse(style)
        results = [rehearsal.encode(programs) for rehearsal in rehearsals]
        for group, probe, traits, (sizes, _) in zip(self.groups, self.probes, self.traits, results, strict=True):
            for position, own in enumerate(traits):
                blocks = [np.ascontiguousarray(window.pieces[position].cells) for window in probe.windows]
                # A rough look at two blocks rules out most planes.
                share = sum(cells.size for cells in blocks[:2]) / sum(cells.size for cells in blocks)
                raw = sum(len(raw_record(cells, level=1).data) for cells in blocks[:2]) / share
                patchy = (
                    np.mean([np.mean(cells[:, 1:] == cells[:, :-1]) if cells.shape[1] > 1 else 1 for cells in blocks])
                    > 0.3
                )
                limit = (
                    sizes[position] + SMALLEST_NETWORK_BYTES
                    if probe.scale == 1
                    else sizes[position] * 0.95 - 50 * len(blocks)
                )
                if own is None or not may_skip_model or (raw > 1.5 * limit and not patchy):
                    continue
                exact_sizes = np.array([len(exact_record(cells).data) for cells in blocks])
                if exact_sizes.sum() < limit:
                    traits[position] = None
                    if probe.scale != 1:
                        rate = float((exact_sizes / [cells.size for cells in blocks]).max())
                        self._unmodelled[group[position]] = replace(own, exact_bytes_per_cell=rate)
                elif raw < 1.2 * sizes[position]:
                    traits[position] = replace(own, repetitive=True)
        return self._estimate(rehearsals, results)
