import subprocess
import sys
import time

import nibabel
import numpy as np
import pytest
from npe2 import PluginManager
from phantoms import UPRIGHT_RAS, as_other_modality, body, dice, save_nifti, save_series
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QFileDialog
from scipy.spatial.transform import Rotation

from napari_causaug import Project, read_mask, read_scan, segment
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.writing import write_scan
from napari_causaug.jobs.job import Job
from napari_causaug.widgets.layers import document_fields
from napari_causaug.widgets.views import crosshair

IMAGE, LABELS = body()
PLUGIN = {"plugin": "napari-causaug"}


def letters(viewer):
    return "".join(
        viewer.canvas.overlays[f"causaug_{place}"].text
        for place in ("top_center", "bottom_center", "middle_left", "middle_right")
    )


def readers(path):
    return {each.plugin_name for each in PluginManager.instance().iter_compatible_readers(str(path))}


def paint(layer, region, value):
    layer.data_setitem(np.nonzero(region), value)


def test_drop_segment_save_and_reopen_on_the_same_anatomy(desk, tmp_path):
    desk.drop(desk.segment, SAMPLE_CT)
    assert [desk.segment.table.cell(0, column).text()[-2:] for column in (0, 1)] == ["er", "mL"]
    assert letters(desk.viewer) == "APRL"
    screen = desk.viewer.screenshot(flash=False).astype(int)
    orange = (screen[..., 0] > screen[..., 1] + 25) & (screen[..., 1] > screen[..., 2] + 15) & (screen[..., 2] > 40)
    assert np.nonzero(orange)[1].mean() < 0.45 * screen.shape[1], "the liver shows on the left of the screen"
    shown = desk.canvas.labels.data.copy()
    desk.segment.save(tmp_path / "mask.nii.gz")
    desk.wait()
    assert np.array_equal(read_mask(tmp_path / "mask.nii.gz", read_scan(SAMPLE_CT)).labels, segment(SAMPLE_CT).labels)

    desk.viewer.layers.clear()
    nibabel.save(
        nibabel.load(tmp_path / "mask.nii.gz").as_reoriented([[1, -1], [2, 1], [0, -1]]), tmp_path / "turned.nii"
    )
    (image,), (labels,) = (
        desk.viewer.open_sample("napari-causaug", "chest-ct"),
        desk.viewer.open(tmp_path / "turned.nii", **PLUGIN),
    )
    assert np.array_equal(labels.data, shown)
    assert np.allclose(image.data_to_world((3, 4, 5)), labels.data_to_world((3, 4, 5)))


def test_napari_s_own_new_layer_is_saved_on_a_tilted_scans_grid(desk, tmp_path):
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_euler("x", 12, degrees=True).as_matrix()
    nibabel.save(
        nibabel.Nifti1Image(IMAGE, tilt @ UPRIGHT_RAS).as_reoriented([[2, -1], [1, 1], [0, -1]]), tmp_path / "scan.nii"
    )
    (image,) = desk.viewer.open(tmp_path / "scan.nii", **PLUGIN)
    desk.viewer._new_labels()
    paint(desk.viewer.layers[-1], image.data > 130, 1)
    desk.viewer.layers.save(str(tmp_path / "mask.nii.gz"), selected=True, **PLUGIN)
    scan, mask = (nibabel.load(tmp_path / name) for name in ("scan.nii", "mask.nii.gz"))
    assert np.array_equal(mask.affine, scan.affine)
    assert np.array_equal(mask.get_fdata() > 0, scan.get_fdata() > 130)


def test_a_second_drop_brings_its_own_mask_or_none(desk, tmp_path):
    desk.drop(desk.segment, SAMPLE_CT)
    layer, whole = desk.canvas.labels, read_scan(SAMPLE_CT)
    write_scan(whole, tmp_path / "whole.nii")
    image = nibabel.load(tmp_path / "whole.nii")
    nibabel.save(image.slicer[3:, :-5], tmp_path / "cropped.nii")
    desk.drop(desk.segment, tmp_path / "cropped.nii")
    cropped = read_scan(tmp_path / "cropped.nii")
    assert desk.canvas.labels is layer
    assert np.array_equal(desk.canvas.image.data, cropped.geometry.upright(cropped.voxels))
    assert np.array_equal(layer.data, cropped.geometry.upright(segment(cropped).labels))
    assert np.allclose(desk.canvas.image.data_to_world((3, 4, 5)), layer.data_to_world((3, 4, 5)))

    noise = np.random.default_rng(0).integers(0, 200, whole.voxels.shape[::-1], np.int16)
    nibabel.save(nibabel.Nifti1Image(noise, image.affine), tmp_path / "noise.nii")
    desk.drop(desk.segment, tmp_path / "noise.nii")
    assert "No ready model" in desk.segment.activity.message.text()
    assert [each.name for each in desk.viewer.layers] == ["noise"]


