"""What a released version stored must open for ever. Add a folder for each new format version, and change none."""

import shutil
import zipfile
from pathlib import Path

import pytest
from phantoms import body, save_nifti

from napari_causaug import Model, Project
from napari_causaug.diffusion.cards import TunedCard
from napari_causaug.inference.model import find_model, read_part
from napari_causaug.jobs.job import Job


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def project(request, tmp_path):
    """Its scan and mask are plain NIfTI, so they are made here and not kept."""
    folder = shutil.copytree(request.param, tmp_path / "project")
    for kind, voxels in zip(("scans", "masks"), body(), strict=True):
        save_nifti(folder / kind / "case0.nii.gz", voxels[7:8])
    return Project(folder)


def test_the_project_opens_with_its_mask(project):
    counts = project.read_mask("case0", project.read_scan("case0")).counts()
    assert list(counts) == ["liver", "left kidney"]
    assert min(counts.values()) > 0


def test_its_jobs_style_set_and_controlnet_card_open(project):
    jobs = {job.order.work.stage: job for job in Job.all_in(project.folder)}
    assert {stage: job.status.state for stage, job in jobs.items()} == dict.fromkeys(
        ("adapt", "control", "generate", "train"), "done"
    )
    assert jobs["train"].order.work.source == project.folder.resolve()
    assert list(jobs["train"].metrics("loss")) == [1, 2]
    assert [project.styles.image(each).shape for each in project.styles.entries()] == [(96, 96)]
    assert TunedCard.of_folder(project.controlnet, "control").base == "starter"


def test_its_models_card_opens(project, tmp_path):
    """The graph is standard ONNX, and too large to keep here."""
    with zipfile.ZipFile(tmp_path / "m.causaug", "w") as archive:
        archive.write(project.models / "card.json", "card.json")
        archive.writestr("network.onnx", read_part(find_model("lungs"), "network.onnx"))
    assert [each.name for each in Model.load(tmp_path / "m.causaug").card.structures] == ["liver", "left kidney"]
