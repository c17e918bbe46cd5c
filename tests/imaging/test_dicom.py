import shutil
import subprocess
import zipfile

import nibabel
import numpy as np
import pydicom
import pytest
from phantoms import body, save_nifti, save_series

from napari_causaug import CausaugError, read_scan
from napari_causaug.errors import Cancelled
from napari_causaug.imaging.finding import find
from napari_causaug.imaging.formats.stored import SeveralScans

IMAGE = body()[0]


def upright(scan):
    return scan.geometry.upright(scan.voxels)


def assert_same_in_space(scan, path):
    """Every voxel of the NIfTI file has our value at its own position."""
    other = nibabel.load(path)
    index = np.indices(other.shape).reshape(3, -1)
    ours = nibabel.affines.apply_affine(
        np.linalg.inv(scan.geometry.affine) @ np.diag([-1, -1, 1, 1]) @ other.affine, index.T
    )
    assert np.abs(ours - ours.round()).max() < 0.05
    assert np.allclose(scan.voxels[*ours.round().astype(int).T], other.get_fdata()[*index], rtol=1e-4, atol=0.51)


@pytest.mark.parametrize("vendor", ["ge", "siemens", "siemens-enhanced", "jpeg", "jpeg-ls"])
def test_vendors_series_match_their_expected_files(data, vendor):
    folder = data / "formats/vendors" / vendor
    assert_same_in_space(read_scan(folder / "series"), folder / "expected.nii.gz")


@pytest.mark.parametrize(
    "name", ["formats/vendors/ge/series", "formats/vendors/siemens/series", "formats/dicom-seg/ct-3slice"]
)
def test_we_agree_with_dcm2niix(data, program, tmp_path, name):
    subprocess.run([program("dcm2niix"), "-o", tmp_path, "-f", "x", data / name], check=True, capture_output=True)
    assert_same_in_space(read_scan(data / name), tmp_path / "x.nii")


def test_real_oddities(data):
    folder = data / "formats"
    assert read_scan(folder / "ct-series-no-extension").voxels.shape[0] == 20
    assert read_scan(folder / "single-files/eCT_Supplemental.dcm").voxels.min() == -1024
    assert "uneven" in read_scan(folder / "irregular/uneven-step").notes[0]
    tilted = read_scan(folder / "irregular/gantry-tilt").geometry
    stored = sorted(
        tuple(map(float, pydicom.dcmread(path).ImagePositionPatient))
        for path in (folder / "irregular/gantry-tilt").iterdir()
    )
    assert np.allclose(sorted(tuple(tilted.affine[:3] @ [index, 0, 0, 1]) for index in range(4)), stored, atol=0.01)
    with pytest.raises(SeveralScans):
        read_scan(folder / "irregular/mixed-orientation")
    for name in ("RG1_J2KI.dcm", "RG3_J2KI.dcm"):
        path = folder / "single-files" / name
        assert (
            np.corrcoef(read_scan(path).voxels.ravel()[::99], pydicom.pixels.pixel_array(path).ravel()[::99])[0, 1]
            < -0.999
        )
    for name in ("JPEG-LL.dcm", "mlut_18.dcm", "693_J2KR.dcm"):
        assert read_scan(folder / "single-files" / name).voxels.std() > 0


