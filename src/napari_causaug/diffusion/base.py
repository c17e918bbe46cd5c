"""A base model in diffusers' layout: Stable Diffusion 1.x or 2.x, or a compact one."""

import fnmatch
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import diffusers
import huggingface_hub
import numpy as np
import torch
import transformers
from torch import Tensor

from napari_causaug.diffusion.budgets import usual_base
from napari_causaug.diffusion.cards import (
    CARD,
    NETWORK_PARTS,
    NO_MAPPING,
    BaseCard,
    absolute_base,
    base_folder,
    is_hub_name,
    slice_prompt,
    words_of,
)
from napari_causaug.errors import CausaugError, first_line, reading
from napari_causaug.imaging.geometry import Array
from napari_causaug.plan.settings import Precision
from napari_causaug.training.devices import precision, type_of

_log = logging.getLogger(__name__)

_EXPECTED = "a Stable Diffusion 1.x or 2.x model in diffusers' layout"

for _library in (diffusers, transformers):
    _library.utils.logging.set_verbosity_error()
    _library.utils.logging.disable_progress_bar()


def frozen_type(device: torch.device, wanted: Precision) -> torch.dtype:
    """The type of the weights that do not learn."""
    return type_of(precision(device.type, wanted))


def base_name(wanted: str | None, device: torch.device) -> str:
    """The name under which a later stage finds this base again."""
    return absolute_base(wanted or usual_base(device.type))


def locate(name: str) -> Path:
    """The base's folder. A hub model is fetched once, without its safety checker, which blacks out scans."""
    if folder := base_folder(name):
        return folder
    if not is_hub_name(name):
        raise CausaugError(f"The base model {name} is not starter, a folder or a hub name.")
    try:
        listed = huggingface_hub.model_info(name, files_metadata=True, timeout=20).siblings or ()
        sizes = {each.rfilename: each.size or 0 for each in listed}
        patterns = ("tokenizer/*", "scheduler/*", *(f"{part}/config.json" for part in NETWORK_PARTS))
        files = [file for pattern in patterns for file in fnmatch.filter(sizes, pattern)]
        for part in NETWORK_PARTS:
            weights = [file for file in fnmatch.filter(sizes, f"{part}/*") if file.count(".") == 1]
            files += fnmatch.filter(weights, "*.safetensors") or fnmatch.filter(weights, "*.bin")
        _log.info(f"Downloading {name}, {sum(sizes[file] for file in files) / 1e9:.1f} GB, once.")
        huggingface_hub.snapshot_download(name, allow_patterns=files)
        # Last, so that it marks a finished download.
        return Path(huggingface_hub.hf_hub_download(name, "model_index.json")).parent
    except Exception as error:
        raise CausaugError(
            f"The base model {name} cannot be fetched ({first_line(error)}); set the base to starter or to a folder."
        ) from error


