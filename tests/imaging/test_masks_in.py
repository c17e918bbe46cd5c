import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import slicerio
from phantoms import UPRIGHT_RAS, body, save_nifti
from PIL import Image
from scipy import ndimage

from napari_causaug import CausaugError, read_mask, read_scan, write_mask
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.finding import scan_unless_mask
from napari_causaug.imaging.mask import Mask, Structure

IMAGE, LABELS = body()


def upright(mask):
    return mask.geometry.upright(mask.labels)


def test_labels_that_are_nearly_whole_or_large_are_restored_on_export(tmp_path):
    mask = read_mask(save_nifti(tmp_path / "in.nii", np.array([0, 0.9999, 700], np.float32)[LABELS]))
    write_mask(mask, tmp_path / "out.nii")
    assert np.array_equal(nibabel.load(tmp_path / "out.nii").dataobj, np.array([0, 1, 700])[LABELS])


def test_smeared_masks_are_refused(tmp_path):
    Image.fromarray(np.uint8(ndimage.zoom(LABELS[6] == 1, 4, order=0) * 255)).save(tmp_path / "mask.jpg", quality=70)
    save_nifti(tmp_path / "mask.nii", ndimage.gaussian_filter(LABELS.astype(np.float32), 1))
    for name in ("mask.jpg", "mask.nii"):
        with pytest.raises(CausaugError, match=f"{name} is not a clean mask"):
            read_mask(tmp_path / name)


@pytest.mark.parametrize(
    ("mode", "suffix"), [*((mode, ".png") for mode in ("L", "RGB", "RGBA", "P", "LA", "I;16")), ("I;16", ".tif")]
)
def test_pictures_are_grey_and_have_no_size(tmp_path, mode, suffix):
    grey = np.interp(IMAGE[6], (-200, 250), (0, 255)).astype(np.uint8)
    Image.fromarray(grey).convert(mode).save(tmp_path / f"a{suffix}", dpi=(300, 300))
    scan = read_scan(tmp_path / f"a{suffix}")
    assert np.array_equal(scan.voxels[0], grey)
    assert Mask(LABELS[6:7], scan.geometry, (Structure.named(1),)).sizes()[1] == "pixels"


def test_a_tiff_stack_and_its_mask_come_back_together(tmp_path):
    first, *others = (Image.fromarray((plane + 1100).astype(np.uint16)) for plane in IMAGE)
    first.save(
        tmp_path / "a.tif",
        save_all=True,
        append_images=others,
        description="ImageJ=1\nunit=mm\nspacing=12",
        x_resolution=0.5,
        y_resolution=0.5,
    )
    scan = read_scan(tmp_path / "a.tif")
    assert scan.geometry.spacing.tolist() == [12, 2, 2]
    for name in ("mask.tif", "mask.nii.gz"):
        write_mask(Mask(LABELS, scan.geometry, (Structure.named(1, "liver"),)), tmp_path / name)
        mask = read_mask(tmp_path / name, scan)
        assert np.array_equal(mask.labels, LABELS)
        assert mask.structures[0].name == "liver"


def test_a_colour_has_the_same_name_in_every_picture(tmp_path):
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 128, 255)], np.uint8)
    Image.fromarray(colours[LABELS[7]]).save(tmp_path / "both.png")
    Image.fromarray(colours[LABELS[7] * (LABELS[7] == 1)]).save(tmp_path / "one.png")
    assert read_mask(tmp_path / "both.png").counts() == {
        "#ff0000": np.sum(LABELS[7] == 1),
        "#0080ff": np.sum(LABELS[7] == 2),
    }
    assert read_mask(tmp_path / "one.png").counts() == {"#ff0000": np.sum(LABELS[7] == 1)}


def test_a_folder_with_a_file_for_each_structure_keeps_the_smaller_on_top(tmp_path):
    for name, region in {"trunk": IMAGE > -500, "liver": LABELS == 1, "spleen": LABELS == 9}.items():
        save_nifti(tmp_path / f"{name}.nii.gz", region.astype(np.uint8))
    assert scan_unless_mask(tmp_path) is None
    mask = read_mask(tmp_path)
    assert mask.counts() == {"liver": np.sum(LABELS == 1), "spleen": 0, "trunk": np.sum(IMAGE > -500)}
    assert np.array_equal(upright(mask) == 1, LABELS == 1)
    assert "liver over trunk" in mask.notes[0]


def test_slicers_layered_file_is_read_by_name_as_slicerio_reads_it():
    path = SAMPLE_CT.with_name("SegmentationOverlapping.seg.nrrd")
    mask, theirs = read_mask(path), slicerio.read_segmentation(str(path))
    regions = {each["name"]: (theirs["voxels"][each["layer"]] == each["labelValue"]).T for each in theirs["segments"]}
    alone = sum(regions.values()) == 1
    assert {each.name for each in mask.structures} == set(regions)
    for each in mask.structures:
        assert np.array_equal((mask.labels == each.value) & alone, regions[each.name] & alone)
    assert "overlap" in mask.notes[0]
    assert read_mask(path, read_scan(SAMPLE_CT)).counts() == mask.counts()


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd", ".mha"])
def test_any_name_and_colour_survive_a_file(tmp_path, suffix):
    structures = (Structure(1, 'Läsion "α" = 50% \\ x', "#010203"), Structure(2, "肝", "#a0b0c0"))  # noqa: RUF001
    write_mask(
        replace(read_mask(save_nifti(tmp_path / "in.nii", LABELS)), structures=structures), tmp_path / f"ü{suffix}"
    )
    assert read_mask(tmp_path / f"ü{suffix}").structures == structures


def test_four_axes(tmp_path):
    assert read_scan(save_nifti(tmp_path / "one.nii", IMAGE[..., None])).voxels.size == IMAGE.size
    path = save_nifti(tmp_path / "two.nii.gz", np.stack([IMAGE, IMAGE + 5], axis=3))
    with pytest.raises(CausaugError, match="--frame"):
        read_scan(path)
    assert read_scan(path, frame=2).voxels.max() == IMAGE.max() + 5


def test_a_header_that_lies_about_its_size_is_refused(tmp_path):
    header = nibabel.Nifti1Image(LABELS, UPRIGHT_RAS).header
    for shape, cause in (((5000, 5000, 4000), "over the limit"), ((512, 512, 2000), "cut short")):
        header.set_data_shape(shape)
        (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
        with pytest.raises(CausaugError, match=cause):
            read_scan(tmp_path / "a.nii.gz")
