"""A network's weights as plain arrays. Spec: 4, Networks."""

from dataclasses import dataclass

import numpy as np

from nfcodec.format.limits import Activation


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron, with a linear skip from its inputs to its first `len(skip)` outputs."""

    activation: Activation
    matrices: tuple[np.ndarray, ...]  # (outputs, inputs) for each layer
    biases: tuple[np.ndarray, ...]
    skip: np.ndarray

    @property
    def sizes(self) -> list[int]:
        """The inputs, each hidden layer's width, and the outputs."""
        return [self.matrices[0].shape[1], *(len(bias) for bias in self.biases)]

    @property
    def arrays(self) -> list[np.ndarray]:
        return [*self.matrices, *self.biases, self.skip]

    @classmethod
    def from_arrays(cls, activation: Activation, arrays: list[np.ndarray]) -> "Network":
        layers = len(arrays) // 2
        return cls(activation, tuple(arrays[:layers]), tuple(arrays[layers:-1]), arrays[-1])

    def with_outputs(self, rows: list[int]) -> "Network":
        """The network that computes only these outputs. Those with a skip must come first."""
        return Network(
            self.activation,
            (*self.matrices[:-1], self.matrices[-1][rows]),
            (*self.biases[:-1], self.biases[-1][rows]),
            self.skip[[row for row in rows if row < len(self.skip)]],
        )
