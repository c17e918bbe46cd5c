"""Batch statistics over all ranks, so that several devices compute what one large device would."""

import torch
from torch import Tensor, distributed, nn


def rank_count() -> int:
    """The size of the process group, or 1 without one."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


class _Total(torch.autograd.Function):
    """torch has deprecated its own `all_reduce` with gradients, in favour of a private one."""

    @staticmethod
    def forward(context: object, values: Tensor) -> Tensor:
        values = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(values)
        return values

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return _Total.forward(context, gradients[0])


def total(values: Tensor) -> Tensor:
    """The sum over ranks, with gradients."""
    return _Total.apply(values) if rank_count() > 1 else values  # type: ignore[no-untyped-call]


def gathered(values: Tensor) -> Tensor:
    """The rows of every rank, in rank order, with gradients."""
    if rank_count() == 1:
        return values
    own = distributed.get_rank()
    return total(torch.cat([values if rank == own else torch.zeros_like(values) for rank in range(rank_count())]))


class BatchNorm(nn.BatchNorm2d):
    """torch's own SyncBatchNorm runs on GPUs only."""

    def forward(self, features: Tensor) -> Tensor:
        """In training, each channel's mean and variance are those of all ranks' samples."""
        if not self.training or rank_count() == 1:
            return super().forward(features)
        assert self.running_mean is not None
        assert self.running_var is not None
        exact = features.float()
        mean, square = total(torch.stack([exact.mean((0, 2, 3)), exact.square().mean((0, 2, 3))])) / rank_count()
        variance = (square - mean.square()).clamp(min=0)
        count = features.numel() // len(mean) * rank_count()
        self.running_mean.lerp_(mean.detach(), 0.1)
        self.running_var.lerp_(variance.detach() * count / (count - 1), 0.1)
        scale: Tensor = self.weight * (variance + self.eps).rsqrt()
        shift: Tensor = self.bias - mean * scale
        return (features * scale[:, None, None] + shift[:, None, None]).to(features.dtype)
