"""The part of the Styles panel that learns generators, and has them draw the style set."""

from qtpy.QtWidgets import QWidget

from napari_causaug.diffusion.budgets import Kind, describe, usual_base
from napari_causaug.diffusion.cards import base_folder
from napari_causaug.errors import CausaugError
from napari_causaug.jobs.hardware import probe
from napari_causaug.plan.settings import DEFAULT_MINUTES, AdaptSettings, ControlSettings
from napari_causaug.widgets import job_actions
from napari_causaug.widgets.activity import Activity
from napari_causaug.widgets.forms import Form
from napari_causaug.widgets.panel import NO_PROJECT
from napari_causaug.widgets.parts import button, column, fold, offer, text
from napari_causaug.widgets.state import ViewerState

_ADAPT = {"anatomy": "Anatomy", "base": "Base model", "lora": "Small GPU (LoRA)", "minutes": "DreamBooth, minutes"}
_CONTROL = {"minutes": "ControlNet, minutes", "condition": "Condition"}
_GENERATE = {"modality": "Modalities", "prompt": "Free prompts", "per_slice": "Images a slice", "minutes": "Minutes"}


class GeneratorTools(QWidget):
    """Each stage is a job."""

    def __init__(self, state: ViewerState, activity: Activity) -> None:
        super().__init__()
        self.state, self.activity, drafts = state, activity, state.drafts
        by_steps, start = {"start": DEFAULT_MINUTES, "automatic": "by steps"}, {"start": DEFAULT_MINUTES}
        usual = start | {"automatic": f"automatic ({DEFAULT_MINUTES:g})"}
        self.learning = Form(state.learning, {"minutes": "Minutes", "look": "Name of the look"}, minutes=usual)
        self.adapt, self.control = (
            Form(drafts["adapt"], _ADAPT, minutes=by_steps),
            Form(drafts["control"], _CONTROL, minutes=by_steps),
        )
        self.generate = Form(drafts["generate"], _GENERATE, minutes=start | {"automatic": "until done"})
        self.learn_button = button("Learn the look of my scans", self.learn_looks)
        self.draw_button = button("Draw it with the learned generator", self.draw_style_set)
        self.make_button = button("Make it with the paper's three stages", self.make_style_set)
        self.resolved, self._device = text(), ""
        self.stages_fold = fold(
            "Make a style set",
            text("Generated images for training. Tick diffusion above to use them."),
            self.generate,
            self.draw_button,
            self.adapt,
            self.control,
            self.resolved,
            self.make_button,
        )
        self.stages_fold.toggled.connect(self._find_device)
        column(fold("Learn a generator", self.learning, self.learn_button), self.stages_fold, on=self)
        for signal in (state.changed, drafts["adapt"].changed, drafts["control"].changed):
            signal.connect(self.refresh)
        self.refresh()

    def _find_device(self) -> None:
        def found(kind: str) -> None:
            self._device = kind
            self.refresh()

        if not self._device:
            wanted = self.state.drafts["adapt"].values["device"]
            self.activity.dispatcher.fetch(lambda: probe(wanted).kind, found, self.activity.report)

    def refresh(self) -> None:
        """Offer the stages that have something to learn from, and say what they will do."""
        state = self.state
        undrawn = "" if any(case.trains for case in state.cases) else "Draw or approve a mask first."
        obstacle = undrawn if state.project else NO_PROJECT
        offer(self.draw_button, obstacle, "By the project's own, or else the ready one. It needs no further training.")
        offer(self.make_button, obstacle, "DreamBooth, ControlNet and generation.")
        if not obstacle and all(case.is_ground_truth for case in state.cases):
            obstacle = "Add some scans of the other modality, without masks, first."
        offer(self.learn_button, obstacle, "Tunes the ready generator on the cases with and without masks.")
        self.resolved.setText(self._resolved() if self._device else "")

    def _resolved(self) -> str:
        drafts = self.state.drafts
        base = drafts["adapt"].values["base"] or usual_base(self._device)
        try:
            stages: dict[str, tuple[Kind, AdaptSettings | ControlSettings]] = {
                "DreamBooth": ("adapt", AdaptSettings.of(**drafts["adapt"].values)),
                "ControlNet": ("control", ControlSettings.of(**drafts["control"].values)),
            }
        except CausaugError as error:
            return str(error)
        lines = [f"{title}: {describe(kind, settings, base)}." for title, (kind, settings) in stages.items()]
        download = "" if base_folder(base) else ", which is downloaded first: some GB"
        return "\n".join([f"The base is {base}{download}.", *lines])

    def learn_looks(self) -> None:
        """Start the job that tunes the generator on the project's scans."""
        self.activity.run(job_actions.learn_looks(self.state, self.learning.values()))

    def draw_style_set(self) -> None:
        """Start the job in which the learned generator draws."""
        self.activity.run(job_actions.draw_style_set(self.state, self.generate.values()))

    def make_style_set(self) -> None:
        """Start the diffusion stages that are out of date, with the settings on show."""
        changes = {"adapt": self.adapt.values(), "control": self.control.values(), "generate": self.generate.values()}
        for stage in ("adapt", "control"):
            changes[stage]["steps"] = self.state.drafts[stage].values[
                "steps"
            ]  # The project's, unless minutes replace them.
        self.activity.run(job_actions.make_style_set(self.state, changes["adapt"].pop("anatomy"), changes))
