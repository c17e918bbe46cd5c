"""From the fingerprint of the training masks to the plan of a new model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_causaug.data.anatomy import find_lesions, find_rows, flattest_axis, shapes_of
from napari_causaug.data.fingerprint import MANY_STRUCTURES, Fingerprint, choose_slicing
from napari_causaug.data.style_set import StyleSet
from napari_causaug.errors import CausaugError
from napari_causaug.imaging.geometry import PLANE_AXES
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.slicing import Slicing
from napari_causaug.imaging.terms import Plane
from napari_causaug.plan.plan import (
    BrightnessWeighting,
    Ensemble,
    NetworkInput,
    NetworkName,
    ObliqueStacks,
    OddsCorrection,
    Plan,
    Row,
    ShapePrior,
    View,
)
from napari_causaug.plan.settings import TrainSettings

FIELD = 160
"""Pixels across the anatomy with its surroundings."""
_OBLIQUE = ObliqueStacks()
_OBLIQUE_SHARE = 0.25
_FIELDS = {"lesion": 70, "row": 120, "organ": 160}
_WINDOWS = {"lesion": 96, "row": 128, "organ": 128}
CORRECTIONS = {
    "lesion": OddsCorrection(surenesses=(0.75, 0.95), odds=(1.6, 1)),
    "row": None,
    "organ": OddsCorrection(),
}
_LARGE_WINDOW = 192
_LARGE_DETAIL = 1.4
_CONTEXT_PIXELS = (-4, 4)

_TURNED_VIEWS = (
    View(transposed=True, zoom=0.87),
    View(mirrored=True, upside_down=True),
    View(transposed=True, mirrored=True, zoom=1.15),
)
_LESION_VIEWS = (View(axis=1, mirrored=True), View(axis=2, upside_down=True))


@dataclass(frozen=True)
class Anatomy:
    """What the training masks show of the task."""

    fingerprints: Sequence[Fingerprint]
    structures: tuple[Structure, ...]
    lesions: set[Structure]
    rows: list[list[Structure]]

    @classmethod
    def of(
        cls, fingerprints: Sequence[Fingerprint], subjects: Sequence[str], structures: tuple[Structure, ...], kind: str
    ) -> "Anatomy":
        """`kind` is the user's word for all structures, or auto."""
        shapes = shapes_of(fingerprints, structures)
        rows = find_rows(shapes, structures) if kind == "auto" else [list(structures)] * (kind == "row")
        lesions = find_lesions(shapes, subjects) if kind == "auto" else set(structures if kind == "lesion" else ())
        return cls(fingerprints, structures, lesions.difference(*rows), rows)

    @property
    def kind(self) -> str:
        """lesion or row if all structures are of that kind, and else organ."""
        if len(self.lesions) == len(self.structures):
            return "lesion"
        return "row" if sum(map(len, self.rows)) == len(self.structures) else "organ"

    @property
    def shown(self) -> list[Fingerprint]:
        """The masks that show something. The others may be of any scan, and say nothing of the task."""
        return [each for each in self.fingerprints if each.structures]

    @property
    def _stacks(self) -> list[Fingerprint]:
        return [
            each
            for each in self.shown
            if not each.is_flat and max(each.spacing) > _OBLIQUE.min_ratio * np.median(each.spacing)
        ]

    @property
    def is_oblique(self) -> bool:
        """Whether the scans are stacks that follow the anatomy, as the heart's do, so that no way is up."""
        return sum(each.tilt > _OBLIQUE.min_degrees for each in self._stacks) >= _OBLIQUE_SHARE * len(self.shown)

    def slicing(self, plane: Plane, field: float, *, any_way_up: bool = False) -> Slicing:
        """In the user's `plane`, or for acquired in the one that suits the scans."""
        whole = not any(each.partly_drawn for each in self.fingerprints)
        planes = {each.plane for each in self._stacks}
        if plane == "acquired" and (self.is_oblique or len(planes) > 1 or (planes and any_way_up)):
            # Each is measured as if it were axial, and later sliced in its own plane.
            return replace(choose_slicing([each.as_axial() for each in self.fingerprints], "axial", field), plane=plane)
        volumes = [each for each in self.shown if not each.is_flat]
        if plane == "acquired" and self.kind == "row" and volumes and whole and not self._stacks:
            plane = list(PLANE_AXES)[flattest_axis(shapes_of(volumes, self.structures), self.rows)]
        return choose_slicing(self.fingerprints, plane, field)


def _is_turned(settings: TrainSettings, *, otherwise: bool) -> bool:
    return otherwise if settings.orientation == "auto" else settings.orientation == "any"


