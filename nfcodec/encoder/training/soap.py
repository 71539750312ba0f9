"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each matrix's gradient covariances.

Our networks' inputs are strongly correlated, which slows plain Adam down several times.
"""

import torch

MOMENTUM = 0.9
MEMORY = 0.99
STEPS_PER_BASIS = 25


def _eigenvectors(covariance: torch.Tensor) -> torch.Tensor:
    # On the CPU: CUDA's solver races when threads first use it together, and MPS has no float64.
    return torch.linalg.eigh(covariance.cpu().double().nan_to_num())[1].float().to(covariance.device)


class Soap:
    """The state for one matrix."""

    def __init__(self, matrix: torch.Tensor) -> None:
        self._covariances = [matrix.new_zeros(size, size) for size in matrix.shape]
        self._bases: list[torch.Tensor] = []
        self._momentum = torch.zeros_like(matrix)
        self._variance = torch.zeros_like(matrix)
        self._steps = 0

    def direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """What to subtract from the matrix, at a learning rate of 1."""
        self._covariances[0].addmm_(gradient, gradient.T, beta=MEMORY)
        self._covariances[1].addmm_(gradient.T, gradient, beta=MEMORY)
        if self._steps % STEPS_PER_BASIS == 0 or self._steps in (2, 5, 10):
            self._refresh_bases()
        self._steps += 1
        left, right = self._bases
        self._momentum.lerp_(gradient, 1 - MOMENTUM)
        self._variance.lerp_((left.T @ gradient @ right).square_(), 1 - MEMORY)
        # A floor relative to the largest direction keeps rounding noise from being blown up.
        spread = self._variance.sqrt()
        scaled = (left.T @ self._momentum @ right).div_(spread.add_(spread.max() * 1e-6 + 1e-20))
        return (left @ scaled @ right.T).mul_((1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps))

    def _refresh_bases(self) -> None:
        bases = [_eigenvectors(covariance) for covariance in self._covariances]
        if self._bases:
            left, right = ((new.T @ old).square() for new, old in zip(bases, self._bases, strict=True))
            self._variance = left @ self._variance @ right.T
        self._bases = bases
