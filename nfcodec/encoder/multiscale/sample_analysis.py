"""What a sample of the raster says: each plane's statistics, and estimates for a quantizer and networks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.exact_planes import exact_plane, raw_plane
from nfcodec.encoder.layout import choose_layout
from nfcodec.encoder.multiscale.lattice import float_lattice, last_place, near_lattice, typical_last_place
from nfcodec.encoder.multiscale.plan import SMALLEST_NETWORK_BYTES
from nfcodec.encoder.multiscale.plane_encoder import PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.multiscale.trials import LONG_CHAIN, HeadsByKind, TrialEncoder, TrialResult
from nfcodec.encoder.sampling import Sample, sample_windows
from nfcodec.encoder.source import Source
from nfcodec.format.zones import extremes

MAX_SAMPLED_GROUPS = 6  # More are taken to be like the nearest sampled one.
UNTRAINED_SAMPLE_CELLS = 2**21
SURVEYED_PLANE_STEP = 4
MAX_STEADY_RATIO = 3  # Of the roughest stretch of planes to the smoothest. Up to it, one stretch stands for all.
# Estimates come from a probe: a thinned sample of small blocks.
WINDOW_SIDE = 256
PROBE_SIDE = 128
MAX_PROBE_CELLS = 8 * PROBE_SIDE**2
GLIMPSE_CELLS = 2 * PROBE_SIDE**2
RECORD_BYTES = 30  # What a record takes whatever its cells.
MIN_BITS_PER_NEW_CELL = 3  # In a map of classes. Real ones take about twice that.
SMALLEST_STEP = 1e-30
LARGEST_STEP = 1e30
MAX_EXTENT = 1e34  # Steps are float32.


class Estimate(NamedTuple):
    """For the whole raster."""

    size: float
    bits: float  # For each cell that the model codes.
    rmse: float


class ValueRange(NamedTuple):
    finest_step: float  # Below it, cells are exact already.
    extent: float  # From the lowest cell to the highest.


def _flat_values(windows: list[np.ndarray]) -> np.ndarray:
    """The values whose large areas cover a hundredth of the sample."""
    found = []
    total = 0
    for cells in windows:
        sparse = cells[::8, ::8]
        flat_across = (sparse[:, :-2] == sparse[:, 1:-1]) & (sparse[:, 2:] == sparse[:, 1:-1])
        flat_down = ((sparse[:-2] == sparse[1:-1]) & (sparse[2:] == sparse[1:-1]))[:, 1:-1]
        found.append(sparse[1:-1, 1:-1][flat_across[:-2] & flat_across[1:-1] & flat_across[2:] & flat_down])
        total += sparse.size
    values, counts = np.unique(np.concatenate(found), return_counts=True)
    return values[counts > total / 100]


def _analyse_plane(sample: Sample, probe: Sample, position: int) -> tuple[PlaneStats, ValueRange]:
    blocks = [window.planes[position] for window in probe.windows]
    values = np.concatenate([block.cells[block.usable()] for block in blocks])
    floats = values.dtype.kind == "f"
    lattice = float_lattice(values[:: len(values) // 2**15 + 1]) if floats else None
    near_spacing = (near_lattice(values) or (0.0,))[0] if floats and len(values) and not lattice else 0.0
    low, high = map(float, extremes(values)) if len(values) else (0.0, 1.0)
    finest = max(typical_last_place(values), SMALLEST_STEP) if floats and len(values) else 1.0
    stats = PlaneStats(
        lattice, _flat_values([window.planes[position].cells for window in sample.windows]), near_spacing
    )
    return stats, ValueRange(float(lattice or near_spacing or finest), high - low)


def _new_cells(cells: np.ndarray) -> int:
    """Those that differ from both the cell on their left and the one above."""
    inner = cells[1:, 1:]
    return int(np.count_nonzero((inner != cells[1:, :-1]) & (inner != cells[:-1, 1:])))


def _without_model(
    stats: PlaneStats, blocks: list[np.ndarray], model_bytes: float, whole: bool, planes: int
) -> PlaneStats | None:
    """The plane's statistics after a look at the methods that need no network. `whole` if the blocks are all of it."""
    block_cells = [cells.size for cells in blocks]
    # A rough look at two blocks rules out most planes.
    share = sum(block_cells[:2]) / sum(block_cells)
    zstd_bytes = sum(raw_plane(cells, zstd_level=1).size for cells in blocks[:2]) / share
    # On a part of the plane the network's bytes hardly count, and the model has to lose clearly.
    to_beat = model_bytes + SMALLEST_NETWORK_BYTES / planes if whole else model_bytes * 0.95 - 50 * len(blocks)
    repeats = sum(np.count_nonzero(cells[:, 1:] == cells[:, :-1]) for cells in blocks) / sum(block_cells)
    is_no_map = repeats <= 0.3 or sum(map(_new_cells, blocks)) * MIN_BITS_PER_NEW_CELL / 8 > to_beat
    if zstd_bytes > 1.5 * to_beat and is_no_map:
        return stats
    exact_sizes = np.array([exact_plane(cells).size for cells in blocks])
    if exact_sizes.sum() < to_beat:
        return None if whole else replace(stats, exact_bytes_per_cell=float((exact_sizes / block_cells).max()))
    return replace(stats, repetitive=zstd_bytes < 1.2 * model_bytes)


