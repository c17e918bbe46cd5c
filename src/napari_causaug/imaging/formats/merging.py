"""Structures that were stored apart, and may overlap, merged into one label map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.formats.mask_info import MaskInfo, joined
from napari_causaug.imaging.geometry import Array, Geometry
from napari_causaug.imaging.labels import MAX_STRUCTURES
from napari_causaug.imaging.mask import Mask, label_type
from napari_causaug.imaging.resize import Box, bounding_box

_OVERLAPS_NAMED = 6


class StructureMerger:
    """Where two overlap, the smaller wins, so that a lesion stays inside its organ and an organ inside the body."""

    def __init__(self, path: Path, geometry: Geometry) -> None:
        self.path, self.geometry = path, geometry
        self._listed: list[MaskInfo] = []
        self._regions: list[list[tuple[Box, Array]]] = []

    def declare(self, part: MaskInfo) -> int:
        """Add the one structure of `part`, which stays apart from all others whatever its name. Returns its number."""
        if len(self._listed) == MAX_STRUCTURES:
            raise CausaugError(f"{self.path} holds over {MAX_STRUCTURES} structures; export fewer.")
        self._listed.append(part)
        self._regions.append([])
        return len(self._listed) - 1

    def draw(self, number: int, region: Array, corner: Sequence[int] = (0, 0, 0)) -> None:
        """Add all or part of a structure, whose first voxel lies at `corner`."""
        if box := bounding_box(region):
            placed = tuple(
                slice(span.start + start, span.stop + start) for span, start in zip(box, corner, strict=True)
            )
            self._regions[number].append((placed, region[box].copy()))

    def merged(self) -> Mask:
        """The mask of all structures, with layers and a note if some overlap."""
        info = joined(self._listed)
        structures = info.structures
        names, overlaps = {each.value: each.name for each in structures}, dict[str, None]()
        labels, layers = np.zeros(self.geometry.shape, label_type(structures)), list[Array]()
        by_size = sorted(
            zip(structures, self._regions, strict=True),
            key=lambda pair: -sum(np.count_nonzero(part) for _, part in pair[1]),
        )
        for each, parts in by_size:
            for box, region in parts:
                under = labels[box][region]
                covered = set(np.unique(under[under != 0]).tolist()) - {each.value}
                overlaps |= {f"{each.name} over {names[value]}": None for value in sorted(covered)}
                labels[box][region] = each.value
        mask = Mask(labels, self.geometry, structures, provenance=info.provenance)
        if not overlaps:
            return mask
        for each, parts in by_size:
            free = (layer for layer in layers if not any(layer[box][region].any() for box, region in parts))
            if (layer := next(free, None)) is None:
                layers.append(layer := np.zeros(labels.shape, labels.dtype))
            for box, region in parts:
                layer[box][region] = each.value
        listed = ", ".join(list(overlaps)[:_OVERLAPS_NAMED]) + ", ..." * (len(overlaps) > _OVERLAPS_NAMED)
        note = f"Structures of {self.path.name} overlap, and a label map keeps the smaller one: {listed}."
        return replace(mask, notes=(note,), layers=tuple(layers))
