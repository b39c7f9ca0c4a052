"""The one loop that takes tiles through any network."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from wsitools.errors import WsitoolsError
from wsitools.vision.blueprint import Blueprint
from wsitools.vision.devices import choose_device, choose_precision, computing_in, use_threads
from wsitools.vision.fusion import fuse
from wsitools.vision.model import Model
from wsitools.vision.stain import LIGHT, Stain

__all__ = ["Network", "choose_device", "normalise", "output_width", "restain", "use_threads"]

log = logging.getLogger(__name__)

# Batches are sized in pixels: on CPU to stay in cache, on GPU to fill it.
_BATCH_PIXELS = {"cpu": 8 * 224**2, "cuda": 256 * 224**2}


class Network:
    """Gives probabilities if the blueprint has classes, and else features."""

    def __init__(
        self,
        model: Model,
        blueprint: Blueprint,
        device: str | None = None,
        precision: str | None = None,
        tolerant: bool = False,
    ) -> None:
        self.device = choose_device(device)
        self.dtype = choose_precision(precision, self.device, tolerant)
        self.batch_size = max(1, _BATCH_PIXELS[self.device.type] // blueprint.side**2)
        self._blueprint = blueprint
        self.width = output_width(model, blueprint)
        model.trunk = fuse(model.trunk, self.device, self.dtype)
        for layer in model.trunk.modules():
            if type(layer) in (nn.Conv2d, nn.Linear):
                layer.to(self.dtype)  # once, where autocast would do it for every batch
        try:
            self._model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        except torch.OutOfMemoryError as error:
            raise self._too_large() from error

    def run(
        self, batches: Iterable[np.ndarray], stain: Stain | None = None
    ) -> Iterator[np.ndarray]:
        """A float32 N×width array for each uint8 N×H×W×3 batch, of any N."""
        matrix = torch.tensor(stain.matrix, dtype=torch.float32).to(self.device) if stain else None
        on_gpu = self.device.type == "cuda"
        started: deque[tuple[list[Tensor], torch.cuda.Event | None]] = deque()
        for batch in batches:
            parts = self._start(torch.from_numpy(np.require(batch, requirements="CW")), matrix)
            event = torch.cuda.current_stream(self.device).record_event() if on_gpu else None
            started.append((parts, event))
            if len(started) > on_gpu:  # A GPU works on this batch while we hand over the last.
                yield self._finish(*started.popleft())
        while started:
            yield self._finish(*started.popleft())

    def _start(self, tiles: Tensor, matrix: Tensor | None) -> list[Tensor]:
        parts = [torch.empty(0, self.width)]
        while len(tiles):
            try:
                parts.append(self._forward(tiles[: self.batch_size], matrix))
            except torch.OutOfMemoryError as error:
                if self.batch_size == 1:
                    raise self._too_large() from error
                self.batch_size //= 2
                log.info("out of GPU memory: going on with %d tiles a batch", self.batch_size)
            else:
                tiles = tiles[len(parts[-1]) :]
        return parts

    @torch.inference_mode()
    def _forward(self, tiles: Tensor, matrix: Tensor | None) -> Tensor:
        count = len(tiles)
        if self.device.type == "cuda":
            tiles = tiles.pin_memory().to(self.device, non_blocking=True).float()
        pixels = _resize(tiles, self._blueprint).float()
        if matrix is not None:
            pixels = restain(pixels, matrix)
        if self.device.type == "cpu" and count < self.batch_size:
            # Kernels, and so roundings, vary with the batch's shape. Ours never changes.
            pixels = torch.cat(
                [pixels, pixels.new_zeros(self.batch_size - count, *pixels.shape[1:])]
            )
        pixels = normalise(pixels, self._blueprint)
        with computing_in(self.dtype, self.device):
            output = self._model(pixels)
        if self._blueprint.classes:
            output = output.softmax(1)
        return output[:count].to("cpu", non_blocking=True)

    def _finish(self, parts: list[Tensor], event: torch.cuda.Event | None) -> np.ndarray:
        if event is not None:
            event.synchronize()
        output = np.concatenate([part.numpy() for part in parts])
        if not np.isfinite(output).all():
            halved = self.dtype == torch.float16
            remedy = "give --precision bfloat16 or float32" if halved else "check its weights"
            raise WsitoolsError(f"the network's output is not finite; {remedy}")
        return output

    def _too_large(self) -> WsitoolsError:
        return WsitoolsError(
            f"the network does not fit in the memory of {self.device}; free it, or give --device cpu"
        )


@torch.no_grad()
def output_width(model: Model, blueprint: Blueprint) -> int:
    try:
        _, width = model(torch.zeros(1, 3, blueprint.side, blueprint.side)).shape
    except (RuntimeError, AssertionError, ValueError, AttributeError) as error:
        raise WsitoolsError(
            f"{blueprint.architecture} gives no row of numbers for a tile of {blueprint.side} px "
            f"({str(error).splitlines()[0]}); check its config.json"
        ) from error
    return width


def _resize(tiles: Tensor, blueprint: Blueprint) -> Tensor:
    """N×H×W×3, whole, to the network's side. The filters are Pillow's, as in training."""
    side = (blueprint.side, blueprint.side)
    if tiles.shape[1:3] == side:
        return tiles
    resized = nn.functional.interpolate(
        tiles.permute(0, 3, 1, 2), side, mode=blueprint.interpolation, antialias=True
    )
    return resized.clamp_(0, 255).permute(0, 2, 3, 1).contiguous()


def restain(pixels: Tensor, matrix: Tensor) -> Tensor:
    """Applies a `Stain` to float N×H×W×3 pixels, from 0 to 255, which it overwrites."""
    absorbed = pixels.add_(1).div_(LIGHT).log_() @ matrix
    return absorbed.exp_().mul_(LIGHT).sub_(1).clamp_(0, 255)


def normalise(pixels: Tensor, blueprint: Blueprint) -> Tensor:
    """Float N×H×W×3 from 0 to 255, overwritten, to the network's N×3×H×W, channels last."""
    scale, shift = _row_scaling(blueprint.mean, blueprint.std, pixels.shape[2], pixels.device)
    return pixels.mul_(scale).add_(shift).permute(0, 3, 1, 2)


@cache
def _row_scaling(
    mean: tuple[float, ...], std: tuple[float, ...], width: int, device: torch.device
) -> Tensor:
    """Spelled out for a whole row of pixels, since three numbers are too few to vectorise."""
    scaling = torch.tensor(np.array([np.divide(1 / 255, std), -np.divide(mean, std)]))
    return scaling[:, None].repeat(1, width, 1).to(device, torch.float32)
