"""The plan: every step from a scan to its mask, with all its numbers.

A model's card stores its whole plan, and the pipeline reads nothing else. The defaults here are for new models only,
so changing one changes no existing model. A new field needs a step in `migrations` that gives old cards its value.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from napari_causaug.imaging.slicing import Slicing

Share = Annotated[float, Field(ge=0, le=1)]
NetworkName = Literal["compact", "wide", "large"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ObliqueStacks(_Frozen):
    """Which scans are sliced in their own plane, whatever the model's, and turned until the network finds most."""

    min_degrees: float = 20
    """From the nearest of the patient's planes."""
    min_ratio: float = 2.5
    """Of the slices' thickness to the pixels' width."""
    trial_slices: int = Field(4, ge=1, le=4096)
    turn_gain: float = Field(1.1, ge=1)
    """How many times as much it must find in a turned stack."""


class NetworkInput(_Frozen):
    """What of each slice the network sees. Lengths are in the plan's pixels."""

    window: int = Field(128, ge=16, le=4096)
    """The side of a training patch."""
    whole_scan: bool = False
    """Whether it must see all slices of a scan at once."""
    air_level: int = 12
    """The brightness, of 255, up to which the rows and columns around the patient are cropped away."""
    min_tissue_share: Share = 0.01
    """A row or column with less than this share of the fullest one's tissue counts as air."""
    margin: int = Field(4, ge=0, le=4096)
    multiple: int = Field(32, ge=1, le=4096)
    """Each side is padded to a multiple of this, and to `min_side`."""
    min_side: int = Field(96, ge=1, le=4096)
    context_mm: tuple[float, ...] = Field((), max_length=16)
    """The distances of the slices that it sees beside each one, as further channels."""
    any_orientation: bool = False
    """Whether it learns every turn and mirror image, as for oblique stacks and for lesions."""


class Look(_Frozen):
    """A change of a scan's contrast."""

    gamma: float = Field(1, ge=0.1, le=10)
    inverted: bool = False


class View(_Frozen):
    """One way to lay a scan before the network."""

    axis: int = Field(0, ge=0, le=2)
    """That of (slice, row, column) along which it is sliced."""
    zoom: float = Field(1, ge=0.25, le=4)
    mirrored: bool = False
    upside_down: bool = False
    transposed: bool = False


class Ensemble(_Frozen):
    """Test-time augmentation: the mean over several views, in the look of which the network is surest."""

    looks: tuple[Look, ...] = Field(
        (Look(gamma=0.5), Look(inverted=True), Look(gamma=0.5, inverted=True)), max_length=32
    )
    """Each is tried beside the scan's own, on `trial_slices`."""
    trial_slices: int = Field(3, ge=1)
    look_gain: Share = 0.08
    """By how much the network must be surer of another look, for that to take the place of the scan's own."""
    views: tuple[View, ...] = Field((View(zoom=0.87), View(zoom=1.15), View(zoom=0.93)), max_length=32)
    """Beside the plain one."""
    picture_views: tuple[View, ...] = Field(tuple(View(zoom=zoom) for zoom in (0.85, 1.15, 1.3, 1.5)), max_length=32)
    """In their place for a 2D image, whose scale is not known."""
    max_pixels: int = 2_000_000
    """Over all views. A larger scan gets only the first ones, since its many slices average its errors anyway."""
    min_views: int = Field(1, ge=1)
    """Whatever the size. The plain one counts."""
    max_reslicing_pixels: float = 6
    """Slices that are thicker than this are not cut along another axis."""


class SliceSmoothing(_Frozen):
    """A Gaussian blur of the probabilities across slices, which the network sees one at a time."""

    sigma_pixels: float = Field(2.0, gt=0)
    truncate: float = Field(2.5, ge=0)
    """In sigmas."""


