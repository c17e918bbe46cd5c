"""Which stages are out of date, and why."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_causaug.api.upgrade import earlier_dependencies
from napari_causaug.jobs.dependencies import changes, dependencies_of, listed, result_key
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.project.project import Project


@dataclass(frozen=True)
class StaleStage:
    """A stage that has to run, since it has no result or that is out of date."""

    spec: StageSpec
    reasons: tuple[str, ...]
    """Each completes "because"."""

    def sentence(self, name: str = "") -> str:
        """Why it runs, under `name` or else its stage's."""
        return f"{name or self.spec.stage} runs, because {listed(self.reasons)}."


def stale_stages(stages: Sequence[StageSpec], project: Project | None) -> list[StaleStage]:
    """The first stage whose dependencies or output have changed, and all after it."""
    found: list[StaleStage] = []
    for spec in (each.resolved() for each in stages):
        reasons = _reasons(spec, Job.of(spec, project))
        if found and spec.output.exists():
            reasons.append(f"the earlier stage {found[-1].spec.stage} runs")
        if reasons:
            found.append(StaleStage(spec, tuple(reasons)))
    return found


def _reasons(spec: StageSpec, job: Job) -> list[str]:
    before, was_done = job.made_from("result") or earlier_dependencies(job), job.reported.state == "done"
    if not spec.output.exists():
        return ["its output is gone" if before or was_done else "it has no result yet"]
    if job.status.is_active:
        return ["its job has not ended"]
    if before is None:
        return ["its cases, structures or earlier results changed" if was_done else "no finished job made its output"]
    changed = changes(before, dependencies_of(spec), spec)
    return [
        *([f"{listed(changed)} changed"] if changed else []),
        *(["its output was changed or replaced"] if before.made != result_key(spec) else []),
    ]
