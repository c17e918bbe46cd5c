"""Write docs/reference.md and docs/python.md from the code's own help: `python tools/make_reference.py`."""

import inspect
import io
import textwrap
from pathlib import Path

from rich.console import Console

import napari_causaug
from napari_causaug.cli import build_app
from napari_causaug.errors import silent
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.plan.settings import (
    AdaptSettings,
    ClickSettings,
    ControlSettings,
    GenerateSettings,
    LearnSettings,
    Placement,
    PretrainSettings,
    TrainSettings,
)

DOCS = Path(__file__).parent.parent / "docs"
STAGES = {
    "train": TrainSettings,
    "adapt": AdaptSettings,
    "control": ControlSettings,
    "generate": GenerateSettings,
    "pretrain": PretrainSettings,
    "learn": LearnSettings,
    "tune-clicks": ClickSettings,
}
_RETURNED = {"Scan": Scan, "Mask": Mask}
_MEMBERS = {
    "Mask": ("model", "quality", "cut_off", "absent", "region", "counts", "sizes"),
    "Model": ("load",),
    "Project": (
        "create",
        "cases",
        "structures",
        "case",
        "add_scan",
        "save_mask",
        "approve",
        "set_absent",
        "earlier_masks",
        "restore_mask",
    ),
}
_SHOWN = {silent: None}
INTRODUCTION = """# Commands and settings

A command exits with 0 on success, and otherwise with one sentence on standard error.

"""
SETTINGS = """
## Settings
Each is an option (`--learning-rate`), a key in its stage's table of `project.toml` (`learning_rate`), and for training
a keyword of `train()`. `run`, `compare` and `search` take those of `train`, and `restyle` those of the sampler in
`generate`. `start_from` is `--from`. Only options and the Train panel say where to run.

| Setting | Of | Default | Meaning |
|---|---|---|---|
"""


def usage(*words: str) -> str:
    """A command's help, up to the settings that it shares with others."""
    text = io.StringIO()
    build_app().help_print(list(words), console=Console(file=text, width=116, color_system=None, legacy_windows=False))
    own = text.getvalue().split("╭─ Settings")[0].split("╭─ Where")[0]
    lines = [line.replace("│", " ").rstrip() for line in own.splitlines() if not line.startswith(("╭", "╰"))]
    return f"## causaug {' '.join(words)}\n```text\n" + "\n".join(filter(None, lines)) + "\n```\n"


def page() -> str:
    """The whole page: every command's help, and then one table of the settings."""
    names = [(name,) for name in build_app() if not name.startswith("-") and name != "diffusion"]
    rows: dict[tuple[str, str, str], list[str]] = {}
    for stage, kind in (STAGES | {"where to run": Placement}).items():
        for name, field in kind.model_fields.items():
            default = (
                " ".join(field.default)
                if isinstance(field.default, tuple)
                else ""
                if field.default is None
                else str(field.default)
            )
            rows.setdefault((name, default, field.description), []).append(stage)
    table = "".join(
        f"| `{name}` | {', '.join(stages)} | {default} | {meaning} |\n"
        for (name, default, meaning), stages in rows.items()
    )
    commands = [
        usage(*words)
        for words in (
            *names,
            *(("diffusion", stage) for stage in ("learn", "pretrain", "adapt", "control", "generate")),
        )
    ]
    return INTRODUCTION + "\n".join(commands) + SETTINGS + table


def _entry(name: str, thing: object) -> str:
    """Its signature without the types, and its docstring."""
    call = ""
    if inspect.isroutine(thing):
        parameters = [
            each.replace(annotation=each.empty, default=_SHOWN.get(each.default, each.default))
            for each in inspect.signature(thing).parameters.values()
            if each.name != "self"
        ]
        call = str(inspect.Signature(parameters))
    return f"{name}{call}\n{textwrap.indent(inspect.getdoc(thing), '    ')}\n"


def python_page() -> str:
    """All that the package's top exports, and the two types that those return."""
    sections = []
    for name, thing in ({name: getattr(napari_causaug, name) for name in napari_causaug.__all__} | _RETURNED).items():
        members = [each for each in vars(thing) if not each.startswith("_")] if inspect.isclass(thing) else []
        shown = [each for each in members if each in _MEMBERS.get(name, ())]
        assert len(shown) == len(_MEMBERS.get(name, ())), name
        entries = [_entry(name, thing), *(_entry(f"{name}.{each}", getattr(thing, each)) for each in shown)]
        sections.append(f"## {name}\n```text\n" + "\n".join(entries) + "```\n")
    return (
        "# Python\n\nImport these from `napari_causaug`. [An example](how-to.md#from-python) uses most.\n\n"
        + "\n".join(sections)
    )


PAGES = {DOCS / "reference.md": page, DOCS / "python.md": python_page}

if __name__ == "__main__":
    for path, make in PAGES.items():
        path.write_text(make(), encoding="utf-8")
