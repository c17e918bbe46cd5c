import pytest
import torch

from napari_causaug.plan.settings import LoopSettings
from napari_causaug.training.devices import start_accelerator
from napari_causaug.training.loop import Loop, Objective, warm_then_decay
from napari_causaug.training.run import Run


def shares_seen(folder, **budget):
    settings, learner, seen = LoopSettings(**budget), torch.nn.Linear(1, 1), []

    def batch(rng):
        seen.append(rng.spent)
        return torch.ones(1)

    optimizer = torch.optim.SGD(learner.parameters(), 1e-6)
    objective = Objective("Test", "key", learner, optimizer, 1, batch, warm_then_decay, closing_seconds=0)
    Loop(objective, settings, start_accelerator(settings), Run(folder)).learn()
    return seen


def test_a_batch_knows_how_many_of_the_steps_are_spent(tmp_path):
    assert shares_seen(tmp_path, steps=4)[:4] == pytest.approx([0, 0.25, 0.5, 0.75])


def test_a_batch_knows_how_much_of_the_time_is_spent(tmp_path):
    seen = shares_seen(tmp_path, minutes=0.05)
    assert seen == sorted(seen)
    assert seen[0] == 0
    assert 0.7 < seen[-1] < 1
