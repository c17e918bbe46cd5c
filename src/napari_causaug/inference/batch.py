"""Many scans into a folder of masks, with a table of volumes."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from napari_causaug.data.layouts import true_masks_in
from napari_causaug.data.pairing import words
from napari_causaug.errors import CausaugError, NoModelFits, Progress, part_of
from napari_causaug.gate import Gate
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.finding import FoundImage
from napari_causaug.imaging.io import DICOM, format_of, read_scan, stem
from napari_causaug.imaging.labels import looks_like_labels
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.summary import Summary
from napari_causaug.imaging.terms import Modality
from napari_causaug.imaging.writing import write_mask_through
from napari_causaug.inference.choice import Models
from napari_causaug.inference.volumes import VOLUMES, CaseResult, VolumeTable
from napari_causaug.threads import overlapped


def _check_folder(scans: Sequence[Path], folder: Path) -> None:
    """Refuse a place that cannot be the folder for these scans' masks."""
    if folder.is_file():
        raise CausaugError(f"{folder} is a file; several masks need a folder.")
    if folder.is_dir() and any(scan.is_file() and folder.samefile(scan.parent) for scan in scans):
        raise CausaugError(f"{folder} holds the scans themselves; choose another folder for the masks.")


def _suffixes(scan: Path) -> tuple[str, ...]:
    """Those that its mask may get. Of a TIFF or a DICOM file, only reading it tells which."""
    known = format_of(scan) or DICOM
    if scan.is_dir() or known.name == "zip" or known.module not in ("picture", DICOM.module):
        return (".nii.gz",)
    return (".png",) if known.name in ("PNG", "JPEG") else (".nii.gz", ".png")


@dataclass(frozen=True)
class _Predicted:
    """A mask that is yet to be written."""

    item: FoundImage
    mask: Mask
    target: Path
    inputs: str

    def write(self, gate: Gate) -> CaseResult:
        write_mask_through(gate, self.mask, self.target, self.item.path.resolve())
        return CaseResult(
            self.item.name,
            **vars(Summary.of(self.mask)),
            notes=self.mask.notes,
            mask=self.target.name,
            values=[each.value for each in self.mask.structures],
            inputs=self.inputs,
            content=content_key(self.target),
        )


@dataclass(frozen=True)
class ScanBatch:
    """Scans to segment into `folder`, each under its name."""

    scans: Sequence[FoundImage]
    folder: Path
    model: Path | None = None
    modality: Modality | None = None
    series: int | None = None
    frame: int | None = None
    structures: tuple[str, ...] = ()

    def gate(self, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
        """Refuse, before the work, unless every mask and the table may be written."""
        files = [item.path for item in self.scans]
        _check_folder(files, self.folder)
        gate = Gate("prediction", [*files, self.model], overwrite=overwrite, cleared=cleared)
        gate.check_each((path, item.path.resolve()) for item in self.scans for path in self._places(item))
        volumes = self._volumes(gate)
        volumes.check()
        gate.cleared |= volumes.gate.cleared
        return gate

    def _volumes(self, gate: Gate) -> VolumeTable:
        return VolumeTable(self.folder, Gate("table", overwrite=gate.overwrite, cleared=gate.cleared))

    @cached_property
    def _true_masks(self) -> dict[tuple[str, ...], list[Path]]:
        return true_masks_in(self.folder)

    @cached_property
    def _names(self) -> set[str]:
        return {folded(item.name) for item in self.scans}

    def _places(self, item: FoundImage) -> list[Path]:
        """Where its mask may go. In a dataset that is the case's own mask, whatever its name, so it never has two."""
        usual = [self.folder / f"{item.name}{suffix}" for suffix in _suffixes(item.path)]
        existing = [
            path
            for path in self._true_masks.get(words(item.name), ())
            if path not in usual and (folded(stem(path)) == folded(item.name) or folded(stem(path)) not in self._names)
        ]
        return existing + usual

    def run(
        self, gate: Gate, progress: Progress, *, shard: slice = slice(None), reuse: bool = False
    ) -> Iterator[CaseResult]:
        """Segment this `shard` of the scans. A bad one is reported, and does not stop the others.

        With `reuse`, a mask stays that the same scan, model and options have made, and that nobody has changed.
        """
        models, volumes, own = Models(self.model, self.structures), self._volumes(gate), self.scans[shard]
        model_keys = [(each.path.stem, content_key(each.path)) for each in models.candidates]
        model_keys += [("structure", name) for name in self.structures]

        def predict(item: FoundImage, step: Progress) -> CaseResult | _Predicted:
            scan = self._read(item, part_of(step, 0, 0.4))
            if len(self.scans) > 1 and not scan.geometry.dicom_source and looks_like_labels(scan.voxels):
                return CaseResult(item.name, notes=[f"{item.path} is a mask, and left out."])
            target, inputs = self._target(item, scan), _inputs_key(scan, model_keys)
            if reuse and (earlier := volumes.reusable(target, inputs)):
                return earlier
            return _Predicted(item, models.predict(scan, part_of(step, 0.4, 1)).mask, target, inputs)

        try:
            for item, work in zip(own, overlapped(predict, own, progress), strict=True):
                try:
                    result = found.write(gate) if isinstance(found := work.result(), _Predicted) else found
                except CausaugError as error:
                    result = CaseResult(item.name, error=str(error))
                    if len(self.scans) == 1:
                        # That no model fits is a finding about the scan, which the table keeps.
                        if isinstance(error, NoModelFits):
                            volumes.add(result)
                        raise
                volumes.add(result)
                yield result
        except BaseException:
            with suppress(CausaugError):
                volumes.flush(always=True)
            raise
        volumes.flush()

    def run_all(self, gate: Gate, progress: Progress) -> Iterator[CaseResult]:
        """`run` on every scan. After the last, it raises if any got no mask."""
        results = []
        for result in self.run(gate, progress):
            results.append(result)
            yield result
        raise_failures(results, self.folder)

    def _read(self, item: FoundImage, progress: Progress) -> Scan:
        modality, series = self.modality or item.modality, self.series or item.series
        return read_scan(item.path, modality=modality, series=series, frame=self.frame, progress=progress)

    def _target(self, item: FoundImage, scan: Scan) -> Path:
        usual, places = _suffixes(item.path), self._places(item)
        if len(places) > len(usual):
            return places[0]
        return places[-1 if scan.geometry.is_flat and not scan.geometry.has_position else 0]


def _inputs_key(scan: Scan, model_keys: Sequence[tuple[str, str]]) -> str:
    """Of all that decides a mask. `model_keys` holds the name and content of each model that might be chosen."""
    from importlib.metadata import version  # Slow to import.

    grid, source = scan.geometry, scan.geometry.dicom_source
    voxels = hashlib.sha256(np.ascontiguousarray(scan.voxels).data).hexdigest()
    read = (voxels, str(scan.voxels.dtype), grid.shape, grid.affine.tolist(), grid.has_size, scan.modality, scan.notes)
    return digest(read, source and source.identity, *chain(*model_keys), version("napari-causaug"))


def raise_failures(results: Sequence[CaseResult], folder: Path) -> None:
    """End a batch in which some scans got no mask."""
    if errors := [each.error for each in results if each.error]:
        raise CausaugError(
            f"{len(errors)} of {len(results)} scans have no mask, as {folder / VOLUMES} lists; first: {errors[0]}"
        )
    if not any(each.mask for each in results):
        raise CausaugError(f"All {len(results)} files are masks; name their scans instead.")
