import shutil

from phantoms import PATIENT, body, save_series
from qtpy.QtGui import QGuiApplication

from napari_causaug import Project
from napari_causaug.jobs.job import Job


def test_train_names_its_device_and_an_unused_card(unused_card, desk):
    desk.cases.bring_up("Train")
    desk.wait(lambda: "will use the CPU. The NVIDIA RTX 4090 is not used" in desk.train.device.text())
    desk.state.drafts["train"].edit("device", "cuda")
    desk.wait(lambda: "finds no cuda device" in desk.train.device.text())


def test_a_report_for_a_bug_tells_the_place_of_the_error_and_nothing_of_the_patient(desk, tmp_path):
    desk.drop(desk.cases, save_series(tmp_path / "Quixote", body()[0]))
    (broken := tmp_path / "Quixote.nii").write_text("Dulcinea")
    desk.drop(desk.segment, broken)
    assert "Quixote" in desk.segment.activity.message.text()
    desk.click(desk.jobs.report_button)
    report = QGuiApplication.clipboard().text()
    assert all(words in report for words in ("napari 0.", "CT, (12, 48, 56)", "nifti.py"))
    assert not any(words in report for words in ("Quixote", "Dulcinea", PATIENT["PatientID"], tmp_path.name))


def test_the_tick_for_cases_without_masks_and_the_buttons_that_learn(desk, dataset, tmp_path):
    (dataset / "labels/case0.nii.gz").unlink()
    shutil.move(dataset / "images/case0.nii.gz", bare := tmp_path / "bare.nii.gz")
    desk.cases.open_project(Project.create(tmp_path / "p", dataset).folder)
    desk.wait()
    desk.drop(desk.cases, bare)
    desk.state.drafts["train"].edit("use_unlabelled", True)
    for press, stage in (
        (desk.train.start_button.click, "train"),
        (desk.styles.generators.learn_button.click, "learn"),
        (desk.cases.review.entries["Tune the click model"].trigger, "clicks"),
    ):
        press()
        desk.wait()
        spec = Job(desk.state.job).spec.work
        assert spec.stage == stage
        assert getattr(spec.settings, "use_unlabelled", True)
