"""The scans without masks that a user means."""

from collections.abc import Sequence
from pathlib import Path

from napari_causaug.data.case import Case, Dataset
from napari_causaug.project.cohort import find_scans


def unlabelled_cases(paths: Sequence[Path], dataset: Dataset | None = None) -> tuple[list[Case], list[str]]:
    """Those of `dataset` that nobody has drawn on, and the scans at `paths`, with notes on what is passed over there.

    They have no mask, even where one lies beside them.
    """
    own = [case for case in dataset.cases if not case.is_ground_truth] if dataset else []
    found = find_scans(paths) if paths else None
    listed = [
        *((case.name, case.scan, case.modality, case.series) for case in own),
        *((item.name, item.path, item.modality, item.series) for item in (found.items if found else ())),
    ]
    cases = [
        Case(name, path, None, name, modality, series, state="unlabelled") for name, path, modality, series in listed
    ]
    return cases, found.notes if found else []