def test_bad_drops_several_series_and_cancel(desk, tmp_path):
    markup = "&lt;x.nii" if sys.platform == "win32" else "<b>x.nii"
    (tmp_path / markup).write_text("no scan")
    desk.drop(desk.segment, tmp_path / markup)
    assert f"{markup} is cut short" in desk.segment.activity.message.text()
    desk.segment.receive([SAMPLE_CT])
    desk.segment.activity.cancel_button.click()
    desk.qtbot.wait(1500)
    assert not desk.viewer.layers
    for number in (1, 2):
        save_series(tmp_path / "study", IMAGE[number:], prefix=str(number), SeriesNumber=number)
    desk.drop(desk.cases, tmp_path / "study")
    picker = desk.cases.activity.dialog
    picker.setTextValue(picker.comboBoxItems()[1])
    picker.accept()
    desk.wait(lambda: desk.canvas.image)
    assert np.array_equal(desk.canvas.image.data, IMAGE[2:])


def test_no_stroke_is_lost_by_switching_undoing_predicting_or_closing(desk, dataset, tmp_path):
    project = Project.create(tmp_path / "project", dataset)

    def stored(name):
        scan = project.read_scan(name)
        return scan.geometry.upright(project.read_mask(name, scan).labels)

    desk.drop(desk.cases, project.folder)
    desk.wait(lambda: desk.state.case)
    desk.canvas.labels.paint((1, 5, 5), 2)
    desk.wait(lambda: stored("case0")[1, 5, 5] == 2)
    desk.canvas.labels.undo()
    desk.wait(lambda: stored("case0")[1, 5, 5] == 0)
    desk.canvas.labels.paint((2, 5, 5), 1)
    desk.click(desk.cases.review.next)
    assert (stored("case0")[2, 5, 5], desk.state.case.name) == (1, "case1")
    desk.click(desk.segment.segment_button)
    assert np.array_equal(stored("case1"), body(1)[1])
    desk.click(desk.cases.review.next)
    desk.cases.open_case("case2")
    time.sleep(1)  # The case has been read again, but is not on screen yet.
    desk.canvas.labels.paint((4, 5, 5), 2)
    desk.wait()
    assert desk.canvas.labels.data[4, 5, 5] == 2
    desk.canvas.labels.paint((3, 5, 5), 1)
    desk.viewer.close()
    assert stored("case2")[3, 5, 5] == 1
    assert nibabel.load(dataset / "labels/case2.nii.gz").dataobj[3, 5, 5] == 0


def test_strokes_outside_a_project_are_kept_too(desk, dataset):
    desk.drop(desk.cases, dataset / "images/case0.nii.gz", dataset / "labels/case0.nii.gz")
    desk.canvas.labels.paint((1, 5, 5), 2)
    desk.wait(lambda: desk.cases.unsaved.text())
    assert nibabel.load(desk.state.document.recovery_file).dataobj[1, 5, 5] == 2


