"""The quality estimate, the check of orientation, and the choice of a ready model."""

from dataclasses import replace

import numpy as np
import pytest
from phantoms import dice
from scipy.spatial.transform import Rotation

from napari_causaug import Model, NoModelFits, read_mask, read_scan, score, segment
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.scan import Scan

SCAN = read_scan(SAMPLE_CT)
MODEL = Model.load("abdomen")
MASK = segment(SCAN, MODEL)


def flipped(scan, *upright_axes):
    return replace(scan, voxels=np.flip(scan.voxels, [scan.geometry.upright_axes[axis] for axis in upright_axes]))


def in_noise(hounsfield):
    """The mask of the scan with this much noise, and each structure's Dice with that of the clean one."""
    noise = np.random.default_rng(0).normal(0, hounsfield, SCAN.voxels.shape)
    found = segment(replace(SCAN, voxels=SCAN.voxels + noise), MODEL)
    return found, {each.name: dice(found.labels == each.value, MASK.labels == each.value) for each in MASK.structures}


def test_a_good_mask_is_trusted_also_in_the_noise_of_a_low_dose():
    found, overlap = in_noise(15)  # In voxels of 90 mm³; over 100 HU in those of a scanner.
    assert len(MASK.quality) == len(found.quality) == 4
    assert min(overlap.values()) > 85
    assert min(*MASK.quality.values(), *found.quality.values()) > 80


@pytest.mark.parametrize(
    "name",
    [
        "spleen",
        pytest.param("liver", marks=pytest.mark.xfail(strict=True, reason="It is sure that a lung is the liver.")),
    ],
)
def test_a_wrong_mask_of_a_ruined_scan_is_not_trusted(name):
    found, overlap = in_noise(500)
    assert overlap[name] < 50
    assert found.quality[name] < LOW_QUALITY


@pytest.mark.parametrize(("axes", "said"), [((2,), "mirrored"), ((1, 2), "upside down")])
def test_a_scan_that_is_the_wrong_way_round_is_noticed(axes, said):
    assert not any("seems to be" in note for note in MASK.notes)
    named = segment(flipped(SCAN, *axes), MODEL)
    assert said in named.notes[0]
    assert max(named.quality.values(), default=0) < LOW_QUALITY
    with pytest.raises(NoModelFits, match=said):
        segment(flipped(SCAN, *axes))


def test_an_oblique_stack_gets_the_mask_of_the_upright_one(data):
    scan = read_scan(data / "abdomen-mri/images/chaos-38.nii.gz")
    upright, turn = segment(scan, MODEL), np.eye(4)
    for seed in range(3):
        turn[:3, :3] = Rotation.random(rng=seed).as_matrix()
        geometry = Geometry(scan.geometry.shape, turn @ scan.geometry.affine)
        assert geometry.tilt > 20
        found = segment(replace(scan, geometry=geometry), MODEL)
        assert min(dice(found.labels == value, upright.labels == value) for value in (1, 2, 3, 4)) > 99


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("abdomen-mri", "abdomen"),
        ("body-mri", "abdomen"),
        ("lung-ct", "lungs"),
        ("lung-xray", "lungs"),
        ("heart-mri", "heart"),
        ("heart-us", "heart-ultrasound"),
    ],
)
def test_a_scan_that_was_held_out_gets_its_model_and_a_good_mask(data, name, model):
    path = max((data / name / "images").iterdir())
    mask = segment(path)
    assert mask.model == model
    (truth,) = (data / name / "labels").glob(f"{path.name.split('.')[0]}.*")
    found = score(mask, read_mask(truth)).structures
    assert np.mean([each["dice"] for each in found.values()]) > 80


def test_an_xray_with_a_black_border_gets_the_lungs(data):
    voxels = np.pad(read_scan(min((data / "lung-xray/images").iterdir())).voxels, ((0, 0), (40, 40), (40, 40)))
    assert segment(Scan(voxels, Geometry.of_picture(*voxels.shape[1:]))).model == "lungs"


@pytest.mark.parametrize(
    "path",
    ["formats/single-files/693_J2KR.dcm", "formats/single-files/RG3_J2KI.dcm", "sarcoma-ct/images/sts-30.nii.gz"],
)
def test_a_head_or_a_limb_gets_no_mask_unless_a_model_is_named(data, path):
    with pytest.raises(NoModelFits, match="No ready model"):
        segment(data / path)
    assert max(segment(data / path, MODEL).quality.values(), default=0) < LOW_QUALITY
