"""Writing a trained segmenter as a model file, and starting from one."""

import io
import warnings
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from napari_causaug.errors import CausaugError, reading
from napari_causaug.inference.card import Card
from napari_causaug.inference.model import read_part, write_model
from napari_causaug.segmenter.fine_tuning import Inheritance
from napari_causaug.segmenter.methods.base import Method


class _Predictor(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, slices: Tensor) -> Tensor:
        return self.method.predict(slices)


def export(method: Method, card: Card, draft: Path) -> None:
    """Fill a draft with the model file."""
    method.cpu().eval()
    graph = io.BytesIO()
    free = {0: "slices", 2: "rows", 3: "columns"}
    # The tracing exporter is deprecated, but takes a tenth of the time and records no file paths.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Predictor(method).eval(),
            (torch.rand(2, 1 + len(card.plan.network_input.context_mm), 96, 96),),
            graph,  # type: ignore[arg-type]
            input_names=["slices"],
            output_names=["logits"],
            dynamic_axes={"slices": free, "logits": {0: "slices", 2: "logit_rows", 3: "logit_columns"}},
            dynamo=False,
        )
    weights = {name: values.contiguous() for name, values in method.state_dict().items()}
    write_model(draft, card, graph.getvalue(), safetensors.torch.save(weights))


def inherit(method: Method, inheritance: Inheritance) -> None:
    """Take over the parent's weights. Structures that it knows keep their outputs, and new ones start afresh."""
    parent = inheritance.parent
    with reading(parent.path, "a causaug model"):
        weights = safetensors.torch.load(read_part(parent.path, "weights.safetensors"))
    own = method.state_dict()
    heads = [name for name in own if name.startswith("network.head.")]
    body = [name for name in own if name.startswith("network.") and name not in heads]
    if any(name not in weights or weights[name].shape != own[name].shape for name in body):
        made = parent.card.training
        raise CausaugError(
            f"{parent.path} has another network; train with its recipe and method ({made.get('recipe')}, "
            f"{made.get('method')})."
        )
    known = parent.card.structures
    rows = {0: 0} | {
        index: known.index(inheritance.origins[each]) + 1
        for index, each in enumerate(inheritance.structures, 1)
        if each in inheritance.origins
    }
    for name in heads:
        own[name][list(rows)] = weights[name][list(rows.values())].float()
    method.load_state_dict(
        own | {name: values for name, values in weights.items() if name in own and name not in heads}
    )
