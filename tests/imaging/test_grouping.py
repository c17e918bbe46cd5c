import gzip
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from phantoms import body, save_series
from pydicom.uid import generate_uid

from napari_causaug import CausaugError, read_mask, read_scan, write_mask
from napari_causaug.imaging.formats.stored import SeveralScans
from napari_causaug.imaging.mask import Mask, Structure

IMAGE = body()[0]
HEIGHTS = 12.0 * np.arange(12)
VISIT = {"StudyInstanceUID": "1.2.1", "FrameOfReferenceUID": "1.2.2"}
ONE_SERIES = VISIT | {"SeriesInstanceUID": "1.2.3"}


def upright(scan):
    return scan.geometry.upright(scan.voxels)


def numbered_from(start):
    return lambda index, dataset: dataset.update({"InstanceNumber": start + index})


def assert_takes_dicom_masks(scan, folder):
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[0, 5:20, 10:40] = labels[-2:, 25:40, 3:9] = 1
    for name in ("a.dcm", "a.rtstruct.dcm"):
        write_mask(Mask(labels, scan.geometry, (Structure.named(1),)), folder / name)
        assert np.array_equal(read_mask(folder / name, scan).labels, labels)


@pytest.mark.parametrize("acquisitions", [(1, 2), (1, 1)])
@pytest.mark.parametrize("offset", [6, 2, 42])
def test_passes_between_each_other_are_two_scans(tmp_path, acquisitions, offset):
    for index, number in enumerate(acquisitions):
        fields = ONE_SERIES | {"AcquisitionNumber": number, "each": numbered_from(12 * index)}
        save_series(tmp_path, IMAGE + index, HEIGHTS + offset * index, prefix=f"{index}-", **fields)
    with pytest.raises(SeveralScans, match="holds 2 scans"):
        read_scan(tmp_path)
    for index in (0, 1):
        assert np.array_equal(upright(read_scan(tmp_path, series=index + 1)), IMAGE + index)


def test_odd_and_even_slices_of_one_volume_stay_one(tmp_path):
    save_series(tmp_path, IMAGE, each=lambda index, dataset: dataset.update({"AcquisitionNumber": index % 2}))
    assert np.array_equal(upright(read_scan(tmp_path)), IMAGE)


@pytest.mark.parametrize("ids", [ONE_SERIES, VISIT])
@pytest.mark.parametrize("repeated", [0, 1])
def test_runs_that_continue_each_other_are_one_scan(tmp_path, ids, repeated):
    for number, run in enumerate((slice(0, 6 + repeated), slice(6, 12))):
        save_series(tmp_path / "s", IMAGE[run], HEIGHTS[run], prefix=f"{number}-", AcquisitionNumber=number, **ids)
    scan = read_scan(tmp_path / "s")
    assert np.array_equal(upright(scan), IMAGE)
    assert_takes_dicom_masks(scan, tmp_path)
    true = {each.SOPInstanceUID: each.SeriesInstanceUID for each in map(pydicom.dcmread, (tmp_path / "s").iterdir())}
    for item in pydicom.dcmread(tmp_path / "a.dcm").ReferencedSeriesSequence:
        assert {true[each.ReferencedSOPInstanceUID] for each in item.ReferencedInstanceSequence} == {
            item.SeriesInstanceUID
        }


def test_a_phase_of_two_runs_is_one_of_two_scans(tmp_path):
    for number, (run, offset) in enumerate(((slice(0, 6), 0), (slice(6, 12), 0), (slice(0, 12), 5))):
        fields = ONE_SERIES | {"AcquisitionNumber": number}
        save_series(tmp_path, IMAGE[run] + offset, HEIGHTS[run] + offset, prefix=f"{number}-", **fields)
    assert np.array_equal(upright(read_scan(tmp_path, series=1)), IMAGE)
    assert np.array_equal(upright(read_scan(tmp_path, series=2)), IMAGE + 5)


@pytest.mark.parametrize(
    "second", [ONE_SERIES | {"PatientID": "2"}, VISIT | {"PatientID": "2"}, {}, VISIT | {"SeriesDescription": "late"}]
)
def test_runs_of_another_patient_or_scan_are_never_joined(tmp_path, second):
    save_series(tmp_path, IMAGE[:6], HEIGHTS[:6], prefix="a", **ONE_SERIES)
    save_series(tmp_path, IMAGE[6:], HEIGHTS[6:], prefix="b", **second)
    with pytest.raises(SeveralScans, match="holds 2 scans"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    "keywords",
    [["SeriesInstanceUID"], ["SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"], ["PatientID"]],
)
def test_ids_that_differ_for_each_slice_leave_one_scan(tmp_path, keywords):
    save_series(tmp_path / "s", IMAGE, each=lambda _, dataset: dataset.update({k: generate_uid() for k in keywords}))
    for path in (tmp_path / "s", tmp_path / "s/007"):
        scan = read_scan(path)
        assert np.array_equal(upright(scan), IMAGE)
    if "PatientID" not in keywords:
        assert_takes_dicom_masks(scan, tmp_path)


