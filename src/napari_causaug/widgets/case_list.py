"""The project's cases as the table and the contact sheet list them, and which are selected. It needs no Qt."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from psygnal import Signal

from napari_causaug.errors import Progress
from napari_causaug.imaging.case_names import natural_order
from napari_causaug.project.case import ProjectCase
from napari_causaug.study.glances import Glance, key_of, stored_glance, take_glance, urgency
from napari_causaug.widgets.task import Task

if TYPE_CHECKING:
    from napari_causaug.widgets.state import ViewerState

COLUMNS = ("Case", "State", "Quality", "Flags", "Model", "Modality", "Split")
"""A column of sizes for each structure follows."""
_READING_SECONDS = 0.7
"""Then what has been read so far is shown."""
_PAUSE_SECONDS = 3
"""The case on screen is not read again until its editing pauses, since that would slow the next click."""


@dataclass(frozen=True)
class Row:
    """One case, with its glance once that has been read."""

    case: ProjectCase
    glance: Glance | None

    @property
    def flags(self) -> list[str]:
        """What a reviewer should know, in a few words each."""
        case, glance = self.case, self.glance
        found = [f"rejected: {case.rejected}"] * bool(case.rejected) + [case.problem, glance.problem if glance else ""]
        if glance:
            found += [f"low: {name}" for name in glance.summary.low_quality]
            found += [f"no {name}" for name in glance.not_found]
            found += ["cut off"] * any(glance.summary.cut_off.values())
        return list(filter(None, dict.fromkeys([*found, *(case.notes if case.state == "predicted" else ())])))

    def value(self, column: int) -> str | float | None:
        """What a cell holds."""
        case, glance = self.case, self.glance
        if column >= len(COLUMNS):
            return glance.summary.sizes.get(case.listed[column - len(COLUMNS)].name) if glance else None
        if COLUMNS[column] == "Flags":
            return "; ".join(self.flags)
        state, model = "rejected" if case.rejected else case.state, glance.summary.model if glance else ""
        return (case.name, state, glance.quality if glance else None, "", model, case.modality or "", case.split)[
            column
        ]

    def text(self, column: int) -> str:
        """What a cell shows."""
        value = self.value(column)
        if column >= len(COLUMNS) and self.glance and value is not None:
            return f"{value:,.0f} {self.glance.summary.unit}"
        return "" if value is None else str(value)


class CaseList:
    """Sorted by a column, or else with the worst first."""

    changed = Signal()

    def __init__(self, state: "ViewerState") -> None:
        self._state, self._listed = state, state.cases
        self._glances: dict[str, Glance] = {}
        self._checked: object = None
        self.rows: list[Row] = []
        self.selected: tuple[str, ...] = ()
        self.words, self.column, self.descending = "", -1, False
        self._shown_id: str | None = None
        state.changed.connect(self._follow)

    @property
    def titles(self) -> list[str]:
        """Of the columns."""
        return [*COLUMNS, *(each.name for each in (self._listed[0].listed if self._listed else ()))]

    @property
    def targets(self) -> list[ProjectCase]:
        """The selected cases that are listed, or else the one on screen."""
        wanted, shown = set(self.selected), self._state.case
        return [row.case for row in self.rows if row.case.id in wanted] or ([shown] if shown else [])

    def arrange(self, **fields: Any) -> None:
        """Filter by other `words`, or sort by another `column` or way."""
        vars(self).update(fields)
        self._list()

    def select(self, ids: Sequence[str]) -> None:
        """Make these the cases that actions apply to."""
        if set(ids) != set(self.selected):
            self.selected = tuple(ids)
            self.changed.emit()

    def beside(self, way: int) -> ProjectCase | None:
        """The case after the one on screen, or with -1 before it."""
        ids = [row.case.id for row in self.rows]
        place = ids.index(self._shown_id) + way if self._shown_id in ids else 0
        return self.rows[place % len(ids)].case if ids else None

    def _follow(self) -> None:
        document = self._state.document
        if self._shown_id != (shown := document.case_id if document else None):
            self._shown_id = shown
            self.select([shown] if shown else [])
        if self._state.cases is not self._listed:
            self._listed = self._state.cases
            self._list()

    def _list(self) -> None:
        rows = [Row(case, self._glances.get(case.id)) for case in self._listed]
        for word in self.words.casefold().split():
            rows = [row for row in rows if any(word in row.text(n).casefold() for n in range(len(COLUMNS)))]
        if 0 <= self.column < len(self.titles):
            valued, empty = list[Row](), list[Row]()
            for row in rows:
                (empty if row.value(self.column) in (None, "") else valued).append(row)
            rows = sorted(valued, key=self._order, reverse=self.descending) + empty
        else:
            rows.sort(key=lambda row: urgency(row.case, row.glance))
        self.rows = rows
        self.changed.emit()

    def _order(self, row: Row) -> Any:
        return natural_order(value) if isinstance(value := row.value(self.column), str) else value

    def read(self) -> Task:
        """Bring the glances up to date, a few at a time."""
        project, cases, known, checked = self._state.project, self._state.cases, self._glances, self._checked
        shown = self._state.document

        def work(progress: Progress) -> tuple[dict[str, Glance], bool] | None:
            if project is None or cases is checked:
                return None
            stale = [case for case in cases if case.id not in known or known[case.id].key != key_of(case)]
            found = {case.id: glance for case in stale if (glance := stored_glance(case, project.cache))}
            end = time.monotonic() + _READING_SECONDS
            in_hand = shown.case_id if shown and time.monotonic() < shown.edited_at + _PAUSE_SECONDS else None
            # Those that need no reading are shown first.
            for case in () if found else (each for each in stale if each.id != in_hand):
                found[case.id] = take_glance(
                    case, project.cache, shown.scan if shown and shown.case_id == case.id else None
                )
                if time.monotonic() > end:
                    break
            return found, len(found) == len(stale)

        def then(result: tuple[dict[str, Glance], bool] | None) -> Task | None:
            if result is None or self._state.project is not project:
                return None
            found, is_all = result
            self._checked = cases if is_all else None
            if found:
                self._glances = self._glances | found
                self._list()
            return self.read() if found and not is_all else None

        return Task(work, then)
