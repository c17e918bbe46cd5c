"""A stage reruns exactly when something that decides its result has changed, and says so first."""

import shutil

import pytest
from phantoms import body, save_dataset, save_nifti
from projects import update_case

from napari_causaug import Project, train
from napari_causaug.api.jobs import resume
from napari_causaug.api.stages import all_stages, train_spec
from napari_causaug.api.staleness import stale_stages
from napari_causaug.cli import main
from napari_causaug.diffusion.cards import STARTER
from napari_causaug.errors import Cancelled, NeedsConsent
from napari_causaug.imaging.mask import Structure
from napari_causaug.inference.model import READY_FOLDER
from napari_causaug.jobs.dependencies import restart_notice
from napari_causaug.jobs.job import Job

QUICK = {"steps": 1, "batch": 2, "device": "cpu"}
WORDS = ("--steps", "1", "--batch", "2", "--device", "cpu")
FIELDS = {
    "train": {"style": ["diffusion"], "min_style_score": 0},
    "generate": {"sampling_steps": 2, "modality": ["CT"]},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAUSAUG_STATE", str(folder / "state"))
        project = Project.create(folder / "p", save_dataset(folder / "dataset", 2), **FIELDS)
        assert main(["run", str(project.folder), *WORDS]) == 0
    return project.folder


@pytest.fixture
def project(finished, tmp_path):
    return Project(shutil.copytree(finished, tmp_path / "p"))


def first_stale(project, output=None, **given):
    found = stale_stages(all_stages(project, output, **QUICK | given), project)
    return found[0].sentence() if found else ""


def redraw(case):
    save_nifti(case.mask, body(7)[1])


def test_what_does_not_decide_a_result_reruns_nothing(project, tmp_path):
    (project.controlnet / "notes.txt").write_text("mine")
    project.edit(lambda _: {"generate": FIELDS["generate"] | {"batch": 3, "guidance": 3}})
    project.edit(lambda manifest: {"structures": [*manifest.structures, Structure.named(9, "not drawn yet")]})
    project.add_scan(save_nifti(tmp_path / "unlabelled.nii", body(9)[0]))
    update_case(project, "case0", subject="renamed")
    moved = shutil.copytree(READY_FOLDER / STARTER, tmp_path / "base")
    for given in ({}, {"device": "auto", "checkpoint_every": 5}, {"base": STARTER}, {"base": str(moved)}):
        assert first_stale(project, **given) == ""
    (moved / "scheduler/scheduler_config.json").write_text("{}")
    assert first_stale(project, base=str(moved)) == "adapt runs, because the base model changed."


@pytest.mark.parametrize(
    ("change", "stage", "reason"),
    [
        (lambda project: redraw(project.cases[0]), "adapt", "the training cases changed"),
        (lambda project: update_case(project, "case1", subject="case0"), "adapt", "the training cases changed"),
        (lambda project: project.edit(lambda _: {"ignore": 7}), "adapt", "the ignore label changed"),
        (lambda project: project.edit(lambda _: {"control": {"seed": 1}}), "control", "the settings (seed) changed"),
        (lambda project: shutil.rmtree(project.controlnet), "control", "its output is gone"),
        (lambda project: project.styles.image_file(project.styles.entries()[0]).unlink(), "generate", "its output"),
        (lambda project: project.styles.reject(project.styles.entries()[0]), "train", "the styled images changed"),
        (lambda project: (project.models / "model.causaug").write_text("x"), "train", "its output was changed"),
    ],
)
def test_each_change_is_named(project, change, stage, reason):
    change(project)
    assert first_stale(project).startswith(f"{stage} runs, because {reason}")


def test_two_outputs_of_one_name_are_two_results(project, tmp_path, causaug):
    other = tmp_path / "model.causaug"
    shutil.copy(READY_FOLDER / "lungs.causaug", other)
    assert "train runs, because" in causaug("run", project.folder, *WORDS, "-o", other, "--overwrite")
    assert (first_stale(project), first_stale(project, other)) == ("", "")


def test_a_rejection_outlasts_every_redrawing_until_it_is_taken_back(project, tmp_path, causaug):
    styles = project.styles

    def rejected():
        return [each for each in styles.entries() if each.id in styles.rejected()]

    first = styles.entries()
    styles.reject(first[3])
    project.add_scan(
        *(save_nifti(tmp_path / name, each) for name, each in zip(("a.nii", "b.nii"), body(9), strict=True))
    )
    said = causaug("run", project.folder, *WORDS)
    assert said.index("train runs, because") < said.index("Wrote")
    (again,) = rejected()
    assert (again.case, again.slice, again.id != first[3].id) == (first[3].case, first[3].slice, True)
    assert f"Training with {len(styles.entries()) - 1} styled images" in said

    second, generate = styles.entries(), ("diffusion", "generate", project.folder)
    said = causaug(*generate, "--guidance", 5)
    assert "drawn anew, since this has changed: guidance" in said
    assert f"Drew {len(second)} images" in said
    assert (styles.image(rejected()[0]) != styles.image(again)).any()
    styles.reject(rejected()[0], False)
    styles.reject(styles.entries()[0])
    assert "Drew 0 images" in causaug(*generate)
    assert rejected() == second[:1]


def test_a_run_that_cannot_go_on_from_its_checkpoint_says_so_first(dataset, tmp_path, causaug):
    project = Project.create(tmp_path / "p", dataset)
    job = Job(project.jobs / "model.causaug.job")

    def stop(share, activity):
        if share:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(project, progress=stop, **QUICK | {"steps": 3})
    redraw(next(case for case in project.cases if case.split == "validate"))
    assert restart_notice(job) == ""
    assert "the settings (seed) changed" in restart_notice(
        job, train_spec(project.folder, **QUICK | {"steps": 3, "seed": 1})
    )
    redraw(project.cases[0])
    with pytest.raises(NeedsConsent, match="starts again from step 0"):
        resume(job, confirmed=False)
    assert "starts again from step 0, because the training cases changed" in causaug("jobs", "resume", project.folder)
    assert job.wait().state == "done"
    assert job.metrics_file.read_text().count('"step": 1,') == 2
