"""Trains one field, and measures it with the decoder's own arithmetic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nfcodec.container.header import Field, Group, Header, Multiscale, Notes, Plane, WeightFormat
from nfcodec.encoding.draft import Context
from nfcodec.encoding.field_data import FieldData, Points
from nfcodec.encoding.field_design import Design, placement
from nfcodec.encoding.layout import plane_groups, tile_shape
from nfcodec.errors import NfzError
from nfcodec.field.surface import Surface, coordinates
from nfcodec.network.description import Network
from nfcodec.network.weights import StoredNetwork
from nfcodec.parallel import ordered_map

BATCH = 4096
STEPS = (0, 10_000, 30_000, 100_000)  # For each effort.
LEARNING_RATES = {"sine": 0.014, "gelu": 0.01, "relu": 0.01, "tanh": 0.01}
# The first layer's few weights set the frequencies and have far to go; the last layer's are small.
COORDINATE_LAYER_RATE, LAST_LAYER_RATE = 3.0, 0.1
POINTS_PER_WEIGHT = 8  # With fewer, a network can fit them all and be noise between them.
PRODUCTS_PER_THREAD = 50_000_000  # In a batch. With fewer, a thread costs more than it saves.
CHECKS = 20
POINTS_PER_JOB = 2**14


class Fit(NamedTuple):
    stored: StoredNetwork
    unrounded: Network
    frequencies: np.ndarray


def root_mean_square(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    known = ~np.isnan(values)
    peak = float(np.abs(values[known]).max(initial=0))
    if not peak:
        return 0.0
    shares = None if weights is None else np.broadcast_to(weights + 1e-12, values.shape)[known]
    return peak * float(np.average((values[known] / peak) ** 2, weights=shares)) ** 0.5


class FieldTask:
    """A raster that fields are fitted to."""

    def __init__(self, context: Context) -> None:
        self.context, raster = context, context.source.raster
        self.rng = np.random.default_rng(context.settings.seed)
        field = placement(raster, context.settings.coordinates)
        self.design = Design.of(context.settings, field, raster.data_planes)
        groups = [Group([Plane() for _ in group]) for group in plane_groups(raster)]
        self.header = Header(raster, groups, Multiscale(), Notes(), tile_shape(raster))  # For its tiling.
        self.data = FieldData(context, self.header, self.rng)
        if not len(self.data.cells.rows):
            raise NfzError(f"{context.source.name} has no valid cells to train a field on; use the default preset")
        self.field: Field = self.data.scaled(field)

    def field_with(self, waves: int) -> Field:
        return replace(self.field, frequencies=waves)

    def values(self, network: Network, frequencies: np.ndarray, points: Points) -> np.ndarray:
        """The decoded surface at the points, clamped as the decoder does; NaN where the source has no value."""
        surface = Surface(self.field, network, frequencies)
        jobs = (slice(start, start + POINTS_PER_JOB) for start in range(0, max(len(points.rows), 1), POINTS_PER_JOB))
        parts = ordered_map(
            lambda job: surface.values(points.rows[job], points.columns[job]), jobs, self.context.settings.threads
        )
        values = np.concatenate(list(parts), axis=1)
        for own, span in zip(values, self.data.ranges, strict=True):
            own.clip(*(span if len(span) else (0, 0)), out=own)
        return np.where(np.isnan(points.values), np.nan, values)

    def default_steps(self) -> int:
        """Fewer for a small raster."""
        settings, cells = self.context.settings, len(self.data.cells.rows)
        return settings.steps or int(STEPS[settings.effort] * min(max(cells / 1e6, 0.04) ** 0.5, 1))

    def _training_points(self, design: Design, by_area: bool) -> tuple[Points, np.ndarray]:
        settings, cells = self.context.settings, self.data.cells
        chances = cells.areas if by_area and self.field.coordinates == "xyz" else np.ones(len(cells.rows))
        # Frequencies that the user chose get the plain recipe, so that their effect shows.
        missing = min(POINTS_PER_WEIGHT * design.parameters, 64 * len(cells.rows)) - len(cells.rows)
        if missing <= 0 or settings.sigma or settings.omega:
            return cells, chances
        extra = self.data.between(max(missing, len(cells.rows)))[0]
        extra_chances = extra.areas if by_area and self.field.coordinates == "xyz" else np.ones(len(extra.rows))
        return Points.joined([cells, extra]), np.concatenate(
            [chances / chances.sum(), extra_chances / (3 * extra_chances.sum() or 1)]
        )

    def fit(
        self,
        design: Design,
        weights: WeightFormat,
        steps: int,
        good_enough: Callable[[Fit], bool] | None = None,
        stage: str = "training",
    ) -> Fit:
        """Train for `steps`, or until the stored network is `good_enough`."""
        from nfcodec.training.field_error import field_batches
        from nfcodec.training.loop import Schedule, Trainer
        from nfcodec.training.runtime import choose_device, training_mode

        settings, field = self.context.settings, self.field
        device, frequencies = choose_device(settings.device), design.frequencies(self.rng)
        points, chances = self._training_points(design, by_area=good_enough is None)
        targets = (points.values - np.array(field.offsets)[:, None]) / (field.scales[0] or 1)
        size, peaks = min(BATCH, max(len(self.data.cells.rows), 512)), settings.max_error is not None
        batches = field_batches(
            coordinates(field, points.rows, points.columns),
            targets,
            chances,
            frequencies,
            size,
            peaks,
            self.rng,
            device,
        )
        rate = settings.learning_rate or LEARNING_RATES[design.activation]
        schedule = Schedule(
            steps,
            rate,
            weights,
            rounding_from=0.85,
            end_rates=(1.0 if design.waves else COORDINATE_LAYER_RATE, LAST_LAYER_RATE),
            rough_until=0.0 if good_enough else 0.9,
        )
        shown = stage
        with training_mode(device, min(settings.threads, 1 + size * design.parameters // PRODUCTS_PER_THREAD)):
            trainer = Trainer(design.first_weights(self.rng), schedule, device)
            for step in range(1, steps + 1):
                loss = trainer.step(next(batches))
                if step % 20 == 1:
                    shown = f"{stage}: error {float(loss) ** 0.5 * field.scales[0]:.4g}"
                self.context.progress(shown, step, steps)
                due = step < steps and step % max(steps // CHECKS, 1) == 0
                if good_enough and due and good_enough(fit := Fit(trainer.stored(), trainer.unrounded, frequencies)):
                    return fit
            return Fit(trainer.stored(), trainer.unrounded, frequencies)
