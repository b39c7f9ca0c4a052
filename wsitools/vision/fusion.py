"""Rewrites a network to give the same numbers in fewer passes over memory."""

import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from wsitools.vision.devices import has_private_functions
from wsitools.vision.resnet import ResNet
from wsitools.vision.vit_blocks import fuse_blocks


class PackedConv(nn.Module):
    """On CPU: convolution, optional shortcut and ReLU in one oneDNN call, weights laid out once."""

    def __init__(self, conv: nn.Conv2d, relu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = conv.weight.detach().to(dtype)
        self.bias = None if conv.bias is None else conv.bias.detach()  # Rounding it costs accuracy.
        self.geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self.activation = "relu" if relu else "none"

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        x = x.to(self.weight.dtype)
        if not (weight := self.weight).is_mkldnn:  # The best layout depends on the input's shape.
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            self.weight = reorder(weight, *self.geometry, x.shape)
        if shortcut is None:
            convolve = torch.ops.mkldnn._convolution_pointwise
            return convolve(x, self.weight, self.bias, *self.geometry, self.activation, [], None)
        assert self.bias is not None
        conv = (self.weight, self.bias.to(x.dtype), *self.geometry)  # This call wants one type.
        add_to = torch.ops.mkldnn._convolution_pointwise_.binary
        return add_to(shortcut.to(x.dtype), x, *conv, "add", None, self.activation, [], None)


def fuse(trunk: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """For inference only. `trunk` is used up."""
    packs = device.type == "cpu" and dtype != torch.float16 and _has_onednn(dtype)
    if not any(isinstance(module, nn.Conv2d) and _is_spatial(module) for module in trunk.modules()):
        if packs and fuse_blocks(trunk, dtype):
            _pack_patch_embedding(trunk)
        return trunk
    try:
        traced = fx.symbolic_trace(trunk)
    except Exception:  # Control flow that depends on the input: such a network runs as it is.
        return trunk
    convs = [node for node in traced.graph.nodes if type(_module(traced, node)) is nn.Conv2d]
    targets = [node.target for node in convs]
    for node in convs:
        if targets.count(node.target) == 1:  # A shared layer may have several batch norms.
            _fold_batch_norm(traced, node)
            if packs:
                exact = str(node.target).startswith(getattr(trunk, "float32_layers", ()))
                _pack(traced, node, torch.float32 if exact else dtype, isinstance(trunk, ResNet))
    traced.delete_all_unused_submodules()
    traced.recompile()
    return traced


def _pack_patch_embedding(trunk: nn.Module) -> None:
    """In float32 always: bfloat16 would round away what little detail a pale tile has."""
    for parent in list(trunk.modules()):
        for name, conv in parent.named_children():
            if type(conv) is nn.Conv2d and conv.padding == (0, 0):
                setattr(parent, name, PackedConv(conv, relu=False, dtype=torch.float32))


def _is_spatial(conv: nn.Conv2d) -> bool:
    """False for a transformer's patch embedding."""
    return conv.kernel_size != conv.stride


def _has_onednn(dtype: torch.dtype) -> bool:
    if not (torch.backends.mkldnn.is_available() and has_private_functions()):
        return False
    return torch.cpu._is_avx2_supported() and (
        dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _module(traced: fx.GraphModule, node: fx.Node | None) -> nn.Module | None:
    return traced.get_submodule(str(node.target)) if node and node.op == "call_module" else None


def _readers(node: fx.Node) -> list[fx.Node]:
    """Those that read its values. A look at its shape is indifferent to what we fold in."""
    return [user for user in node.users if user.target is not getattr]


def _only_reader(traced: fx.GraphModule, node: fx.Node) -> fx.Node | None:
    while len(readers := _readers(node)) == 1:
        if not isinstance(_module(traced, readers[0]), nn.Identity):
            return readers[0]
        _absorb(traced, node, readers[0])
    return None


def _absorb(traced: fx.GraphModule, node: fx.Node, follower: fx.Node) -> None:
    follower.replace_all_uses_with(node)
    traced.graph.erase_node(follower)


def _fold_batch_norm(traced: fx.GraphModule, node: fx.Node) -> None:
    follower = _only_reader(traced, node)
    norm = _module(traced, follower)
    if follower and type(norm) is nn.BatchNorm2d:
        statistics: list[Any] = [
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        ]
    elif follower and follower.target is nn.functional.batch_norm:  # timm's BatchNormAct2d
        given = [*follower.args[1:3], *map(follower.kwargs.get, ("eps", "weight", "bias"))]
        statistics = [
            operator.attrgetter(str(value.target))(traced) if isinstance(value, fx.Node) else value
            for value in given
        ]
    else:
        return
    conv = traced.get_submodule(str(node.target))
    conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)  # type: ignore[arg-type]
    _absorb(traced, node, follower)


def _pack(traced: fx.GraphModule, node: fx.Node, dtype: torch.dtype, residual: bool) -> None:
    """If `residual`, nothing reads a shortcut after its sum, which can then overwrite it."""
    conv = _module(traced, node)
    assert isinstance(conv, nn.Conv2d)
    if isinstance(conv.padding, str) or conv.padding_mode != "zeros":
        return
    follower = _only_reader(traced, node)
    if residual and follower and follower.target is operator.add and follower.args[1] is node:
        node.args = (*node.args, follower.args[0])
        _absorb(traced, node, follower)
        follower = _only_reader(traced, node)
    relu = follower is not None and _is_relu(traced, follower)
    if follower and relu:
        _absorb(traced, node, follower)
    traced.add_submodule(str(node.target), PackedConv(conv, relu, dtype))


def _is_relu(traced: fx.GraphModule, node: fx.Node) -> bool:
    return type(_module(traced, node)) is nn.ReLU or (node.op, node.target) == (
        "call_method",
        "relu_",
    )
