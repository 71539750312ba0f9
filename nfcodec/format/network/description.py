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

    @property
    def used_inputs(self) -> np.ndarray:
        """Those that have a weight other than 0."""
        return np.flatnonzero(self.matrices[0].any(axis=0) | self.skip.any(axis=0))

    def with_inputs(self, columns: np.ndarray) -> "Network":
        """The network that has only these inputs."""
        matrices = (self.matrices[0].take(columns, axis=1), *self.matrices[1:])
        return Network(self.activation, matrices, self.biases, self.skip.take(columns, axis=1))

    def among_inputs(self, columns: np.ndarray, count: int) -> "Network":
        """The reverse: its inputs are these among `count`, and the others have no weights."""

        def spread(matrix: np.ndarray) -> np.ndarray:
            wide = np.zeros((len(matrix), count), matrix.dtype)
            wide[:, columns] = matrix
            return wide

        return Network(self.activation, (spread(self.matrices[0]), *self.matrices[1:]), self.biases, spread(self.skip))

    def with_outputs(self, rows: list[int]) -> "Network":
        """The network that computes only these outputs. Those with a skip must come first."""
        return Network(
            self.activation,
            (*self.matrices[:-1], self.matrices[-1][rows]),
            (*self.biases[:-1], self.biases[-1][rows]),
            self.skip[[row for row in rows if row < len(self.skip)]],
        )
