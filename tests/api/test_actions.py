"""Actions that the command and the viewer share, called without either."""

import subprocess
import sys
from dataclasses import replace

import pytest
from phantoms import body, save_nifti

from napari_causaug import CausaugError, Project, read_mask, read_scan
from napari_causaug.api import projects, stages
from napari_causaug.diffusion.cards import READY_CONTROLNET, STARTER
from napari_causaug.errors import NeedsConsent
from napari_causaug.plan.settings import Placement

IMPORT_ALL = """
import pkgutil, sys
from napari_causaug import api
for module in pkgutil.iter_modules(api.__path__):
    __import__(f"{api.__name__}.{module.name}")
print(*sys.modules)
"""


def test_importing_an_action_loads_no_heavy_library():
    loaded = set(subprocess.check_output([sys.executable, "-c", IMPORT_ALL], text=True).split())
    assert {"napari_causaug.api.restyling", "napari_causaug.api.training"} <= loaded
    assert not loaded & {"torch", "monai", "diffusers", "onnxruntime", "napari", "qtpy"}


def test_approving_makes_a_case_of_a_new_scan_once_and_none_for_an_empty_mask(tmp_path):
    project, scan = projects.create_project(tmp_path / "p"), read_scan(save_nifti(tmp_path / "scan.nii", body()[0]))
    mask = read_mask(save_nifti(tmp_path / "mask.nii", body()[1]), scan)
    with pytest.raises(CausaugError, match="This mask is empty"):
        projects.approve(project, scan, None, replace(mask, labels=mask.labels * 0))
    assert project.cases == ()
    ids = {projects.approve(project, scan, None, mask)[0] for _ in range(2)}
    assert [({case.id}, case.state) for case in project.cases] == [(ids, "approved")]


def test_a_project_supplies_the_paths_and_settings_that_a_dataset_needs_to_be_given(dataset, tmp_path):
    project = Project.create(tmp_path / "p", dataset, control={"seed": 4, "steps": 5})
    spec = stages.control_spec(project.folder, steps=7)
    assert (spec.output, spec.adapted) == (project.controlnet, project.adapted)
    assert (spec.settings.seed, spec.settings.steps) == (4, 7)
    with pytest.raises(CausaugError, match="Give --adapted"):
        stages.control_spec(dataset, tmp_path / "out")
    assert stages.generate_spec(dataset, tmp_path / "out", STARTER).controlnet == READY_CONTROLNET


def test_no_job_is_made_before_the_user_agrees_to_the_diffusion_stages(dataset, tmp_path):
    project = Project.create(tmp_path / "p", dataset)
    with pytest.raises(NeedsConsent, match=r"no style set yet\. adapt runs"):
        projects.train_new_model(project, "model", {"style": ["diffusion"]}, Placement.of(on="background"))
    assert not list(project.folder.glob("jobs/*"))
