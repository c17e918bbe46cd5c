"""Checking, before a stage starts, that it may write its outputs."""

import logging
from collections.abc import Sequence
from itertools import permutations

from napari_causaug.api.upgrade import vouch_for_earlier
from napari_causaug.data.style_set import StyleSet
from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate, WouldReplace
from napari_causaug.jobs.dependencies import restart_notice
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.outputs import gate_for, source_of
from napari_causaug.jobs.segmenting import batch_of
from napari_causaug.jobs.specs import Generate, Segment, StageSpec
from napari_causaug.project.project import Project

_log = logging.getLogger(__name__)


def check_outputs(spec: StageSpec, job: Job, *, overwrite: bool = False, cleared: dict[str, str] | None = None) -> Gate:
    """Refuse unless `job` may write all outputs of `spec`, and return the gate that has cleared them."""
    spec = spec.resolved()
    job.refuse_if_active()
    if isinstance(spec, Segment):
        # A project's own store keeps what a prediction replaces, and lets it replace nobody's work.
        return Gate("prediction") if spec.project else batch_of(spec).gate(overwrite=overwrite, cleared=cleared)
    gate = gate_for(spec, overwrite=overwrite, cleared=cleared)
    gate.check_place(spec.output)
    vouch_for_earlier(spec, job, gate)
    if isinstance(spec, Generate):
        # A style set is added to, and only its card is ever replaced.
        styles = StyleSet(spec.output)
        gate.check(*([] if styles.exists else [spec.output]), styles.card_file, source=spec.source)
    else:
        gate.check(spec.output, source=source_of(spec))
    return gate


def check_stages(stages: Sequence[StageSpec], project: Project | None, *, overwrite: bool = False) -> list[Gate]:
    """`check_outputs` for each stage, with a warning for each that cannot go on from its checkpoint.

    A refusal lists all that is in the way, so that the user is asked once.
    """
    for one, other in permutations(stages, 2):
        if one.output.resolve().is_relative_to(other.output.resolve()):
            raise CausaugError(f"{one.output} is where {other.stage} writes; choose another output.")
    gates, taken = [], []
    for spec in stages:
        try:
            gates.append(check_outputs(spec, Job.of(spec, project), overwrite=overwrite))
        except WouldReplace as error:
            taken += error.paths
    if taken:
        raise WouldReplace(taken)
    for notice in filter(None, (restart_notice(Job.of(spec, project), spec) for spec in stages)):
        _log.warning(notice)
    return gates
