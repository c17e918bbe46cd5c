import numpy as np
import pytest
import torch
from phantoms import body, dice

from napari_causaug import Project, read_mask, read_scan, segment_by_clicks
from napari_causaug.imaging.identity import Authorship
from napari_causaug.inference.click_model import ClickModel
from napari_causaug.inference.click_window import grid_of
from napari_causaug.segmenter.clicks.export import export, load_weights
from napari_causaug.segmenter.clicks.fields import across_slices
from napari_causaug.segmenter.clicks.network import ClickUNet
from napari_causaug.segmenter.clicks.simulation import prompt, with_errors
from napari_causaug.segmenter.clicks.volumes import Volume, WindowSampler
from napari_causaug.training.randomness import StepRandom


def random(step, batch=8):
    return StepRandom(0, step, batch, torch.device("cpu"))


@pytest.fixture
def case(dataset):
    scan = read_scan(dataset / "images/case0.nii.gz")
    return scan, read_mask(dataset / "labels/case0.nii.gz", scan)


@pytest.mark.parametrize("max_voxels", [1e6, 1e4])
def test_a_windows_target_lies_on_its_structure(case, max_voxels):
    volume = Volume.of(*case, max_voxels)
    assert volume.image.numel() <= max_voxels
    volume.image[:] = volume.numbers == 1
    volume.pieces[:] = [each for each in volume.pieces if each.number == 1]
    windows = WindowSampler([([volume], 1)], 24)(random(0))
    shown = windows.target.flatten(1).std(dim=1) > 0.1
    assert shown.sum() > 4
    assert (windows.image - windows.target)[shown].abs().mean() < 0.01
    assert torch.allclose(windows.mixing.sum(dim=2), torch.ones(1))


def test_a_structure_that_is_drawn_on_some_slices_is_not_learned(case):
    scan, mask = case
    mask.labels[(mask.labels == 2) & (scan.geometry.from_upright(np.indices(body()[1].shape)[0]) != 6)] = 0
    authors = {2: Authorship("drawn", approved=True, plane="axial", slices=(6,))}
    partly = type(mask)(mask.labels, mask.geometry, mask.structures, provenance=scan.provenance(authors))
    assert [len(Volume.of(scan, each).pieces) for each in (mask, partly)] == [2, 1]


def test_the_simulated_user_points_at_errors_and_boxes_the_structure(case):
    sampler, counts = WindowSampler([([Volume.of(*case)], 1)], 24), np.zeros(3)
    for step in range(4):
        windows = sampler(rng := random(step))
        target = across_slices(windows.mixing, windows.target)
        marks = prompt(target, with_errors(target, rng), torch.eye(24).expand(8, -1, -1), rng) > 0
        true = torch.nn.functional.avg_pool2d(target, 2) > 0.5
        assert true[marks[:, 0]].all()
        assert not true[marks[:, 1]].any()
        assert all(own[box].float().mean() > 0.2 for own, box in zip(true, marks[:, 2], strict=True) if box.any())
        counts += marks.flatten(2).any(dim=2).sum(dim=0).numpy()
    assert counts.min() > 0


def test_onnxruntime_answers_as_torch_does_and_in_8_bits_nearly_so(tmp_path):
    ready, network = ClickModel.load(), ClickUNet()
    load_weights(network, ready)
    export(network, ready.card, tmp_path / "whole.clicks")
    model = ClickModel.load(tmp_path / "whole.clicks")
    shape = grid_of(model.card.slices)
    image, marks = (
        np.random.default_rng(0).normal(size=shape).astype(np.float32),
        np.zeros((3, *shape[:1] * 3), np.float32),
    )
    image[5:20, 10:40, 15:35] += 3
    marks[0, 12, 12, 12] = 1
    with torch.no_grad():
        own = network(torch.tensor(image)[None, None], torch.zeros(1, 1, *shape), torch.tensor(marks)[None])
    assert np.allclose(model.logits(image, 0 * image, marks), own[0, 0].numpy(), atol=1e-2)
    assert dice(ready.logits(image, 0 * image, marks) > 0, own[0, 0].numpy() > 0) > 99


def test_a_project_tunes_its_own_model(causaug, refusal, dataset, tmp_path, case):
    assert "approve at least one" in refusal("tune-clicks", Project.create(tmp_path / "empty").folder)
    assert "end it with .clicks" in refusal("tune-clicks", dataset, "-o", tmp_path / "model.causaug")
    project = Project.create(tmp_path / "p", dataset)
    causaug("tune-clicks", project.folder, "--steps", 2, "--batch", 1)
    tuned, (scan, truth) = ClickModel.load(project.click_model), case
    assert tuned.graph != ClickModel.load().graph
    assert (tuned.card.training["steps"], tuned.card.licence) == (2, ClickModel.load().card.licence)
    found = segment_by_clicks(scan, [np.argwhere(truth.labels == 1).mean(axis=0)], model=project.click_model)
    assert dice(found.labels > 0, truth.labels == 1) > 85