def test_single_slices_of_many_patients_stay_apart(tmp_path):
    save_series(
        tmp_path, IMAGE, each=lambda n, dataset: dataset.update({"SeriesInstanceUID": f"1.{n}", "PatientID": f"p{n}"})
    )
    with pytest.raises(SeveralScans, match="holds 12 scans"):
        read_scan(tmp_path)


def one_file(tmp_path, without=(), **fields):
    dataset = pydicom.dcmread(save_series(tmp_path / "s", IMAGE[:1]) / "000")
    dataset.PixelData = (IMAGE + 1100).astype("<u2").tobytes()
    dataset.update({"NumberOfFrames": 12} | fields)
    for keyword in without:
        del dataset[keyword]
    dataset.save_as(tmp_path / "v.dcm")
    return tmp_path / "v.dcm"


@pytest.mark.parametrize("fields", [{"SpacingBetweenSlices": -12}, {"GridFrameOffsetVector": (-HEIGHTS).tolist()}])
def test_frames_with_only_a_step_are_a_volume(tmp_path, fields):
    scan = read_scan(one_file(tmp_path, **fields))
    assert np.array_equal(upright(scan), IMAGE)
    assert scan.geometry.matches(read_scan(save_series(tmp_path / "true", IMAGE)).geometry)
    assert_takes_dicom_masks(scan, tmp_path)


def test_frames_without_any_position_have_no_sides_and_a_film_is_no_volume(tmp_path):
    unplaced = ("ImagePositionPatient", "ImageOrientationPatient")
    scan = read_scan(one_file(tmp_path, unplaced))
    assert np.array_equal(scan.voxels, IMAGE)
    assert (scan.geometry.voxel_ml, scan.geometry.has_sides) == (pytest.approx(0.432), False)
    with pytest.raises(SeveralScans):
        read_scan(one_file(tmp_path, unplaced, FrameTime=33))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_mosaic_is_the_volume_that_nibabel_reads(tmp_path):
    from nibabel.nicom.dicomwrappers import wrapper_from_file

    with gzip.open(Path(nibabel.__file__).parent / "nicom/tests/data/siemens_dwi_0.dcm.gz") as stream:
        dataset = pydicom.dcmread(stream)
    dataset.PixelData = np.random.default_rng(0).integers(0, 4000, dataset.pixel_array.shape, np.uint16).tobytes()
    dataset.save_as(path := tmp_path / "mosaic.dcm")
    theirs, scan = wrapper_from_file(path), read_scan(path)
    index = np.indices(theirs.image_shape).reshape(3, -1)[:, ::7]
    ours = nibabel.affines.apply_affine(np.linalg.inv(scan.geometry.affine) @ theirs.affine, index.T)
    assert scan.voxels.size == np.prod(theirs.image_shape)
    assert np.abs(ours - ours.round()).max() < 0.02
    assert np.array_equal(scan.voxels[*ours.round().astype(int).T], theirs.get_data()[*index])
    assert_takes_dicom_masks(scan, tmp_path / "masks")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_mosaic_without_its_private_header_is_refused(tmp_path):
    dataset = pydicom.dcmread(Path(nibabel.__file__).parent / "nicom/tests/data/0.dcm")
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(CausaugError, match="is a mosaic"):
        read_scan(tmp_path / "a.dcm")


@pytest.mark.parametrize(("suffix", "pack"), [(".dcm.gz", gzip.compress), (".img", bytes)])
def test_dicom_opens_gzipped_or_under_another_formats_suffix(tmp_path, suffix, pack):
    for path in list(save_series(tmp_path / "s", IMAGE).iterdir()):
        path.with_suffix(suffix).write_bytes(pack(path.read_bytes()))
        path.unlink()
    for path in (
        tmp_path / "s",
        tmp_path / f"s/007{suffix}",
        shutil.make_archive(tmp_path / "a", "zip", tmp_path / "s"),
    ):
        assert np.array_equal(upright(read_scan(path)), IMAGE)
