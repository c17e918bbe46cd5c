"""The peers of the diffusion stages: diffusers' stock pipeline, and the way its training examples take a step."""

import time
from pathlib import Path

import diffusers
import numpy as np
import torch
from torch.nn import functional

from napari_causaug.diffusion.base import as_rgb
from napari_causaug.diffusion.denoising import condition_of


def stock_pipeline(base: Path, controlnet: Path, device: str) -> diffusers.StableDiffusionControlNetPipeline:
    """With the UniPC scheduler, and in half precision on a GPU."""
    dtype = torch.float16 if device == "cuda" else torch.float32
    network = diffusers.ControlNetModel.from_pretrained(controlnet, dtype=dtype)
    pipeline = diffusers.StableDiffusionControlNetPipeline.from_pretrained(
        base, controlnet=network, safety_checker=None, dtype=dtype
    )
    pipeline.scheduler = diffusers.UniPCMultistepScheduler.from_config(pipeline.scheduler.config)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)


def stock_images(
    pipeline: diffusers.StableDiffusionControlNetPipeline,
    classes: np.ndarray,
    prompts: list[str],
    guidance: float,
    steps: int = 20,
) -> np.ndarray:
    """Grey images (image, row, column) from 0 to 1, for class maps with the same axes."""
    masks = condition_of(classes, pipeline.controlnet.config.conditioning_channels - 1, pipeline.device)
    return pipeline(prompts, masks, num_inference_steps=steps, guidance_scale=guidance, output_type="np").images.mean(
        axis=3
    )


def stock_step_seconds(
    pipeline: diffusers.StableDiffusionControlNetPipeline,
    stage: str,
    images: np.ndarray,
    classes: np.ndarray,
    steps: int,
) -> float:
    """Images and prompts are encoded at every step. The data loader's work is left out, in the peer's favour."""
    device, learner = pipeline.device, (pipeline.controlnet if stage == "control" else pipeline.unet)
    for part in (pipeline.vae, pipeline.text_encoder, pipeline.unet, pipeline.controlnet):
        part.requires_grad_(part is learner)
    optimizer, times = torch.optim.AdamW(learner.float().train().parameters(), 1e-6), []
    scheduler = diffusers.DDPMScheduler.from_config(pipeline.scheduler.config)
    tokens = pipeline.tokenizer(
        ["axial abdomen"] * len(images), padding="max_length", return_tensors="pt"
    ).input_ids.to(device)
    for _ in range(steps + 1):
        began = time.perf_counter()
        with torch.autocast(device.type, enabled=device.type == "cuda"):
            pixels = as_rgb(torch.from_numpy(images).to(device)).contiguous()
            latents = pipeline.vae.encode(pixels).latent_dist.sample() * pipeline.vae.config.scaling_factor
            noise, moment = torch.randn_like(latents), torch.randint(1000, (len(latents),), device=device)
            noisy, text, down, middle = (
                scheduler.add_noise(latents, noise, moment),
                pipeline.text_encoder(tokens)[0],
                None,
                None,
            )
            if stage == "control":
                masks = condition_of(classes, learner.config.conditioning_channels - 1, device).contiguous()
                down, middle = learner(noisy, moment, text, masks, return_dict=False)
            guess = pipeline.unet(
                noisy, moment, text, down_block_additional_residuals=down, mid_block_additional_residual=middle
            ).sample
        loss = functional.mse_loss(guess.float(), noise.float())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learner.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))
