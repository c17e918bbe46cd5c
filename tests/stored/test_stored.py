"""What a released version stored must open for ever. Add a folder for each new format version, and change none."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest
from phantoms import body, save_nifti

from napari_causaug import Model, Project
from napari_causaug.diffusion.cards import TunedCard
from napari_causaug.imaging.mask import Structure
from napari_causaug.inference.model import find_model, read_part
from napari_causaug.jobs.job import Job


def lay_out(stored, tmp_path):
    """Its scan and mask are plain NIfTI, so they are made here and not kept."""
    folder = shutil.copytree(stored, tmp_path / "project")
    for kind, voxels in zip(("scans", "masks"), body(), strict=True):
        save_nifti(folder / kind / "case0.nii.gz", voxels[7:8])
    return folder


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def project(request, tmp_path):
    return Project(lay_out(request.param, tmp_path))


def test_the_project_opens_with_its_mask(project):
    counts = project.read_mask("case0", project.read_scan("case0")).counts()
    assert list(counts) == ["liver", "left kidney"]
    assert min(counts.values()) > 0


def test_its_jobs_style_set_and_controlnet_card_open(project):
    jobs = {job.spec.work.stage: job for job in Job.all_in(project.folder)}
    assert {stage: job.status.state for stage, job in jobs.items()} == dict.fromkeys(
        ("adapt", "control", "generate", "train"), "done"
    )
    assert jobs["train"].spec.work.source == project.folder.resolve()
    assert list(jobs["train"].metrics("loss")) == [1, 2]
    assert [project.styles.image(each).shape for each in project.styles.entries()] == [(96, 96)]
    assert TunedCard.of_folder(project.controlnet, "control").base == "starter"


def test_its_models_card_opens(project, tmp_path):
    """The graph is standard ONNX, and too large to keep here."""
    with zipfile.ZipFile(tmp_path / "m.causaug", "w") as archive:
        archive.write(project.models / "card.json", "card.json")
        archive.writestr("network.onnx", read_part(find_model("lungs"), "network.onnx"))
    assert [each.name for each in Model.load(tmp_path / "m.causaug").card.structures] == ["liver", "left kidney"]


def test_migration_keeps_a_backup_comments_and_every_other_file(tmp_path):
    folder = lay_out(Path(__file__).with_name("v1"), tmp_path)
    manifest = folder / "project.toml"
    manifest.write_text(f"# My study\n{manifest.read_text()}")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    (case,) = Project(folder).cases
    assert (case.state, case.training_key) == ("approved", ())
    assert (folder / "backup/project-v1.toml").read_bytes() == before.pop(manifest)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert manifest.read_text().startswith("# My study\nformat_version = 2")
    assert Project(folder).cases == (case,)


@pytest.mark.parametrize("opened_first", [True, False])
def test_a_structure_removed_from_an_old_project_passes_to_no_new_one(tmp_path, opened_first):
    project = Project(lay_out(Path(__file__).with_name("v1"), tmp_path))
    assert not opened_first or project.cases
    manifest = project.folder / "project.toml"
    manifest.write_text(re.sub(r"\[\[structures]]\nvalue = 2\n[^\[]*", "", manifest.read_text()))
    project.edit(lambda now: {"structures": [*now.structures, Structure.named(2, "tumour")]})
    counts = project.read_mask("case0", project.read_scan("case0")).counts()
    assert (counts["liver"] > 0, counts["tumour"]) == (True, 0)


def test_an_old_project_that_cannot_be_written_still_opens(tmp_path):
    folder = lay_out(Path(__file__).with_name("v1"), tmp_path)
    (folder / "backup").touch()
    project = Project(folder)
    assert min(project.read_mask("case0", project.read_scan("case0")).counts().values()) > 0
    assert "format_version = 1" in (folder / "project.toml").read_text()
