"""Train the starting weights that ship with the encoder.

    python benchmarks/train_starting_weights.py FOLDER_OR_RASTER... [-o FILE]

Each raster is used losslessly and at four rates, under a bound and at a free step. Rasters with several
bands also train the networks that see earlier bands.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nfcodec.api.sources import open_source
from nfcodec.encoder.multiscale.quantizer_config import ErrorTarget, QuantizerConfig, configs_for
from nfcodec.encoder.multiscale.sample_analysis import SampleAnalysis
from nfcodec.encoder.multiscale.starting_weights import SHAPES, WEIGHTS_FILE, key_of, untrained
from nfcodec.encoder.training.code_length import training_batches
from nfcodec.encoder.training.loop import Schedule, Trainer
from nfcodec.format.multiscale.buffers import SAMPLE_FIELDS
from nfcodec.format.multiscale.features import MAX_GUIDES
from nfcodec.format.multiscale.walker import input_count, pack_heads
from nfcodec.format.network.description import Network

STEPS = 4000
SAMPLES_PER_CASE = 40_000
CASES_PER_STEP = 3
# Steps in units of a raster's typical second difference, and about how many bits a cell they give.
RATES = ((0.15, 3.5), (0.6, 1.8), (2.0, 0.8), (6.0, 0.3))


def cases_of(path):
    """Trial encoders of one raster, each with its quantizer."""
    with open_source(path) as source:
        analysis, dtype = SampleAnalysis(source, 400_000, threads=1), source.raster.plane_type(0)
    if not analysis.groups:
        return []
    windows = analysis.trial_encoders(QuantizerConfig(ErrorTarget(0.0)))[0].windows
    bends = np.concatenate([np.diff(planes[0].source.numbers(), 2).ravel() for planes in windows])
    typical, configs = np.nanmean(np.abs(bends[bends != 0])), [QuantizerConfig(ErrorTarget(0.0))]
    for step, bits in RATES:
        targets = [ErrorTarget(step * typical / 2), *([ErrorTarget(None, step * typical)] if bits < 1 else [])]
        for target in targets:
            if nominal := target.nominal_step(dtype):
                configs.append(
                    replace(
                        configs_for(QuantizerConfig(target), bits, analysis.value_range.finest_step, nominal)[0],
                        seam_narrowing=0.0,
                    )
                )
    return [(analysis.trial_encoders(config, whole_sample=True)[0], config) for config in configs]


def with_inputs(network, inputs):
    """The network with its inputs cut down, or extended by ones that it ignores."""

    def fitted(matrix):
        return np.pad(matrix[:, :inputs], ((0, 0), (0, max(inputs - matrix.shape[1], 0))))

    return Network("relu", (fitted(network.matrices[0]), *network.matrices[1:]), network.biases, fitted(network.skip))


def train(start, cases, unguided=None):
    rng, trainer = (np.random.default_rng(0), Trainer(start, Schedule(STEPS, 0.008, "float32"), torch.device("cpu")))

    def gatherer(trial, guides):
        def gather(latest):
            heads = {count: pack_heads(with_inputs(latest, input_count(count))) for count in range(guides + 1)}
            heads[0] = pack_heads(unguided or latest)
            samples = np.concatenate(trial.gather(heads, guides, SAMPLES_PER_CASE / trial.coded_cells(guides)))
            absent = np.zeros((len(samples), latest.sizes[0] - input_count(guides)), np.float32)
            return np.hstack([samples[:, :-SAMPLE_FIELDS], absent, samples[:, -SAMPLE_FIELDS:]])

        return gather

    streams = [
        training_batches(trainer, gatherer(trial, guides), trial.lossless, config.dead_zone, rng)
        for trial, config in cases
        for guides in ((1, 2) if unguided else (0,))
        if trial.coded_cells(guides) > 1000
    ]
    for _ in range(STEPS if streams else 0):
        inputs, losses = zip(*(next(streams[at]) for at in rng.choice(len(streams), CASES_PER_STEP)), strict=True)
        sizes = [part.shape[1] for part in inputs]

        def loss(outputs, losses=losses, sizes=sizes):
            return sum(
                loss_of(part.contiguous()) for loss_of, part in zip(losses, outputs.split(sizes, dim=1), strict=True)
            )

        trainer.step((torch.cat(inputs, dim=1), loss))
    return trainer.current()


def train_all(rasters, output):
    torch.set_num_threads(1)
    cases, arrays = [case for path in rasters for case in cases_of(path)], {}
    for hidden in SHAPES:
        plain = train(untrained(hidden, "relu", 0, np.random.default_rng(0)), cases)
        guided = train(with_inputs(plain, input_count(MAX_GUIDES)), cases, plain)
        for key, network in ((key_of(hidden, False), plain), (key_of(hidden, True), guided)):
            arrays |= {f"{key}_{number}": array for number, array in enumerate(network.arrays)}
        print(f"trained {key_of(hidden, False)} on {len(cases)} cases", flush=True)
    np.savez(output, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rasters", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS_FILE)
    arguments = parser.parse_args()
    paths = [path for given in arguments.rasters for path in (sorted(given.iterdir()) if given.is_dir() else [given])]
    train_all(paths, arguments.output)
