"""The `tissue` style: an imaginary modality, in which every tissue has a brightness of its own.

What a new modality keeps is where tissues meet, not how bright they are. The unlabelled tissues are told
apart by their brightness in the source, and the labelled ones by the mask.

Brightness runs from 0 to 1, a sigma is that of a Gaussian blur in pixels, and `cells` is how often a smooth
field changes across a slice. `levels` is (sample, class); `body` is (sample, 1, row, column) at half size.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from napari_causaug.segmenter.batch import Batch
from napari_causaug.segmenter.fields import Blobs, blur, body_of, enlarged, look_up, smooth_field
from napari_causaug.segmenter.styles.lesions import Lesions
from napari_causaug.training.randomness import Chance, StepRandom, Uniform

_SOFT_TISSUE = 0.3
_CURVE_SAMPLES = 64


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Each class's brightness. Paired organs look alike, and in some modalities all organs do."""

    own: Uniform = Uniform(0, 1)
    """A class's brightness, between `darkest` and white."""
    common: Uniform = Uniform(0.1, 0.9)
    """The brightness that all classes tend to, if they are `alike`."""
    alike: Chance = Chance(0.4)
    likeness: Uniform = Uniform(0.6, 1)
    """The share of the way from `own` to `common`."""
    darkest: float = 0.17
    """No modality shows tissue as black as gas. What is darker in the source may stay so."""

    def __call__(self, batch: Batch, rng: StepRandom) -> Tensor:
        """(sample, class)."""
        own = self.own(rng, (len(batch.kinds),))[:, batch.kinds]
        likeness = self.alike(rng, (1,)) * self.likeness(rng, (1,))
        darkest = torch.where(batch.means > 0, batch.means, 1).clamp(max=self.darkest)
        return darkest + (1 - darkest) * own.lerp(self.common(rng, (1,)), likeness)


@dataclass(frozen=True, kw_only=True)
class Background:
    """A random curve of the source's brightness: a wavy one, or steps that merge tissues into flat regions."""

    gamma: Uniform = Uniform(0.4, 1.1)
    """The exponent that spreads the source's brightness over the curve."""
    knots: int = 7
    knot_level: Uniform = Uniform(0, 1)
    mimics: Chance = Chance(0.5)
    """Other soft tissue often looks just like the structures."""
    knot_mimics: Chance = Chance(0.6)
    """In such a sample, that one knot takes the structures' mean level."""
    mimic_deviation: float = 0.08
    """Of such a knot's brightness."""
    stepped: Chance = Chance(0.5)
    steepness: Uniform = Uniform(0, 4)
    """What a step adds to a slope of 1 between two knots."""

    def __call__(self, smooth: Tensor, levels: Tensor, rng: StepRandom) -> Tensor:
        """The whole slice through the curve."""
        spread = (smooth.clamp(min=1e-4).log() * self.gamma(rng)).exp()
        each, last = (self.knots,), self.knots - 1
        knots = self.knot_level(rng, each)
        alike = self.mimics(rng, (1,)) & self.knot_mimics(rng, each)
        mimicked = levels[:, 1:].mean(dim=1, keepdim=True) + self.mimic_deviation * rng.normal(each)
        place = torch.linspace(0, 1, _CURVE_SAMPLES, device=smooth.device).expand(len(smooth), -1) * last
        steepness = 1 + self.stepped(rng, (1,)) * self.steepness(rng, (1,))
        stepped = place.floor() + ((place.frac() - 0.5) * steepness + 0.5).clamp(0, 1)
        return look_up(look_up(torch.where(alike, mimicked, knots), stepped / last), spread)


