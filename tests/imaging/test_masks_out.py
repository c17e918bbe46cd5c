import csv
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import slicerio
from hypothesis import given
from hypothesis import strategies as st
from phantoms import body, dice, save_nifti, save_series

from napari_causaug import CausaugError, read_mask, read_scan, segment, write_mask
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.outlines import filled, outlines

IMAGE, LABELS = body()
STRUCTURES = (Structure.named(1, "liver"), Structure(2, "=Läsion", "#10c020"))


def drawn_on(scan):
    return Mask(scan.geometry.from_upright(LABELS), scan.geometry, STRUCTURES)


@pytest.fixture(scope="module")
def organs(data):
    return segment(data / "abdomen-ct-dicom/series")


@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
def test_outlines_fill_back_to_the_same_pixels(seed, share):
    region = np.random.default_rng(seed).random((14, 17)) < share
    assert np.array_equal(filled(outlines(region), region.shape), region)


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm"])
@pytest.mark.parametrize("tilt", [0, 0.2])
def test_dicom_masks_come_back_the_same(tmp_path, name, tilt):
    scan = read_scan(save_series(tmp_path / "series", IMAGE, tilt=tilt))
    write_mask(drawn_on(scan), tmp_path / name)
    back = read_mask(tmp_path / name, scan)
    assert np.array_equal(back.labels, drawn_on(scan).labels)
    assert [each.name for each in back.structures] == ["liver", "=Läsion"]
    assert pydicom.dcmread(tmp_path / name).PatientID == "MRN7734019"


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm"])
def test_a_gap_in_the_series_leaves_no_gap_in_the_mask(tmp_path, name):
    kept = [index for index in range(12) if index != 5]
    scan = read_scan(save_series(tmp_path / "series", IMAGE[kept], [12 * index for index in kept]))
    write_mask(drawn_on(scan), tmp_path / name)
    back = scan.geometry.upright(read_mask(tmp_path / name, scan).labels)
    assert np.array_equal(back[kept], LABELS[kept])
    assert dice(back[5] == 1, LABELS[5] == 1) > 90


def test_a_dicom_mask_needs_a_dicom_scan(tmp_path):
    with pytest.raises(CausaugError, match="--scan"):
        write_mask(read_mask(save_nifti(tmp_path / "a.nii", LABELS)), tmp_path / "a.dcm")
    assert not (tmp_path / "a.dcm").exists()


def test_other_programs_dicom_masks(data):
    folder = data / "formats/dicom-seg"
    scan = read_scan(folder / "ct-3slice")
    assert np.array_equal(
        read_mask(folder / "liver.dcm", scan).labels > 0, read_mask(folder / "liver_seg.nrrd", scan).labels > 0
    )
    assert "overlap" in read_mask(folder / "partial_overlaps.dcm", scan).notes[0]
    sizes = read_mask(data / "formats/rtstruct-with-partial-series").sizes()[0]
    assert (sizes["Lung R"], sizes["Lung L"]) == pytest.approx((254, 227), rel=0.02)


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm"])
def test_dciodvfy_finds_no_error(tmp_path, program, name):
    write_mask(drawn_on(read_scan(save_series(tmp_path / "series", IMAGE))), tmp_path / name)
    said = subprocess.run(
        [program("dciodvfy"), tmp_path / name], capture_output=True, text=True, errors="replace"
    ).stderr
    assert "Segmentation" in said or "RTStructureSet" in said
    assert [line for line in said.splitlines() if line.startswith("Error")] == []


def test_dcmqi_reads_our_dicom_seg(organs, tmp_path, program):
    write_mask(organs, tmp_path / "a.dcm")
    liver = pydicom.dcmread(tmp_path / "a.dcm").SegmentSequence[0]
    assert (liver.SegmentAlgorithmType, liver.SegmentedPropertyTypeCodeSequence[0].CodeValue) == (
        "AUTOMATIC",
        "10200004",
    )
    subprocess.run(
        [program("segimage2itkimage"), "--inputDICOM", tmp_path / "a.dcm", "--outputDirectory", tmp_path],
        check=True,
        capture_output=True,
    )
    scan = read_scan(organs.geometry.dicom_source.path)
    assert np.array_equal(
        np.max([read_mask(path, scan).labels for path in tmp_path.glob("*.nrrd")], axis=0), organs.labels
    )


