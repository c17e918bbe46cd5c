"""The square around the patient that a diffusion model sees of a slice."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import bounding_box

_THIN = 0.04
"""Of a slice's side. A table's shell is thinner than this everywhere."""


@dataclass(frozen=True)
class BodyRule:
    """How the patient is told from the air around them."""

    level: int = 25
    """The brightness of tissue, of 255."""
    share: float = 0.1
    """Of the slices, on which a pixel must be tissue."""
    margin: float = 1.04


@dataclass(frozen=True)
class Crop:
    """As shares of the slice's height and width, so that it holds at any pixel size. It may overhang."""

    top: float
    left: float
    height: float
    width: float

    @classmethod
    def around(
        cls, images: Array, classes: Array | None = None, rule: BodyRule | None = None, *, table: bool = True
    ) -> "Crop":
        """The square that holds the body and every structure on all of a scan's slices, and perhaps a CT's `table`."""
        rule = rule or BodyRule()
        tissue = (images > rule.level).mean(axis=0) > rule.share
        if not table:
            tissue = _thick_pieces(tissue)
        if classes is not None:
            tissue |= classes.any(axis=0)
        rows, columns = tissue.shape
        box = bounding_box(tissue) or (slice(0, rows), slice(0, columns))
        side = rule.margin * max(span.stop - span.start for span in box)
        top, left = ((span.start + span.stop - side) / 2 for span in box)
        return cls(top / rows, left / columns, side / rows, side / columns)

    def jittered(self, random: "np.random.Generator") -> "Crop":
        """Zoomed and moved a little, at random, for training."""
        zoom = np.exp(random.uniform(-0.12, 0.1) + random.uniform(-0.08, 0.08, 2))
        size = zoom * (self.height, self.width)
        centre = (
            np.array((self.top + self.height / 2, self.left + self.width / 2)) + random.uniform(-0.05, 0.05, 2) * size
        )
        return Crop(*(centre - size / 2).tolist(), *size.tolist())

    def cut(self, image: Array, side: int, *, labels: bool = False) -> Array:
        """The cropped part of a uint8 slice, `side` pixels a side."""
        return _view(image, (self.left, self.top, self.left + self.width, self.top + self.height), (side, side), labels)

    def paste(self, picture: Array, shape: tuple[int, ...]) -> Array:
        """The inverse of `cut`: a slice of this shape, black outside the crop."""
        box = (
            -self.left / self.width,
            -self.top / self.height,
            (1 - self.left) / self.width,
            (1 - self.top) / self.height,
        )
        return _view(picture, box, (shape[1], shape[0]), False)


def _thick_pieces(tissue: Array) -> Array:
    """Each is kept whole, with its thin parts, such as a chest wall."""
    from scipy import ndimage  # Slow to import.

    cores = ndimage.minimum_filter(tissue, math.ceil(_THIN * max(tissue.shape)), mode="constant")
    return np.asarray(ndimage.binary_propagation(cores, mask=tissue))


def _view(image: Array, shares: tuple[float, float, float, float], size: tuple[int, int], labels: bool) -> Array:
    box = np.multiply(shares, image.shape[::-1] * 2)
    whole = np.concatenate([np.floor(box[:2]), np.ceil(box[2:])]).astype(int)
    cropped = Image.fromarray(image).crop(tuple(whole.tolist()))  # Pads with black, which resize cannot.
    method = Image.Resampling.NEAREST if labels else Image.Resampling.BICUBIC
    return np.array(cropped.resize(size, method, tuple((box - np.tile(whole[:2], 2)).tolist())))
