"""The patient's name and id from a header go into a DICOM export, and nowhere else."""

import gzip
import os
import re
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from phantoms import PATIENT, body, contents, save_nifti, save_series
from PIL import Image, PngImagePlugin
from stored.inputs import RELEASE, write_cases

from napari_causaug import Project, segment, train
from napari_causaug.errors import Cancelled

SECRETS = {*PATIENT["PatientName"].split("^"), PATIENT["PatientID"]}
QUICK = ("--steps", 2, "--batch", 2)
_HEADER_AND_STREAM = re.compile(rb"(?:NRRD.*?\n\n(?=\x1f\x8b)|ObjectType.*?True.*?= LOCAL\n(?=\x78))(.*)", re.DOTALL)


def leaks(folder):
    """The secrets in any name or file below a folder, however they are packed."""
    parts = list(contents(folder))
    streams = [found[1] for found in map(_HEADER_AND_STREAM.match, parts) if found]
    parts += [zlib.decompress(stream, zlib.MAX_WBITS | 32) for stream in streams]
    return {secret for part in map(bytes.lower, parts) for secret in SECRETS if secret.lower().encode() in part}


@pytest.mark.parametrize("name", ["a.nii.gz", "a.causaug", "a.npz", "a.png", "a.nrrd", "a.mha"])
def test_the_search_for_leaks_sees_inside_compressed_files(tmp_path, name):
    path, text = tmp_path / name, f"of {PATIENT['PatientID']} " * 20
    voxels = np.frombuffer(text.encode(), np.uint8).reshape(2, 10, -1)
    if name == "a.nii.gz":
        path.write_bytes(gzip.compress(text.encode()))
    elif name == "a.causaug":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("inner.gz", gzip.compress(text.encode()))
    elif name == "a.npz":
        np.savez_compressed(path, voxels)
    elif name == "a.png":
        (notes := PngImagePlugin.PngInfo()).add_text("Comment", text, zip=True)
        Image.new("L", (4, 4)).save(path, pnginfo=notes)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(voxels), path, useCompression=True)
    assert PATIENT["PatientID"].encode() not in path.read_bytes()
    assert leaks(tmp_path) == {PATIENT["PatientID"]}


def test_the_patients_name_and_id_reach_nothing_that_is_written_or_printed(tmp_path, causaug):
    source, test, out = (tmp_path / name for name in ("source", "test", "out"))
    for seed, folder in enumerate((source, test)):
        image, labels = body(seed)
        series = save_series(folder / "images/a", image)
        (folder / "labels").mkdir()
        causaug("convert", save_nifti(tmp_path / "mask.nii", labels), folder / "labels/a.dcm", "--scan", series)
        assert leaks(folder / "images") == leaks(folder / "labels") == SECRETS
    series, drawn, model = test / "images/a", test / "labels/a.dcm", out / "report/plain-0.causaug"

    said = causaug("new", out / "project", "--from", source)
    said += causaug("train", out / "project", *QUICK)
    said += causaug("compare", source, test, "-o", out / "report", "--methods", "plain", "--seeds", 0, *QUICK)
    said += causaug("segment", series, "-o", out / "masks", "--model", model)
    said += causaug("score", out / "masks", test, "--json")
    said += causaug("restyle", series, drawn, "-o", out / "restyled.nii.gz", "--style", "tissue")
    for suffix in (".nii.gz", ".nrrd", ".mha"):
        said += causaug("convert", series, out / f"scan{suffix}")
    for suffix in (".nii.gz", ".seg.nrrd", ".mha", ".stl", ".csv"):
        said += causaug("convert", drawn, out / f"mask{suffix}", "--scan", series)

    # A project of the first release, since migrating one makes a backup.
    with tarfile.open(RELEASE / "project.tar.xz") as archive:
        archive.extractall(out / "old", filter="data")
    write_cases(out / "old/scans", out / "old/masks")
    project = Project(out / "old")
    case = project.add_scan(series, drawn)
    predicted = segment(project.read_scan(case.name), out / "old/models/model.causaug")
    project.save_mask(case.name, predicted, "approved")

    def stop(share, activity):
        if share > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(source, out / "stopped.causaug", steps=9, batch=2, progress=stop)

    (out / "printed.txt").write_text(said, "utf-8")
    state = Path(os.environ["CAUSAUG_STATE"])
    expected = ["project/models/*", "project/jobs/*/job.json", "project/records/*", "project/cache/*", "old/backup/*"]
    expected += ["old/replaced/*", "*.job/checkpoint.pt", "report/report.md", "report/*.png", "masks/volumes.csv"]
    assert [pattern for pattern in expected if not any(out.glob(pattern))] == []
    assert any(map(Path.is_file, state.rglob("*")))
    assert leaks(out) == leaks(state) == set()
