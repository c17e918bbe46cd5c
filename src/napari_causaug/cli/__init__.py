"""The `causaug` command. Each command's module loads only when it is called."""

import gc
import glob
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from napari_causaug.cli.console import note
from napari_causaug.errors import Cancelled, CausaugError
from napari_causaug.garbage import collect_seldom
from napari_causaug.notes import listening

_COMMANDS = {
    "demo": ("viewing:demo", "Segment a real CT, and show it."),
    "view": ("viewing:view", "Open napari with the panels."),
    "segment": ("segmenting:segment", "Write a mask for each scan."),
    "score": ("segmenting:score", "Dice, HD95 and surface Dice of masks against true ones."),
    "measure": ("studies:measure", "Write a table of each case's volumes and intensities."),
    "report": ("studies:report", "Write an HTML report on a cohort."),
    "export": ("studies:export", "Write all of a project's corrected masks."),
    "convert": ("segmenting:convert", "Write a scan or a mask in another format."),
    "new": ("training:new", "Make a project."),
    "plan": ("training:plan", "Show what training would choose for these masks."),
    "train": ("training:train", "Train a segmenter. The same command again resumes."),
    "run": ("training:run", "Run every stage of a project that is out of date."),
    "tune-clicks": ("training:tune_clicks", "Tune the click model on approved masks."),
    "diffusion": ("diffusion:app", "Generators: learn one from your scans, or run the paper's stages."),
    "restyle": ("diffusion:restyle", "Give a scan another look, with a style or a prompt."),
    "compare": ("comparing:compare", "Train several methods on equal terms, and report on them."),
    "models": ("comparing:models", "Score a project's models on the same held-out cases."),
    "cross-validate": ("comparing:cross_validate", "Train and score on folds of the labelled subjects."),
    "search": ("comparing:search", "Try the paper's grid of loss weights, and keep the best model."),
    "jobs": ("jobs:app", "List, follow, stop and resume jobs."),
    "doctor": ("jobs:doctor", "Check this computer's devices."),
}


def build_app() -> App:
    """The parser, with every command registered by name and none of them imported."""
    app = App(
        name="causaug",
        help="Train a segmenter on one imaging modality and use it on another. For research, not for diagnosis.",
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for place, (name, (target, summary)) in enumerate(_COMMANDS.items()):
        app.command(f"{__name__}.{target}", name=name, help=summary, sort_key=place)
    return app


def _expanded(words: Sequence[str]) -> list[str]:
    """Windows' shells leave a pattern such as *.nii.gz to the program. Brackets are part of many a folder's name."""
    patterns = (glob.glob(word.replace("[", "[[]")) if {"*", "?"} & {*word} else () for word in words)  # noqa: PTH207
    return [each for word, found in zip(words, patterns, strict=True) for each in sorted(found) or [word]]


def run() -> int:
    """As a process of its own."""
    collect_seldom()
    if sys.argv[1:2] in (["segment"], ["score"], ["convert"]):
        gc.set_threshold(200_000)  # Collecting garbage at the start and the exit takes a tenth of a short command.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # Or its idle threads spin, and slow the network's.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    code = main(_expanded(sys.argv[1:]) if sys.platform == "win32" else None)
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. A user's mistake is printed as one sentence."""
    try:
        with listening(note):
            build_app()(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        from pydantic import ValidationError

        from napari_causaug.plan.settings import explain

        cause, sentence = error.__cause__, " ".join(str(error).split())
        note(f"Wrong setting, {explain(cause)}." if isinstance(cause, ValidationError) else sentence)
        return 2
    except CausaugError as error:
        note(str(error))
        return 1
    except OSError as error:
        note(f"{error.filename or 'A file'} cannot be used: {(error.strerror or str(error)).lower()}.")
        return 1
    except (Cancelled, KeyboardInterrupt):
        note("Stopped.")
        return 130
    return 0
