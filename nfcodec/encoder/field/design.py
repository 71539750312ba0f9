"""A field's architecture and first weights, from a preset, the user's options and the raster's size."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.options import Encoding, Options
from nfcodec.encoder.weight_rounding import round_floats
from nfcodec.errors import OptionError
from nfcodec.format.header import Field, Raster
from nfcodec.format.limits import MAX_LAYER_UNITS, MAX_WEIGHTS, Activation
from nfcodec.format.network.description import Network
from nfcodec.raster.georeferencing import turn_in_units


class FieldPreset(NamedTuple):
    activation: Activation
    hidden_units: int
    encoding: Encoding


PRESETS = {
    "siren": FieldPreset("sine", 160, "none"),
    "fourier": FieldPreset("gelu", 128, "gaussian"),
    "relu": FieldPreset("relu", 128, "none"),
    "tanh": FieldPreset("tanh", 90, "none"),
}
LAYERS = 4
FREQUENCIES = 128
# On the unit sphere. A flat raster has a third of its area, so the same detail takes higher frequencies.
SIGMA = 6.0
OMEGA = 60.0
FLAT_BOOST = 1.5
# A small raster needs lower ones, or the field is noise between its cells.
CELLS_PER_SIGMA = 24
CELLS_PER_OMEGA = 2


def placement(raster: Raster, coordinates: str) -> Field:
    """Where the cells are in the network's coordinates. The outputs' scales are still to be set."""
    turn = turn_in_units(raster)
    if coordinates == "xyz" or (coordinates == "auto" and raster.wrap and raster.height > 1):
        if not turn or raster.transform is None:
            # A raster with no longitudes is taken to cover the globe.
            if raster.crs:
                raise OptionError("`coordinates` xyz needs a longitude/latitude raster")
            return Field("xyz", (-0.5, 1 / raster.width), (0.25, -0.5 / raster.height), [], [])
        across, _, left, _, down, top = (number / turn for number in raster.transform)
        return Field("xyz", (left, across), (top, down), [], [])
    cell = 2 / max(raster.width, raster.height)
    return Field(
        "x" if raster.height == 1 else "xy", (-raster.width * cell / 2, cell), (-raster.height * cell / 2, cell), [], []
    )


@dataclass(frozen=True)
class FieldDesign:
    activation: Activation
    layers: int
    hidden_units: int
    encoding: Encoding
    frequency_count: int
    sigma: float
    omega: float
    axes: int
    outputs: int

    @classmethod
    def of(cls, options: Options, field: Field, outputs: int) -> "FieldDesign":
        preset = PRESETS[options["preset"]]
        sphere = field.coordinates == "xyz"
        cells_per_unit = 1 / (max(abs(field.columns[1]), abs(field.rows[1])) * (math.tau if sphere else 1))
        boost = 1 if sphere else FLAT_BOOST
        design = cls(
            options["activation"] or preset.activation,
            options["layers"] or LAYERS,
            options["width"] or preset.hidden_units,
            options["encoding"] or ("gaussian" if options["sigma"] or options["frequencies"] else preset.encoding),
            options["frequencies"] or FREQUENCIES,
            options["sigma"] or min(SIGMA * boost, cells_per_unit / CELLS_PER_SIGMA),
            options["omega"] or min(OMEGA * boost, cells_per_unit / CELLS_PER_OMEGA),
            len(field.coordinates),
            outputs,
        )
        if design.encoding != "gaussian" and (options["sigma"] or options["frequencies"]):
            raise OptionError("`sigma` and `frequencies` need `encoding` gaussian")
        if design.activation != "sine" and options["omega"]:
            raise OptionError("`omega` needs `activation` sine")
        if design.parameters > MAX_WEIGHTS or design.sizes[-1] > MAX_LAYER_UNITS:
            raise OptionError(f"a field holds at most {MAX_WEIGHTS} weights and {MAX_LAYER_UNITS} bands")
        return design

    @property
    def waves(self) -> int:
        return {"none": 0, "basic": self.axes, "gaussian": self.frequency_count}[self.encoding]

    @property
    def sizes(self) -> list[int]:
        return [2 * self.waves or self.axes, *[self.hidden_units] * self.layers, self.outputs]

    @property
    def parameters(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def frequencies(self, rng: np.random.Generator) -> np.ndarray:
        """(waves, axes), in turns for each unit, as the file stores them."""
        # Coordinates span two units, and a whole turn over less would map two places to one.
        basic = np.eye(self.axes)[: self.waves] / 4
        return round_floats(
            rng.normal(0, self.sigma, (self.waves, self.axes)) if self.encoding == "gaussian" else basic, "float16"
        )

    def first_weights(self, rng: np.random.Generator) -> Network:
        """For sine, SIREN's initialization (Sitzmann et al. 2020), with omega multiplied into the weights."""
        matrices = []
        biases = []
        for layer, (inputs, outputs) in enumerate(pairwise(self.sizes)):
            limit = math.sqrt((3 if self.activation == "tanh" else 6) / inputs)
            bias_limit = inputs**-0.5
            if self.activation == "sine":
                limit, bias_limit = (limit, math.pi / 2) if layer else (self.omega / inputs, math.pi)
            elif layer == 0 and not self.waves:
                limit = 2 * limit
                bias_limit = 1.0
            if layer == self.layers:
                limit = limit / 30
                bias_limit = 0
            matrices.append(rng.uniform(-limit, limit, (outputs, inputs)).astype(np.float32))
            biases.append(rng.uniform(-bias_limit, bias_limit, outputs).astype(np.float32))
        return Network(self.activation, tuple(matrices), tuple(biases), np.zeros((0, self.sizes[0]), np.float32))
