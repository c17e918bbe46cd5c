"""Writing a click model's file, and starting from one. Its weights are stored once, in half precision."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from napari_causaug.errors import reading
from napari_causaug.inference.click_model import ClickCard, ClickModel
from napari_causaug.inference.click_window import grid_of
from napari_causaug.inference.model import write_parts
from napari_causaug.segmenter.clicks.network import ClickUNet

_HALF = ".half"
_INPUTS = ("image", "mask", "marks")


def export(network: ClickUNet, card: ClickCard, draft: Path) -> None:
    """Fill a draft with the file."""
    stream, window = io.BytesIO(), (1, 1, *grid_of(card.slices))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.cpu().to(memory_format=torch.contiguous_format).eval(),  # type: ignore[call-overload]
            (torch.rand(window), torch.zeros(window), torch.zeros(1, 3, *[card.slices] * 3)),
            stream,  # type: ignore[arg-type]
            input_names=_INPUTS,
            # So that every weight keeps its name. onnxruntime folds the constants as it loads them.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    del model.graph.input[len(_INPUTS) :]
    for weights in model.graph.initializer:
        name = weights.name
        weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights).astype(np.float16), name + _HALF))
        model.graph.node.insert(0, helper.make_node("Cast", [name + _HALF], [name], to=onnx.TensorProto.FLOAT))
    write_parts(draft, {"card.json": card.to_json().encode(), "network.onnx": model.SerializeToString()})


def load_weights(network: ClickUNet, parent: ClickModel) -> None:
    """The inverse of `export`."""
    with reading(parent.path, "a click model"):
        # The ready one's graph also holds the 8-bit weights with which it computes.
        stored = [each for each in onnx.load_from_string(parent.graph).graph.initializer if each.name.endswith(_HALF)]
        network.load_state_dict(
            {each.name.removesuffix(_HALF): torch.tensor(numpy_helper.to_array(each)) for each in stored}
        )
