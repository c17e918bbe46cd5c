import math

import numpy as np
import pytest
import torch
from phantoms import body

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.mask import Structure
from napari_causaug.plan.catalog import instant_styles
from napari_causaug.plan.settings import TrainSettings
from napari_causaug.segmenter.augment import deform
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.losses import info_nce, segmentation_loss
from napari_causaug.segmenter.methods.causal import Causal
from napari_causaug.segmenter.methods.csdg import disagreement
from napari_causaug.segmenter.methods.dualnorm import DualNorm
from napari_causaug.segmenter.methods.mixstyle import mix_styles
from napari_causaug.segmenter.methods.slaug import saliency
from napari_causaug.segmenter.networks.paper import SwitchNorm
from napari_causaug.segmenter.recipes import FAST
from napari_causaug.segmenter.sampler import kinds_of
from napari_causaug.segmenter.styles import bezier, gin, ipa, restyle
from napari_causaug.segmenter.styles.location_scale import location_scale
from napari_causaug.segmenter.styles.tissue import Scanner
from napari_causaug.training.muon import Muon
from napari_causaug.training.randomness import Chance, StepRandom, Uniform

IMAGE, LABELS = body(shape=(12, 96, 96))
IMAGES = torch.tensor(np.interp(IMAGE[5:9, None], (-200, 250), (0, 1)), dtype=torch.float32)
BATCH = Batch(IMAGES, torch.tensor(LABELS[5:9, None]), torch.ones(4, 3, dtype=torch.bool), torch.arange(3))


def rng(seed=0, batch=4):
    return StepRandom(seed, 0, batch, torch.device("cpu"))


def test_info_nce_has_the_papers_values():
    same, distinct = torch.ones(4, 8, 3, 3), torch.eye(8)[:4, :, None, None].expand(-1, -1, 3, 3)
    assert info_nce(same, same) == pytest.approx(math.log(7))
    assert info_nce(torch.randn(1, 8, 3, 3), torch.randn(1, 8, 3, 3)) == pytest.approx(0, abs=1e-6)
    assert info_nce(distinct, distinct) == pytest.approx(math.log(1 + 6 * math.exp(-5)), abs=1e-5)


def test_a_structure_that_nobody_annotated_costs_nothing():
    logits = 30 * BATCH.one_hot
    hidden = Batch(IMAGES, BATCH.classes % 2, torch.tensor([[True, True, False]] * 4), BATCH.kinds)
    assert segmentation_loss(logits, hidden.classes, hidden.known) < 1e-3
    assert segmentation_loss(logits, hidden.classes, BATCH.known) > 0.3


def test_image_and_mask_move_together_and_are_never_mirrored():
    canvas = torch.cat([BATCH.classes * 100, BATCH.classes], dim=1)[2:3].repeat(32, 1, 1, 1)
    images, classes = deform({"images": canvas[:, :1], "classes": canvas[:, 1:]}, 80, rng(batch=32)).values()
    assert ((images * 2.55).round() == classes).float().mean() > 0.98
    for each in classes[:, 0]:
        assert (each == 1).nonzero()[:, 1].float().mean() < (each == 2).nonzero()[:, 1].float().mean()