@dataclass(eq=False)
class Base:
    """Parts load when first used, so a stage holds only those that it needs."""

    folder: Path
    device: torch.device
    dtype: torch.dtype = torch.float32
    """Of the frozen parts."""
    _embeddings: dict[str, Tensor] = field(default_factory=dict)

    def _load(self, kind: Any, part: str, **options: Any) -> Any:
        with reading(self.folder / part, _EXPECTED):
            # Left to find old .bin weights by itself, diffusers first reports an error.
            safe = any((self.folder / part).glob("*.safetensors"))
            return kind.from_pretrained(
                self.folder, subfolder=part, local_files_only=True, use_safetensors=safe, **options
            )

    def _network(self, kind: Any, part: str, dtype: torch.dtype) -> Any:
        return self._load(kind, part, dtype=dtype, disable_mmap=NO_MAPPING).to(
            self.device, memory_format=torch.channels_last
        )

    @cached_property
    def card(self) -> BaseCard | None:
        """None unless the base is a compact one."""
        return BaseCard.read(self.folder / CARD) if (self.folder / CARD).is_file() else None

    def config(self, part: str, kind: Any) -> dict[str, Any]:
        """A part's configuration, as the diffusers class `kind` reads it, without loading its weights."""
        with reading(self.folder, _EXPECTED):
            return dict(kind.load_config(self.folder, subfolder=part, local_files_only=True))

    @cached_property
    def shrink(self) -> int:
        """Pixels a side to one latent."""
        return int(2 ** (len(self.config("vae", diffusers.AutoencoderKL)["block_out_channels"]) - 1))

    @cached_property
    def resolution(self) -> int:
        """The side of its images, in pixels."""
        unet = self.config("unet", diffusers.UNet2DConditionModel)
        if unet.get("addition_embed_type") or unet["in_channels"] != unet["out_channels"]:
            raise CausaugError(
                f"{self.folder} is an XL, inpainting or depth model; use plain Stable Diffusion 1.x or 2.x."
            )
        # Early Stable Diffusion configs say 32 by mistake.
        return int(unet["sample_size"] if self.card or self.shrink != 8 else max(unet["sample_size"], 64)) * self.shrink

    def scheduler(self, kind: Any) -> Any:
        """Any scheduler on the base's own noise levels and prediction type."""
        return kind.from_config(self.config("scheduler", kind))

    def unet(self, dtype: torch.dtype) -> Any:
        """A new copy at each call, since a stage may train it."""
        return self._network(diffusers.UNet2DConditionModel, "unet", dtype)

    @cached_property
    def vae(self) -> Any:
        """The autoencoder. It is never in fp16, in which Stable Diffusion's overflows."""
        dtype = torch.float32 if self.dtype == torch.float16 else self.dtype
        return self._network(diffusers.AutoencoderKL, "vae", dtype)

    @cached_property
    def _text(self) -> tuple[Any, Any]:
        encoder = self._load(
            transformers.CLIPTextModel, "text_encoder", dtype=torch.float32, disable_mmap=NO_MAPPING
        ).to(self.device)
        return self._load(transformers.CLIPTokenizer, "tokenizer"), encoder

    def unknown_words(self, prompt: str) -> list[str]:
        """The words that a compact base was not trained on. Stable Diffusion takes any."""
        return [word for word in words_of(prompt) if word not in self.card.words] if self.card else []

    @property
    def frames_table(self) -> bool:
        """As in the slices on which stored ControlNets were trained."""
        return True

    def prompt_for(self, plane: str, anatomy: str, names: Sequence[str], modality: str = "") -> str:
        """A slice's prompt, without the structures' names if the base does not know them all."""
        return slice_prompt(plane, anatomy, [] if self.unknown_words(" ".join(names)) else names, modality)

    def name_unknown_words(self, prompts: Sequence[str]) -> None:
        """Tell the user which words of the prompts will have no effect."""
        if self.card and (unknown := dict.fromkeys(word for prompt in prompts for word in self.unknown_words(prompt))):
            _log.info(
                f"This base model ignores words that it does not know: {', '.join(unknown)}. It knows: "
                f"{', '.join(self.card.words)}."
            )

    @torch.no_grad()
    def embed(self, prompts: Sequence[str]) -> Tensor:
        """(prompt, token, width). Each distinct prompt passes through the text encoder once."""
        for prompt in prompts:
            if prompt not in self._embeddings:
                tokenizer, encoder = self._text
                text = " ".join(word for word in words_of(prompt) if word in self.card.words) if self.card else prompt
                length = encoder.config.max_position_embeddings
                tokens = tokenizer(text, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
                self._embeddings[prompt] = encoder(tokens.input_ids.to(self.device))[0][0]
        return torch.stack([self._embeddings[prompt] for prompt in prompts])

    @torch.no_grad()
    def encode(self, images: Array) -> Tensor:
        """Latents of uint8 (image, row, column)."""
        pixels = as_rgb(torch.from_numpy(images).to(self.device)).to(self.vae.dtype)
        return torch.as_tensor(self.vae.encode(pixels).latent_dist.mean * self.vae.config.scaling_factor)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Array:
        """Grey float32 from 0 to 1, or not finite if the computation overflowed."""
        parts = (latents / self.vae.config.scaling_factor).to(self.vae.dtype).split(8 if self.card else 1)
        pixels = torch.cat([self.vae.decode(part).sample.float() for part in parts])
        return np.asarray((pixels / 2 + 0.5).clamp(0, 1).mean(dim=1).cpu())


def as_rgb(images: Tensor) -> Tensor:
    """uint8 (image, row, column) as an autoencoder takes it."""
    return (images[:, None] / 127.5 - 1).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
