"""SLIDE BATCH_SIZE WORKERS. Prints the tile count and the seconds of inference.

There is no bfloat16 setting, since LazySlide 0.13 fails with it on CPU.
"""

import sys
import time

import lazyslide

path, batch_size, workers = sys.argv[1:4]
slide = lazyslide.open_wsi(path)
lazyslide.pp.tile_tissues(slide, 224, mpp=0.5)  # The slide is all tissue, so there is no mask.
start = time.perf_counter()
features = lazyslide.tl.feature_extraction(
    slide,
    "resnet50",
    device="cpu",
    batch_size=int(batch_size),
    num_workers=int(workers),
    pbar=False,
    return_features=True,
)
print(len(features), time.perf_counter() - start)