def test_plastimatch_reads_our_rtstruct(organs, tmp_path, program):
    write_mask(organs, tmp_path / "a.rtstruct.dcm")
    series = organs.geometry.dicom_source.path
    words = [
        "convert",
        "--input",
        tmp_path / "a.rtstruct.dcm",
        "--referenced-ct",
        series,
        "--output-prefix",
        tmp_path / "out",
    ]
    subprocess.run([program("plastimatch"), *words], check=True, capture_output=True)
    back = read_mask(tmp_path / "out", read_scan(series))
    values = {each.name.replace("_", " "): each.value for each in back.structures}
    assert min(dice(back.labels == values[each.name], organs.labels == each.value) for each in organs.structures) >= 98


def test_slicerio_reads_our_seg_nrrd(tmp_path):
    mask = replace(
        read_mask(save_nifti(tmp_path / "a.nii", LABELS)), structures=(STRUCTURES[0], Structure(2, "cyst", "#ff0000"))
    )
    write_mask(mask, tmp_path / "a.seg.nrrd")
    theirs = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    assert [(each["labelValue"], each["name"]) for each in theirs["segments"]] == [(1, "liver"), (2, "cyst")]
    assert theirs["segments"][1]["color"] == [1, 0, 0]
    assert np.array_equal(theirs["voxels"], LABELS)


def test_a_surface_encloses_its_structure_on_the_right_side(tmp_path):
    mask = drawn_on(read_scan(save_series(tmp_path / "series", IMAGE)))
    liver, _ = write_mask(mask, tmp_path / "a.stl")
    corners = np.fromfile(liver, [("n", "<f4", 3), ("v", "<f4", (3, 3)), ("a", "<u2")], offset=84)["v"].astype(float)
    assert np.linalg.det(corners).sum() / 6000 == pytest.approx(mask.sizes()[0]["liver"], rel=0.05)
    centre = mask.geometry.affine[:3] @ [*np.argwhere(mask.labels == 1).mean(axis=0), 1]
    assert np.allclose(corners.mean(axis=(0, 1)), centre, atol=2)


def test_a_name_stays_text_in_a_spreadsheet(tmp_path):
    write_mask(drawn_on(read_scan(save_series(tmp_path / "series", IMAGE))), tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert rows[2] == ["'=Läsion", str(round(np.sum(LABELS == 2) * 0.432, 2)), "mL"]


@pytest.mark.parametrize("name", ["a.dcm", "a.rtstruct.dcm", "a.seg.nrrd"])
def test_overlapping_structures_stay_whole(tmp_path, name):
    scan = read_scan(save_series(tmp_path / "series", IMAGE))
    regions = {"liver": LABELS == 1, "trunk": IMAGE > -500}
    for each, region in regions.items():
        save_nifti(tmp_path / f"parts/{each}.nii", region.astype(np.uint8))
    write_mask(read_mask(tmp_path / "parts", scan), tmp_path / name)
    back = read_mask(tmp_path / name, scan)
    for each in back.structures:
        assert np.array_equal(scan.geometry.upright(back.region(each.value)), regions[each.name])
    if name.endswith(".nrrd"):
        assert slicerio.read_segmentation(str(tmp_path / name))["voxels"].shape == (2, 56, 48, 12)


@pytest.mark.parametrize(
    "name",
    [
        "vendors/siemens-enhanced/series",
        "vendors/ge/series",
        "vendors/jpeg/series",
        "irregular/gantry-tilt",
        "irregular/uneven-step",
        "single-files/eCT_Supplemental.dcm",
        "single-files/RG3_J2KI.dcm",
        "ct-series-no-extension",
    ],
)
def test_every_vendors_scan_takes_a_dicom_mask(data, tmp_path, name):
    scan = read_scan(data / "formats" / name)
    mask = Mask(np.zeros(scan.voxels.shape, np.uint8), scan.geometry, STRUCTURES)
    mask.labels[0, 5:20, 10:40], mask.labels[-1, 25:40, 3:9] = 1, 2
    acquired = list(scan.geometry.acquired_planes or range(len(mask.labels)))
    for output in ("a.dcm", "a.rtstruct.dcm")[: 1 + scan.geometry.has_position]:
        write_mask(mask, tmp_path / output)
        assert np.array_equal(read_mask(tmp_path / output, scan).labels[acquired], mask.labels[acquired])
