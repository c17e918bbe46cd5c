"""The (image, mask, prompt) pairs of a dataset, framed for a generator."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_causaug.data.case import Dataset
from napari_causaug.data.planning import FIELD, make_plan
from napari_causaug.data.prepared import prepare_dataset, read_anatomy
from napari_causaug.data.slices import Slices
from napari_causaug.diffusion.generators import Prompted
from napari_causaug.errors import Progress
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.settings import TrainSettings


@dataclass(frozen=True)
class Place:
    """One slice, and the square of it that the model sees."""

    case: Slices
    index: int
    frame: Crop


class Pairs:
    """Every training slice that shows a structure."""

    def __init__(
        self,
        dataset: Dataset,
        base: Prompted,
        plane: Plane,
        anatomy: str,
        cache: Path,
        progress: Progress,
        *,
        as_planned: bool = False,
    ) -> None:
        """`as_planned` slices the scans as a segmenter's plan would, and not alike for every anatomy."""
        self.base, self.anatomy = base, anatomy
        found = read_anatomy(dataset, cache, progress)
        own = (
            make_plan(found, TrainSettings.of(plane=plane), large=False).slicing
            if as_planned
            else found.slicing(plane, FIELD)
        )
        slicing = replace(own, detail=math.ceil(base.resolution / FIELD))
        self.prepared = prepare_dataset(dataset, found, slicing, cache, progress)
        self.places: list[Place] = []
        for case in self.prepared.training:
            sample = case.read()
            rule = self.prepared.slicing.rules.body
            frame = Crop.around(sample.images, sample.annotated > 0, rule, table=base.frames_table)
            self.places += [Place(case, int(index), frame) for index in np.flatnonzero(case.present.any(axis=1))]

    def place(self, number: int) -> Place:
        """Numbers past the last slice come round again, in slightly different frames."""
        place = self.places[number % len(self.places)]
        if number < len(self.places):
            return place
        return Place(place.case, place.index, place.frame.jittered(np.random.default_rng(number)))

    def image(self, place: Place) -> Array:
        """uint8 (row, column), at the base's resolution."""
        return place.frame.cut(place.case.read(place.index, 1).images[0], self.base.resolution)

    def classes(self, place: Place) -> Array:
        """The classes of `image`."""
        classes = place.case.read(place.index, 1).annotated[0]
        return place.frame.cut(classes, self.base.resolution, labels=True)

    def prompt(self, place: Place, modality: str = "") -> str:
        """It names the structures on the slice, and `modality` if there is one."""
        names = [
            each.name
            for each, shows in zip(self.prepared.structures, place.case.present[place.index], strict=True)
            if shows
        ]
        plane = self.prepared.slicing.plane
        return self.base.prompt_for("" if plane == "acquired" else plane, self.anatomy, names, modality)
