"""From a tile's pixels to a network's input, on the network's device."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from wsitools.vision.blueprint import Blueprint
from wsitools.vision.stain import LIGHT

_STRENGTH = 0.8  # root mean square of a levelled tile's optical density
_NOISE = 0.03  # what bare glass has
_FAINT = 0.15  # below which a tile stays faint, or specks on glass would become tissue


def resize(tiles: Tensor, blueprint: Blueprint) -> Tensor:
    """N×H×W×3, whole, to the network's side. The filters are Pillow's, as in training."""
    side = (blueprint.side, blueprint.side)
    if tiles.shape[1:3] == side:
        return tiles
    resized = nn.functional.interpolate(
        tiles.permute(0, 3, 1, 2), side, mode=blueprint.interpolation, antialias=True
    )
    return resized.clamp_(0, 255).permute(0, 2, 3, 1).contiguous()


def apply_stain(pixels: Tensor, matrix: Tensor) -> Tensor:
    """Applies a `Stain` to float N×H×W×3 pixels, from 0 to 255, which it overwrites."""
    group = math.gcd(pixels.shape[2], 4)  # pixels mixed at once, since three columns are slow
    logs = pixels.add_(1).mul_(1 / LIGHT).log2_().view(-1, 3 * group)
    mixed = (logs @ torch.block_diag(*[matrix] * group)).view(pixels.shape)
    return mixed.exp2_().mul_(LIGHT).sub_(1).clamp_(0, 255)


def normalise(pixels: Tensor, blueprint: Blueprint) -> Tensor:
    """Float N×H×W×3 from 0 to 255, overwritten, to the network's N×3×H×W, channels last."""
    if blueprint.levelled:
        pixels = _level(pixels)
    scale, shift = _row_scaling(blueprint.mean, blueprint.std, pixels.shape[2], pixels.device)
    return pixels.mul_(scale).add_(shift).permute(0, 3, 1, 2)


def _level(pixels: Tensor) -> Tensor:
    """Scales each channel's optical density to one strength, so that pale and dark tiles agree."""
    logs = pixels.add_(1).div_(LIGHT).log_()
    power = logs.square().mean(1).mean(1) + _NOISE**2
    gain = _STRENGTH * (power * (1 + _FAINT**2 / power.mean(1, keepdim=True))).rsqrt()
    logs.mul_(gain[:, None, None].repeat(1, 1, pixels.shape[2], 1))
    return logs.exp_().mul_(LIGHT).clamp_(max=255)


@cache
def _row_scaling(
    mean: tuple[float, ...], std: tuple[float, ...], width: int, device: torch.device
) -> Tensor:
    """Spelled out for a whole row of pixels, since three numbers are too few to vectorise."""
    scaling = torch.tensor(np.array([np.divide(1 / 255, std), -np.divide(mean, std)]))
    return scaling[:, None].repeat(1, width, 1).to(device, torch.float32)
