import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from phantoms import NAMES, body, dice, save_nifti

from napari_causaug import CausaugError, Model, read_mask, read_scan, score, segment, write_mask
from napari_causaug.data.sample import Sample
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.probabilities import Probabilities, Region
from napari_causaug.imaging.writing import write_scan
from napari_causaug.inference.brightness import weight_by_brightness
from napari_causaug.inference.components import filter_components
from napari_causaug.inference.model import find_model
from napari_causaug.plan.plan import BrightnessWeighting, ComponentFilter, ShapePrior

SCAN = read_scan(SAMPLE_CT)
MASK = segment(SCAN)


def test_the_organs_lie_on_the_right_sides_and_not_in_the_lungs():
    left = {
        each.name: (SCAN.geometry.affine @ [*np.argwhere(MASK.labels == each.value).mean(axis=0), 1])[0]
        for each in MASK.structures
    }
    assert max(left["liver"], left["right kidney"]) + 50 < min(left["spleen"], left["left kidney"])
    assert np.mean(SCAN.voxels[MASK.labels > 0] < -500) < 0.02


def test_a_held_out_series_is_segmented_well(data):
    found = score(segment(data / "abdomen-ct-dicom/series"), data / "abdomen-ct-dicom/liver.nii.gz")
    assert found.structures["liver"]["dice"] > 92


def test_voxel_order_and_padding_do_not_change_the_mask(tmp_path):
    write_scan(
        replace(SCAN, voxels=np.where(SCAN.voxels < -1000, -3024, SCAN.voxels).astype(np.int16)), tmp_path / "a.nii"
    )
    nibabel.save(nibabel.load(tmp_path / "a.nii").as_reoriented([[2, -1], [0, -1], [1, 1]]), tmp_path / "b.nii")
    write_mask(segment(tmp_path / "b.nii"), tmp_path / "mask.nii")
    assert np.mean(read_mask(tmp_path / "mask.nii", SCAN).labels != MASK.labels) < 1e-4


def test_a_few_bright_voxels_do_not_change_an_mri_mask(data):
    scan = read_scan(data / "abdomen-mri/images/chaos-37.nii.gz")
    spiked = scan.voxels.astype(np.float32)
    spiked.flat[::9973] = 30000
    assert dice(segment(scan).labels > 0, segment(replace(scan, voxels=spiked)).labels > 0) > 99


def test_a_scan_of_something_else_says_so():
    neck = np.where(SCAN.geometry.from_upright(np.indices(SCAN.voxels.shape)[0]) < 12, SCAN.voxels, -1000)
    assert "does not seem to show" in segment(replace(SCAN, voxels=neck), "abdomen").notes[0]


