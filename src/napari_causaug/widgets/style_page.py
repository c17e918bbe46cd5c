"""A page of the project's style set, worst score first, and rejecting its images. It needs no Qt."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_causaug.data.case import Dataset
from napari_causaug.data.slices import content_of
from napari_causaug.data.style_set import Styled, StyleSet
from napari_causaug.errors import CausaugError, Progress
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.overlay import overlay
from napari_causaug.widgets.task import Task
from napari_causaug.widgets.variants import Tile

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState

PAGE = 24


@dataclass(frozen=True, eq=False)
class StyledTile(Tile):
    """An image of the style set, with its mask's outline."""

    entry: Styled
    is_outdated: bool


def _unmatched(entries: Sequence[Styled], structures: Sequence[Structure], dataset: Dataset) -> set[str]:
    """Those of their contents that no training case has now. Other cases are read only in case of a renaming."""
    left, names = {each.content for each in entries}, {each.case for each in entries}
    for case in sorted(dataset.cases, key=lambda case: case.name not in names):
        if left and case.trains:
            with suppress(CausaugError):
                left.discard(content_of(case, structures, dataset.ignore))
    return left


def usage(styles: StyleSet, min_score: float) -> str:
    """How much of a style set training will use. It reads files."""
    if not styles.exists:
        return "There is no style set yet: the diffusion stages will make one first."
    count = len(styles.entries())
    return f"Of the style set's {count:,} images, {len(styles.usable(min_score)):,} are neither rejected nor too poor."


class StylePage:
    """Empty until the user asks for a page, and again in another project."""

    changed = Signal()

    def __init__(self, state: "ViewerState") -> None:
        self._state = state
        self.clear()

    def clear(self) -> None:
        """Go back to before the first page was asked for."""
        self.number, self.tiles, self.rejected = 0, list[StyledTile](), set[str]()
        self.summary = "Press Worst first when the style set is made."
        self.changed.emit()

    def turn_to(self, number: int) -> Task:
        """Read the page with this number, counted from 0, or the nearest one that there is."""
        project = self._state.project
        assert project

        def work(progress: Progress) -> tuple[int, list[StyledTile], set[str], str]:
            styles = project.styles
            entries = [each for each in styles.entries() if not each.dropped] if styles.exists else []
            if not entries:
                return 0, [], set(), "This project has no style set yet; make one above."
            entries.sort(key=lambda each: (each.score, each.id))
            at, structures, tiles = max(0, min(number, (len(entries) - 1) // PAGE)), styles.card.structures, []
            outdated = _unmatched(page := entries[at * PAGE :][:PAGE], structures, project.dataset)
            for each in page:
                rgb = overlay(styles.image(each), styles.classes(each), structures, fill=0)
                tiles.append(StyledTile(f"score {each.score:.2f}", rgb, each, each.content in outdated))
            shown = f"{at * PAGE + 1} to {at * PAGE + len(tiles)} of {len(entries)}."
            return at, tiles, styles.rejected(), f"{shown} A dimmed image is kept out of training."

        def then(found: tuple[int, list[StyledTile], set[str], str]) -> None:
            if self._state.project is project:
                self.number, self.tiles, self.rejected, self.summary = found
                self.changed.emit()

        return Task(work, then)

    def exclusion(self, tile: StyledTile) -> str:
        """Why training will not use an image of this page. Empty if it will."""
        if tile.entry.id in self.rejected:
            return "rejected"
        is_poor = tile.entry.score < self._state.drafts["train"].values["min_style_score"]
        return "case has changed" if tile.is_outdated else "score too low" * is_poor

    def reject(self, entries: Sequence[Styled], rejected: bool) -> None:
        """Keep images out of training, or take that back."""
        assert self._state.project
        for entry in entries:
            self._state.project.styles.reject(entry, rejected)
        self.rejected = self._state.project.styles.rejected()
        self.changed.emit()
