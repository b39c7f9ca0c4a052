"""Each kind of model gives what transformers itself gives on the same weights and pixels."""

import json
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.support.networks import MEAN, STD, outputs
from wsitools.errors import SetupError, UsageError, WsitoolsError
from wsitools.vision import fusion
from wsitools.vision.catalog import find_classifier, find_encoder
from wsitools.vision.design import IMAGENET_MEAN, IMAGENET_STD
from wsitools.vision.inference import prepare_inference
from wsitools.vision.networks import build_trunk, load_network
from wsitools.vision.vit_blocks import FusedBlock

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 56}
VIT = TINY | {"intermediate_size": 32}
SWIGLU = TINY | {"use_swiglu_ffn": True}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
TEXT = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 9}
PREPROCESSOR = {"size": 224, "resample": 3, "image_mean": MEAN, "image_std": STD}


def saved(folder, kind, arguments, preprocessor=PREPROCESSOR, **config_changes):
    """A seeded model, which `folder` then holds."""
    torch.manual_seed(0)
    model_class = getattr(transformers, kind)
    model = model_class(model_class.config_class(**arguments)).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | config_changes))
    if preprocessor:
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return model


def scaled(tiles, mean=MEAN, std=STD):
    return torch.tensor((tiles / 255 - mean) / std).float().permute(0, 3, 1, 2)


def features(name, tiles):
    return outputs(prepare_inference(find_encoder(str(name)), "cpu", "float32"), tiles)


def class_token(model, pixels):
    return model.base_model(pixels).last_hidden_state[:, 0]


def pooler(model, pixels):
    return model.base_model(pixels).pooler_output.flatten(1)


def class_token_and_mean_patch(model, pixels):
    tokens = model(pixels).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


@pytest.mark.parametrize(
    ("kind", "arguments", "pool"),
    [
        ("ViTModel", VIT, class_token),
        ("ViTForImageClassification", VIT, class_token),
        ("Dinov2Model", SWIGLU | {"image_size": 448}, class_token),
        ("ResNetForImageClassification", STAGES | {"embedding_size": 8}, pooler),
        ("ConvNextModel", STAGES | {"num_stages": 2}, pooler),
        ("SwinModel", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2]}, pooler),
        (
            "CLIPModel",
            {"vision_config": VIT, "text_config": TEXT, "projection_dim": 5},
            lambda model, pixels: model.visual_projection(model.vision_model(pixels).pooler_output),
        ),
    ],
)
def test_a_folder(kind, arguments, pool, tiles, tmp_path):
    model = saved(tmp_path, kind, arguments)
    np.testing.assert_allclose(features(tmp_path, tiles), pool(model, scaled(tiles)), atol=1e-3)


def test_a_masked_autoencoder_sees_the_whole_tile(tiles, tmp_path):
    model = saved(tmp_path, "ViTMAEModel", VIT | {"mask_ratio": 0.0}, mask_ratio=0.75)
    expected = class_token(model, scaled(tiles))
    np.testing.assert_allclose(features(tmp_path, tiles), expected, atol=1e-3)


HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
HIBOU_CONFIG = {"model_type": "dinov2", "auto_map": {"AutoModel": "modeling_dinov2.Own"}}


@pytest.mark.parametrize(
    ("name", "kind", "arguments", "scaling", "pool"),
    [
        ("phikon", "ViTModel", VIT, (IMAGENET_MEAN, IMAGENET_STD), class_token),
        ("phikon-v2", "Dinov2Model", TINY, (IMAGENET_MEAN, IMAGENET_STD), class_token),
        ("midnight", "Dinov2Model", SWIGLU, (0.5, 0.5), class_token_and_mean_patch),
        ("hibou-b", "Dinov2WithRegistersModel", SWIGLU, HIBOU, pooler),
        ("hibou-l", "Dinov2WithRegistersModel", SWIGLU, HIBOU, pooler),
    ],
)
def test_pathology_models(name, kind, arguments, scaling, pool, tiles, tmp_path):
    model = saved(tmp_path, kind, arguments, None, **HIBOU_CONFIG if "hibou" in name else {})
    expected = pool(model, scaled(tiles, *scaling))
    np.testing.assert_allclose(features(f"{name}={tmp_path}", tiles), expected, atol=1e-3)


