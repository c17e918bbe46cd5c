"""The stage that gives a project's cases their predictions."""

import logging
from contextlib import suppress

from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.choice import Models
from napari_causaug.jobs.specs import Segment
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.project import Project
from napari_causaug.project.records import CaseRecord
from napari_causaug.study.glances import take_glance
from napari_causaug.threads import overlapped
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)


def awaits(case: ProjectCase, model: str) -> bool:
    """Whether it has no mask, or only what another model than the named one predicted and nobody has touched."""
    if case.state != "predicted":
        return case.state == "unlabelled"
    authors = CaseRecord.load(case.record).authors.values()
    is_untouched = all(not each.edited and each.made_by == "predicted" for each in authors)
    return bool(model) and is_untouched and model not in {each.model for each in authors}


def predict_cases(spec: Segment, run: Run) -> None:
    """A case that cannot be segmented keeps the cause, and stops no other."""
    assert spec.project
    project, models = Project(spec.project), Models(spec.model, spec.structures)
    name = spec.model.stem if spec.model else ""
    cases, failures = [case for case in project.cases if awaits(case, name)], []

    def predict(case: ProjectCase, step: Progress) -> tuple[Scan, Mask]:
        return (scan := case.read()), models.predict(scan, step).mask

    def progress(share: float, _: str) -> None:
        run.progress(share, f"Segmenting case {min(int(share * len(cases)) + 1, len(cases))} of {len(cases)}")

    try:
        for case, work in zip(cases, overlapped(predict, cases, progress), strict=True):
            try:
                scan, mask = work.result()
                with project.storing(list_later=True) as store:
                    # The user may have drawn on it meanwhile.
                    if awaits(now := store.case(case.id), name):
                        store.put_masks(case.id, scan, [mask])
                        store.note(
                            case.id, notes=(*mask.notes, *[f"was rejected: {now.rejected}"] * bool(now.rejected))
                        )
                    stored = store.case(case.id)
                take_glance(stored, project.cache, scan)
            except CausaugError as error:
                failures.append(str(error))
                _log.info(f"{case.name} has no new mask: {error}")
                with suppress(CausaugError), project.storing(list_later=True) as store:
                    store.note(case.id, problem=str(error))
    finally:
        with suppress(CausaugError):
            project.list_states()
    if failures:
        raise CausaugError(f"{len(failures)} of {len(cases)} cases got no mask; first: {failures[0]}")
