from dataclasses import replace

import numpy as np
import pytest
import torch
from phantoms import UPRIGHT_RAS, as_other_modality, body, save_nifti, save_series

from napari_causaug import CausaugError, Model, Project, read_mask, read_scan, restyle, segment
from napari_causaug.data.style_set import StyleSet
from napari_causaug.diffusion import learn
from napari_causaug.diffusion.cards import CARD, READY_CONTROLNET, READY_GENERATOR, GeneratorCard, TunedCard
from napari_causaug.diffusion.content import content, inside_of
from napari_causaug.diffusion.generators import open_generator
from napari_causaug.diffusion.learned import _without_grid, load_unet
from napari_causaug.diffusion.looks import Look, framed_slices
from napari_causaug.evaluation.metrics import compare
from napari_causaug.imaging.crop import Crop
from napari_causaug.imaging.slicing import SliceGrid
from napari_causaug.plan.settings import LearnSettings, SamplerSettings
from napari_causaug.segmenter.fields import blur
from napari_causaug.training.loop import Loop
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.run import Run

QUICK = ("--steps", 2, "--batch", 2)
ONE_IMAGE = ("--minutes", 1e-6, "--batch", 1)


@pytest.fixture
def pair(tmp_path):
    return [save_nifti(tmp_path / name, array[5:8]) for name, array in zip(("s.nii", "m.nii"), body(), strict=True)]


def test_content_keeps_borders_and_loses_contrast_and_the_table():
    image, labels = (torch.from_numpy(each[6])[None, None] for each in body(shape=(12, 160, 160)))
    first, second = (
        torch.tensor(levels)[labels.long()] * (image > -500) for levels in ([0.3, 0.5, 0.9], [0.7, 0.2, 0.4])
    )
    first[..., 156:158, :] = 1
    none = torch.zeros_like(labels)
    one, two = content(first, none), content(second, none)
    assert (one - two).abs().mean() < 0.02 < 0.2 < (first - second).abs().mean()
    assert not one[..., 156:, :].any()
    flat = 0.5 * (image > -500)
    border = (labels != labels.roll(1, dims=3))[0, 0]
    assert content(flat, none)[0, 0][border].mean() < 0.05 < 0.6 < content(flat, labels)[0, 0][border].mean()


def test_a_thin_chest_wall_is_part_of_the_body():
    rows, columns = torch.meshgrid(torch.arange(160) - 70, torch.arange(160) - 80, indexing="ij")
    radius = (rows**2 + columns**2).sqrt()
    lungs = (radius < 56) & (rows.abs() < 22) & (columns.abs() > 10)
    chest = (0.4 * ((radius < 60) & ~lungs))[None, None]
    chest[..., 140:144, 30:130] = 1
    inside = inside_of(content(chest, torch.zeros_like(chest)))[0, 0]
    assert inside[radius < 57].min() == 1
    assert not inside[138:].any()


def test_the_frame_leaves_out_the_table_and_keeps_a_thin_wall():
    images = np.zeros((2, 200, 200), np.uint8)
    images[:, 60:120, 50:100] = images[:, 60:62, 100:150] = 100
    alone = Crop.around(images)
    images[:, 150:154, 5:195] = 255
    assert Crop.around(images, table=False) == alone != Crop.around(images)
    cut = torch.zeros(1, 1, 160, 160)
    cut[..., -5:, :] = 1
    assert not inside_of(content(cut, torch.zeros_like(cut))).any()


def test_a_ct_on_a_wide_table_gets_the_bright_kidneys_of_an_mri(data):
    scan = read_scan(data / "abdomen-ct/images/amos-0001.nii.gz")
    mask = read_mask(data / "abdomen-ct/labels/amos-0001.nii.gz", scan)
    drawn = restyle(scan, mask, prompt="MRI").voxels
    assert np.median(drawn[np.isin(mask.labels, (2, 3))]) > 1.5 * np.median(drawn[mask.labels == 1])


def test_the_ready_generator_turns_an_unseen_mri_into_a_ct_of_the_same_anatomy(data):
    scan = read_scan(data / "abdomen-mri/images/chaos-38.nii.gz")
    mask = read_mask(data / "abdomen-mri/labels/chaos-38.nii.gz", scan)
    styled = restyle(scan, mask, prompt="CT")
    assert styled.geometry == scan.geometry
    assert np.mean([each.dice for each in compare(segment(styled, "abdomen"), mask)]) > 80

    def liver_to_spleen(voxels):
        return np.median(voxels[mask.labels == 1]) / np.median(voxels[mask.labels == 4])

    assert liver_to_spleen(scan.voxels) < 0.65 < 0.8 < liver_to_spleen(styled.voxels)


