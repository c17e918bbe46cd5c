"""The plan follows what the masks show, and never their names."""

import json

import numpy as np
import pytest
from phantoms import UPRIGHT_RAS, body, save_nifti
from scipy.spatial.transform import Rotation
from slices import prepared

from napari_causaug import CausaugError, segment, train
from napari_causaug.api.planning import preview_plan
from napari_causaug.data.dataset import read_dataset
from napari_causaug.data.shape_priors import learn_shape_priors

SHAPE = (24, 48, 56)


def saved(folder, masks, names, affines=()):
    for number, labels in enumerate(masks):
        affine = affines[number] if affines else UPRIGHT_RAS
        save_nifti(folder / f"images/case{number}.nii.gz", body(number, labels.shape)[0], affine)
        save_nifti(folder / f"labels/case{number}.nii.gz", labels, affine)
    labels = {"background": 0} | {name: value for value, name in enumerate(names, 1)}
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


def cubes(*cubes):
    labels = np.zeros(SHAPE, np.uint8)
    for *corner, side in cubes:
        labels[*(slice(at, at + side) for at in corner)] = 1
    return labels


def test_a_lesion_is_told_from_an_organ_whatever_they_are_called(tmp_path, dataset):
    places = [(3, 5, 5, 4), (5, 30, 35, 12), (9, 8, 40, 7), (4, 28, 6, 15), (12, 20, 20, 5)]
    plan = preview_plan(saved(tmp_path / "a", [cubes(each) for each in places], ["liver"]))
    assert (plan.prior("liver").lesion, plan.network_input.any_orientation) == (True, True)
    plan = preview_plan(saved(tmp_path / "b", [body(seed)[1] for seed in range(5)], ["tumour", "metastasis"]))
    assert (plan.shape_priors, plan.network_input.any_orientation) == ({}, False)
    assert preview_plan(dataset, kind="lesion").prior("liver").lesion


def test_a_healthy_case_teaches_where_the_structure_is_a_lesion(tmp_path):
    places = [(3, 5, 5, 4), (5, 30, 35, 12), (9, 8, 40, 7), (4, 28, 6, 15)]
    folder = saved(tmp_path / "a", [cubes(), *map(cubes, places)], ["tumour"])
    healthy = prepared(read_dataset(folder), tmp_path / "cache").training[0]
    assert healthy.known.all()
    assert not healthy.present.any()


def test_small_pieces_beside_a_large_one_are_not_taken_for_slips(tmp_path):
    large, small = (3, 4, 4, 18), [(5, 30, 30, 3), (12, 40, 10, 3), (15, 10, 45, 3)]
    for name, pieces, one_piece in (("many", small, False), ("one", [(5, 30, 30, 1)], True)):
        own = prepared(read_dataset(saved(tmp_path / name, [cubes(large, *pieces)] * 3, ["x"])), tmp_path / "cache")
        assert learn_shape_priors(own.training, own.structures)["x"].one_piece == one_piece


def test_oblique_stacks_are_each_sliced_in_their_own_plane(tmp_path):
    turns = [np.pad(Rotation.random(rng=seed).as_matrix(), (0, 1)) + np.diag([0, 0, 0, 1]) for seed in range(5)]
    affines = [turn @ UPRIGHT_RAS @ np.diag([2, 1, 1, 1]) for turn in turns]
    folder = saved(tmp_path / "a", [body(seed)[1] for seed in range(5)], ["x", "y"], affines)
    plan = preview_plan(folder)
    assert (plan.slicing.plane, plan.network_input.any_orientation) == ("acquired", True)
    assert {len(each) for each in prepared(read_dataset(folder), tmp_path / "cache").training} == {12}


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("spine-ct", ("plane sagittal", "a row from L1 to L5"), "lesions"),
        ("body-ct", ("plane axial", "network wide"), "orientation any"),
        ("sarcoma-mri", ("lesions:", "orientation any"), "row"),
        ("heart-us", ("orientation upright",), "lesions"),
    ],
)
def test_the_command_shows_the_plan_of_real_sets(data, causaug, name, said, unsaid):
    printed = " ".join(causaug("plan", data / name, "--device", "cpu").split())
    assert [each for each in (*said, unsaid) if each in printed] == list(said)


def test_the_user_overrides_the_plan(dataset, causaug):
    printed = causaug("plan", dataset, "--plane", "coronal", "--pixel-mm", 4, "--orientation", "any")
    assert "plane coronal; pixels of 4 mm; orientation any" in printed


def test_the_large_network_sees_the_slices_around(dataset, tmp_path):
    model = train(dataset, tmp_path / "m.causaug", steps=2, batch=2, network="large", pixel_mm=6)
    plan = model.card.plan
    assert (plan.network, len(plan.network_input.context_mm)) == ("large", 2)
    slices = np.random.default_rng(0).random((1, 3, 96, 96), np.float32)
    assert model.logits(slices).shape == (1, 3, 96, 96)
    assert not np.array_equal(model.logits(slices), model.logits(slices * np.float32([1, 0, 0])[:, None, None]))
    assert segment(dataset / "images/case0.nii.gz", model).labels.shape == (56, 48, 12)
    with pytest.raises(CausaugError, match="large network is for"):
        train(dataset, tmp_path / "n.causaug", steps=2, network="large", method="dualnorm")


def test_the_large_network_gets_finer_pixels(data):
    large, compact = (preview_plan(data / "abdomen-ct", network=name).slicing for name in ("large", "compact"))
    assert large.pixel_mm < 0.8 * compact.pixel_mm
