"""Muon (Jordan et al. 2024): momentum whose matrix updates are orthogonalised.

It needs far fewer steps than AdamW. torch's own takes no convolution kernels.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from napari_causaug.training.devices import precision

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.9
_MIN_SIDE = 16


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = (x / (x.norm() + 1e-12)).to(torch.bfloat16 if precision(x.device.type) == "bf16" else x.dtype)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon(torch.optim.AdamW):
    """Muon for weight matrices and kernels, scaled to AdamW's step size; AdamW for all else."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, decay: float) -> None:
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for each in parameters:
            (matrices if each.ndim > 1 and min(len(each), each[0].numel()) >= _MIN_SIDE else others).append(each)
        groups: list[dict[str, Any]] = [{"params": others, "weight_decay": 0.0}, {"params": matrices}]
        super().__init__(groups, rate, betas=(0.9, 0.99), weight_decay=decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
            ahead = weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM).movedim(1, -1)
            matrix = _orthogonalised(ahead.flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.movedim(1, -1).add_(matrix.reshape(ahead.shape), alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)
            weight.grad = None  # So that AdamW passes it over.
        super().step()
