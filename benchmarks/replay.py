"""Many small trainings at once on one GPU.

A step of the compact network is 1,500 kernels of microseconds each, so one run keeps a GPU nearly idle, and several
processes only take turns. Here each run has a thread and a CUDA stream, and replays its step as a CUDA graph. The
arithmetic is the product's own. But what a step draws on the host for the whole batch, such as GIN's kernel sizes, is
frozen into its graph, so it comes from `VARIANTS` draws and not from a new one each time.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from napari_causaug.segmenter import train
from napari_causaug.segmenter.sampler import SliceSampler
from napari_causaug.training.loop import Loop
from napari_causaug.training.randomness import StepRandom

VARIANTS = 24
_WARM_STEPS = 4
_own = threading.local()


def _watch(reader: type) -> None:
    """Make `reader.read` give the graph's own input while that is captured."""
    read = reader.read

    def watched(self: object, rng: StepRandom) -> dict[str, torch.Tensor]:
        _own.read = lambda rng: read(self, rng)
        return _own.inputs or read(self, rng)

    reader.read = watched


class ReplayedLoop(Loop):
    """Takes a few steps as usual, and replays the rest."""

    def __init__(self, objective, *rest) -> None:
        for group in objective.optimizer.param_groups:
            group["capturable"] = True
        super().__init__(replace(objective, review=dict), *rest)
        self._reader, self.graphs = None, []
        self.weights = [each.detach() for each in objective.learner.parameters()]
        self.before = [each.clone() for each in self.weights]
        self.spent = torch.zeros((), device="cuda")  # A number would be frozen into the graphs.
        self.generator, self.done = torch.Generator("cuda"), torch.cuda.Event(blocking=True)

    def _random(self, step: int, device: str) -> StepRandom:
        return StepRandom(self.settings.seed, step, self.objective.batch_size, torch.device(device))

    def _capture(self) -> None:
        _own.inputs, pool = _own.read(self._random(0, "cuda")), torch.cuda.graph_pool_handle()
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak
        torch.cuda.synchronize()
        for variant in range(_own.variants):
            graph, rng = torch.cuda.CUDAGraph(), self._random(variant, "cuda")
            rng._generator, rng.spent = self.generator, self.spent
            graph.register_generator_state(self.generator)
            graph.capture_begin(pool, "relaxed")
            torch._foreach_copy_(self.before, self.weights)
            with torch.no_grad():
                batch = self.objective.batch(rng)
            loss = self.learner(batch)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            graph.capture_end()
            self.graphs.append((graph, loss.detach()))
        _own.turn.release()
        _own.all_captured.wait()
        torch.backends.cudnn.benchmark = False  # Or a teacher would tune it for every scan's shape.

    def _take_step(self) -> None:
        if self.step < _WARM_STEPS:
            return super()._take_step()
        if not self.graphs:
            self._capture()
        rng = self._random(self.step, "cpu")
        read = _own.read(rng)
        self.done.synchronize()
        for name, each in read.items():
            _own.inputs[name].copy_(each, non_blocking=True)
        graph, loss = self.graphs[rng.shared.integers(len(self.graphs))]
        self.generator.manual_seed(int(rng.shared.integers(2**62)))
        self.spent.fill_(self.share)
        graph.replay()
        # The graph steps at the peak rate, and an update is linear in the rate.
        torch._foreach_lerp_(self.weights, self.before, 1 - self.objective.rate(self.share))
        self.losses.append(loss.clone())
        self.done.record()
        self.step += 1
        return None

    def writing(self, output):
        """One export at a time: torch's exporter has global state."""
        _own.turn.acquire()
        return super().writing(output)


def at_once(
    runs: Sequence[Callable[[], None]], stage=train, reader: type = SliceSampler, variants: int = VARIANTS
) -> None:
    """Call each of `runs`, which must each train once with the module `stage`, whose batches come from `reader`."""
    stage.Loop, turn, all_captured = ReplayedLoop, threading.Lock(), threading.Barrier(len(runs))
    _watch(reader)
    sys.setswitchinterval(0.0005)

    def one(run: Callable[[], None]) -> None:
        _own.inputs, _own.turn, _own.all_captured, _own.variants = None, turn, all_captured, variants
        turn.acquire()
        try:
            with torch.cuda.stream(torch.cuda.Stream()):
                run()
        except BaseException:
            all_captured.abort()
            raise
        finally:
            if turn.locked():
                turn.release()

    with ThreadPoolExecutor(len(runs)) as pool:
        list(pool.map(one, runs))
