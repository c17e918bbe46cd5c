"""Each structure's probabilities, kept only within its own box, so that a hundred cost little more than four."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.regions import bounding_boxes, enclosing
from napari_causaug.imaging.resize import Box, axis_weights, bounding_box, reach, resized_blocks


def moved(box: Box, origin: Box, way: int = 1) -> Box:
    """`box`, given within `origin`, on the grid that `origin` lies on. A `way` of -1 is the inverse."""
    return tuple(
        slice(own.start + way * at.start, own.stop + way * at.start) for own, at in zip(box, origin, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Region:
    """A volume that is 0 outside `box`."""

    box: Box
    values: Array

    def within(self, box: Box) -> Array:
        """A copy of its values in a `box` that holds its own."""
        values = np.zeros([span.stop - span.start for span in box], self.values.dtype)
        values[moved(self.box, box, -1)] = self.values
        return values

    def sureness(self) -> float:
        """From 0 to 1: the Dice that these probabilities expect of their own answer."""
        claimed = self.values[self.values > 127]
        return float(2 * claimed.sum(dtype=np.int64) / max(255 * len(claimed) + self.values.sum(dtype=np.int64), 1))

    def trimmed(self) -> "Region | None":
        """In the smallest box; None if it is 0 everywhere."""
        used = bounding_box(self.values > 0)
        return Region(moved(used, self.box), self.values[used].copy()) if used else None


@dataclass(frozen=True, eq=False)
class Ranking:
    """For each voxel, the likeliest class and the two highest probabilities, background included."""

    classes: Array
    best: Array
    second: Array


@dataclass(frozen=True, eq=False)
class Probabilities:
    """uint8 on (slice, row, column), where 255 is certain. The background has what the structures leave."""

    shape: tuple[int, ...]
    regions: dict[int, Region]
    """By class, from 1 up. One that is nowhere is left out."""

    @classmethod
    def of(cls, shape: Sequence[int], regions: Iterable[tuple[int, Region]]) -> "Probabilities":
        """With each region trimmed."""
        trimmed = {index: own for index, region in regions if (own := region.trimmed())}
        return cls(tuple(shape), dict(sorted(trimmed.items())))

    @classmethod
    def certain(cls, classes: Array) -> "Probabilities":
        """Those of a perfect prediction."""
        boxes = sorted(bounding_boxes(classes).items())
        return cls(classes.shape, {index: Region(box, (classes[box] == index) * np.uint8(255)) for index, box in boxes})

    @classmethod
    def mean(cls, parts: Sequence["Probabilities"]) -> "Probabilities":
        """Of several on one grid."""

        def averaged(index: int) -> Region:
            regions = [each.regions[index] for each in parts if index in each.regions]
            box = enclosing(each.box for each in regions)
            assert box
            total = sum(each.within(box).astype(np.uint16) for each in regions) + len(parts) // 2
            return Region(box, np.asarray(total // len(parts), np.uint8))

        if len(parts) == 1:
            return parts[0]
        return cls.of(parts[0].shape, ((index, averaged(index)) for index in {i for p in parts for i in p.regions}))

    def ranking(self) -> Ranking:
        """Of two that are level, the lower class is the likelier."""
        best = np.full(self.shape, 255, np.uint8)
        for region in self.regions.values():
            best[region.box] -= np.minimum(best[region.box], region.values)
        classes, second = np.zeros((2, *self.shape), np.uint8)
        for index, region in self.regions.items():
            box, values = region.box, region.values
            np.copyto(classes[box], index, where=values > best[box])
            np.maximum(second[box], np.minimum(best[box], values), out=second[box])
            np.maximum(best[box], values, out=best[box])
        return Ranking(classes, best, second)

    def sureness(self) -> float:
        """The mean of the structures' own, in which large ones count for more."""
        weights = [float(each.values.sum(dtype=np.int64)) ** 0.5 for each in self.regions.values()]
        return (
            float(np.average([each.sureness() for each in self.regions.values()], weights=weights))
            if any(weights)
            else 0
        )

    def findings(self) -> float:
        """For comparing answers to one scan: it grows with the structures' number, their sureness and their size."""
        return sum(
            each.sureness() ** 4 * float(each.values.sum(dtype=np.int64)) ** 0.25 for each in self.regions.values()
        )

    def with_odds(self, odds: Mapping[int, float]) -> "Probabilities":
        """With each class's odds multiplied by its entry."""
        levels, regions = np.arange(256), {}
        for index, own in self.regions.items():
            table = np.round(255 * odds[index] * levels / (odds[index] * levels + 255 - levels)).astype(np.uint8)
            regions[index] = Region(own.box, table[own.values])
        return Probabilities(self.shape, regions)

    def margins(self, ranking: Ranking, border: Sequence[int]) -> Iterator[tuple[int, Region]]:
        """By how much each class is ahead of its best rival, as int16, in its box and `border` voxels around it."""
        for index, region in self.regions.items():
            box = tuple(
                slice(max(span.start - more, 0), min(span.stop + more, length))
                for span, more, length in zip(region.box, border, self.shape, strict=True)
            )
            rival = np.where(ranking.classes[box] == index, ranking.second[box], ranking.best[box])
            yield index, Region(box, region.within(box).astype(np.int16) - rival)

    def mapped(self, matrices: Sequence[Array]) -> "Probabilities":
        """On another grid, by one target x source matrix for each axis."""

        def one(region: Region) -> Region:
            box = tuple(reach(matrix[:, span].T) for matrix, span in zip(matrices, region.box, strict=True))
            values = np.zeros([span.stop - span.start for span in box], np.uint8)
            local = [matrix[to, of] for matrix, to, of in zip(matrices, box, region.box, strict=True)]
            for part, block in resized_blocks(region.values, local) if values.size else ():
                values[part] = block + 0.5
            return Region(box, values)

        return self.of([len(each) for each in matrices], ((i, one(each)) for i, each in self.regions.items()))

    def resized(self, shape: Sequence[int]) -> "Probabilities":
        """On a grid of another shape over the same extent."""
        return self if tuple(shape) == self.shape else self.mapped(list(map(axis_weights, self.shape, shape)))

    def arranged(self, flipped: Sequence[int], order: Sequence[int]) -> "Probabilities":
        """With the `flipped` axes reversed, and then transposed to `order`."""

        def one(region: Region) -> Region:
            box = [
                slice(length - span.stop, length - span.start) if axis in flipped else span
                for axis, (span, length) in enumerate(zip(region.box, self.shape, strict=True))
            ]
            return Region(
                tuple(box[axis] for axis in order), np.flip(region.values, tuple(flipped)).transpose(order).copy()
            )

        return Probabilities(tuple(self.shape[axis] for axis in order), {i: one(r) for i, r in self.regions.items()})
