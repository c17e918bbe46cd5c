"""Making a project, approving its masks, and starting its stages with settings that it then keeps."""

import logging
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from napari_causaug.api.jobs import submit
from napari_causaug.api.stages import all_stages, clicks_spec, diffusion_stages, generate_spec, learn_spec
from napari_causaug.api.staleness import stale_stages
from napari_causaug.data.dataset import read_dataset
from napari_causaug.diffusion.cards import READY_GENERATOR, is_learned
from napari_causaug.errors import CausaugError, NeedsConsent
from napari_causaug.files import file_name
from napari_causaug.gate import Gate
from napari_causaug.hashing import network_key
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.choice import Models
from napari_causaug.inference.model import SUFFIX
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.predicting import awaits
from napari_causaug.jobs.specs import Segment
from napari_causaug.plan.settings import Placement, TrainSettings
from napari_causaug.project.project import Project

_log = logging.getLogger(__name__)


def create_project(folder: Path, dataset: Path | None = None, **options: Any) -> Project:
    """`Project.create`, but never among another project's own files, and with the notes on the dataset logged."""
    if not Project.is_at(folder):
        Gate("model").check_place(folder)
    project = Project.create(folder, dataset, **options)
    for note in read_dataset(dataset, unlabelled=True).notes if dataset else ():
        _log.info(note)
    return project


def approve(project: Project, scan: Scan, case_id: str | None, mask: Mask) -> tuple[str, list[str]]:
    """Say that `mask` is right. Returns the case's id, and notes. A scan that is no case yet joins the project."""
    if not (mask.labels.any() or mask.absent):
        raise CausaugError("This mask is empty; to learn from a healthy case, mark its structures absent in a project.")
    case_id = case_id or project.case_of(scan) or project.add_scan(scan).id
    return case_id, project.save_mask(case_id, mask, "approved", scan=scan)


def predict_spec(project: Project, model: str | Path | None = None, structures: Sequence[str] = ()) -> Segment:
    """The stage that segments the cases without masks, and with a named model renews other models' predictions."""
    named = Models(model or None, structures).named
    if not any(awaits(case, named.path.stem if named else "") for case in project.cases):
        raise CausaugError(f"Every case of {project.folder.name} has a mask; name another model to predict anew.")
    return Segment(
        scans=(),
        project=project.folder,
        output=project.folder / "masks",
        model=named.path if named else None,
        structures=tuple(structures),
    )


def train_new_model(
    project: Project,
    name: str,
    values: Mapping[str, Any],
    placement: Placement,
    parent: Path | None = None,
    *,
    confirmed: bool = False,
    overwrite: bool = False,
) -> tuple[list[Job], list[str]]:
    """Keep the settings `values`, and start a training that replaces no model. Returns the jobs, and notes.

    A style set that is there is used as the user has left it. Making one raises `NeedsConsent` unless `confirmed`.
    """
    settings = project.settings("train", TrainSettings).changed(**values)
    inherited = {"plane"} if settings.plane == project.manifest.plane else None
    project.edit(lambda _: {"train": settings.model_dump(exclude_defaults=True, exclude=inherited)})
    output = _unused(project, file_name(name.removesuffix(SUFFIX).strip() or "model"))
    *earlier, last = all_stages(project, output, **({"start_from": str(parent)} if parent else {}))
    stale, notes = stale_stages(earlier, project), list[str]()
    if stale and project.styles.exists:
        stale, notes = [], ["The style set is used as it is. Make it again in Styles to take in what has changed."]
    if stale and not confirmed:
        raise NeedsConsent(f"There is no style set yet. {' '.join(each.sentence() for each in stale)}")
    return submit([*(each.spec for each in stale), last], placement, project, overwrite=overwrite), notes


def _unused(project: Project, name: str) -> Path:
    """A new run never replaces an earlier model, or its job."""
    paths = (project.models / f"{name}{f'-{number}' * (number > 1)}{SUFFIX}" for number in count(1))
    return next(path for path in paths if not path.exists() and not (project.jobs / f"{path.name}.job").exists())


def learn_looks(project: Project, values: Mapping[str, Any], *, overwrite: bool = False) -> Job:
    """Start the job that learns the project's generator."""
    return submit([learn_spec(project.folder, **values)], Placement.of(on="background"), project, overwrite=overwrite)[
        0
    ]


def draw_style_set(
    project: Project, values: Mapping[str, Any], *, confirmed: bool = False, overwrite: bool = False
) -> Job:
    """Start the job that has the project's learned generator, or else the ready one, draw its style set."""
    generator = project.generator if is_learned(project.generator) else READY_GENERATOR
    spec = generate_spec(project.folder, generator=generator, **values)
    if not confirmed and project.styles.exists and project.styles.card.generator != network_key(generator):
        raise NeedsConsent("The style set is of another generator. Its images will be set aside, and drawn anew.")
    return submit([spec], Placement.of(on="background"), project, overwrite=overwrite)[0]


def tune_clicks(project: Project, *, overwrite: bool = False) -> Job:
    """Start the job that tunes the click model on the project's approved masks."""
    return submit([clicks_spec(project.folder)], Placement.of(on="background"), project, overwrite=overwrite)[0]


def make_style_set(
    project: Project, anatomy: str, changes: Mapping[str, Any], *, confirmed: bool = False, overwrite: bool = False
) -> tuple[list[Job], list[str]]:
    """Keep the `changes` to each stage's settings, and start the diffusion stages that are out of date.

    Returns their jobs, and why each runs. Replacing a result raises `NeedsConsent` unless `confirmed`.
    """
    project.edit(
        lambda manifest: (
            {"anatomy": anatomy}
            | {
                stage: getattr(manifest, stage).changed(**values).model_dump(exclude_defaults=True)
                for stage, values in changes.items()
            }
        )
    )
    stale = stale_stages(diffusion_stages(project), project)
    reasons = [each.sentence() for each in stale]
    if not confirmed and any(each.spec.output.exists() for each in stale):
        raise NeedsConsent(" ".join(reasons))
    return submit([each.spec for each in stale], Placement.of(on="background"), project, overwrite=overwrite), reasons
