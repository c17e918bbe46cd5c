"""Typed magicgui forms, made from the settings models."""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from magicgui import widgets
from magicgui.backends._qtpy.widgets import QBaseRangedWidget
from magicgui.widgets.bases import RangedWidget, ValuedContainerWidget
from psygnal import Signal
from qtpy.QtGui import QValidator
from qtpy.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QLabel, QSizePolicy, QWidget
from superqt import QFlowLayout
from typing_extensions import override

from napari_causaug.plan.catalog import STYLES
from napari_causaug.plan.settings import Settings
from napari_causaug.widgets.draft import Draft

_LABEL_WIDTH = 138


class _ScientificBox(QDoubleSpinBox):
    """Qt's own box rounds to fixed decimals and takes no exponent. pyqtgraph's would add 0.1 s to opening a panel."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setDecimals(sys.float_info.max_10_exp)

    @override
    def textFromValue(self, value: float) -> str:
        return repr(value).removesuffix(".0")

    @override
    def valueFromText(self, text: str | None) -> float:
        try:
            return float((text or "").replace(",", "."))
        except ValueError:
            return math.nan

    @override
    def validate(self, text: str | None, position: int) -> Any:
        fits = self.minimum() <= self.valueFromText(text) <= self.maximum()
        return QValidator.State.Acceptable if fits else QValidator.State.Intermediate, text, position

    @override
    def fixup(self, text: str | None) -> Any:
        return text  # Qt's drops commas, which would make 0,5 five.

    @override
    def stepBy(self, steps: int) -> None:
        second_digit = 10 ** (math.floor(math.log10(abs(self.value()) or 1)) - 1)
        self.setValue(float(f"{self.value() + steps * second_digit:.6g}"))


class _ScientificBackend(QBaseRangedWidget):
    def __init__(self, **options: Any) -> None:
        super().__init__(_ScientificBox, **options)


class _Optional(ValuedContainerWidget[Any]):
    """A switch for None, and the number's box while that is off."""

    def __init__(self, number: Any, automatic: str) -> None:
        self.number, self.automatic = number, widgets.CheckBox(text=automatic)
        super().__init__(widgets=[self.automatic, number], layout="horizontal", labels=False)
        self.margins = (0, 0, 0, 0)
        self.automatic.native.setMinimumHeight(22)
        for part in (self.automatic, number):
            part.changed.disconnect()
            part.changed.connect(self._edited)

    def _edited(self) -> None:
        self.number.native.setHidden(self.automatic.value)
        self.changed.emit(self.value)

    @override
    def get_value(self) -> Any:
        return None if self.automatic.value else self.number.value

    @override
    def set_value(self, value: Any) -> None:
        if value is not None:
            self.number.value = value
        self.automatic.value = value is None


@cache
def _schemas(kind: type[Settings]) -> Any:
    return kind.model_json_schema(by_alias=False)["properties"]


def _control(schema: Mapping[str, Any]) -> Any:
    """The widget for a setting with this JSON schema."""
    if "enum" in schema:
        return widgets.ComboBox(choices=lambda _: schema["enum"])
    if schema["type"] == "boolean":
        return widgets.CheckBox(text="")
    if schema["type"] not in ("integer", "number"):
        line = widgets.LineEdit()
        line.native.setPlaceholderText("automatic" if "anyOf" in schema else "")
        return line
    # An open end, as in "over 0", is left to the settings model, which says so in a sentence.
    limits = {"min": schema.get("minimum", schema.get("exclusiveMinimum", 0)), "max": schema.get("maximum", 2**63)}
    start = schema.get("start", max(1, limits["min"]))
    if schema["type"] == "integer":
        number: Any = widgets.SpinBox(value=start, step=schema.get("multipleOf", 1), **limits)
        # Else superqt's box takes the focus whenever it is given a value, also from a reloaded project.
        number.native.lineEdit().setFocus = lambda: None
    else:
        number = RangedWidget(start, widget_type=_ScientificBackend, step=1, **limits)
    number.native.wheelEvent = lambda event: event.ignore()  # Scrolling the panel must change no setting.
    return _Optional(number, schema.get("automatic", "automatic")) if "anyOf" in schema else number


