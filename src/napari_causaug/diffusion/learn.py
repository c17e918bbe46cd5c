"""The stage that learns a generator from scans of several looks, with or without masks.

Half of each batch is denoised in its own look, where the true image is known. The other half is drawn in another look,
where only a critic can judge it, and must keep its edges. Without that half, the U-Net would tell the modality from
the edge map, and never heed the prompt.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from napari_causaug.diffusion.cards import CARD, GeneratorCard
from napari_causaug.diffusion.content import content, disguised_content, edges, inside_of, outlined
from napari_causaug.diffusion.learned import load_unet
from napari_causaug.diffusion.looks import STORED_DETAIL, STORED_MARGIN, Look
from napari_causaug.diffusion.painter import TIMES, Painter, new_unet
from napari_causaug.hashing import digest, network_key
from napari_causaug.imaging.overlay import write_sheet
from napari_causaug.plan.settings import LearnSettings
from napari_causaug.segmenter.augment import Deformation
from napari_causaug.segmenter.fields import blur
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, stored_choices, warm_then_decay
from napari_causaug.training.muon import Muon
from napari_causaug.training.randomness import StepRandom, Uniform
from napari_causaug.training.run import Run

_RATE, _FINE_TUNING_RATE = 1.5e-3, 4e-4
_BATCH, _GPU_BATCH = 4, 32
_BALANCE = 0.7
"""A set of scans is drawn in proportion to its number of slices to this power."""
_OTHER_ANATOMY = 0.2
"""The weight of looks in which no scan shows a slice's anatomy, so that the critic must judge by other scans."""
_FIRST_STEP_SHARE = 0.6
_LATER_TIMES = (650, 850)
_CRITIC_WIDTHS = (1, 32, 64, 128, 128)
_CRITIC_NOISE = 0.01
_OWN_CRITIC_WEIGHT, _CRITIC_WEIGHT, _FEATURE_WEIGHT, _EDGE_WEIGHT = 0.02, 0.05, 0.05, 0.15
_DARKEST_TISSUE = 0.08
_PRIMING_SHARE, _MAX_PRIMING_BATCHES, _PRIMING_EPOCHS = 0.2, 40, 8
_SECONDS_PER_STEP = 2
_ZOOM = math.log(STORED_DETAIL)
_deform = Deformation(
    rotation=Uniform(-0.15, 0.15),
    log_zoom=Uniform(_ZOOM - 0.2, _ZOOM + 0.25),
    log_stretch=Uniform(-0.08, 0.08),
    shear=Uniform(-0.05, 0.05),
    elastic=((6, Uniform(0, 0.03)),),
)


@dataclass(frozen=True)
class _Batch:
    """Slices, each of which is drawn in its own look and in another."""

    images: Tensor
    content: Tensor
    edges: Tensor
    """Of `images`, undisguised."""
    noise: Tensor
    times: Tensor
    sets: Tensor
    """(sample, 2): the set of scans that it is from, and that which it shall look like."""
    looks: Tensor


