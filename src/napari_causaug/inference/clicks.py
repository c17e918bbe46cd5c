"""From a user's prompts to a change of one structure's mask.

The window is fitted to the structure by trying: the network answers, and the window follows the answer until that
fills it well. Of the answer, only the part that mends the error at the prompt is taken.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import cc3d
import numpy as np

from napari_causaug.errors import CausaugError
from napari_causaug.imaging.edit import Edit
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.probabilities import moved
from napari_causaug.imaging.regions import enclosing
from napari_causaug.imaging.resize import Box, bounding_box
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_model import ClickModel
from napari_causaug.inference.click_window import MIN_PIXELS, Stack, Window, grid_of

Kind = Literal["inside", "outside", "box"]
KINDS: tuple[Kind, ...] = ("inside", "outside", "box")
"""In the order of the network's channels."""
_Part = tuple[Kind, Box, Array]
"""Which voxels of a box of the stack are to be inside, or outside."""

_FIRST_SIDES = (1, 0.45, 0.18)
"""Of the scan's width."""
_SUSPICION = 0.95
"""Each narrower start counts this much of the last: within an organ, the network is often sure of a part of it."""
_SIDE_PER_LENGTH, _MAX_SIDE_PER_LENGTH = 1.5, 2.2
_WIDENING, _MAX_NARROWING = 1.7, 4
_MAX_TRIES = 3
_NEAR_CELLS = 4
_SURE_LOGIT = 4.0
_FIRST_LOGIT = 1.0
"""Added at a first click, where the network hedges towards too little."""
_DOUBT_PER_SIDE = 12.0
"""In logits, at one side of the window from the prompt."""
_DEEP = 0.5
"""Of a mask's greatest depth. A click that excludes so deep a spot hints that something much smaller was meant."""
_SMALL_SIDES, _MAX_SMALL_SHARE = (0.18, 0.09), 0.03
"""Where that is looked for, and its greatest share of the mask's size."""
_SMALL_SLACK = 0.08
"""By how much less sure the network may be of it than of the mask with a hole."""
_ORGAN_SHARES, _ORGAN_SLACK = (0.015, 0.15), 0.015
"""The same for an organ in a mask that has flooded its neighbours. It need not stand out, so it must be surer."""
_FLOOD_SIDE = 0.6
"""Of the scan's width: the least of a flood's window. A ring such as the myocardium must not give way to an arc."""
_MIN_CONTRAST = 1.4
"""To its surroundings, in their deviations. Asked for something small, the network finds a speck in any organ."""


@dataclass(frozen=True, eq=False)
class Prompt:
    """A click, a scribble or a box."""

    kind: Kind
    points: Array
    """(point, 3) indices of the upright scan. Those of a box are two opposite corners, which may lie on one slice."""


@dataclass(frozen=True, eq=False)
class _Answer:
    """The network's, in one window."""

    window: Window
    old: Array
    logits: Array

    @property
    def sureness(self) -> float:
        """The Dice that it expects of its own mask."""
        shares, found = 0.5 + np.tanh(self.logits / 2) / 2, self.logits > 0
        return float(2 * shares[found].sum() / (found.sum() + shares.sum() + 1))

    def field(self, region: Array, way: int = 1) -> Array:
        """Over 0 where, within `region`, it says inside; or outside, for a `way` of -1."""
        return np.where(region, (way * self.logits).clip(-_SURE_LOGIT, _SURE_LOGIT), np.float32(-_SURE_LOGIT))


def _grown(region: Array, cells: int = 1) -> Array:
    """A dilation by a cube, without scipy, which is slow to import."""
    region = region.copy()
    for axis in (0, 1, 2) * cells:
        view = np.moveaxis(region, axis, 0)
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return region


def _touching(region: Array, seeds: Array) -> Array:
    """The pieces of `region` that hold one of `seeds`."""
    pieces, count = cc3d.connected_components(np.ascontiguousarray(region), connectivity=6, return_N=True)
    chosen = np.zeros(count + 1, bool)
    chosen[pieces[seeds & region]] = True
    return np.asarray(chosen[pieces])