def test_views_are_linked_and_windowed(desk, dataset):
    desk.drop(desk.cases, dataset / "images/case0.nii.gz")
    views = desk.cases.views
    desk.click(views.buttons["Sagittal"])
    assert letters(desk.viewer) == "SIAP"
    view = views.slices["axial"]
    view.setFixedWidth(view.height())
    desk.qtbot.mouseClick(view, Qt.MouseButton.LeftButton, pos=QPoint(view.width() // 4, view.height() // 2))
    assert crosshair(desk.canvas)[2] == pytest.approx(14, abs=1)
    assert desk.viewer.dims.current_step[2] == crosshair(desk.canvas)[2]
    views.set_window("Lung")
    assert desk.canvas.image.contrast_limits == [-1200, 200]

    Image.fromarray(np.uint8(IMAGE[6].clip(0, 200))).save(dataset / "picture.png")
    desk.drop(desk.cases, dataset / "picture.png")
    image, labels = desk.viewer.layers
    assert (image.name, image.visible, image.data.shape, letters(desk.viewer)) == ("picture", True, (1, 48, 56), "    ")
    assert 150 < image.contrast_limits[1] <= 200
    assert np.array_equal(image.extent.world, labels.extent.world)
    assert np.array_equal(image._slice.image.raw, image.data[0])


def test_review_against_a_reference_and_a_batch(desk, data, dataset, tmp_path, monkeypatch):
    desk.drop(desk.segment, data / "abdomen-ct-dicom/series")
    desk.drop(desk.segment, data / "abdomen-ct-dicom/liver.nii.gz")
    assert float(desk.segment.table.cell(0, 2).text()) > 92
    assert set(np.unique(desk.viewer.layers["difference"].data)) == {0, 1, 2}
    desk.click(desk.segment.jump_button)
    assert np.allclose(
        desk.viewer.layers["uncertainty"]._extent_augmented.world, desk.canvas.image._extent_augmented.world, atol=0.01
    )
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "masks"))
    desk.drop(desk.segment, *sorted((dataset / "images").iterdir()))
    desk.wait(lambda: desk.jobs.table.rowCount() and desk.jobs.table.cell(0, 1).text() == "done")
    assert len(list((tmp_path / "masks").iterdir())) == 6


def test_the_whole_story(open_desk, tmp_path):
    desk = open_desk()
    desk.cases.create_project(tmp_path / "study")
    desk.wait()
    bodies = [body(seed, (24, 48, 56)) for seed in range(3)]
    desk.drop(desk.cases, *(save_nifti(tmp_path / f"ct{seed}.nii.gz", bodies[seed][0]) for seed in (0, 1)))
    drawing = desk.cases.drawing
    drawing.name.setText("tumour")
    desk.click(drawing.add_button)
    for _, labels in bodies[:2]:
        paint(
            desk.canvas.labels,
            (labels == 1) & np.isin(np.arange(24), (6, 9, 12, 15))[:, None, None],
            desk.canvas.labels.selected_label,
        )
        desk.click(desk.cases.review.next)
    sparse = desk.canvas.labels.data.copy()
    desk.click(drawing.tools["fill_between"])
    assert dice(desk.canvas.labels.data[6:16] == 1, bodies[0][1][6:16] == 1) > 90
    desk.canvas.labels.undo()
    assert np.array_equal(desk.canvas.labels.data, sparse)

    at = crosshair(desk.canvas)[0]
    desk.click(desk.styles.preview_button)
    desk.wait(lambda: desk.styles.gallery.count() == 2)
    first = desk.state.variants.tiles[1].voxels
    desk.click(desk.styles.seed_button)
    desk.wait(lambda: desk.styles.gallery.count() == 2)
    assert not np.array_equal(first, desk.state.variants.tiles[1].voxels)
    desk.styles.open_variant(desk.styles.gallery.item(1))
    assert desk.viewer.layers["tissue"].data.shape == (1, 48, 56)
    assert np.allclose(desk.viewer.layers["tissue"].translate[0], desk.viewer.dims.point[0])
    assert desk.canvas.image.world_to_data(desk.viewer.layers["tissue"].translate)[0] == pytest.approx(at)

    for name, value in (("steps", 120), ("batch", 4)):
        desk.train.expert.fields[name].value = value
    desk.click(desk.train.start_button)
    assert [case.state for case in desk.state.cases] == ["partly drawn"] * 2
    desk.state.variants.previews.close()
    desk.viewer.close()

    desk = open_desk()
    desk.cases.bring_up("Jobs")
    desk.click(desk.jobs.use_button)
    assert desk.jobs.loss.curve.xData.tolist() == list(desk.state.jobs.overview.loss) != []
    image, labels = bodies[2]
    desk.drop(desk.segment, save_nifti(tmp_path / "mri.nii.gz", as_other_modality(image)))
    assert dice(desk.canvas.labels.data[6:16] == 1, labels[6:16] == 1) > 75
    paint(desk.canvas.labels, labels != 1, 0)
    paint(desk.canvas.labels, labels == 1, 1)
    desk.click(desk.segment.approve_button)
    desk.segment.save(tmp_path / "mri.seg.nrrd")
    desk.wait()
    saved = read_mask(tmp_path / "mri.seg.nrrd")
    assert saved.structures[0].name == "tumour"
    assert np.array_equal(saved.geometry.upright(saved.labels), labels == 1)
    assert Project(tmp_path / "study").case("mri").state == "approved"
    desk.click(desk.segment.improve_button)
    assert desk.state.parent_model == tmp_path / "study/models/model.causaug"


