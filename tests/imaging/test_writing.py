import gzip
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from phantoms import PATIENT, body, save_nifti, save_series
from PIL import Image, PngImagePlugin

from napari_causaug import CausaugError, read_mask, read_scan, write_mask
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import Authorship, DicomSource
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import write_own, write_scan

IMAGE, LABELS = body()
STRUCTURES = (Structure.named(1, "liver"), Structure.named(2, "kidney"))
PLACE = {"FrameOfReferenceUID": "1.2.1", "StudyInstanceUID": "1.2.2", "SeriesInstanceUID": "1.2.3"}


def patch_on(geometry):
    labels = np.zeros(geometry.shape, np.uint8)
    labels[0, 5:20, 10:40], labels[-1, 25:40, 3:9] = 1, 2
    return Mask(labels, geometry, STRUCTURES)


def assert_kept_whole(scan, folder):
    write_own(folder / "copy.nii.gz", scan)
    back = read_scan(folder / "copy.nii.gz")
    assert back.id == scan.id
    assert np.array_equal(back.voxels, scan.voxels)
    assert np.array_equal(back.geometry.affine, scan.geometry.affine)
    for name in ("shape", "has_size", "has_position", "has_sides", "acquired_planes"):
        assert getattr(back.geometry, name) == getattr(scan.geometry, name)


@pytest.mark.parametrize(
    "name", ["single-files/RG3_J2KI.dcm", "single-files/mlut_18.dcm", "irregular/gantry-tilt", "irregular/uneven-step"]
)
def test_our_nifti_gives_back_the_very_same_scan(data, tmp_path, name):
    assert_kept_whole(read_scan(data / "formats" / name), tmp_path)


def test_a_picture_stays_one_in_our_nifti_until_another_program_places_it(tmp_path):
    Image.fromarray((IMAGE[6] + 1100).astype(np.uint16)).save(tmp_path / "a.png")
    assert_kept_whole(read_scan(tmp_path / "a.png"), tmp_path)
    image = nibabel.load(tmp_path / "copy.nii.gz")
    nibabel.save(nibabel.Nifti1Image(image.dataobj, np.diag([2, 3, 4, 1]), image.header), tmp_path / "placed.nii")
    placed = read_scan(tmp_path / "placed.nii").geometry
    assert (placed.has_size, placed.spacing.tolist()) == (True, [4, 3, 2])


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("tilt", [0.33, -0.002])
def test_a_tilted_mask_lies_right_in_itk_and_comes_back_from_it(tmp_path, name, tilt):
    scan = read_scan(save_series(tmp_path / "s", IMAGE, tilt=tilt))
    mask = Mask(scan.geometry.from_upright(LABELS), scan.geometry, STRUCTURES)
    write_mask(mask, tmp_path / name)
    image = sitk.ReadImage(tmp_path / name)
    theirs = [
        image.TransformIndexToPhysicalPoint(at[::-1].tolist()) for at in np.argwhere(sitk.GetArrayFromImage(image))
    ]
    ours = nibabel.affines.apply_affine(scan.geometry.affine, np.argwhere(mask.labels))
    assert np.abs(ours - theirs).max() <= 3  # Half a pixel.
    sitk.WriteImage(image, tmp_path / f"again-{name}")
    for each in (name, f"again-{name}"):
        assert np.array_equal(read_mask(tmp_path / each, scan).labels, mask.labels)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float32", "float64"])
def test_itk_reads_every_type_and_a_long_header(tmp_path, name, dtype):
    scan = read_scan(save_nifti(tmp_path / "in.nii", IMAGE))
    listed = tuple(Structure.named(value, f"rib  number {value}") for value in range(1, 250))
    provenance = scan.provenance({each.value: Authorship("predicted", "a model") for each in listed})
    write_mask(Mask(LABELS.T.astype(dtype), scan.geometry, listed, provenance=provenance), tmp_path / name)
    voxels = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / name))
    assert (voxels.dtype, voxels.tolist()) == (dtype, LABELS.T.tolist())
    back = read_mask(tmp_path / name)
    assert (back.structures, back.provenance) == (listed, provenance)


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm"])
@pytest.mark.parametrize("change", [{"PatientID": "2"}, {"FrameOfReferenceUID": "1.9"}, {"SeriesInstanceUID": "1.9"}])
def test_no_dicom_mask_refers_to_a_series_that_took_the_place_of_its_own(tmp_path, name, change):
    mask = patch_on(read_scan(save_series(tmp_path / "s", IMAGE, **PLACE)).geometry)
    save_series(tmp_path / "s", IMAGE, **PLACE | change)
    with pytest.raises(CausaugError, match="has changed since"):
        write_mask(mask, tmp_path / name)
    save_series(tmp_path / "s", IMAGE, prefix="back", **PLACE)
    write_mask(mask, tmp_path / name)
    assert pydicom.dcmread(tmp_path / name).PatientID == PATIENT["PatientID"]


def test_a_series_without_a_stored_identity_is_known_by_its_voxels(tmp_path):
    scan = read_scan(save_series(tmp_path / "s", IMAGE))
    write_own(copy := tmp_path / "copy.nii.gz", scan)
    mask = patch_on(replace(read_scan(copy).geometry, dicom_source=DicomSource(tmp_path / "s", copy=copy)))
    write_mask(mask, tmp_path / "a.dcm")
    save_series(tmp_path / "s", body(1)[0])
    with pytest.raises(CausaugError, match="has changed since"):
        write_mask(mask, tmp_path / "b.dcm")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["RG1_J2KI.dcm", "RG3_J2KI.dcm"])
