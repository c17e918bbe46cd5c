import shutil
from pathlib import Path

import numpy as np
import pytest
from phantoms import body, link, save_nifti, save_radiograph, save_series
from PIL import Image

from napari_causaug import read_mask, read_scan, write_mask
from napari_causaug.imaging.case_names import distinct_names
from napari_causaug.imaging.finding import find

IMAGE, LABELS = body()


def listed(root, *paths, **options):
    return {item.name: item.path.relative_to(root).as_posix() for item in find(paths or [root], **options).items}


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a/x.nii b/y.nii.gz", "x y"),
        ("s1/mri.nii.gz s2/mri.nii.gz s2/ct.nii", "s1_mri s2_mri ct"),
        ("s1/anat/T1.nii s2/anat/t1.nii", "s1_T1 s2_t1"),
        ("s1/a/ct.nii s1/b/ct.nii s2/a/ct.nii", "s1_a_ct s1_b_ct s2_a_ct"),
        ("x.png x.jpg", "x_png x_jpg"),
        ("s1/ct.nii s2/ct.nii S1_ct.nii", "s1_ct-2 s2_ct S1_ct"),
        ("a<b/ct.nii a?b/ct.nii", "a_b_ct a_b_ct-2"),
    ],
)
def test_a_name_is_as_much_of_the_path_as_tells_it_apart(paths, names):
    assert distinct_names([Path("/data", each) for each in paths.split()]) == names.split()


def test_a_mixed_folder_is_listed_whole_and_strays_are_named(tmp_path):
    save_series(tmp_path / "series", IMAGE)
    shutil.make_archive(tmp_path / "export", "zip", tmp_path / "series")
    Image.new("L", (40, 40)).save(tmp_path / "chest.jpg")
    save_nifti(tmp_path / "deep/er/mri.nii.gz", IMAGE)
    save_nifti(tmp_path / "out/mri.nii.gz", LABELS)
    for name in ("broken.dcm", "brain.mgz", "README.txt", "deep/er/mri.json"):
        (tmp_path / name).write_text("nothing")
    shutil.make_archive(tmp_path / "papers", "zip", tmp_path / "deep/er")
    assert listed(tmp_path, exclude=[tmp_path / "out"]) == {
        "chest": "chest.jpg",
        "mri": "deep/er/mri.nii.gz",
        "export": "export.zip",
        "series": "series",
    }
    said = sorted(Path(note.split()[0]).name for note in find([tmp_path]).notes)
    assert said == ["brain.mgz", "broken.dcm", "papers.zip"]


def test_a_loop_of_links_ends_and_a_dead_link_is_named(tmp_path):
    save_nifti(tmp_path / "deep/er/mri.nii.gz", IMAGE)
    link(tmp_path / "deep/loop", tmp_path)
    link(tmp_path / "gone.nii", tmp_path / "nowhere")
    assert listed(tmp_path) == {"mri": "deep/er/mri.nii.gz"}
    assert [Path(note.split()[0]).name for note in find([tmp_path]).notes] == ["gone.nii"]


def test_patients_are_found_at_any_depth_with_their_dicom_masks(tmp_path):
    first = save_series(tmp_path / "site1/p1/study/ct", IMAGE)
    for name in ("t1", "t2"):
        save_series(tmp_path / "site1/p2" / name, IMAGE, StudyInstanceUID="1.2.3")
    save_series(tmp_path / "site2/p3", IMAGE)
    mask = read_mask(save_nifti(tmp_path / ".mask.nii", LABELS), read_scan(first))
    write_mask(mask, tmp_path / "site1/p1/outline.rtstruct.dcm")
    scans = [item.path for item in find([tmp_path]).items if not item.is_mask]
    assert scans == [tmp_path / each for each in ("site1/p1", "site1/p2/t1", "site1/p2/t2", "site2")]
    assert [item.path.name for item in find([tmp_path]).items if item.is_mask] == ["outline.rtstruct.dcm"]
    assert listed(tmp_path, whole_studies=True)["p2"] == "site1/p2"
    assert listed(tmp_path, tmp_path / "site1/p2") == {"p2": "site1/p2"}


def test_patients_and_x_rays_in_one_flat_folder_are_told_apart(tmp_path):
    for number in (1, 2):
        save_series(tmp_path, IMAGE + number, prefix=f"p{number}-")
        save_radiograph(tmp_path / f"xray{number}", IMAGE[5] + number)
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        scans = [read_scan(item.path) for item in find(paths).items]
        found = sorted((len(scan.voxels), int(scan.voxels.max())) for scan in scans)
        assert found == [(1, IMAGE[5].max() + n) for n in (1, 2)] + [(12, IMAGE.max() + n) for n in (1, 2)]


def test_the_slices_of_one_series_are_one_item(tmp_path):
    (item,) = find(sorted(save_series(tmp_path / "liver", IMAGE).iterdir())).items
    assert item.name == "liver"
    assert np.prod(read_scan(item.path).voxels.shape) == IMAGE.size
