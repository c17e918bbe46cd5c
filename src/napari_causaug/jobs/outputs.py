"""What each kind of work writes and reads, as the gate has to know it."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path

from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion.cards import PAPER_BASE, STARTER, base_folder
from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate, Kind, WouldReplace
from napari_causaug.imaging.dataset_json import dataset_json_in
from napari_causaug.jobs.basis import base_of
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.segmenting import check_batch
from napari_causaug.jobs.specs import Generate, Pretrain, Segment, StageSpec, Train
from napari_causaug.jobs.upgrade import vouch_for_earlier
from napari_causaug.project.project import Project
from napari_causaug.project.sources import open_source

_KINDS: dict[str, Kind] = {
    "train": "model",
    "pretrain": "base",
    "adapt": "adapted",
    "control": "controlnet",
    "generate": "styles",
}


def inputs_of(work: StageSpec) -> Iterator[Path | None]:
    """The files and folders that a stage reads."""
    assert not isinstance(work, Segment)
    if isinstance(work, Pretrain):
        yield from (path for path, _ in work.scans)
        return
    yield dataset_json_in(work.source)
    yield from (path for case in open_source(work.source).cases for path in (case.scan, case.mask))
    yield from (getattr(work, name, None) for name in ("parent", "styles", "adapted", "controlnet"))
    if not isinstance(work, Train):
        yield from map(base_folder, [name] if (name := base_of(work)) else [STARTER, PAPER_BASE])


def source_of(work: StageSpec) -> Path:
    """What a stage's result is of. A result of anything else is not replaced."""
    assert not isinstance(work, Segment)
    return work.scans[0][0].parent if isinstance(work, Pretrain) else work.source


def gate_for(work: StageSpec, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """The gate that the output of a stage passes."""
    return Gate(_KINDS[work.stage], inputs_of(work), overwrite=overwrite, cleared=cleared)


def check_outputs(work: StageSpec, job: Job, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """Refuse unless `job` may write all outputs of `work`, and return the gate that has cleared them."""
    work = work.resolved()
    job.refuse_if_active()
    if isinstance(work, Segment):
        return check_batch(work, overwrite=overwrite, cleared=cleared)
    gate = gate_for(work, overwrite=overwrite, cleared=cleared)
    gate.check_place(work.output)
    vouch_for_earlier(work, job, gate)
    if isinstance(work, Generate):
        # A style set is added to, and only its card is ever replaced.
        styles = StyleSet(work.output)
        gate.check(*([] if styles.exists else [work.output]), styles.card_file, source=work.source)
    else:
        gate.check(work.output, source=source_of(work))
    return gate


def check_all(stages: Sequence[StageSpec], project: Project | None, *, overwrite: bool = False) -> list[Gate]:
    """`check_outputs` for each stage. A refusal lists all that is in the way, so that the user is asked once."""
    for one, other in permutations(stages, 2):
        if one.output.resolve().is_relative_to(other.output.resolve()):
            raise CausaugError(f"{one.output} is where {other.stage} writes; choose another output.")
    gates, taken = [], []
    for work in stages:
        try:
            gates.append(check_outputs(work, Job.of(work, project), overwrite=overwrite))
        except WouldReplace as error:
            taken += error.paths
    if taken:
        raise WouldReplace(taken)
    return gates
