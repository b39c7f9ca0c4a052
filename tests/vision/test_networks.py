"""Every layout gives what timm itself gives on the same weights and pixels."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from timm.layers import SwiGLUPacked

from tests.support.networks import MEAN, STD, WSINFER, timm_config
from wsitools.errors import WsitoolsError
from wsitools.vision.catalog import find_classifier, find_encoder
from wsitools.vision.design import IMAGENET_MEAN, IMAGENET_STD
from wsitools.vision.inference import prepare_inference

KATHER = ("BACK", "NORM", "DEB", "TUM", "ADI", "MUC", "MUS", "STR", "LYM")
TINY_VIT = {"embed_dim": 24, "depth": 1, "num_heads": 2}


def plain(model, tiles, side, mean=MEAN, std=STD, resample=Image.BICUBIC):
    pixels = np.stack([Image.fromarray(tile).resize((side, side), resample) for tile in tiles])
    return model(torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2))


def ours(file, tiles):
    return np.concatenate(list(prepare_inference(file, "cpu", "float32").run([tiles])))


def assert_same(outputs, expected):
    errors = np.linalg.norm(outputs - expected.numpy(), axis=1) / expected.norm(dim=1).numpy()
    assert errors.max() < 2e-3


@pytest.mark.parametrize(
    ("architecture", "side"),
    [
        ("resnet18", 224),
        ("resnet50", 64),
        ("resnet10t", 64),
        ("inception_v3", 96),
        ("tf_mobilenetv3_small_minimal_100", 64),
        ("test_efficientnet", 64),
        ("test_convnext", 64),
        ("test_vit", 160),
    ],
)
def test_timm_folder(architecture, side, timm_model, save_folder, tiles):
    model = timm_model(architecture)
    folder = save_folder(model.state_dict(), timm_config(architecture, side))
    model.reset_classifier(0)
    assert_same(ours(find_encoder(str(folder)), tiles), plain(model, tiles, side))


def test_xception_from_a_bare_file(timm_model, save_folder, tiles):
    model = timm_model("legacy_xception", num_classes=0)
    path = save_folder(model.state_dict(), None, "xception.pth") / "xception.pth"
    encoder = find_encoder(f"xception={path}")
    assert (encoder.name, encoder.origin) == ("xception", f"xception={path}")
    assert_same(ours(encoder, tiles[:1]), plain(model, tiles[:1], 299, 0.5, 0.5))


def test_uni_needs_its_row(timm_model, save_folder, tiles):
    model = timm_model("vit_large_patch16_224", init_values=0.5, num_classes=0, **TINY_VIT)
    config = timm_config("vit_large_patch16_224", 224, model_args=TINY_VIT)
    folder = save_folder(model.state_dict(), config, "pytorch_model.bin")
    expected = plain(model, tiles, 224, IMAGENET_MEAN, IMAGENET_STD)
    assert_same(ours(find_encoder(f"uni={folder}"), tiles), expected)
    with pytest.raises(WsitoolsError, match=r"are unexpected.*NAME=PATH"):
        prepare_inference(find_encoder(str(folder)))


def test_virchow_joins_class_token_and_mean_patch(timm_model, save_folder, tiles):
    arguments = {**TINY_VIT, "reg_tokens": 4, "global_pool": "", "num_classes": 0}
    model = timm_model(
        "vit_huge_patch14_224", mlp_layer=SwiGLUPacked, act_layer=torch.nn.SiLU, **arguments
    )
    config = timm_config("vit_huge_patch14_224", 224, model_args=arguments)
    encoder = find_encoder(f"virchow2={save_folder(model.state_dict(), config)}")
    tokens = plain(model, tiles, 224, IMAGENET_MEAN, IMAGENET_STD)
    assert_same(ours(encoder, tiles), torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], 1))


IMAGENET = IMAGENET_MEAN, IMAGENET_STD
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
LUNIT = (0.703230, 0.536065, 0.660966), (0.217165, 0.260816, 0.207235)
UNI2 = {"init_values": 0.5, "mlp_ratio": 5.33334, "no_embed_class": True, "reg_tokens": 8}
UNI2 |= {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}


@pytest.mark.parametrize(
    ("name", "architecture", "arguments", "scaling"),
    [
        ("uni2-h", "vit_giant_patch14_224", UNI2, IMAGENET),
        ("h-optimus-0", "vit_giant_patch14_reg4_dinov2", {"init_values": 0.5}, OPTIMUS),
        ("h-optimus-1", "vit_giant_patch14_reg4_dinov2", {"init_values": 0.5}, OPTIMUS),
        ("gigapath", "vit_giant_patch14_dinov2", {}, IMAGENET),
        ("lunit-dino-8", "vit_small_patch8_224", {}, LUNIT),
        ("lunit-dino-16", "vit_small_patch16_224", {}, LUNIT),
        ("kaiko-s16", "vit_small_patch16_224", {}, (0.5, 0.5)),
    ],
)
def test_foundation_models(name, architecture, arguments, scaling, timm_model, save_folder, tiles):
    model = timm_model(architecture, img_size=224, num_classes=0, **TINY_VIT, **arguments)
    found = find_encoder(f"{name}={save_folder(model.state_dict(), timm_config(architecture))}")
    shrunken = replace(found.design, arguments=found.design.arguments | TINY_VIT)
    assert_same(ours(replace(found, design=shrunken), tiles), plain(model, tiles, 224, *scaling))


def test_tiatoolbox_layout(timm_model, save_folder, tiles):
    model = timm_model("resnet18", num_classes=9)
    parts = [model.conv1, model.bn1, model.act1, model.maxpool]
    parts += [model.layer1, model.layer2, model.layer3, model.layer4]
    saved = torch.nn.ModuleDict(
        {"feat_extract": torch.nn.Sequential(*parts), "classifier": model.fc}
    )
    folder = save_folder(saved.state_dict(), None, "resnet18-kather100k.pth")
    classifier = find_classifier(f"kather100k={folder}")
    assert (classifier.classes, classifier.size, classifier.mpp) == (KATHER, 224, 0.5)
    assert_same(ours(classifier, tiles), plain(model, tiles, 224, 0, 1).softmax(1))


def test_wsinfer_layout(timm_model, save_folder, tiles):
    model = timm_model("resnet10t", num_classes=3)
    classifier = find_classifier(str(save_folder(model.state_dict(), WSINFER)))
    assert (classifier.classes, classifier.size, classifier.mpp) == (
        ("TUM", "Other", "LYM"),
        350,
        0.25,
    )
    expected = plain(model, tiles, 96, resample=Image.BILINEAR).softmax(1)
    assert_same(ours(classifier, tiles), expected)


def test_timm_classifier_must_name_its_classes(timm_model, save_folder, tiles):
    model = timm_model("test_resnet", num_classes=2)
    named = timm_config("test_resnet", label_names={"1": "b", "0": "a"})
    classifier = find_classifier(str(save_folder(model.state_dict(), named)))
    assert classifier.classes == ("a", "b")
    assert_same(ours(classifier, tiles), plain(model, tiles, 64).softmax(1))
    unnamed = save_folder(model.state_dict(), timm_config("test_resnet"), name="unnamed")
    with pytest.raises(WsitoolsError, match="label_names"):
        find_classifier(str(unnamed))
    miscounted = replace(classifier, design=replace(classifier.design, classes=KATHER))
    with pytest.raises(WsitoolsError, match="do not fit"):
        prepare_inference(miscounted)


def test_no_weight_is_left_random(timm_model, save_folder):
    weights = timm_model("test_resnet").state_dict()
    del weights["layer2.0.conv1.weight"]
    with pytest.raises(WsitoolsError, match=r"missing, such as layer2\.0\.conv1\.weight"):
        prepare_inference(find_encoder(str(save_folder(weights, timm_config("test_resnet")))))


def test_files_that_could_run_code_are_refused(save_folder, tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    folder = save_folder({}, WSINFER, "torchscript_model.pt")
    with pytest.raises(WsitoolsError, match="only TorchScript"):
        find_classifier(str(folder))
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(WsitoolsError, match="could run code"):
        prepare_inference(find_classifier(str(folder)))
    assert not (tmp_path / "ran").exists()
