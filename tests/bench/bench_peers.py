"""`embed` beside LazySlide and WSInfer: whole processes, one slide, the same ResNet-50.

LAZYSLIDE_PYTHON and WSINFER_PYTHON name the interpreters of the peers' own environments.
"""

import math
import os
import subprocess
import time
from functools import partial
from pathlib import Path

import timm
import torch

from tests.bench.harness import Row, run_wsitools, seconds
from tests.bench.large_slides import large_slide

DEFAULTS = 32, 0
TRIED = [(1, 0), (2, 0), (4, 0), (8, 0), (4, 1)]
MODES = {"LazySlide": ("plain", "plain"), "WSInfer": ("plain", "speedup")}


def run_peer(peer, slide, setting, mode, encoder, our_tiles=0):
    """Seconds a tile while running, and for the whole process scaled to our count of tiles."""
    script = Path(__file__).parent / "peers" / f"run_{peer.lower()}.py"
    python = os.environ[f"{peer.upper()}_PYTHON"]
    command = [python, script, slide, *map(str, setting), mode, encoder]
    start = time.perf_counter()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    whole = time.perf_counter() - start
    tiles, running = map(float, printed.split()[-2:])
    return running / tiles, whole + running * (our_tiles / tiles - 1)


def compared(work, encoder, shape, modes, tried=TRIED, trial_shape=(16, 8)):
    """`modes` are each peer's usual one and its fastest."""
    slide, trial = (large_slide(work, 0.25, *each) for each in (shape, trial_shape))
    count = math.prod(shape)
    embed = partial(run_wsitools, "embed", slide, "--encoder", encoder, "--device", "cpu")
    ours = {p: seconds(partial(embed, "--precision", p)) for p in ("auto", "float32")}
    for peer, (usual, faster) in modes.items():
        if f"{peer.upper()}_PYTHON" not in os.environ:
            yield Row("`embed`", None, peer, note=f"set {peer.upper()}_PYTHON")
            continue
        best = min(tried, key=lambda setting: run_peer(peer, trial, setting, faster, encoder)[0])
        for setting, mode, target in ((DEFAULTS, usual, "2.5×"), (best, faster, "2×")):
            theirs = run_peer(peer, slide, setting, mode, encoder, count)[1]
            against = f"{peer}, batch {setting[0]}, {setting[1]} workers, {mode}"
            for precision, taken in ours.items():
                name = f"`embed`, {encoder}, {count:,} tiles at 40×, precision {precision}"
                yield Row(name, taken, against, theirs, target)


def rows(work):
    network = timm.create_model("resnet50", pretrained=True, num_classes=9).eval()
    torch.jit.trace(network, torch.zeros(1, 3, 224, 224)).save(work / "resnet50.pt")
    yield from compared(work, "resnet50", (50, 40), MODES)
