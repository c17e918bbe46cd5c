"""The stage `learn`: a generator for a user's own scans, with and without masks."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from napari_causaug.data.case import Case, Dataset
from napari_causaug.data.planning import FIELD
from napari_causaug.data.prepared import read_anatomy
from napari_causaug.data.unlabelled import LeftOut, distinct_scans
from napari_causaug.diffusion.cards import CARD, GeneratorCard, words_of
from napari_causaug.diffusion.learn import learn_generator
from napari_causaug.diffusion.looks import Look, framed_slices
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.scan import Scan
from napari_causaug.plan.settings import LearnSettings
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)

SOURCE_LOOK = "source"
_MAX_SCANS = 200
_MAX_SLICES, _SLICES_PER_SCAN = 2000, 40
"""Of the source, and as many of the scans without masks."""


def _word_for(scan: Scan) -> str:
    """Most files do not say their modality, and CT is known by its values."""
    return scan.modality if scan.modality != "other" else "X-ray" if scan.geometry.is_flat else "MRI"


def learn(
    dataset: Dataset,
    unlabelled: Sequence[Case],
    parent: Path | None,
    settings: LearnSettings,
    output: Path,
    cache: Path,
    run: Run,
) -> None:
    """Learn the looks of the training scans and of the `unlabelled` ones, from the generator `parent` if any."""
    start = GeneratorCard.read(parent / CARD) if parent else GeneratorCard(looks=(), resolution=FIELD)
    plane = read_anatomy(dataset, cache, run.progress).slicing(settings.plane, FIELD).plane
    named = next((each for each in start.looks if words_of(each) == words_of(settings.look)), settings.look)
    left_out, seen = LeftOut(), set[str]()

    def framed(cases: Sequence[Case], word: str = "") -> dict[str, list[tuple[Array, Array]]]:
        found, most = defaultdict(list), min(_SLICES_PER_SCAN, _MAX_SLICES // min(len(cases), _MAX_SCANS))
        for case, scan in islice(distinct_scans(cases, settings.seed, left_out, run.progress), _MAX_SCANS):
            if scan.id in seen:
                left_out.add(case, "is a copy of a scan with a mask")
                continue
            seen.add(scan.id)
            mask = case.read_mask(scan) if case.mask else None
            found[word or _word_for(scan)].append(framed_slices(scan, mask, plane, start.resolution, most))
        return found

    source, target = framed([case for case in dataset.cases if case.trains]), framed(unlabelled, named)
    for note in left_out.notes:
        _log.info(note)
    if not (source and target):
        raise CausaugError(f"None of the scans {'without' if source else 'with'} masks can be learned from.")
    # Two sequences or two hospitals are two looks, though of one modality.
    if source.keys() & target.keys():
        source = {SOURCE_LOOK: [each for own in source.values() for each in own]}
    sets = [Look.of(word, "", own) for word, own in (source | target).items()]
    data = ", ".join(f"{each.scans} scans as {each.word}" for each in sets)
    _log.info(f"Learning these looks: {data}.")
    card = start.model_copy(update={"plane": plane, "data": data, "limits": ""})
    learn_generator(sets, card, parent, settings, output, run)
