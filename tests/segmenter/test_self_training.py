import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from phantoms import as_other_modality, body, head, save_nifti

from napari_causaug import Model, Project, read_scan, segment, train
from napari_causaug.data.case import Case
from napari_causaug.data.sample import IGNORED
from napari_causaug.data.unlabelled import KnownSlices
from napari_causaug.errors import Cancelled, silent
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.inference.model import read_part
from napari_causaug.inference.quality import Estimate
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter import self_training
from napari_causaug.segmenter.sampler import SliceSampler
from napari_causaug.training.randomness import StepRandom

QUICK = {"steps": 10, "batch": 2, "device": "cpu"}


@pytest.fixture
def archive(tmp_path):
    for number in range(2):
        save_nifti(tmp_path / "archive" / f"mr{number}.nii.gz", as_other_modality(body(10 + number)[0]))
    return tmp_path / "archive"


@pytest.fixture
def trusting(monkeypatch):
    """A few steps teach nothing that a teacher would trust."""
    monkeypatch.setattr(self_training, "_MIN_QUALITY", 0)
    monkeypatch.setattr(self_training, "_MIN_MEAN_QUALITY", 0)
    monkeypatch.setattr(self_training, "_MIN_ORGANS", 1)
    monkeypatch.setattr(self_training, "_unbiased", lambda plan: plan)  # Or it would find nothing at all.


def labelled_by_abdomen(path):
    model = Model.load("abdomen")
    (scan,), _ = self_training.read_unlabelled([Case("scan", path)], [], model.card.plan, TrainSettings.of(), silent)
    return self_training.label(scan, model.card, model.logits)


def test_the_teacher_labels_its_own_anatomy_and_no_other(tmp_path):
    slices, quality = labelled_by_abdomen(SAMPLE_CT)
    assert quality["liver"] > 80
    assert slices.present.any(axis=0).sum() >= 3
    assert "does not show" in labelled_by_abdomen(save_nifti(tmp_path / "head.nii", head()))


def test_a_structure_that_the_teacher_doubts_is_neither_taught_nor_denied(monkeypatch):
    estimate = self_training.estimate_quality

    def doubting(*given, **named):
        found = estimate(*given, **named)
        found.dice[2] = 40
        return found

    sure = labelled_by_abdomen(SAMPLE_CT)[0].read().classes
    monkeypatch.setattr(self_training, "estimate_quality", doubting)
    doubted = labelled_by_abdomen(SAMPLE_CT)[0].read()
    assert (sure == 2).any()
    assert (doubted.classes[sure == 2] == IGNORED).all()
    assert doubted.known[0].tolist()[:2] == [True, False]


def test_one_organ_of_several_is_not_taken_for_the_anatomy(monkeypatch):
    monkeypatch.setattr(self_training, "estimate_quality", lambda *_, **__: Estimate({1: 76}))
    assert "does not show" in labelled_by_abdomen(SAMPLE_CT)


def test_the_teacher_leaves_out_unsure_borders_and_does_not_enlarge_structures(monkeypatch):
    taught = labelled_by_abdomen(SAMPLE_CT)[0].read().classes
    monkeypatch.setattr(self_training, "_MIN_PROBABILITY", 0)
    whole = labelled_by_abdomen(SAMPLE_CT)[0].read().classes
    monkeypatch.setattr(self_training, "_unbiased", lambda plan: plan)
    biased = labelled_by_abdomen(SAMPLE_CT)[0].read().classes
    assert np.array_equal(taught[taught != IGNORED], whole[taught != IGNORED])
    assert {0, 1} <= set(whole[taught == IGNORED].tolist())
    assert 0.8 * (whole == 1).sum() < (taught == 1).sum() < (whole == 1).sum() < (biased == 1).sum()


def test_added_cases_get_their_share_of_the_samples_and_replace_the_last():
    model, (slices, _) = Model.load("abdomen"), labelled_by_abdomen(SAMPLE_CT)
    blank = self_training.ModelLabelled.of(slices.case, slices.read(), slices.read().classes, slices.known[0])
    blank.sample.images[:] = 0
    sampler = SliceSampler([labelled_by_abdomen(SAMPLE_CT)[0]], model.card.structures, model.card.plan)

    def share():
        images = sampler.read(StepRandom(0, 0, 400, torch.device("cpu")))["images"]
        return float((images.amax((1, 2)) == 0).float().mean())

    sampler.add({blank: 0.1}, 0.3)
    assert 0.22 < share() < 0.38
    sampler.add({}, 0)
    assert share() == 0


