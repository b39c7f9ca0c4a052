"""ViT-S/16 and ViT-B/16 beside the CPU's matrix rate, and beside LazySlide as in bench_peers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from tests.bench.bench_peers import compared
from tests.bench.bench_vision import table_of
from tests.bench.harness import Row, seconds
from wsitools.stages.pixels import read_tiles
from wsitools.stages.settings import Settings
from wsitools.threads import usable_cores
from wsitools.vision.catalog import find_encoder
from wsitools.vision.devices import use_threads
from wsitools.vision.inference import prepare_inference

WIDTHS = {"vit_small_patch16_224.dino": 384, "vit_base_patch16_224.augreg2_in21k_ft_in1k": 768}
TOKENS, DEPTH = 197, 12
SHAPES = (512, 512, 512), (512, 1536, 384), (2048, 2048, 2048)


def matrix_rate(dtype):
    """Operations a second with a product on each core: the best of two libraries and of SHAPES."""
    cores, rates = usable_cores(), []
    with ThreadPoolExecutor(cores, initializer=use_threads, initargs=(1,)) as pool:
        for rows, inner, columns in SHAPES:
            x, weight = (torch.randn(count, inner).to(dtype) for count in (rows, columns))
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
            each = 2 * rows * inner * columns
            repeats = range(max(1, int(3e10 / each)))
            for product, *arguments in (
                (torch.nn.functional.linear, x, weight),
                (torch.ops.mkldnn._linear_pointwise, x, packed, None, "none", [], ""),
            ):

                def multiply(_, product=product, arguments=arguments, repeats=repeats):
                    for _ in repeats:
                        product(*arguments)

                taken = seconds(lambda: list(pool.map(multiply, range(cores))), 3)
                rates.append(cores * len(repeats) * each / taken)
    return max(rates)


def operations(width):
    """In one tile's products: as published, and as we do them, with the last block cut short."""
    keys_and_values = 2 * TOKENS * 3 * width**2
    a_token = 2 * (9 * width**2 + 2 * TOKENS * width)
    whole = 2 * (TOKENS - 1) * 768 * width + DEPTH * (keys_and_values + TOKENS * a_token)
    return whole, whole - (TOKENS - 1) * a_token


def rate_rows(work):
    tiles = np.concatenate(list(read_tiles(table_of(work, 16, usable_cores()), None, Settings())))
    for precision in ("float32", "bfloat16"):
        rate = matrix_rate(getattr(torch, precision))
        use_threads(usable_cores())
        for encoder, width in WIDTHS.items():
            network = prepare_inference(find_encoder(encoder), "cpu", precision)
            taken = seconds(lambda n=network: list(n.run([tiles])), 4)
            published, done = (len(tiles) * count / rate for count in operations(width))
            note = f"{len(tiles) / taken:.1f} tiles/s; {published / taken:.0%} if counted whole"
            against = f"its products at {rate / 1e9:.0f} GFLOP/s"
            yield Row(f"{encoder}, {precision}, in memory", taken, against, done, "0.9×", note)


def peer_rows(work, encoder):
    modes = {"LazySlide": ("plain", "bfloat16")}
    return compared(work, encoder, (20, 20), modes, [(2, 0), (8, 0), (32, 0)], (8, 4))


def rows(work):
    yield from rate_rows(work)
    for encoder in WIDTHS:
        yield from peer_rows(work, encoder)