def test_a_folder_a_file_a_dicomdir_and_a_zip_open_the_same_scan(tmp_path):
    series = save_series(tmp_path / "cd/DICOM/ST1/SE2", IMAGE)
    save_series(tmp_path / "cd/DICOM/ST1/SE1", IMAGE[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_series(tmp_path / "cd/DICOM/ST1/SE3", IMAGE[:4], Modality="RTDOSE")
    for name in ("README.txt", "DICOMDIR", "._x", "logo.png"):
        (tmp_path / "cd" / name).write_text("not an image")
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "cd")
    assert scans_in(tmp_path / "cd") == [tmp_path / "cd"]
    for path in (tmp_path / "cd", tmp_path / "cd/DICOMDIR", next(series.iterdir()), archive):
        scan = read_scan(path)
        assert np.array_equal(upright(scan), IMAGE)
        assert_same_in_space(scan, save_nifti(tmp_path / "expected.nii", IMAGE))
    assert "left 1 other series" in read_scan(archive).notes[0]


def test_two_echoes_under_one_uid_are_split_and_picked(tmp_path):
    for echo in (1, 2):
        save_series(tmp_path, IMAGE + echo, prefix=str(echo), SeriesInstanceUID="1.2.3", EchoNumbers=echo)
    with pytest.raises(SeveralScans, match="--series"):
        read_scan(tmp_path)
    assert np.array_equal(upright(read_scan(tmp_path, series=2)), IMAGE + 2)


def test_a_missing_slice_leaves_the_others_in_place(tmp_path):
    kept = [index for index in range(12) if index != 4]
    scan = read_scan(save_series(tmp_path, IMAGE[kept], [12 * index for index in kept]))
    assert np.array_equal(upright(scan)[kept], IMAGE[kept])
    assert "gap of 24 mm" in scan.notes[0]


def test_each_slice_has_its_own_slope(tmp_path):
    scan = read_scan(
        save_series(tmp_path, IMAGE, each=lambda index, dataset: dataset.update({"RescaleSlope": 1 + index / 8}))
    )
    assert np.allclose(upright(scan), (IMAGE + 1100) * (1 + np.arange(12) / 8)[:, None, None] - 1100)


@pytest.mark.parametrize("syntax", [pydicom.uid.RLELossless, pydicom.uid.JPEGLSLossless, pydicom.uid.JPEG2000Lossless])
def test_compressed_series_open(tmp_path, syntax):
    assert np.array_equal(
        upright(read_scan(save_series(tmp_path, IMAGE, each=lambda _, dataset: dataset.compress(syntax)))), IMAGE
    )


def scans_in(folder):
    return [item.path for item in find([folder]).items if not item.is_mask]


def test_a_folder_of_patients_is_many_scans(tmp_path):
    folders = [save_series(tmp_path / name, IMAGE) for name in ("a", "b")]
    assert scans_in(tmp_path) == folders


def test_listing_can_be_cancelled(tmp_path):
    def cancel(share, activity):
        if "headers" in activity and share > 0.2:
            raise Cancelled

    with pytest.raises(Cancelled):
        read_scan(save_series(tmp_path, IMAGE), progress=cancel)


def test_a_cut_slice_is_named(tmp_path):
    victim = sorted(save_series(tmp_path, IMAGE).iterdir())[3]
    victim.write_bytes(victim.read_bytes()[:-900])
    with pytest.raises(CausaugError, match=f"{victim.name} is cut short"):
        read_scan(tmp_path)


def test_a_zip_writes_only_to_its_scratch_folder_and_may_not_lie(tmp_path, monkeypatch):
    scratch = tmp_path / "deep/scratch"
    scratch.mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in save_series(tmp_path / "series", IMAGE).iterdir():
            archive.writestr(f"../../../{path.name}", path.read_bytes())
    assert np.array_equal(upright(read_scan(tmp_path / "a.zip")), IMAGE)
    assert list((tmp_path / "deep").rglob("*")) == [scratch]
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("a", b"\x08\x00")
        archive.filelist[0].file_size = 3 * 2**30
    with pytest.raises(CausaugError, match="claims more than it can hold"):
        read_scan(tmp_path / "b.zip")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_our_decoder_gives_what_pydicoms_own_give(data):
    from napari_causaug.imaging.formats.dicom_codecs import plugin_for

    files = [
        *(data / "formats/single-files").iterdir(),
        *(data / "formats/vendors").glob("jpeg*/series/*"),
        min((data / "formats/ct-series-no-extension").iterdir()),
    ]
    headers = [header for header in map(pydicom.dcmread, files) if plugin_for(header)]
    assert len({header.file_meta.TransferSyntaxUID for header in headers}) >= 4
    for header in headers:
        ours, theirs = (
            pydicom.pixels.pixel_array(header, decoding_plugin=name) for name in (plugin_for(header), "pylibjpeg")
        )
        assert np.abs(ours.astype(int) - theirs).max() <= (header.file_meta.TransferSyntaxUID == pydicom.uid.JPEG2000)
