import copy
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from phantoms import body, dice, save_nifti, save_series
from scipy.spatial.transform import Rotation

from napari_causaug import read_mask, read_scan, write_mask
from napari_causaug.imaging.align import align
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import Authorship
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan

IMAGE, LABELS = body(shape=(30, 48, 56))
LABELS[20, 36:44, 14:26] = 3
STRUCTURES = (Structure.named(1, "liver"), Structure.named(2, "kidney"), Structure.named(3, "plaque"))
DICOM_NAMES = ["a.dcm", "a.rtstruct.dcm"]


def series(folder, heights=None, **fields):
    heights = 3.0 * np.arange(30) if heights is None else heights
    return read_scan(save_series(folder, IMAGE, heights, FrameOfReferenceUID="1.2.3", SliceThickness=3, **fields))


def exported(scan, path, *, foreign=True):
    """Without private elements, the file is as another program would have written it."""
    mask = Mask(scan.geometry.from_upright(LABELS), scan.geometry, STRUCTURES)
    write_mask(mask, path)
    if foreign and path.suffix == ".dcm":
        dataset = pydicom.dcmread(path)
        dataset.remove_private_tags()
        dataset.save_as(path)
    return mask


def blank(spacing, angles=(0, 0, 0), shift=0.0, shear=0.0):
    """A scan around the phantom, with slices along z before it is turned."""
    shape, affine = np.ceil(np.array([360 if any(angles) else 150, 400, 400]) / spacing).astype(int), np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ (np.eye(3)[::-1] * spacing)
    affine[1, 0] += shear * spacing[0]
    affine[:3, 3] = [18, 24, -2 + shift] - affine[:3, :3] @ (shape // 2)
    return Scan(np.zeros(shape, np.int16), Geometry(tuple(shape.tolist()), affine))


def centre(mask, value):
    return mask.geometry.affine[:3] @ [*np.argwhere(mask.region(value)).mean(axis=0), 1]


GRIDS = {
    "thicker": {"spacing": (6, 6, 6), "shift": 1.5},
    "much thicker": {"spacing": (10, 7, 7)},
    "thinner": {"spacing": (1, 6, 6)},
    "thinner by no whole number": {"spacing": (2, 5, 5)},
    "shifted by half a slice": {"spacing": (3, 6, 6), "shift": 1.5},
    "tilted gantry": {"spacing": (5, 6, 6), "shear": 0.3},
    "oblique": {"spacing": (5, 6, 6), "angles": (20, 10, 5)},
    "coronal": {"spacing": (8, 4, 4), "angles": (90, 0, 0)},
}


@pytest.mark.parametrize("name", [*DICOM_NAMES, "a.nii.gz"])
@pytest.mark.parametrize("grid", GRIDS)
def test_a_mask_keeps_its_volume_and_place_on_any_grid(tmp_path, name, grid):
    drawn, other = exported(series(tmp_path / "s"), tmp_path / name), blank(**GRIDS[grid])
    back = read_mask(tmp_path / name, other)
    assert back.sizes()[0] == pytest.approx(drawn.sizes()[0], rel=0.04)
    assert not back.layers
    for value, mm in ((1, 1.5), (2, 2), (3, other.geometry.spacing.max() * 0.6)):
        assert np.abs(centre(back, value) - centre(drawn, value)).max() < mm


@pytest.mark.parametrize("name", DICOM_NAMES)
@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("second_step", [6, 4.4])
def test_a_mask_of_an_uneven_series_keeps_its_volume(tmp_path, name, foreign, second_step):
    heights = np.cumsum([0, *[3] * 12, *[second_step] * 17]).round(2)
    scan = series(tmp_path / "s", heights)
    planes = np.array(scan.geometry.acquired_planes)
    labels = np.zeros(scan.geometry.shape, np.uint8)
    labels[planes] = LABELS[::-1]
    write_mask(Mask(labels, scan.geometry, STRUCTURES), tmp_path / name)
    if foreign:
        dataset = pydicom.dcmread(tmp_path / name)
        dataset.remove_private_tags()
        dataset.save_as(tmp_path / name)
    thickness = np.gradient(heights)
    true = {each.name: (each.value == LABELS).sum(axis=(1, 2)) @ thickness * 0.036 for each in STRUCTURES}
    wide = blank((2, 6, 6), shift=-25)
    for other in (scan, wide, *[None] * (name == "a.dcm")):
        assert read_mask(tmp_path / name, other).sizes()[0] == pytest.approx(true, rel=0.03)
    assert np.array_equal(read_mask(tmp_path / name, scan).labels[planes], labels[planes])


@pytest.mark.parametrize("name", DICOM_NAMES)
def test_slices_that_were_skipped_stay_empty(tmp_path, name):
    scan = series(tmp_path / "s")
    labels = LABELS * (np.arange(30) % 3 == 0)[:, None, None]
    write_mask(mask := Mask(labels, scan.geometry, STRUCTURES), tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name, scan).labels, labels)
    assert read_mask(tmp_path / name, blank((1, 6, 6))).sizes()[0] == pytest.approx(mask.sizes()[0])


