"""Taking over what the first release's jobs made. They left no receipts, and one hash in place of `Dependencies`."""

from contextlib import suppress

from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion.cards import drawing_of
from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate
from napari_causaug.hashing import content_key, digest, network_files, network_key
from napari_causaug.inference.model import Model
from napari_causaug.jobs.dependencies import dependencies_of, with_result
from napari_causaug.jobs.job import Job
from napari_causaug.jobs.records import Dependencies
from napari_causaug.jobs.specs import Adapt, Control, Generate, StageSpec, Train
from napari_causaug.project.sources import open_source

DatasetStage = Train | Adapt | Control | Generate

_CLOCK_SLACK_SECONDS = 0.05
"""The clocks of a disk and of a process differ a little."""


def _finished_stage(job: Job) -> DatasetStage | None:
    finished = (status := job.reported).state == "done" and status.inputs
    return spec if finished and isinstance(spec := job.spec.work, DatasetStage) else None


def earlier_dependencies(job: Job) -> Dependencies | None:
    """Those of such a job's result, if nothing that its hash covers has changed. They are kept for the future."""
    spec = _finished_stage(job)
    if spec is None or not spec.output.exists() or job.reported.inputs not in _hashes(spec):
        return None
    dependencies = with_result(dependencies_of(spec), spec)
    if _is_another_model(spec):
        return dependencies.model_copy(update={"made": ""})
    with suppress(CausaugError):
        dependencies.write(job.record_of("result"))
    return dependencies


def _is_another_model(spec: DatasetStage) -> bool:
    """Whether the output's card shows that `spec` did not make it. Its date cannot: a moved file keeps that."""
    if not isinstance(spec, Train):
        return False
    with suppress(CausaugError):
        made, asked = Model.load(spec.output).card.training, spec.settings.identity
        return any(made.get(name) != value for name, value in asked.items() if value and name != "minutes")
    return True


def _hashes(spec: DatasetStage) -> list[str]:
    """The job's hash for the inputs as they are now: without a user's files beside a network, and with them."""
    dataset, splits = open_source(spec.source), ("train", "validate") if isinstance(spec, Train) else ("train",)
    cases = [
        (content_key(case.scan), content_key(case.mask), case.modality, case.split, *case.training_key)
        for case in dataset.cases
        if case.mask and case.is_ground_truth and case.split in splits
    ]
    earlier = [path for name in ("adapted", "controlnet", "parent") if (path := getattr(spec, name, None))]
    styles = StyleSet(spec.styles) if isinstance(spec, Train) and spec.styles else None
    images = sorted({each.id for each in styles.entries()} - styles.rejected()) if styles and styles.exists else ()
    names = [(each.value, each.name) for each in dataset.structures]
    return [
        digest(
            spec.settings.identity,
            getattr(spec.settings, "base", None),
            cases,
            names,
            [path.exists() and (folder_key if path.is_dir() else content_key)(path) for path in earlier],
            images,
        )
        for folder_key in (network_key, content_key)
    ]


def vouch_for_earlier(spec: StageSpec, job: Job, gate: Gate) -> None:
    """Give a receipt to the output of `spec`, if the first release is known to have made it as it is."""
    done = _finished_stage(job)
    if isinstance(spec, Generate):
        _vouch_for_styles(spec, job, gate)
    elif done and (done.stage, done.output) == (spec.stage, spec.output) and done.output.exists():
        files = network_files(done.output) if done.output.is_dir() else [done.output]
        end, result = job.reported.updated + _CLOCK_SLACK_SECONDS, job.made_from("result")
        unchanged = result is None or result.made == gate.content(done.output)
        if files and unchanged and all(file.stat().st_mtime <= end for file in files) and not _is_another_model(done):
            Gate(gate.kind).vouch(done.output, done.source)


def _vouch_for_styles(spec: Generate, job: Job, gate: Gate) -> None:
    """Drawing deletes no image, so it is enough that the set is of these cases. Its job tells how it was drawn."""
    styles = StyleSet(spec.output)
    if not styles.exists or (card := styles.card).drawings:
        return
    # Only a job of the first release has cleared nothing.
    if job.exists and not job.cleared and isinstance(last := job.spec.work, Generate):
        way = drawing_of(last.settings, last.controlnet)
        card.model_copy(update={"drawings": (way,)}).write(styles.card_file)
        Gate(gate.kind).vouch(styles.card_file, last.source)
    elif {each.case for each in styles.entries()} <= {case.name for case in open_source(spec.source).cases}:
        Gate(gate.kind).vouch(styles.card_file, spec.source)