@dataclass(frozen=True, kw_only=True)
class Distractors:
    """Blobs, so that being a distinct region does not mean being a structure."""

    sizes: tuple[Blobs, ...] = tuple(Blobs(cells, Uniform(0.7, 1.9), 100 / cells) for cells in (7, 12, 22))
    """Large to small, with edges that are equally sharp in pixels."""
    shown: Chance = Chance(0.6)
    """For each size."""
    mimics: Chance = Chance(0.5)
    """That they take the structures' mean brightness, and not `level`."""
    mimic_deviation: float = 0.08
    level: Uniform = Uniform(-0.1, 1.1)
    texture: Uniform = Uniform(-0.3, 0.3)
    """The gain at which the source shows through."""

    def __call__(self, styled: Tensor, images: Tensor, body: Tensor, levels: Tensor, rng: StepRandom) -> Tensor:
        """`styled` with blobs inside the body."""
        inside, mean = enlarged(body, styled), levels[:, 1:, None, None].mean(dim=1, keepdim=True)
        for blobs in self.sizes:
            blob = blobs(rng, styled) * inside * self.shown(rng)
            level = torch.where(self.mimics(rng), mean + self.mimic_deviation * rng.normal(), self.level(rng))
            styled = styled.lerp(level + (images - _SOFT_TISSUE) * self.texture(rng), blob)
        return styled


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """Air that is mostly dark, and at times a layer of fat around the body."""

    bright_air: Chance = Chance(0.15)
    air_level: Uniform = Uniform(0, 1)
    fat: Chance = Chance(0.5)
    fat_level: Uniform = Uniform(0, 1)
    fat_sigma: Uniform = Uniform(1, 6)
    """In pixels at half size."""
    fat_threshold: Uniform = Uniform(0.03, 0.3)
    """The fat ends where the blurred body falls to this."""
    fat_sharpness: float = 30

    def __call__(self, styled: Tensor, body: Tensor, rng: StepRandom) -> Tensor:
        """`styled` within the body, and new surroundings outside."""
        fat = ((blur(body, self.fat_sigma(rng)) - self.fat_threshold(rng)) * self.fat_sharpness).clamp_(0, 1)
        air = self.air_level(rng) * self.bright_air(rng)
        outside = air + (self.fat_level(rng) - air) * enlarged(fat, styled) * self.fat(rng)
        return outside.lerp(styled, enlarged(body, styled))


@dataclass(frozen=True, kw_only=True)
class Gaps:
    """What lies between the members of a row, such as discs, is a tissue of its own, which the source may not show."""

    shown: Chance = Chance(0.6)
    sigma: Uniform = Uniform(2.5, 5)
    threshold: Uniform = Uniform(0.35, 0.55)
    """A gap is where the blurred mask passes this."""
    level: Uniform = Uniform(0, 1)
    """Squared, so that most are dark."""
    sharpness: float = 12

    def __call__(self, styled: Tensor, batch: Batch, rng: StepRandom) -> Tensor:
        """`styled` with the gaps filled, and the structures too, which are painted later."""
        inside = batch.paint(torch.ones_like(batch.means)[:, None])
        between = ((blur(inside, self.sigma(rng)) - self.threshold(rng)) * self.sharpness).clamp_(0, 1)
        return styled.lerp(self.level(rng).square(), between * self.shown(rng))


@dataclass(frozen=True, kw_only=True)
class Inclusions:
    """Vessels and lesions, which one modality shows inside an organ and another hides."""

    vessels: Chance = Chance(0.6)
    vessel_contrast: Uniform = Uniform(-0.5, 0.8)
    """Added to the organ's brightness."""
    streak_cells: int = 14
    """Vessels along the slice follow the zero line of a smooth field."""
    streak_thinness: Uniform = Uniform(3, 8)
    """One over a streak's half width, in deviations of that field."""
    dots: Blobs = Blobs(64, Uniform(1.2, 2.2))
    """Vessels across the slice."""
    lesions: Chance = Chance(0.3)
    lesion_shape: Blobs = Blobs(18, Uniform(1.3, 2.3), 6)
    lesion_contrast: Uniform = Uniform(-0.5, 0.5)

    def __call__(self, depth: Tensor, rng: StepRandom, *, lesions: bool) -> Tensor:
        """The brightness to add. It fades in where `depth`, the blurred mask, rises from 0.8 to 1.

        Without `lesions` there are vessels only, for a task whose own lesions must not be confused with these.
        """
        patches, course = smooth_field(rng, depth, self.streak_cells, 2).split(1, dim=1)
        streaks = (1 - course.abs() * self.streak_thinness(rng)).clamp_(0, 1) * (patches - 0.2).clamp_(0, 1)
        vessels = (streaks + self.dots(rng, depth)) * self.vessel_contrast(rng) * self.vessels(rng)
        if lesions:
            vessels += self.lesion_shape(rng, depth) * (self.lesion_contrast(rng) * self.lesions(rng))
        return (depth * 5 - 4).clamp_(0, 1).mul_(vessels)