def _error_at(change: Array, seeds: Array, *, with_slivers: bool) -> Array:
    """That of `change` which hangs on `seeds`. Slivers along the outline join all errors to each other."""
    solid = change if with_slivers else _grown(~_grown(~change))
    return _grown(_touching(solid | (change & _grown(seeds, _NEAR_CELLS)), _grown(seeds)), 2)


def _blank(window: Window) -> Array:
    return np.zeros(window.shape, np.float32)


def _marked(window: Window, prompts: Sequence[Prompt], grid: Sequence[int] = ()) -> Array:
    marks = np.zeros(grid or window.shape, bool)
    for prompt in prompts:
        points = prompt.points
        for first, last in (
            [(points.min(axis=0), points.max(axis=0))] if prompt.kind == "box" else zip(points, points, strict=True)
        ):
            marks[window.cells(first, last, marks.shape)] = True
    return marks


def _reaching(prompt: Prompt, piece: Array, window: Window) -> Prompt:
    """With the nearest point of `piece`, so that no window narrows to the click alone."""
    if prompt.kind != "inside":
        return prompt
    lengths = window.stop - window.start
    voxels = window.start - 0.5 + (np.argwhere(piece) + 0.5) * lengths / window.shape
    nearest = voxels[np.linalg.norm((voxels - prompt.points[0]) / lengths, axis=1).argmin()]
    return replace(prompt, points=np.vstack([prompt.points, nearest.round().astype(int)]))


