#!/usr/bin/env python
"""Turn a timm ResNet into a checkpoint to start training from."""

import argparse
from pathlib import Path

import torch

from cornercase.io.files import replacing
from uad_d2 import UADError
from uad_d2.timm_weights import convert_resnet, read_weights

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="such as timm/resnet18.a1_in1k, or a .safetensors file")
    parser.add_argument("output", type=Path, help="a new .pth file")
    args = parser.parse_args()
    if args.output.suffix != ".pth" or args.output.exists():
        parser.error(f"{args.output} must be a .pth file that does not exist yet.")
    try:
        checkpoint = convert_resnet(read_weights(args.source))
    except UADError as error:
        parser.error(str(error))
    with replacing(args.output) as scratch, scratch.open("wb") as file:
        torch.save(checkpoint, file)
    print(
        f"Wrote {args.output}. Use it with INPUT.FORMAT RGB, MODEL.RESNETS.STRIDE_IN_1X1 False,\n"
        "MODEL.PIXEL_MEAN [123.675,116.28,103.53] and MODEL.PIXEL_STD [58.395,57.12,57.375]."
    )
