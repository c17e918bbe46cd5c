"""What the Train, Jobs, Styles and Segment panels show, with no window."""

import numpy as np
import pytest
from phantoms import wait_until

from napari_causaug import CausaugError, Project
from napari_causaug.errors import silent
from napari_causaug.inference.model import find_model
from napari_causaug.widgets import case_actions, job_actions
from napari_causaug.widgets.state import ViewerState
from napari_causaug.widgets.style_page import PAGE


@pytest.fixture
def state(dataset, tmp_path):
    state = ViewerState()
    case_actions.open_project(state, Project.create(tmp_path / "project", dataset).folder).run()
    yield state
    state.variants.previews.close()


def test_edits_last_until_that_very_setting_changes_on_disk_or_the_project_does(state, tmp_path):
    draft = state.drafts["train"]
    draft.edit("seed", 5)
    draft.edit("batch", 3)
    Project(state.project.folder).edit(lambda _: {"train": {"batch": 8, "learning_rate": 2e-6}})
    state.reload().run()
    assert [draft.values[name] for name in ("seed", "batch", "learning_rate")] == [5, 8, 2e-6]
    case_actions.create_project(state, tmp_path / "other").run()
    assert [draft.values[name] for name in ("seed", "batch", "learning_rate")] == [0, None, None]


def test_a_budget_in_steps_replaces_one_in_minutes(state):
    draft = state.drafts["train"]
    draft.edit("minutes", 3)
    draft.edit("steps", 40)
    assert (draft.values["minutes"], draft.values["steps"]) == (None, 40)


def test_the_card_is_the_chosen_models_and_a_bad_file_is_reported_once(state, tmp_path):
    state.set(model=find_model("abdomen"))
    state.card.follow().run()
    assert "liver" in str(state.card)
    state.set(model=find_model("lungs"))
    late = state.card.follow()
    (tmp_path / "bad.causaug").write_text("no model")
    state.set(model=tmp_path / "bad.causaug")
    with pytest.raises(CausaugError):
        state.card.follow().run()
    late.run()
    assert (state.card.follow(), str(state.card)) == (None, "Choose a model to read its card.")


def test_the_job_list_follows_a_selection_made_during_a_reading(state):
    values = {"style": ("tissue",), "steps": 1, "batch": 2}
    first = job_actions.train(state, "first", values, {"on": "background"}).run().job
    job_actions.train(state, "second", values, {"on": "background"}).run()
    state.jobs.poll().run()
    overview = state.jobs.overview
    assert (len(overview.jobs), overview.spec.output.stem, overview.model) == (2, "second", None)
    assert [job.wait().state for job in overview.jobs] == ["done"] * 2
    reading = state.jobs.poll()
    state.set(job=first)
    reading.run()
    assert (state.jobs.overview.model.stem, list(state.jobs.overview.loss)) == ("first", [1])


def test_variants_follow_their_seed_and_leave_with_their_scan(state):
    def preview():
        state.variants.preview("coronal", (6, 20, 30), ["gin"], []).run()
        return state.variants.tiles[-1]

    first = preview()
    assert [tile.title for tile in state.variants.tiles] == ["source", "gin"]
    assert (first.axis, first.index, first.voxels.shape) == (1, 20, (12, 1, 56))
    assert np.array_equal(preview().voxels, first.voxels)
    state.variants.reseed()
    assert not np.array_equal(preview().voxels, first.voxels)
    late = state.variants.preview("axial", (6, 20, 30), ["gin"], [])
    case_actions.step(state, 1).run()
    late.run()
    assert state.variants.tiles == []


def test_a_change_that_the_user_waits_for_shows_although_a_stroke_comes_between(state):
    state.project.set_absent(state.case.id, "left kidney")
    reload = state.reload(always=True)
    read = reload.work(silent)
    state.document.labels[0, 0, 0] = 1
    reload.then(read).run()
    assert np.unique(state.document.labels).tolist() == [0, 1]
    assert state.document.labels[0, 0, 0] == 1


def test_the_style_set_is_paged_worst_first_and_left_with_its_project(state, tmp_path, causaug):
    page, folder = state.style_page, state.project.folder
    page.turn_to(0).run()
    assert "no style set" in page.summary
    causaug("diffusion", "generate", folder, "--controlnet", "starter", "--sampling-steps", 2, "--modality", "CT")
    scores = sorted(each.score for each in state.project.styles.entries() if not each.dropped)
    page.turn_to(99).run()
    assert page.number == (len(scores) - 1) // PAGE > 0
    assert [tile.entry.score for tile in page.tiles] == scores[page.number * PAGE :]
    entry = page.tiles[0].entry
    for rejected, ids in ((True, {entry.id}), (False, set())):
        page.reject([entry], rejected)
        assert page.rejected == Project(folder).styles.rejected() == ids
    state.drafts["train"].edit("min_style_score", 0)
    assert not any(map(page.exclusion, page.tiles))
    mask = state.project.read_mask(entry.case, state.project.read_scan(entry.case))
    mask.labels[0, 0, 0] = 1
    state.project.save_mask(entry.case, mask)
    page.turn_to(page.number).run()
    assert [page.exclusion(each) for each in page.tiles] == [
        "case has changed" * (each.entry.case == entry.case) for each in page.tiles
    ]
    late = page.turn_to(0)
    case_actions.create_project(state, tmp_path / "other").run()
    late.run()
    assert page.tiles == []


def test_the_table_follows_an_edited_case_once_the_editing_pauses(state):
    def sizes():
        state.case_list.read().run()
        return next(row for row in state.case_list.rows if row.case.id == state.case.id).glance.summary.sizes

    before = sizes()
    state.document.labels[state.document.labels == 1] = 0
    state.autosave().run()
    assert sizes() == before != state.document.summary.sizes
    wait_until(lambda: sizes() == state.document.summary.sizes)
