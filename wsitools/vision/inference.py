"""The one loop that takes tiles through any network."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from queue import SimpleQueue

import numpy as np
import torch
from torch import Tensor, nn

from wsitools.errors import SetupError, WsitoolsError
from wsitools.threads import map_on
from wsitools.vision.design import NetworkDesign
from wsitools.vision.devices import choose_device, choose_precision, computing_in, use_threads
from wsitools.vision.fusion import fuse
from wsitools.vision.network_files import BUILTIN_CLASSIFIERS, NetworkFile
from wsitools.vision.networks import Network, load_network, output_width
from wsitools.vision.preprocessing import Stain, apply_stain, normalise, resize
from wsitools.vision.published import BFLOAT16_SAFE_WEIGHTS

log = logging.getLogger(__name__)

# Batches are sized in pixels: on CPU to stay in cache, on GPU to fill it.
_BATCH_PIXELS = {"cpu": 2 * 224**2, "cuda": 128 * 224**2}
_GPU_STREAMS = 3  # one batch is copied while others are computed


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """Kept from slide to slide, since each thread has its own cache of convolution plans."""
    return ThreadPoolExecutor(workers, initializer=use_threads, initargs=(1,))


class Inference:
    """Gives probabilities if the design has classes, and else features."""

    def __init__(
        self,
        network: Network,
        design: NetworkDesign,
        device: str | None = None,
        precision: str | None = None,
        bfloat16_safe: bool = False,
    ) -> None:
        self.device = choose_device(device)
        self.dtype = choose_precision(precision, self.device, bfloat16_safe)
        self.batch_size = math.ceil(_BATCH_PIXELS[self.device.type] / design.side**2)
        self._design = design
        self.width = output_width(network, design)
        network.trunk = fuse(network.trunk, self.device, self.dtype)
        for layer in network.trunk.modules():
            if type(layer) in (nn.Conv2d, nn.Linear):
                layer.to(self.dtype)  # once, where autocast would do it for every batch
        try:
            self._network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        except torch.OutOfMemoryError as error:
            raise self._too_large() from error
        self._idle_streams: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
        for _ in range(_GPU_STREAMS if self.device.type == "cuda" else 0):
            self._idle_streams.put(torch.cuda.Stream(self.device))

    def run(
        self, batches: Iterable[np.ndarray], stain: Stain | None = None
    ) -> Iterator[np.ndarray]:
        """Float32 rows, a few at a time and in order, for the tiles of uint8 N×H×W×3 batches."""
        return (rows for _, rows in run_together([(self, stain)], batches))

    def _on_stream(self, batch: np.ndarray, matrix: Tensor | None) -> np.ndarray:
        if self.device.index is not None:
            torch.cuda.set_device(self.device)  # Each thread has its own current device.
        stream = self._idle_streams.get()
        try:
            stream.wait_stream(torch.cuda.default_stream(self.device))
            with torch.cuda.stream(stream):
                return self._outputs(batch, matrix)
        finally:
            self._idle_streams.put(stream)

    def _outputs(self, batch: np.ndarray, matrix: Tensor | None) -> np.ndarray:
        tiles = torch.from_numpy(np.require(batch, requirements=["C", "W"]))
        outputs = np.empty((len(tiles), self.width), np.float32)
        done = 0
        while done < len(tiles):
            part = tiles[done : done + self.batch_size]
            try:
                outputs[done : done + len(part)] = self._forward(part, matrix).numpy()
                done += len(part)
            except torch.OutOfMemoryError as error:
                if len(part) == 1:
                    raise self._too_large() from error
                self.batch_size = min(self.batch_size, len(part) // 2)
                log.info("out of GPU memory: continuing with batches of %d tiles", self.batch_size)
        if not np.isfinite(outputs).all():
            overflows = self.dtype == torch.float16
            remedy = "give --precision bfloat16 or float32" if overflows else "check its weights"
            raise WsitoolsError(f"the network's output is not finite (NaN or infinity); {remedy}")
        return outputs

    @torch.inference_mode()
    def _forward(self, tiles: Tensor, matrix: Tensor | None) -> Tensor:
        count = len(tiles)
        if self.device.type == "cuda":
            tiles = tiles.pin_memory().to(self.device, non_blocking=True).float()
        elif count < self.batch_size:
            # Kernels, and so roundings, vary with a batch's shape. On CPU ours never changes.
            tiles = torch.cat([tiles, tiles.new_zeros(self.batch_size - count, *tiles.shape[1:])])
        pixels = resize(tiles, self._design).float()
        if matrix is not None:
            pixels = apply_stain(pixels, matrix)
        pixels = normalise(pixels, self._design)
        with computing_in(self.dtype, self.device):
            outputs = self._network(pixels)
        return (outputs.softmax(1) if self._design.classes else outputs)[:count].cpu()

    def _too_large(self) -> SetupError:
        return SetupError(
            f"the network does not fit in {self.device}'s memory; free some, or give --device cpu"
        )


def run_together(
    networks: Sequence[tuple[Inference, Stain | None]], batches: Iterable[np.ndarray]
) -> Generator[tuple[int, np.ndarray], None, None]:
    """As `Inference.run`, for networks on one device. Rows come with their network's index.

    Each CPU thread takes whole batches. That scales better than sharing out each layer, and the
    numbers do not depend on how many threads there are.
    """
    device, threads = networks[0][0].device, torch.get_num_threads()
    matrices = [
        torch.tensor(stain.matrix, dtype=torch.float32).to(device) if stain else None
        for _, stain in networks
    ]

    def parts() -> Iterator[tuple[int, np.ndarray]]:
        for batch in batches:
            for index, (network, _) in enumerate(networks):
                size = network.batch_size
                yield from ((index, batch[at : at + size]) for at in range(0, len(batch), size))

    def compute(part: tuple[int, np.ndarray]) -> tuple[int, np.ndarray]:
        index, tiles = part
        network = networks[index][0]
        work = network._on_stream if device.type == "cuda" else network._outputs
        return index, work(tiles, matrices[index])

    workers = _GPU_STREAMS if device.type == "cuda" else threads
    try:
        yield from map_on(_pool(workers), compute, parts(), workers)
    finally:
        use_threads(threads)


@lru_cache(maxsize=2)  # an encoder and a classifier
def prepare_inference(
    file: NetworkFile,
    device: str | None = None,
    precision: str | None = None,
    bfloat16_safe: bool = False,
) -> Inference:
    bfloat16_safe |= file.path in BUILTIN_CLASSIFIERS.values()
    bfloat16_safe |= file.digest in BFLOAT16_SAFE_WEIGHTS
    return Inference(load_network(file), file.design, device, precision, bfloat16_safe)
