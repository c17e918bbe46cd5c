"""The stage that tunes the ready click model on a user's own masks."""

from pathlib import Path

from napari_causaug.data.case import Dataset
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.naming import relabel
from napari_causaug.inference.click_model import READY_CLICKS, ClickModel
from napari_causaug.plan.settings import ClickSettings
from napari_causaug.segmenter.clicks.train import train_clicks
from napari_causaug.segmenter.clicks.volumes import MAX_VOXELS, Volume
from napari_causaug.training.run import Run

_MAX_CASES = 100
"""More would leave little of the budget for learning."""
_ALL_VOXELS = 4e8


def tune_clicks(dataset: Dataset, settings: ClickSettings, output: Path, run: Run, start: Path = READY_CLICKS) -> None:
    """Learn from the approved masks of the training cases, spread evenly if there are very many."""
    cases = [case for case in dataset.cases if case.trains and case.state == "approved"]
    cases, volumes = cases[:: -(-len(cases) // _MAX_CASES)], []
    for done, case in enumerate(cases):
        run.progress(0, f"Preparing scan {done + 1} of {len(cases)}")
        scan = case.read()
        mask = case.read_mask(scan)
        mask = relabel(mask, {each.value: each for each in mask.structures if each.value != dataset.ignore})
        if volume := Volume.of(scan, mask, min(MAX_VOXELS, _ALL_VOXELS / len(cases))):
            volumes.append(volume)
    if not volumes:
        raise CausaugError("No approved mask has a structure that is drawn on all its slices; complete at least one.")
    parent = ClickModel.load(start)
    card = parent.card.model_copy(update={"data": f"{len(volumes)} scans, after {parent.card.data}"})
    train_clicks([(volumes, 1)], card, parent, settings, output, run)
