"""The typed forms, under a user's keys."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractSpinBox, QApplication

from napari_causaug.plan.settings import AdaptSettings, GenerateSettings, Placement, TrainSettings
from napari_causaug.widgets.draft import Draft
from napari_causaug.widgets.forms import Form


@pytest.fixture
def form_of(qtbot):
    def make(kind):
        form = Form(Draft(kind), {name: name for name in kind.model_fields})
        qtbot.addWidget(form)
        form.show()
        return form

    return make


@pytest.fixture
def type_in(qtbot):
    def enter(control, keys):
        control.native.selectAll()
        qtbot.keyClicks(control.native, keys)
        qtbot.keyClick(control.native, Qt.Key.Key_Return)

    return enter


@pytest.mark.parametrize("kind", [TrainSettings, AdaptSettings, GenerateSettings, Placement])
def test_an_untouched_form_gives_the_defaults(form_of, kind):
    form = form_of(kind)
    assert kind.of(**form.values()) == kind.of()
    assert all(control.native.toolTip() for control in form.fields.values())


@pytest.mark.parametrize(("keys", "rate"), [("2e-6", 2e-6), ("0.000002", 2e-6), ("0,5", 0.5), ("-3", 1), ("nan", 1)])
def test_a_learning_rate_is_typed_or_automatic(form_of, type_in, keys, rate):
    form = form_of(TrainSettings)
    control = form.fields["learning_rate"]
    assert (control.automatic.value, control.number.native.isVisible()) == (True, False)
    control.automatic.native.click()
    assert control.number.native.isVisible()
    type_in(control.number, keys)
    assert form.values()["learning_rate"] == rate
    control.automatic.native.click()
    assert form.values()["learning_rate"] is None


def test_numbers_are_spin_boxes_with_the_settings_range(form_of, type_in):
    form = form_of(TrainSettings)
    assert (form.fields["batch"].number.range, form.fields["style_weight"].range) == ((1, 4096), (0, 100))
    assert isinstance(form.fields["seed"].native, QAbstractSpinBox)
    type_in(form.fields["seed"], "99999999999")
    form.fields["style_weight"].native.stepUp()
    assert (form.values()["seed"], form.values()["style_weight"]) == (2**31 - 1, 1.1)


def test_stored_values_show_exactly_and_survive_other_edits(form_of, type_in):
    form, stored = form_of(TrainSettings), {"learning_rate": 1.2345678901e-07, "steps": 7, "style_weight": 1 / 3}
    form.draft.load(TrainSettings.of(**stored), keep_edits=False)
    assert form.fields["learning_rate"].number.native.text() == "1.2345678901e-07"
    assert {name: form.fields[name].value for name in stored} == stored
    assert form.focusWidget() is not form.fields["steps"].number.native
    type_in(form.fields["seed"], "3")
    QApplication.processEvents()
    assert TrainSettings.of(**form.values()) == TrainSettings.of(seed=3, **stored)


def test_a_list_is_typed_with_semicolons_and_a_stored_one_may_hold_them(form_of, type_in):
    form = form_of(GenerateSettings)
    form.draft.load(GenerateSettings.of(prompt=["T2; fat saturated"]), keep_edits=False)
    type_in(form.fields["modality"], "CT; X-ray, frontal;")
    assert (form.values()["modality"], form.values()["prompt"]) == (("CT", "X-ray, frontal"), ("T2; fat saturated",))
    form.fields["modality"].native.clear()
    assert form.values()["modality"] == ()


def test_a_projects_method_is_shown_though_its_package_is_not_installed(qtbot):
    form = Form(Draft(TrainSettings), {"method": "Method"}, method={"enum": ["causal", "plain"]})
    qtbot.addWidget(form)
    form.draft.load(TrainSettings.of(method="pair"), keep_edits=False)
    form.fields["method"].reset_choices()
    assert form.fields["method"].native.currentText() == form.values()["method"] == "pair"