@pytest.mark.parametrize("name", instant_styles())
def test_a_style_changes_the_look_and_can_be_replayed(name):
    first, again, other = (restyle([name], BATCH, rng(seed)) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0 <= first.min() <= first.max() <= 1
    assert (first - IMAGES).abs().mean() > 0.03


def test_causal_ends_on_the_true_source_beside_its_styled_view():
    def likeness(spent):
        method, found = Causal(3, FAST, TrainSettings.of()), []
        for seed in range(12):
            random = rng(seed)
            random.spent = spent
            views = method.views(BATCH, random).images
            found.append(
                [[np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(v, IMAGES, strict=True)] for v in views]
            )
        return np.mean(np.array(found) > 0.9, axis=(0, 2))

    early, late = likeness(0.1), likeness(0.9)
    assert early[0] < 0.7
    assert late[0] > 0.85
    assert early[1] == late[1] < 0.5


def test_gin_keeps_the_norm_and_is_the_identity_at_share_0():
    assert torch.allclose(
        gin.random_network(IMAGES, rng()).flatten(1).norm(dim=1), IMAGES.flatten(1).norm(dim=1), rtol=1e-3
    )
    assert torch.allclose(gin.random_network(IMAGES, rng(), torch.zeros(1)), IMAGES, atol=1e-5)


def test_ipa_blends_without_loss():
    first, second = ipa.blended_pair(IMAGES, 1 - IMAGES, rng())
    assert torch.allclose(first + second, torch.ones(1), atol=1e-5)
    mask = ipa.blending_mask(IMAGES, rng())
    assert torch.allclose(torch.stack([mask.amin((1, 2, 3)), mask.amax((1, 2, 3))]), torch.tensor([[0.0], [1.0]]))


def test_kl_is_divided_by_the_classes():
    probabilities = torch.tensor([[0.5, 0.5], [0.9, 0.1], [0.1, 0.9]])
    assert disagreement(probabilities.log().view(3, 1, 2, 1, 1)) == pytest.approx(
        2 / 3 * 0.5 * math.log(0.25 / 0.09) / 2, abs=1e-5
    )


def test_slaug_keeps_order_globally_and_inverts_the_background_locally():
    ramp = torch.linspace(0, 1, 96).expand(4, 1, 96, 96)
    batch = Batch(ramp, torch.zeros_like(BATCH.classes), BATCH.known, BATCH.kinds)
    assert (location_scale.whole(batch, rng()).diff() >= 0).all()
    local = location_scale(batch, rng())
    assert (local[..., 1:].diff() <= 0).all()
    assert (local[..., 0] == 0).all()


def test_saliency_peaks_where_the_gradient_is():
    gradient = torch.zeros(1, 1, 192, 192)
    gradient[..., 70:120, :60] = -1
    field = saliency(gradient)[0, 0]
    assert field[96, 3] > 0.95
    assert field[96, 180] < 0.05


def test_dualnorms_curves_have_the_published_values():
    half = torch.full((2, 1, 1, 1), 0.75)
    bends = torch.tensor([0.5, 0.75])
    for inverted, sign in ((False, 1), (True, -1)):
        assert (2 * bezier.curved(half, bends, inverted=inverted) - 1).flatten().tolist() == pytest.approx(
            [sign * 0.2294, sign * 0.1245], abs=1e-3
        )


@torch.no_grad()
def test_dualnorm_picks_the_path_of_the_scans_own_look_and_stores_nothing():
    torch.manual_seed(0)
    method = DualNorm(3, FAST, TrainSettings())
    for _ in range(30):
        method.network(torch.cat([IMAGES, 1 - IMAGES]))
    method.eval().network.decoder[-1][1].second.bias += 1
    before = {name: values.clone() for name, values in method.state_dict().items()}
    for path, images in enumerate((IMAGES, 1 - IMAGES)):
        assert torch.equal(method.predict(images), method.along(path, images)[0])
    assert all(torch.equal(values, before[name]) for name, values in method.state_dict().items())


def test_mixstyle_trades_statistics_and_leaves_a_lone_sample_alone():
    features = torch.randn(4, 3, 8, 8) + 5 * torch.arange(4.0).view(4, 1, 1, 1)
    mixed = [mix_styles(rng(seed), 0, features) for seed in range(20)]
    assert 4 < sum(each is not features for each in mixed) < 16
    assert max((each - features).mean((1, 2, 3)).abs().max() for each in mixed) > 4
    assert all(torch.allclose(mix_styles(rng(seed, 1), 0, features[:1]), features[:1], atol=1e-5) for seed in range(9))


@pytest.mark.parametrize(("choice", "axes"), [(0, (2, 3)), (1, (1, 2, 3)), (2, (0, 2, 3))])
def test_switchable_norm_can_be_each_of_its_three(choice, axes):
    norm, features = SwitchNorm(3), torch.randn(4, 3, 8, 8) + torch.randn(4, 3, 1, 1)
    norm.mean_choice.data[choice] = norm.variance_choice.data[choice] = 50
    variance, mean = torch.var_mean(features, axes, correction=0, keepdim=True)
    assert torch.allclose(norm(features), (features - mean) / (variance + 1e-5).sqrt(), atol=1e-4)


def test_sides_and_numbered_rows_are_one_tissue_but_nameless_labels_are_not():
    names = ["Kidney_L", "right kidney", "L1", "L2", None, None]
    assert kinds_of([Structure.named(*each) for each in enumerate(names, 1)]).tolist() == [0, 1, 1, 3, 3, 5, 6]


@pytest.mark.parametrize("shape", [(24, 80), (80, 24)])
def test_muon_steps_equally_far_in_every_direction(shape):
    weight = torch.zeros(shape, requires_grad=True)
    weight.grad = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 20, shape[1])
    gradient = weight.grad.clone()
    Muon([weight], 1, decay=0).step()
    strengths = torch.linalg.svdvals(weight.detach())
    assert strengths.max() / strengths.min() < 2
    assert (weight * gradient).sum() < 0


def test_a_named_range_steers_its_style():
    flat = torch.full_like(IMAGES, 0.5)
    off, on = (Scanner(biased=Chance(chance), bias=Uniform(0.3, 0.3))(flat, rng()) for chance in (0, 1))
    assert off.std() < 1e-4
    assert on.std((1, 2, 3)).min() > 0.03


def test_a_wrong_range_is_refused_with_its_value():
    with pytest.raises(ValueError, match="not from 2 to 1"):
        Uniform(2, 1)
    with pytest.raises(ValueError, match="from 0 to 1, not 50"):
        Chance(50)


def test_a_style_that_returns_no_images_is_named(monkeypatch):
    monkeypatch.setattr(gin, "gin", lambda batch, rng: batch.images[:, 0])
    with pytest.raises(CausaugError, match="The style gin must return"):
        restyle(["gin"], BATCH, rng())
