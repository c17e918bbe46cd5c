from dataclasses import replace

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from phantoms import UPRIGHT_RAS, as_other_modality, body, dice, save_series
from PIL import Image
from scipy import ndimage

from napari_causaug import CausaugError, read_mask, read_scan, segment_by_clicks, write_mask
from napari_causaug.api.clicking import click_model
from napari_causaug.imaging.coverage import coverage
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_model import READY_CLICKS
from napari_causaug.inference.click_window import Stack, Window
from napari_causaug.inference.clicks import Clicker, Prompt

IMAGE, LABELS = body(shape=(24, 96, 112))
AFFINE = UPRIGHT_RAS * [0.5, 0.5, 0.5, 1]
LIVER, KIDNEY = (tuple(np.argwhere(value == LABELS).mean(axis=0).round().astype(int)) for value in (1, 2))
NAMED = (Structure.named(1, "liver"), Structure.named(2, "kidney"))


@pytest.fixture
def scan():
    return Scan(IMAGE, Geometry(IMAGE.shape, np.diag([-1, -1, 1, 1]) @ AFFINE), "CT")


def deepest(region, scan):
    depth = ndimage.distance_transform_edt(np.pad(region, 1), scan.geometry.spacing)
    points = np.argwhere(depth == depth.max()) - 1
    return points[len(points) // 2]


def test_the_ready_model_is_small():
    assert READY_CLICKS.stat().st_size < 15e6


@pytest.mark.parametrize("look", [np.asarray, as_other_modality])
@pytest.mark.parametrize(("point", "value"), [(LIVER, 1), (KIDNEY, 2)])
def test_one_click_finds_the_structure_in_any_look(scan, look, point, value):
    mask = segment_by_clicks(replace(scan, voxels=look(IMAGE)), inside=[point])
    assert dice(mask.labels > 0, value == LABELS) > 88


@pytest.mark.parametrize("turn", [[[2, -1], [1, 1], [0, -1]], [[1, 1], [2, -1], [0, 1]]])
def test_the_order_of_a_files_voxels_changes_nothing(tmp_path, turn):
    found = []
    for name, order in (("plain", [[0, 1], [1, 1], [2, 1]]), ("turned", turn)):
        marker = np.zeros_like(LABELS)
        marker[KIDNEY] = 1
        for kind, voxels in (("scan", IMAGE), ("click", marker)):
            nibabel.save(nibabel.Nifti1Image(voxels, AFFINE).as_reoriented(order), tmp_path / f"{name}-{kind}.nii")
        own = read_scan(tmp_path / f"{name}-scan.nii")
        mask = segment_by_clicks(own.path, np.argwhere(read_scan(tmp_path / f"{name}-click.nii").voxels))
        found.append(own.geometry.upright(mask.labels))
    assert np.array_equal(*found)
    assert dice(found[0] > 0, LABELS == 2) > 88


@pytest.mark.parametrize("axis", range(3))
def test_a_box_on_one_slice_of_any_plane_finds_it_in_3d(scan, axis):
    where = np.argwhere(LABELS == 1)
    corners = np.array([where.max(axis=0), where.min(axis=0)])
    corners[:, axis] = LIVER[axis]
    assert dice(segment_by_clicks(scan, box=corners).labels > 0, LABELS == 1) > 85


@pytest.mark.parametrize("diameter", [10, 150])
def test_it_finds_the_scale_by_itself(diameter):
    spacing, shape = np.array([2.5, 1.2, 1.2]), (90, 300, 300)
    z, y, x = np.ogrid[*(slice(0, each) for each in shape)]
    ball = ((z - 40) * 2.5) ** 2 + ((y - 140) * 1.2) ** 2 + ((x - 120) * 1.2) ** 2 < diameter**2 / 4
    voxels = (100 + 60 * ball + np.random.default_rng(0).normal(0, 10, shape)).astype(np.float32)
    found = segment_by_clicks(Scan(voxels, Geometry(shape, np.diag([*spacing, 1]))), [(40, 140, 120)])
    assert dice(found.labels > 0, ball) > 80


def test_excluding_the_organ_leaves_the_lesion_that_was_clicked(data):
    scan = read_scan(data / "abdomen-ct-dicom/series")
    liver = read_mask(data / "abdomen-ct-dicom/liver.nii.gz", scan).labels > 0
    spacing = scan.geometry.spacing
    depth = ndimage.distance_transform_edt(liver[:, ::4, ::4], spacing * (1, 4, 4))
    deep = np.argwhere(depth > 0.7 * depth.max()) * (1, 4, 4)
    centre, beside = deep[0], deep[-1]
    offsets = np.ogrid[*(slice(-at, length - at) for at, length in zip(centre, liver.shape, strict=True))]
    ball = sum((each * step) ** 2 for each, step in zip(offsets, spacing, strict=True)) < 10**2
    scan = replace(scan, voxels=scan.voxels - 40 * ball.astype(scan.voxels.dtype))
    organ = segment_by_clicks(scan, [centre])
    assert dice(organ.labels > 0, liver) > 70
    assert dice(segment_by_clicks(scan, [centre], [beside]).labels > 0, ball) > 75
    # A mask that was there before is somebody's work, and only gets a hole.
    assert dice(segment_by_clicks(scan, outside=[beside], mask=organ).labels > 0, liver) > 60


def test_one_exclusion_takes_back_a_flood(data):
    scan = read_scan(data / "abdomen-ct/images/amos-0013.nii.gz")
    liver = read_mask(data / "abdomen-ct/labels/amos-0013.nii.gz", scan).labels == 1
    click = deepest(liver, scan)
    flood = segment_by_clicks(scan, [click]).labels > 0
    assert flood.sum() > 5 * liver.sum()
    assert dice(segment_by_clicks(scan, [click], [deepest(flood & ~liver, scan)]).labels > 0, liver) > 65


def test_an_exclusion_does_not_swap_a_ring_for_an_arc(data):
    scan = read_scan(data / "heart-mri/images/acdc-142.nii.gz")
    myocardium = read_mask(data / "heart-mri/labels/acdc-142.nii.gz", scan).labels == 2
    before, after = (segment_by_clicks(scan, [(2, 136, 105)], own).labels > 0 for own in ([], [(5, 128, 109)]))
    assert dice(after, myocardium) > dice(before, myocardium)


def test_the_cold_rim_of_a_tumour_on_pet_is_no_air(data):
    scan = read_scan(data / "sarcoma-pet/images/sts-26.nii.gz")
    tumour = read_mask(data / "sarcoma-pet/labels/sts-26.nii.gz", scan).labels > 0
    clicker, labels = Clicker(scan, click_model()), scan.geometry.upright(tumour).astype(np.uint8)
    rim = next(each for each in np.argwhere(labels) if clicker.stack.is_air(each))
    labels[*rim] = 0
    clicker.answer(labels, 1, Prompt("inside", rim[None])).apply(labels)
    assert labels[*rim]


def test_excluding_a_leak_keeps_the_organ(data):
    scan = read_scan(data / "abdomen-mri/images/chaos-38.nii.gz")
    kidney = read_mask(data / "abdomen-mri/labels/chaos-38.nii.gz", scan).labels == 3
    assert dice(segment_by_clicks(scan, [(20, 97, 168)], [(25, 83, 176)]).labels > 0, kidney) > 70


def test_a_picture_takes_rows_and_columns(tmp_path):
    Image.fromarray((as_other_modality(IMAGE[12]) / 3).astype(np.uint8)).save(tmp_path / "slice.png")
    mask = segment_by_clicks(tmp_path / "slice.png", [LIVER[1:]])
    assert dice(mask.labels[0] > 0, LABELS[12] == 1) > 90


def spoiled():
    """The liver without its front, and with a leak at its back."""
    labels = LABELS.copy()
    labels[:, :34][labels[:, :34] == 1] = 0
    labels[9:15, 60:78, 28:42] = 1
    return labels


def test_a_correction_mends_the_error_that_was_clicked_and_no_other(scan):
    before = Mask(spoiled(), scan.geometry, NAMED)
    wrong = before.labels != LABELS
    front, back = wrong.copy(), wrong.copy()
    front[:, 34:], back[:, :34] = False, False
    for clicks, mended, kept in (
        ({"inside": [(12, 28, 33)]}, front, np.s_[:, 42:]),
        ({"outside": [(12, 72, 35)]}, back, np.s_[:, :52]),
    ):
        after = segment_by_clicks(scan, mask=before, structure="Liver", **clicks)
        assert np.mean((after.labels == LABELS)[mended]) > 0.7
        assert np.array_equal(after.labels[kept], before.labels[kept])
        assert np.array_equal(after.labels == 2, LABELS == 2)
        assert after.structures == NAMED
    assert np.array_equal(before.labels, spoiled())


def test_a_missing_lobe_is_added_without_half_of_the_abdomen(data):
    scan, click = read_scan(data / "abdomen-ct/images/amos-0001.nii.gz"), (7, 246, 197)
    truth = read_mask(data / "abdomen-ct/labels/amos-0001.nii.gz", scan)
    pieces, _ = ndimage.label(liver := truth.labels == 1)
    lobe = pieces == pieces[click]
    after = segment_by_clicks(scan, [click], mask=replace(truth, labels=truth.labels * ~lobe), structure="liver")
    assert np.mean(after.labels[lobe] == 1) > 0.7
    assert dice(after.labels == 1, liver) > 75


def test_other_structures_are_left_alone_unless_asked(scan):
    labels = np.zeros_like(LABELS)
    labels[:, :34][LABELS[:, :34] == 1] = 2
    prompt = Prompt("inside", np.array([LIVER]))
    for overpaint, share in ((False, 0), (True, 1)):
        edit = Clicker(scan, click_model()).answer(labels, 1, prompt, overpaint=overpaint)
        edit.apply(after := labels.copy())
        assert np.mean(after[labels == 2] == 1) == pytest.approx(share, abs=0.3 * share)


def test_an_undone_click_is_forgotten(scan):
    clicker, labels = Clicker(scan, click_model()), np.zeros_like(LABELS)
    clicker.answer(labels, 1, Prompt("inside", np.array([LIVER])))
    again, fresh = (
        each.answer(labels, 1, Prompt("inside", np.array([KIDNEY]))) for each in (clicker, Clicker(scan, click_model()))
    )
    assert np.array_equal(again.gained, fresh.gained)


def test_a_clicked_mask_says_so_in_its_files_and_counts_as_whole(tmp_path):
    series = save_series(tmp_path / "series", body()[0])
    scan = read_scan(series)
    point = np.argwhere(scan.geometry.from_upright(body()[1]) == 1).mean(axis=0)
    write_mask(segment_by_clicks(scan, [point], structure="liver"), tmp_path / "mask.nii.gz")
    mask = read_mask(tmp_path / "mask.nii.gz", scan)
    (author,) = mask.provenance.authors.values()
    assert (mask.structures[0].name, author.made_by, author.edited, author.approved) == (
        "liver",
        "clicked",
        False,
        False,
    )
    mask.labels[7:] = 0
    assert coverage(mask, [1]) is None
    other = read_scan(save_series(tmp_path / "other", body(1)[0], PatientID="2"))
    with pytest.raises(CausaugError, match="another patient"):
        segment_by_clicks(other, [point], mask=mask)


@pytest.mark.parametrize(
    ("clicks", "said"),
    [
        ({"inside": [(12, 48, 112)]}, "outside the scan"),
        ({"inside": [(-1, 48, 30)]}, "outside the scan"),
        ({"inside": [LIVER], "outside": [(99, 0, 0)]}, "outside the scan"),
        ({"box": [(30, 0, 0), (40, 9, 9)]}, "outside the scan"),
        ({"inside": [(12, 4, 4)]}, "on air"),
        ({"inside": LIVER}, "list of"),
        ({"inside": [(1, 2)]}, "list of"),
        ({"inside": [(1, 2, np.nan)]}, "list of"),
        ({"box": [LIVER]}, "two opposite corners"),
        ({"outside": [LIVER]}, "at least one click inside"),
    ],
)
def test_a_click_that_means_nothing_is_refused(scan, clicks, said):
    with pytest.raises(CausaugError, match=said):
        segment_by_clicks(scan, **clicks)


@pytest.mark.parametrize("look", [np.asarray, as_other_modality])
def test_gas_within_the_patient_is_no_air(scan, look):
    stack = Stack.of(replace(scan, voxels=look(np.where(LABELS == 1, -1000, IMAGE))))
    assert [stack.is_air(np.array(point)) for point in (LIVER, (12, 4, 4), (12, 2, 56))] == [False, True, True]


@given(st.tuples(*[st.integers(1, 260)] * 3), st.integers(0, 99))
def test_a_window_puts_a_region_back_where_it_was_read(lengths, seed):
    random, start = np.random.default_rng(seed), np.array([3, 0, 7])
    labels = np.zeros(start + lengths + 2, np.uint8)
    low = start + (random.uniform(0, 0.4, 3) * lengths).astype(int)
    high = low + np.ceil(random.uniform(0.4, 0.6, 3) * lengths).astype(int)
    labels[*map(slice, low, high)] = 1
    window, back = Window(start, start + lengths, 0, (48, 96, 96)), np.zeros_like(labels)
    for box, block in window.positive(window.read(labels, 1) - 0.5):
        back[box] = block
    where = np.argwhere(back)
    slack = np.ceil(np.array(lengths) / (48, 96, 96) / 2) * (np.array(lengths) > (48, 96, 96))
    assert (np.abs([where.min(axis=0) - low, where.max(axis=0) + 1 - high]) <= slack).all()


def test_real_organs_that_it_did_not_train_on(data):
    scan = read_scan(data / "abdomen-mri/images/chaos-37.nii.gz")
    truth = read_mask(data / "abdomen-mri/labels/chaos-37.nii.gz", scan)
    scores = []
    for each in truth.structures:
        where = np.argwhere(truth.labels == each.value)
        point = where[np.linalg.norm((where - np.median(where, axis=0)) * scan.geometry.spacing, axis=1).argmin()]
        scores.append(dice(segment_by_clicks(scan, [point]).labels > 0, truth.labels == each.value))
    assert np.mean(scores) > 75


def test_blood_on_ultrasound_is_no_air(data):
    scan = read_scan(data / "heart-us/images/camus-0041_2ch-ed.png")
    truth, stack = read_mask(data / "heart-us/labels/camus-0041_2ch-ed.png", scan), Stack.of(scan)
    assert np.mean([stack.is_air(each) for each in np.argwhere(truth.labels)[::20]]) < 0.01


def test_a_corrected_structure_that_overlaps_another_is_counted_once(scan):
    liver, marker = (spoiled() == 1).astype(np.uint8), np.zeros_like(LABELS)
    marker[10:14, 44:48, 30:34] = 2
    before = Mask(np.maximum(liver, marker), scan.geometry, NAMED, layers=(liver, marker))
    after = segment_by_clicks(scan, [(12, 28, 33)], mask=before, structure="liver")
    assert after.region(1)[liver > 0].all()
    assert after.counts() == {"liver": after.region(1).sum(), "kidney": 64}
    assert after.counts()["liver"] > liver.sum()
