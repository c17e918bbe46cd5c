"""Make tests/stored/release-1 with the first release's own code, which is taken from git.

    python tools/make_stored.py [masks]

The files are evidence of what that release wrote, so do not make them again to get a test to pass. With `masks`, only
masks.npz is made, as after adding a scan to tests/stored/inputs.py.

| File | Holds |
|---|---|
| abdomen.causaug, lungs.causaug | The release's ready models. |
| project.tar.xz | A project with a trained model, a style set with one rejected image, and a stopped job. |
| masks.npz | What the release made of each scan in tests/stored/inputs.py. |

The project's scans and masks are left out, since tests/stored/inputs.py writes the same bytes again. So is its
ControlNet, which is large.
"""

import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np

COMMIT = "ad3caa3"
ROOT = Path(__file__).resolve().parents[1]
LIVE_CHANNELS = 12

sys.path.insert(0, str(ROOT / "tests"))
inputs = import_module("stored.inputs")


def released(module: str = ""):
    """A module of the release, which `main` has put first on the path."""
    return import_module(f"napari_causaug.{module}".rstrip("."))


def causaug(*words: object) -> None:
    """Run one of the release's commands, and exit if it fails."""
    if released("cli").main(list(map(str, words))):
        sys.exit(f"causaug {words[0]} failed.")


def start_networks_thin() -> None:
    """Start all but a few channels of each layer at 0, where they stay.

    A model and a checkpoint keep their names and shapes, but their 17 MB then compress to a fraction of one.
    """
    causal = released("segmenter.methods.causal").Causal
    build = causal.__init__

    def build_thin(method, *arguments) -> None:
        build(method, *arguments)
        for weights in method.parameters():
            weights.data[LIVE_CHANNELS:] = 0
            if weights.ndim > 1:
                weights.data[:, LIVE_CHANNELS:] = 0

    causal.__init__ = build_thin


def ownerless(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Without the user and group of whoever made the archive."""
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make_project(work: Path) -> None:
    """Pack a project with a model, a style set and a stopped job, as the release makes them."""
    dataset, folder = work / "dataset", work / "project"
    inputs.write_cases(dataset / "images", dataset / "labels")
    (dataset / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 1, "left kidney": 2}}))
    causaug("new", folder, "--from", dataset, "--anatomy", "abdomen")
    inputs.write_cases(folder / "scans", folder / "masks")
    start_networks_thin()
    causaug("run", folder, *inputs.FINISHED)
    shutil.copytree(released("diffusion.cards").READY_CONTROLNET, folder / "diffusion/controlnet")
    causaug("diffusion", "generate", folder, "--modality", "MRI", "--sampling-steps", 4)
    styles = released().Project(folder).styles
    styles.reject(max(styles.entries(), key=lambda each: each.score))

    def stop(share: float, activity: str) -> None:
        if share >= inputs.STOPPED_AT / inputs.STOPPED["steps"]:
            raise released("errors").Cancelled

    with suppress(released("errors").Cancelled):
        released().train(folder, folder / "models/stopped.causaug", progress=stop, **inputs.STOPPED)
    with tarfile.open(inputs.RELEASE / "project.tar.xz", "w:xz") as archive:
        for path in sorted(folder.iterdir()):
            if path.name not in ("scans", "masks", "cache", "diffusion"):
                archive.add(path, path.name, filter=ownerless)


def make_masks(work: Path) -> None:
    """Keep the masks that the release gives with each stored model."""
    with tarfile.open(inputs.RELEASE / "project.tar.xz") as archive:
        archive.extractall(work / "unpacked", filter="data")
    masks = {
        name: released().segment(write(work), inputs.model_file(model, work / "unpacked")).labels
        for name, (model, write) in inputs.SEGMENTED.items()
    }
    np.savez_compressed(inputs.RELEASE / "masks.npz", **masks)


def main() -> None:
    """Unpack the release from git, and let it make the files."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        source = subprocess.run(["git", "archive", COMMIT, "src"], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(source)) as archive:
            archive.extractall(work, filter="data")
        sys.path.insert(0, str(work / "src"))
        if not Path(released().__file__).is_relative_to(work):
            sys.exit(f"Another napari_causaug than that of {COMMIT} was imported; uninstall it.")
        os.environ["CAUSAUG_STATE"] = str(work / "state")
        platform.node = lambda: "workstation"  # A job records the name of its computer.
        if sys.argv[1:] != ["masks"]:
            inputs.RELEASE.mkdir(exist_ok=True)
            for model in (work / "src/napari_causaug/ready").glob("*.causaug"):
                shutil.copyfile(model, inputs.RELEASE / model.name)
            make_project(work)
        make_masks(work)


if __name__ == "__main__":
    main()