def test_the_ready_generator_is_small_and_a_prompt_must_name_one_of_its_looks(pair, tmp_path, causaug, refusal):
    assert sum(each.stat().st_size for each in READY_GENERATOR.iterdir()) < 20e6
    words = ("restyle", *pair, "-o", tmp_path / "out.nii")
    assert "ignores these words: t1" in causaug(*words, "--prompt", "axial T1-MRI")
    for prompt in ("SPECT", "PET CT"):
        assert "one of these looks: CT, MRI" in refusal(*words, "--prompt", prompt)
    assert "takes no guidance" in refusal(*words, "--prompt", "CT", "--generator", "ready", "--guidance", 2)
    assert "does not exist" in refusal(*words, "--prompt", "CT", "--generator", tmp_path / "misspelt")
    assert "or `learn`" in refusal(*words, "--prompt", "CT", "--generator", pair[0])


def test_another_patients_mask_is_refused(tmp_path):
    own, other = (read_scan(save_series(tmp_path / name, body()[0])) for name in ("own", "other"))
    with pytest.raises(CausaugError, match="another patient"):
        restyle(own, segment(other, "abdomen"), prompt="MRI")


def test_the_grid_of_four_pixels_goes_and_the_anatomy_stays():
    rows, columns = torch.meshgrid(torch.arange(64), torch.arange(64), indexing="ij")
    disc = blur(0.3 + 0.4 * ((rows - 30) ** 2 + (columns - 34) ** 2 < 300)[None, None], 0.7)
    grid = 0.1 * ((rows + columns) % 2 - 0.5) + 0.06 * (rows % 2 - 0.5)
    assert (_without_grid(disc + grid) - disc)[..., 6:-6, 6:-6].abs().max() < 0.01


