"""Fused blocks give what timm's own give."""

import numpy as np
import pytest
import torch
from timm.layers import SwiGLUPacked
from timm.models.vision_transformer import ParallelScalingBlock, ResPostBlock

from tests.support.networks import cosines, outputs
from wsitools.vision import fusion, vit_blocks
from wsitools.vision.design import NetworkDesign
from wsitools.vision.inference import Inference
from wsitools.vision.networks import Network
from wsitools.vision.vit_blocks import FusedBlock, fuse_blocks

pytestmark = pytest.mark.skipif(not fusion._has_onednn(torch.float32), reason="needs oneDNN")

PIXELS = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
PLAIN = [
    {},
    {"qkv_bias": False},
    {"init_values": 0.5, "reg_tokens": 4, "no_embed_class": True},
    {"mlp_layer": SwiGLUPacked, "act_layer": "silu", "global_pool": ""},
    {"global_pool": "avg"},
    {"global_pool": "map"},
    {"num_classes": 3},
]
OTHER = [
    {"qk_norm": True},
    {"act_layer": "gelu_tanh"},
    {"norm_layer": "rmsnorm"},
    {"block_fn": ResPostBlock},
    {"block_fn": ParallelScalingBlock},
]


@pytest.fixture
def vit(timm_model):
    def build(**arguments):
        small = {"img_size": 64, "embed_dim": 24, "depth": 2, "num_heads": 3, "num_classes": 0}
        model = timm_model("vit_tiny_patch16_224", **small | arguments)
        for weight in model.parameters():
            weight += 0.2 * torch.randn_like(weight)
        return model

    return build


@pytest.mark.parametrize("arguments", PLAIN + OTHER, ids=str)
def test_plain_blocks_are_fused_and_others_kept(vit, arguments):
    model = vit(**arguments)
    expected = model(PIXELS)
    fuse_blocks(model, torch.float32)
    assert [isinstance(block, FusedBlock) for block in model.blocks] == [arguments in PLAIN] * 2
    torch.testing.assert_close(model(PIXELS), expected, atol=1e-4, rtol=0)


def test_many_tokens_get_the_same_attention(vit, monkeypatch):
    monkeypatch.setattr(vit_blocks, "_MOST_TOKENS_AT_ONCE", 4)
    expected = (model := vit())(PIXELS)
    fuse_blocks(model, torch.float32)
    torch.testing.assert_close(model(PIXELS), expected, atol=1e-4, rtol=0)


def test_bfloat16_is_close_and_depends_on_no_other_tile(vit, tiles):
    exact, halved = (
        Inference(Network(vit()), NetworkDesign("vit", 64), "cpu", precision)
        for precision in ("float32", "bfloat16")
    )
    together = outputs(halved, tiles)
    assert cosines(together, outputs(exact, tiles)).min() > 0.999
    np.testing.assert_array_equal(together, outputs(halved, *tiles[:, None]))
