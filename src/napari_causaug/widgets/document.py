"""The scan and the mask on screen, and keeping each stroke on that mask."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.files import file_name, state_folder
from napari_causaug.hashing import content_key, new_id
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.io import stem
from napari_causaug.imaging.labels import name_values
from napari_causaug.imaging.mask import Mask, Structure, label_type
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.summary import Summary
from napari_causaug.imaging.terms import Plane
from napari_causaug.imaging.writing import write_own
from napari_causaug.project import merging
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.project import Project
from napari_causaug.project.records import CaseRecord, StoredMask


@dataclass(frozen=True)
class Update:
    """The case's mask as someone else has left it."""

    mask: Mask
    version: object
    replaces: Mask
    """The document's saved mask at the time of reading. If there has been a stroke since, this is out of date."""
    summary: Summary


def _version(case: ProjectCase) -> object:
    """Changes with all that decides how a case's mask shows."""
    content = content_key(case.mask) if case.mask and case.mask.exists() else ""
    return content, [(each, each.id) for each in case.listed], case.state, CaseRecord.load(case.record).authors


class Document:
    """Only the strokes since the last save are written, so a mask that changed on disk meanwhile loses nothing.

    Strokes on a case's own mask go into the project. Any others, and those that the project cannot take, go into
    a recovery file in the user's state folder.
    """

    def __init__(
        self, scan: Scan, mask: Mask | None = None, project: Project | None = None, case_id: str | None = None
    ) -> None:
        self.scan, self.project, self.case_id = scan, project, case_id
        self.is_stored = False
        """Whether this is the case's own mask, and not a prediction beside it."""
        self.has_mask = True
        self.plane: Plane | None = None
        """The plane on screen, in which strokes are made."""
        self.clicked: frozenset[int] = frozenset()
        """The values that a prompt, and not a stroke, has changed last."""
        self.recovery_file: Path | None = None
        self.trouble: CausaugError | None = None
        """Why the last strokes are not in the project."""
        self.edited_at = -math.inf
        """When strokes were last saved, on the monotonic clock."""
        self.revision = 0
        """Counts the changes to `labels` and `structures` that were no strokes."""
        mask = mask or Mask(np.zeros(scan.geometry.shape, np.uint8), scan.geometry, ())
        self._saved = replace(mask, layers=(), provenance=scan.provenance(mask.provenance.authors), scan_path=scan.path)
        self.labels: Array = scan.geometry.upright(mask.labels).copy()
        """Upright. The viewer paints into this very array."""
        self.summary = Summary.of(self._saved)
        """As of the last save."""
        box = bounding_box(self.labels[::2, ::2, ::2] != 0)
        middle = [span.start + span.stop - 1 for span in box] if box else np.array(self.labels.shape) // 2
        self.centre = np.minimum(middle, np.array(self.labels.shape) - 1)
        """An index into `labels`, in the midst of the mask."""
        self._lock = threading.RLock()
        self._last: StoredMask | None = None
        self._version: object = None

    @classmethod
    def of_case(cls, project: Project, case_id: str, scan: Scan) -> "Document":
        """The case's own mask, whose strokes go into the project."""
        case = project.case(case_id)
        version = _version(case)
        document = cls(scan, case.stored(scan).listing(case.listed), project, case.id)
        document.is_stored, document._version = True, version
        return document

    @property
    def structures(self) -> tuple[Structure, ...]:
        """Those that can be painted."""
        return self._saved.structures

    def author(self, value: int) -> Authorship | None:
        """Of a structure, as of the last save."""
        return self._saved.provenance.authors.get(value)

    def _is_saved(self) -> bool:
        return all(map(np.array_equal, self.labels, self.scan.geometry.upright(self._saved.labels)))

    def mask(self, copy: Array | None = None) -> Mask:
        """What is on screen, or on a `copy` of its layer, on the scan's grid. Values without a name are kept."""
        with self._lock:
            saved, labels = self._saved, self.scan.geometry.from_upright(self.labels if copy is None else copy)
            if labels.shape != saved.labels.shape:
                raise CausaugError("The mask no longer has the shape of its scan, so it cannot be placed on it.")
            where = labels != saved.labels
            values = labels[where]
            structures = name_values(np.unique(values[values != 0]).tolist(), saved.structures)
            return replace(
                merging.edited(saved, where, values, structures, self.plane, self.clicked), structures=structures
            )

    def save(self) -> bool:
        """Keep the strokes since the last save, and say whether there were any. Any thread may call this.

        It raises only if they could be put nowhere.
        """
        with self._lock:
            if self._is_saved():
                self.trouble = None
                return False
            mask, self.edited_at = self.mask(), time.monotonic()
            if not self.is_stored:
                self._keep_aside(mask)
            else:
                try:
                    mask = self._store(mask)
                except (CausaugError, OSError) as error:
                    self._keep_aside(mask)
                    self.trouble = CausaugError(f"{error} Meanwhile your strokes are kept at {self.recovery_file}")
                    return True
                self.trouble = None
                self.forget_recovery()
            self.revision += mask.structures != self.structures
            self._saved, self.summary = mask, Summary.of(mask)
            return True

    def _store(self, mask: Mask) -> Mask:
        assert self.project
        assert self.case_id
        self._version = None
        self._last = stored = self.project.save_edit(
            self.case_id, self.scan, self._saved, mask, self._last, self.plane, self.clicked
        )
        if not np.array_equal(stored.mask.labels, mask.labels):
            return mask
        if self.project.is_readable and (case := self.project.case(self.case_id)).listed == mask.structures:
            version = _version(case)
            self._version = version if version[0] == stored.version else None  # type: ignore[index]
        return replace(mask, labels=stored.mask.labels, provenance=stored.mask.provenance)  # One copy serves both.

    def _keep_aside(self, mask: Mask) -> None:
        name = f"{file_name(stem(self.scan.path) if self.scan.path else 'scan')} {time.strftime('%Y-%m-%d %H%M%S')}"
        suffix = ".nii.gz" if mask.geometry.has_position or not mask.geometry.is_flat else ".png"
        path = self.recovery_file or state_folder("unsaved-masks") / f"{name} {new_id()[:4]}{suffix}"
        write_own(path, mask)
        self.recovery_file = path

    def forget_recovery(self, saved: Mask | None = None) -> None:
        """Delete the recovery file, unless it holds more than the mask that has been `saved` elsewhere."""
        with self._lock:
            if self.recovery_file and (saved is None or np.array_equal(saved.labels, self._saved.labels)):
                self.recovery_file.unlink(missing_ok=True)
                self.recovery_file = None

    def rename(self, structures: Sequence[Structure]) -> None:
        """Give a mask that is in no project other names, colours or more structures."""
        with self._lock:
            self._saved = replace(self._saved, structures=tuple(structures))
            self.summary = Summary.of(self._saved)
            self._make_room()

    def _make_room(self) -> None:
        self.labels = self.labels.astype(np.promote_types(self.labels.dtype, label_type(self.structures)), copy=False)
        self.revision += 1

    def read_update(self) -> Update | None:
        """What has become of the case's mask and structures, if anything. It reads files: call it off the loop."""
        with self._lock:
            if not (self.is_stored and self.project and self.case_id):
                return None
            case = self.project.case(self.case_id)
            if (version := _version(case)) == self._version:
                return None
            mask = case.stored(self.scan).listing(case.listed)
            return Update(mask, version, self._saved, Summary.of(mask))

    def apply(self, update: Update | None) -> bool:
        """Show `update`. False if there are newer strokes: save those, and read again."""
        if update is None:
            return True
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if update.replaces is not self._saved or not self._is_saved():
                return False
            values = {each.id: each.value for each in update.mask.structures}
            if any(values.get(each.id) != each.value for each in self.structures):
                self.labels = self.labels.copy()  # With a new array the canvas forgets what can be undone.
            self._saved, self._version, self.summary = update.mask, update.version, update.summary
            self._make_room()
            self.labels[:] = self.scan.geometry.upright(update.mask.labels)
            return True
        finally:
            self._lock.release()
