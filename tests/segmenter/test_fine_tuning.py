"""Improving a model keeps the structures that the new masks lack."""

import json

import pytest
from phantoms import body, save_dataset, save_nifti

from napari_causaug import Model, score, segment, train


def relabelled(folder, labels, cases, change):
    save_dataset(folder, cases)
    for number in range(cases):
        save_nifti(folder / f"labels/case{number}.nii.gz", change(body(number)[1]))
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


def test_kept_structures_have_values_of_their_own_and_the_parents_habits(tmp_path, causaug):
    source = relabelled(tmp_path / "new", {"Liver": 1, "cyst": 2, "ignore": 3}, 1, lambda labels: labels)
    said = causaug("train", source, "-o", tmp_path / "m.causaug", "--from", "abdomen", "--steps", 1, "--batch", 2)
    assert "right kidney, left kidney, spleen" in said
    card, old = Model.load(tmp_path / "m.causaug").card, Model.load("abdomen").card.plan.shape_priors
    values = {each.name: each.value for each in card.structures}
    assert values == {"Liver": 1, "cyst": 2, "right kidney": 5, "left kidney": 6, "spleen": 4}
    assert card.data == "1 volumes"
    gaps = {name.replace("liver", "Liver"): gap for name, gap in old["spleen"].neighbour_mm.items()}
    assert card.plan.shape_priors["spleen"] == old["spleen"].model_copy(update={"neighbour_mm": gaps})
    # One case shows nothing of where a structure lies, but widens the range of its sizes.
    assert (card.plan.shape_priors["Liver"].one_piece, card.plan.shape_priors["cyst"].one_piece) == (True, False)
    size = (body()[1] == 1).sum() * 6 * 6 * 12 / 1000
    assert card.plan.shape_priors["Liver"].smallest_ml == pytest.approx(min(size, old["liver"].smallest_ml), rel=0.05)
    assert card.plan.shape_priors["Liver"].largest_ml == pytest.approx(max(size, old["liver"].largest_ml), rel=0.05)


def test_kept_structures_are_still_found_after_training_on_other_anatomy(data, tmp_path):
    source = relabelled(tmp_path / "new", {"lump": 1}, 2, lambda labels: (labels == 2).astype("uint8"))
    model = train(source, tmp_path / "m.causaug", steps=100, batch=4, start_from="abdomen")
    scan, truth = (data / "abdomen-mri" / kind / "chaos-36.nii.gz" for kind in ("images", "labels"))
    found = score(segment(scan, model), truth).structures
    assert min(found[name]["dice"] for name in ("liver", "right kidney", "left kidney", "spleen")) > 70
