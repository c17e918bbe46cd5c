"""A scan and its mask, made ready for the screen off the event loop."""

from dataclasses import dataclass, replace

import numpy as np

from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.project import Project
from napari_causaug.widgets.layers import LayerData, image_layer, labels_layer


@dataclass(frozen=True)
class Opened:
    scan: Scan
    mask: Mask
    image: LayerData
    labels: LayerData
    sizes: tuple[dict[str, float], str]
    centre: tuple[float, ...]
    project: Project | None = None
    case: str | None = None
    is_stored: bool = False
    """Whether this is the case's own mask, so that edits go into the project."""
    stamp: int | None = None
    """When that mask was last written, as of just before it was read."""

    @classmethod
    def of(
        cls,
        scan: Scan,
        mask: Mask | None = None,
        project: Project | None = None,
        case: str | None = None,
        *,
        is_stored: bool = False,
    ) -> "Opened":
        mask = mask or Mask(np.zeros(scan.geometry.shape, np.uint8), scan.geometry, ())
        labels, fields, _ = layer = labels_layer(mask)
        box = bounding_box(labels[::2, ::2, ::2] != 0)
        middle = [span.start + span.stop - 1 for span in box] if box else np.array(labels.shape) // 2
        centre = np.minimum(middle, np.array(labels.shape) - 1) * fields["scale"] + fields["translate"]
        return cls(
            scan,
            mask,
            image_layer(scan),
            layer,
            replace(mask, layers=()).sizes(),
            tuple(centre.tolist()),
            project,
            case,
            is_stored,
        )

    @classmethod
    def of_case(cls, project: Project, name: str, scan: Scan) -> "Opened":
        stamp = _stamp(project, name)
        return replace(cls.of(scan, project.read_mask(name, scan), project, name, is_stored=True), stamp=stamp)

    def current(self) -> "Opened":
        """Read again if a stroke has been saved since, which would otherwise be painted over."""
        if self.is_stored and self.project and self.case and _stamp(self.project, self.case) != self.stamp:
            return self.of_case(self.project, self.case, self.scan)
        return self


def _stamp(project: Project, name: str) -> int | None:
    path = project.case(name).mask
    return path.stat().st_mtime_ns if path and path.exists() else None
