"""A network's graph in 8-bit integers, which is faster on a CPU."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from napari_causaug.imaging.geometry import Array

Inputs = Iterator[dict[str, Array]]


class _Reader(CalibrationDataReader):
    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    def get_next(self) -> dict[str, Array] | None:
        return next(self.inputs, None)


def quantised(graph: bytes, inputs: Inputs, operators: list[str] | None = None) -> onnx.ModelProto:
    """Each layer's range is that which it has on `inputs`. With `operators`, layers of other kinds stay as they are."""
    with TemporaryDirectory() as folder:
        folded, written = Path(folder, "folded.onnx"), Path(folder, "written.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(graph, options)
        *_, head = (node.name for node in onnx.load(folded).graph.node if node.op_type == "Conv")
        quantize_static(
            folded,
            written,
            _Reader(inputs),
            QuantFormat.QOperator,
            op_types_to_quantize=operators,
            per_channel=True,
            reduce_range=True,  # With all 8 bits in the weights, sums overflow on a CPU without VNNI.
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[head],  # How sure a model is must be told finely.
        )
        result = onnx.load(written)
    # Folding names every set of operators that this onnxruntime knows, and another might refuse those.
    used = [each for each in result.opset_import if each.domain in {node.domain for node in result.graph.node}]
    del result.opset_import[:]
    result.opset_import.extend(used)
    return result
