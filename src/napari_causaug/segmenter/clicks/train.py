"""The stage that trains a click model: each step is a short session of prompts and answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_causaug.hashing import content_key, digest
from napari_causaug.inference.click_model import ClickCard, ClickModel
from napari_causaug.plan.settings import LoopSettings
from napari_causaug.segmenter.augment import vary_intensity
from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.clicks.export import export, load_weights
from napari_causaug.segmenter.clicks.fields import across_slices
from napari_causaug.segmenter.clicks.network import ClickUNet
from napari_causaug.segmenter.clicks.shapes import shapes
from napari_causaug.segmenter.clicks.simulation import prompt, with_errors
from napari_causaug.segmenter.clicks.volumes import Volume, Windows, WindowSampler
from napari_causaug.segmenter.fields import blur, smooth_field, unit_range
from napari_causaug.segmenter.styles.gin import gin
from napari_causaug.segmenter.styles.tissue import tissue
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, warm_then_decay
from napari_causaug.training.muon import Muon
from napari_causaug.training.randomness import Chance, StepRandom, Uniform
from napari_causaug.training.run import Run

_RATE, _TUNING_RATE = 1.5e-3, 2e-4
_BATCH, _GPU_BATCH = 2, 16
_ROUNDS = (2, 2, 3, 3, 5)
_STYLED, _SHAPED, _CORRECTING, _CLICKED_BEFORE = Chance(0.5), Chance(0.18), Chance(0.3), Chance(0.5)
_SPECKLED, _SPECKLE = Chance(0.15), Uniform(0.05, 0.35)
_BLURRED, _BLUR = Chance(0.1), Uniform(1, 2.5)
_CLASSES = 16


@dataclass(frozen=True)
class Session:
    """What a step starts from. Volumes are (sample, slice, row, column)."""

    image: Tensor
    target: Tensor
    mask: Tensor
    marks: Tensor
    windows: Windows
    rounds: int
    rng: StepRandom


def _restyled(windows: Windows, rng: StepRandom) -> Tensor:
    """Some of the windows in a style of the segmenter's, which is the same on all their slices."""
    image, numbers = windows.image, windows.numbers
    classes = torch.where(numbers > 0, numbers % (_CLASSES - 1) + 1, 0).byte()
    kinds = torch.arange(_CLASSES, device=image.device)
    slices = Batch(image.flatten(0, 1)[:, None], classes.flatten(0, 1)[:, None], kinds >= 0, kinds)
    if rng.shared.random() < 0.5:
        rng.depth = image.shape[1]
        styled = tissue(slices, rng).view_as(image)
        rng.depth = 1
    else:
        # GIN standardises each image, so a window goes in as one.
        styled = gin(Batch(image.flatten(1, 2)[:, None], slices.classes, slices.known, kinds), rng).view_as(image)
    return torch.where(_STYLED(rng), styled, image)


def start_session(windows: Windows, rng: StepRandom) -> Session:
    """Restyle the windows, swap some targets for random shapes, and give some a mask to correct."""
    image = _restyled(windows, rng)
    (shaped, shape), is_shaped = shapes(image, rng), _SHAPED(rng)
    image, target = unit_range(torch.where(is_shaped, shaped, image)), torch.where(is_shaped, shape, windows.target)
    image = image * (smooth_field(rng, image, 64, image.shape[1]) * _SPECKLE(rng) * _SPECKLED(rng)).exp()
    image = torch.where(_BLURRED(rng), blur(image, _BLUR(rng)), image)
    image = vary_intensity(unit_range(image) * 0.8, rng)
    image, target = (across_slices(windows.mixing, each) for each in (image, target))
    is_correcting = _CORRECTING(rng)
    mask = across_slices(windows.mixing, with_errors(target, rng)) * is_correcting
    earlier = prompt(target * mask, torch.zeros_like(mask), windows.same_slice, rng)[:, :1]
    marks = functional.pad(earlier * _CLICKED_BEFORE(rng)[..., None], (0, 0, 0, 0, 0, 0, 0, 2))
    return Session(image, target, mask, marks, windows, int(rng.shared.choice(_ROUNDS)), rng)


def _loss(logits: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy, plus each sample's Dice, so that a small structure counts as much as a large one."""
    found = logits.sigmoid()
    overlap, both = (each.sum((1, 2, 3)) for each in (found * target, found + target))
    return functional.binary_cross_entropy_with_logits(logits, target) + 1 - ((2 * overlap + 1) / (both + 1)).mean()


class Clicking(nn.Module):
    """The mean loss over a session's answers. Each answer is the mask that the next prompt corrects."""

    def __init__(self, network: ClickUNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, session: Session) -> Tensor:
        """No gradient flows from one round to the next."""
        mask, marks, windows, losses = session.mask, session.marks, session.windows, []
        for _ in range(session.rounds):
            with torch.no_grad(), torch.autocast(mask.device.type, enabled=False):
                marks = marks.maximum(prompt(session.target, mask, windows.same_slice, session.rng))
            logits = self.network(session.image[:, None], mask[:, None], marks)[:, 0].float()
            losses.append(_loss(logits, session.target))
            with torch.no_grad(), torch.autocast(mask.device.type, enabled=False):
                mask = across_slices(windows.mixing, (logits > 0).float())
        return torch.stack(losses).mean()


def train_clicks(
    groups: Sequence[tuple[Sequence[Volume], float]],
    card: ClickCard,
    parent: ClickModel | None,
    settings: LoopSettings,
    output: Path,
    run: Run,
) -> None:
    """Train on groups of volumes, each with its share of the samples, and save the model with `card`."""
    accelerator = start_accelerator(settings)
    torch.manual_seed(settings.seed)
    network = ClickUNet()
    if parent:
        load_weights(network, parent)
    network.to(accelerator.device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    sampler = WindowSampler(
        [([each.to(accelerator.device) for each in own], share) for own, share in groups], card.slices
    )
    objective = Objective(
        name="Learning from clicks",
        key=digest(
            [each.key for own, _ in groups for each in own],
            settings.identity,
            card.slices,
            parent and content_key(parent.path),
        ),
        learner=Clicking(network),
        optimizer=Muon(network.parameters(), settings.learning_rate or (_TUNING_RATE if parent else _RATE), decay=0.05),
        batch_size=settings.batch or (_GPU_BATCH if accelerator.device.type == "cuda" else _BATCH),
        batch=lambda rng: start_session(sampler(rng), rng),
        rate=warm_then_decay,
        max_gradient_norm=1,
    )
    loop = Loop(objective, settings, accelerator, run)
    spent = loop.learn()
    if accelerator.is_main_process:
        made = settings.identity | {"steps": spent.steps, "batch": objective.batch_size, "precision": spent.precision}
        with loop.writing(output) as draft:
            export(
                network,
                card.model_copy(update={"training": made | ({"parent": parent.card.training} if parent else {})}),
                draft,
            )
