"""A model's card: all that is known about it but its weights."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from napari_causaug.imaging.labels import MAX_LABEL, MAX_STRUCTURES
from napari_causaug.imaging.mask import Structure, check_structures
from napari_causaug.plan.plan import Plan
from napari_causaug.versioned import Versioned


class Card(Versioned):
    """`card.json` of a model file."""

    kind_of_file = "model"

    structures: Annotated[tuple[Structure, ...], Field(min_length=1, max_length=MAX_STRUCTURES)]
    plan: Plan
    training: dict[str, object] = {}
    """The settings, and the steps and minutes that were spent."""
    purpose: str = ""
    limits: str = ""
    """Where it is known to fail."""
    data: str = ""
    credit: str = ""
    licence: str = ""
    scores: dict[str, dict[str, float]] = {}
    """Dice from 0 to 100 by structure, for each set of subjects that it did not train on."""
    quality_ceilings: dict[str, dict[str, int]] = {}
    """By `Scan.id` and structure: the estimate before the model learned from its own mask of that scan.

    After that it is sure of the mask, right or wrong.
    """

    @field_validator("structures")
    @classmethod
    def _sound_structures(cls, structures: tuple[Structure, ...]) -> tuple[Structure, ...]:
        check_structures(structures, MAX_LABEL)
        return structures

    @model_validator(mode="after")
    def _rows_of_own_structures(self) -> Self:
        if not {name for row in self.plan.rows for name in row.names} <= {each.name for each in self.structures}:
            raise ValueError("a row names a structure that the model lacks")
        return self

    def describe(self) -> str:
        """For the user: its structures, data and scores."""
        lines = [f"Structures: {', '.join(each.name for each in self.structures)}"]
        lines += [
            f"{title}: {text}"
            for title, text in (
                ("For", self.purpose),
                ("Fails", self.limits),
                ("Data", self.data),
                ("Credit", self.credit),
                ("Licence", self.licence),
            )
            if text
        ]
        for subjects, scores in self.scores.items():
            lines.append(f"Dice on {subjects}: " + ", ".join(f"{name} {dice:.1f}" for name, dice in scores.items()))
        return "\n".join([*lines, self.plan.describe(), "For research, not for diagnosis."])
