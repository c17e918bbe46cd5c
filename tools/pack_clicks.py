"""Make a trained click model the ready one, which computes in 8 bits.

CAUSAUG_DATA=... python tools/pack_clicks.py FILE
"""

import sys
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import onnx
from make_clicks import ALL_SETS, cases_of
from quantising import Inputs, quantised

from napari_causaug.files import atomic
from napari_causaug.imaging.geometry import Array
from napari_causaug.inference.click_model import READY_CLICKS, ClickModel
from napari_causaug.inference.model import write_parts

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from clicks import answering, session, targets


@dataclass(frozen=True, eq=False)
class _Watched(ClickModel):
    shown: list[dict[str, Array]] = field(default_factory=list)

    def logits(self, image: Array, mask: Array, marks: Array) -> Array:
        self.shown.append({"image": image[None, None], "mask": mask[None, None], "marks": marks[None]})
        return super().logits(image, mask, marks)


def _inputs(model: _Watched) -> Inputs:
    """What the network is shown in three clicks on a structure of each set's first training case."""
    for name, (last, _) in ALL_SETS.items():
        cases = (case for case in cases_of(name) if case.mask and case.subject <= last)
        for scan, _, true in islice(targets(cases), 1):
            session(answering(model), scan, true, 3)
        while model.shown:
            yield model.shown.pop()


def main(path: str) -> None:
    """The weights stay in the graph as they were, unused, for those who tune it."""
    model = _Watched.load(path)
    graph = quantised(model.graph, _inputs(model), ["Conv", "Relu"])
    graph.graph.initializer.extend(onnx.load_from_string(model.graph).graph.initializer)
    with atomic(READY_CLICKS) as draft:
        write_parts(draft, {"card.json": model.card.to_json().encode(), "network.onnx": graph.SerializeToString()})


if __name__ == "__main__":
    main(sys.argv[1])
