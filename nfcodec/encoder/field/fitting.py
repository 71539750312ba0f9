"""Trains one field, and measures it with the decoder's own arithmetic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.field.design import FieldDesign, placement
from nfcodec.encoder.field.plan import FieldPlan
from nfcodec.encoder.field.training_points import Points, TrainingPoints
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.layout import choose_layout
from nfcodec.errors import NfzError
from nfcodec.format.field import FieldSurface, coordinates
from nfcodec.format.header import Field, Group, Header, Notes, Plane
from nfcodec.format.limits import WeightFormat
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import StoredNetwork
from nfcodec.format.tiling import ChunkLayout
from nfcodec.runtime.threads import ordered_map

BATCH = 4096
TRAINING_STEPS = (0, 10_000, 30_000, 100_000)  # For each effort.
LEARNING_RATES = {"sine": 0.014, "gelu": 0.01, "relu": 0.01, "tanh": 0.01}
# The first layer's few weights set the frequencies and have far to go; the last layer's are small.
COORDINATE_LAYER_RATE = 3.0
LAST_LAYER_RATE = 0.1
# A layer that is frozen misses the last, finest steps, so rounding waits. But int8 moves the first layer's
# frequencies so far that the others need time to adapt.
ROUNDING_FROM = 0.99
COORDINATE_LAYER_ROUNDING = 0.8
POINTS_PER_WEIGHT = 8  # With fewer, a network can fit them all and be noise between them.
PRODUCTS_PER_THREAD = 50_000_000  # In a batch. With fewer, a thread costs more than it saves.
CHECKS = 20
POINTS_PER_PART = 2**14


class TrainedField(NamedTuple):
    stored: StoredNetwork
    unrounded: Network
    frequencies: np.ndarray


class FieldFitter:
    """A raster that fields are fitted to."""

    def __init__(self, job: EncodingJob) -> None:
        self.job = job
        raster = job.raster
        self.rng = np.random.default_rng(job.options["seed"])
        field = placement(raster, job.options["coordinates"])
        self.design = FieldDesign.of(job.options, field, raster.data_planes)
        layout = choose_layout(raster)
        groups = [Group([Plane() for _ in group]) for group in layout.groups]
        self._header = Header(raster, groups, field, Notes(), layout.tile)
        self.points = TrainingPoints(job, ChunkLayout(self._header), self.rng)
        if not len(self.points.cells.rows):
            raise NfzError(f"{job.source.name} has no valid cells to train a field on; use the default preset")
        self.field: Field = self.points.scaled(field)

    def plan(self, trained: TrainedField, notes: Notes) -> FieldPlan:
        field = replace(self.field, frequencies=len(trained.frequencies))
        header = replace(self._header, model=field, notes=notes, networks=[trained.stored.architecture])
        return FieldPlan(header, [trained.stored], trained.frequencies.astype("<f2").tobytes(), self.points.ranges)

    def values(self, network: Network, frequencies: np.ndarray, points: Points) -> np.ndarray:
        """The decoded surface at the points, clamped as the decoder does; NaN where the source has no value."""
        surface = FieldSurface(self.field, network, frequencies)
        parts = (slice(start, start + POINTS_PER_PART) for start in range(0, max(len(points.rows), 1), POINTS_PER_PART))
        found = ordered_map(
            lambda part: surface.values(points.rows[part], points.columns[part]), parts, self.job.threads
        )
        values = np.concatenate(list(found), axis=1)
        for plane, span in zip(values, self.points.ranges, strict=True):
            plane.clip(*(span if len(span) else (0, 0)), out=plane)
        return np.where(np.isnan(points.values), np.nan, values)

    def default_steps(self) -> int:
        """Fewer for a small raster."""
        options = self.job.options
        cells = len(self.points.cells.rows)
        return options["steps"] or int(TRAINING_STEPS[options["effort"]] * min(max(cells / 1e6, 0.04) ** 0.5, 1))

    def _training_points(self, design: FieldDesign, by_area: bool) -> tuple[Points, np.ndarray]:
        options = self.job.options
        cells = self.points.cells
        chances = cells.areas if by_area and self.field.coordinates == "xyz" else np.ones(len(cells.rows))
        # Frequencies that the user chose get the plain recipe, so that their effect shows.
        missing = min(POINTS_PER_WEIGHT * design.parameters, 64 * len(cells.rows)) - len(cells.rows)
        if missing <= 0 or options["sigma"] or options["omega"]:
            return cells, chances
        extra = self.points.between(max(missing, len(cells.rows))).points
        extra_chances = extra.areas if by_area and self.field.coordinates == "xyz" else np.ones(len(extra.rows))
        return Points.joined([cells, extra]), np.concatenate(
            [chances / chances.sum(), extra_chances / (3 * extra_chances.sum() or 1)]
        )

    def fit(
        self,
        design: FieldDesign,
        weights: WeightFormat,
        steps: int,
        good_enough: Callable[[TrainedField], bool] | None = None,
        stage: str = "training",
    ) -> TrainedField:
        """Train for `steps`, or until the stored network is `good_enough`."""
        from nfcodec.encoder.training.field_error import field_batches
        from nfcodec.encoder.training.loop import Schedule, Trainer
        from nfcodec.encoder.training.runtime import choose_device, training_mode

        options = self.job.options
        field = self.field
        device = choose_device(options["device"])
        frequencies = design.frequencies(self.rng)
        points, chances = self._training_points(design, by_area=good_enough is None)
        targets = (points.values - np.array(field.offsets)[:, None]) / (field.scales[0] or 1)
        size = min(BATCH, max(len(self.points.cells.rows), 512))
        peaks = options["max_error"] is not None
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
        rate = options["learning_rate"] or LEARNING_RATES[design.activation]
        schedule = Schedule(
            steps,
            rate,
            weights,
            rounding_from=ROUNDING_FROM,
            first_layer_rounding=COORDINATE_LAYER_ROUNDING if weights == "int8" and not design.waves else None,
            end_rates=(1.0 if design.waves else COORDINATE_LAYER_RATE, LAST_LAYER_RATE),
            bfloat16_until=0.0 if good_enough else 0.9,
        )
        shown = stage
        with training_mode(device, min(self.job.threads, 1 + size * design.parameters // PRODUCTS_PER_THREAD)):
            trainer = Trainer(design.first_weights(self.rng), schedule, device)
            for step in range(1, steps + 1):
                loss = trainer.step(next(batches))
                if step % 20 == 1:
                    shown = f"{stage}: error {float(loss) ** 0.5 * field.scales[0]:.4g}"
                self.job.progress(shown, step, steps)
                due = step < steps and step % max(steps // CHECKS, 1) == 0
                if (
                    good_enough
                    and due
                    and good_enough(fit := TrainedField(trainer.stored(), trainer.unrounded, frequencies))
                ):
                    return fit
            return TrainedField(trainer.stored(), trainer.unrounded, frequencies)
