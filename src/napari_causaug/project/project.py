"""A project: a folder that holds its own scans, masks, style set, models and jobs."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from napari_causaug.data.case import Dataset, Split, State
from napari_causaug.data.dataset import read_dataset
from napari_causaug.data.style_set import StyleSet
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.files import atomic, is_hidden
from napari_causaug.hashing import new_id
from napari_causaug.imaging import io
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.io import read_scan, stem
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.presets import PRESETS
from napari_causaug.plan.settings import Settings
from napari_causaug.project.arrivals import AT_ONCE, Arrival, at_once, take
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.history import EarlierMask, earlier_masks
from napari_causaug.project.manifest import FILE_NAME, VERSION, CaseEntry, Manifest, read_manifest, write_manifest
from napari_causaug.project.migration import migrate
from napari_causaug.project.records import CaseRecord, StoredMask
from napari_causaug.project.storing import IMPORTED, Store, check_made_on

S = TypeVar("S", bound=Settings)


class Project:
    """Every property reads the folder afresh, and every change holds a lock, so several programs can share one."""

    def __init__(self, folder: str | Path) -> None:
        folder = Path(folder).absolute()
        self.folder = folder.parent if folder.name == FILE_NAME else folder
        if not self.is_at(self.folder):
            raise CausaugError(f"{folder} is not a project; make one with `causaug new`.")
        self.cache, self.jobs, self.models = (self.folder / name for name in ("cache", "jobs", "models"))
        self.click_model = self.models / "tuned.clicks"
        self.adapted, self.controlnet, self.generator = (
            self.folder / "diffusion" / name for name in ("adapted", "controlnet", "generator")
        )
        self.styles = StyleSet(self.folder / "styles")
        self._last_read: Manifest | None = None

    @staticmethod
    def is_at(path: Path) -> bool:
        """Whether `path` is a project's folder, or its `project.toml`."""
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
            **{"id": new_id(), "anatomy": "", "plane": "acquired", "train": {"method": "causal", "style": ["tissue"]}}
            | fields
        ).with_ids()
        manifest.train.check_installed()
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
        """`project.toml`. A project of an earlier format version is migrated first, if its folder can be written."""
        manifest = read_manifest(self.folder / FILE_NAME)
        if manifest.format_version < VERSION:
            with suppress(CausaugError, OSError), self._lock:
                self._migrate()
                manifest = read_manifest(self.folder / FILE_NAME)
        self._last_read = manifest.with_ids() if manifest.lacks_ids else manifest
        return self._last_read

    def _migrate(self) -> None:
        if (manifest := read_manifest(self.folder / FILE_NAME)).format_version < VERSION:
            migrate(self.folder, manifest.with_ids())

    @property
    def structures(self) -> tuple[Structure, ...]:
        """As `project.toml` lists them now."""
        return self.manifest.structures

    @property
    def drawable(self) -> tuple[Structure, ...]:
        """The structures, and the label for voxels that nobody annotated if the project has one."""
        return self.manifest.drawable

    @property
    def dataset(self) -> Dataset:
        """The project as training sees it."""
        manifest = self.manifest
        return Dataset(self.cases, manifest.structures, manifest.ignore)

    @property
    def cases(self) -> tuple[ProjectCase, ...]:
        """In the order of `project.toml`."""
        manifest = self.manifest
        listed = manifest.drawable
        return tuple(each.in_project(self.folder, listed) for each in manifest.cases)

    def case(self, name: str) -> ProjectCase:
        """The case with this id or name."""
        manifest = self.manifest
        found = [each for each in manifest.cases if name in (each.id, each.name)]
        if not found:
            raise CausaugError(f"{self.folder} has no case {name!r}.")
        return found[0].in_project(self.folder, manifest.drawable)

    def case_of(self, scan: Scan) -> str | None:
        """The id of the first case with these very voxels."""
        return next((case.id for case in self.cases if CaseRecord.load(case.record).scan == scan.id), None)

    @property
    def is_readable(self) -> bool:
        """False while `project.toml` has a mistake in it, or is gone."""
        with suppress(CausaugError):
            return bool(read_manifest(self.folder / FILE_NAME))
        return False

    def settings(self, stage: str, kind: type[S]) -> S:
        """A stage's settings, with the project's plane and anatomy where it sets none."""
        manifest = self.manifest
        own = getattr(manifest, stage).model_dump(exclude_unset=True)
        return kind.of(
            **{key: getattr(manifest, key) for key in ("plane", "anatomy") if key in kind.model_fields} | own
        )

    @cached_property
    def _lock(self) -> AbstractContextManager[object]:
        from filelock import FileLock  # Slow to import.

        return FileLock(self.folder / ".lock")

    @contextmanager
    def _changing(self) -> Iterator[Manifest]:
        # Taking the lock would make the folder, where the user has moved it away.
        read_manifest(self.folder / FILE_NAME)
        with self._lock:
            self._migrate()
            yield self.manifest

    def edit(self, change: Callable[[Manifest], dict[str, Any]]) -> None:
        """Replace the fields that `change` returns. Nobody else writes between its reading and the writing."""
        with self._changing() as manifest:
            write_manifest(self.folder / FILE_NAME, manifest.changed(**change(manifest)).with_ids())

    @contextmanager
    def storing(self, *, list_later: bool = False) -> Iterator[Store]:
        """A store for one change of the project. If that fails, the cases that it added are taken back.

        With `list_later`, new masks and states are left to the records until `list_states`, since rewriting a long
        `project.toml` takes seconds.
        """
        with self._changing() as manifest:
            store = Store(self.folder, manifest)
            try:
                yield store
                if (store.changes_lists if list_later else store.changes) or read_manifest(
                    self.folder / FILE_NAME
                ).lacks_ids:
                    # Onto the file as it is now: an editor, which takes no lock, may have saved it meanwhile.
                    write_manifest(self.folder / FILE_NAME, store.applied_to(self.manifest))
            except BaseException:
                store.discard_new_cases()
                raise

    def list_states(self) -> None:
        """Bring into `project.toml` the masks and states that only the records have."""

        def current(each: CaseEntry) -> CaseEntry:
            known = CaseRecord.load(each.record_in(self.folder))
            is_newer = known.revision > each.revision
            return each.changed(mask=known.file, state=known.state, revision=known.revision) if is_newer else each

        if any(current(each) is not each for each in self.manifest.cases):
            self.edit(lambda manifest: {"cases": list(map(current, manifest.cases))})

    def set_split(self, name: str, split: Split) -> None:
        """Move a case, and with it all others of its subject."""
        from napari_causaug.project import curation

        curation.set_split(self, [self.case(name).id], split)

    def add_scan(
        self,
        scan: Scan | str | Path,
        mask: Mask | str | Path | None = None,
        *,
        state: State | None = None,
        ignore_identity: bool = False,
    ) -> ProjectCase:
        """Copy a scan into the project as a new case, with its mask if one is given.

        Without a `state`, a prediction stays one, and another program's mask counts as approved.
        A mask that was made on another scan is refused, unless `ignore_identity`.
        """
        from napari_causaug.project.sources import read_mask

        scan = scan if isinstance(scan, Scan) else read_scan(scan)
        if isinstance(mask, str | Path):
            mask = read_mask(mask, scan, ignore_identity=ignore_identity)
        if mask and not ignore_identity:
            check_made_on(mask, scan, str(scan.path or "this one"))
        with self.storing() as store:
            case = store.new_case(stem(scan.path) if scan.path else "scan", scan)
            store.put_scan(case, scan)
            if mask:
                store.put_masks(case.id, scan, [mask], state, unknown=IMPORTED)
        return self.case(case.id)

    def add_dataset(self, dataset: Dataset, progress: Progress = silent, *, keep_structures: bool = False) -> None:
        """Copy all cases, or none. With `keep_structures`, those that the project does not list are left out."""
        with self.storing() as store:
            for start in range(0, len(dataset.cases), AT_ONCE):
                progress(start / len(dataset.cases), f"Copying scan {start + 1} of {len(dataset.cases)}")
                arrivals = at_once(partial(Arrival.of_case, dataset), dataset.cases[start : start + AT_ONCE])
                take(store, list(arrivals), dataset, join=not keep_structures)

    def read_scan(self, name: str, progress: Progress = silent) -> Scan:
        """The scan of the case with this name or id."""
        return self.case(name).read(progress)

    def read_mask(self, name: str, scan: Scan) -> Mask:
        """The case's mask, listing all the project's structures; an empty one if nothing is drawn."""
        case = self.case(name)
        return case.stored(scan).listing(case.listed)

    def save_mask(
        self,
        name: str,
        mask: Mask,
        state: State | None = None,
        *,
        scan: Scan | None = None,
        ignore_identity: bool = False,
    ) -> list[str]:
        """Give a case the structures that `mask` lists; its others stay. Returns what to tell the user.

        The earlier mask is kept, for `restore_mask`. New structures join the project. A prediction replaces
        nobody's work unless `state` is "approved". Give the case's `scan` if it is at hand.
        """
        case = self.case(name)
        scan = scan or case.read()
        if not ignore_identity:
            check_made_on(mask, scan, case.name)
        with self.storing() as store:
            return store.put_masks(case.id, scan, [mask], state)

    def save_edit(
        self,
        case_id: str,
        scan: Scan,
        base: Mask,
        edit: Mask,
        last: StoredMask | None,
        plane: Plane | None,
        clicked: Collection[int] = (),
    ) -> StoredMask:
        """`Store.put_edit`. It also works while a slip of the hand makes `project.toml` unreadable."""
        known = self._last_read
        if known and known.format_version == VERSION and self.is_at(self.folder) and not self.is_readable:
            with self._lock:
                store = Store(self.folder, known, can_list=False)
                return store.put_edit(case_id, scan, base, edit, last, plane, clicked)
        with self.storing() as store:
            return store.put_edit(case_id, scan, base, edit, last, plane, clicked)

    def approve(self, name: str, scan: Scan | None = None) -> None:
        """Say that the case's mask, as it is on disk, is right and may be learned from."""
        case = self.case(name)
        scan = scan or case.read()
        with self.storing() as store:
            store.approve(case.id, scan)

    def set_absent(self, name: str, *structures: str, absent: bool = True, scan: Scan | None = None) -> list[str]:
        """Say that the case does not show these structures, or with `absent=False` take that back.

        An absent structure is learned and scored as background, where one that is merely not drawn is left out. Any
        voxels that it has are erased, and the earlier mask is kept. Returns what to tell the user.
        """
        case = self.case(name)
        scan = scan or case.read()
        with self.storing() as store:
            return store.set_absent(case.id, scan, structures, absent=absent)

    def earlier_masks(self, name: str) -> list[EarlierMask]:
        """The masks that the case has had, the newest first."""
        mask = self.case(name).mask
        return earlier_masks(mask) if mask else []

    def restore_mask(self, name: str, earlier: EarlierMask, scan: Scan | None = None) -> list[str]:
        """Bring back one of `earlier_masks`, with its approvals. The mask that it replaces is kept in turn."""
        case = self.case(name)
        scan = scan or case.read()
        mask = io.read_mask(earlier.path, scan)
        with self.storing() as store:
            return store.put_masks(case.id, scan, [mask], unknown=Authorship("imported"), whole=True)
