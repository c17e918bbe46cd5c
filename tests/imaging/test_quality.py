"""A mask's quality estimate, what its edge cuts off, and measuring many structures at once."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from phantoms import body, save_series

from napari_causaug import Project, read_mask, read_scan, write_mask
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import LOW_QUALITY, Authorship
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.regions import bounding_boxes, voxel_counts
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.imaging.summary import Summary

IMAGE, LABELS = body()
STRUCTURES = tuple(Structure.named(*each) for each in enumerate(("liver", "left kidney", "spleen"), 1))
QUALITY = {"liver": LOW_QUALITY, "left kidney": LOW_QUALITY - 1}


@pytest.fixture
def scan(tmp_path):
    return read_scan(save_series(tmp_path / "series", IMAGE))


@pytest.fixture
def mask(scan):
    authors = {each.value: Authorship("predicted", "mine", quality=QUALITY.get(each.name)) for each in STRUCTURES}
    labels = scan.geometry.from_upright(LABELS).copy()
    return Mask(labels, scan.geometry, STRUCTURES, provenance=scan.provenance(authors))


def test_only_what_is_under_the_threshold_is_low(mask):
    assert Summary.of(mask).low_quality == ["left kidney"]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".dcm", ".rtstruct.dcm"])
def test_it_survives_saving(scan, mask, tmp_path, suffix):
    write_mask(mask, tmp_path / f"mask{suffix}")
    read = read_mask(tmp_path / f"mask{suffix}", scan)
    assert (read.quality, read.model) == (QUALITY, "mine")


def test_it_ends_for_the_structure_that_a_script_or_another_program_edits(mask, tmp_path):
    write_mask(mask, tmp_path / "mask.nii.gz")
    file = nibabel.load(tmp_path / "mask.nii.gz")
    voxels = np.asarray(file.dataobj).copy()
    voxels[0, 0, 0] = mask.labels[0, 0, 0] = 1
    nibabel.save(nibabel.Nifti1Image(voxels, file.affine, file.header), tmp_path / "edited.nii.gz")
    assert mask.quality == read_mask(tmp_path / "edited.nii.gz").quality == {"left kidney": QUALITY["left kidney"]}


def test_a_project_keeps_it_through_approval_but_not_through_an_edit_of_the_same_size(scan, mask, tmp_path):
    project = Project.create(tmp_path / "project")
    case = project.add_scan(scan, mask)
    project.approve(case.id)
    base = project.read_mask(case.id, scan)
    assert base.quality == QUALITY
    moved = base.labels.copy()
    moved[tuple(np.argwhere(moved == 2)[0])], moved[0, 0, 0] = 0, 2
    project.save_edit(case.id, scan, base, replace(base, labels=moved), None, "axial")
    assert project.read_mask(case.id, scan).quality == {"liver": QUALITY["liver"]}


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 6, 7), (6, 1, 7), (6, 7, 1)])
def test_a_structure_is_cut_off_by_any_face_but_those_of_a_one_voxel_axis(shape):
    middle = [length // 2 for length in shape]
    for axis, end in ((axis, end) for axis in range(3) for end in (0, -1) if shape[axis] > 1):
        labels = np.zeros(shape, np.uint8)
        labels[tuple(middle)], labels[(*middle[:axis], end, *middle[axis + 1 :])] = 1, 2
        found = Mask(labels, Geometry(shape, np.eye(4)), STRUCTURES).cut_off
        assert found == {"liver": False, "left kidney": True, "spleen": False}


@given(
    arrays(np.uint32, array_shapes(min_dims=3, max_dims=3, max_side=6), elements=st.sampled_from([0, 1, 7, 2**23])),
    st.permutations(range(3)),
    st.sampled_from([1, 2**20]),
)
def test_one_pass_finds_what_a_pass_for_each_value_does(labels, order, block):
    labels = np.flip(labels.transpose(order), 1)
    values = np.unique(labels[labels > 0]).tolist()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari_causaug.imaging.regions._BLOCK_VOXELS", block)
        assert voxel_counts(labels) == {value: np.sum(labels == value) for value in values}
        assert bounding_boxes(labels) == {value: bounding_box(labels == value) for value in values}
