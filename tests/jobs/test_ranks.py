"""Several processes must compute the gradient that one does.

Weights are no measure of that, since Muon and Adam make full steps of the smallest gradients. Nor are gradients in
the precisions of training, where rounding flips a ReLU here and there. In float64 nothing does.
"""

import os
from functools import cache

import pytest
import torch
from phantoms import run, save_dataset

# Python loads this in every process of the job.
SPY = """
import os, torch
from napari_causaug.training import muon, ranks

def step(self, closure=None):
    gradients = [each.grad.flatten() for group in self.param_groups for each in group["params"]]
    torch.save(torch.cat(gradients), os.path.join(os.path.dirname(__file__), os.environ.get("RANK", "0") + ".pt"))

muon.Muon.step = step
"""
FLOAT64 = """
from napari_causaug.inference.model import find_model
from napari_causaug.segmenter import train
torch.set_default_dtype(torch.float64)
torch.Tensor.float = torch.Tensor.double
train.validate = lambda *_: {}
train.export = lambda method, card, draft: draft.write_bytes(find_model("lungs").read_bytes())
"""
FAULTS = {
    "statistics": "ranks.BatchNorm.forward = torch.nn.BatchNorm2d.forward",
    "gradients": """
import accelerate
prepare = accelerate.Accelerator.prepare
accelerate.Accelerator.prepare = lambda self, learner, optimizer: (learner, prepare(self, optimizer))
""",
}


@pytest.fixture(scope="module")
def gradients(tmp_path_factory):
    """Each rank's gradient in the first step of `causaug train`."""
    dataset = save_dataset(tmp_path_factory.mktemp("dataset"), 2)

    @cache
    def first_step(ranks, precision, patch=""):
        spy = tmp_path_factory.mktemp("spy")
        (spy / "sitecustomize.py").write_text(SPY + patch)
        path = os.pathsep.join(filter(None, (str(spy), os.environ.get("PYTHONPATH"))))
        words = ("--steps", 1, "--batch", 4, "--device", "cpu", "--gpus", ranks, "--precision", precision)
        done = run("train", dataset, "-o", spy / "model", *words, env=os.environ | {"PYTHONPATH": path})
        assert done.returncode == 0, done.stderr
        return [torch.load(spy / f"{rank}.pt") for rank in range(ranks)]

    return first_step


def error(found, exact):
    return float((found[0] - exact[0]).norm() / exact[0].norm())


def test_two_ranks_learn_what_one_does(gradients):
    assert error(gradients(2, "fp32", FLOAT64), gradients(1, "fp32", FLOAT64)) < 1e-6


@pytest.mark.parametrize("unshared", FAULTS)
def test_that_comparison_fails_if_the_ranks_do_not_share(gradients, unshared):
    assert error(gradients(2, "fp32", FLOAT64 + FAULTS[unshared]), gradients(1, "fp32", FLOAT64)) > 0.1


def test_in_either_precision_the_ranks_take_the_very_same_step(gradients):
    full, half = gradients(2, "fp32"), gradients(2, "bf16")
    assert torch.equal(*full)
    assert torch.equal(*half)
    assert 0 < error(half, full) < 0.5
