"""A hurried user: some hundred actions in a seeded order, in the real viewer, often without waiting for the last."""

import os
import random

import numpy as np
import pytest
from phantoms import body, save_nifti, save_series
from PIL import Image

from napari_causaug import Project, read_mask

ACTIONS = 300


class User:
    def __init__(self, open_desk, folder, seed):
        self.open_desk, self.random, self.folder = open_desk, random.Random(seed), folder
        self.scans = [
            save_nifti(folder / "in/axial.nii.gz", body(0)[0]),
            save_nifti(folder / "in/twin.nii.gz", body(1)[0]),
            save_nifti(folder / "in/sagittal.nii", np.float32(body(2, (9, 40, 30))[0]), np.diag([9, 5, 5, 1])),
            save_series(folder / "in/series", body(3)[0]),
        ]
        for name, side in (("picture.png", 61), ("photo.jpg", 90)):
            Image.fromarray(np.uint8(body(side, (12, side, 70))[0][6].clip(0, 255))).save(folder / "in" / name)
            self.scans.append(folder / "in" / name)
        self.projects = [Project.create(folder / name, preset="abdomen").folder for name in ("one", "two")]
        self.last_seen = {}
        """For each (project, case), its mask as it was last on screen."""
        self.desk, self.compared = open_desk(), 0

    @property
    def layer(self):
        return self.desk.canvas.labels

    def drop_on_cases(self):
        self.desk.cases.receive(self.random.sample(self.scans, self.random.choice([1, 1, 2])))

    def drop_on_segment(self):
        self.desk.segment.receive([self.random.choice(self.scans)])

    def open_project(self):
        self.desk.cases.receive([self.random.choice(self.projects)])

    def switch(self):
        self.random.choice([self.desk.cases.review.previous, self.desk.cases.review.next]).click()

    def segment(self):
        self.desk.segment.segment_button.click()

    def approve(self):
        self.random.choice([self.desk.segment, self.desk.cases.review]).approve_button.click()

    def paint(self):
        if self.layer:
            at = [self.random.randrange(length) for length in self.layer.data.shape]
            self.layer.paint(at, self.random.choice([0, 1, 1, 2, 3]))

    def undo(self):
        self.desk.cases.drawing.brushes[-1].click()

    def tool(self):
        self.random.choice(list(self.desk.cases.drawing.tools.values())).click()

    def turn(self):
        self.random.choice([*self.desk.cases.views.buttons.values(), self.desk.segment.jump_button]).click()

    def remove_a_layer(self):
        if layers := self.desk.viewer.layers:
            layers.pop(self.random.randrange(len(layers)))

    def add_a_foreign_layer(self):
        shape = self.random.choice([(20, 30), (2, 3, 20, 30)])
        self.desk.viewer.add_image(
            np.ones(shape, np.uint8), rgb=False, contrast_limits=(0, 2), units=("mm",) * len(shape)
        )

    def close(self):
        self.remember()
        self.desk.wait()
        self.remember()
        self.paint()
        self.remember()
        self.desk.viewer.close()
        self.desk = self.open_desk()

    def remember(self):
        document = self.desk.state.document
        if self.layer and document.is_stored:
            self.last_seen[document.project.folder, document.case_id] = self.layer.data

    def check(self):
        """Once all is quiet, what is on screen is on disk, and the image is that mask's own scan."""
        desk = self.desk
        desk.wait()
        document = desk.state.document
        if not (self.layer and document):
            return
        if desk.canvas.image:
            assert np.array_equal(desk.canvas.image.data, document.scan.geometry.upright(document.scan.voxels))
        if document.is_stored:
            desk.wait(
                lambda: np.array_equal(self.on_disk(document.project.folder, document.case_id), self.layer.data), 10
            )
            assert document.project.read_scan(document.case_id).id == document.scan.id
            self.compared += 1
        elif document.recovery_file:

            def is_kept():
                mask = read_mask(document.recovery_file, document.scan)
                return np.array_equal(mask.geometry.upright(mask.labels), self.layer.data)

            desk.wait(is_kept, 10)

    def on_disk(self, folder, case_id):
        scan = Project(folder).read_scan(case_id)
        return scan.geometry.upright(Project(folder).read_mask(case_id, scan).labels)


@pytest.mark.filterwarnings("ignore:Inconsistent units")
def test_the_masks_on_disk_are_those_on_screen(open_desk, tmp_path):
    user = User(open_desk, tmp_path, int(os.environ.get("CAUSAUG_TEST_SEED", 0)))
    weights = {
        user.drop_on_cases: 10,
        user.drop_on_segment: 4,
        user.open_project: 3,
        user.switch: 12,
        user.segment: 4,
        user.approve: 5,
        user.paint: 35,
        user.undo: 10,
        user.tool: 3,
        user.turn: 6,
        user.remove_a_layer: 2,
        user.add_a_foreign_layer: 1,
        user.close: 1,
    }
    for number, action in enumerate(user.random.choices(list(weights), list(weights.values()), k=ACTIONS)):
        print(number, action.__name__)
        # A click that changes a case's mask on disk takes effect in its own time, so it is waited for.
        action()
        user.remember()
        pause = user.random.random()
        if action in (user.segment, user.approve) or pause < 0.25:
            user.check()
        else:
            user.desk.qtbot.wait(int(60 * pause))
        user.remember()
    user.close()
    assert user.compared > 30
    assert len(user.last_seen) > 5
    for (folder, case_id), labels in user.last_seen.items():
        assert np.array_equal(user.on_disk(folder, case_id), labels)