class Clicker:
    """Answers prompts on one scan. It remembers them as long as the mask bears them out, so an undo drops one."""

    def __init__(self, scan: Scan, model: ClickModel) -> None:
        self.stack, self.model, self.grid = Stack.of(scan), model, grid_of(model.card.slices)
        self._earlier: dict[int, list[Prompt]] = {}
        self._begun: set[int] = set()
        """The values that prompts have made from nothing, whose outline is nobody's work."""

    def forget(self, value: int) -> None:
        """Take the structure's outline for somebody's work from now on, as after a stroke of the brush."""
        self._begun.discard(value)

    def answer(self, labels: Array, value: int, prompt: Prompt, *, overpaint: bool = False) -> Edit:
        """How the structure `value` of the upright `labels` changes. It takes from others only with `overpaint`."""
        stack, labels = self.stack, self.stack.arrange(labels)
        prompt = self._checked(replace(prompt, points=prompt.points[:, stack.order]))
        windows, mask_in = self._first_windows(prompt), cache(lambda window: window.read(labels, value))
        shown, near_piece = prompt, self._piece(mask_in(windows[0]) > 0.5, windows[0], prompt)
        # Without HU, the dark rim of a structure may pass for air, as a tumour's does on PET.
        may_be_air = prompt.kind == "inside" and (stack.is_in_hu or not near_piece.any())
        if may_be_air and stack.is_air(prompt.points[len(prompt.points) // 2]):
            raise CausaugError("That click is on air, outside the patient, so nothing has changed.")
        held = [
            each
            for each in self._earlier.get(value, ())
            if each.kind != "box" and (np.mean(labels[*each.points.T] == value) > 0.5) == (each.kind == "inside")
        ]
        # A new prompt overrules an old one on the same spot.
        held = [each for each in held if not (each.points[:, None] == prompt.points).all(axis=2).any()]
        prompts = self._earlier[value] = [*held, prompt]
        if near_piece.any():
            shown = _reaching(prompt, near_piece, windows[0])
            windows = [self._fitted(windows[0], shown, lambda window: mask_in(window) > 0.5)]
        elif not (labels[*[slice(None, None, 2)] * 3] == value).any():
            self._begun.add(value)
        answers = [self._ask(window, mask_in, prompts, shown) for window in windows]
        best = max(enumerate(answers), key=lambda each: each[1].sureness * _SUSPICION ** each[0])[1]
        if prompt.kind == "outside" and value in self._begun and (parts := self._afresh(labels, value, best)):
            return self._edit(labels, value, prompt, parts, overpaint=overpaint)
        if value not in self._begun and prompt.kind != "box":
            best = self._cautious(best, prompt)
        elif prompt.kind == "inside" and not near_piece.any():
            best = replace(best, logits=best.logits + _FIRST_LOGIT)
        seeds, logits, parts = _marked(best.window, [prompt]), best.logits, []
        for kind, way, error in zip(KINDS, (1, -1), ((logits > 0) & ~best.old, (logits < 0) & best.old), strict=False):
            if prompt.kind in (kind, "box"):
                near = _error_at(error, seeds, with_slivers=value in self._begun)
                parts += [(kind, *each) for each in best.window.positive(best.field(near, way))]
        return self._edit(labels, value, prompt, parts, overpaint=overpaint)

    def _cautious(self, answer: _Answer, prompt: Prompt) -> _Answer:
        """The farther from the prompt, the surer the network must be to overrule somebody's work."""
        window = answer.window
        away = self._depth(~_marked(window, [prompt]), window) / window.side
        doubt = np.asarray(_DOUBT_PER_SIDE * away, np.float32)
        return replace(answer, logits=answer.logits + (doubt if prompt.kind == "outside" else -doubt))

    def _afresh(self, labels: Array, value: int, mended: _Answer) -> list[_Part]:
        """A smaller structure in place of the piece that the last prompt excludes.

        That is a lesion for its organ, or an organ for half of the abdomen. Nothing, if the `mended` piece is the
        better guess.
        """
        from napari_causaug.imaging.editing import without_piece

        window, prompts = mended.window, self._earlier[value]
        depth, point = self._depth(mended.old, window), prompts[-1].points[0]
        if labels[*point] != value or depth[_marked(window, prompts[-1:])].max(initial=0) <= _DEEP * depth.max():
            return []
        old = without_piece(labels, value, point)
        within = [each for each in prompts if each.kind == "inside" and old.takes(each.points[0])]
        if not within:
            return []
        may_be_flood = window.side > self._first_windows(within[0], (_FLOOD_SIDE,))[0].side
        others, found = [each for each in prompts if each is not within[0]], []
        for start in self._first_windows(within[0], _SMALL_SIDES):
            answer = self._ask(start, _blank, [*others, within[0]], within[0])
            piece = self._piece(answer.logits > 0, answer.window, within[0])
            holds = [piece[_marked(answer.window, [each])].any() for each in (*within, prompts[-1])]
            share = piece.mean() * np.prod(answer.window.stop - answer.window.start) / old.size
            doubt = mended.sureness - answer.sureness
            is_organ = may_be_flood and _ORGAN_SHARES[0] < share < _ORGAN_SHARES[1] and doubt < _ORGAN_SLACK
            is_lesion = share < _MAX_SMALL_SHARE and doubt < _SMALL_SLACK and self._stands_out(piece, answer.window)
            if all(holds[:-1]) and not holds[-1] and (is_organ or is_lesion):
                found.append((answer, piece))
        if not found:
            return []
        answer, piece = max(found, key=lambda each: each[0].sureness)
        new = answer.window.positive(answer.field(_grown(piece, 2)))
        return [("outside", old.box, old.lost), *(("inside", *each) for each in new)]

    def _depth(self, region: Array, window: Window) -> Array:
        """How far each cell lies within `region`, in mm."""
        from scipy import ndimage

        cell = (window.stop - window.start) / window.shape * self.stack.spacing
        return np.asarray(ndimage.distance_transform_edt(region, cell))

    def _stands_out(self, piece: Array, window: Window) -> bool:
        image = window.read(self.stack.voxels)
        around = image[_grown(piece, 6) & ~_grown(piece, 2)]
        return bool(around.size and abs(image[piece].mean() - around.mean()) > _MIN_CONTRAST * around.std())

    def _ask(
        self, window: Window, mask_in: Callable[[Window], Array], prompts: Sequence[Prompt], shown: Prompt
    ) -> _Answer:
        """The network's answer in the window to which `window` leads, which holds the piece at `shown`."""
        answers = []

        def look(window: Window) -> Array:
            cube, mask = self.grid[:1] * 3, mask_in(window)
            marks = [_marked(window, [each for each in prompts if each.kind == kind], cube) for kind in KINDS]
            image = self.stack.brightness(window.read(self.stack.voxels))
            answers.append(_Answer(window, mask > 0.5, self.model.logits(image, mask, np.array(marks, np.float32))))
            return np.asarray(answers[-1].old | (answers[-1].logits > 0))

        self._fitted(window, shown, look)
        return answers[-1]

    @staticmethod
    def _piece(region: Array, window: Window, prompt: Prompt) -> Array:
        return _touching(region, _grown(_marked(window, [prompt]), _NEAR_CELLS))

    def _checked(self, prompt: Prompt) -> Prompt:
        """Without what lies beyond the scan."""
        points, last = prompt.points, np.array(self.stack.voxels.shape) - 1
        if prompt.kind == "box":
            if (points.max(axis=0) < 0).any() or (points.min(axis=0) > last).any():
                raise CausaugError("That box is outside the scan, so nothing has changed.")
            return replace(prompt, points=points.clip(0, last))
        points = points[((points >= 0) & (points <= last)).all(axis=1)]
        if not len(points):
            raise CausaugError("That click is outside the scan, so nothing has changed.")
        return replace(prompt, points=points)

    def _first_windows(self, prompt: Prompt, shares: Sequence[float] = _FIRST_SIDES) -> list[Window]:
        """The widest first. A click does not say how large its structure is."""
        stack, low, high = self.stack, prompt.points.min(axis=0), prompt.points.max(axis=0)
        least = _SIDE_PER_LENGTH * ((high - low) * stack.spacing).max()
        width = 0 if prompt.kind == "box" else (stack.spacing * stack.voxels.shape)[1:].max()
        sides = dict.fromkeys(max(least, share * width) for share in shares)
        return [Window.around((low + high) / 2, side, stack, self.grid) for side in sides]

    def _fitted(self, window: Window, prompt: Prompt, look: Callable[[Window], Array]) -> Window:
        """The last window that was given to `look`, which says where in it the structure is."""
        stack = self.stack
        shape = np.array(stack.voxels.shape)
        for left in reversed(range(_MAX_TRIES)):
            cells = bounding_box(self._piece(look(window), window, prompt) | _marked(window, [prompt]))
            if not (left and cells):
                break
            low, high = window.voxels_of(cells)
            cut_low = (low <= window.start - 0.499) & (window.start > 0)
            cut_high = (high >= window.stop - 0.501) & (window.stop < shape)
            length = ((high - low) * stack.spacing)[shape > 1].max()
            if cut_low.any() or cut_high.any():
                more = window.side * (_WIDENING - 1) / 3 / stack.spacing
                low, high = low - more * cut_low, high + more * cut_high
                side = _SIDE_PER_LENGTH * ((high - low) * stack.spacing)[shape > 1].max()
            elif window.side > max(_MAX_SIDE_PER_LENGTH * length, MIN_PIXELS * stack.spacing[1:].min()):
                side = max(_SIDE_PER_LENGTH * length, window.side / _MAX_NARROWING)
            else:
                break
            window = Window.around((low + high) / 2, side, stack, self.grid)
        return window

    def _edit(self, labels: Array, value: int, prompt: Prompt, parts: list[_Part], *, overpaint: bool) -> Edit:
        """The change on the scan's own grid. What was clicked changes in any case."""
        if prompt.kind != "box":
            parts += [
                (prompt.kind, tuple(slice(at, at + 1) for at in point), np.array(True))
                for point in prompt.points.tolist()
            ]
        box = enclosing(own for _, own, _ in parts) or (slice(0, 0),) * 3
        before = labels[box]
        wanted = {kind: np.zeros(before.shape, bool) for kind in ("inside", "outside")}
        for kind, own, block in parts:
            wanted[kind][moved(own, box, -1)] |= block
        gained, lost = (
            wanted["inside"] & ((before != value) if overpaint else (before == 0)),
            wanted["outside"] & ~wanted["inside"] & (before == value),
        )
        back = np.argsort(self.stack.order)
        return Edit(value, tuple(box[axis] for axis in back), gained.transpose(back), lost.transpose(back))
