"""Train the starting weights that ship with the encoder.

    python benchmarks/train_starting_weights.py FOLDER_OR_RASTER... [-o FILE]

Each raster is used losslessly and at four rates, under a bound and at a free step. Rasters with several bands train the
networks for chained planes, and the others those for single planes. A netCDF variable is given as FILE:VARIABLE.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nfcodec.api.sources import open_source
from nfcodec.encoder.multiscale.input_choice import usual_inputs
from nfcodec.encoder.multiscale.quantizer_config import ErrorTarget, QuantizerConfig, configs_for
from nfcodec.encoder.multiscale.sample_analysis import SampleAnalysis
from nfcodec.encoder.multiscale.starting_weights import SHAPES, WEIGHTS_FILE, key_of, starting_network, untrained
from nfcodec.encoder.training.code_length import training_batches
from nfcodec.encoder.training.loop import Schedule, Trainer
from nfcodec.format.multiscale.heads import pack_heads
from nfcodec.format.multiscale.walker import Sampling, input_count

STEPS = 10_000
SAMPLES_PER_CASE = 40_000
CASES_PER_STEP = 3
# Steps in units of a raster's typical second difference, and about how many bits a cell they give.
RATES = ((0.15, 3.5), (0.6, 1.8), (2.0, 0.8), (6.0, 0.3))


def cases_of(path):
    """Trial encoders of one raster, each with its quantizer."""
    file, _, variable = str(path).partition(":")
    with open_source(file, variable or None) as source:
        analysis, dtype = SampleAnalysis(source, 400_000, threads=1), source.raster.plane_type(0)
    if not analysis.groups:
        return []
    windows = analysis.trial_encoders(QuantizerConfig(ErrorTarget(0.0)))[0].windows
    planes = [np.array([plane.source.numbers() for plane in window.planes]) for window in windows]
    # What a chain codes is nearer to the change from plane to plane than to the planes themselves.
    bends = np.concatenate([np.diff(np.diff(one, axis=0) if len(one) > 1 else one, 2).ravel() for one in planes])
    typical, configs = np.nanmean(np.abs(bends[bends != 0])), [QuantizerConfig(ErrorTarget(0.0))]
    for step, bits in RATES:
        targets = [ErrorTarget(step * typical / 2), *([ErrorTarget(None, step * typical)] if bits < 1 else [])]
        for target in targets:
            if nominal := target.nominal_step(dtype):
                configs.append(
                    replace(
                        configs_for(QuantizerConfig(target), bits, *analysis.value_range, nominal)[0],
                        seam_narrowing=0.0,
                    )
                )
    return [(analysis.trial_encoders(config, whole_sample=True)[0], config) for config in configs]


def chained_start(network):
    """The network with a chained plane's further inputs, which it ignores."""
    return network.among_inputs(np.arange(input_count(False)), input_count(True))


def train(start, cases, single=None):
    """With the network for `single` planes, it trains that for chained ones."""
    chained = single is not None
    used, count = usual_inputs(chained), input_count(chained)
    rng = np.random.default_rng(0)
    trainer = Trainer(start.with_inputs(used), Schedule(STEPS, 0.008, "float32"), torch.device("cpu"))

    def gatherer(trial):
        def gather(latest):
            latest = latest.among_inputs(used, count)
            heads = {False: pack_heads(single or latest, True), True: pack_heads(latest, True)}
            return trial.gather(heads, chained, Sampling(SAMPLES_PER_CASE / trial.coded_cells(chained), used))

        return gather

    streams = [
        training_batches(trainer, gatherer(trial), trial.lossless, config.dead_zone, config.bounded_pull, rng)
        for trial, config in cases
        if trial.coded_cells(chained) > 1000
    ]
    for _ in range(STEPS):
        inputs, losses = zip(*(next(streams[at]) for at in rng.choice(len(streams), CASES_PER_STEP)), strict=True)
        sizes = [part.shape[1] for part in inputs]

        def loss(outputs, losses=losses, sizes=sizes):
            return sum(
                loss_of(part.contiguous()) for loss_of, part in zip(losses, outputs.split(sizes, dim=1), strict=True)
            )

        trainer.step((torch.cat(inputs, dim=1), loss))
    return trainer.current().among_inputs(used, count)


def train_all(rasters, output, only_chained=False, shapes=SHAPES):
    """What is not trained keeps its shipped weights."""
    torch.set_num_threads(1)
    cases, arrays = [case for path in rasters for case in cases_of(path)], dict(np.load(WEIGHTS_FILE))
    for hidden in shapes:
        single = starting_network(hidden, False)
        if not only_chained:
            single = train(untrained(hidden, "relu", False, np.random.default_rng(0)), cases)
        networks = {key_of(hidden, False): single}
        if any(trial.coded_cells(True) for trial, _ in cases):
            networks[key_of(hidden, True)] = train(chained_start(single), cases, single)
        for key, network in networks.items():
            arrays |= {f"{key}_{number}": array for number, array in enumerate(network.arrays)}
        print(f"trained {key_of(hidden, False)} on {len(cases)} cases", flush=True)
    np.savez(output, **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rasters", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS_FILE)
    parser.add_argument("--only-chained", action="store_true", help="keep the networks for single planes")
    arguments = parser.parse_args()
    paths = [path for given in arguments.rasters for path in (sorted(given.iterdir()) if given.is_dir() else [given])]
    train_all(paths, arguments.output, arguments.only_chained)
