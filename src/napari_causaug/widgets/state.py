"""All that the panels of one viewer show, and its signals. It needs neither Qt nor napari."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from psygnal import Signal

from napari_causaug.api.ranking import Standing
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.files import stamp
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.summary import Summary
from napari_causaug.plan.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    LearnSettings,
    Placement,
    Settings,
    TrainSettings,
)
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.curation import Undo
from napari_causaug.project.manifest import FILE_NAME
from napari_causaug.project.project import Project
from napari_causaug.study.measurements import Measurement
from napari_causaug.widgets.case_list import CaseList
from napari_causaug.widgets.document import Document, Update
from napari_causaug.widgets.draft import Draft
from napari_causaug.widgets.job_list import JobList
from napari_causaug.widgets.model_card import CardText
from napari_causaug.widgets.recent import Recent
from napari_causaug.widgets.review import Difference, Review
from napari_causaug.widgets.style_page import StylePage
from napari_causaug.widgets.task import Task
from napari_causaug.widgets.variants import StyleVariants

_EDITED: dict[str, type[Settings]] = {
    "train": TrainSettings,
    "adapt": AdaptSettings,
    "control": ControlSettings,
    "generate": GenerateSettings,
}


class ViewerState:
    """One thread owns it. What takes time is a `Task`, made by one of the modules `*_actions`."""

    changed = Signal()
    """Anything below is not what it was."""
    leaving = Signal()
    """Another scan comes on screen, and what was said of the last no longer holds."""
    trouble = Signal(object)
    """With the error: a stroke could not be saved, or the project could not be read."""

    def __init__(self) -> None:
        self.project: Project | None = None
        self.cases: Sequence[ProjectCase] = ()
        self.document: Document | None = None
        self.loose_scan: Scan | None = None
        """The topmost one that napari's reader opened."""
        self.structure = 1
        """The value that the brush paints."""
        self.hidden: frozenset[int] = frozenset()
        self.model: Path | None = None
        """None picks a ready model for each scan."""
        self.parent_model: Path | None = None
        """The one that the next training starts from."""
        self.review: Review | None = None
        self.shows_uncertainty = False
        self.difference: Difference | None = None
        self.job: Path | None = None
        """The folder of the selected one."""
        self.undoable: list[tuple[Project, str, Undo]] = []
        """The changes to cases and structures, each with its words and what takes it back."""
        self.measurements: Sequence[Measurement] = ()
        self.standings: Sequence[Standing] = ()
        self.ahead: tuple[ProjectCase, Scan] | None = None
        """The scan of the case that comes next."""
        self.case_list = CaseList(self)
        self.jobs, self.card = JobList(self), CardText(self)
        self.variants, self.style_page = StyleVariants(self), StylePage(self)
        self.drafts = {stage: Draft(kind) for stage, kind in _EDITED.items()}
        """The project's settings as the forms show them, by their table in `project.toml`."""
        self.learning = Draft(LearnSettings)
        self.placement = Draft(Placement, on="background")
        self._seen: object = None
        if (last := Recent.load().project) and Project.is_at(last):
            self.project = Project(last)

    def set(self, **fields: object) -> None:
        """Change fields, and tell the views."""
        if any(getattr(self, name) is not value for name, value in fields.items()):
            vars(self).update(fields)
            self.changed.emit()

    @property
    def scan(self) -> Scan | None:
        """The one on screen."""
        return self.document.scan if self.document else self.loose_scan

    @property
    def case(self) -> ProjectCase | None:
        """The one on screen."""
        case_id = self.document and self.document.case_id
        return next((case for case in self.cases if case.id == case_id), None)

    @property
    def masked(self) -> Document | None:
        """The document, if its mask is on screen."""
        return self.document if self.document and self.document.has_mask else None

    @property
    def structures(self) -> tuple[Structure, ...]:
        """Those of the mask on screen."""
        return self.masked.structures if self.masked else ()

    @property
    def summary(self) -> Summary:
        """Of the mask on screen; empty if there is none."""
        return self.masked.summary if self.masked else Summary()

    def set_project(self, project: Project, cases: Sequence[ProjectCase]) -> None:
        """Enter a project. A case of another one leaves the screen."""
        if self.document and self.document.project and self.document.project.folder != project.folder:
            self.show(None)
        self._seen = None
        Recent.load().model_copy(update={"project": project.folder}).save()
        self.style_page.clear()
        self._load_settings(project, keep_edits=False)
        self.set(project=project, cases=cases, undoable=[], measurements=(), standings=(), ahead=None)

    def _load_settings(self, project: Project, *, keep_edits: bool) -> None:
        # The manifest is in memory, as the cases have just been read. If it has broken since, `reload` will tell.
        with suppress(CausaugError):
            for stage, draft in self.drafts.items():
                draft.load(project.settings(stage, draft.kind), keep_edits=keep_edits)

    def save_edits(self) -> None:
        """Call it in a task's work before leaving a mask: if it raises, stay."""
        if document := self.document:
            document.save()

    def show(
        self, document: Document | None, review: Review | None = None, difference: Difference | None = None
    ) -> None:
        """Put another document on screen. A stroke that came while it was being read is saved, and shown."""
        old = self.document
        if old:
            old.save()
            if document and document.is_stored and old.is_stored and document.case_id == old.case_id:
                with suppress(CausaugError):
                    document.apply(document.read_update())
        if not (old and document and old.scan is document.scan):
            self.leaving.emit()
        if old and old.trouble:
            self.trouble.emit(old.trouble)
        values = [each.value for each in document.structures] if document else []
        self.structure = self.structure if self.structure in values else next(iter(values), 1)
        self.hidden, self.shows_uncertainty, self._seen = frozenset(), False, None
        self.set(document=document, review=review, difference=difference)

    def close_mask(self) -> None:
        """The user has taken the mask off the screen."""
        if self.document:
            self.document.save()
            self.document.has_mask = False
            self.review = self.difference = None
            self.changed.emit()

    def autosave(self) -> Task:
        """Keep the strokes so far."""
        document = self.document

        def then(saved: bool) -> Task | None:
            if document and document.trouble:
                self.trouble.emit(document.trouble)
            if saved:
                self.changed.emit()
            return self.reload() if saved else None

        return Task(lambda progress: bool(document and document.save()), then)

    def reload(self, *, always: bool = False) -> Task:
        """Read again what has changed in the project, also by another program's hand."""
        project, document, seen = self.project, self.document, self._seen
        watched = [path for path in (self.case.mask, self.case.record) if path] if self.case else []

        def work(progress: Progress) -> tuple[object, Sequence[ProjectCase] | CausaugError, Update | None] | None:
            if project is None:
                return None
            if document and (document.trouble or always):
                document.save()
            now = [stamp(path) for path in (project.folder / FILE_NAME, project.folder / "records", *watched)]
            if now == seen and not always:
                return None
            try:
                cases = project.cases
                listed = document and any(case.id == document.case_id for case in cases)
                return now, cases, document.read_update() if document and listed else None
            except CausaugError as error:
                return now, error, None

        def then(found: tuple[object, Sequence[ProjectCase] | CausaugError, Update | None] | None) -> Task | None:
            # Of two readings at once, the one that ends later may be the older; the next look then reads again.
            if found and self.project is project:
                now, cases, update = found
                is_current = self.document is document and (document is None or document.apply(update))
                self._seen = now if is_current else None
                if isinstance(cases, CausaugError):
                    self.trouble.emit(cases)
                elif project:
                    self._load_settings(project, keep_edits=True)
                    self.set(cases=cases)
                    # The user waits for this change, and a stroke or a poll came between.
                    if always and not is_current:
                        return self.reload(always=True)
            return None

        return Task(work, then)
