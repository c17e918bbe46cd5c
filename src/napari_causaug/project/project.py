"""A project: a folder that holds its own scans, masks, style set, models and jobs."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import atomic, is_hidden
from napari_causaug.imaging.formats.stored import Stored
from napari_causaug.imaging.identity import DicomSource
from napari_causaug.imaging.io import read_mask, read_scan, stem
from napari_causaug.imaging.mask import Mask, Structure, label_type
from napari_causaug.imaging.naming import renumber
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_own
from napari_causaug.project.case import Case, Dataset, Split, State
from napari_causaug.project.dataset import read_dataset
from napari_causaug.project.manifest import FILE_NAME, Manifest, read_manifest, write_manifest
from napari_causaug.project.presets import PRESETS
from napari_causaug.project.settings import Settings
from napari_causaug.project.storing import Store, with_ignore
from napari_causaug.project.style_set import StyleSet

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
        manifest = self.manifest
        return with_ignore(manifest.structures, manifest.ignore)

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

    def _lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock  # Slow to import.

        return FileLock(self.folder / ".lock")

    def edit(self, change: Callable[[Manifest], dict[str, Any]]) -> None:
        """Replace the fields that `change` returns. Nobody else writes between its reading and the writing."""
        with self._lock():
            manifest = self.manifest
            write_manifest(self.folder / FILE_NAME, manifest.changed(**change(manifest)))

    @contextmanager
    def _storing(self) -> Iterator[Store]:
        with self._lock():
            manifest = self.manifest
            yield (store := Store(self.folder, manifest))
            if store.changes:
                write_manifest(self.folder / FILE_NAME, manifest.changed(**store.changes))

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
        with self._storing() as store:
            name = store.add_scan(stem(scan.path) if scan.path else "scan", scan)
            if drawn:
                store.join(drawn.structures)
                store.put_mask(name, drawn, state)
        return self.case(name)

    def add_dataset(self, dataset: Dataset, progress: Progress = silent, *, keep_structures: bool = False) -> None:
        """Copy all cases, or none. With `keep_structures`, those that the project does not list are left out."""
        with self._storing() as store:
            store.add_dataset(dataset, progress, keep_structures=keep_structures)

    def read_scan(self, name: str, progress: Progress = silent) -> Scan:
        """The case's scan. If it came from DICOM, its masks can be written as DICOM for as long as that is in place."""
        case, entry = self.case(name), next(each for each in self.manifest.cases if each.name == name)
        scan = read_scan(case.scan, modality=case.modality, progress=progress)
        return (
            replace(scan, geometry=replace(scan.geometry, dicom_source=DicomSource(Path(entry.origin), entry.series)))
            if entry.origin
            else scan
        )

    def read_mask(self, name: str, scan: Scan) -> Mask:
        """The case's mask in the project's values; an empty one if nothing is drawn."""
        path, structures = self.case(name).mask, self.drawable
        if path is None:
            return Mask(np.zeros(scan.geometry.shape, label_type(structures)), scan.geometry, structures)
        return renumber(read_mask(path, scan), structures)

    def save_mask(self, name: str, mask: Mask, state: State | None = None) -> None:
        """Store a mask that lies on the case's grid. Its new structures join the project."""
        self.case(name)
        with self._storing() as store:
            store.join(mask.structures)
            store.put_mask(name, mask, state)

    def approve(self, name: str, mask: Mask) -> None:
        """A stored mask is not written again, since it may have had a newer stroke than `mask`."""
        if self.case(name).mask:
            self.update_case(name, state="approved")
        else:
            self.save_mask(name, mask, "approved")

    def replace_mask(self, name: str, mask: Mask, state: State) -> list[str]:
        """Like `save_mask`, but an earlier mask is kept in `replaced`. Returns what to tell the user."""
        case, notes = self.case(name), []
        if case.mask and case.state != "unlabelled":
            kept = self.folder / "replaced" / f"{time.strftime('%Y-%m-%d %H%M%S')} {case.mask.name}"
            write_own(kept, Stored.of_mask(renumber(read_mask(case.mask), self.drawable)))
            notes.append(f"The earlier mask of {name} is kept as {kept}")
        self.save_mask(name, mask, state)
        return notes
