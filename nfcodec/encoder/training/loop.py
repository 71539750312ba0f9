"""The training loop of both kinds of model."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from nfcodec.encoder.training.model import TorchNetwork
from nfcodec.encoder.training.runtime import fastest_precision
from nfcodec.encoder.training.soap import Soap
from nfcodec.errors import TargetError
from nfcodec.format.limits import WeightFormat
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import StoredNetwork

# Inputs (inputs, cells), and the loss of the outputs for them.
Batch = tuple[torch.Tensor, Callable[[torch.Tensor], torch.Tensor]]


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    weights: WeightFormat
    coarseness: float = 0.0
    rounding_from: float = 0.8  # The share of the steps after which layers are rounded, one by one.
    first_layer_rounding: float | None = None  # An earlier share for the first layer.
    end_rates: tuple[float, float] = (1.0, 1.0)  # Factors on the first and the last layer's learning rate.
    bfloat16_until: float = 0.0  # The share of the steps that may use bfloat16, where it is faster.


class Trainer:
    def __init__(self, network: Network, schedule: Schedule, device: torch.device) -> None:
        self._model = TorchNetwork(network, device)
        self._schedule = schedule
        pairs = zip(self._model.matrices, self._model.biases, strict=True)
        self._optimizers = [Soap(torch.column_stack(pair).detach()) for pair in pairs]
        self._skip_optimizer = Soap(self._model.skip.detach())
        self._inputs = torch.empty(0)
        self.device = device
        self._fast_precision = fastest_precision(device)
        self.steps_done = 0
        self.unrounded = network  # The weights before any layer was rounded.

    @property
    def progress(self) -> float:
        return self.steps_done / self._schedule.steps

    def current(self) -> Network:
        if not all(tensor.isfinite().all() for tensor in self._model.tensors):
            raise TargetError("training diverged; lower `learning_rate`")
        return self._model.network()

    def step(self, batch: Batch) -> torch.Tensor:
        """One update. Returns the batch's loss."""
        model = self._model
        schedule = self._schedule
        self._inputs, loss_of = batch
        progress = self.progress
        if schedule.weights != "float32":
            while model.frozen < model.layers - 1 and progress >= self._rounding_time(model.frozen):
                self._remember_unrounded()
                model.freeze_next(schedule.weights, schedule.coarseness, self._inputs)
        loss = loss_of(
            model(self._inputs, self._fast_precision if progress < schedule.bfloat16_until else torch.float32)
        )
        loss.backward()
        self.steps_done += 1
        warmth = min(self.steps_done / (0.03 * schedule.steps + 5), 1)
        self._update(schedule.learning_rate * warmth * (1 - progress))
        return loss.detach()

    def _rounding_time(self, layer: int) -> float:
        start = self._schedule.rounding_from
        if not layer and self._schedule.first_layer_rounding is not None:
            return self._schedule.first_layer_rounding
        return start + (1 - start) * layer / (self._model.layers - 1)

    @torch.no_grad()
    def _update(self, rate: float) -> None:
        model = self._model
        (first, last) = self._schedule.end_rates
        for layer in range(model.frozen, model.layers):
            matrix = model.matrices[layer]
            bias = model.biases[layer]
            direction = self._optimizers[layer].direction(torch.column_stack([matrix.grad, bias.grad]))  # type: ignore[list-item]
            layer_rate = rate * (last if layer == model.layers - 1 else 1 if layer else first)
            matrix.sub_(direction[:, :-1], alpha=layer_rate)
            bias.sub_(direction[:, -1], alpha=layer_rate)
        if model.skip.grad is not None:
            model.skip.sub_(self._skip_optimizer.direction(model.skip.grad), alpha=rate)
        for tensor in model.tensors:
            tensor.grad = None

    def _remember_unrounded(self) -> None:
        current = self.current()
        if not self._model.frozen:
            self.unrounded = current

    def stored(self) -> StoredNetwork:
        self._remember_unrounded()
        return self._model.stored(self._schedule.weights, self._schedule.coarseness, self._inputs)
