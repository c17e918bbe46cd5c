"""The paper's three tasks, as starting points for a project."""

from dataclasses import dataclass

from napari_causaug.imaging.terms import Plane


@dataclass(frozen=True)
class Preset:
    """What `causaug new --preset` writes into a project."""

    anatomy: str
    plane: Plane
    structures: tuple[str, ...]
    modalities: tuple[str, ...]
    """Those that the diffusion stage is prompted for."""
    styles: tuple[str, ...] = ("tissue",)


PRESETS = {
    "abdomen": Preset("abdomen", "axial", ("liver", "right kidney", "left kidney", "spleen"), ("CT", "MRI")),
    "lumbar-spine": Preset(
        "lumbar spine", "sagittal", ("L1", "L2", "L3", "L4", "L5"), ("CT", "T1-MRI", "T2-MRI", "X-ray")
    ),
    "lungs": Preset("chest", "coronal", ("right lung", "left lung"), ("X-ray",), ("projection",)),
}
