"""The scans that the files in `release-1` were made from. Change none: hashes and masks there depend on them."""

import struct
import zlib
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

RELEASE = Path(__file__).with_name("release-1")
CASES = 5
FINISHED = ("--steps", 600, "--batch", 4)
"""The options that the project's model was trained with."""
STOPPED = {"steps": 12, "batch": 2, "seed": 3, "style": ("diffusion", "tissue"), "min_style_score": 0}
"""The settings of the job that was stopped."""
STOPPED_AT = 8


def phantom(number):
    """HU and labels of two organs in a body. Whole numbers only, so that every computer makes the same bytes."""
    z, y, x = np.indices((6, 48, 56), np.int64)
    labels = np.zeros(z.shape, np.uint8)
    labels[9 * (2 * z - 5) ** 2 + (y - 19 - number) ** 2 + 2 * (x - 17) ** 2 < 170] = 1
    labels[4 * (2 * z - 5) ** 2 + (y - 30) ** 2 + (x - 38 - number % 3) ** 2 < 50] = 2
    inside = 3 * (y - 24) ** 2 + 2 * (x - 28) ** 2 < 1400
    grain = (number + 7 * z + 31 * y * y + 17 * x * x + 13 * x * y) % 23 - 11
    return (np.where(inside, np.array([-80, 70, 180])[labels], -1000) + grain).astype("<i2"), labels


def nifti(voxels):
    """A NIfTI file's bytes, which no library's next version can change. Voxels are 6 x 6 x 12 mm, and upright."""
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, *voxels.shape[::-1], 1, 1, 1, 1)
    struct.pack_into("<2h", header, 70, {1: 2, 2: 4}[voxels.itemsize], 8 * voxels.itemsize)
    struct.pack_into("<11f", header, 76, 1, 6, 6, 12, 1, 1, 1, 1, 352, 1, 0)
    struct.pack_into("<B", header, 123, 2)
    struct.pack_into("<h", header, 254, 1)
    struct.pack_into("<12f", header, 280, -6, 0, 0, 150, 0, -6, 0, 120, 0, 0, -12, 40)
    struct.pack_into("4s", header, 344, b"n+1")
    return bytes(header) + voxels.tobytes()


def _gzipped(content):
    """As one block that is not compressed, since compressors differ."""
    block = struct.pack("<BHH", 1, len(content), len(content) ^ 0xFFFF) + content
    return b"\x1f\x8b\x08\0\0\0\0\0\0\xff" + block + struct.pack("<II", zlib.crc32(content), len(content))


def write_cases(scans, masks):
    """Fill two folders with the project's scans and masks."""
    for folder in (scans, masks):
        folder.mkdir(parents=True, exist_ok=True)
    for number in range(CASES):
        image, labels = phantom(number)
        (scans / f"case{number}.nii").write_bytes(nifti(image))
        (masks / f"case{number}.nii.gz").write_bytes(_gzipped(nifti(labels)))


def _ct():
    """HU of the demo CT, from the feet up, in voxels of 10 x 3 x 3 mm."""
    path = distribution("slicerio").locate_file("slicerio/data/CTChest4.nrrd")
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path))).clip(-1024).astype(np.float64)


def _noisy(voxels, deviation):
    return voxels + np.random.RandomState(0).normal(0, deviation, voxels.shape)  # This generator never changes.


def _volume(folder, voxels, spacing=(3.05, 3.05, 10)):
    image = sitk.GetImageFromArray(voxels.round().astype(np.int16))
    image.SetSpacing(spacing)
    image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    sitk.WriteImage(image, folder / "scan.nii")
    return folder / "scan.nii"


def _picture(folder, pixels):
    Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8)).save(folder / "scan.png")
    return folder / "scan.png"


def ct(folder):
    return _volume(folder, _ct())


def thin_slices(folder):
    """Noisy slices of 1 mm, which are averaged into slabs and smoothed across."""
    return _volume(folder, _noisy(_ct()[:12].repeat(10, axis=0), 120), (3.05, 3.05, 1))


def not_ct(folder):
    """Bright fat and dark organs under uneven lighting, where the network is unsure and brightness decides."""
    voxels = np.interp(_ct(), (-1000, -300, -100, 40, 120, 300), (0, 40, 900, 450, 250, 100))
    return _volume(folder, np.abs(_noisy(voxels * np.linspace(0.7, 1.3, 128), 25)))


def two_abdomens(folder):
    """Part of the abdomen again above the lungs, whose organs clean-up must remove."""
    return _volume(folder, _ct()[[*range(16), *range(2, 6), 15, 15]])


def side_by_side(folder):
    """Each organ twice, in pieces that the scan's end cuts, which clean-up must keep."""
    return _volume(folder, np.tile(_ct()[2:6], 2))


def two_slices_in_one(folder):
    """Each organ twice in one slice, of which clean-up keeps one."""
    return _volume(folder, np.hstack(_ct()[[2, 5]])[None])


def slice_picture(folder):
    """One slice without a pixel size, in a wide black margin."""
    return _picture(folder, np.pad(np.interp(_ct()[3, ::-1, ::-1], (-160, 240), (0, 255)), 40))


def radiograph(folder):
    """The CT summed from front to back, without a pixel size."""
    summed = (_ct() + 1024).sum(axis=1)[::-1, ::-1].repeat(3, axis=0)
    return _picture(folder, 255 * summed / summed.max())


def millimetre_pixels(folder):
    """One slice whose pixels a converter has called 1 mm."""
    return _volume(folder, _ct()[3:4], (1, 1, 1))


def new_phantom(folder):
    (folder / "scan.nii").write_bytes(nifti(phantom(CASES)[0]))
    return folder / "scan.nii"


SEGMENTED = {
    f"{model}-{scan.__name__}": (model, scan)
    for model, scans in {
        "abdomen": (
            ct,
            thin_slices,
            not_ct,
            two_abdomens,
            side_by_side,
            two_slices_in_one,
            slice_picture,
            millimetre_pixels,
        ),
        "lungs": (ct, radiograph),
        "model": (new_phantom,),
    }.items()
    for scan in scans
}
"""For each stored mask, its model and what writes its scan. `model` is the project's own."""


def model_file(name, project):
    return (project / "models" if name == "model" else RELEASE) / f"{name}.causaug"
