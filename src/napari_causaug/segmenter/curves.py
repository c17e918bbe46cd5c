"""The Bézier curves and B-spline fields that the baseline methods share."""

import torch
from torch import Tensor
from torch.nn import functional

_SAMPLES = 1000


def bezier(values: Tensor, inner: Tensor, inverted: Tensor) -> Tensor:
    """`values` (..., n) from 0 to 1, through the cubic curve from (0, 0) to (1, 1) with `inner` = (x1, x2, y1, y2)."""
    r = torch.linspace(0, 1, _SAMPLES, device=values.device)
    weights = torch.stack([3 * r * (1 - r) ** 2, 3 * r**2 * (1 - r)])
    x, y = inner[..., :2] @ weights + r**3, inner[..., 2:] @ weights + r**3
    y = torch.where(inverted, y.flip(-1), y)
    above = torch.searchsorted(x, values.contiguous()).clamp(1, _SAMPLES - 1)
    left, right = x.gather(-1, above - 1), x.gather(-1, above)
    share = ((values - left) / (right - left).clamp(min=1e-9)).clamp(0, 1)
    return y.gather(-1, above - 1).lerp(y.gather(-1, above), share)


def spline_field(points: Tensor, places: Tensor, side: int) -> Tensor:
    """The quadratic B-spline of (sample, 1, n, n) `points`, at `places` in lattice steps, resized to `side`."""
    distance = (places[:, None] - torch.arange(points.shape[-1], device=points.device)).abs()
    basis = torch.where(distance <= 0.5, 0.75 - distance**2, (1.5 - distance).clamp(min=0) ** 2 / 2)
    return functional.interpolate(basis @ points @ basis.T, (side, side), mode="bilinear", align_corners=True)
