"""All that another package needs to add a style or a method. `examples/causaug-posterize` is such a package.

Name a `StyleEntry` in the entry point group `napari_causaug.styles`, or a `MethodEntry` in `napari_causaug.methods`.
The entry point's name is what the user types. Those two classes load no torch, and the module that holds the
entries must not either, since options and forms import it. Every other name here loads torch on first use.

A style is called with a `Batch` and a `StepRandom`. It returns new images like `batch.images`, from 0 to 1, of which
the masks are still true. A method is a subclass of `Method` whose `views` returns `Views`. Both draw only from the
`StepRandom`, as `Uniform` and `Chance` do, so that a run can be repeated, resumed and shared by several GPUs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from napari_causaug.plan.registry import MethodEntry, StyleEntry

if TYPE_CHECKING:
    from napari_causaug.segmenter.augment import vary_intensity
    from napari_causaug.segmenter.batch import Batch
    from napari_causaug.segmenter.methods.base import Method, Views
    from napari_causaug.training.randomness import Chance, StepRandom, Uniform

__all__ = ["Batch", "Chance", "Method", "MethodEntry", "StepRandom", "StyleEntry", "Uniform", "Views", "vary_intensity"]

_HOMES = ("training.randomness", "segmenter.augment", "segmenter.methods.base")


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"napari_causaug.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