class OddsCorrection(_Frozen):
    """On a new modality the network errs towards the background, and the more so the less sure it is."""

    surenesses: tuple[Share, Share] = (0.75, 0.92)
    odds: tuple[Annotated[float, Field(gt=0, le=100)], Annotated[float, Field(gt=0, le=100)]] = (2, 1)
    """What a structure's odds are multiplied by, at those `surenesses`."""


class BrightnessWeighting(_Frozen):
    """Refinement of unsure voxels by how bright each structure's sure voxels are in this very scan."""

    histogram_sigma: float = Field(6, gt=0)
    """In grey levels, of 255."""
    histogram_reach: int = 24
    confidence_power: float = 4
    """A voxel counts in a histogram by its probability to this power."""
    rare_share: Share = 0.01
    """Of the histogram's peak: added to both histograms, so that a rare brightness is no evidence."""
    min_confidence: Share = 0.55
    """Below this the structure may not be there at all, and weighting would only make a guess look sure."""
    uncertainties: tuple[float, float] = (0.12, 0.25)
    weights: tuple[float, float] = (0.3, 1.6)
    """Of the evidence, at those `uncertainties`: a network that is sure of most of a structure is corrected less."""
    foreground_bias: float = 0.25
    """In logits. On a new modality the network errs towards the background."""
    limit: float = 3.5
    """In logits, so that a voxel of which the network is sure, such as a cyst's, stays as it is."""


class ComponentFilter(_Frozen):
    """Post-processing: of a structure that is one connected component, only the likeliest plausible one is kept."""

    min_confidence: Share = 0.7
    """Of a component's mean probability."""
    confidence_slack: Share | None = 0.2
    """That bound lies at least this far below the scan's usual confidence, so an unsure network keeps its organs."""
    confidence_power: float = 6
    """Components rank by their voxels times their confidence to this power."""
    min_volume_share: float = 0.15
    """Of the smallest in training, for a component that the scan's ends do not cut."""
    gap_slack_mm: float = 40.0
    """How much farther from its neighbours than in training it may lie."""
    min_joined_share: Share = 0.03
    """Of the first component's rank, for another that may join it beyond the scan's end."""
    sure_confidence: Share = 0.92
    """Above this, a component is believed whatever its size and place, and however many there are."""
    lesion_confidence_slack: Share = 0.05
    """How much less confidence than the likeliest lesion another may have."""


class Row(_Frozen):
    """Like things in a row, such as vertebrae. Lengths are in steps, from one's centre to the next."""

    names: tuple[str, ...]
    step_pixels: float | None = Field(None, gt=0)
    """None if they are not renumbered, since that would spoil even the true masks, as it would of ribs."""
    blur_steps: float = Field(0.2, ge=0, le=2)
    min_peak: Share = 0.25
    """Of the highest peak of the blurred row, for another to be a centre."""
    min_gap_steps: float = 0.65
    max_gap_steps: float = 2.5
    min_cosine: Share = 0.7
    """Between the row's direction and the way from one centre to the next."""
    end_slope: Share = 0.8
    """The same cosine, beyond which a voxel outside the cores belongs to a member that has no centre."""
    gain: float = Field(1.1, gt=0)
    core_steps: float = 0.6
    """What lies this near a centre is one thing."""
    vote_sigma: float = Field(0.7, gt=0)
    """In numbers: a vote also counts for those beside it."""


