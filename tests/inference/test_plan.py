"""A model file defines its result."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from napari_causaug import Model, read_scan, segment, train
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.inference.calibration import fullest_harmless, plainer_plans
from napari_causaug.inference.model import read_part, write_model
from napari_causaug.migrations import migrated
from napari_causaug.plan.plan import OddsCorrection

SCAN = read_scan(SAMPLE_CT)
MODEL = Model.load("abdomen")
MASK = segment(SCAN, MODEL)


def with_plan(path, **steps):
    card = MODEL.card.model_copy(update={"plan": MODEL.card.plan.model_copy(update=steps)})
    write_model(path, card, MODEL.graph, read_part(MODEL.path, "weights.safetensors"))
    return path


def test_a_version_1_card_migrates_to_a_plan_that_leaves_nothing_to_todays_defaults():
    """This fails when the plan gains a field and no migration gives it a value."""
    path = Path(__file__).parents[1] / "stored/release-1/lungs.causaug"
    stored = migrated("model", json.loads(read_part(path, "card.json")), path)["plan"]
    assert json.loads(json.dumps(stored)) == Model.load(path).card.plan.model_dump(mode="json")


@pytest.mark.parametrize("step", ["smoothing", "refinement", "postprocessing"])
def test_a_step_that_the_card_leaves_out_is_not_run(tmp_path, step):
    assert np.array_equal(segment(SCAN, with_plan(tmp_path / "same.causaug")).labels, MASK.labels)
    assert not np.array_equal(segment(SCAN, with_plan(tmp_path / "m.causaug", **{step: None})).labels, MASK.labels)


def test_the_cards_intensity_mapping_and_quality_control_are_the_ones_used(tmp_path):
    slicing = MODEL.card.plan.slicing
    dark = replace(slicing.rules.intensity, ct_brightness=(0, 0, 0, 0))
    slicing = replace(slicing, rules=replace(slicing.rules, intensity=dark))
    assert "does not seem to show" in segment(SCAN, with_plan(tmp_path / "a.causaug", slicing=slicing)).notes[0]
    assert segment(SCAN, with_plan(tmp_path / "b.causaug", slicing=slicing, quality=None)).notes == ()


def test_training_on_keeps_the_plan_and_stores_all_of_it(dataset, tmp_path):
    parent = with_plan(tmp_path / "parent.causaug", refinement=None)
    model = train(dataset, tmp_path / "m.causaug", start_from=parent, steps=1, batch=2)
    card = json.loads(read_part(model.path, "card.json"))
    assert (card["format_version"], card["plan"]["refinement"]) == (2, None)
    assert card["plan"] == model.card.plan.model_dump(mode="json")


def test_steps_for_other_modalities_stay_unless_they_clearly_harm_the_source():
    plans = plainer_plans(MODEL.card.plan.model_copy(update={"correction": OddsCorrection()}))
    assert [(bool(each.refinement), bool(each.correction)) for each in plans] == [(1, 1), (0, 1), (0, 0)]
    assert [fullest_harmless(dice) for dice in ([91.3, 91.1, 91.8], [85.4, 88, 88.5], [85.4, 87.3, 88.5])] == [0, 1, 2]
