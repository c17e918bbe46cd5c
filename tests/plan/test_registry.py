"""Other packages' styles and methods. Entry points are read once, so commands run as processes of their own."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from phantoms import run, wait_until

from napari_causaug import Model, Project, read_scan
from napari_causaug.errors import CausaugError
from napari_causaug.jobs.job import Job
from napari_causaug.notes import listening
from napari_causaug.plan.catalog import STYLES
from napari_causaug.plan.registry import Registry, StyleEntry
from napari_causaug.plan.settings import TrainSettings

EXAMPLE = Path(__file__).parents[2] / "examples/causaug-posterize"
QUICK = ("--steps", 2, "--batch", 2, "--device", "cpu")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment in which the example package is installed."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")  # Building writes beside the source.
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    return lambda: os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "site"), *sys.path])}


def succeed(*words, env):
    done = run(*words, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_options_list_the_examples_names_without_loading_torch(installed):
    done = run("train", "--help", env=installed() | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "posterize" in done.stdout
    assert "dualnorm, pair" in " ".join(done.stdout.replace("│", " ").split())
    assert " napari_causaug.plan.registry" in done.stderr
    assert " torch" not in done.stderr


def test_segmenting_imports_no_other_package(installed, dataset, tmp_path):
    code = "import sys; from napari_causaug.cli import main; sys.exit(main() or 'causaug_posterize' in sys.modules)"
    words = ["segment", dataset / "images", "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", code, *words], env=installed(), check=True)


def test_the_examples_style_restyles_a_scan(installed, dataset, tmp_path):
    scan, mask, styled = dataset / "images/case0.nii.gz", dataset / "labels/case0.nii.gz", tmp_path / "styled.nii.gz"
    succeed("restyle", scan, mask, "--style", "posterize", "-o", styled, env=installed())
    before, after = (np.unique(read_scan(path).voxels) for path in (scan, styled))
    assert 2 <= len(after) <= 9 < len(before)


def test_the_examples_style_changes_what_a_built_in_method_learns(installed, dataset, tmp_path, causaug):
    succeed("train", dataset, "-o", tmp_path / "a.causaug", "--style", "posterize", *QUICK, env=installed())
    causaug("train", dataset, "-o", tmp_path / "b.causaug", *QUICK)
    first, second = (zipfile.ZipFile(tmp_path / name) for name in ("a.causaug", "b.causaug"))
    with first, second:
        (weights,) = (name for name in first.namelist() if name.endswith(".safetensors"))
        assert first.read(weights) != second.read(weights)


def test_what_the_example_trained_opens_without_it(installed, dataset, tmp_path, causaug, refusal):
    folder = tmp_path / "project"
    succeed("new", folder, "--from", dataset, "--style", "posterize", env=installed())
    succeed("train", folder, "--method", "pair", "--on", "background", *QUICK, env=installed())
    project = Project(folder)
    (job,) = (Job(path.parent) for path in project.jobs.glob("*/job.json"))
    wait_until(lambda: not job.status.is_active)
    model = project.models / "model.causaug"
    assert (Model.load(model).card.training["method"], job.status.state) == ("pair", "done")
    assert Model.load(model).card.training["style"] == ["posterize"]

    assert "posterize" not in STYLES
    assert project.settings("train", TrainSettings).style == ("posterize",)
    assert "done" in causaug("jobs", "list", folder)
    causaug("segment", dataset / "images/case0.nii.gz", "--model", model, "-o", tmp_path / "mask.nii.gz")
    assert "no style 'posterize'; install the package" in refusal("train", folder, *QUICK)
    assert "no method 'pair'" in refusal("train", folder, "--method", "pair", "--style", "gin")
    assert "no style 'posterize'" in refusal("new", tmp_path / "other", "--style", "posterize")


def test_a_broken_entry_point_is_named_and_left_out(tmp_path, monkeypatch):
    (tmp_path / "odd-1.dist-info").mkdir()
    (tmp_path / "odd-1.dist-info/METADATA").write_text("Name: odd\nVersion: 1\n")
    broken = {"tissue": "odd:GOOD", "a+b": "odd:GOOD", "gone": "odd_gone:X", "exits": "odd_exits:X", "text": "odd:TEXT"}
    lines = [f"{name} = {target}" for name, target in (broken | {"good": "odd:GOOD"}).items()]
    (tmp_path / "odd-1.dist-info/entry_points.txt").write_text("\n".join(["[napari_causaug.styles]", *lines]))
    (tmp_path / "odd.py").write_text(
        "from napari_causaug.extend import StyleEntry\nGOOD, TEXT = StyleEntry('odd:missing', ''), 'no entry'\n"
    )
    (tmp_path / "odd_exits.py").write_text("raise SystemExit(3)\n")
    monkeypatch.syspath_prepend(tmp_path)
    styles, notes = Registry("style", StyleEntry, STYLES.built_in), []
    with listening(notes.append):
        assert list(styles) == [*STYLES.built_in, "good"]
    assert dict(styles)["tissue"] is STYLES["tissue"]
    assert sorted(note.split()[2] for note in notes) == sorted(broken)
    with pytest.raises(CausaugError, match="odd:missing cannot be imported"):
        styles["good"].load()


def test_every_name_for_other_packages_can_be_imported():
    from napari_causaug import extend

    assert all(callable(getattr(extend, name)) for name in extend.__all__)
