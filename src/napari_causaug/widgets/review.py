"""Looking into a prediction: where the model is unsure, and how it differs from a reference mask."""

from dataclasses import dataclass

import numpy as np

from napari_causaug.imaging.geometry import PLANE_AXES, Array
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.measures import Agreement, compare, pair_up
from napari_causaug.inference.segment import Prediction
from napari_causaug.widgets.bench import Bench
from napari_causaug.widgets.layers import placing
from napari_causaug.widgets.radiology import show_plane

_DOUBTFUL = 128
_DIFFERENCES = {
    1: ("only predicted", "#ff4040"),
    2: ("only in the reference", "#30a0ff"),
    3: ("another structure", "#ffe030"),
}


@dataclass(frozen=True)
class Doubt:
    """On the model's own grid, which is far smaller than the scan's."""

    prediction: Prediction
    values: Array
    worst_slice: int

    @classmethod
    def of(cls, prediction: Prediction) -> "Doubt":
        values = prediction.doubt()
        return cls(prediction, values, int((values > _DOUBTFUL).sum(axis=(1, 2)).argmax()))

    def show(self, bench: Bench) -> None:
        grid = self.prediction.grid
        order, own = np.argsort(PLANE_AXES[grid.plane]), placing(grid.geometry)
        scale = grid.spacing[order]
        place = own | {"scale": scale, "translate": own["translate"] + (scale - own["scale"]) / 2}
        bench.show_extra(
            "doubt",
            "image",
            self.values.transpose(order),
            name="uncertainty",
            rgb=False,
            colormap="inferno",
            blending="additive",
            contrast_limits=(30, 255),
            interpolation2d="linear",
            **place,
        )

    def jump(self, bench: Bench) -> None:
        self.show(bench)
        show_plane(bench.viewer, self.prediction.grid.plane)
        axis, layer = PLANE_AXES[self.prediction.grid.plane][0], bench.extra("doubt")
        bench.viewer.dims.set_point(axis, layer.translate[axis] + self.worst_slice * layer.scale[axis])


@dataclass(frozen=True)
class Difference:
    scores: list[Agreement]
    labels: Array
    """Upright, in the values of `_DIFFERENCES`."""

    @classmethod
    def between(cls, mask: Mask, reference: Mask) -> "Difference":
        kinds = np.zeros(mask.labels.shape, np.uint8)
        for each, (_, values) in pair_up(mask, reference).items():
            claimed, true = mask.region(*values), reference.region(each.value)
            kinds[claimed & ~true] |= 1
            kinds[true & ~claimed] |= 2
        return cls(compare(mask, reference), mask.geometry.upright(kinds))

    def show(self, bench: Bench) -> None:
        from napari.utils.colormaps import DirectLabelColormap

        assert bench.scan
        colours = DirectLabelColormap(
            color_dict={None: "transparent"} | {value: colour for value, (_, colour) in _DIFFERENCES.items()}
        )
        names = {"index": list(_DIFFERENCES), "name": [name for name, _ in _DIFFERENCES.values()]}
        bench.show_extra(
            "difference",
            "labels",
            self.labels,
            name="difference",
            colormap=colours,
            features=names,
            opacity=0.9,
            **placing(bench.scan.geometry),
        )
        bench.extra("difference").editable = False
