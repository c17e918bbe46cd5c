"""What the first release made still does its work, and its models give the masks that they gave then.

tools/make_stored.py made the files with that release's code. If a test here fails, mend the code and not the files.
"""

import json
import tarfile
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from phantoms import dice
from stored.inputs import (
    CASES,
    FINISHED,
    RELEASE,
    SEGMENTED,
    STOPPED,
    STOPPED_AT,
    model_file,
    new_phantom,
    phantom,
    write_cases,
)

from napari_causaug import Model, Project, segment, train

QUICK = ("--steps", 2, "--batch", 2)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    with tarfile.open(RELEASE / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    write_cases(folder / "scans", folder / "masks")
    return folder


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line]


def least_dice(found, expected):
    """Over every structure that either of them shows."""
    return min(dice(found == value, expected == value) for value in np.union1d(found, expected)[1:])


@pytest.mark.parametrize("name", SEGMENTED)
def test_an_old_model_gives_the_mask_that_it_gave_then(project, tmp_path, name):
    model, write = SEGMENTED[name]
    with np.load(RELEASE / "masks.npz") as masks:
        assert least_dice(segment(write(tmp_path), model_file(model, project)).labels, masks[name]) >= 99


def test_an_old_model_passes_on_what_it_knows(project, tmp_path, causaug):
    causaug("train", project, "-o", tmp_path / "m.causaug", "--from", project / "models/model.causaug", *QUICK)
    assert least_dice(segment(new_phantom(tmp_path), tmp_path / "m.causaug").labels, phantom(CASES)[1]) > 75


def test_an_old_project_trains_on_its_cases(project, tmp_path):
    assert [case.name for case in Project(project).cases] == [f"case{number}" for number in range(CASES)]
    card = train(project, tmp_path / "m.causaug", steps=2, batch=2).card
    assert [each.name for each in card.structures] == ["liver", "left kidney"]
    assert (card.data, list(card.scores)) == ("4 CT volumes", ["1 validation subjects"])


def test_an_old_project_is_up_to_date_until_it_changes(project, causaug):
    model = project / "models/model.causaug"
    before = model.read_bytes()
    assert "train is up to date" in causaug("run", project, *FINISHED)
    assert model.read_bytes() == before
    assert "up to date" not in causaug("run", project, *QUICK)
    assert Model.load(model).card.training["steps"] == 2


def test_an_old_style_set_pairs_with_its_slices_and_keeps_its_rejection(project, tmp_path, causaug):
    words = ("train", project, "-o", tmp_path / "m.causaug", "--style", "diffusion", "--min-style-score", 0, *QUICK)
    drawn = len(rows(project / "styles/index-0.jsonl"))
    assert f"{drawn - 1} styled images of {drawn - 1} slices" in causaug(*words)
    (rejection,) = (project / "styles/rejected").iterdir()
    rejection.unlink()
    assert f"{drawn} styled images of {drawn} slices" in causaug(*words)


@pytest.mark.parametrize("way", ["the same call", "jobs resume"])
def test_an_old_stopped_job_goes_on_from_its_checkpoint(project, causaug, way):
    job, model = project / "jobs/stopped.causaug.job", project / "models/stopped.causaug"
    assert "stopped" in causaug("jobs", "list", job).splitlines()[-1].split()
    earlier = rows(job / "metrics.jsonl")
    if way == "jobs resume":
        causaug("jobs", "resume", job)
        causaug("jobs", "follow", job)
    else:
        train(project, model, **STOPPED)
    now = rows(job / "metrics.jsonl")
    assert now[: len(earlier)] == earlier
    assert earlier[-1]["step"] == STOPPED_AT < min(row["step"] for row in now[len(earlier) :])
    assert Model.load(model).card.training["steps"] == STOPPED["steps"]
    # Most channels of the checkpoint are 0 and stay so. A layer that was not loaded from it would have none such.
    with zipfile.ZipFile(model) as archive:
        weights = safetensors.numpy.load(archive.read("weights.safetensors"))
    assert min(np.mean(values == 0) for values in weights.values() if values.ndim == 4) >= 0.25
