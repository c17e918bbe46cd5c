"""The one loop that every stage learns on: budget, schedule, checkpoints, stop and failure."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from napari_causaug.errors import Cancelled, CausaugError, Progress, silent
from napari_causaug.files import atomic
from napari_causaug.gate import WouldReplace
from napari_causaug.plan.settings import LoopSettings
from napari_causaug.training.devices import precision
from napari_causaug.training.randomness import StepRandom
from napari_causaug.training.ranks import total
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)

_CHECKPOINT_VERSION = 1
_RECORD_SECONDS = 2.0
_CHECKPOINT_SECONDS = 30.0
_REVIEW_SECONDS = 20.0
_PREFETCHES = ("cuda",)
"""Here the next batch is read during a step. A CPU has no core to spare for that."""
_PERIODIC_SHARE = 0.015
"""Checkpoints and reviews each get this share of the time at most, however large the model."""


class Companion(Protocol):
    """What changes between steps, beside the weights. It goes into checkpoints too."""

    def advance(self, step: int, share: float) -> None:
        """Change its state after a step, on every rank. `share` is that of the budget that is spent."""

    def catch_up(self, share: float, progress: Progress) -> None:
        """Do the work that follows from its state, if it is not done."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""


@dataclass(frozen=True)
class Objective:
    """What a stage wants learned."""

    name: str
    key: str
    """Names data and settings. A checkpoint with another key is of another run, and is not resumed."""
    learner: nn.Module
    """Called with a batch; returns the loss. All but its frozen weights go into checkpoints."""
    optimizer: torch.optim.Optimizer
    batch_size: int
    batch: Callable[[StepRandom], Any]
    rate: Callable[[float], float]
    """The share of the peak learning rate, by the share of the budget that is spent."""
    review: Callable[[], dict[str, float]] = dict
    """Validates, and draws a preview. It only reports: no checkpoint is picked by it."""
    closing_seconds: float = 5.0
    """Kept back from a budget in minutes, for the work after the last step."""
    max_gradient_norm: float | None = None
    choices: dict[str, bool] = field(default_factory=dict)
    """What was decided by this computer, and must hold on another that resumes: see `stored_choices`."""
    companion: Companion | None = None


@dataclass(frozen=True)
class Spent:
    """What a finished run took, earlier starts included."""

    steps: int
    seconds: float
    precision: str


def stored_choices(run: Run) -> dict[str, bool] | None:
    """Those of the checkpoint that `run` will resume, if there is one."""
    if not (run.resumes and run.checkpoint.is_file()):
        return None
    return dict(torch.load(run.checkpoint, "cpu", weights_only=True).get("choices", {}))


def check_batch(size: int | None, accelerator: Accelerator) -> None:
    """Refuse one that the ranks cannot share evenly."""
    if size and size % (ranks := accelerator.num_processes):
        raise CausaugError(f"A batch of {size} cannot be shared by {ranks} processes; change the batch.")


def warm_then_decay(share: float) -> float:
    """A short rise, a plateau, and a straight fall to nearly 0.

    torch's and MONAI's schedules count steps, whose number a budget in minutes does not tell beforehand.
    """
    return min(0.05 + share / 0.04, 1.0, (1.005 - share) / 0.7)


