"""Writing all of a project's corrected masks at once."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import file_name, write_csv
from napari_causaug.gate import Gate
from napari_causaug.imaging.case_names import folded
from napari_causaug.imaging.coverage import recorded_slices
from napari_causaug.imaging.io import FORMATS
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.naming import relabel
from napari_causaug.imaging.writing import mask_files, write_mask_through, write_scan
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.project import Project

_log = logging.getLogger(__name__)

NNUNET = "nnunet"
EXPORT_FORMATS = (*(end[1:] for each in FORMATS for end in each.writes), "rtstruct.dcm", NNUNET)


def export(
    project: Project | str | Path,
    output: str | Path,
    *,
    format: str = "nii.gz",
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[Path]:
    """Write every mask that a person has drawn or approved into a folder, and return the files.

    A case that cannot be written is left out, with a warning that says why.

    Args:
        project: The project.
        output: A folder.
        format: A mask's suffix, such as "seg.nrrd" or "dcm"; or "nnunet", for a dataset with the scans.
        overwrite: Replace files that are not unchanged results of an earlier export. Never an input.
        progress: Called as the work goes on.
    """
    project, folder = project if isinstance(project, Project) else Project(project), Path(output)
    if (kind := format.lower().removeprefix(".")) not in EXPORT_FORMATS:
        raise CausaugError(f"There is no format {format!r}; choose from {', '.join(EXPORT_FORMATS)}.")
    cases = [case for case in project.cases if case.is_ground_truth]
    if not cases:
        raise CausaugError(f"{project.folder} has no drawn or approved mask yet.")
    names = [file_name(case.name) for case in cases]
    if len(set(map(folded, names))) < len(names) and kind != NNUNET:
        raise CausaugError("Two cases would get one file name; rename one of them.")
    inputs = [path for case in project.cases for path in (case.scan, case.mask)]
    gate = Gate("mask", inputs, overwrite=overwrite)
    writer = _NnUNet(project, cases, folder, gate) if kind == NNUNET else _Masks(project, cases, folder, gate, kind)
    written, failures = list[Path](), []
    for done, case in enumerate(cases):
        progress(done / len(cases), f"Writing case {done + 1} of {len(cases)}")
        try:
            written += writer.write(case)
        except CausaugError as error:
            failures.append(error)
            _log.warning(f"Left out {case.name}: {error}")
    if not written:
        raise failures[0]
    return written + writer.finish()


class _Masks:
    """A file for each case, under its name."""

    def __init__(self, project: Project, cases: list[ProjectCase], folder: Path, gate: Gate, suffix: str) -> None:
        self.gate = gate
        self.paths = {case.id: folder / f"{file_name(case.name)}.{suffix}" for case in cases}
        self.gate.check_each(
            (path, case.scan) for case in cases for path in mask_files(self.paths[case.id], project.structures)
        )

    def write(self, case: ProjectCase) -> list[Path]:
        return write_mask_through(self.gate, case.read_mask(case.read()), self.paths[case.id], case.scan)

    def finish(self) -> list[Path]:
        return []


class _NnUNet:
    """nnU-Net takes every voxel for annotated, wants labels from 1 without gaps, and names without spaces."""

    def __init__(self, project: Project, cases: list[ProjectCase], folder: Path, gate: Gate) -> None:
        self.project, self.folder, self.gate = project, folder, gate
        self.meanings = {each.value: replace(each, value=n) for n, each in enumerate(project.structures, 1)}
        if ignore := project.manifest.ignore:
            self.meanings[ignore] = replace(project.drawable[-1], value=len(self.meanings) + 1)
        self.written: list[ProjectCase] = []
        self.tables = folder / "dataset.json", folder / "cases.csv"
        own = [path for case in cases for path in self._paths(case)]
        if strays := sorted({*folder.glob("imagesT[rs]/[!.]*"), *folder.glob("labelsT[rs]/[!.]*")} - {*own}):
            raise CausaugError(f"{strays[0]} is no part of this export; choose a new folder.")
        self.gate.check(*own, *self.tables, source=project.folder)

    def _paths(self, case: ProjectCase) -> tuple[Path, Path]:
        part = "Ts" if case.split == "test" else "Tr"
        return (
            self.folder / f"images{part}/case_{case.id}_0000.nii.gz",
            self.folder / f"labels{part}/case_{case.id}.nii.gz",
        )

    def _check_whole(self, mask: Mask) -> None:
        annotated = {each.value for each in mask.annotated_only().structures}
        partly = {value for value, slices in recorded_slices(mask).items() if not slices.all()}
        if lacking := [each.name for each in self.project.structures if each.value not in annotated - partly]:
            raise CausaugError(f"nnU-Net needs the {lacking[0]} drawn whole and approved, or marked absent.")

    def write(self, case: ProjectCase) -> list[Path]:
        scan, (image, labels) = case.read(), self._paths(case)
        self._check_whole(mask := case.read_mask(scan))
        write_scan(scan, image, self.gate, self.project.folder)
        self.written.append(case)
        return [image, *write_mask_through(self.gate, relabel(mask, self.meanings), labels, self.project.folder)]

    def finish(self) -> list[Path]:
        modalities = {case.modality for case in self.written}
        description = {
            # nnU-Net takes CT for a scale that all scans share.
            "channel_names": {"0": modalities.pop() if len(modalities) == 1 else "mixed"},
            "labels": {"background": 0} | {each.name: each.value for each in self.meanings.values()},
            "numTraining": sum(case.split != "test" for case in self.written),
            "file_ending": ".nii.gz",
        }
        with self.gate.writing(self.tables[0], self.project.folder) as draft:
            draft.write_text(json.dumps(description, indent=2), encoding="utf-8")
        with self.gate.writing(self.tables[1], self.project.folder) as draft:
            rows = ((f"case_{case.id}", case.name, case.subject, case.split) for case in self.written)
            write_csv(draft, [("id", "case", "subject", "split"), *rows])
        return list(self.tables)
