"""SAM 2.1 and a random walker beside the click model, on the same masks and by the same rule for clicks.

    CAUSAUG_DATA=... python benchmarks/click_peers.py [own] [sam] [walker]

SAM is `facebook/sam2.1-hiera-tiny`, which is downloaded. It takes the slices as a video, at 512 pixels, and each click
is carried both ways by its own memory until the mask ends. The random walker is told more than the others: the walls
of a box around the true mask are its background.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache, partial

import numpy as np
from clicks import HELD_OUT, Method, measure, ours
from common import run_parts

from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.resize import bounding_box, resize
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_window import Stack
from napari_causaug.inference.clicks import Prompt

CASES = {"abdomen, MRI": 2, "abdomen, CT": 1, "heart, MRI": 3, "spine, MRI": 3, "sarcoma, MRI": 2, "sarcoma, CT": 2}
"""The first so many of each, since SAM is slow."""
SIDE = 512
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WALKER_SIDE = 48
_WALKER_BETAS = (130, 1000, 5000, 20000)


@cache
def _sam():
    from transformers import Sam2VideoConfig, Sam2VideoModel

    name = "facebook/sam2.1-hiera-tiny"
    config = Sam2VideoConfig.from_pretrained(name)
    config.image_size = config.prompt_encoder_config.image_size = SIDE
    config.vision_config.backbone_feature_sizes = [[SIDE // step] * 2 for step in (4, 8, 16)]
    config.memory_attention_rope_feat_sizes = [SIDE // 16] * 2
    return Sam2VideoModel.from_pretrained(name, config=config).eval()


@lru_cache(maxsize=1)
def _video(scan: Scan):
    """It keeps each slice's features, for later clicks and for the scan's other structures."""
    import torch
    from transformers import Sam2VideoInferenceSession

    stack = Stack.of(scan)
    grey = torch.from_numpy(stack.curve.to_bytes(stack.voxels) / np.float32(255))[:, None]
    frames = torch.nn.functional.interpolate(grey, SIDE, mode="bilinear", antialias=True)
    frames = (frames - torch.tensor(_MEAN)[:, None, None]) / torch.tensor(_DEVIATION)[:, None, None]
    return stack, Sam2VideoInferenceSession(
        frames, SIDE, SIDE, dtype=torch.float32, max_vision_features_cache_size=len(frames)
    )


def by_sam(scan: Scan, true: Array) -> Callable[[Array, Prompt], None]:
    import torch

    model, (stack, video), clicks = _sam(), _video(scan), defaultdict(list)
    video.reset_tracking_data()
    outputs, shape = video.output_dict_per_obj, stack.voxels.shape
    video.obj_id_to_idx(1)

    def plane(index: int, **options: bool) -> Array:
        logits = model(video, index, **options).pred_masks.reshape(1, 1, SIDE // 4, SIDE // 4)
        return torch.nn.functional.interpolate(logits, shape[1:], mode="bilinear")[0, 0].numpy() > 0

    @torch.inference_mode()
    def answer(mask: Array, prompt: Prompt) -> None:
        mask, (at, row, column) = stack.arrange(mask), prompt.points[0, stack.order].tolist()
        clicks[at].append(((column + 0.5) * SIDE / shape[2], (row + 0.5) * SIDE / shape[1], prompt.kind == "inside"))
        given = torch.tensor(clicks[at], dtype=torch.float32)[None, None]
        video.add_point_inputs(0, at, {"point_coords": given[..., :2], "point_labels": given[..., 2].int()})
        video.obj_with_new_inputs = [1]
        # A slice that was clicked on stays in its memory. But transformers corrects only one that it tracks.
        kept, tracked = (outputs[0][f"{kind}_frame_outputs"] for kind in ("cond", "non_cond"))
        if at in kept and at in video.frames_tracked_per_obj[0]:
            tracked[at] = kept.pop(at)
        mask[at] = plane(at)
        if at in tracked:
            kept[at] = tracked.pop(at)
        for way, end in ((1, shape[0]), (-1, -1)):
            for index in range(at + way, end, way):
                if index in clicks:
                    break
                mask[index] = plane(index, reverse=way < 0) if mask[index - way].any() else 0

    return answer


def by_walker(beta: float, scan: Scan, true: Array) -> Callable[[Array, Prompt], None]:
    from skimage.segmentation import random_walker

    stack, prompts = Stack.of(scan), []
    tight, whole = bounding_box(true), np.array(true.shape)
    low, high = np.array([(span.start, span.stop) for span in tight]).T
    margin = np.ceil(0.25 * (high - low)).astype(int) + 1
    start, stop = np.maximum(low - margin, 0), np.minimum(high + margin, whole)
    box, shape = tuple(map(slice, start, stop)), np.minimum(stop - start, _WALKER_SIDE)
    image = resize(stack.curve.to_bytes(scan.geometry.upright(scan.voxels)[box]), shape.tolist()) / 255
    spacing = scan.geometry.spacing[scan.geometry.upright_axes] * (stop - start) / shape

    def answer(mask: Array, prompt: Prompt) -> None:
        prompts.append(prompt)
        seeds = np.zeros(shape, np.uint8)
        for axis in range(3):
            walls = np.moveaxis(seeds, axis, 0)
            walls[[0] * int(start[axis] < low[axis]) + [-1] * int(stop[axis] > high[axis])] = 2
        for each in prompts:
            at = ((each.points[0] - start + 0.5) * shape / (stop - start)).astype(int)
            reach = np.round(2 * spacing.min() / spacing).astype(int)
            seeds[*map(slice, np.maximum(at - reach, 0), at + reach + 1)] = 1 if each.kind == "inside" else 2
        with warnings.catch_warnings(action="ignore"):
            found = random_walker(image, seeds, beta, spacing=spacing / spacing.min(), return_full_prob=True)[0]
        mask[box] = resize(found.reshape(shape), (stop - start).tolist()) > 0.5

    return answer


def table(title: str, method: Method) -> None:
    print(title)
    means = [measure(f"  {name}", method, HELD_OUT[name]()[:count]) for name, count in CASES.items()]
    print(f"  mean: {np.mean(means, axis=0).round(1)}")


def own() -> None:
    table("The click model", ours())


def sam() -> None:
    table("SAM 2.1 tiny", by_sam)


def walker() -> None:
    for beta in _WALKER_BETAS:
        table(f"Random walker, beta {beta}", partial(by_walker, beta))


if __name__ == "__main__":
    run_parts(own, sam, walker)