class _Periodic:
    """Work that is due every so often, but the less often the longer it takes."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = time.monotonic() + seconds

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def do(self, work: Callable[[], None]) -> None:
        began = time.monotonic()
        work()
        self._next = time.monotonic() + max(self._seconds, (time.monotonic() - began) / _PERIODIC_SHARE)


class Loop:
    """Trains an `Objective` on every rank. Only the main process records, validates and saves."""

    def __init__(self, objective: Objective, settings: LoopSettings, accelerator: Accelerator, run: Run) -> None:
        check_batch(objective.batch_size, accelerator)
        self.objective, self.settings, self.accelerator, self.run = objective, settings, accelerator, run
        self.peak_rates = [group["lr"] for group in objective.optimizer.param_groups]
        self.learner, self.optimizer = accelerator.prepare(objective.learner, objective.optimizer)
        self.step, self.share, self.earlier_seconds = 0, 0.0, 0.0
        self.losses: list[Tensor] = []
        self._reader = ThreadPoolExecutor(1) if accelerator.device.type in _PREFETCHES else None
        self._coming: Future[tuple[int, Any]] | None = None

    @property
    def seconds(self) -> float:
        """The time spent so far, earlier starts included."""
        return self.earlier_seconds + time.monotonic() - self.run.started

    def learn(self) -> Spent:
        """Resume if there is a checkpoint, and spend the budget. On `Cancelled`, a checkpoint is saved first."""
        self._resume(self.run.checkpoint)
        settings, is_main = self.settings, self.accelerator.is_main_process
        recording, saving, reviewing = map(_Periodic, (_RECORD_SECONDS, _CHECKPOINT_SECONDS, _REVIEW_SECONDS))
        if self.objective.companion:
            self.objective.companion.catch_up(self.share, self.run.progress)
        first_share, first_second = self.share, self.seconds
        while self.share < 1:
            self._take_step()
            if settings.steps:
                self.share = self.step / settings.steps
            else:
                assert settings.seconds
                left = settings.seconds - self.objective.closing_seconds - first_second
                left = max(left, settings.seconds / 4 * (1 - first_share))  # Even if preparing took the whole budget.
                self.share = first_share + (1 - first_share) * (self.seconds - first_second) / left
            self.share = self._agreed(self.share)
            stop = bool(self._agreed(self._asked_to_stop()))
            if not is_main:
                self.losses.clear()
            elif stop or (self.step % settings.checkpoint_every == 0 if settings.checkpoint_every else saving.due):
                saving.do(self._save)
            elif reviewing.due and self.share < 0.97 and self.step > 1:
                reviewing.do(self._review)
            elif recording.due or self.step == 1:
                recording.do(self._record)
            if stop:
                raise Cancelled
        if is_main:
            self._record()
        return Spent(self.step, self.seconds, precision(self.accelerator.device.type, settings.precision))

    @contextmanager
    def writing(self, output: Path) -> Iterator[Path]:
        """Yield the draft of the result. If that cannot be put in place, a last checkpoint keeps what was learned."""
        state = self._state()
        if not all(weights.isfinite().all() for weights in state["learner"].values()):
            raise CausaugError("The weights stopped being numbers; lower the learning rate and start again.")
        try:
            with self.run.writing(output) as draft:
                yield draft
        except WouldReplace as error:
            self._store(state)
            raise CausaugError(
                f"{error.cause}; the training is kept, so move that away and resume, or resume with --overwrite."
            ) from error
        except CausaugError:
            with suppress(CausaugError):
                self._store(state)
            raise

    @torch.no_grad()
    def _draw(self, step: int) -> tuple[int, Any]:
        """A seed for torch's own generator, and this rank's part of the step's batch."""
        place = (self.accelerator.device, self.accelerator.process_index, self.accelerator.num_processes)
        rng = StepRandom(self.settings.seed, step, self.objective.batch_size, *place)
        rng.spent = step / self.settings.steps if self.settings.steps else self.share
        return int(rng.shared.integers(2**62)), self.objective.batch(rng)

    def _take_step(self) -> None:
        objective, accelerator = self.objective, self.accelerator
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * objective.rate(self.share)
        seed, batch = self._coming.result() if self._coming else self._draw(self.step)
        if self._reader:
            self._coming = self._reader.submit(self._draw, self.step + 1)
        torch.manual_seed(seed)  # For layers that draw by themselves.
        loss = self.learner(batch)
        accelerator.backward(loss)
        if objective.max_gradient_norm:
            accelerator.clip_grad_norm_(self.learner.parameters(), objective.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.detach())  # Read later: reading now would make a GPU wait.
        self.step += 1

    def _agreed(self, value: float) -> float:
        """The main process's clock and stop button hold for all."""
        if self.accelerator.num_processes == 1:
            return value
        own = torch.tensor(value * self.accelerator.is_main_process, dtype=torch.float64)
        return float(total(own.to(self.accelerator.device)))

    def _asked_to_stop(self) -> bool:
        """Between two steps. The companion's work is done here, since it may be long, and can be stopped."""
        progress = self.run.progress if self.accelerator.is_main_process else silent
        try:
            if (companion := self.objective.companion) and self.share < 1:
                companion.advance(self.step, self.share)
                companion.catch_up(self.share, progress)
            progress(min(self.share, 1), self.objective.name)
        except Cancelled:
            return True
        return False

    def _record(self) -> None:
        if not self.losses:
            return
        loss = float(torch.stack(self.losses).mean())
        self.losses.clear()
        if not math.isfinite(loss):
            raise CausaugError(
                f"The loss stopped being a number by step {self.step}; lower the learning rate and start again."
            )
        self.run.record({"step": self.step, "seconds": self.seconds, "loss": loss})

    def _review(self) -> None:
        self.objective.learner.eval()
        with torch.no_grad():
            metrics = self.objective.review()
        self.objective.learner.train()
        if metrics:
            self.run.record({"step": self.step, "seconds": self.seconds, **metrics})

    def _save(self) -> None:
        self._record()  # A run that has diverged must not replace its last good checkpoint.
        self._store(self._state())

    def _state(self) -> dict[str, Any]:
        scaler = self.accelerator.scaler
        learner = self.objective.learner
        frozen = {name for name, weights in learner.named_parameters() if not weights.requires_grad}
        return {
            "version": _CHECKPOINT_VERSION,
            "key": self.objective.key,
            "choices": self.objective.choices,
            "place": (self.step, self.share, self.seconds),
            "learner": {name: values for name, values in learner.state_dict().items() if name not in frozen},
            "optimizer": self.objective.optimizer.state_dict(),
            "scaler": scaler.state_dict() if scaler else None,
            "companion": self.objective.companion and self.objective.companion.state_dict(),
        }

    def _store(self, state: dict[str, Any]) -> None:
        with atomic(self.run.checkpoint) as draft, draft.open("wb") as stream:
            try:
                torch.save(state, stream)
            except RuntimeError as error:
                raise error.__context__ or error from None  # torch hides the disk's own error.
        self.run.saved()

    def _resume(self, checkpoint: Path) -> None:
        if not (self.run.resumes and checkpoint.is_file()):
            return
        state = torch.load(checkpoint, "cpu", weights_only=True)
        if state.get("key") != self.objective.key:
            if self.accelerator.is_main_process:
                _log.info("This starts again from step 0, since the checkpoint is of other data or settings.")
            return
        self.step, self.share, self.earlier_seconds = state["place"]
        self.objective.learner.load_state_dict(state["learner"], strict=False)
        self.objective.optimizer.load_state_dict(state["optimizer"])
        if self.objective.companion:
            self.objective.companion.load_state_dict(state["companion"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
