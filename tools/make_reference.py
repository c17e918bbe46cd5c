"""Write docs/reference.md from the commands' own help: `python tools/make_reference.py`."""

import io
from pathlib import Path

from rich.console import Console

from napari_causaug.cli import build_app
from napari_causaug.plan.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    Placement,
    PretrainSettings,
    TrainSettings,
)

PAGE = Path(__file__).parent.parent / "docs/reference.md"
STAGES = {
    "train": TrainSettings,
    "adapt": AdaptSettings,
    "control": ControlSettings,
    "generate": GenerateSettings,
    "pretrain": PretrainSettings,
}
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
        for words in (*names, *(("diffusion", stage) for stage in ("pretrain", "adapt", "control", "generate")))
    ]
    return INTRODUCTION + "\n".join(commands) + SETTINGS + table


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
