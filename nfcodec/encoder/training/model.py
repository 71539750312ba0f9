"""A Network as torch tensors."""

import numpy as np
import torch

from nfcodec.encoder.weight_rounding import round_floats, round_to_int8
from nfcodec.format.limits import WeightFormat
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import StoredNetwork

_ACTIVATIONS = {
    "relu": torch.relu,
    "gelu": lambda values: torch.nn.functional.gelu(values, approximate="tanh"),
    "tanh": torch.tanh,
    "sine": torch.sin,
}


class TorchNetwork:
    """Layers are rounded and frozen one by one, so that the later ones can make up for the rounding."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.activation = network.activation
        self.tensors = [
            torch.tensor(array, dtype=torch.float32, device=device, requires_grad=array.size > 0)
            for array in network.arrays
        ]
        self.layers = len(network.matrices)
        self.matrices = self.tensors[: self.layers]
        self.biases = self.tensors[self.layers : -1]
        self.skip = self.tensors[-1]
        self.frozen = 0
        self._scales: list[np.ndarray] = []

    def _inputs_of(self, layer: int, values: torch.Tensor, precision: torch.dtype = torch.float32) -> torch.Tensor:
        activate = _ACTIVATIONS[self.activation]
        for matrix, bias in zip(self.matrices[:layer], self.biases, strict=False):
            # Coordinates need all of float32's digits.
            dtype = precision if matrix.shape[1] > 3 else torch.float32
            values = activate(torch.addmm(bias[:, None].to(dtype), matrix.to(dtype), values.to(dtype)))
        return values.float()

    def __call__(self, inputs: torch.Tensor, precision: torch.dtype = torch.float32) -> torch.Tensor:
        """(outputs, cells) from (inputs, cells). `precision` is the hidden layers'."""
        hidden = self._inputs_of(self.layers - 1, inputs, precision)
        outputs = torch.addmm(self.biases[-1][:, None], self.matrices[-1], hidden)
        if skips := len(self.skip):
            outputs = torch.cat([torch.addmm(outputs[:skips], self.skip, inputs), outputs[skips:]])
        return outputs

    @torch.no_grad()
    def freeze_next(self, weights: WeightFormat, coarseness: float, inputs: torch.Tensor) -> None:
        matrix = self.matrices[self.frozen]
        bias = self.biases[self.frozen]
        values = self._inputs_of(self.frozen, inputs).cpu().double()
        if weights == "int8":
            covariance = torch.atleast_2d(torch.cov(values, correction=0)).numpy()
            rounded, scales = round_to_int8(matrix.cpu().numpy(), coarseness, covariance)
            self._scales.append(scales)
        else:
            rounded = round_floats(matrix.cpu().numpy(), weights)
        replacement = torch.from_numpy(rounded).to(matrix)
        bias += (matrix - replacement) @ values.mean(dim=1).float().to(matrix.device)
        bias.copy_(torch.from_numpy(round_floats(bias.cpu().numpy(), weights)))
        matrix.copy_(replacement)
        matrix.requires_grad = bias.requires_grad = False
        self.frozen += 1

    def network(self) -> Network:
        return Network.from_arrays(self.activation, [t.detach().cpu().numpy().copy() for t in self.tensors])

    def stored(self, weights: WeightFormat, coarseness: float, inputs: torch.Tensor) -> StoredNetwork:
        """The weights as they would be stored now. Training can go on."""
        final = TorchNetwork(self.network(), self.skip.device)
        final.frozen = self.frozen
        final._scales = list(self._scales)
        while final.frozen < final.layers:
            final.freeze_next(weights, coarseness, inputs)
        *arrays, skip = final.network().arrays
        network = Network.from_arrays(self.activation, [*arrays, round_floats(skip, weights)])
        return StoredNetwork(network, weights, tuple(final._scales))
