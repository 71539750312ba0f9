"""How to quantize at each bit rate. The figures are the best found over a dozen varied elevation models."""

from dataclasses import replace

from nfcodec.container.header import Multiscale
from nfcodec.encoding.records import Style

# Up to how many bits a cell seams have which step. Above the last, the error is white noise and needs none.
SEAM_NARROWINGS = ((0.35, 0.3), (1.6, 0.6))
# Under a bound, finer coarse levels pay only where most corrections are zero.
NARROWING_BITS = 1.0
BOUNDED_NARROWINGS = (
    (1.0, 1.0, 1.0, 1.0, 0.8, 0.7, 0.6, 0.5),
    (1.0, 1.0, 1.0, 0.9, 0.75, 0.6, 0.5, 0.4),
    (1.0, 1.0, 1.0, 1.0, 1.0, 0.85, 0.7, 0.6, 0.5),
)
# For an RMSE or a size: up to how many bits a cell each pass is how much finer than the next.
PASS_RATIOS = ((0.15, 1.34), (0.5, 1.27), (1.5, 1.2), (2.5, 1.12), (3.5, 1.05))
NARROWEST = 1 / 16


def _at_rate(table: tuple[tuple[float, float], ...], bits: float, above: float) -> float:
    return next((value for limit, value in table if bits < limit), above)


def _geometric(ratio: float, floor: float) -> tuple[float, ...]:
    widths = [round(ratio**-number, 2) for number in range(12)]
    return tuple(width for width in widths if width >= floor) or (1.0,)


def styles_for(plain: Style, bits: float, finest_step: float, step: float) -> list[Style]:
    """Styles for a raster that `plain` codes in `bits` a cell, the likeliest first.

    `step` is the width of its bins, and `finest_step` the one below which cells are already exact.
    """
    if not step:
        return [plain]
    plain, bound = replace(plain, seam_narrowing=_at_rate(SEAM_NARROWINGS, bits, 0.0)), plain.fidelity.bound
    if bound is not None and step > bound:
        narrowed = [replace(plain, model=Multiscale(own, pull=0.15), seam_smoothing=0.9) for own in BOUNDED_NARROWINGS]
        return [*narrowed, plain] if bits < NARROWING_BITS else [plain, narrowed[-1]]
    likeliest = _at_rate(PASS_RATIOS, bits, 1.0)
    if likeliest == 1:
        return [plain]
    # Coarse cells are much finer here, and so the seams must be.
    free = replace(plain, dead_zone=0.08, seam_narrowing=min(plain.seam_narrowing, 0.3), seam_smoothing=0.3)
    floor = max(NARROWEST, finest_step / step)
    return [
        replace(free, model=Multiscale(_geometric(ratio, floor), pull=0.25, output_contexts=bound is None))
        for ratio in (likeliest, likeliest**0.7, likeliest**1.3)
    ]