def test_segmenting_loads_no_torch():
    code = f"import sys, napari_causaug; napari_causaug.segment({str(SAMPLE_CT)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def cleaned(classes, sureness, *priors):
    """The voxels that are left of each class, if the network is this sure of them all."""
    certain = Probabilities.certain(classes).regions
    found = Probabilities(
        classes.shape, {i: Region(each.box, each.values // 255 * sureness) for i, each in certain.items()}
    )
    sample = Sample(np.zeros(classes.shape, np.uint8), np.ones(3), probabilities=found)
    left = filter_components(sample, ComponentFilter(), {str(i): prior for i, prior in enumerate(priors)})
    return [np.sum(left.ranking().classes == value + 1) for value in range(len(priors))]


def test_clean_up_keeps_a_second_lesion_but_a_second_organ_only_if_the_network_is_sure():
    classes = np.zeros((9, 30, 30), np.uint8)
    classes[2:7, 2:12, 2:12] = classes[3:5, 20:23, 2:5] = 1
    classes[2:7, 2:12, 15:25] = classes[3:5, 20:23, 20:23] = 2
    priors = (ShapePrior(one_piece=True), ShapePrior(lesion=True))
    assert cleaned(classes, 220, *priors) == [500, 518]
    assert cleaned(classes, 255, *priors) == [518, 518]


def test_clean_up_keeps_an_organ_that_lies_far_from_its_usual_place_and_those_of_an_unsure_network():
    classes = np.zeros((150, 30, 30), np.uint8)
    classes[2:12, 2:12, 2:12], classes[135:140, 2:12, 15:25] = 1, 2
    priors = (ShapePrior(one_piece=True), ShapePrior(one_piece=True, neighbour_mm={"0": 0}))
    assert cleaned(classes, 220, *priors) == [1000, 0]
    assert cleaned(classes, 255, *priors) == [1000, 500]
    assert cleaned(classes[:20], 150, priors[0]) == [1000]


def test_damaged_newer_and_bloated_models_are_refused(tmp_path):
    (tmp_path / "cut.causaug").write_bytes(find_model("abdomen").read_bytes()[:100_000])
    for name, card in (("newer", json.dumps({"format_version": 99})), ("bloated", " " * 2**23)):
        with zipfile.ZipFile(tmp_path / f"{name}.causaug", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("card.json", card)
    for name, cause in (("cut", "damaged"), ("newer", "newer"), ("bloated", "over 4 MB")):
        with pytest.raises(CausaugError, match=f"{name}.causaug .*{cause}"):
            Model.load(tmp_path / f"{name}.causaug")


def test_scores_match_structures_by_name_and_join_sides(tmp_path):
    truth = read_mask(save_nifti(tmp_path / "a.nii", body()[1]))
    predicted = replace(
        truth,
        labels=np.array([0, 7, 1], np.uint8)[truth.labels],
        structures=(Structure.named(1, "Lung_L"), Structure.named(7, "RightLung")),
    )
    sided = replace(truth, structures=(Structure.named(1, "right lung"), Structure.named(2, "left lung")))
    joined = replace(truth, labels=np.uint8(truth.labels > 0), structures=(Structure.named(1, "lungs"),))
    assert [list(score(predicted, each).structures.values()) for each in (sided, joined)] == [
        [{"dice": 100, "hd95": 0, "surface_dice": 100}] * count for count in (2, 1)
    ]
    with pytest.raises(CausaugError, match="share no structure"):
        score(predicted, replace(joined, structures=(Structure.named(1, "heart"),)))


def test_an_xray_gets_the_lungs_model_also_with_a_made_up_pixel_size(data, tmp_path):
    path = min((data / "lung-xray/images").iterdir())
    mask = segment(path)
    assert score(mask, data / "lung-xray/labels" / f"{path.stem}.png").mean["dice"] > 85
    large = np.kron(read_scan(path).voxels[0], np.ones((3, 3), np.uint8))
    converted = segment(save_nifti(tmp_path / "a.nii", large.T, np.diag([-1, -1, 1, 1])))
    assert dice(converted.labels[:, ::3, ::3] == 1, mask.labels == 1) > 97


def test_unsure_voxels_are_settled_by_the_brightness_of_what_is_sure():
    """Four bands: sure organ, a doubted lobe that looks like it, doubted fat that looks like the rest, and the rest."""
    images = np.tile(np.repeat(np.uint8([180, 180, 60, 60]), 10), (3, 20, 1))
    chances = np.tile(np.repeat(np.uint8([250, 90, 160, 5]), 10), (3, 20, 1))
    images[1, 4:9, 2:7] = 60  # A cyst, of which the network is sure.
    chances[0, 0, 15] = 0
    given = Probabilities(images.shape, {1: Region(tuple(slice(0, side) for side in images.shape), chances)})
    refined = weight_by_brightness(Sample(images, np.ones(3), probabilities=given), BrightnessWeighting())
    found = refined.ranking().classes
    assert found[1, 2:-2, 1:19].all()
    assert not found[1, 2:-2, 21:-1].any()
    assert refined.regions[1].values[0, 0, 15] == 0


@pytest.mark.parametrize("folder", ["labels", "labelsTr", "masks"])
def test_what_nobody_annotated_is_not_scored(tmp_path, folder):
    labels = body()[1]
    partial = np.where(np.arange(len(labels))[:, None, None] < 6, 3, labels).astype(np.uint8)
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": NAMES | {"ignore": 3}}))
    truth = save_nifti(tmp_path / folder / "a.nii", partial)
    found = score(save_nifti(tmp_path / "predicted/a.nii", labels), truth).structures
    assert {name: each["dice"] for name, each in found.items()} == {"liver": 100, "left kidney": 100}
