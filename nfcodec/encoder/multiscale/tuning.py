"""Chooses the multiscale networks' size, and tunes them on the raster."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.multiscale.input_choice import choose_inputs, without_other_inputs
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.multiscale.starting_weights import SHAPES, starting_network
from nfcodec.encoder.multiscale.trials import HeadsByKind, TrialEncoder
from nfcodec.encoder.options import Options
from nfcodec.encoder.training.cost import distribution, head_outputs, nats, reach_for
from nfcodec.encoder.weight_rounding import WEIGHT_FORMATS, round_network, with_fastest_arithmetic
from nfcodec.format.header import Rounding
from nfcodec.format.multiscale.buffers import SAMPLE_FIELDS, SAMPLE_WEIGHT
from nfcodec.format.multiscale.heads import pack_heads
from nfcodec.format.multiscale.walker import Sampling, input_count
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import StoredNetwork, pack_network

# From how many bytes of corrections each of SHAPES pays for its weights.
SHAPE_BYTES = (0, 3_000, 16_000, 200_000)
LEARNING_RATE = 0.015
SAMPLES_PER_STEP = 170
MAX_SAMPLES = 600_000
FITTED_SAMPLES = 30_000
ROUNDING_SAMPLES = 4096


class TunedNetwork(NamedTuple):
    stored: StoredNetwork
    unrounded: Network


Networks = Mapping[bool, TunedNetwork]  # For chained planes, and for the others.


def heads_of(networks: Networks) -> HeadsByKind:
    return {chained: pack_heads(tuned.stored.network, tuned.stored.fixed_point) for chained, tuned in networks.items()}


def shapes_for(options: Options, size: float) -> list[tuple[int, ...]]:
    """The likeliest hidden layers first. The largest shape slows decoding, so it waits for effort 2."""
    if options["layers"] is not None or options["width"] is not None:
        return [(options["width"] or 16,) * (2 if options["layers"] is None else options["layers"])]
    best = min(int(np.searchsorted(SHAPE_BYTES, size, "right")) - 1, 3 if options["effort"] >= 2 else 2)
    best = max(best, 1 if options["activation"] else 0)
    return [SHAPES[at] for at in (best, best + 1, best - 1) if 1 <= at < len(SHAPES) or at == best]


def coarseness_for(size: float) -> float:
    """In a small file, coarser weights save more bytes than they cost."""
    return float(np.clip(16 / max(size, 1) ** 0.5, 0, 0.2))


def starting_networks(job: EncodingJob, hidden: tuple[int, ...], kinds: set[bool], size: float = np.inf) -> Networks:
    options = job.options
    networks = {}
    for chained in sorted(kinds):
        network = starting_network(hidden, chained, options["activation"] or "relu", options["seed"])
        # With no tuning to make up for it, rounding has to be finer.
        stored = round_network(network, job.weight_format, coarseness_for(size) / 3)
        networks[chained] = TunedNetwork(with_fastest_arithmetic(stored), network)
    return networks


class _Gatherer:
    """Gathers about `count` samples for one of the networks. They hold these `inputs`, or else all."""

    def __init__(
        self,
        trials: list[TrialEncoder],
        networks: Networks,
        chained: bool,
        count: int,
        inputs: np.ndarray | None = None,
    ) -> None:
        self._trials = trials
        self._heads = heads_of(networks)
        self._fixed_point = networks[chained].stored.fixed_point
        self._chained = chained
        self._count = count
        self._inputs = np.arange(input_count(chained)) if inputs is None else inputs
        self._rate = count / sum(trial.coded_cells(chained) for trial in trials)

    def __call__(self, latest: Network) -> list[np.ndarray]:
        """`latest` has the same inputs as the samples."""
        whole = latest.among_inputs(self._inputs, input_count(self._chained))
        heads = {**self._heads, self._chained: pack_heads(whole, self._fixed_point)}
        sampling = Sampling(self._rate, self._inputs)
        parts = [part for trial in self._trials for part in trial.gather(heads, self._chained, sampling)]
        # The walk keeps fewer of the cells that cost no bits, so a low rate yields fewer than asked for.
        self._rate *= min(self._count / max(sum(map(len, parts)), 1), 10)
        return parts


def _with_chosen_inputs(
    trials: list[TrialEncoder], networks: Networks, chained: bool, lossless: bool
) -> tuple[Network, np.ndarray]:
    """The network with only the inputs that pay for their time, and those inputs."""
    network = networks[chained].unrounded
    samples = np.concatenate(_Gatherer(trials, networks, chained, FITTED_SAMPLES)(network))
    bits = 8 * _code_bytes(network, samples, lossless) / samples[:, SAMPLE_WEIGHT - SAMPLE_FIELDS].sum()
    inputs = choose_inputs(network, chained, samples, bits)
    return without_other_inputs(network, inputs, samples), inputs


def tune(
    job: EncodingJob, trials: list[TrialEncoder], networks: Networks, steps: int, size: float, config: QuantizerConfig
) -> Networks:
    from nfcodec.encoder.training.code_length import training_batches
    from nfcodec.encoder.training.loop import Schedule, Trainer
    from nfcodec.encoder.training.runtime import choose_device, training_mode

    options = job.options
    tuned = dict(networks)
    device = choose_device(options["device"])
    rng = np.random.default_rng(options["seed"])
    # Long chains have one network, which gets the time that two would take.
    steps *= 2 if list(networks) == [True] else 1
    lossless = all(trial.lossless for trial in trials)
    for chained in networks:
        if not (cells := sum(trial.coded_cells(chained) for trial in trials)):
            continue
        count = options["steps"] or min(steps, 40 + cells * steps // 100_000)
        schedule = Schedule(count, options["learning_rate"] or LEARNING_RATE, job.weight_format, coarseness_for(size))
        start, inputs = networks[chained].unrounded, np.arange(input_count(chained))
        if options["effort"] == 1:
            start, inputs = _with_chosen_inputs(trials, tuned, chained, lossless)
        gather = _Gatherer(trials, tuned, chained, min(max(count, 400) * SAMPLES_PER_STEP, MAX_SAMPLES), inputs)
        # The matrices are too small to share, and one thread makes the file independent of `threads`.
        with training_mode(device, threads=1):
            trainer = Trainer(start, schedule, device)
            batches = training_batches(trainer, gather, lossless, config.dead_zone, config.bounded_pull, rng)
            for step in range(count):
                trainer.step(next(batches))
                job.progress("training", step + 1, count)
            stored = trainer.stored()
        rounded, unrounded = (
            one.among_inputs(inputs, input_count(chained)) for one in (stored.network, trainer.unrounded)
        )
        tuned[chained] = TunedNetwork(with_fastest_arithmetic(replace(stored, network=rounded)), unrounded)
    return tuned


def _code_bytes(network: Network, samples: np.ndarray, lossless: bool) -> float:
    fields = samples[:, -SAMPLE_FIELDS:].T.astype(np.float64)
    error, spread, tail = distribution(np, fields, *head_outputs(network, samples))
    costs = nats(np, error if lossless else error.round(), spread, tail, reach_for(spread))
    return float(np.nansum(costs * fields[SAMPLE_WEIGHT]) / np.log(256))


def rounding_costs(trials: list[TrialEncoder], networks: Networks) -> dict[str, Rounding]:
    """Each format meets the same contexts, so that chance does not swamp the small differences."""
    weight_bytes, code_bytes = np.zeros((2, len(WEIGHT_FORMATS)))
    for chained, tuned in networks.items():
        if cells := sum(trial.coded_cells(chained) for trial in trials):
            samples = np.concatenate(_Gatherer(trials, networks, chained, ROUNDING_SAMPLES)(tuned.unrounded))
            scale = sum(trial.coded_cells(chained) * trial.scale for trial in trials) / cells
            for at, weights in enumerate(WEIGHT_FORMATS):
                stored = round_network(tuned.unrounded, weights)
                weight_bytes[at] += len(pack_network(stored))
                code_bytes[at] += _code_bytes(stored.network, samples, trials[0].lossless) * scale
    rows = zip(WEIGHT_FORMATS, weight_bytes, code_bytes - code_bytes[0], strict=True)
    return {
        weights: Rounding(weight_bytes=int(size), extra_bytes=round(extra)) for weights, size, extra in rows if size
    }