class _Critic(nn.Module):
    """Scores patches of three sizes for being real, with an answer for each set of scans (Isola et al. 2017)."""

    def __init__(self, sets: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(one, two, 4, 2, 1) for one, two in pairwise(_CRITIC_WIDTHS))
        self.heads = nn.ModuleList(nn.Conv2d(width, sets, 3, 1, 1) for width in _CRITIC_WIDTHS[2:])

    def forward(self, images: Tensor, sets: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        features = [(4 * images - 1).contiguous(memory_format=torch.channels_last)]
        for stage in self.stages:
            features.append(functional.leaky_relu(stage(features[-1]), 0.2))
        chosen = sets[:, None, None, None]
        scores = [head(own).take_along_dim(chosen, 1) for head, own in zip(self.heads, features[2:], strict=True)]
        return [each.float() for each in scores], features[1:]


def _squared_error(scores: Sequence[Tensor], target: float) -> Tensor:
    """(sample,). The least-squares loss of Mao et al. 2017."""
    return torch.stack([(each - target).square().mean((1, 2, 3)) for each in scores]).mean(dim=0)


def _correlation(first: Tensor, second: Tensor) -> Tensor:
    one, two = (each.flatten(1) - each.flatten(1).mean(dim=1, keepdim=True) for each in (first, second))
    return functional.cosine_similarity(one, two).mean()


class _Contest(nn.Module):
    """The painter's loss and the critic's as one, in which neither moves the other's weights."""

    def __init__(self, painter: Painter, sets: int) -> None:
        super().__init__()
        self.painter, self.critic = painter, _Critic(sets)

    def paint(self, batch: _Batch) -> tuple[Tensor, Tensor]:
        """The slices drawn in their own looks and then in the others; and what the critic sees, the real ones first."""
        with torch.no_grad():
            guessed = self.painter.draw(batch.content, batch.looks[:, 1], batch.noise[:, :1])
        noise, grain = (each.transpose(0, 1).flatten(0, 1)[:, None] for each in batch.noise[:, 1:].split([2, 3], 1))
        drawn = self.painter(
            torch.cat([batch.images, guessed]),
            noise,
            batch.times.repeat(2),
            batch.content.repeat(2, 1, 1, 1),
            batch.looks.T.flatten(),
        )
        return drawn, torch.cat([batch.images, drawn]) + _CRITIC_NOISE * grain

    def judge(self, shown: Tensor, sets: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The critic's loss, and its features."""
        scores, features = self.critic(shown.detach(), torch.cat([sets[:, 0], sets.T.flatten()]))
        loss = _squared_error([each[: len(sets)] for each in scores], 1).mean()
        return loss + _squared_error([each[len(sets) :] for each in scores], 0).mean(), features

    def forward(self, batch: _Batch) -> Tensor:
        count, body, both = len(batch.images), inside_of(batch.content), batch.sets.T.flatten()
        drawn, shown = self.paint(batch)
        own, other = drawn.split(count)
        loss, features = self.judge(shown, batch.sets)
        held = {name: weights.detach() for name, weights in self.critic.named_parameters()}
        scores, own_features = functional_call(self.critic, held, (shown[count:], both))
        fooled = _squared_error(scores, 1)
        loss = loss + _OWN_CRITIC_WEIGHT * fooled[:count].mean() + _CRITIC_WEIGHT * fooled[count:].mean()
        for made, real in zip(own_features, (each[:count].detach().float() for each in features), strict=True):
            loss = loss + _FEATURE_WEIGHT * (made[:count] - real).abs().mean() / real.abs().mean() / len(features)
        with torch.autocast(drawn.device.type, enabled=False):
            kept = _correlation(edges(other) * body, batch.edges)
            spilled = (other.abs() * (blur(body, 3) < 0.05)).mean()
            spilled = spilled + ((_DARKEST_TISSUE - other).relu() * (batch.content[:, 1:] > 0.99)).mean()
        return torch.as_tensor(loss + functional.l1_loss(own, batch.images) + _EDGE_WEIGHT * (1 - kept) + spilled)


@dataclass
class _Slices:
    """Draws batches from sets of scans."""

    sets: Sequence[Look]
    looks: Sequence[str]
    resolution: int
    _chances: Any = field(init=False)

    def __post_init__(self) -> None:
        own = np.array([len(each.images) for each in self.sets]) ** _BALANCE
        shown = {(each.word, each.anatomy) for each in self.sets}
        alike, unlike = (
            np.array([[paired(one, two) for two in self.sets] for one in self.sets]) * own
            for paired in (
                lambda one, two: one.word != two.word and one.anatomy == two.anatomy,
                lambda one, two: (two.word, one.anatomy) not in shown,
            )
        )
        alike, unlike = (each / each.sum(axis=1, keepdims=True).clip(min=1e-9) for each in (alike, unlike))
        chances = own[:, None] * (alike + _OTHER_ANATOMY * unlike)
        self._chances = chances.ravel() / chances.sum()

    def read(self, rng: StepRandom) -> dict[str, Tensor]:
        """This rank's rows, on its device."""
        drawn = rng.shared.choice(len(self._chances), rng.batch, p=self._chances)
        sets, places = np.stack(np.divmod(drawn, len(self.sets)), axis=1)[rng.rows], rng.shared.random(rng.batch)
        chosen = [(self.sets[own], place) for own, place in zip(sets[:, 0], places[rng.rows], strict=True)]
        read = {
            name: np.stack([getattr(each, name)[int(place * len(each.images))] for each, place in chosen])[:, None]
            for name in ("images", "classes")
        }
        looks = np.array([self.looks.index(each.word) for each in self.sets])[sets]
        return {
            name: torch.from_numpy(each).to(rng.device)
            for name, each in (read | {"sets": sets, "looks": looks}).items()
        }

    def __call__(self, rng: StepRandom) -> _Batch:
        read, side = self.read(rng), self.resolution
        images, classes = _deform({name: read[name] for name in ("images", "classes")}, side, rng).values()
        later = rng.uniform(*_LATER_TIMES, ()).long()
        disguised = disguised_content(images, classes, rng)
        inside = inside_of(disguised)
        return _Batch(
            images * inside,
            disguised,
            outlined(edges(images), inside, classes),
            rng.normal((6, side, side)),
            torch.where(rng.chance(_FIRST_STEP_SHARE, ()), TIMES[0], later),
            read["sets"],
            read["looks"],
        )


def _prime_critic(contest: _Contest, slices: _Slices, settings: LearnSettings, run: Run) -> None:
    """Teach it alone, on a few drawings. Until it can tell them, a trained painter only unlearns its looks."""
    steps = settings.steps or (settings.seconds or 0) / _SECONDS_PER_STEP
    device, drawings = next(contest.parameters()).device, []
    with torch.no_grad():
        for step in range(min(math.ceil(_PRIMING_SHARE * steps), _MAX_PRIMING_BATCHES)):
            run.progress(0, "Drawing examples")
            batch = slices(StepRandom(settings.seed + 1, step, _BATCH, device))
            drawings.append((contest.paint(batch)[1], batch.sets))
    optimizer = Muon(contest.critic.parameters(), _RATE, decay=0.05)
    for shown, sets in drawings * _PRIMING_EPOCHS:
        run.progress(0, "Learning to tell them from real scans")
        contest.judge(shown, sets)[0].backward()
        optimizer.step()
        optimizer.zero_grad()


def _preview(painter: Painter, slices: _Slices, path: Path) -> dict[str, float]:
    """A slice of each set, beside itself in every set's look."""
    device, side = next(painter.parameters()).device, slices.resolution
    canvases = {
        name: torch.from_numpy(np.stack([getattr(each, name)[len(each.images) // 2] for each in slices.sets]))
        for name in ("images", "classes")
    }
    margin = round(canvases["images"].shape[-1] * (1 - 1 / STORED_MARGIN) / 2)
    images, classes = (
        functional.interpolate(each[:, None, margin:-margin, margin:-margin].to(device).float(), side)
        for each in canvases.values()
    )
    noise = torch.randn(1, len(TIMES), side, side, generator=torch.Generator().manual_seed(0)).to(device)
    rows, condition = [images / 255], content(images / 255, classes)
    for word in dict.fromkeys(each.word for each in slices.sets):
        looks = torch.full((len(images),), slices.looks.index(word), device=device)
        rows.append(painter.draw(condition, looks, noise.expand(len(images), -1, -1, -1)))
    grey = (torch.cat(rows, dim=1) * 255).byte().cpu().numpy()
    write_sheet(path, [list(row) for row in grey[..., None].repeat(3, axis=-1)])
    return {}


def learn_generator(
    sets: Sequence[Look], card: GeneratorCard, parent: Path | None, settings: LearnSettings, output: Path, run: Run
) -> None:
    """Train on `sets`, from the generator in the folder `parent` if there is one, and save it with `card`."""
    accelerator = start_accelerator(settings)
    known = GeneratorCard.read(parent / CARD).looks if parent else ()
    looks = tuple(dict.fromkeys(each.word for each in sets))  # Any other would be spoilt by this training.
    torch.manual_seed(settings.seed)
    unet = load_unet(parent) if parent else new_unet()
    with torch.no_grad():
        # A new look starts as the mean of the known ones, since a random vector would draw nothing like a scan.
        if known:
            vectors = dict(zip(known, unet.class_embedding.weight.clone(), strict=False))
            mean = torch.stack([*vectors.values()]).mean(dim=0)
            unet.class_embedding.weight[: len(looks)] = torch.stack([vectors.get(each, mean) for each in looks])
    painter, slices = Painter(unet), _Slices(sets, looks, card.resolution)
    contest = _Contest(painter, len(sets)).to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if parent and stored_choices(run) is None:  # A checkpoint holds its critic.
        _prime_critic(contest, slices, settings, run)
    rate = settings.learning_rate or (_FINE_TUNING_RATE if parent else _RATE)
    objective = Objective(
        name="Learning to draw",
        key=digest([each.key for each in sets], settings.identity, parent and network_key(parent)),
        learner=contest.train(),
        optimizer=Muon(contest.parameters(), rate, decay=0.05),
        batch_size=settings.batch or (_GPU_BATCH if accelerator.device.type == "cuda" else _BATCH),
        batch=slices,
        rate=warm_then_decay,
        review=lambda: _preview(painter, slices, run.preview),
    )
    loop = Loop(objective, settings, accelerator, run)
    spent = loop.learn()
    if accelerator.is_main_process:
        with torch.no_grad():
            objective.review()
        made = settings.identity | {"steps": spent.steps, "batch": objective.batch_size, "precision": spent.precision}
        with loop.writing(output) as draft:
            unet.register_to_config(_name_or_path="")
            unet.to(memory_format=torch.contiguous_format).half().save_pretrained(draft)
            card.model_copy(update={"looks": looks, "training": made}).write(draft / CARD)
