"""What training would make of a dataset, without training."""

from napari_causaug.data.planning import make_plan
from napari_causaug.data.prepared import prepare_dataset, read_anatomy
from napari_causaug.errors import silent
from napari_causaug.plan.settings import TrainSettings


def prepared(dataset, cache, plane="acquired"):
    anatomy = read_anatomy(dataset, cache, silent)
    plan = make_plan(anatomy, TrainSettings(plane=plane), large=False)
    return prepare_dataset(dataset, anatomy, plan.slicing, cache, silent)
