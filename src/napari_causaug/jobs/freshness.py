"""Which stages have to run again, and which runs cannot go on from their checkpoint; and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_causaug.jobs.basis import basis_of, changes, for_checkpoint, result_key
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Basis
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.jobs.upgrade import earlier_basis
from napari_causaug.project.project import Project
from napari_causaug.training.run import Run


@dataclass(frozen=True)
class Due:
    """A stage that has to run."""

    work: StageSpec
    reasons: tuple[str, ...]
    """Each completes "because"."""

    def sentence(self, name: str = "") -> str:
        """Why it runs, under `name` or else its stage's."""
        return f"{name or self.work.stage} runs, because {_listed(self.reasons)}."


def due(stages: Sequence[StageSpec], project: Project | None) -> list[Due]:
    """The first stage whose basis or output has changed, and all after it."""
    found: list[Due] = []
    for work in (each.resolved() for each in stages):
        reasons = _reasons(work, Job.of(work, project))
        if found and work.output.exists():
            reasons.append(f"the earlier stage {found[-1].work.stage} runs")
        if reasons:
            found.append(Due(work, tuple(reasons)))
    return found


def _reasons(work: StageSpec, job: Job) -> list[str]:
    before, was_done = job.result or earlier_basis(job), job.reported.state == "done"
    if not work.output.exists():
        return ["its output is gone" if before or was_done else "it has no result yet"]
    if job.status.is_active:
        return ["its job has not ended"]
    if before is None:
        return ["its cases, structures or earlier results changed" if was_done else "no finished job made its output"]
    changed = changes(before, basis_of(work), work)
    return [
        *([f"{_listed(changed)} changed"] if changed else []),
        *(["its output was changed or replaced"] if before.made != result_key(work) else []),
    ]


def restart_notice(job: Job, work: StageSpec | None = None, basis: Basis | None = None) -> str:
    """The sentence that says that a stopped job will start again from step 0, and why. Empty if it will go on.

    Args:
        job: The job.
        work: What it is to do now, if not what it did.
        basis: That of the work, if it is at hand.
    """
    if not (job.exists and Run(job.folder).checkpoint.is_file()):
        return ""
    last = job.spec.work
    work = work.resolved() if work else last
    now = for_checkpoint(basis or basis_of(work), work)
    # The first release did not record what a checkpoint was of, but for the settings.
    before = job.checkpoint_basis or now.model_copy(update={"settings": for_checkpoint(now, last).settings})
    changed = changes(before, now, work)
    return f"{job.name} starts again from step 0, because {_listed(changed)} changed." if changed else ""


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
