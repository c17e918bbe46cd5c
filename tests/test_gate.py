import os
import shutil
import sys
from pathlib import Path

import pytest

from napari_causaug import CausaugError, Project
from napari_causaug.gate import Gate, WouldReplace
from napari_causaug.hashing import content_key, network_key

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes or file limits")


def write(path, text="made", kind="model", source=None, **options):
    with Gate(kind, **options).writing(path, source) as draft:
        draft.write_text(text)
    return path


def write_network(folder, files, **options):
    with Gate("adapted", **options).writing(folder) as draft:
        for name, text in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(text)


def test_only_an_unchanged_result_of_the_same_kind_and_source_is_replaced(tmp_path):
    path = write(tmp_path / "out", source=tmp_path / "a")
    assert write(path, "again", source=tmp_path / "a").read_text() == "again"
    for other in ({"source": tmp_path / "b"}, {"kind": "table"}):
        with pytest.raises(WouldReplace, match=r"out is .* --overwrite"):
            write(path, **other)
    with pytest.raises(WouldReplace):
        write(Path(shutil.copy(path, tmp_path / "copy")))
    for text in ("corrected", "made"):  # Bringing an earlier result back is a decision too.
        path.write_text(text)
        with pytest.raises(WouldReplace):
            write(path)
    assert write(path, "new", overwrite=True).read_text() == "new"


def test_a_result_that_was_made_read_only_is_kept(tmp_path):
    write(tmp_path / "out").chmod(0o444)
    with pytest.raises(WouldReplace):
        write(tmp_path / "out")


def test_a_relative_path_is_the_same_place(tmp_path, monkeypatch):
    write(tmp_path / "a/out")
    monkeypatch.chdir(tmp_path / "a")
    assert write(Path("../a/out"), "again").read_text() == "again"


@posix
def test_an_input_is_no_output_under_any_name(tmp_path):
    scan = write(tmp_path / "series/scan.mhd", "scan")
    (tmp_path / "series/scan.raw").write_text("voxels")
    (tmp_path / "soft").symlink_to(scan)
    (tmp_path / "hard").hardlink_to(scan)
    (tmp_path / "folder").symlink_to(scan.parent)
    for name in ("soft", "hard", "folder/scan.mhd", "folder", "series/../series/scan.mhd", "series/scan.raw"):
        with pytest.raises(CausaugError, match="input"):
            write(tmp_path / name, inputs=[scan], overwrite=True)
    with pytest.raises(CausaugError, match="part of an input"):
        write(tmp_path / "series/scan.raw", inputs=[scan.parent], overwrite=True)


@posix
def test_overwriting_a_link_spares_what_it_leads_to(tmp_path):
    (tmp_path / "true").write_text("true")
    (tmp_path / "soft").symlink_to(tmp_path / "true")
    (tmp_path / "hard").hardlink_to(tmp_path / "true")
    for name in ("soft", "hard"):
        assert write(tmp_path / name, overwrite=True).read_text() == "made"
    assert (tmp_path / "true").read_text() == "true"


@posix
def test_a_place_that_cannot_take_the_output_is_refused_by_the_check(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / "file")
    for kind, name, cause in (
        ("model", "pipe", "not an ordinary file"),
        ("model", "file/deeper/out", "not a directory"),
        ("model", ".", "is a folder"),
        ("base", "file", "is a file"),
    ):
        with pytest.raises(CausaugError, match=cause):
            Gate(kind, overwrite=True).check(tmp_path / name)


def test_a_project_guards_its_own_files_and_takes_its_receipts_along(tmp_path, monkeypatch):
    folder = Project.create(tmp_path / "p").folder
    for name in ("project.toml", "masks/new.nii.gz", "jobs/x", "models/../scans/x", "."):
        with pytest.raises(CausaugError, match="belongs to the project"):
            write(folder / name, overwrite=True)
    write(folder / "models/m", source=folder)
    moved = shutil.move(folder, tmp_path / "moved")
    monkeypatch.setenv("CAUSAUG_STATE", str(tmp_path / "another user"))
    assert write(moved / "models/m", "again", source=moved).read_text() == "again"


def test_without_a_state_folder_it_writes_and_then_asks(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CAUSAUG_STATE", str(tmp_path / "file/state"))
    write(tmp_path / "out")
    with pytest.raises(WouldReplace):
        write(tmp_path / "out")


def test_overwrite_gives_up_only_what_was_there_at_the_check(tmp_path):
    (path := tmp_path / "out").write_text("old")
    (gate := Gate("model", overwrite=True)).check(path)
    path.write_text("saved meanwhile")
    for late in (gate, Gate("model", cleared=gate.cleared)):
        with pytest.raises(WouldReplace), late.writing(path) as draft:
            draft.write_text("made")
    assert path.read_text() == "saved meanwhile"


def test_of_two_writers_the_slower_spares_the_others_result(tmp_path):
    def slower():
        with Gate("model").writing(tmp_path / "out", tmp_path / "a") as draft:
            draft.write_text("of a")
            write(tmp_path / "out", "of b", source=tmp_path / "b")

    with pytest.raises(WouldReplace):
        slower()
    assert [path.read_text() for path in tmp_path.glob("*out")] == ["of b"]


@posix
def test_a_write_that_does_not_fit_leaves_the_old_result_as_it_was(tmp_path):
    import resource

    path, limits = write(tmp_path / "out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(CausaugError, match="out cannot be written"):
            write(path, "x" * (2**20 + 1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_text() for each in tmp_path.glob("*out")] == ["made"]
    write(path, "still its own")


@posix
def test_notes_in_a_networks_folder_stay_and_are_no_part_of_it(tmp_path):
    folder = tmp_path / "net"
    write_network(folder, {"causaug.json": "1", "unet/config.json": "1", "vae/model.safetensors": "1"})
    key = content_key(folder)
    notes = [folder / name for name in ("notes.txt", "unet/todo.md", "plots/.hidden")]
    for path in notes:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (folder / "link").symlink_to("nowhere")
    assert network_key(folder) == key
    for text in "23":
        write_network(folder, {"causaug.json": text, "unet/config.json": text})
    assert [path.read_text() for path in notes] == ["mine"] * 3
    assert (folder / "link").is_symlink()
    assert not (folder / "vae/model.safetensors").exists()
    (folder / "unet/config.json").write_text("edited")
    with pytest.raises(WouldReplace):
        write_network(folder, {"causaug.json": "4"})