def test_the_style_set_is_browsed_worst_first_and_rejected(desk, dataset, tmp_path, causaug):
    project = Project.create(tmp_path / "project", dataset)
    causaug(
        "diffusion", "generate", project.folder, "--controlnet", "starter", "--sampling-steps", 2, "--modality", "CT"
    )
    desk.drop(desk.cases, project.folder)
    browser = desk.styles.browser
    desk.click(browser.buttons[0])
    worst = desk.state.style_page.tiles[0].entry
    assert worst.score == min(each.score for each in project.styles.entries())
    for number in (0, 5, 6):
        browser.gallery.item(number).setSelected(True)
    desk.click(browser.reject_button)
    assert len(project.styles.rejected()) == 3
    assert [browser.gallery.item(number).text() == "rejected" for number in (4, 5, 6)] == [False, True, True]
    desk.click(browser.enlarge_button)
    assert [each.title for each in desk.state.variants.grid] == ["rejected"] * 3
    browser.gallery.item(0).setSelected(False)
    desk.click(browser.restore_button)
    assert project.styles.rejected() == {worst.id}
    assert browser.gallery.item(5).text() != "rejected"
    desk.state.drafts["train"].edit("min_style_score", 1)
    assert browser.gallery.item(5).text() == "score too low"
    desk.state.drafts["train"].edit("min_style_score", 0)

    before = project.styles.entries()
    project.set_split("case4", "train")
    desk.styles.styles.choose(["diffusion"])
    assert desk.train.styles.chosen == ("diffusion",)
    desk.wait(lambda: f"{len(before)} images, {len(project.styles.usable(0))} are" in desk.train.style_set.text())
    for name, value in (("steps", 1), ("batch", 2)):
        desk.train.expert.fields[name].value = value
    desk.click(desk.train.start_button)
    assert "used as it is" in desk.train.activity.message.text()
    assert Job(desk.state.job).wait().state == "done"
    assert {job.spec.work.stage for job in Job.all_in(project.folder)} == {"generate", "train"}
    assert (project.styles.entries(), project.styles.rejected()) == (before, {worst.id})
    desk.click(desk.styles.generators.make_button)
    assert "generate runs, because" in desk.styles.activity.dialog.text()
    desk.answer(desk.styles, "Cancel")
    assert len(list(Job.all_in(project.folder))) == 2


def test_the_viewer_never_loads_torch_nor_pyqtgraph_without_a_curve():
    code = """if True:
        import sys, time, napari
        from qtpy.QtWidgets import QApplication
        from napari_causaug.imaging.demo import SAMPLE_CT
        from napari_causaug.widgets.workbench import open_workbench
        viewer = napari.Viewer()
        panels = open_workbench(viewer, [SAMPLE_CT], segment=True)
        panels["Styles"].prompts.setText("axial abdomen MRI")
        for panel, action in (("Segment", str), ("Styles", panels["Styles"].preview)):
            action()
            while panels[panel].activity.busy:
                QApplication.processEvents()
                time.sleep(0.01)
        print(panels["Styles"].gallery.count(), bool({"torch", "pyqtgraph"} & {*sys.modules}))
        viewer.close()
    """
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=200).stdout == "3 False\n"
    )


def test_the_viewer_asks_before_it_replaces_a_file_or_mixes_up_patients(desk, dataset, tmp_path):
    true = dataset / "labels/case0.nii.gz"
    before = true.read_bytes()
    desk.drop(desk.cases, dataset / "images/case0.nii.gz", true)
    desk.canvas.labels.paint((1, 5, 5), 2)
    for verb in ("Cancel", "Replace"):
        assert true.read_bytes() == before
        desk.segment.save(true)
        desk.wait()
        desk.answer(desk.segment, verb)
    assert nibabel.load(true).dataobj[1, 5, 5] == 2
    desk.segment.save(dataset / "images/case0.nii.gz")
    desk.wait()
    assert "the input itself" in desk.segment.activity.message.text()

    desk.drop(desk.cases, dataset / "images/case1.nii.gz")
    for verb, painted in (("Cancel", 0), ("Use it", 2)):
        desk.drop(desk.cases, true)
        desk.answer(desk.cases, verb)
        assert desk.canvas.labels.data[1, 5, 5] == painted


