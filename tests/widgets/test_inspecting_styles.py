import nibabel
import numpy as np
import pytest
from phantoms import UPRIGHT_RAS, as_other_modality, body, save_nifti

from napari_causaug import Project
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.jobs.job import Job

IMAGE, LABELS = body()


@pytest.fixture
def opened(desk, tmp_path):
    project = Project.create(tmp_path / "p")
    for name, voxels in (("scan", IMAGE), ("mask", LABELS)):
        turned = nibabel.Nifti1Image(voxels, UPRIGHT_RAS).as_reoriented([[2, -1], [1, 1], [0, -1]])
        nibabel.save(turned, tmp_path / f"{name}.nii")
    project.add_scan(tmp_path / "scan.nii", tmp_path / "mask.nii")
    project.add_scan(save_nifti(tmp_path / "target.nii", as_other_modality(body(1)[0])))
    desk.cases.open_project(project.folder)
    desk.wait()
    desk.cases.open_case("scan")
    desk.wait()
    yield desk
    desk.state.variants.previews.close()


def test_a_style_is_wiped_over_its_scan_and_scrolled_through(opened):
    desk, styles = opened, opened.styles
    styles.styles.choose(["bezier"])
    desk.click(styles.preview_button)
    styles.open_variant(styles.gallery.item(1))
    assert desk.canvas.labels.contour == 1
    desk.click(styles.volume_button)
    layer = desk.canvas.layer("variant")
    assert layer.data.shape == IMAGE.shape
    assert np.allclose(layer.data_to_world((3, 4, 5)), desk.canvas.image.data_to_world((3, 4, 5)))
    inside = IMAGE > -500
    assert (
        abs(np.corrcoef(layer.data[inside], IMAGE[inside])[0, 1])
        > 0.5
        > abs(np.corrcoef(layer.data[..., ::-1][inside], IMAGE[inside])[0, 1])
    )
    styles.wipe.setValue(50)
    assert layer.data.shape == (12, 48, 28)
    for is_shown in (False, True):
        desk.click(styles.flip_button)
        assert layer.visible == is_shown
    assert layer.data.shape == IMAGE.shape

    desk.click(styles.compare_button)
    assert [each.title for each in desk.state.variants.grid] == ["source", "bezier", "real: target"]
    assert styles.large.isVisible()
    assert styles.large.iconSize().width() > 150
    desk.cases.open_case("target")
    desk.wait()
    assert not any([desk.canvas.layer("variant"), styles.large.isVisible(), desk.canvas.labels.contour])


def test_the_model_finds_the_same_organs_in_several_styles(desk):
    desk.drop(desk.segment, SAMPLE_CT)
    desk.styles.prompts.setText("MRI")
    desk.click(desk.styles.preview_button)
    desk.click(desk.styles.model_button)
    scores = dict(each.title.split(", Dice ") for each in desk.state.variants.grid)
    desk.state.variants.previews.close()
    assert [*scores] == ["source", "tissue", "MRI"]
    assert min(map(int, scores.values())) > 60


def test_stages_say_what_they_will_do_and_keep_to_their_minutes(opened):
    desk, tools = opened, opened.styles.generators
    tools.stages_fold.expand(animate=False)
    desk.wait(lambda: "DreamBooth: 500 steps, at 16" in tools.resolved.text())
    tools.control.fields["minutes"].value = 3
    assert "ControlNet: 3 minutes" in tools.resolved.text()
    tools.generate.fields["per_slice"].value = 500
    tools.generate.fields["minutes"].value = 0.01
    desk.click(tools.draw_button)
    assert (job := Job(desk.state.job)).wait().state == "done"
    assert "The time is up" in job.log.read_text()
    assert 0 < len(desk.state.project.styles.entries()) < 100
