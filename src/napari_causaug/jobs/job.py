"""A job: a folder that says what to do and how far it is. Any process can read it, and ask it to stop."""

import os
import platform
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from napari_causaug.errors import CausaugError
from napari_causaug.files import read_lines, write_text
from napari_causaug.gate import Gate
from napari_causaug.hashing import digest
from napari_causaug.jobs import slurm
from napari_causaug.jobs.records import Cleared, Dependencies, JobSpec, Owner, Status
from napari_causaug.jobs.specs import StageSpec
from napari_causaug.plan.settings import Placement
from napari_causaug.project.project import Project
from napari_causaug.training.run import Run
from napari_causaug.versioned import Versioned

V = TypeVar("V", bound=Versioned)
SUFFIX = ".job"
_SILENCE_SECONDS = 20
"""A worker reports at least every 5 seconds. One on another computer that is silent for this long may be dead."""


@dataclass(frozen=True)
class Job:
    """A handle on a job's folder. It keeps nothing itself, so every property reads the disk afresh."""

    folder: Path

    @classmethod
    def of(cls, spec: StageSpec, project: Project | None) -> "Job":
        """In the project, or else beside the output, so that the same stage finds its checkpoint again."""
        output = spec.output.resolve()
        if project is None:
            return cls(output.parent / f"{output.name}{SUFFIX}")
        # Outputs in two folders may have one name.
        root = project.folder.resolve()
        place = output.relative_to(root) if output.is_relative_to(root) else output
        first, other = (
            cls(project.jobs.resolve() / f"{output.name}{mark}{SUFFIX}")
            for mark in ("", f"-{digest(place.as_posix())[:6]}")
        )
        return other if other.exists or (first.exists and first.spec.work.output != output) else first

    @classmethod
    def create(
        cls, spec: StageSpec, placement: Placement, *, project: Project | None = None, after: "Job | None" = None
    ) -> "Job":
        """Write the folder, as a stopped job that waits for `after`. A checkpoint that is there stays."""
        spec = spec.resolved()
        job = cls.of(spec, project)
        if job.exists:
            if job.refuse_if_active().state == "done" or job.spec.work != spec:
                job.forget_progress()
        elif job.folder.exists() and (
            job.folder.is_file() or any(not path.name.startswith(".") for path in job.folder.iterdir())
        ):
            raise CausaugError(f"{job.folder} is in the way of this job's folder; rename it, or the output.")
        root = project.folder.resolve() if project else job.folder.parent
        stored = spec.with_paths(
            lambda path: Path(Path(os.path.relpath(path, job.folder)).as_posix()) if path.is_relative_to(root) else path
        )
        slurm.trust(placement)
        JobSpec(work=stored, placement=placement, after=after and after.folder.name).write(job.folder / "job.json")
        job.report(Status(state="stopped"))
        return job

    @classmethod
    def all_in(cls, folder: Path) -> Iterator["Job"]:
        """The jobs of a project or of any folder, the newest first."""
        files = [*folder.glob(f"*{SUFFIX}/job.json"), *folder.glob(f"jobs/*{SUFFIX}/job.json")]
        return (cls(path.parent) for path in sorted(files, key=lambda path: -path.stat().st_mtime))

    @property
    def name(self) -> str:
        """The folder's name without its suffix, which is usually the output's name."""
        return self.folder.name.removesuffix(SUFFIX)

    @property
    def exists(self) -> bool:
        """Whether the folder holds a job spec."""
        return (self.folder / "job.json").is_file()

    @property
    def log(self) -> Path:
        """The file that gets the worker's notes and tracebacks."""
        return self.folder / "log.txt"

    @property
    def metrics_file(self) -> Path:
        """JSON lines, each with a step and its metrics."""
        return self.folder / "metrics.jsonl"

    @property
    def preview(self) -> Path:
        """A picture of how the stage is doing, which it redraws as it goes."""
        return Run(self.folder).preview

    @property
    def stop_file(self) -> Path:
        """While this exists, the worker is asked to stop."""
        return self.folder / "stop"

    @property
    def spec(self) -> JobSpec:
        """What to do and where, with all paths made absolute."""
        spec = JobSpec.read(self.folder / "job.json")
        stage = spec.work.with_paths(
            lambda path: (self.folder / str(path).replace("\\", "/")).resolve() if not path.is_absolute() else path
        )
        return spec.model_copy(update={"work": stage})

    @property
    def before(self) -> "Job | None":
        """The job that must be done first."""
        name = self.spec.after
        return Job(self.folder.parent / name) if name else None

    def _read(self, kind: type[V], name: str) -> V | None:
        return kind.read(path) if (path := self.folder / name).is_file() else None

    @property
    def owner(self) -> Owner:
        """The process or the Slurm job that last took it on."""
        return self._read(Owner, "owner.json") or Owner()

    def hand_to(self, owner: Owner) -> None:
        """From now on, the job counts as interrupted once `owner` is gone."""
        owner.write(self.folder / "owner.json")

    @property
    def cleared(self) -> dict[str, str]:
        """`Gate.cleared`, as it was when the job was made or resumed."""
        return (self._read(Cleared, "cleared.json") or Cleared()).places

    def clear(self, gate: Gate) -> None:
        """Keep for the worker what `gate` has cleared."""
        Cleared(places=gate.cleared).write(self.folder / "cleared.json")

    def record_of(self, product: Literal["result", "checkpoint"]) -> Path:
        """The file with the dependencies of the last result, or of the checkpoint."""
        return self.folder / f"{product}.json"

    def made_from(self, product: Literal["result", "checkpoint"]) -> Dependencies | None:
        """What `record_of` holds. None if there is no such product, or if the first release made it."""
        return self._read(Dependencies, self.record_of(product).name)

    def refuse_if_active(self) -> Status:
        """The status, unless the job is under way."""
        if (status := self.status).is_active:
            raise CausaugError(f"{self.folder} is {status.state} already; follow or stop it with `causaug jobs`.")
        return status

    def report(self, status: Status) -> None:
        """Publish a status, stamped with the time."""
        status.model_copy(update={"updated": time.time()}).write(self.folder / "status.json")

    @property
    def reported(self) -> Status:
        """The last published status, even if its worker has died since."""
        return self._read(Status, "status.json") or Status(state="interrupted")

    @property
    def status(self) -> Status:
        """What the worker last reported, unless it has died since."""
        status = self.reported
        if not status.is_active:
            return status
        owner, heard = self.owner, time.time() - status.updated < _SILENCE_SECONDS
        if owner.slurm_id:
            state = slurm.state(owner.slurm_id, self.spec.placement)
            if (
                state
                and state != "RUNNING"
                and not (state == slurm.UNREACHABLE and heard and status.state == "running")
            ):
                return status.model_copy(update={"state": "queued", "activity": f"Slurm: {state.lower()}"})
            lives = bool(state)
        else:
            lives = owner.lives if owner.host == platform.node() else heard
        if lives:
            return status
        status = self.reported  # It may have finished since the first look.
        died = {"state": "interrupted", "message": "Its process ended without a word; resume it."}
        return status.model_copy(update=died) if status.is_active else status

    def metrics(self, name: str) -> dict[int, float]:
        """One metric by step. Steps that a resumed run took again count once."""
        found: dict[int, Any] = {}
        for row in read_lines(self.metrics_file):
            if name in row:
                if found and row["step"] < next(reversed(found)):
                    found = {step: value for step, value in found.items() if step < row["step"]}
                found[row["step"]] = row[name]
        return found

    def stop(self) -> None:
        """Ask the worker to save a checkpoint and end."""
        status = self.status
        if status.is_active:
            write_text(self.stop_file, "")
            if status.state == "queued" and (slurm_id := self.owner.slurm_id):
                with suppress(CausaugError):  # Out of Slurm's reach, the stop file still ends it when it starts.
                    slurm.cancel(slurm_id, self.spec.placement)
                self.report(status.model_copy(update={"state": "stopped", "activity": ""}))

    def wait(self) -> Status:
        """Block until the job is neither queued nor running."""
        while (status := self.status).is_active:
            time.sleep(1 if self.owner.slurm_id else 0.1)
        return status

    def forget_progress(self) -> None:
        """Delete the log, metrics, preview and a batch's results, but not the checkpoint."""
        for path in (self.metrics_file, self.preview, self.log, *self.folder.glob("results-*.jsonl")):
            path.unlink(missing_ok=True)

    def delete(self) -> None:
        """Remove the folder with its checkpoint. The output stays."""
        shutil.rmtree(self.folder, ignore_errors=True)
