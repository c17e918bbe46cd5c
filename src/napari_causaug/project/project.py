"""A project: a folder that holds its own scans, masks, style set, models and jobs."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import atomic, file_name, is_hidden
from napari_causaug.imaging.io import read_mask, read_scan, stem, write_mask, write_scan
from napari_causaug.imaging.mask import Mask, Structure, free_value, label_type
from napari_causaug.imaging.naming import counterpart, renumber
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.dataset import Case, Dataset, Split, State, read_dataset
from napari_causaug.project.manifest import FILE_NAME, CaseEntry, Manifest, read_manifest, write_manifest
from napari_causaug.project.presets import PRESETS
from napari_causaug.project.settings import Settings
from napari_causaug.project.style_set import StyleSet

_COPIED_AS_THEY_ARE = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".jpeg", ".tif", ".tiff")
S = TypeVar("S", bound=Settings)


class Project:
    """Every property reads the folder afresh, and every change holds a lock, so several programs can share one."""

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder).absolute()
        self.folder = folder.parent if folder.name == FILE_NAME else folder
        if not self.is_at(self.folder):
            raise CausaugError(f"{folder} is not a project; make one with `causaug new`.")
        self.cache, self.jobs, self.models = (self.folder / name for name in ("cache", "jobs", "models"))
        self.adapted, self.controlnet = (self.folder / "diffusion" / name for name in ("adapted", "controlnet"))
        self.styles = StyleSet(self.folder / "styles")

    @staticmethod
    def is_at(path: Path) -> bool:
        return (path if path.name == FILE_NAME else path / FILE_NAME).is_file()

    @classmethod
    def create(
        cls,
        folder: str | Path,
        dataset: str | Path | None = None,
        *,
        preset: str | None = None,
        seed: int | None = None,
        progress: Progress = silent,
        **fields: Any,
    ) -> "Project":
        """A new project, empty or with a dataset's cases. `fields` are those of project.toml, such as `plane`."""
        folder = Path(folder).absolute()
        if folder.exists() and (folder.is_file() or not all(map(is_hidden, folder.iterdir()))):
            raise CausaugError(f"{folder} holds other files; choose a new or empty folder for the project.")
        if preset:
            if preset not in PRESETS:
                raise CausaugError(f"There is no preset {preset!r}; choose from {', '.join(PRESETS)}.")
            task = PRESETS[preset]
            structures = [Structure.named(value, name) for value, name in enumerate(task.structures, 1)]
            fields = {
                "anatomy": task.anatomy,
                "plane": task.plane,
                "structures": structures,
                "train": {"style": task.styles},
                "generate": {"modality": task.modalities},
            } | fields
        manifest = Manifest.of(
            **{"anatomy": "", "plane": "acquired", "train": {"method": "causal", "style": ["tissue"]}} | fields
        )
        source = None if dataset is None else read_dataset(Path(dataset), unlabelled=True, seed=seed)
        # A folder that exists may be open in a shell or a file dialog, so it is filled and not replaced.
        staged = folder / ".new" if folder.exists() else folder
        with atomic(staged) as draft:
            write_manifest(draft / FILE_NAME, manifest)
            if source:
                cls(draft).add_dataset(source, progress, keep_structures=bool(preset))
        if staged != folder:
            for path in sorted(staged.iterdir(), key=lambda path: path.name == FILE_NAME):
                path.replace(folder / path.name)
            staged.rmdir()
        return cls(folder)

    @property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder / FILE_NAME)

    @property
    def structures(self) -> tuple[Structure, ...]:
        return self.manifest.structures

    @property
    def drawable(self) -> tuple[Structure, ...]:
        """The structures, and the label for voxels that nobody annotated if the project has one."""
        return _with_ignore(self.manifest)

    @property
    def dataset(self) -> Dataset:
        manifest = self.manifest
        cases = tuple(
            Case(
                each.name,
                self.folder / each.scan,
                self.folder / each.mask if each.mask else None,
                each.subject or each.name,
                each.modality,
                None,
                each.split,
                each.state,
            )
            for each in manifest.cases
        )
        return Dataset(cases, manifest.structures, manifest.ignore)

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.dataset.cases

    def case(self, name: str) -> Case:
        for case in self.cases:
            if case.name == name:
                return case
        raise CausaugError(f"{self.folder} has no case {name!r}.")

    def settings(self, stage: str, kind: type[S]) -> S:
        """A stage's settings, with the project's plane and anatomy where it sets none."""
        manifest = self.manifest
        own = getattr(manifest, stage).model_dump(exclude_unset=True)
        return kind.of(
            **{key: getattr(manifest, key) for key in ("plane", "anatomy") if key in kind.model_fields} | own
        )

    def edit(self, change: Callable[[Manifest], dict[str, Any]]) -> None:
        """Replace the fields that `change` returns. Nobody else writes between its reading and the writing."""
        from filelock import FileLock  # Slow to import.

        with FileLock(self.folder / ".lock"):
            manifest = self.manifest
            if fields := change(manifest):
                write_manifest(self.folder / FILE_NAME, manifest.changed(**fields))

    def update_case(self, name: str, **fields: Any) -> None:
        self.case(name)
        self.edit(
            lambda manifest: {
                "cases": [each.changed(**fields) if each.name == name else each for each in manifest.cases]
            }
        )

    def set_split(self, name: str, split: Split) -> None:
        """Move a case, and with it all others of its subject."""
        subject = self.case(name).subject
        self.edit(
            lambda manifest: {
                "cases": [
                    each.changed(split=split) if (each.subject or each.name) == subject else each
                    for each in manifest.cases
                ]
            }
        )

    def add_scan(
        self, scan: Scan | str | Path, mask: Mask | str | Path | None = None, *, state: State = "approved"
    ) -> Case:
        """Copy a scan into the project as a new case, with its mask if one is given."""
        scan = scan if isinstance(scan, Scan) else read_scan(scan)
        drawn = mask if mask is None or isinstance(mask, Mask) else read_mask(mask, scan)
        names = []

        def change(manifest: Manifest) -> dict[str, Any]:
            manifest = manifest.changed(structures=_joined(manifest, drawn.structures if drawn else ()))
            entry = self._store(manifest, stem(scan.path) if scan.path else "scan", scan, drawn, state)
            names.append(entry.name)
            return {"structures": manifest.structures, "cases": [*manifest.cases, entry]}

        self.edit(change)
        return self.case(names[0])

    def add_dataset(self, dataset: Dataset, progress: Progress = silent, *, keep_structures: bool = False) -> None:
        """Copy all cases, or none. With `keep_structures`, those that the project does not list are left out."""

        def change(manifest: Manifest) -> dict[str, Any]:
            manifest = manifest.changed(ignore=manifest.ignore or dataset.ignore)
            if not keep_structures:
                manifest = manifest.changed(structures=_joined(manifest, dataset.structures))
            cases = list(manifest.cases)
            splits = {each.subject or each.name: each.split for each in cases}
            try:
                for done, case in enumerate(dataset.cases):
                    progress(done / len(dataset.cases), f"Copying scan {done + 1} of {len(dataset.cases)}")
                    scan = case.read()
                    mask = read_mask(case.mask, scan) if case.mask else None
                    if mask and not keep_structures:
                        manifest = manifest.model_copy(
                            update={
                                "structures": _joined(
                                    manifest, [each for each in mask.structures if each.value != dataset.ignore]
                                )
                            }
                        )
                    if mask and dataset.ignore:
                        mask = replace(
                            mask,
                            structures=tuple(
                                replace(each, name="ignore") if each.value == dataset.ignore else each
                                for each in mask.structures
                            ),
                        )
                    entry = self._store(manifest.model_copy(update={"cases": cases}), case.name, scan, mask, case.state)
                    subject = {} if case.subject == entry.name else {"subject": case.subject}
                    cases.append(entry.changed(**subject, split=splits.get(case.subject, case.split)))
            except BaseException:
                for path in [name for each in cases[len(manifest.cases) :] for name in (each.scan, each.mask) if name]:
                    (self.folder / path).unlink()
                raise
            return {"ignore": manifest.ignore, "structures": manifest.structures, "cases": cases}

        self.edit(change)

    def read_scan(self, name: str, progress: Progress = silent) -> Scan:
        """The case's scan. If it came from DICOM, its masks can be written as DICOM for as long as that is in place."""
        case, entry = self.case(name), next(each for each in self.manifest.cases if each.name == name)
        scan = read_scan(case.scan, modality=case.modality, progress=progress)
        return (
            replace(scan, geometry=replace(scan.geometry, dicom_source=(Path(entry.origin), entry.series)))
            if entry.origin
            else scan
        )

    def read_mask(self, name: str, scan: Scan) -> Mask:
        """The case's mask in the project's values; an empty one if nothing is drawn."""
        path, manifest = self.case(name).mask, self.manifest
        if path is None:
            return Mask(
                np.zeros(scan.geometry.shape, label_type(_with_ignore(manifest))), scan.geometry, _with_ignore(manifest)
            )
        return renumber(read_mask(path, scan), _with_ignore(manifest))

    def save_mask(self, name: str, mask: Mask, state: State | None = None) -> None:
        """Store a mask that lies on the case's grid. Its new structures join the project."""

        def change(manifest: Manifest) -> dict[str, Any]:
            structures = _joined(
                manifest,
                [
                    each
                    for each in mask.structures
                    if manifest.ignore != each.value or (each.has_name and each.name != "ignore")
                ],
            )
            entry = next(each for each in manifest.cases if each.name == name)
            drawn = state or ("partly drawn" if entry.state == "unlabelled" else entry.state)
            new = entry.changed(
                **self._store_mask(manifest.model_copy(update={"structures": structures}), entry, mask, drawn)
            )
            cases = [new if each is entry else each for each in manifest.cases]
            return (
                {} if (new, structures) == (entry, manifest.structures) else {"structures": structures, "cases": cases}
            )

        self.case(name)
        self.edit(change)

    def replace_mask(self, name: str, mask: Mask, state: State) -> list[str]:
        """Like `save_mask`, but an earlier mask is kept in `replaced`. Returns what to tell the user."""
        case, notes = self.case(name), []
        if case.mask and case.state != "unlabelled":
            kept = self.folder / "replaced" / f"{time.strftime('%Y-%m-%d %H%M%S')} {case.mask.name}"
            write_mask(renumber(read_mask(case.mask), self.drawable), kept)
            notes.append(f"The earlier mask of {name} is kept as {kept}")
        self.save_mask(name, mask, state)
        return notes

    def _store(self, manifest: Manifest, name: str, scan: Scan, mask: Mask | None, state: State) -> CaseEntry:
        taken = {word.casefold() for each in manifest.cases for word in (each.name, stem(Path(each.scan)))}
        name = file_name(name)
        name = next(
            each
            for number in range(1, len(taken) + 2)
            if (each := name if number == 1 else f"{name} {number}").casefold() not in taken
        )
        suffix = next(
            (
                each
                for each in _COPIED_AS_THEY_ARE
                if scan.path and scan.path.is_file() and scan.path.name.lower().endswith(each) and not scan.picked
            ),
            None,
        )
        unsized = ".png" if not scan.geometry.has_size and scan.geometry.is_flat else ".nii.gz"
        entry = CaseEntry.of(
            name=name,
            scan=f"scans/{name}{suffix or unsized}",
            modality=scan.modality,
            split="train",
            state="unlabelled",
        )
        if mask:
            entry = entry.changed(**self._store_mask(manifest, entry, mask, state))
        if suffix and scan.path:
            with atomic(self.folder / entry.scan) as draft:
                shutil.copyfile(scan.path, draft)
        else:
            voxels = (
                scan.voxels
                if unsized != ".png"
                else np.interp(scan.voxels, (scan.voxels.min(), scan.voxels.max()), (0, 65535)).astype(np.uint16)
            )
            write_scan(replace(scan, voxels=voxels), self.folder / entry.scan)
        return (
            entry.changed(origin=str(scan.path.absolute()), series=scan.picked)
            if scan.path and scan.geometry.dicom_source
            else entry
        )

    def _store_mask(self, manifest: Manifest, entry: CaseEntry, mask: Mask, state: State) -> dict[str, Any]:
        suffix = ".png" if entry.scan.endswith((".png", ".jpg", ".jpeg")) else ".nii.gz"
        path = entry.mask or f"masks/{stem(Path(entry.scan))}{suffix}"
        listed = _with_ignore(manifest)
        mask = mask if set(mask.structures) <= set(listed) else renumber(mask, listed)
        # Without names, so that renaming a structure in project.toml needs no change to the masks.
        write_mask(replace(mask, structures=()), self.folder / path)
        return {
            "mask": path,
            "state": state if mask.labels.any() or (mask.geometry.is_flat and state == "approved") else "unlabelled",
        }


def _with_ignore(manifest: Manifest) -> tuple[Structure, ...]:
    return (*manifest.structures, *([Structure(manifest.ignore, "ignore", "#808080")] if manifest.ignore else []))


def _joined(manifest: Manifest, new: Sequence[Structure]) -> tuple[Structure, ...]:
    """The project's structures, and those of `new` that it lacks."""
    structures = list(manifest.structures)
    for each in new:
        if not counterpart(each, manifest.structures, alone=len(new) == 1):
            free = each.value not in {manifest.ignore, *(known.value for known in structures)}
            structures.append(each if free else replace(each, value=free_value(structures, manifest.ignore)))
    return tuple(structures)


def open_source(path: Path) -> Dataset:
    """The cases of a project or of a dataset folder."""
    return Project(path).dataset if Project.is_at(path) else read_dataset(path)