def _sampled_groups(groups: list[range], window_cells: int, cells: int) -> list[range]:
    """Evenly spread ones, whose windows fit in `cells`."""
    longest = max(map(len, groups), default=1)
    count = min(len(groups), MAX_SAMPLED_GROUPS, max(cells // (window_cells * longest), 1))
    return [groups[int((at + 0.5) * len(groups) / count)] for at in range(count)]


def _is_steady(samples: list[Sample]) -> bool:
    """Whether every stretch of LONG_CHAIN planes is about as rough as every other."""
    stretches = [
        sample.of_planes(slice(first, first + LONG_CHAIN, SURVEYED_PLANE_STEP)).roughness()
        for sample in samples
        for first in range(0, len(sample.windows[0].planes), LONG_CHAIN)
    ]
    return 0 < max(stretches) <= MAX_STEADY_RATIO * min(stretches) < np.inf


class SampleAnalysis:
    def __init__(self, source: Source, cells: int, threads: int) -> None:
        """`cells` bounds the sample, over all planes. 0 asks for a quick look, with no training to follow."""
        raster = source.raster
        self._threads = threads
        self._dtype = raster.plane_type(0)
        self.layout = choose_layout(raster)
        modelled = self.layout.modelled_groups
        side = min(max(self.layout.tile), WINDOW_SIDE)
        sample_cells = cells or UNTRAINED_SAMPLE_CELLS
        self.groups = _sampled_groups(modelled, min(side**2, raster.height * raster.width), sample_cells)
        planes = max(sum(map(len, self.groups)), 1)
        self._samples = [sample_windows(source, group, sample_cells // planes, side) for group in self.groups]
        # However small its window, a trial of a plane takes a good part of the time that its encoding does.
        if not cells and min(map(len, self.groups), default=0) > LONG_CHAIN and _is_steady(self._samples):
            middle = len(self.groups) // 2
            self.groups = [self.groups[middle][:LONG_CHAIN]]
            self._samples = [self._samples[middle].of_planes(slice(LONG_CHAIN))]
            planes = LONG_CHAIN
        self._sampled_share = planes / max(sum(map(len, modelled)), 1)
        probe_cells = max(min(MAX_PROBE_CELLS // planes, cells or raster.height * raster.width // 16), PROBE_SIDE**2)
        if self.layout.transposed:
            self._samples = [sample.transposed() for sample in self._samples]
        self._probes = [sample.thinned(probe_cells, PROBE_SIDE) for sample in self._samples]
        self._stats: dict[int, PlaneStats | None] = {}
        finest = LARGEST_STEP
        extent = 0.0
        for group, sample, probe in zip(self.groups, self._samples, self._probes, strict=True):
            for position, plane in enumerate(group):
                self._stats[plane], found = _analyse_plane(sample, probe, position)
                finest = min(finest, found.finest_step)
                extent = max(extent, found.extent, finest)
        self.value_range = ValueRange(finest, min(extent, MAX_EXTENT))

    def whole_range(self, errors: ErrorStats) -> ValueRange:
        """The sample's, widened by what a pass over the whole raster has shown."""
        finest, extent = self.value_range
        partial = self._sampled_share < 1 or any(probe.scale != 1 for probe in self._probes)
        if partial and self._dtype.kind == "f" and errors.high > errors.low:
            # The sample's lattice need not be that of the cells outside it.
            finest = min(finest, max(last_place(max(-errors.low, errors.high), self._dtype), SMALLEST_STEP))
        return ValueRange(finest, min(max(extent, errors.high - errors.low), MAX_EXTENT))

    def _modelled(self, plane: int) -> PlaneStats | None:
        stats = self._stats[plane]
        return stats if stats and stats.exact_bytes_per_cell is None else None

    @property
    def any_modelled(self) -> bool:
        return any(map(self._modelled, self._stats))

    def stats_of(self, plane: int, position: int) -> PlaneStats | None:
        """For a plane at this position in its group."""
        if plane in self._stats:
            return self._stats[plane]
        nearest = min(self.groups, key=lambda group: abs(group.start + position - plane))
        stats = self._modelled(nearest[min(position, len(nearest) - 1)])
        # A plane that was not sampled gets the model, and each of its tiles is checked against Zstandard.
        return stats or PlaneStats(None, np.zeros(0), repetitive=True)

    def trial_encoders(self, config: QuantizerConfig, whole_sample: bool = False) -> list[TrialEncoder]:
        """One for each sampled group."""
        return self._trial_encoders(config, self._samples if whole_sample else self._probes)

    def _trial_encoders(self, config: QuantizerConfig, samples: list[Sample]) -> list[TrialEncoder]:
        return [
            TrialEncoder(sample, config, [self._modelled(plane) for plane in group], self._threads)
            for group, sample in zip(self.groups, samples, strict=True)
        ]

    def glimpse(self, config: QuantizerConfig) -> list[TrialEncoder]:
        """Like `trial_encoders`, with just enough cells for a few thousand training samples.

        Their scales lead to the whole raster, with the planes that were not sampled.
        """
        glimpses = [probe.thinned(GLIMPSE_CELLS, PROBE_SIDE) for probe in self._probes]
        return self._trial_encoders(config, [one._replace(scale=one.scale / self._sampled_share) for one in glimpses])

    def estimate(self, config: QuantizerConfig, heads: HeadsByKind, whole_sample: bool = False) -> Estimate:
        trials = self.trial_encoders(config, whole_sample)
        return self._scaled_up(trials, [trial.encode(heads) for trial in trials])

    def _scaled_up(self, trials: list[TrialEncoder], results: list[TrialResult]) -> Estimate:
        size = coded_cells = varied_cells = 0.0
        for trial, result in zip(trials, results, strict=True):
            # A small window pays a record's fixed bytes as a whole tile does, so they must not be scaled up.
            fixed = RECORD_BYTES * len(trial.windows) if len(result.sizes) < LONG_CHAIN else 0
            size += (result.sizes - fixed).clip(0).sum() * trial.scale
            coded_cells += trial.coded_cells() * trial.scale
            varied_cells += result.errors.cells * trial.scale
        # Constant blocks are not in the sample, and have no error.
        varied_share = min(varied_cells / max(sum(sample.usable_cells for sample in self._samples), 1), 1)
        rmse = sum((result.errors for result in results), ErrorStats()).rmse * varied_share**0.5
        return Estimate(float(size / self._sampled_share), float(8 * size / max(coded_cells, 1)), rmse)

    def choose_methods(self, config: QuantizerConfig, heads: HeadsByKind, may_skip_model: bool) -> Estimate:
        """Take the model off planes that are smaller without it: class rasters, patterns, tiny rasters."""
        trials = self.trial_encoders(config)
        results = [trial.encode(heads) for trial in trials]
        for group, probe, result in zip(self.groups, self._probes, results, strict=True):
            for position, plane in enumerate(group):
                if may_skip_model and (stats := self._modelled(plane)):
                    blocks = [np.ascontiguousarray(window.planes[position].cells) for window in probe.windows]
                    self._stats[plane] = _without_model(
                        stats, blocks, result.sizes[position], probe.scale == 1, len(group)
                    )
        return self._scaled_up(trials, results)
