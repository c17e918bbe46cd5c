"""Small made-up scans, written by other libraries than ours."""

import gzip
import io
import json
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

NAMES = {"background": 0, "liver": 1, "left kidney": 2}
PATIENT = {"PatientName": "Quixote^Dulcinea", "PatientID": "MRN7734019"}


def link(path, target):
    """Windows lets few users make symbolic links, and Wine only pretends to."""
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("cannot make a symbolic link")


def body(seed=0, shape=(12, 48, 56)):
    """Upright HU and labels: a large organ on the patient's right, and a small one on the left."""
    random = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    dy, dx = random.uniform(-0.05, 0.05, 2)
    labels = np.zeros(shape, np.uint8)
    labels[(z / 0.75) ** 2 + ((y + 0.1 + dy) / 0.45) ** 2 + ((x + 0.4 + dx) / 0.35) ** 2 < 1] = 1
    labels[((z - 0.2) / 0.55) ** 2 + ((y - 0.3 + dy) / 0.25) ** 2 + ((x - 0.45 + dx) / 0.2) ** 2 < 1] = 2
    image = np.where((y / 0.85) ** 2 + (x / 0.92) ** 2 < 1, np.array([-80, 70, 180])[labels], -1000)
    return (image + random.normal(0, 8, shape)).astype(np.int16), labels


def head(shape=(12, 48, 56)):
    """HU of a brain in its skull, which no ready model knows."""
    radius = np.linalg.norm(np.meshgrid(*(np.linspace(-2, 2, n) for n in shape), indexing="ij"), axis=0)
    return (
        np.select([radius < 1, radius < 1.1], [35, 900], -1000) + np.random.default_rng(0).normal(0, 5, shape)
    ).astype(np.int16)


def as_other_modality(image):
    """The two organs trade their brightness, and air is 0."""
    return np.interp(image, (-500, -80, 40, 100, 180), (0, 150, 700, 720, 450)).astype(np.int16)


UPRIGHT_RAS = np.array([[0, 0, -6.0, 150], [0, -6.0, 0, 120], [-12.0, 0, 0, 40], [0, 0, 0, 1]])


def save_nifti(path, array, affine=UPRIGHT_RAS):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(array, affine, dtype=array.dtype), path)
    return path


def save_dataset(folder, cases=5):
    for number in range(cases):
        image, labels = body(number)
        save_nifti(folder / "images" / f"case{number}.nii.gz", image)
        save_nifti(folder / "labels" / f"case{number}.nii.gz", labels)
    (folder / "dataset.json").write_text(json.dumps({"labels": NAMES, "channel_names": {"0": "CT"}}))
    return folder


def save_series(folder, image, heights=None, prefix="", tilt=0.0, each=None, **fields):
    """An axial CT series on the grid of `UPRIGHT_RAS`. `each(index, dataset)` changes a slice."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    for index, plane in enumerate(image):
        depth = 12.0 * index if heights is None else heights[index]
        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.set_pixel_data((plane + 1100).astype(np.uint16), "MONOCHROME2", 16)
        dataset.update(shared | PATIENT | {"SOPClassUID": CTImageStorage, "Modality": "CT", "PixelSpacing": [6, 6]})
        dataset.update(
            {"ImagePositionPatient": [-150, round(-120 + tilt * depth, 4), 40 - depth], "SliceThickness": 12}
        )
        dataset.update({"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "RescaleSlope": 1, "RescaleIntercept": -1100})
        dataset.update({"InstanceNumber": index + 1} | fields)
        if each:
            each(index, dataset)
        dataset.save_as(folder / f"{prefix}{index * 7 % 101:03}", enforce_file_format=True)
    return folder


def save_radiograph(path, plane):
    """A DICOM X-ray of a study that all of them share."""

    def unplace(index, dataset):
        del dataset.ImagePositionPatient, dataset.ImageOrientationPatient

    save_series(path.parent, plane[None], prefix=".", each=unplace, Modality="DX", StudyInstanceUID="1.2.9")
    return (path.parent / ".000").rename(path)


def dice(first, second):
    return 200 * np.sum(first & second) / (first.sum() + second.sum())


def command(*words):
    return [sys.executable, "-m", "napari_causaug", *map(str, words)]


def run(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=300, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def contents(folder):
    """The name and the bytes of every file, and of all that is packed in it."""

    def unpacked(content):
        yield content
        if content.startswith(b"\x1f\x8b"):
            yield from unpacked(gzip.decompress(content))
        elif zipfile.is_zipfile(io.BytesIO(content)):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                for name in archive.namelist():
                    yield name.encode()
                    yield from unpacked(archive.read(name))
        elif content.startswith(b"\x89PNG"):
            yield repr(Image.open(io.BytesIO(content)).text).encode()

    for path in filter(Path.is_file, folder.rglob("*")):
        yield bytes(path.relative_to(folder))
        yield from unpacked(path.read_bytes())
