"""Forms made from the settings models, through magicgui."""

from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import create_widget
from qtpy.QtWidgets import QCheckBox, QFormLayout, QGridLayout, QLabel, QWidget

from napari_causaug.plan.catalog import STYLES
from napari_causaug.plan.settings import Settings


class Form(QWidget):
    """All but choices and switches is text, which the settings model checks; empty is its default."""

    def __init__(self, kind: type[Settings], labels: Mapping[str, str], **choices: Sequence[str]) -> None:
        super().__init__()
        self.kind, self.fields = kind, dict[str, Any]()
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, label in labels.items():
            field = kind.model_fields[name]
            listed = choices.get(name) or (
                get_args(field.annotation) if get_origin(field.annotation) is Literal else None
            )
            if listed:
                widget = create_widget(field.default, widget_type="ComboBox", options={"choices": list(listed)})
            elif field.annotation is bool:
                widget = create_widget(field.default, options={"text": ""})
            else:
                widget = create_widget("")
                widget.native.setPlaceholderText(
                    "automatic" if NoneType in get_args(field.annotation) else _as_text(field.default)
                )
            caption = QLabel(label)
            caption.setMinimumWidth(110)
            for part in (caption, widget.native):
                part.setToolTip(field.description or "")
            layout.addRow(caption, widget.native)
            self.fields[name] = widget

    def values(self) -> dict[str, Any]:
        found = {}
        for name, widget in self.fields.items():
            field, value = self.kind.model_fields[name], widget.value
            if isinstance(value, str) and get_origin(field.annotation) is tuple:
                value = tuple(filter(None, map(str.strip, value.split(";"))))
            value = value.strip() if isinstance(value, str) else value
            found[name] = field.default if value in ("", ()) else value
        return found

    def show_settings(self, settings: Settings) -> None:
        for name, widget in self.fields.items():
            value = getattr(settings, name)
            if widget.widget_type == "LineEdit":
                value = "" if value == self.kind.model_fields[name].default else _as_text(value)
            widget.value = value


def _as_text(value: object) -> str:
    return "; ".join(value) if isinstance(value, tuple) else f"{value:g}" if isinstance(value, float) else str(value)


class StyleChoice(QWidget):
    def __init__(self, names: Sequence[str], chosen: Sequence[str]) -> None:
        super().__init__()
        self.boxes = {name: QCheckBox(name) for name in names}
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for number, (name, box) in enumerate(self.boxes.items()):
            box.setToolTip(STYLES[name].summary)
            layout.addWidget(box, *divmod(number, 3))
        self.choose(chosen)

    def choose(self, names: Sequence[str]) -> None:
        for name, box in self.boxes.items():
            box.setChecked(name in names)

    @property
    def chosen(self) -> list[str]:
        return [name for name, box in self.boxes.items() if box.isChecked()]
