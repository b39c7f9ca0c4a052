"""SLIDE BATCH_SIZE WORKERS plain|bfloat16 ENCODER. Prints the tiles and the seconds of inference.

With ResNet-50, LazySlide 0.13 fails in bfloat16 on CPU.
"""

import sys
import time

import lazyslide
import torch

path, batch_size, workers, mode, encoder = sys.argv[1:]
slide = lazyslide.open_wsi(path)
lazyslide.pp.tile_tissues(slide, 224, mpp=0.5)  # The slide is all tissue, so there is no mask.
start = time.perf_counter()
features = lazyslide.tl.feature_extraction(
    slide,
    encoder,
    amp=mode == "bfloat16",
    autocast_dtype=torch.bfloat16,
    device="cpu",
    batch_size=int(batch_size),
    num_workers=int(workers),
    pbar=False,
    return_features=True,
)
print(len(features), time.perf_counter() - start)
