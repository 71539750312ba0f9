"""Chooses the multiscale networks' size, and tunes them on the raster."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nfcodec.container.header import Rounding
from nfcodec.encoding.draft import Context
from nfcodec.encoding.rehearsal import Programs, Rehearsal
from nfcodec.encoding.settings import CHOICES
from nfcodec.encoding.starting import SHAPES, starting_network
from nfcodec.multiscale.buffers import HEADS, SAMPLE_FIELDS, SAMPLE_HEAD, SAMPLE_WEIGHT
from nfcodec.multiscale.cost import distribution, nats, reach_for
from nfcodec.multiscale.runner import compile_heads
from nfcodec.network.description import Network
from nfcodec.network.forward import compile_networks, evaluate
from nfcodec.network.weights import StoredNetwork, pack_network, round_network

# From how many bytes of corrections each of SHAPES pays for its weights.
SHAPE_BYTES = (0, 3_000, 16_000, 200_000)
LEARNING_RATE = 0.015
SAMPLES_PER_STEP = 170
MOST_SAMPLES = 600_000
ROUNDING_SAMPLES = 4096


class Tuned(NamedTuple):
    stored: StoredNetwork
    unrounded: Network


Networks = Mapping[int, Tuned]  # By the number of guides.


def programs_of(networks: Networks) -> Programs:
    return {guides: compile_heads(tuned.stored.network) for guides, tuned in networks.items()}


def shapes_for(context: Context, size: float) -> list[tuple[int, ...]]:
    """The likeliest hidden layers first. The largest shape slows decoding, so it waits for effort 2."""
    settings = context.settings
    if settings.layers is not None or settings.width is not None:
        return [(settings.width or 16,) * (2 if settings.layers is None else settings.layers)]
    best = min(int(np.searchsorted(SHAPE_BYTES, size, "right")) - 1, 3 if settings.effort >= 2 else 2)
    best = max(best, 1 if settings.activation else 0)
    return [SHAPES[at] for at in (best, best + 1, best - 1) if 1 <= at < len(SHAPES) or at == best]


def coarseness_for(size: float) -> float:
    """In a small file, coarser weights save more bytes than they cost."""
    return float(np.clip(16 / max(size, 1) ** 0.5, 0, 0.2))


def starting_networks(context: Context, hidden: tuple[int, ...], guides: set[int], size: float = np.inf) -> Networks:
    settings = context.settings
    networks = {
        count: starting_network(hidden, count, settings.activation or "relu", settings.seed) for count in sorted(guides)
    }
    # With no tuning to make up for it, rounding has to be finer.
    return {
        count: Tuned(round_network(net, settings.weights, coarseness_for(size) / 3), net)
        for count, net in networks.items()
    }


class _Gatherer:
    """Gathers about `count` samples for the network that has this many guides."""

    def __init__(self, rehearsals: list[Rehearsal], networks: Networks, guides: int, count: int) -> None:
        self._rehearsals, self._networks, self._guides, self._count = rehearsals, networks, guides, count
        self._rate = count / sum(rehearsal.coded_cells(guides) for rehearsal in rehearsals)

    def __call__(self, latest: Network) -> np.ndarray:
        programs = {**programs_of(self._networks), self._guides: compile_heads(latest)}
        parts = [part for own in self._rehearsals for part in own.gather(programs, self._guides, self._rate)]
        samples = np.concatenate(parts)
        # The walk keeps fewer of the cells that cost no bits, so a low rate yields fewer than asked for.
        self._rate *= min(self._count / max(len(samples), 1), 10)
        return samples


def tune(
    context: Context, rehearsals: list[Rehearsal], networks: Networks, steps: int, size: float, dead_zone: float
) -> Networks:
    from nfcodec.training.code_length import lessons
    from nfcodec.training.loop import Schedule, Trainer
    from nfcodec.training.runtime import choose_device, training_mode

    settings, tuned = context.settings, dict(networks)
    device, rng = choose_device(settings.device), np.random.default_rng(settings.seed)
    lossless = all(rehearsal.lossless for rehearsal in rehearsals)
    for guides in networks:
        if not (cells := sum(rehearsal.coded_cells(guides) for rehearsal in rehearsals)):
            continue
        count = settings.steps or min(steps, 40 + cells * steps // 100_000)
        schedule = Schedule(count, settings.learning_rate or LEARNING_RATE, settings.weights, coarseness_for(size))
        gather = _Gatherer(rehearsals, tuned, guides, min(max(count, 400) * SAMPLES_PER_STEP, MOST_SAMPLES))
        # The matrices are too small to share, and one thread makes the file independent of --threads.
        with training_mode(device, threads=1):
            trainer = Trainer(networks[guides].unrounded, schedule, device)
            batches = lessons(trainer, gather, lossless, dead_zone, rng)
            for step in range(count):
                trainer.step(next(batches))
                context.progress("training", step + 1, count)
            tuned[guides] = Tuned(trainer.stored(), trainer.unrounded)
    return tuned


def _code_bytes(network: Network, samples: np.ndarray, lossless: bool) -> float:
    fields = samples[:, -SAMPLE_FIELDS:].T.astype(np.float64)
    outputs = evaluate(compile_networks(network), samples[:, :-SAMPLE_FIELDS].T).reshape(3, HEADS, -1)
    error, spread, tail = distribution(
        np, fields, *outputs[:, fields[SAMPLE_HEAD].astype(int), np.arange(len(samples))]
    )
    costs = nats(np, error if lossless else error.round(), spread, tail, reach_for(spread))
    return float(np.nansum(costs * fields[SAMPLE_WEIGHT]) / np.log(256))


def rounding_costs(rehearsals: list[Rehearsal], networks: Networks) -> dict[str, Rounding]:
    """Each format meets the same contexts, so that chance does not swamp the small differences."""
    weight_bytes, code_bytes = np.zeros((2, len(CHOICES["weights"])))
    for guides, tuned in networks.items():
        if cells := sum(rehearsal.coded_cells(guides) for rehearsal in rehearsals):
            samples = _Gatherer(rehearsals, networks, guides, ROUNDING_SAMPLES)(tuned.unrounded)
            scale = sum(rehearsal.coded_cells(guides) * rehearsal.scale for rehearsal in rehearsals) / cells
            for at, weights in enumerate(CHOICES["weights"]):
                stored = round_network(tuned.unrounded, weights)
                weight_bytes[at] += len(pack_network(stored))
                code_bytes[at] += _code_bytes(stored.network, samples, rehearsals[0].lossless) * scale
    rows = zip(CHOICES["weights"], weight_bytes, code_bytes - code_bytes[0], strict=True)
    return {
        weights: Rounding(weight_bytes=int(size), extra_bytes=round(extra)) for weights, size, extra in rows if size
    }
