import numpy as np
import pytest
import torch

from napari_causaug import CausaugError, Model, score, segment, train
from napari_causaug.plan.catalog import METHODS
from napari_causaug.segmenter import train as stage
from napari_causaug.training import loop


@pytest.mark.parametrize(
    ("method", "recipe"), [*((name, "fast") for name in METHODS), ("causal", "paper"), ("slaug", "paper")]
)
def test_each_method_trains_and_exports_what_it_learned(dataset, tmp_path, monkeypatch, method, recipe):
    trained, export = [], stage.export
    monkeypatch.setattr(stage, "export", lambda network, *rest: (trained.append(network), export(network, *rest)))
    (dataset / "labels/case4.nii.gz").unlink()
    (dataset / "images/case4.nii.gz").unlink()
    model = train(dataset, tmp_path / "m.causaug", steps=2, batch=2, method=method, recipe=recipe)
    slices = torch.rand(3, 1, 128, 96)
    with torch.no_grad():
        assert np.allclose(model.logits(slices.numpy()), trained[0].eval().predict(slices), atol=2e-3)


def test_projections_train_a_model_for_flat_images(dataset, tmp_path):
    model = train(dataset, tmp_path / "m.causaug", steps=60, batch=4, style="projection")
    assert model.card.plan.slicing.plane == "coronal"
    assert model.card.scores["1 validation subjects"]["liver"] > 60


def test_a_model_is_improved_with_a_new_structure(data, tmp_path):
    source = tmp_path / "new"
    for kind in ("images", "labels"):
        (source / kind).mkdir(parents=True)
        (source / kind / "a.nii.gz").write_bytes((data / "abdomen-mri" / kind / "chaos-36.nii.gz").read_bytes())
    (source / "dataset.json").write_text('{"labels": {"Liver": 1, "x": 2, "kidney_L": 3, "y": 4}}')
    model = train(source, tmp_path / "m.causaug", steps=3, batch=2, start_from="abdomen")
    found = score(segment(source / "images/a.nii.gz", model), source / "labels/a.nii.gz").structures
    assert [each.name for each in model.card.structures] == ["Liver", "x", "kidney_L", "y", "right kidney", "spleen"]
    assert min(found[name]["dice"] for name in ("Liver", "kidney_L")) > 75
    assert "non-commercial" in model.card.licence


def test_a_diverging_run_says_so_and_spares_the_old_model(dataset, tmp_path):
    (tmp_path / "m.causaug").write_text("the old model")
    with pytest.raises(CausaugError, match="lower the learning rate"):
        train(dataset, tmp_path / "m.causaug", steps=8, batch=2, learning_rate=1e30, overwrite=True)
    assert (tmp_path / "m.causaug").read_text() == "the old model"


def test_running_out_of_gpu_memory_names_the_setting(dataset, tmp_path, monkeypatch):
    def exhaust(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(torch.nn.functional, "conv2d", exhaust)
    with pytest.raises(CausaugError, match="GPU ran out of memory; lower the batch"):
        train(dataset, tmp_path / "m.causaug", steps=2)


def test_reading_ahead_as_on_a_gpu_changes_no_weight(dataset, tmp_path, monkeypatch):
    in_turn = train(dataset, tmp_path / "a.causaug", steps=4, batch=2)
    monkeypatch.setattr(loop, "_PREFETCHES", ("cpu",))
    assert train(dataset, tmp_path / "b.causaug", steps=4, batch=2).graph == in_turn.graph


def test_the_card_names_only_the_styles_and_weights_that_the_method_used(dataset, tmp_path, causaug):
    words = ("train", dataset, "-o", tmp_path / "m.causaug", "--steps", 1, "--batch", 2, "--style", "gin")
    assert "plain does not use these styles: gin" in causaug(*words, "--method", "plain", "--style-weight", 3)
    made = Model.load(tmp_path / "m.causaug").card.training
    assert (made["style"], "style_weight" in made) == ([], False)
    causaug(*words, "--style-weight", 3)
    made = Model.load(tmp_path / "m.causaug").card.training
    assert (made["style"], made["style_weight"]) == (["gin"], 3)


def test_the_precision_that_is_set_is_used_and_recorded(dataset, tmp_path):
    models = {
        name: train(dataset, tmp_path / f"{name}.causaug", steps=2, batch=2, device="cpu", precision=name)
        for name in ("auto", "fp32", "bf16")
    }
    assert [models[name].card.training["precision"] for name in ("fp32", "bf16")] == ["fp32", "bf16"]
    assert models["fp32"].graph != models["bf16"].graph
    assert models["auto"].graph == models[models["auto"].card.training["precision"]].graph
    with pytest.raises(CausaugError, match="cannot compute in fp16"):
        train(dataset, tmp_path / "m.causaug", steps=2, device="cpu", precision="fp16")
