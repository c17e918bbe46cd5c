"""The parts of a compact latent diffusion model: Stable Diffusion's classes, small enough for a CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

SHRINK = 4
CONDITION_WIDTHS = (8, 16, 32)
_TEXT_WIDTH = 48
_TOKENS = 12


def new_autoencoder(resolution: int) -> Any:
    """Untrained. Its latents have 4 channels, and sides that are `SHRINK` times shorter than `resolution`."""
    return diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(8, 16, 32),
        norm_num_groups=2,
        sample_size=resolution,
        mid_block_add_attention=False,
    )


def new_unet(resolution: int) -> Any:
    """Untrained, for the latents of images of this side. It attends to the prompt only at its lowest level."""
    return diffusers.UNet2DConditionModel(
        sample_size=resolution // SHRINK,
        down_block_types=("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("UpBlock2D",) * 3,
        block_out_channels=(32, 64, 96),
        layers_per_block=1,
        norm_num_groups=8,
        cross_attention_dim=_TEXT_WIDTH,
        attention_head_dim=3,
        use_linear_projection=True,
    )


def _new_scheduler() -> Any:
    # The last step must be nearly pure noise, or the mean brightness of a modality could not be learned.
    return diffusers.DDPMScheduler(
        beta_start=0.00085,
        beta_end=0.02,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
        steps_offset=1,
        timestep_spacing="linspace",
    )


def _new_text_model(words: Sequence[str]) -> tuple[Any, Any]:
    """A tokenizer with one token a word, and a fixed random encoder: a few words need only be told apart."""
    tokenizer = transformers.CLIPTokenizer(model_max_length=_TOKENS).train_new_from_iterator(
        [list(words)], 10_000, show_progress=False
    )
    config = transformers.CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=_TEXT_WIDTH,
        intermediate_size=_TEXT_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=_TOKENS,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    encoder = transformers.CLIPTextModel(config)
    for name, weights in encoder.named_parameters():
        # A word then means the same wherever it stands.
        if "position_embedding" in name:
            torch.nn.init.zeros_(weights)
        elif "token_embedding" in name:
            torch.nn.init.normal_(weights)
    return tokenizer, encoder


def save(folder: Path, autoencoder: Any, unet: Any, words: Sequence[str]) -> None:
    """Write a whole model that diffusers' own pipelines open too."""
    tokenizer, encoder = _new_text_model(words)
    parts = (autoencoder, encoder, tokenizer, unet, _new_scheduler())
    diffusers.StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False).save_pretrained(folder)
