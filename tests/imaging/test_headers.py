import json

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from phantoms import UPRIGHT_RAS, body, save_nifti, save_series

from napari_causaug import CausaugError, read_mask, read_scan, write_mask
from napari_causaug.hashing import content_key
from napari_causaug.imaging.io import image_files, stem

IMAGE, LABELS = body()


def nrrd(path, array, *fields):
    lines = ["NRRD0004", f"type: {array.dtype}", "dimension: 3", "sizes: 56 48 12", "endian: little", "encoding: raw"]
    path.write_bytes("\n".join([*lines, *fields, "", ""]).encode() + array.tobytes())
    return path


def xray(folder, pixels, photometric="MONOCHROME2", **fields):
    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.set_pixel_data(pixels.astype(np.uint16), photometric, 12)
    dataset.update({"SOPClassUID": pydicom.uid.ComputedRadiographyImageStorage, "Modality": "CR"} | fields)
    dataset.save_as(folder / "x.dcm", enforce_file_format=True)
    return read_scan(folder / "x.dcm")


def test_units_are_honoured_in_every_format(tmp_path):
    steps = "space directions: (0.2,0,0) (0,0.3,0) (0,0,0.5)"
    nrrd(tmp_path / "a.nrrd", IMAGE, "space: LPS", steps, 'space units: "cm" "cm" "cm"', "space origin: (1,2,3)")
    nrrd(tmp_path / "b.nrrd", IMAGE, "spacings: 2000 3000 0.005", 'units: "um" "microns" "m"')
    lines = "NDims = 3\nDimSize = 56 48 12\nElementSpacing = 0.2 0.3 0.5\nDistanceUnits = cm\nElementType = MET_SHORT\n"
    (tmp_path / "c.mha").write_bytes(f"ObjectType = Image\n{lines}ElementDataFile = LOCAL\n".encode() + IMAGE.tobytes())
    image = nibabel.Nifti1Image(IMAGE.T, np.diag([0.002, 0.003, 0.005, 1]))
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "d.nii")
    sizes = {"axes": "ZYX", "PhysicalSizeX": 2000, "PhysicalSizeY": 3000, "PhysicalSizeYUnit": "µm"}
    tifffile.imwrite(tmp_path / "e.ome.tif", IMAGE, metadata=sizes | {"PhysicalSizeZ": 5, "PhysicalSizeZUnit": "mm"})
    imagej = {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 5000}
    tifffile.imwrite(tmp_path / "f.tif", IMAGE, imagej=True, resolution=(1 / 2000, 1 / 3000), metadata=imagej)
    for name in ("g_0000.tif", "g.tif"):
        tifffile.imwrite(tmp_path / name, IMAGE)
    (tmp_path / "g.json").write_text(json.dumps({"spacing": [5, 3, 2]}))
    assert len(image_files(tmp_path)) == 8
    for path in image_files(tmp_path):
        geometry = read_scan(path).geometry
        assert (geometry.has_size, geometry.spacing.tolist()) == (True, pytest.approx([5, 3, 2], rel=1e-4)), path
    assert read_scan(tmp_path / "a.nrrd").geometry.affine[:3, 3].tolist() == [10, 20, 30]


def test_a_nrrd_claims_only_what_its_header_says(tmp_path):
    steps = "space directions: (2,0,0) (0,2,0) (0,0,5)"
    for fields, claims in [
        ((), (False, False)),
        (("spacings: 2 2 5",), (True, False)),
        (("space dimension: 3", steps), (True, False)),
        (("space: 3D-right-handed", steps), (True, False)),
        (("space: right-anterior-superior", steps), (True, True)),
    ]:
        scan = read_scan(nrrd(tmp_path / "a.nrrd", IMAGE, *fields))
        assert (scan.geometry.has_size, scan.geometry.has_sides) == claims
        assert bool(scan.notes) != claims[1]
        assert np.array_equal(read_mask(nrrd(tmp_path / "m.nrrd", LABELS, *fields), scan).labels, LABELS)


def test_a_viewers_cropped_mask_lies_on_a_scan_without_position(tmp_path):
    scan = read_scan(nrrd(tmp_path / "a.nrrd", IMAGE, "spacings: 2 2 5"))
    drawn = sitk.GetImageFromArray(LABELS)
    drawn.SetSpacing((2, 2, 5))
    sitk.WriteImage(drawn[3:, 5:, 1:], tmp_path / "m.nrrd")
    assert np.array_equal(read_mask(tmp_path / "m.nrrd", scan).labels, LABELS)


@pytest.mark.parametrize("crop", [0, 1])
def test_a_mask_placed_by_either_of_two_affines_lands_on_its_scan(tmp_path, crop):
    image, moved = nibabel.Nifti1Image(IMAGE, None), UPRIGHT_RAS + np.outer([20, -15, 8, 0], [0, 0, 0, 1])
    image.set_qform(UPRIGHT_RAS, "scanner")
    image.set_sform(moved, "aligned")
    nibabel.save(image, tmp_path / "scan.nii")
    scan = read_scan(tmp_path / "scan.nii")
    for affine in (UPRIGHT_RAS, moved):
        nibabel.save(nibabel.Nifti1Image(LABELS, affine).slicer[crop:, crop:, crop:], tmp_path / "m.nii")
        mask = read_mask(tmp_path / "m.nii", scan)
        assert np.array_equal(mask.labels, LABELS.T)
    write_mask(mask, tmp_path / "m.nrrd")
    assert sitk.ReadImage(tmp_path / "m.nrrd").GetOrigin() == sitk.ReadImage(tmp_path / "scan.nii").GetOrigin()
    assert np.array_equal(read_mask(tmp_path / "m.nrrd", scan).labels, LABELS.T)


