"""What differs on Windows, on other devices and in a model hub's cache."""

import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from phantoms import as_other_modality, body, run, save_dataset, save_nifti

from napari_causaug import CausaugError, Model, Project, export, read_mask, write_mask
from napari_causaug.diffusion.cards import base_folder
from napari_causaug.files import file_name
from napari_causaug.jobs.records import Status
from napari_causaug.plan.catalog import METHODS
from napari_causaug.project.curation import rename_case
from napari_causaug.training import devices


@pytest.mark.parametrize("name", ["aux", "NUL", "com1.nii", "Con .x"])
def test_no_file_is_named_as_a_device_of_windows(name, tmp_path):
    assert file_name(name).split(".")[0].strip().lower() in ("aux_", "nul_", "com1_", "con_")
    assert file_name(f"{name[:3]}iliary") == f"{name[:3]}iliary"
    project = Project.create(tmp_path / "p")
    case = project.add_scan(save_nifti(tmp_path / "scan.nii", body()[0]), save_nifti(tmp_path / "m.nii", body()[1]))
    rename_case(project, case.id, name)
    export(project, tmp_path / "out")
    (written,) = (tmp_path / "out").glob("*.nii.gz")
    assert read_mask(written).labels.any()


@pytest.mark.parametrize("suffix", [".nrrd", ".seg.nrrd", ".mha"])
def test_paths_need_not_be_ascii(tmp_path, suffix):
    mask = read_mask(save_nifti(tmp_path / "mask.nii", body()[1]))
    write_mask(mask, path := tmp_path / "José 肝臓" / f"Müller{suffix}")
    assert np.array_equal(read_mask(path).labels, mask.labels)


@pytest.mark.skipif(sys.platform != "win32", reason="other systems' shells expand patterns")
def test_a_pattern_is_expanded(tmp_path):
    for name in "ab":
        save_nifti(tmp_path / f"scans [1]/{name}.nii.gz", body()[0])
    assert not run(
        "segment", tmp_path / "scans [1]/*.nii.gz", "-o", tmp_path / "masks", "--model", "abdomen"
    ).returncode
    assert len([*(tmp_path / "masks").glob("*.nii.gz")]) == 2


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="torch has a GPU")
def test_a_card_that_is_listed_but_cannot_compute_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.fault_of("cpu") == ""
    assert devices.find_device("auto") == "cpu"
    with pytest.raises(CausaugError, match="The cuda device fails"):
        devices.find_device("cuda")


def test_a_record_can_be_read_while_it_is_being_replaced(tmp_path):
    Status(state="running").write(path := tmp_path / "status.json")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [Status(state="running").write(path) for _ in range(50)])
        while not writing.done():
            assert Status.read(path).state == "running"
            time.sleep(0.002)
    assert len(writing.result()) == 50


def test_a_cache_with_only_the_index_is_no_base_model(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    (cached := tmp_path / "models--some--base/snapshots/abc").mkdir(parents=True)
    (cached.parent.parent / "refs").mkdir()
    (cached.parent.parent / "refs/main").write_text("abc")
    shutil.copy(base_folder("starter") / "model_index.json", cached)
    assert base_folder("some/base") is None
    shutil.copytree(base_folder("starter"), cached, dirs_exist_ok=True)
    assert base_folder("some/base") == cached


_NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.mark.parametrize("device", ["pretend", pytest.param("cuda", marks=_NEEDS_CUDA)])
def test_every_method_and_stage_keeps_to_its_device_and_resumes_there(tmp_path, device):
    source = save_dataset(tmp_path / "source", 2)
    save_nifti(tmp_path / "other/scan.nii.gz", as_other_modality(body(9)[0]))
    script = Path(__file__).with_name("pretend_gpu.py" if device == "pretend" else "every_stage.py")
    done = subprocess.run([sys.executable, script, source, tmp_path / "out"], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    lines = done.stdout.splitlines()
    if device == "pretend":
        assert "on two devices" in lines.pop(0)
    runs = {name: (int(operations), resumed) for name, operations, resumed in map(str.split, lines)}
    assert {*METHODS, "styled"} <= {*runs}
    assert all(operations > 500 for operations, _ in runs.values())
    assert {name for name, (_, resumed) in runs.items() if resumed == "False"} == {"drawn", "styles"}
    assert Model.load(tmp_path / "out/causal").card.training["device"] == device
