"""Trains the multiscale model's network. The loss is the corrections' code length."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from nfcodec.encoder.training.cost import distribution, nats, reach_for
from nfcodec.encoder.training.loop import Batch, Trainer
from nfcodec.format.multiscale.buffers import SAMPLE_FIELDS, SAMPLE_HEAD, SAMPLE_WEIGHT
from nfcodec.format.multiscale.heads import HEADS
from nfcodec.format.multiscale.rows import PULL_FADING
from nfcodec.format.network.description import Network

BATCH = 4096
# Contexts depend on the network, so samples are gathered anew at these shares of the steps.
ROUNDS = (0.0, 0.1, 0.25, 0.45, 0.7)


def _loss(lossless: bool, dead_zone: float, pull: float, fields: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
    chosen = outputs.view(3, HEADS, -1).gather(1, fields[SAMPLE_HEAD].long().expand(3, 1, -1))
    error, spread, tail = distribution(torch, fields, *chosen.squeeze(1).unbind())
    reach = reach_for(spread.detach())
    if lossless:
        return torch.dot(nats(torch, error, spread, tail, reach), fields[SAMPLE_WEIGHT])
    # The index is a step function of the prediction, which therefore learns from a smooth stand-in.
    inward = pull / (spread.detach().square() * PULL_FADING + 1) if pull else 0.0
    index = torch.where(error > 0.5 + dead_zone, (error.detach() + inward).round(), 0.0)
    freedom = 2 * tail.detach()
    variance = spread.detach().square() + 0.2
    misfit = 0.75 * (freedom + 1) * torch.log1p(error.square() / (variance * freedom))
    return torch.dot(nats(torch, index, spread, tail, reach) + misfit, fields[SAMPLE_WEIGHT])


def _batches(
    samples: np.ndarray, loss: Callable[..., torch.Tensor], rng: np.random.Generator, device: torch.device
) -> Iterator[Batch]:
    size = min(BATCH, len(samples))
    whole = len(samples) // size * size
    batches = torch.from_numpy(samples[:whole]).to(device).view(-1, size, samples.shape[1])
    fields = batches[:, :, -SAMPLE_FIELDS:].transpose(1, 2).clone(memory_format=torch.contiguous_format)
    fields[:, SAMPLE_WEIGHT] /= fields[:, SAMPLE_WEIGHT].mean() * size
    while True:
        for number in rng.permutation(len(batches)):
            yield batches[number, :, :-SAMPLE_FIELDS].T, partial(loss, fields[number])


def _shuffled(parts: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """All their rows, each copied just once."""
    ends = np.cumsum(list(map(len, parts)))
    rows = np.empty((ends[-1], parts[0].shape[1]), np.float32)
    for part, places in zip(parts, np.split(rng.permutation(len(rows)), ends[:-1]), strict=True):
        rows[places] = part
    return rows


def training_batches(
    trainer: Trainer,
    gather: Callable[[Network], list[np.ndarray]],
    lossless: bool,
    dead_zone: float,
    pull: float,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Endless batches of what `gather` finds with the trainer's latest network."""
    loss = partial(_loss, lossless, dead_zone, pull)
    kept: list[np.ndarray] = []
    for end in (*ROUNDS[1:], np.inf):
        samples = _shuffled([*gather(trainer.current()), *kept], rng)
        kept.clear()
        batches = _batches(samples, loss, rng, trainer.device)
        while trainer.progress < end:
            yield next(batches)
        # Old samples stay in the mix: on its own output alone, a network can learn to amplify its errors.
        kept.append(samples[: len(samples) // 2])
        del samples, batches