def test_other_programs_label_tables_name_the_values(tmp_path):
    table = (
        '<?xml version="1.0"?> <CaretExtension><LabelTable>\n<Label Key="0" Red="0" Green="0" Blue="0">???</Label>\n'
        '<Label Key="1" Red="1.0" Green="0.2" Blue="0" Alpha="1"><![CDATA[liver <main>]]></Label>\n'
        '<Label Key="2" Red="0" Green="0" Blue="1">cyst &amp; wall</Label></LabelTable></CaretExtension>'
    )
    image = nibabel.Nifti1Image(LABELS, UPRIGHT_RAS)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    nibabel.save(image, tmp_path / "a.nii.gz")
    labels = [
        {"value": value, "name": name, "color": {"type": "ColorProperty", "value": color}}
        for value, name, color in ((1, "liver <main>", [1, 0.2, 0]), (2, "cyst & wall", [0, 0, 1]))
    ]
    nrrd(
        tmp_path / "b.nrrd", LABELS, f"org.mitk.multilabel.segmentation.labelgroups:={json.dumps([{'labels': labels}])}"
    )
    for name in ("a.nii.gz", "b.nrrd"):
        read = [(each.value, each.name, each.color) for each in read_mask(tmp_path / name).structures]
        assert read == [(1, "liver <main>", "#ff3300"), (2, "cyst & wall", "#0000ff")]


@pytest.mark.parametrize("suffix", [".img", ".img.gz"])
@pytest.mark.parametrize(
    "kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.Spm2AnalyzeImage, nibabel.AnalyzeImage]
)
def test_a_pair_of_header_and_voxels_is_one_scan(tmp_path, kind, suffix):
    voxels, header = tmp_path / f"a{suffix}", tmp_path / f"a{suffix}".replace("img", "hdr")
    nibabel.save(kind(IMAGE, UPRIGHT_RAS), voxels)
    assert (image_files(tmp_path), stem(header), stem(voxels)) == ([header], "a", "a")
    for path in (header, voxels):
        scan = read_scan(path)
        assert np.array_equal(scan.voxels, IMAGE.T)
        assert scan.geometry.has_sides == (kind is not nibabel.AnalyzeImage)
    if scan.geometry.has_sides:
        assert np.array_equal(scan.geometry.upright(scan.voxels), IMAGE)
    before = content_key(header)
    nibabel.save(kind(IMAGE[::-1], UPRIGHT_RAS), voxels)
    assert before != content_key(header) == content_key(voxels)
    voxels.unlink()
    with pytest.raises(CausaugError, match="half of an Analyze pair"):
        read_scan(header)


def test_a_mask_without_a_position_is_not_guessed_onto_a_volume(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(LABELS, UPRIGHT_RAS), tmp_path / "m.img")
    with pytest.raises(CausaugError, match="has no position"):
        read_mask(tmp_path / "m.hdr", read_scan(save_nifti(tmp_path / "a.nii", IMAGE)))


@pytest.mark.parametrize(("stored", "ends"), [(4000, (4000, None)), (3990, (4000, 3900)), (1100, (1100, None))])
def test_padding_in_ct_is_air(tmp_path, stored, ends):
    def pad(_, dataset):
        for keyword, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=True):
            if value:
                dataset.add_new(keyword, "US", value)

    clean = IMAGE.copy()
    clean[:, 24, 28] = 0
    padded = clean.copy()
    clean[:, :4, :9], padded[:, :4, :9] = -1024, stored - 1100
    scan = read_scan(save_series(tmp_path, padded, each=pad))
    assert np.array_equal(scan.geometry.upright(scan.voxels), clean)


def test_padding_in_an_xray_is_black(tmp_path):
    pixels = IMAGE[6] + 2000
    pixels[:5] = 0
    scan = xray(tmp_path, pixels, "MONOCHROME1", PixelPaddingValue=0)
    assert scan.voxels[0, :5].max() == scan.voxels[0, 5:].min()


def test_monochrome1_is_inverted_after_its_modality_lut(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", (np.arange(4096, dtype="<u2") * 3).tobytes())
    scan = xray(tmp_path, 2000 - IMAGE[6], "MONOCHROME1", ModalityLUTSequence=[table])
    assert np.array_equal(scan.voxels[0] - scan.voxels.min(), 3 * (IMAGE[6] - IMAGE[6].min()))


@pytest.mark.parametrize(
    ("fields", "mm"),
    [
        ({"EstimatedRadiographicMagnificationFactor": 1.25}, 0.16),
        ({"DistanceSourceToDetector": 1000, "DistanceSourceToPatient": 750}, 0.15),
        ({"PixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 1.25}, 0.16),
        ({"PixelSpacing": [0.18, 0.18], "EstimatedRadiographicMagnificationFactor": 1.25}, 0.18),
        ({}, None),
    ],
)
def test_the_detectors_pixel_size_is_not_the_patients(tmp_path, fields, mm):
    scan = xray(tmp_path, IMAGE[6] + 2000, ImagerPixelSpacing=[0.2, 0.2], **fields)
    assert (scan.geometry.spacing[1] if scan.geometry.has_size else None) == pytest.approx(mm)
    assert bool(scan.notes) == (mm is None)


def test_an_ultrasounds_region_gives_its_pixel_size(tmp_path):
    region = pydicom.Dataset()
    region.update({"PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3})
    region.update({"PhysicalDeltaX": 0.03, "PhysicalDeltaY": 0.02})
    scan = xray(tmp_path, IMAGE[6] + 2000, Modality="US", SequenceOfUltrasoundRegions=[region])
    assert scan.geometry.spacing[1:] == pytest.approx([0.2, 0.3])
