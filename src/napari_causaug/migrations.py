"""Every stored format's versions, and the steps from each to the next.

A step takes the fields of a file and returns those of the next version. It holds literal values, never today's
defaults, and is not changed once released. Two upgrades also touch other files, and so lie with those:
`project.migration` writes a project's records, and `jobs.upgrade` adopts the results of version 1 jobs.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_causaug.errors import CausaugError

Fields = dict[str, Any]

FIRST_SLICING_RULES = {
    "intensity": {
        "ct_values": (-1000, -200, 250, 1200),
        "ct_brightness": (0, 0.12, 0.88, 1),
        "ct_needs_below": -40,
        "low_percentile": 0.5,
        "high_percentile": 99,
        "outlier_percentile": 99.9,
        "sample_voxels": 200_000,
    },
    "thick_slice_ratio": 1.15,
    "slab_pixels": 1.5,
    "usual_span": (0.7, 1.4),
    "body": {"level": 25, "share": 0.1, "margin": 1.04},
    "min_fill": 0.5,
}
"""What version 1 had built in."""


def _with_rules(fields: Fields) -> Fields:
    return fields | {"slicing": fields["slicing"] | {"rules": FIRST_SLICING_RULES}}


def _model_with_plan(card: Fields) -> Fields:
    card = _with_rules(card)
    plan = {
        "slicing": card.pop("slicing"),
        "oblique_stacks": None,
        "network_input": {
            "window": 192 if card.get("training", {}).get("recipe") == "paper" else 128,
            "whole_scan": card.pop("whole_scan", False),
            "air_level": 12,
            "min_tissue_share": 0.01,
            "margin": 4,
            "multiple": 32,
            "min_side": 96,
            "context_mm": (),
            "any_orientation": False,
        },
        "network": "compact",
        "ensemble": None,
        "correction": None,
        "rows": (),
        "smoothing": {"sigma_pixels": 2.0, "truncate": 2.5},
        "refinement": {
            "histogram_sigma": 3,
            "histogram_reach": 24,
            "confidence_power": 4,
            "rare_share": 0.01,
            "min_confidence": 0.74,
            "uncertainties": (0.12, 0.25),
            "weights": (0.3, 1.6),
            "foreground_bias": 0.5,
            "limit": 3.5,
        },
        "postprocessing": {
            "min_confidence": 0.7,
            "confidence_power": 6,
            "min_volume_share": 0.15,
            "gap_slack_mm": 40.0,
            "min_joined_share": 0.03,
            "confidence_slack": None,
            "sure_confidence": 1,
            "lesion_confidence_slack": 0,
        },
        "quality": {
            "probe_share": 0.08,
            "probe_slices": (4, 12),
            "probe_zoom": 0.8,
            "probe_gamma": 0.7,
            "weights": (0.65, 0.3, 0.05),
            "evidence": (0, 0.6, 0.79, 0.815, 0.845, 0.875, 0.935, 1),
            "dice": (0, 45, 70, 79, 84, 88, 92, 96),
            "turn_doubt": 0.87,
            "turn_gain": 1.15,
            "picture_turn_gain": 1.6,
            "turn_sureness": 0.75,
            "turned_share": 0.4,
            "min_share": 0.5,
            "max_share": 1.8,
            "min_spread": 1.6,
        },
        "shape_priors": {name: {"lesion": False} | prior for name, prior in card.pop("habits", {}).items()},
    }
    return card | {"plan": plan}


STEPS: dict[str, tuple[Callable[[Fields], Fields], ...]] = {
    "model": (_model_with_plan,),
    "style set": (_with_rules,),
    "project": (dict,),
}
"""By format, from version 1 on. A format that is not listed has version 1."""


def newest_version(kind: str) -> int:
    """That which this release writes."""
    return len(STEPS.get(kind, ())) + 1


def migrated(kind: str, fields: Fields, path: Path) -> Fields:
    """The `fields` of the file at `path`, as the newest version has them. `format_version` is left as it was."""
    if fields["format_version"] > newest_version(kind):
        raise CausaugError(f"{path} was made by a newer napari-causaug; upgrade to open it.")
    for step in STEPS.get(kind, ())[max(fields["format_version"], 1) - 1 :]:
        fields = step(fields)
    return fields
