"""What a tool changes of one structure."""

from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import Box


@dataclass(frozen=True, eq=False)
class Edit:
    """The voxels that the structure `value` gains within `box`, and those that it loses."""

    value: int
    box: Box
    gained: Array
    lost: Array

    @property
    def size(self) -> int:
        """The number of voxels that change."""
        return int(np.count_nonzero(self.gained) + np.count_nonzero(self.lost))

    def takes(self, point: Array) -> bool:
        """Whether the structure loses this voxel."""
        at = point - [span.start for span in self.box]
        return bool(((at >= 0) & (at < self.lost.shape)).all() and self.lost[*at])

    def apply(self, labels: Array) -> None:
        """In place."""
        np.copyto(labels[self.box], self.value, where=self.gained)
        np.copyto(labels[self.box], 0, where=self.lost)
