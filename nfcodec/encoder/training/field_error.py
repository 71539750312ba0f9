"""Batches for a coordinate field. The loss is the squared error."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from nfcodec.encoder.training.loop import Batch

BATCHES_PER_DRAW = 128


def _loss(targets: torch.Tensor, peaks: bool, outputs: torch.Tensor) -> torch.Tensor:
    squares = torch.where(targets.isnan(), 0.0, outputs - targets).square()
    # With a bound on every cell, the worst cells count the most.
    return squares.square().mean().add(1e-30).sqrt() if peaks else squares.mean()


def field_batches(
    coordinates: np.ndarray,
    targets: np.ndarray,
    chances: np.ndarray,
    frequencies: np.ndarray,
    size: int,
    peaks: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> Iterator[Batch]:
    """Endless batches of points, drawn in proportion to `chances`. A NaN target is left out."""
    table = torch.from_numpy(np.vstack([coordinates, targets]).T.astype(np.float32, order="C")).to(device)
    radians = torch.from_numpy(frequencies * np.float32(math.tau)).to(device)
    ends = np.cumsum(chances)
    while True:
        # Evenly spaced draws cover the raster better than independent ones.
        marks = (np.arange(size * BATCHES_PER_DRAW) + rng.random(size * BATCHES_PER_DRAW)) * (
            ends[-1] / (size * BATCHES_PER_DRAW)
        )
        picks = rng.permutation(np.searchsorted(ends[:-1], marks))
        for batch in table[torch.from_numpy(picks).to(device)].split(size):
            inputs = batch.T[: len(coordinates)]
            wanted = batch.T[len(coordinates) :]
            if len(frequencies):
                angles = radians @ inputs
                inputs = torch.cat([angles.sin(), angles.cos()])
            yield inputs, partial(_loss, wanted, peaks)
