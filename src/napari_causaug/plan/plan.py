"""The plan."""

from pydantic import BaseModel, ConfigDict


class ShapePrior(BaseModel):
    """What the training masks show of one structure. Clean-up and warnings follow from it."""

    model_config = ConfigDict(frozen=True)

    one_piece: bool = False
    """In volumes it is always one piece, in about the same place."""
    one_piece_in_2d: bool = False
    smallest_ml: float | None = None
    largest_ml: float | None = None
    """Over the masks that show it whole."""
    neighbour_mm: dict[str, float] = {}
    """For each other one-piece structure, the widest gap along the slices that was seen between the two."""