class QualityControl(_Frozen):
    """Each structure's quality estimate, and the notes on a scan that is turned or a structure of an odd size."""

    probe_share: Share = 0.08
    """Of the slices. These are segmented again: smaller and brighter, and also turned."""
    probe_slices: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=1)]] = (4, 12)
    """The fewest and the most."""
    probe_zoom: float = Field(0.8, ge=0.25, le=4)
    probe_gamma: float = Field(0.7, ge=0.2, le=1)
    weights: tuple[Share, Share, Share] = (0.65, 0.3, 0.05)
    """Of the final sureness, the mask's Dice with the network's own probabilities, and that with the second answer."""
    evidence: tuple[Share, ...] = (0, 0.6, 0.79, 0.815, 0.845, 0.875, 0.935, 1)
    """Their weighted sum."""
    dice: tuple[Annotated[float, Field(ge=0, le=100)], ...] = (0, 45, 70, 79, 84, 88, 92, 96)
    """What is to be expected at that `evidence`."""
    turn_doubt: Share = 0.87
    """Turns are tried only on a scan of which the network is less sure than this."""
    turn_gain: float = Field(1.15, ge=1)
    """A scan is the wrong way round if the network finds this much more in it once it is turned."""
    picture_turn_gain: float = Field(1.6, ge=1)
    """The same for a 2D image, which is weaker evidence."""
    turn_sureness: Share = 0.75
    """And if it is then this sure of two structures."""
    turned_share: Share = 0.4
    """What is then left of each estimate."""
    min_share: float = 0.5
    """Of the smallest volume in training."""
    max_share: float = 1.8
    """Of the largest."""
    min_spread: float = Field(1.6, ge=1)
    """Those two are taken to lie at least this factor to either side of their middle."""

    @model_validator(mode="after")
    def _one_curve(self) -> Self:
        if not 0 < len(self.evidence) == len(self.dice):
            raise ValueError("evidence and dice must be of one length")
        return self


class ShapePrior(_Frozen):
    """What the training masks show of one structure."""

    lesion: bool = False
    """It has no usual size or place, and a scan may show any number of it."""
    one_piece: bool = False
    """In volumes it is always one connected component, in about the same place."""
    one_piece_in_2d: bool = False
    smallest_ml: float | None = None
    largest_ml: float | None = None
    """Over the masks that show it whole."""
    neighbour_mm: dict[str, float] = {}
    """For each other one-piece structure, the widest gap along the slices that was seen between the two."""


class Plan(_Frozen):
    """The steps, in their order. One that is None is left out."""

    slicing: Slicing
    oblique_stacks: ObliqueStacks | None = Field(default_factory=ObliqueStacks)
    network: NetworkName = "compact"
    """That of the recipe `fast`."""
    network_input: NetworkInput = Field(default_factory=NetworkInput)
    ensemble: Ensemble | None = None
    smoothing: SliceSmoothing | None = Field(default_factory=SliceSmoothing)
    correction: OddsCorrection | None = None
    refinement: BrightnessWeighting | None = Field(default_factory=BrightnessWeighting)
    postprocessing: ComponentFilter | None = Field(default_factory=ComponentFilter)
    rows: tuple[Row, ...] = ()
    quality: QualityControl | None = Field(default_factory=QualityControl)
    shape_priors: dict[str, ShapePrior] = {}
    """By structure name. Post-processing and quality control go by them."""

    @field_validator("slicing")
    @classmethod
    def _sound_slicing(cls, slicing: Slicing) -> Slicing:
        sized = slicing.pixel_mm is None or 1e-5 < slicing.pixel_mm < 1e3
        if not (slicing.detail == 1 and 1 <= slicing.span <= 4096 and sized):
            raise ValueError("the pixel size is impossible")
        return slicing

    def describe(self) -> str:
        """For the user: what was chosen, in the words of the settings that override it."""
        slicing, seen = self.slicing, self.network_input
        parts = [
            f"plane {slicing.plane}",
            f"pixels of {slicing.pixel_mm:g} mm" if slicing.pixel_mm else f"{slicing.span} pixels across",
            f"orientation {'any' if seen.any_orientation else 'upright'}",
            f"network {self.network}",
        ]
        if seen.context_mm:
            parts.append(f"context up to {max(map(abs, seen.context_mm)):g} mm")
        if lesions := [name for name, prior in self.shape_priors.items() if prior.lesion]:
            parts.append(f"lesions: {', '.join(lesions)}")
        return f"Plan: {'; '.join(parts + [f'a row from {row.names[0]} to {row.names[-1]}' for row in self.rows])}."

    def prior(self, name: str) -> ShapePrior:
        """Of a structure; one that allows anything, if training showed nothing."""
        return self.shape_priors.get(name, ShapePrior())