def test_an_earlier_mask_is_brought_back_from_the_panel(desk, dataset, tmp_path):
    desk.drop(desk.cases, Project.create(tmp_path / "project", dataset).folder)
    paint(desk.canvas.labels, LABELS > 0, 0)
    desk.wait(lambda: desk.state.case.state == "unlabelled")
    desk.cases.earlier.aboutToShow.emit()
    desk.cases.earlier.actions()[0].trigger()
    desk.wait()
    assert np.array_equal(desk.canvas.labels.data, LABELS)
    assert desk.state.case.state == "approved"


def test_other_peoples_data_opens_and_saves_as_without_the_plugin(desk, tmp_path):
    array = np.arange(600, dtype=np.uint8).reshape(20, 30) % 7
    layer = desk.viewer.add_labels(array)
    for name, written in (("a.tif", "a.tif"), ("b", "b.tif")):
        assert layer.save(str(tmp_path / name)) == [str(tmp_path / written)]
        assert np.array_equal(desk.viewer.open(tmp_path / written, plugin=None)[0].data, array)
    with pytest.warns(UserWarning, match="did not return any written paths"):
        assert layer.save(str(tmp_path / "c.png")) == []
    (tmp_path / "cells.zarr").mkdir()
    for name in ("a.tif", "a.tiff", "a.png", "a.jpg", "cells.zarr", "."):
        assert readers(tmp_path / name) == {"napari"}
    assert (readers(tmp_path / "a.zip"), "napari-causaug" in readers(tmp_path / "a.nii.gz")) == (set(), True)


def test_a_case_s_layers_and_the_user_s_own_do_not_affect_each_other(desk, dataset, tmp_path):
    desk.drop(desk.cases, Project.create(tmp_path / "project", dataset).folder)
    copy = desk.viewer.add_labels(np.where(LABELS == 1, LABELS, 0), **document_fields(desk.state.document))
    copy.save(str(tmp_path / "copy.nii.gz"), **PLUGIN)
    assert np.array_equal(nibabel.load(tmp_path / "copy.nii.gz").dataobj, copy.data)
    with pytest.warns(UserWarning, match="did not return any written paths"):
        assert desk.viewer.add_labels(np.ones((20, 30), np.uint8)).save(str(tmp_path / "cells.png")) == []
    desk.canvas.image.affine = np.diag([1, 1, -1, 1])
    desk.canvas.image.rotate = 30
    desk.click(desk.cases.review.next)
    assert np.allclose(desk.canvas.image.data_to_world((3, 4, 5)), desk.canvas.labels.data_to_world((3, 4, 5)))


def test_undo_cannot_paint_a_value_that_has_since_gone_to_another_structure(desk, dataset, tmp_path):
    project = Project.create(tmp_path / "project", dataset)
    desk.drop(desk.cases, project.folder)
    paint(desk.canvas.labels, LABELS == 1, 0)
    desk.state.save_edits()
    toml = project.folder / "project.toml"
    toml.write_text(toml.read_text().replace("value = 1", "value = 7"))
    desk.wait(lambda: 7 in [each.value for each in desk.state.structures], 20)
    desk.canvas.labels.undo()
    assert 1 not in desk.canvas.labels.data


def test_layers_are_removed_in_the_canvas_own_gl_context(tmp_path):
    """In Qt's context, which is current after a repaint, the next draw crashed the whole process."""
    Image.fromarray(np.uint8(IMAGE[6].clip(0, 200))).save(tmp_path / "picture.png")
    code = """if True:
        import sys, napari, pathlib
        from qtpy.QtGui import QOpenGLContext
        from qtpy.QtWidgets import QApplication
        from vispy.gloo.glir import GlirParser
        from napari_causaug.imaging.demo import SAMPLE_CT
        from napari_causaug.widgets.workbench import arrange_panels
        viewer = napari.Viewer()
        panel, own, parse = arrange_panels(viewer)["Segment"], [], GlirParser.parse

        def watched(parser, commands):
            if any(each[0] == "DELETE" for each in commands):
                own.append(QOpenGLContext.currentContext() is viewer.window._qt_viewer.canvas.native.context())
            parse(parser, commands)

        GlirParser.parse = watched
        for path in [SAMPLE_CT, pathlib.Path(sys.argv[1])] * 2:
            panel.receive([path])
            while panel.activity.busy:
                QApplication.processEvents()
        print(set(own))
        viewer.close()
    """
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "picture.png"], capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stdout) == (0, "{True}\n")
