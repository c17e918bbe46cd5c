"""What the first release's jobs made is still up to date, and still the product's own."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest
from phantoms import body, save_nifti

from napari_causaug import Project
from napari_causaug.api.outputs import check_outputs
from napari_causaug.api.staleness import stale_stages
from napari_causaug.gate import WouldReplace
from napari_causaug.hashing import content_key, digest
from napari_causaug.inference.model import find_model, read_part
from napari_causaug.jobs.job import Job


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/v1", tmp_path / "project")
    for kind, voxels in zip(("scans", "masks"), body(), strict=True):
        save_nifti(folder / kind / "case0.nii.gz", voxels[7:8])
    return Project(folder)


def test_an_unchanged_stage_is_up_to_date_and_from_then_on_every_change_is_seen(project):
    job = Job(project.jobs / "adapted.job")
    # The scan and the mask are made here, so their hash is too, as the first release made it.
    stored = json.loads((job.folder / "job.json").read_text())["work"]["settings"]
    settings = {name: value for name, value in stored.items() if name not in ("checkpoint_every", "device", "base")}
    files = [content_key(project.folder / kind / "case0.nii.gz") for kind in ("scans", "masks")]
    cases, names = [(*files, project.cases[0].modality, "train")], [(1, "liver"), (2, "left kidney")]
    job.report(job.reported.model_copy(update={"inputs": digest(settings, stored["base"], cases, names, [], ())}))
    spec = job.spec.work
    assert stale_stages([spec], project) == []
    project.edit(lambda _: {"ignore": 9})
    assert stale_stages([spec], project)[0].sentence() == "adapt runs, because the ignore label changed."


@pytest.mark.parametrize(("own", "seconds_after", "replaced"), [(True, -1, True), (True, 1, False), (False, -1, False)])
def test_a_model_is_replaced_only_if_its_job_made_it_as_it_is(project, own, seconds_after, replaced):
    job = Job(project.jobs / "model.causaug.job")
    spec, other = job.spec.work, find_model("lungs")
    with zipfile.ZipFile(spec.output, "w") as archive:
        archive.writestr(
            "card.json", (project.models / "card.json").read_bytes() if own else read_part(other, "card.json")
        )
        archive.writestr("network.onnx", read_part(other, "network.onnx"))
    os.utime(spec.output, (job.reported.updated + seconds_after,) * 2)
    if replaced:
        assert check_outputs(spec, job).cleared
    else:
        with pytest.raises(WouldReplace):
            check_outputs(spec, job)


def test_a_style_set_keeps_its_images_and_learns_from_its_job_how_they_were_drawn(project):
    job, images = Job(project.jobs / "styles.job"), project.styles.entries()
    spec = job.spec.work
    check_outputs(spec.model_copy(update={"settings": spec.settings.changed(sampling_steps=5)}), job)
    assert [way.sampling_steps for way in project.styles.card.drawings] == [20]
    assert project.styles.entries() == images
