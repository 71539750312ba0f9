"""How to quantize at each bit rate. The figures are the best found over a dozen varied elevation models."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nfcodec.format.header import Multiscale

LARGEST_STEP = 2.0**126  # Steps are stored as float32.
# Up to how many bits a cell seams have which step. Above the last, the error is white noise and needs none.
SEAM_NARROWINGS = ((0.35, 0.3), (1.6, 0.6))
# Under a bound, finer coarse grids pay only where most corrections are zero.
NARROWING_BITS = 1.0
BOUNDED_NARROWINGS = (
    (1.0, 1.0, 1.0, 0.9, 0.75, 0.6, 0.5, 0.4),
    (1.0, 1.0, 1.0, 1.0, 0.8, 0.7, 0.6, 0.5),
    (1.0, 1.0, 1.0, 1.0, 1.0, 0.85, 0.7, 0.6, 0.5),
)
# For an RMSE or a size: up to how many bits a cell each pass is how much finer than the next.
PASS_RATIOS = ((0.15, 1.34), (0.5, 1.27), (1.5, 1.2), (2.5, 1.12), (3.5, 1.05))
NARROWEST = 1 / 16
# From this many bits a cell on, the ground is rougher than the bins, and they add no spikes to it.
SPIKY_BITS = 1.3
CHAIN_BITS = 2.2  # In a long chain both pay up to here, since a plane's errors mislead all that follow it.
MAX_PULLED_BINS = 2**16  # In the range. With more, float32 contexts would miss the bound too often.


class ErrorTarget(NamedTuple):
    bound: float | None  # 0 for lossless.
    step: float | None = None  # Chosen for an RMSE or a size. Without it, the bound decides.
    pulled: bool = False  # Whether cells decode to their contexts, which needs bins that hold no whole levels.

    def nominal_step(self, dtype: np.dtype) -> float:
        """The bins' width before any allowance for rounding; 0 if the result is lossless."""
        integers = dtype.kind != "f"
        widest = LARGEST_STEP
        if self.bound is not None and self.bound < LARGEST_STEP:
            widest = min(2 * math.floor(self.bound) + 1.0 if integers else 2 * self.bound, LARGEST_STEP)
        step = min(widest, self.step or widest)
        return 0.0 if integers and step <= 1 else step


@dataclass(frozen=True)
class QuantizerConfig:
    """How all multiscale planes of a file are quantized."""

    target: ErrorTarget
    sea_level: float | None = None
    model: Multiscale = field(default_factory=Multiscale)
    dead_zone: float = 0.0
    seam_narrowing: float = 0.0  # The seams' step over the last pass's; 0 for no seams.
    seam_smoothing: float = 0.0  # The share of the error that the seams' step leaves over, spent on smoothing them.

    @property
    def bounded_pull(self) -> float:
        """The pull that the choice of each bin has to allow for."""
        return self.model.pull if self.target.pulled else 0.0

    def with_step(self, step: float) -> "QuantizerConfig":
        return replace(self, target=self.target._replace(step=step))


def _at_rate(table: tuple[tuple[float, float], ...], bits: float, above: float) -> float:
    return next((value for limit, value in table if bits < limit), above)


def _geometric(ratio: float, floor: float) -> tuple[float, ...]:
    narrowing = [round(ratio**-number, 2) for number in range(12)]
    return tuple(entry for entry in narrowing if entry >= floor) or (1.0,)


def _without_spikes(config: QuantizerConfig) -> QuantizerConfig:
    """A cell just past the bound from its prediction would jump by twice the bound. Pulled in, by half that."""
    model = Multiscale(config.model.narrowing, pull=0.5, output_contexts=True)
    return replace(config, target=config.target._replace(pulled=True), model=model)


def configs_for(
    plain: QuantizerConfig, bits: float, finest_step: float, extent: float, step: float, long_chains: bool = False
) -> list[QuantizerConfig]:
    """Candidates for a raster that `plain` codes in `bits` a cell, the likeliest first.

    `step` is the width of its bins, and `finest_step` the one below which cells are already exact.
    `extent` is the range of its cells.
    """
    if not step:
        return [plain]
    plain = replace(plain, seam_narrowing=_at_rate(SEAM_NARROWINGS, bits, 0.0))
    bound = plain.target.bound
    if bound is not None and step > bound:
        narrowed = [
            replace(plain, model=Multiscale(narrowing, pull=0.15), seam_smoothing=0.9)
            for narrowing in BOUNDED_NARROWINGS
        ]
        narrows, pulls = (bits < (CHAIN_BITS if long_chains else limit) for limit in (NARROWING_BITS, SPIKY_BITS))
        configs = [*narrowed, plain] if narrows else [plain, narrowed[-1]]
        # On integers with a bound of 1, what counts as a spike is the source's own rounding.
        pulls &= not (finest_step == 1 and step <= 3)
        return list(map(_without_spikes, configs)) if pulls and extent < step * MAX_PULLED_BINS else configs
    likeliest = _at_rate(PASS_RATIOS, bits, 1.0)
    if likeliest == 1:
        return [plain]
    # Coarse cells are much finer here, and so the seams must be.
    unbounded = replace(plain, dead_zone=0.08, seam_narrowing=min(plain.seam_narrowing, 0.3), seam_smoothing=0.3)
    floor = max(NARROWEST, finest_step / step)
    return [
        replace(unbounded, model=Multiscale(_geometric(ratio, floor), pull=0.25, output_contexts=bound is None))
        for ratio in (likeliest, likeliest**0.7, likeliest**1.3)
    ]