@pytest.mark.parametrize("hub_id", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_published_weights_with_their_own_processor(hub_id, tiles):
    if not isinstance(try_to_load_from_cache(hub_id, "model.safetensors"), str):
        pytest.skip(f"needs {hub_id} in Hugging Face's cache")
    model = transformers.AutoModel.from_pretrained(hub_id, local_files_only=True)
    processor = transformers.AutoImageProcessor.from_pretrained(hub_id, local_files_only=True)
    uncropped = {"size": {"height": 224, "width": 224}, "do_center_crop": False}
    pixels = processor(Image.fromarray(tiles[0]), return_tensors="pt", **uncropped)["pixel_values"]
    expected = class_token(model.requires_grad_(False), pixels)
    np.testing.assert_allclose(features(hub_id, tiles[:1]), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "side", "mean", "std"),
    [
        (
            {"size": {"shortest_edge": 256}, "do_center_crop": True, "crop_size": 112},
            112,
            MEAN,
            STD,
        ),
        ({"size": {"height": 112, "width": 112}, "do_normalize": False}, 112, [0] * 3, [1] * 3),
        ({"do_rescale": False}, 224, np.divide(MEAN, 255), np.divide(STD, 255)),
    ],
)
def test_the_preprocessor_gives_size_and_normalisation(changes, side, mean, std, tmp_path):
    saved(tmp_path, "Dinov2Model", TINY, PREPROCESSOR | changes)
    design = find_encoder(str(tmp_path)).design
    np.testing.assert_allclose([design.side, *design.mean, *design.std], [side, *mean, *std], 1e-5)


def test_normalisation_is_never_guessed(tmp_path):
    saved(tmp_path, "Dinov2Model", TINY, None)
    with pytest.raises(WsitoolsError, match=r"no preprocessor_config\.json"):
        find_encoder(str(tmp_path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights.pop("layernorm.weight"), "missing, such as layernorm"),
        (lambda weights: weights.update(registers=torch.ones(2)), "unexpected, such as registers"),
    ],
)
def test_every_weight_must_have_its_place(change, cause, tmp_path):
    saved(tmp_path, "Dinov2Model", TINY)
    weights = {name: w.clone() for name, w in load_file(tmp_path / "model.safetensors").items()}
    change(weights)
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(WsitoolsError, match=cause):
        load_network(find_encoder(str(tmp_path)))


def test_a_stored_design_builds_the_same_layers_again(tiles, tmp_path):
    saved(tmp_path, "ViTModel", VIT)
    encoder = find_encoder(str(tmp_path))
    loaded, rebuilt = load_network(encoder).trunk, build_trunk(encoder.design, 0).eval()
    rebuilt.load_state_dict(loaded.state_dict())
    torch.testing.assert_close(rebuilt(scaled(tiles)), loaded(scaled(tiles)))


def test_a_repositorys_code_is_never_run(tmp_path):
    saved(tmp_path, "Dinov2Model", TINY, auto_map={"AutoModel": "own.Model"})
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match="own code, which wsitools never runs"):
        find_encoder(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_no_kernels_are_taken_from_the_hub(tmp_path):
    saved(tmp_path, "Dinov2Model", TINY)
    assert not load_network(find_encoder(str(tmp_path))).trunk.encoder.use_kernels


def test_a_config_cannot_name_a_kernel_to_download(tmp_path):
    saved(tmp_path, "Dinov2Model", TINY, attn_implementation="someone/kernel")
    assert "attn_implementation" not in find_encoder(str(tmp_path)).design.arguments


@pytest.mark.parametrize("name", ["conch", "MahmoodLab/CONCH", "hf-hub:xiangjx/musk@main"])
def test_a_model_that_needs_its_own_package_says_to_bring_features(name):
    with pytest.raises(UsageError, match=r"extract its features .* \.h5"):
        find_encoder(name)


def test_without_the_extra_its_install_command_is_named(tmp_path, monkeypatch):
    saved(tmp_path, "Dinov2Model", TINY)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(SetupError, match=r"pip install 'transformers>=5\.0'"):
        find_encoder(str(tmp_path))


def test_an_encoder_is_no_classifier(tmp_path):
    saved(tmp_path, "ViTForImageClassification", VIT)
    with pytest.raises(UsageError, match="classifier train"):
        find_classifier(str(tmp_path))


@pytest.mark.parametrize(
    ("kind", "arguments", "fused"),
    [
        ("ViTModel", VIT, 2),
        ("Dinov2Model", SWIGLU, 2),
        ("Dinov2WithRegistersModel", TINY, 2),
        ("ViTModel", VIT | {"hidden_act": "quick_gelu"}, 0),
    ],
)
def test_plain_blocks_are_fused_and_others_kept(tmp_path, tiles, kind, arguments, fused):
    if not fusion._has_onednn(torch.float32):
        pytest.skip("needs a torch with oneDNN")
    model = saved(tmp_path, kind, arguments | {"num_hidden_layers": 2})
    inference = prepare_inference(find_encoder(str(tmp_path)), "cpu", "float32")
    assert sum(isinstance(layer, FusedBlock) for layer in inference._network.modules()) == fused
    expected = class_token(model, scaled(tiles))
    np.testing.assert_allclose(outputs(inference, tiles), expected, atol=1e-4)
