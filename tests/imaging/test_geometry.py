from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from phantoms import UPRIGHT_RAS, body, dice, save_nifti
from scipy.spatial.transform import Rotation

from napari_causaug import CausaugError, read_mask, read_scan, write_mask
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.probabilities import Probabilities
from napari_causaug.imaging.slicing import SliceGrid, Slicing

ORIENTATIONS = [np.array([order, flips]).T for order in permutations(range(3)) for flips in product((1, -1), repeat=3)]
IMAGE, LABELS = body()


def restored(grid, classes, values):
    certain = Probabilities.certain(classes)
    return grid.restore_labels(certain, certain.ranking(), values)


def turned(path, array, orientation, affine=UPRIGHT_RAS):
    nibabel.save(nibabel.Nifti1Image(array, affine).as_reoriented(orientation), path)
    return path


@pytest.mark.parametrize("plane", ["axial", "coronal", "sagittal"])
def test_all_48_orientations_give_the_same_slices_and_take_them_back(tmp_path, plane):
    slicing, upright = Slicing(plane, 4.0, 100), read_scan(save_nifti(tmp_path / "upright.nii", IMAGE))
    expected = SliceGrid(upright.geometry, slicing).images(upright).astype(int)
    for orientation in ORIENTATIONS:
        scan = read_scan(turned(tmp_path / "scan.nii", IMAGE, orientation))
        labels = read_mask(turned(tmp_path / "mask.nii", LABELS, orientation)).labels
        grid = SliceGrid(scan.geometry, slicing)
        assert np.array_equal(scan.geometry.upright(scan.voxels), IMAGE)
        assert np.abs(grid.images(scan) - expected).max() <= 1
        classes = grid.classes(labels, [1, 2])
        back = restored(grid, classes, [1, 2])
        assert min(dice(back == value, labels == value) for value in (1, 2)) > 96


def test_a_mask_in_any_voxel_order_lands_on_its_scan(tmp_path):
    scan = read_scan(save_nifti(tmp_path / "scan.nii", IMAGE))
    for orientation in ORIENTATIONS:
        mask = read_mask(turned(tmp_path / "mask.nii", LABELS, orientation), scan)
        assert np.array_equal(scan.geometry.upright(mask.labels), LABELS)


@given(
    st.tuples(*[st.floats(-40, 40)] * 3), st.integers(0, 47), st.sampled_from([".nii.gz", ".nrrd", ".seg.nrrd", ".mha"])
)
def test_an_oblique_mask_is_written_where_itk_finds_its_scan(tmp_path_factory, angles, number, suffix):
    folder, tilt = tmp_path_factory.mktemp("oblique"), np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    source = turned(folder / "mask.nii", LABELS, ORIENTATIONS[number], tilt @ UPRIGHT_RAS)
    write_mask(read_mask(source), folder / f"out{suffix}")
    before, after = (sitk.ReadImage(path) for path in (source, folder / f"out{suffix}"))
    assert np.array_equal(sitk.GetArrayFromImage(before), sitk.GetArrayFromImage(after))
    for corner in product((0, 9), repeat=3):
        assert np.allclose(
            before.TransformIndexToPhysicalPoint(corner), after.TransformIndexToPhysicalPoint(corner), atol=0.01
        )


@given(st.integers(40, 200), st.integers(40, 200), st.integers(60, 300))
def test_a_picture_goes_to_a_slice_and_back_without_a_shift(rows, columns, span):
    labels = np.zeros((1, rows, columns), np.uint8)
    labels[0, rows // 5 : rows // 2, columns // 2 : columns - 4] = 1
    grid = SliceGrid(Geometry.of_picture(rows, columns), Slicing("coronal", 2.0, span))
    back = restored(grid, grid.classes(labels, [1]), [1])
    pixel = max(rows, columns, span) / span
    assert np.abs(np.argwhere(back).mean(axis=0) - np.argwhere(labels).mean(axis=0)).max() <= 0.6 * pixel


def test_a_cropped_mask_is_placed_and_a_foreign_one_refused(tmp_path):
    scan = read_scan(save_nifti(tmp_path / "scan.nii", IMAGE))
    nibabel.save(nibabel.Nifti1Image(LABELS, UPRIGHT_RAS).slicer[1:, 5:, 3:], tmp_path / "cropped.nii")
    assert np.array_equal(scan.geometry.upright(read_mask(tmp_path / "cropped.nii", scan).labels), LABELS)
    elsewhere = UPRIGHT_RAS + np.outer([0, 0, 900, 0], [0, 0, 0, 1])
    with pytest.raises(CausaugError, match=r"far\.nii does not overlap"):
        read_mask(save_nifti(tmp_path / "far.nii", LABELS, elsewhere), scan)


def test_a_sheared_nifti_opens_and_its_header_is_repeated(tmp_path):
    sheared = UPRIGHT_RAS + np.outer([0.012, 0, 0, 0], [1, 0, 0, 0])
    write_mask(read_mask(save_nifti(tmp_path / "in.nii.gz", LABELS, sheared)), tmp_path / "out.nii.gz")
    before, after = (nibabel.load(tmp_path / name) for name in ("in.nii.gz", "out.nii.gz"))
    assert np.array_equal(before.affine, after.affine)
    assert after.header["qform_code"] == 0