@pytest.mark.parametrize("name", DICOM_NAMES)
def test_two_lesions_are_not_bridged(tmp_path, name):
    scan, labels = series(tmp_path / "s"), np.zeros_like(LABELS)
    labels[[3, 4, 5, 9, 10, 25], 10:20, 10:20] = 1
    write_mask(Mask(labels, scan.geometry, STRUCTURES[:1]), tmp_path / name)
    dataset = pydicom.dcmread(tmp_path / name)
    dataset.remove_private_tags()
    dataset.save_as(tmp_path / name)
    assert read_mask(tmp_path / name, blank((1, 6, 6))).counts() == {"liver": 1800}


def test_real_outlines_keep_their_volume_on_thicker_slices(data):
    folder = data / "formats/rtstruct-with-partial-series"
    own = read_scan(folder).geometry
    for factor in (2, 5, 0.5):
        to_own = np.diag([factor, 1, 1, 1.0])
        to_own[0, 3] = (factor - 1) / 2
        grid = Geometry((round(10 / factor), 512, 512), own.affine @ to_own)
        sizes = read_mask(folder / "1.dcm", Scan(np.zeros(grid.shape, np.int16), grid)).sizes()[0]
        assert (sizes["Lung R"], sizes["Lung L"]) == pytest.approx((254, 227), rel=0.02)


@pytest.mark.parametrize(
    ("squares", "kind", "pixels"),
    [
        ([(5, 5, 10), (5, 10, 10)], "CLOSED_PLANAR", 150),
        ([(5, 5, 10), (5, 10, 10)], "CLOSEDPLANAR_XOR", 100),
        ([(5, 5, 10), (5, 5, 10)], "CLOSED_PLANAR", 100),
        ([(8, 8, 4), (5, 5, 20)], "CLOSED_PLANAR", 384),
        ([(5, 5, 20), (8, 8, 10), (10, 10, 3)], "CLOSED_PLANAR", 309),
        ([(5, 5, 20), (8, 8, 4), (5, 20, 20)], "CLOSED_PLANAR", 684),
    ],
)
def test_overlapping_outlines_are_joined_and_nested_ones_are_holes(tmp_path, squares, kind, pixels):
    scan = series(tmp_path / "s")
    exported(scan, path := tmp_path / "a.rtstruct.dcm")
    dataset = pydicom.dcmread(path)
    roi = dataset.ROIContourSequence[0]
    model, roi.ContourSequence = roi.ContourSequence[0], []
    for top, left, side in squares:
        corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * side + (top, left) - 0.5
        roi.ContourSequence.append(contour := copy.deepcopy(model))
        contour.ContourGeometricType, contour.NumberOfContourPoints = kind, 4
        contour.ContourData = [float(mm) for point in corners for mm in scan.geometry.affine[:3] @ [9, *point, 1]]
    dataset.save_as(path)
    assert read_mask(path, scan).counts()["liver"] == pixels


def test_structures_drawn_on_two_series_each_keep_their_volume(tmp_path):
    drawn = exported(series(tmp_path / "s"), path := tmp_path / "a.rtstruct.dcm")
    dataset = pydicom.dcmread(path)
    for contour in dataset.ROIContourSequence[1].ContourSequence:
        contour.ContourData = (np.reshape(contour.ContourData, (-1, 3)) + np.array([0, 0, 1.5])).ravel().tolist()
    dataset.save_as(path)
    assert read_mask(path, blank((1, 6, 6))).sizes()[0] == pytest.approx(drawn.sizes()[0], rel=0.02)


def test_overlapping_structures_stay_whole_on_a_coarser_grid(tmp_path):
    for name, region in {"liver": LABELS == 1, "trunk": IMAGE > -500}.items():
        save_nifti(tmp_path / f"{name}.nii", region.astype(np.uint8))
    mask = read_mask(tmp_path)
    coarse = Geometry((30, 30, 18), mask.geometry.affine @ np.diag([1.9, 1.7, 1.8, 1]))
    moved = align(mask, coarse)
    assert moved.sizes()[0] == pytest.approx(mask.sizes()[0], rel=0.02)
    assert dice(moved.labels == 1, moved.region(1)) == 100


@pytest.mark.parametrize("name", [*DICOM_NAMES, "a.nii.gz"])
def test_the_slices_drawn_on_are_forgotten_on_another_grid(tmp_path, name):
    scan, author = series(tmp_path / "s"), Authorship("drawn", plane="axial", slices=(20,))
    write_mask(Mask(LABELS, scan.geometry, STRUCTURES, provenance=scan.provenance({3: author})), tmp_path / name)
    assert read_mask(tmp_path / name, scan).provenance.authors == {3: author}
    assert read_mask(tmp_path / name, blank((6, 6, 6))).provenance.authors == {
        3: replace(author, plane=None, slices=())
    }
