"""Batch statistics over all ranks, so that several devices compute what one large device would."""

import torch
from torch import Tensor, distributed, nn


def rank_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


class _Total(torch.autograd.Function):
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


def channel_moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance of each channel over the whole batch."""
    moments = torch.stack([features.mean((0, 2, 3)), features.square().mean((0, 2, 3))])
    mean, square = total(moments) / rank_count()
    return mean, (square - mean.square()).clamp(min=0)


class BatchNorm(nn.BatchNorm2d):
    """torch's own SyncBatchNorm runs on GPUs only."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or rank_count() == 1:
            return super().forward(features)
        assert self.running_mean is not None
        assert self.running_var is not None
        mean, variance = channel_moments(features.float())
        count = features.numel() // len(mean) * rank_count()
        self.running_mean.lerp_(mean.detach(), 0.1)
        self.running_var.lerp_(variance.detach() * count / (count - 1), 0.1)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (features * scale[:, None, None] + (self.bias - mean * scale)[:, None, None]).to(features.dtype)
