"""How far each predicted structure can be trusted, without a true mask.

A mask that is right stays the same when the scan is shown in another style and at another scale, and the network is
sure of it. A scan that is the wrong way round is one of which the network is surer once it is turned.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_causaug.data.sample import Sample
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Structure
from napari_causaug.imaging.probabilities import Probabilities, Ranking
from napari_causaug.inference.network import Logits
from napari_causaug.inference.views import through
from napari_causaug.plan.plan import Plan, View


def spread(slices: Array, count: int) -> Array:
    """At most `count` of `slices`, evenly apart."""
    return np.asarray(slices[np.unique(((np.arange(count) + 0.5) * len(slices) / count).astype(int))])


def sureness(found: Probabilities) -> tuple[float, float]:
    """The Dice that the network expects of its own answer, and the voxels that it claims."""
    claimed = [each.values[each.values > 127] for each in found.regions.values()]
    count = sum(map(len, claimed))
    total = sum(int(each.values.sum(dtype=np.int64)) for each in found.regions.values()) / 255
    return 2 * sum(int(each.sum(dtype=np.int64)) for each in claimed) / 255 / max(count + total, 1), count


def evidence(sample: Sample, ranking: Ranking, plan: Plan, logits: Logits, view: View, share: float):
    classes = ranking.classes
    shown = np.flatnonzero(classes.any(axis=(1, 2)))
    if not len(shown):
        return {}
    chosen = spread(shown, max(3, round(share * len(classes))))
    probe = through(view, sample, plan, logits, chosen).ranking().classes
    raw, own, out = Probabilities.mean(sample.views), classes[chosen], {}
    both, first, second = (np.bincount(each, minlength=256) for each in (own[own == probe], own.ravel(), probe.ravel()))
    for index, region in raw.regions.items():
        inside = classes[region.box] == index
        if count := np.count_nonzero(inside):
            p = region.values
            soft = 2 * int(p[inside].sum(dtype=np.int64)) / (255 * count + int(p.sum(dtype=np.int64)))
            out[index] = dict(soft=soft, conf=p[inside].mean() / 255, count=count, agree=2 * both[index] / (first[index] + second[index]) if first[index] else soft)
    return out
