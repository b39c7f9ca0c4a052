"""On CPU, a vision transformer's blocks give way to ours, which give the same numbers sooner.

PyTorch's own linear layers and attention use MKL, which on AMD's processors reaches under half of
oneDNN's rate.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Of transformers' kinds of model. Others, such as Swin, have the same layers and another attention.
_PLAIN_KINDS = ("vit", "dinov2", "dinov2_with_registers")
_MOST_TOKENS_AT_ONCE = 1500  # Beyond, the scores of all pairs would take too much memory.
_USUAL_ROWS = 512


class _Product(nn.Module):
    """Linear layers side by side, with each output times its `gain`."""

    def __init__(self, layers: Sequence[nn.Linear], gain: Tensor | float = 1.0) -> None:
        super().__init__()
        weight = torch.cat([layer.weight for layer in layers])
        self.weight = weight.mul_(torch.as_tensor(gain)[..., None])
        self.bias = gain * torch.cat(
            [torch.zeros(len(each.weight)) if each.bias is None else each.bias for each in layers]
        )

    def pack(self, dtype: torch.dtype) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight.to(dtype), _USUAL_ROWS)

    def forward(self, x: Tensor, activation: str = "none") -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        return linear(x.to(self.weight.dtype), self.weight, self.bias, activation, [], "none")


class FusedBlock(nn.Module):
    """Takes the layers of `block` in their order, since each release names them differently."""

    def __init__(self, block: nn.Module, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.class_token_only = False
        """For the last block, where nothing reads the other tokens."""
        self.norms = nn.ModuleList(m for m in block.modules() if isinstance(m, nn.LayerNorm))
        linear = [m for m in block.modules() if isinstance(m, nn.Linear)]
        others = (m for m in block.modules() if not isinstance(m, nn.Linear | nn.LayerNorm))
        # What is left is each branch's layer scale, if it has one.
        gains: list[Any] = [p for m in others for p in m.parameters(recurse=False)] or [1.0, 1.0]
        width = linear[0].in_features
        split = 1 if linear[0].out_features == 3 * width else 3  # layers for q, k and v
        queries_scaled = torch.ones(3 * width)
        queries_scaled[:width] = (width / heads) ** -0.5
        self.qkv = _Product(linear[:split], queries_scaled)
        self.attended = _Product([linear[split]], gains[0])
        self.up, self.down = _Product(linear[split + 1 : -1]), _Product(linear[-1:], gains[1])
        self.is_gated = len(self.up.weight) == 2 * linear[-1].in_features

    def forward(self, x: Tensor, *_: object, **__: object) -> Tensor:
        x = x.float()  # The sum of all blocks keeps its precision.
        q, k, v = self.qkv(self.norms[0](x)).unflatten(2, (3, self.heads, -1)).unbind(2)
        if self.class_token_only:
            x, q = x[:, :1], q[:, :1]
        x = x + self.attended(_attention(q, k, v).flatten(2))
        if self.is_gated:
            gate, values = self.up(self.norms[1](x)).chunk(2, 2)
            return x.add_(self.down(functional.silu(gate).mul_(values)))
        return x.add_(self.down(self.up(self.norms[1](x), "gelu")))


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """All are tiles × tokens × heads × features, and the queries are scaled."""
    if q.dtype == torch.float32 and 1 < q.shape[1] <= _MOST_TOKENS_AT_ONCE:
        return torch.stack(list(map(_attention_by_convolution, q, k, v)))
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    if q.shape[2] > _MOST_TOKENS_AT_ONCE:
        return functional.scaled_dot_product_attention(q, k, v, scale=1).transpose(1, 2)
    weights = (k @ q.contiguous().mT).softmax(2)  # Down the columns is the quicker way.
    return (weights.mT @ v).transpose(1, 2)


def _attention_by_convolution(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """For one tile. In float32, only a grouped convolution gets oneDNN to multiply each head."""
    tokens, heads, _ = q.shape

    def product(x: Tensor, weight: Tensor) -> Tensor:
        image = x.reshape(1, tokens, 1, -1).permute(0, 3, 1, 2)
        filters, geometry = weight.flatten(0, 1)[..., None, None], ([0, 0], [1, 1], [1, 1], heads)
        convolve = torch.ops.mkldnn._convolution_pointwise
        result = convolve(image, filters, None, *geometry, "none", [], None)
        return result.permute(0, 2, 3, 1).view(tokens, heads, -1)

    return product(product(q, k.transpose(0, 1)).softmax(2), v.permute(1, 2, 0))


@torch.no_grad()
def fuse_blocks(trunk: Any, dtype: torch.dtype) -> bool:
    """Whether it is a plain vision transformer. A block that ours does not match stays as it is."""
    config: Any = getattr(getattr(trunk, "encoder", None), "config", None)
    if getattr(config, "model_type", None) in _PLAIN_KINDS:
        blocks = next(m for m in trunk.modules() if isinstance(m, nn.ModuleList))
        heads, class_token_only = config.num_attention_heads, not trunk.all_tokens
    elif type(trunk).__name__ == "VisionTransformer":  # timm's
        blocks = trunk.blocks
        heads = next((m.num_heads for m in blocks.modules() if hasattr(m, "num_heads")), 1)
        class_token_only = trunk.global_pool == "token" and trunk.attn_pool is None
    else:
        return False
    for index in range(len(blocks)):
        if fused := _matching(blocks[index], heads):
            for product in (fused.qkv, fused.attended, fused.up, fused.down):
                product.pack(dtype)
            fused.class_token_only = class_token_only and index == len(blocks) - 1
            blocks[index] = fused
    return True


def _matching(block: nn.Module, heads: int) -> FusedBlock | None:
    try:
        fused = FusedBlock(block, heads)
        width = fused.qkv.weight.shape[1]
        # Small, or the tokens themselves would hide what the block adds to them.
        tokens = torch.randn(1, 5, width, generator=torch.Generator().manual_seed(0)) / 100
        expected = block(tokens)
        return fused if (fused(tokens) - expected).norm() <= 2e-5 * expected.norm() else None
    except (RuntimeError, IndexError, TypeError, ValueError):  # It has other parts.
        return None
