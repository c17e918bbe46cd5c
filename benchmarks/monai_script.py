"""The peer: segmenting as MONAI's tutorials do it, with a 2D U-Net of the paper's size on 192-pixel slices.

    python benchmarks/monai_script.py SCAN OUT_FOLDER

Its weights are random, which changes no timing.
"""

import sys

import torch
from monai import transforms
from monai.inferers import SliceInferer
from monai.networks.nets import BasicUNet

prepare = transforms.Compose(
    [
        transforms.LoadImaged("image", ensure_channel_first=True),
        transforms.Orientationd("image", axcodes="RAS"),
        transforms.ScaleIntensityRanged("image", -125, 275, 0, 1, clip=True),
        transforms.Resized("image", (192, 192, -1), mode="trilinear"),
    ]
)
finish = transforms.Compose(
    [
        transforms.AsDiscreted("mask", argmax=True),
        transforms.Invertd("mask", prepare, "image", nearest_interp=True),
        transforms.SaveImaged("mask", output_dir=sys.argv[2], output_dtype="uint8", resample=False, print_log=False),
    ]
)
network = BasicUNet(2, 1, 5, features=(32, 64, 128, 256, 256, 32), norm="batch", upsample="nontrainable").eval()
case = prepare({"image": sys.argv[1]})
with torch.inference_mode():
    case["mask"] = SliceInferer(spatial_dim=2, roi_size=(192, 192), sw_batch_size=8)(case["image"][None], network)[0]
finish(case)