@pytest.mark.parametrize("kind", ["copy.png", "copy.nii"])
def test_an_xray_takes_a_dicom_seg_that_was_drawn_on_its_copy(data, tmp_path, name, kind):
    shutil.copy(data / "formats/single-files" / name, source := tmp_path / name)
    scan, copy = read_scan(source), tmp_path / kind
    if kind.endswith("png"):
        stretched = np.interp(scan.voxels[0], (scan.voxels.min(), scan.voxels.max()), (0, 65535))
        Image.fromarray(stretched.astype(np.uint16)).save(copy, compress_level=1)
    else:
        save_nifti(copy, scan.voxels.T, np.diag([-1, -1, 1, 1]) @ scan.geometry.affine[:, [2, 1, 0, 3]])
    drawn_on = read_scan(copy)
    drawn_on = replace(drawn_on, geometry=replace(drawn_on.geometry, dicom_source=DicomSource(source, copy=copy)))
    write_mask(mask := patch_on(drawn_on.geometry), tmp_path / "a.dcm")
    for each in (scan, drawn_on):
        assert np.array_equal(read_mask(tmp_path / "a.dcm", each).labels, mask.labels)
    other = pydicom.dcmread(source)
    other.set_pixel_data(other.pixel_array[::-1].copy(), "MONOCHROME1", other.BitsStored)
    other.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    other["PixelData"].is_undefined_length = False
    other.save_as(source)
    with pytest.raises(CausaugError, match="has changed since"):
        write_mask(mask, tmp_path / "b.dcm")


def test_a_series_with_an_empty_character_set_takes_a_dicom_seg(data, tmp_path):
    scan = read_scan(data / "formats/dicom-seg/ct-3slice")
    write_mask(mask := patch_on(scan.geometry), tmp_path / "a.dcm")
    assert np.array_equal(read_mask(tmp_path / "a.dcm", scan).labels, mask.labels)


@pytest.mark.parametrize("source", ["in.nrrd", "in.mha", "in.nii", "in.png", "in.tif"])
def test_no_patient_tag_is_passed_on(tmp_path, source):
    name, path = PATIENT["PatientName"], tmp_path / source
    if source in ("in.png", "in.tif"):
        (text := PngImagePlugin.PngInfo()).add_text("Patient", name)
        Image.fromarray(LABELS[7]).save(path, pnginfo=text, description=f"patient={name}")
    else:
        image = sitk.GetImageFromArray(LABELS[7:8])
        for key in ("PatientName", "ITK_FileNotes", "aux_file"):
            image.SetMetaData(key, name)
        sitk.WriteImage(image, path)
    assert name.encode() in path.read_bytes()
    for suffix in (".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".png", ".tif"):
        write_scan(read_scan(path), tmp_path / f"out/scan{suffix}")
        write_mask(read_mask(path), tmp_path / f"out/mask{suffix}")
    for written in (tmp_path / "out").iterdir():
        assert name.encode() not in (gzip.decompress if written.suffix == ".gz" else bytes)(written.read_bytes())


@pytest.mark.parametrize(
    "suffix", [".nii", ".nii.gz", ".nrrd", ".seg.nrrd", ".mha", ".png", ".tif", ".dcm", ".rtstruct.dcm", ".stl", ".csv"]
)
def test_a_write_that_loses_its_last_bytes_fails_and_spares_the_old_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    scan = read_scan(save_series(tmp_path / "s", IMAGE[: 1 if suffix in (".png", ".tif") else 12]))
    mask, path = Mask((scan.voxels % 2).astype(np.uint8), scan.geometry, STRUCTURES[:1]), tmp_path / f"out/ü{suffix}"
    write_mask(mask, path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    # The lengths of DICOM's random ids differ.
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - (40 if "dcm" in suffix else 3), limits[1]))
    try:
        with pytest.raises(CausaugError, match="cannot be written: file too large"):
            write_mask(mask, path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [old]


@pytest.mark.parametrize("slide", [0.4995, 0.5, -0.5005])
def test_no_tilted_slice_comes_back_from_itk_a_pixel_off(tmp_path, slide):
    affine = np.array([[0, 0, 0.7, -90], [0.7 * slide, 0.7, 0, -120], [2.5, 0, 0, 30], [0, 0, 0, 1]])
    scan, labels = Scan(IMAGE, Geometry(IMAGE.shape, affine)), np.repeat(LABELS[6:7], len(IMAGE), axis=0)
    write_mask(Mask(labels, scan.geometry, STRUCTURES), tmp_path / "a.nii.gz")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii.gz"), tmp_path / "again.nii.gz")
    assert np.array_equal(read_mask(tmp_path / "again.nii.gz", scan).labels, labels)
    assert_kept_whole(scan, tmp_path)


def test_a_seg_whose_frames_lie_side_by_side_is_refused_and_not_shifted(tmp_path):
    scan = read_scan(save_series(tmp_path / "s", IMAGE))
    write_mask(Mask(scan.geometry.from_upright(LABELS), scan.geometry, STRUCTURES), tmp_path / "a.dcm")
    seg = pydicom.dcmread(tmp_path / "a.dcm")
    for frame in seg.PerFrameFunctionalGroupsSequence:
        if frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2:
            frame.PlanePositionSequence[0].ImagePositionPatient[0] += 30
    seg.save_as(tmp_path / "b.dcm")
    with pytest.raises(CausaugError, match="do not lie in one stack"):
        read_mask(tmp_path / "b.dcm", scan)
