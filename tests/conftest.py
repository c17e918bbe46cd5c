import gc
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from phantoms import save_dataset

from napari_causaug.cli import main
from napari_causaug.garbage import collect_seldom
from napari_causaug.inference.choice import Models
from napari_causaug.jobs.job import Job

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
collect_seldom()


def pytest_collection_finish():
    gc.freeze()  # As in `causaug view`. Here torch is imported too.


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """No test sees the user's queue, and none leaves a job running."""
    monkeypatch.setenv("CAUSAUG_STATE", str(tmp_path / ".state"))
    yield
    for order in tmp_path.rglob("*.job/job.json"):
        (Job(order.parent).stop_file).touch()


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("CAUSAUG_DATA", "no such folder"))
    if not folder.is_dir():
        pytest.skip("CAUSAUG_DATA does not name the folder of real scans")
    return folder.resolve()


@pytest.fixture
def dataset(tmp_path):
    return save_dataset(tmp_path / "dataset")


@pytest.fixture
def causaug(capsys):
    """Run a command that must succeed, and return what it printed."""

    def call(*words):
        code = main(list(map(str, words)))
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return printed.out + printed.err

    return call


@pytest.fixture
def refusal(capsys):
    """Run a command that must fail with one line, and return that."""

    def call(*words):
        assert main(list(map(str, words))) != 0
        lines = capsys.readouterr().err.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    return call


@pytest.fixture
def program():
    def find(name):
        return shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent) or pytest.skip(f"no {name}")

    return find


@pytest.fixture
def doubted(monkeypatch):
    """Set the quality that predictions get, by structure. All others get 95."""
    predict = Models.predict

    def doubting(quality, *given):
        found = predict(*given)
        mask, made = found.mask, found.mask.provenance
        authors = {
            each.value: replace(made.authors[each.value], quality=quality.get(each.name, 95))
            for each in mask.structures
        }
        return replace(found, mask=replace(mask, provenance=replace(made, authors=authors)))

    return lambda quality: monkeypatch.setattr(Models, "predict", lambda *given: doubting(quality, *given))


@pytest.fixture
def unused_card(tmp_path, monkeypatch):
    """A driver that lists a card, which torch does not find."""
    import torch

    if torch.cuda.is_available() or torch.backends.mps.is_available():
        pytest.skip("torch has a GPU")
    name, first = ("nvidia-smi.bat", "@echo off") if sys.platform == "win32" else ("nvidia-smi", "#!/bin/sh")
    (tmp_path / name).write_text(f"{first}\necho NVIDIA RTX 4090\n")
    (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