def test_what_cannot_be_learned_from_is_listed_and_changes_no_weight(dataset, archive, tmp_path, causaug):
    (archive / "cut.nii.gz").write_bytes((archive / "mr0.nii.gz").read_bytes()[:900])
    save_nifti(archive / "mr0 again.nii", as_other_modality(body(10)[0]))
    shutil.copy(dataset / "images/case4.nii.gz", archive / "validation.nii.gz")
    save_nifti(archive / "head.nii.gz", head())
    quick = ("--steps", 10, "--batch", 2)
    said = causaug("train", dataset, "-o", tmp_path / "with.causaug", "--unlabelled", archive, *quick)
    assert "cut.nii.gz is cut short" in said
    assert "is a copy of mr0" in said
    assert "validation is a copy of a scan with a mask" in said
    assert "head does not show these structures" in said
    assert "without masks: 0" in said
    causaug("train", dataset, "-o", tmp_path / "without.causaug", *quick)
    weights = [read_part(tmp_path / f"{name}.causaug", "weights.safetensors") for name in ("with", "without")]
    assert weights[0] == weights[1]


def test_a_run_that_is_stopped_in_a_round_resumes_to_the_same_weights(dataset, archive, tmp_path, trusting):
    whole = train(dataset, tmp_path / "whole.causaug", unlabelled=archive, **QUICK)
    assert whole.card.training["unlabelled_scans"] == 2
    assert whole.graph != train(dataset, tmp_path / "without.causaug", **QUICK).graph

    def stop_at(share, activity):
        def progress(done, doing):
            if done >= share and doing.startswith(activity):
                raise Cancelled

        with pytest.raises(Cancelled):
            train(dataset, tmp_path / "parts.causaug", unlabelled=archive, progress=progress, **QUICK)

    stop_at(0.5, "Segmenting scan 2")
    stop_at(0.6, "Training")
    assert train(dataset, tmp_path / "parts.causaug", unlabelled=[archive], **QUICK).graph == whole.graph


def test_learning_from_a_mask_does_not_raise_its_quality(dataset, archive, tmp_path, trusting):
    scan, model = read_scan(archive / "mr0.nii.gz"), train(dataset, tmp_path / "m.causaug", unlabelled=archive, **QUICK)
    assert model.card.quality_ceilings[scan.id]
    demo, ready = read_scan(SAMPLE_CT), Model.load("abdomen")
    capped = replace(ready, card=ready.card.model_copy(update={"quality_ceilings": {demo.id: {"liver": 61}}}))
    assert segment(demo, capped).quality == segment(demo, ready).quality | {"liver": 61}


def test_a_budget_reads_only_the_scans_that_it_has_time_for(tmp_path, caplog):
    cases = [Case(str(n), save_nifti(tmp_path / f"{n}.nii", body(n)[0])) for n in range(9)]
    plan = Model.load("abdomen").card.plan
    with caplog.at_level(logging.INFO):
        counts = [
            len(self_training.read_unlabelled(cases, [], plan, TrainSettings.of(minutes=minutes), silent)[0])
            for minutes in (0.01, 10)
        ]
    assert counts == [4, 9]
    assert "5 are not read" in caplog.text


def test_a_row_does_not_learn_its_own_count(caplog):
    with caplog.at_level(logging.INFO):
        cases, plan = [Case("scan", SAMPLE_CT)], Model.load("spine").card.plan
        assert self_training.read_unlabelled(cases, [], plan, TrainSettings.of(), silent)[0] == []
    assert "numbered one off" in caplog.text


def test_a_projects_tick_takes_its_cases_without_masks(dataset, archive, tmp_path, causaug, trusting):
    project = Project.create(tmp_path / "p", dataset)
    project.add_scan(read_scan(archive / "mr0.nii.gz"))
    quick = ("--steps", 4, "--batch", 2, "--use-unlabelled")
    causaug("run", project.folder, *quick)
    assert Model.load(project.models / "model.causaug").card.training["unlabelled_scans"] == 1
    assert "up to date" in causaug("run", project.folder, *quick)
    project.add_scan(read_scan(archive / "mr1.nii.gz"))
    assert "the scans without masks changed" in causaug("run", project.folder, *quick)
    assert np.all([case.mask is None for case in project.cases if case.name.startswith("mr")])


def test_a_slip_of_the_hand_is_refused_before_training(dataset, archive, tmp_path, refusal):
    words = ("train", dataset, "-o", tmp_path / "m.causaug")
    assert "does not exist" in refusal(*words, "--unlabelled", archive, tmp_path / "nowhere")
    (tmp_path / "empty").mkdir()
    assert "holds no scans" in refusal(*words, "--unlabelled", archive, "--unlabelled", tmp_path / "empty")
    assert "--unlabelled" in refusal(*words, "--use-unlabelled")


def test_a_slice_is_known_in_another_rounding_but_another_slice_is_not():
    one, other, third = np.random.default_rng(0).integers(0, 255, (3, 40, 30), np.uint8)
    known = KnownSlices([other, one])
    assert one + np.eye(40, 30, dtype=np.uint8) in known
    assert [each in known for each in (third, one[1:], one // 2)] == [False] * 3
