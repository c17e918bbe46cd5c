import csv
import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import openpyxl
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from phantoms import UPRIGHT_RAS, body, save_nifti
from PIL import Image
from scipy.spatial.transform import Rotation

from napari_causaug import Project, measure, read_mask, read_scan, segment, write_mask
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import Authorship, Provenance
from napari_causaug.imaging.writing import write_scan
from napari_causaug.study.measurements import longest_diameter, measure_mask


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_the_figures_are_simpleitks(tmp_path):
    scan = read_scan(SAMPLE_CT)
    write_scan(scan, tmp_path / "scans/ct.nii")
    write_mask(mask := segment(tmp_path / "scans/ct.nii", "abdomen"), tmp_path / "masks/ct.nii")
    image, labels = (SimpleITK.ReadImage(tmp_path / name / "ct.nii") for name in ("scans", "masks"))
    theirs = SimpleITK.LabelIntensityStatisticsImageFilter()
    theirs.SetNumberOfBins(8192)
    theirs.Execute(labels, image)
    rows = measure(tmp_path / "scans", masks=tmp_path / "masks")
    assert [row.structure for row in rows] == [each.name for each in mask.structures]
    for value, row in enumerate(rows, 1):
        assert row.volume_ml == pytest.approx(theirs.GetPhysicalSize(value) / 1000)
        assert (row.mean, row.deviation) == pytest.approx((theirs.GetMean(value), theirs.GetStandardDeviation(value)))
        assert (row.minimum, row.maximum) == (theirs.GetMinimum(value), theirs.GetMaximum(value))
        assert row.median == pytest.approx(theirs.GetMedian(value), abs=1)
        assert row.cut_off == (theirs.GetNumberOfPixelsOnBorder(value) > 0)
        assert (row.intensity_unit, row.model, row.approved) == ("HU", "abdomen", False)
        assert row.quality == mask.quality[row.structure]
    shapes, diameters = SimpleITK.LabelShapeStatisticsImageFilter(), []
    shapes.ComputeFeretDiameterOn()
    for index in range(labels.GetDepth()):
        shapes.Execute(labels[:, :, index])
        diameters += [shapes.GetFeretDiameter(4)] if shapes.HasLabel(4) else []
    assert rows[3].diameter == pytest.approx(max(diameters))


@given(st.integers(0, 10**6))
def test_the_diameter_is_the_longest_within_an_axial_slice_of_any_grid(seed):
    random, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = Rotation.random(rng=seed).as_matrix() @ (np.diag(random.uniform(0.5, 4, 3)) + 0.2 * np.eye(3, k=1))
    region = random.random((5, 6, 7)) < random.uniform(0.02, 0.3)
    region[2, 2, 2] = True
    geometry = Geometry(region.shape, affine)
    across = geometry.upright_axes[0]
    lengths = [
        np.linalg.norm(affine[:3, :3] @ (a - b))
        for a, b in combinations(np.argwhere(region), 2)
        if a[across] == b[across]
    ]
    assert longest_diameter(region, geometry) == pytest.approx(max(lengths, default=0))


def test_two_lesions_are_two_pieces_and_the_diameter_is_the_larger_ones(dataset):
    labels = np.zeros((12, 48, 56), np.uint8)
    labels[5, 10, 10:21] = labels[5, 40, 50:53] = 1
    save_nifti(dataset / "labels/case0.nii.gz", labels)
    liver, kidney = measure(dataset)[:2]
    assert (liver.pieces, liver.diameter, liver.voxels, liver.cut_off) == (2, 60, 14, False)
    assert liver.volume_ml == pytest.approx(14 * abs(np.linalg.det(UPRIGHT_RAS)) / 1000)
    assert (kidney.structure, kidney.volume_ml, kidney.remark) == ("left kidney", None, "Not drawn.")


def test_a_structure_with_skipped_slices_gets_no_volume(dataset):
    scan = read_scan(dataset / "images/case0.nii.gz")
    mask = read_mask(dataset / "labels/case0.nii.gz", scan)
    labels = scan.geometry.from_upright(scan.geometry.upright(mask.labels) * (np.arange(12) % 3 == 0)[:, None, None])
    drawn = Provenance({1: Authorship("drawn", plane="axial", slices=(3, 6, 9))})
    liver = measure_mask("", scan, replace(mask, labels=labels, provenance=drawn))[0]
    assert (liver.volume_ml, liver.made_by) == (None, "drawn")
    assert "some slices" in liver.remark
    assert liver.mean == pytest.approx(70, abs=2)


def test_a_picture_without_a_size_gets_pixels(tmp_path):
    image, labels = (each[6] for each in body())
    for folder, pixels in (("images", (image + 1000) // 5), ("labels", labels)):
        (tmp_path / folder).mkdir()
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / folder / "a.png")
    row = measure(tmp_path)[0]
    assert (row.volume_ml, row.area_mm2, row.voxels, row.diameter_unit) == (None, None, (labels == 1).sum(), "pixels")


def test_a_bad_case_is_listed_and_stops_nothing_and_text_stays_text(dataset, tmp_path, causaug):
    (dataset / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "=1+1": 1, "007": 2}}))
    (dataset / "images/case1.nii.gz").write_bytes((dataset / "images/case1.nii.gz").read_bytes()[:900])
    (dataset / "labels/case2.nii.gz").unlink()
    said = causaug("measure", dataset, "-o", tmp_path / "t.csv")
    assert "Left out case1" in said
    rows = rows_of(tmp_path / "t.csv")
    assert [row["number"] for row in rows] == list("11234455")
    assert [row["structure"] for row in rows[:2]] == ["'=1+1", "007"]
    assert "cut short" in rows[2]["remark"]
    assert rows[3]["remark"] == "It has no mask."
    causaug("measure", dataset, "-o", tmp_path / "t.xlsx")
    cells = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows())
    assert [(row[1].value, row[1].data_type) for row in cells[1:3]] == [("=1+1", "s"), ("007", "s")]
    assert cells[1][2].value == float(rows[0]["volume_ml"])


def test_a_project_says_who_made_and_approved_each_mask(dataset, tmp_path):
    project = Project.create(tmp_path / "p", dataset)
    project.set_absent("case0", "left kidney")
    scan = read_scan(SAMPLE_CT)
    case = project.add_scan(scan, segment(scan, "abdomen"))

    def liver():
        return next(row for row in measure(project) if (row.case, row.structure) == (case.name, "liver"))

    assert (liver().made_by, liver().approved) == ("predicted", False)
    project.approve(case.name)
    assert (liver().made_by, liver().model, liver().approved) == ("predicted", "abdomen", True)
    kidney = next(row for row in measure(project) if (row.case, row.structure) == ("case0", "left kidney"))
    assert (kidney.volume_ml, kidney.remark) == (0, "Absent.")


def test_another_scans_mask_is_not_measured_and_no_file_of_the_users_is_replaced(dataset, tmp_path, causaug, refusal):
    causaug("segment", dataset / "images", "-o", tmp_path / "masks", "--model", "abdomen")
    (tmp_path / "masks/case0.nii.gz").replace(tmp_path / "masks/case1.nii.gz")
    rows = measure(dataset / "images", masks=tmp_path / "masks")
    assert "made on another scan" in rows[1].remark
    assert rows[1].volume_ml is None
    (tmp_path / "mine.csv").write_text("mine")
    assert "--overwrite" in refusal("measure", dataset, "-o", tmp_path / "mine.csv")
    assert ".csv or .xlsx" in refusal("measure", dataset, "-o", tmp_path / "t.txt")
    assert "--masks" in refusal("measure", dataset / "images", "-o", tmp_path / "t.csv")