@dataclass(frozen=True, kw_only=True)
class Organs:
    """Each structure at its level, with its own texture at a random contrast, and a soft edge."""

    texture: Uniform = Uniform(-0.7, 0.7)
    """The gain at which the source shows through, for each class."""
    texture_share: Uniform = Uniform(0, 1)
    """Scales those gains, for each sample."""
    enhanced: Chance = Chance(0.5)
    """Contrast agent marks out an organ's cortex and mottles it, which the source may not show."""
    enhancement: Uniform = Uniform(-0.4, 0.4)
    """As a share of the organ's level. `cortex` and `mottle` weigh its two patterns."""
    cortex: Uniform = Uniform(0, 2.5)
    cortex_sigma: Uniform = Uniform(1, 3)
    mottle: Uniform = Uniform(0, 0.4)
    mottle_cells: int = 48
    edge_sigma: Uniform = Uniform(0.3, 0.8)
    rim: Chance = Chance(0.4)
    """Often only a broken line of fat parts an organ from a neighbour that looks the same."""
    rim_cells: int = 10
    rim_level: Uniform = Uniform(0, 1)
    """Squared, so that most rims are dark."""
    inclusions: Inclusions = Inclusions()

    def __call__(self, styled: Tensor, batch: Batch, levels: Tensor, rng: StepRandom) -> Tensor:
        """`styled` with the structures painted over it."""
        images, each = batch.images, (len(batch.kinds),)
        contrast = self.texture(rng, each)[:, batch.kinds] * self.texture_share(rng, (1,))
        enhancement = (self.enhanced(rng, each) * self.enhancement(rng, each))[:, batch.kinds] * levels
        table = torch.stack([levels - contrast * batch.means, contrast, enhancement, torch.ones_like(levels)], dim=1)
        offset, gain, enhanced, inside = batch.paint(table).split(1, dim=1)
        depth = blur(inside, self.cortex_sigma(rng))
        pattern = (depth - 0.9) * self.cortex(rng) + smooth_field(rng, images, self.mottle_cells) * self.mottle(rng)
        painted = (
            offset
            + gain * images
            + enhanced * pattern
            + inside * self.inclusions(depth, rng, lesions=not batch.lesions)
        )
        painted, weight = blur(torch.cat([painted, inside], dim=1), self.edge_sigma(rng)).split(1, dim=1)
        # The rim lies where the blurred mask passes about 0.1, and the field breaks it up.
        rim = ((depth + 0.1 * smooth_field(rng, images, self.rim_cells) - 0.1) * 8).clamp_(0, 1)
        rim = rim * (depth > 0.02) * self.rim(rng)
        return torch.addcmul(painted, styled.lerp(self.rim_level(rng).square(), rim), 1 - weight)


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """Partial volume, which smears borders here and there, and the bias field of a receiver coil."""

    smeared: Chance = Chance(0.5)
    smear_cells: int = 8
    smear_sharpness: float = 1.5
    smear_sigma: Uniform = Uniform(1, 2.5)
    biased: Chance = Chance(0.5)
    bias_cells: int = 5
    bias: Uniform = Uniform(0, 0.35)
    """The deviation of the field's logarithm."""

    def __call__(self, styled: Tensor, rng: StepRandom) -> Tensor:
        """`styled` as if scanned, from 0 to 1."""
        smeared = (smooth_field(rng, styled, self.smear_cells) * self.smear_sharpness).clamp_(0, 1) * self.smeared(rng)
        styled = styled.lerp(blur(styled, self.smear_sigma(rng)), smeared)
        bias = smooth_field(rng, styled, self.bias_cells) * self.bias(rng) * self.biased(rng)
        return (styled * bias.exp_()).clamp_(0, 1)


@dataclass(frozen=True, kw_only=True)
class Tissue:
    """The style, part by part. `Tissue(scanner=Scanner(biased=Chance(0)))` is one without a bias field."""

    denoising_sigma: Uniform = Uniform(0.3, 1.6)
    """Of the source, before its brightness tells the tissues apart."""
    levels: Levels = Levels()
    background: Background = Background()
    distractors: Distractors = Distractors()
    surroundings: Surroundings = Surroundings()
    gaps: Gaps = Gaps()
    organs: Organs = Organs()
    lesions: Lesions = Lesions()
    """In place of `distractors` and `organs`, where every structure is a lesion."""
    scanner: Scanner = Scanner()

    def __call__(self, batch: Batch, rng: StepRandom) -> Tensor:
        """Each slice in a modality of its own."""
        smooth = blur(batch.images, self.denoising_sigma(rng))
        levels, body = self.levels(batch, rng), body_of(smooth)
        styled = self.background(smooth, levels, rng)
        if len(batch.lesions) == len(batch.kinds) - 1:
            styled = self.lesions(self.surroundings(styled, body, rng), batch, enlarged(body, styled), rng)
            return self.scanner(styled.clamp_(0, 1), rng)
        styled = self.distractors(styled, batch.images, body, levels, rng)
        styled = self.surroundings(self.gaps(styled, batch, rng) if batch.is_row else styled, body, rng)
        return self.scanner(self.organs(styled, batch, levels, rng).clamp_(0, 1), rng)


tissue = Tissue()
