"""The one idea: a model that learns with styles holds to anatomy, whatever its brightness."""

import json
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.torch
import torch
from phantoms import NAMES, dice, save_nifti
from torch.nn import functional

from napari_causaug import read_scan, segment, train
from napari_causaug.segmenter.networks.compact import CompactUNet

STEPS = 80
SEEDS = (0, 1)


def trunk(seed):
    """HU and labels of two organs that run through every slice.

    The organs of `phantoms.body` end in tips, and a slice through the liver's is a disc of the kidney's size. A short
    run tells those apart or not by its seed, in the training look too, and clean-up then drops the doubtful kidney.
    """
    random = np.random.default_rng(seed)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in (4, 48, 56)), indexing="ij")
    dy, dx = random.uniform(-0.05, 0.05, 2)
    labels = np.zeros(z.shape, np.uint8)
    labels[((y + 0.05 + dy) / 0.55) ** 2 + ((x + 0.42 + dx) / 0.33) ** 2 < 1 + z / 10] = 1
    labels[((y - 0.15 + dy) / 0.3) ** 2 + ((x - 0.42 + dx) / 0.28) ** 2 < 1 + z / 10] = 2
    image = np.where((y / 0.85) ** 2 + (x / 0.92) ** 2 < 1, np.array([-80, 70, 180])[labels], -1000)
    return (image + random.normal(0, 8, z.shape)).astype(np.int16), labels


def inverted(image):
    """The brightest tissue becomes the darkest, and the darkest the brightest. Air gives no signal in any modality."""
    return np.where(image > -500, 600 - 2 * image, 0).astype(np.int16)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the model that some settings make of four CT phantoms, and trains each only once."""
    folder = tmp_path_factory.mktemp("invariance")
    for number in range(4):
        for kind, voxels in zip(("images", "labels"), trunk(number), strict=True):
            save_nifti(folder / kind / f"case{number}.nii.gz", voxels)
    (folder / "dataset.json").write_text(json.dumps({"labels": NAMES}))
    return cache(
        lambda **settings: train(
            folder, tmp_path_factory.mktemp("model") / "m.causaug", steps=STEPS, batch=4, **settings
        )
    )


def scores(model, look, folder):
    """Dice of each organ in a new phantom, by the network alone: the ensemble would invert it back for any method."""
    plan = model.card.plan.model_copy(update={"ensemble": None})
    model = replace(model, card=model.card.model_copy(update={"plan": plan}))
    image, labels = trunk(99)
    scan = read_scan(save_nifti(folder / "scan.nii", look(image)))
    found = scan.geometry.upright(segment(scan, model).labels)
    return [dice(found == value, labels == value) for value in (1, 2)]


@pytest.mark.parametrize("seed", SEEDS)
def test_causal_finds_the_organs_of_an_inverted_phantom_and_plain_does_not(trained, tmp_path, seed):
    causal, plain = (trained(method=method, seed=seed) for method in ("causal", "plain"))
    assert min(scores(causal, np.copy, tmp_path) + scores(plain, np.copy, tmp_path)) > 90
    assert min(scores(causal, inverted, tmp_path)) > 85
    assert max(scores(plain, inverted, tmp_path)) < 20


def test_training_leaves_nothing_but_its_model(trained):
    model = trained(method="causal", seed=0)
    assert list(model.path.parent.glob("[!.]*")) == [model.path]


def view_distance(model):
    """The cosine distance of a slice's features from its inverted view's, as a share of that from other slices'."""
    with zipfile.ZipFile(model.path) as archive:
        weights = safetensors.torch.load(archive.read("weights.safetensors"))
    network = CompactUNet(len(NAMES)).eval()
    network.load_state_dict({name: weights[f"network.{name}"] for name in network.state_dict()})
    # Each slice lies elsewhere in the window, as in training.
    shifts = [(rows, columns) for rows in (0, 5, 11, 16) for columns in (0, 3, 5, 8)]
    slices = np.stack(
        [
            np.pad(trunk(50 + number)[0][1], ((rows, 16 - rows), (columns, 8 - columns)), constant_values=-1000)
            for number, (rows, columns) in enumerate(shifts)
        ]
    )
    views = np.stack([np.interp(slices, (-1000, -200, 250), (0, 0.12, 0.88)), inverted(slices) / 800])
    with torch.no_grad():
        features = network(functional.interpolate(torch.tensor(views).float().flatten(0, 1)[:, None], 128))[1]
    source, styled = functional.normalize(features.flatten(2), dim=1).chunk(2)
    distances = 1 - torch.einsum("acp,bcp->ab", source, styled) / source.shape[2]
    own = torch.eye(len(slices), dtype=torch.bool)
    return float(distances[own].mean() / distances[~own].mean())


def test_info_nce_draws_the_features_of_a_slice_and_its_styled_view_together(trained):
    without = view_distance(trained(method="causal", seed=0, consistency_weight=0))
    assert view_distance(trained(method="causal", seed=0)) < 0.75 * without
