"""Muon (Jordan et al. 2024): momentum whose matrix updates are orthogonalised.

It needs far fewer steps than AdamW. torch's own takes no convolution kernels.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_MOMENTUM = 0.9
_MIN_SIDE = 16


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz on the small Gram matrix, so that the wide one is multiplied only twice."""
    a, b, c = _NEWTON_SCHULZ
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = x @ x.mT
    product: Tensor | None = None
    for left in reversed(range(_ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        gram = factor @ gram @ factor if left else gram
    assert product is not None
    return product.bmm(x)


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
        """Matrices of one shape are orthogonalised together, in one batched product."""
        group = self.param_groups[1]
        alike: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                state = self.state[weight]
                if not state:
                    state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                alike[weight.shape].append((weight.movedim(1, -1), ahead.movedim(1, -1).flatten(1)))
                weight.grad = None  # So that AdamW passes it over.
        for pairs in alike.values():
            updates = _orthogonalised(torch.stack([ahead for _, ahead in pairs]))
            size = 0.2 * group["lr"] * max(updates.shape[1:]) ** 0.5
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=size)
        super().step()