def split_list(text: str) -> tuple[str, ...]:
    """The parts between semicolons. A prompt may hold commas."""
    return tuple(filter(None, map(str.strip, text.split(";"))))


class Form(QWidget):
    """A view of the settings of a draft that `labels` names.

    A keyword adds to the JSON schema of that setting: `enum` for choices, and for an optional number `automatic`,
    what None is called, and `start`, the number that is offered in its place.
    """

    def __init__(self, draft: Draft, labels: Mapping[str, str], **additions: Mapping[str, Any]) -> None:
        super().__init__()
        self.draft, self.fields, self._schemas = draft, dict[str, Any](), dict[str, Any]()
        self._layout = QFormLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        self._layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, label in labels.items():
            schema = _schemas(draft.kind)[name]
            self._schemas[name] = schema = {**schema.get("anyOf", [{}])[0], **schema, **additions.get(name, {})}
            self.fields[name] = widget = _control(schema)
            self.add_row(label, widget.native, schema.get("description", ""))
            widget.changed.connect(partial(self._edit, name))
        draft.changed.connect(self.refresh)
        self.refresh()

    def add_row(self, label: str, control: QWidget, tip: str, row: int = -1) -> None:
        """Put any control in line with the settings; at the end, unless `row` says where."""
        if isinstance(control, QCheckBox):  # As a caption, its sentence would narrow every other control.
            control.setText(label)
            control.setToolTip(tip)
            self._layout.insertRow(row, control)
            return
        caption = QLabel(label)
        caption.setMinimumWidth(_LABEL_WIDTH)
        control.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        for part in (caption, control):
            part.setToolTip(tip)
        self._layout.insertRow(row, caption, control)

    def _value(self, name: str) -> Any:
        value, schema = self.fields[name].value, self._schemas[name]
        if schema["type"] == "array":
            return split_list(value)
        return (value.strip() or schema["default"]) if isinstance(value, str) else value

    def _edit(self, name: str, _: object) -> None:
        self.draft.edit(name, self._value(name))

    def refresh(self) -> None:
        """Show the draft. A control that agrees with it is left alone, as the user may be typing there."""
        for name, value in self.values().items():
            if value != self._value(name):
                with (widget := self.fields[name]).changed.blocked():
                    if isinstance(widget, widgets.ComboBox) and value not in widget.choices:
                        self._schemas[name]["enum"] = [*widget.choices, value]  # Its package is not installed.
                        widget.reset_choices()
                    is_text = isinstance(widget, widgets.LineEdit)
                    widget.value = ("; ".join(value) if isinstance(value, tuple) else value or "") if is_text else value

    def values(self) -> dict[str, Any]:
        """The draft's, for the settings that this form shows."""
        return {name: self.draft.values[name] for name in self.fields}


class StyleChoice(QWidget):
    """A switch for each style, in as many rows as their names need."""

    edited = Signal(tuple)
    """With the styles that are now chosen."""

    def __init__(self, names: Sequence[str], chosen: Sequence[str]) -> None:
        super().__init__()
        self.boxes = {name: QCheckBox(name) for name in names}
        layout = QFlowLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for name, box in self.boxes.items():
            box.setToolTip(STYLES[name].summary)
            box.setMinimumWidth(116)
            box.setChecked(name in chosen)
            box.toggled.connect(self._toggled)
            layout.addWidget(box)

    def _toggled(self) -> None:
        self.edited.emit(self.chosen)

    def choose(self, names: Sequence[str]) -> None:
        """Tick these, and no others."""
        for name, box in self.boxes.items():
            box.setChecked(name in names)

    @property
    def chosen(self) -> tuple[str, ...]:
        """In the order of the list."""
        return tuple(name for name, box in self.boxes.items() if box.isChecked())
