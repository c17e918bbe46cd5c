"""Copying scans and masks into a project's folder, during one change of its manifest."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from napari_causaug.errors import Progress
from napari_causaug.files import atomic, file_name
from napari_causaug.imaging.formats.stored import Stored
from napari_causaug.imaging.io import read_mask, stem
from napari_causaug.imaging.mask import Mask, Structure, free_value
from napari_causaug.imaging.naming import counterpart, renumber
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_own
from napari_causaug.project.case import Dataset, State
from napari_causaug.project.manifest import CaseEntry, Manifest

_PICTURES = (".png", ".jpg", ".jpeg")
_COPIED_AS_THEY_ARE = (".nii.gz", ".nii", ".nrrd", ".mha", ".tif", ".tiff", *_PICTURES)
_IGNORE = "ignore"


def with_ignore(structures: Sequence[Structure], ignore: int | None) -> tuple[Structure, ...]:
    return (*structures, *([Structure(ignore, _IGNORE, "#808080")] if ignore else []))


class Store:
    """Files are written at once; `changes` then gives what the manifest must say of them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self._before = folder, manifest
        self.structures, self.cases, self.ignore = list(manifest.structures), list(manifest.cases), manifest.ignore

    @property
    def changes(self) -> dict[str, Any]:
        fields = {"structures": tuple(self.structures), "cases": tuple(self.cases), "ignore": self.ignore}
        return {name: value for name, value in fields.items() if value != getattr(self._before, name)}

    def join(self, new: Sequence[Structure]) -> None:
        """Add the structures that the project lacks."""
        known = with_ignore(self.structures, self.ignore)
        for each in new:
            if not counterpart(each, known, alone=len(new) == 1):
                taken = {self.ignore, *(other.value for other in self.structures)}
                value = free_value(self.structures, self.ignore) if each.value in taken else each.value
                self.structures.append(replace(each, value=value))

    def add_dataset(self, dataset: Dataset, progress: Progress, *, keep_structures: bool) -> None:
        self.ignore = self.ignore or dataset.ignore
        self.join(() if keep_structures else dataset.structures)
        splits = {each.subject or each.name: each.split for each in self.cases}
        try:
            for done, case in enumerate(dataset.cases):
                progress(done / len(dataset.cases), f"Copying scan {done + 1} of {len(dataset.cases)}")
                scan = case.read()
                name = self.add_scan(case.name, scan)
                subject = {} if case.subject == name else {"subject": case.subject}
                self.cases[-1] = self.cases[-1].changed(**subject, split=splits.get(case.subject, case.split))
                if case.mask:
                    mask = read_mask(case.mask, scan)
                    named = [
                        replace(each, name=_IGNORE) if each.value == dataset.ignore else each
                        for each in mask.structures
                    ]
                    self.join(() if keep_structures else named)
                    self.put_mask(name, replace(mask, structures=tuple(named)), case.state)
        except BaseException:
            for each in self.cases[len(self._before.cases) :]:
                for path in filter(None, (each.scan, each.mask)):
                    (self.folder / path).unlink()
            raise

    def add_scan(self, wanted: str, scan: Scan) -> str:
        """Returns the new case's name, which no other has."""
        taken = {word.casefold() for each in self.cases for word in (each.name, stem(Path(each.scan)))}
        names = (file_name(wanted) + f" {number}" * (number > 1) for number in count(1))
        name = next(each for each in names if each.casefold() not in taken)
        entry = CaseEntry.of(
            name=name, scan=self._copy(name, scan), modality=scan.modality, split="train", state="unlabelled"
        )
        if source := scan.geometry.dicom_source:
            entry = entry.changed(origin=str(source.path), series=source.series)
        self.cases.append(entry)
        return name

    def _copy(self, name: str, scan: Scan) -> str:
        source = scan.path
        for suffix in _COPIED_AS_THEY_ARE:
            if source and source.is_file() and source.name.lower().endswith(suffix) and not scan.picked:
                with atomic(self.folder / f"scans/{name}{suffix}") as draft:
                    shutil.copyfile(source, draft)
                return f"scans/{name}{suffix}"
        suffix = ".nii.gz"
        if scan.geometry.is_flat and not scan.geometry.has_size:  # NIfTI would give it a size.
            stretched = np.interp(scan.voxels, (scan.voxels.min(), scan.voxels.max()), (0, 65535))
            suffix, scan = ".png", replace(scan, voxels=stretched.astype(np.uint16))
        write_own(self.folder / f"scans/{name}{suffix}", Stored(scan.voxels, scan.geometry))
        return f"scans/{name}{suffix}"

    def put_mask(self, name: str, mask: Mask, state: State | None) -> None:
        """Without a `state`, the case keeps its own, and a first stroke makes it partly drawn."""
        number, entry = next((number, each) for number, each in enumerate(self.cases) if each.name == name)
        suffix = ".png" if entry.scan.endswith(_PICTURES) else ".nii.gz"
        path, listed = (
            entry.mask or f"masks/{stem(Path(entry.scan))}{suffix}",
            with_ignore(self.structures, self.ignore),
        )
        mask = mask if set(mask.structures) <= set(listed) else renumber(mask, listed)
        # Without names, so that renaming a structure in project.toml needs no change to the masks.
        write_own(self.folder / path, Stored(mask.labels, mask.geometry))
        state = state or ("partly drawn" if entry.state == "unlabelled" else entry.state)
        # An erased prediction stays one, since Undo brings it back.
        counts = mask.labels.any() or state == "predicted" or (mask.geometry.is_flat and state == "approved")
        self.cases[number] = entry.changed(mask=path, state=state if counts else "unlabelled")
