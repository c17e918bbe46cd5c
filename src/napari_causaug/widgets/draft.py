"""Settings as the user is editing them. It needs no Qt."""

from typing import Any

from psygnal import Signal

from napari_causaug.plan.settings import Settings

_OTHER_BUDGET = {"minutes": "steps", "steps": "minutes"}


class Draft:
    """What a form shows. A value that the user leaves alone never passes through a control, so none can round it."""

    changed = Signal()

    def __init__(self, kind: type[Settings], **defaults: Any) -> None:
        self.kind = kind
        self.values: dict[str, Any] = {name: field.default for name, field in kind.model_fields.items()} | defaults
        """Unchecked: the settings model judges them when a job starts."""
        self._stored = dict(self.values)

    def edit(self, name: str, value: Any) -> None:
        """Take the user's value. A budget in one unit replaces that in the other."""
        self.values[name] = value
        if value and name in _OTHER_BUDGET:
            self.values[_OTHER_BUDGET[name]] = None
        self.changed.emit()

    def load(self, stored: Settings, *, keep_edits: bool) -> None:
        """Take the project's values; with `keep_edits`, only those that have changed there since the last time."""
        self.values |= {name: value for name, value in stored if not keep_edits or value != self._stored[name]}
        self._stored = dict(stored)
        self.changed.emit()