def make_plan(anatomy: Anatomy, settings: TrainSettings, *, large: bool) -> Plan:
    """All but what is learned from the slices and from training. `large` is for a GPU."""
    kind = anatomy.kind
    turned = _is_turned(settings, otherwise=kind == "lesion" or anatomy.is_oblique)
    # Where no way is up, only the whole anatomy tells its parts apart, so the window must hold it.
    field = (min(_FIELDS[kind], _WINDOWS[kind]) if turned else _FIELDS[kind]) * (_LARGE_DETAIL if large else 1)
    slicing = anatomy.slicing(settings.slicing_plane, field, any_way_up=settings.orientation == "any")
    if settings.pixel_mm and slicing.pixel_mm:
        span = int(np.clip(slicing.span * slicing.pixel_mm / settings.pixel_mm, 1, 4096))
        slicing = replace(slicing, pixel_mm=settings.pixel_mm, span=span)
    network: NetworkName = "large" if large else "wide" if len(anatomy.structures) > MANY_STRUCTURES else "compact"
    has_depth = large and slicing.pixel_mm and not all(each.is_flat for each in anatomy.shown)
    context = tuple(round(pixels * (slicing.pixel_mm or 0), 1) for pixels in _CONTEXT_PIXELS) if has_depth else ()
    sliceable = (
        not any(each.is_flat or each.partly_drawn for each in anatomy.fingerprints) and slicing.plane != "acquired"
    )
    if kind == "lesion" and turned and sliceable:
        ensemble = Ensemble(views=_LESION_VIEWS, min_views=3)
    else:
        ensemble = Ensemble(views=_TURNED_VIEWS) if turned else Ensemble()
    if kind == "lesion":  # A network is surest of a lesion that it has made up.
        ensemble = ensemble.model_copy(update={"looks": ()})
    return Plan(
        slicing=slicing,
        network=network,
        network_input=NetworkInput(
            window=_LARGE_WINDOW if large else _WINDOWS[kind], context_mm=context, any_orientation=turned
        ),
        ensemble=ensemble,
        correction=CORRECTIONS[kind],
        # Only an organ has one brightness of its own throughout.
        refinement=BrightnessWeighting() if kind == "organ" else None,
        rows=tuple(Row(names=tuple(each.name for each in row)) for row in anatomy.rows),
        shape_priors={each.name: ShapePrior(lesion=True) for each in anatomy.structures if each in anatomy.lesions},
    )


def other_planes(plan: Plan) -> list[Plane]:
    """Those beside its own in which the plan's views cut a scan, and which its network must therefore learn."""
    resliced = plan.ensemble and any(view.axis for view in plan.ensemble.views)
    return [plane for plane in PLANE_AXES if resliced and plane != plan.slicing.plane]


def plan_for(
    anatomy: Anatomy,
    settings: TrainSettings,
    parent: Plan | None,
    styles: StyleSet | None,
    device: str,
    resumed: Mapping[str, bool] | None = None,
) -> Plan:
    """`make_plan`, unless a `parent` model, a style set or a checkpoint has settled some of it already.

    `resumed` holds a checkpoint's choices, which are none if it is of format version 1.
    """
    able = settings.method_entry.takes_context and settings.recipe == "fast" and not styles
    if settings.network == "large" and not able:
        raise CausaugError(
            "The large network is for the methods causal and plain, with the recipe fast and no style set."
        )
    automatic = (resumed or {}).get("large", able and device == "cuda")
    plan = make_plan(anatomy, settings, large=automatic if settings.network == "auto" else settings.network == "large")
    plane = settings.slicing_plane
    if resumed == {}:
        plan = Plan(slicing=choose_slicing(anatomy.fingerprints, plane, FIELD))
    # A style set pairs only with the slices that it was drawn for.
    slicing = replace(styles.card.slicing, detail=1) if styles else plan.slicing
    if parent:
        # A model that is trained on keeps the steps under which its user knows it.
        keeps_slicing = plane in ("acquired", parent.slicing.plane) and not settings.pixel_mm
        turned = _is_turned(settings, otherwise=parent.network_input.any_orientation)
        seen = parent.network_input.model_copy(update={"any_orientation": turned})
        ensemble = parent.ensemble if turned == parent.network_input.any_orientation else plan.ensemble
        slicing = parent.slicing if keeps_slicing else slicing
        plan = parent.model_copy(
            update={"network_input": seen, "ensemble": ensemble, "shape_priors": plan.shape_priors, "rows": plan.rows}
        )
    return plan.model_copy(update={"slicing": slicing})


def training_slicing(plan: Plan, styles: StyleSet | None, anatomy: Anatomy) -> Slicing:
    """The plan's, in slabs as thick as those of a style set. They differ if a parent model has set the pixel size."""
    own = plan.slicing
    if not styles:
        return own
    drawn = styles.card.slicing
    planes = {own.plane, drawn.plane}
    if len(planes) > 1 and "acquired" in planes:
        planes.remove("acquired")
        # A partly drawn mask's plane need not be its scan's.
        planes |= {"acquired" if each.partly_drawn else each.plane for each in anatomy.shown if not each.is_flat}
    if len(planes) > 1:
        cure = "start from a new model" if drawn.plane == "acquired" else f"set the plane to {drawn.plane}"
        raise CausaugError(
            f"The style set is of {drawn.plane} slices, and the model to start from of {own.plane} ones; {cure}, or "
            "leave out the diffusion style."
        )
    if not (own.pixel_mm and drawn.pixel_mm) or own.pixel_mm == drawn.pixel_mm:
        return own
    return replace(own, rules=replace(own.rules, slab_pixels=drawn.rules.slab_pixels * drawn.pixel_mm / own.pixel_mm))