def test_a_seed_decides_the_image(pair):
    one, again, other = (restyle(*pair, prompt="MRI", seed=seed).voxels for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


def test_a_generator_is_learned_and_draws_a_style_set_that_trains(dataset, pair, tmp_path, causaug):
    archive = save_nifti(tmp_path / "archive/dwi.nii", as_other_modality(body(9)[0])).parent
    (archive / "cut.nii").write_bytes((archive / "dwi.nii").read_bytes()[:900])
    own, styles = tmp_path / "own", tmp_path / "set"
    said = causaug("diffusion", "learn", dataset, "--unlabelled", archive, "-o", own, "--look", "DWI", *QUICK)
    assert "cut.nii is cut short" in said
    card = GeneratorCard.read(own / CARD)
    assert (card.looks, card.data) == (("CT", "DWI"), "4 scans as CT, 1 scans as DWI")
    assert card.look_in("dwi") == "DWI"
    assert not np.array_equal(*(restyle(*pair, prompt="CT", generator=each).voxels for each in (own, None)))
    causaug("diffusion", "generate", dataset, "-o", styles, "--generator", own)
    assert {each.prompt for each in StyleSet(styles).entries()} == {"CT", "DWI"}
    count = len(StyleSet(styles).entries())
    said = causaug(
        *("train", dataset, "-o", tmp_path / "m.causaug", "--style-set", styles, "--style", "diffusion", "tissue"),
        *("--min-style-score", 0, "--unlabelled", archive, *QUICK),
    )
    assert f"Training with {count} styled images" in said
    assert "diffusion" in Model.load(tmp_path / "m.causaug").card.training["style"]


def test_a_style_set_of_thin_slices_serves_a_model_that_is_improved(tmp_path, causaug, refusal):
    source, styles = tmp_path / "thin", tmp_path / "set"
    for kind, array in zip(("images", "labels"), body(), strict=True):
        save_nifti(source / kind / "a.nii", array, UPRIGHT_RAS * (0.1, 0.3, 0.3, 1))
    causaug("diffusion", "generate", source, "-o", styles, "--generator", "ready", *ONE_IMAGE)
    words = ("train", source, "--style-set", styles, "--style", "diffusion", "--min-style-score", 0, *QUICK)
    said = causaug(*words, "-o", tmp_path / "m.causaug", "--from", "abdomen")
    assert f"Training with {len(StyleSet(styles).entries())} styled images" in said
    slicing = Model.load(tmp_path / "m.causaug").card.plan.slicing
    assert slicing == Model.load("abdomen").card.plan.slicing
    grid = SliceGrid.of(read_scan(source / "images/a.nii"), slicing)
    assert grid.shape[0] != StyleSet(styles).entries()[0].slices
    card = StyleSet(styles).card
    card.model_copy(update={"slicing": replace(card.slicing, plane="coronal")}).write(styles / "set.json")
    assert "set the plane to coronal" in refusal(*words, "-o", tmp_path / "n.causaug", "--from", "abdomen")


def test_images_of_a_scans_own_plane_do_not_pair_with_as_many_slices_of_another(tmp_path, causaug, refusal):
    source, styles = tmp_path / "cube", tmp_path / "set"
    for kind, array in zip(("images", "labels"), body(shape=(28, 28, 28)), strict=True):
        save_nifti(source / kind / "a.nii", array, np.diag([14, 8, 8, 1]))
    causaug("diffusion", "generate", source, "-o", styles, "--generator", "ready", *ONE_IMAGE)
    card = StyleSet(styles).card
    assert card.slicing.plane == "sagittal"
    card.model_copy(update={"slicing": replace(card.slicing, plane="acquired")}).write(styles / "set.json")
    words = ("train", source, "--style-set", styles, "--style", "diffusion", "--min-style-score", 0, *QUICK)
    assert "start from a new model" in refusal(*words, "-o", tmp_path / "m.causaug", "--from", "abdomen")


def test_the_critic_can_tell_drawings_before_a_trained_painter_moves(tmp_path, monkeypatch):
    class Unmoved(Loop):
        def learn(self):
            contest, rng = self.objective.learner, StepRandom(9, 0, 8, torch.device("cpu"))
            assert torch.equal(contest.painter.unet.conv_out.weight, load_unet(READY_GENERATOR).conv_out.weight)
            batch = self.objective.batch(rng)
            raise Judged(contest.judge(contest.paint(batch)[1], batch.sets)[0].item())

    class Judged(Exception):
        pass

    monkeypatch.setattr(learn, "Loop", Unmoved)
    scans = [
        read_scan(save_nifti(tmp_path / f"{n}.nii", e)) for n, e in enumerate([body()[0], as_other_modality(body()[0])])
    ]
    sets = [Look.of(w, "", [framed_slices(e, None, "axial", 64, 8)]) for w, e in zip(("CT", "MRI"), scans, strict=True)]
    card, settings = GeneratorCard(looks=(), resolution=64), LearnSettings(steps=40, device="cpu")
    with pytest.raises(Judged) as judged:
        learn.learn_generator(sets, card, READY_GENERATOR, settings, tmp_path / "own", Run(tmp_path))
    assert judged.value.args[0] < 0.5  # A critic that guesses scores 0.5 at best.


def test_a_project_learns_from_its_cases_and_tells_two_looks_of_one_modality_apart(dataset, tmp_path, causaug, refusal):
    project = Project.create(tmp_path / "p", dataset)
    assert "no scan without a mask" in refusal("diffusion", "learn", project.folder)
    project.add_scan(read_scan(save_nifti(tmp_path / "other.nii", body(9)[0])))
    causaug("diffusion", "learn", project.folder, "--from", "nothing", *QUICK)
    assert GeneratorCard.read(project.generator / CARD).looks == ("source", "CT")


def test_a_controlnet_may_see_the_slices_content(dataset, tmp_path, causaug):
    words = ("--no-dreambooth", "--base", "starter", "--condition", "content", "--steps", 6, "--batch", 2)
    causaug("diffusion", "control", dataset, "-o", tmp_path / "control", *words)
    assert TunedCard.read(tmp_path / "control" / CARD).condition == "content"
    classes = body(shape=(12, 96, 96))[1][6:7]
    plain, striped = np.full((2, 1, 96, 96), 120, np.uint8)
    striped[:, ::8] = 250

    def change(folder):
        # Before rounding: its condition passes layers that start at zero, and so far leaves only a trace.
        generator = open_generator(folder, SamplerSettings(sampling_steps=2, precision="fp32"))
        return np.abs(np.subtract(*(generator(each, classes, ["CT"], [0]) for each in (plain, striped)))).max()

    assert change(READY_CONTROLNET) == 0 < change(tmp_path / "control")
