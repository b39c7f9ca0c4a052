"""Networks known by a short name. A new one is a row here."""

from dataclasses import dataclass, field
from typing import Any

from wsitools.vision.design import IMAGENET_MEAN, IMAGENET_STD, SHORT_RESNET


@dataclass(frozen=True)
class Published:
    source: str  # a hub id (owner/name) or a timm name
    overrides: dict[str, Any] = field(default_factory=dict)  # NetworkDesign fields, over its config
    arguments: dict[str, Any] = field(default_factory=dict)  # for its library, over its config's
    file: str | None = None  # its weights, where it has no config.json
    neck: int = 0  # features that `classifier train` puts before the classes


_IMAGENET = {"side": 224, "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
_LUNIT = {
    "side": 224,
    "mean": (0.70322989, 0.53606487, 0.66096631),
    "std": (0.21716536, 0.26081574, 0.20723464),
}
_OPTIMUS = {
    "side": 224,
    "mean": (0.707223, 0.578729, 0.703617),
    "std": (0.211883, 0.230117, 0.177517),
}
_HIBOU = {"side": 224, "mean": (0.7068, 0.5755, 0.722), "std": (0.195, 0.2316, 0.1816)}
_HALVES = {"side": 224, "mean": (0.5,) * 3, "std": (0.5,) * 3}
_BILINEAR = {"interpolation": "bilinear"}
# Hibou's own code is DINOv2 with registers, which transformers has since gained.
_REGISTERS = {"model_type": "dinov2_with_registers", "num_register_tokens": 4, "auto_map": None}
_VIT = {"img_size": 224}
_SWIGLU = {**_VIT, "mlp_layer": "SwiGLUPacked", "act_layer": "silu"}

# TIAToolbox's models take RGB/255, and their classes are not in alphabetical order.
TIATOOLBOX: dict[str, Any] = {
    "side": 224,
    "size": 224,
    "mpp": 0.5,
    "mean": (0, 0, 0),
    "std": (1, 1, 1),
    "classes": ("BACK", "NORM", "DEB", "TUM", "ADI", "MUC", "MUS", "STR", "LYM"),
}

ENCODERS = {
    "resnet50": Published("timm/resnet50.a1_in1k"),
    "vgg16": Published("timm/vgg16.tv_in1k"),
    "inception-v3": Published("timm/inception_v3.tv_in1k"),
    "xception": Published("legacy_xception.tf_in1k", neck=256),
    SHORT_RESNET: Published(
        "timm/resnet18.tv_in1k",
        {"architecture": SHORT_RESNET, "side": 160, "interpolation": "bilinear", "levelled": True},
        file="model.safetensors",
    ),
    "uni": Published("MahmoodLab/UNI", _IMAGENET, {**_VIT, "init_values": 1e-5}),
    "uni2-h": Published(
        "MahmoodLab/UNI2-h",
        _IMAGENET,
        {
            "patch_size": 14,
            "depth": 24,
            "num_heads": 24,
            "embed_dim": 1536,
            "init_values": 1e-5,
            "mlp_ratio": 2.66667 * 2,
            "no_embed_class": True,
            "reg_tokens": 8,
            **_SWIGLU,
        },
    ),
    "virchow2": Published("paige-ai/Virchow2", _IMAGENET, {"global_pool": "", **_SWIGLU}),
    "h-optimus-0": Published("bioptimus/H-optimus-0", _OPTIMUS, {**_VIT, "init_values": 1e-5}),
    "h-optimus-1": Published("bioptimus/H-optimus-1", _OPTIMUS, {**_VIT, "init_values": 1e-5}),
    "gigapath": Published("prov-gigapath/prov-gigapath", _IMAGENET, _VIT),
    "lunit-dino-8": Published("1aurent/vit_small_patch8_224.lunit_dino", _LUNIT, _VIT),
    "lunit-dino-16": Published("1aurent/vit_small_patch16_224.lunit_dino", _LUNIT, _VIT),
    "kaiko-s16": Published(
        "1aurent/vit_small_patch16_224.kaiko_ai_towards_large_pathology_fms",
        _HALVES,
        _VIT,
    ),
    "phikon": Published("owkin/phikon", _IMAGENET | _BILINEAR),
    "phikon-v2": Published("owkin/phikon-v2", _IMAGENET),
    "midnight": Published("kaiko-ai/midnight", _HALVES | _BILINEAR, {"all_tokens": True}),
    "hibou-b": Published("histai/hibou-b", _HIBOU, _REGISTERS),
    "hibou-l": Published("histai/hibou-L", _HIBOU, _REGISTERS),
}

# By short name, or the last part of a hub id.
NEED_OWN_CODE = {
    *("conch", "conch_v1", "conch_v15", "conchv1_5", "conch1_5", "titan"),
    *("musk", "ctranspath", "chief", "path-foundation"),
}

CLASSIFIERS = {
    name: Published(
        "TIACentre/TIAToolbox_pretrained_weights",
        {"architecture": architecture, **TIATOOLBOX},
        file=f"{architecture}-kather100k.pth",
    )
    for name, architecture in [("kather100k", "resnet18"), ("kather100k-resnet50", "resnet50")]
}

# SHA-256 of the published weights whose features keep a cosine of 0.999 in bfloat16.
BFLOAT16_SAFE_WEIGHTS = {
    "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"
}  # resnet50
# These do too. But stored models may have learnt from float32, so a recipe must allow it.
BFLOAT16_SAFE_TRANSFORMERS = {
    # timm/vit_small_patch16_224.dino
    "8d4795b8e4e327c6d841e15a2e3e6d88c45346256a43f8cdae8c26d92c806f7a",
    # timm/vit_small_patch16_224.augreg_in21k_ft_in1k
    "79c03c635cdfd798a364a9d8c4e5c0b7255b975ea2c9616046d4f77ab01435aa",
    # timm/vit_base_patch16_224.augreg2_in21k_ft_in1k
    "32aa17d6e17b43500f531d5f6dc9bc93e56ed8841b8a75682e1bb295d722405b",
    # google/vit-base-patch16-224
    "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
}


def by_hub_id(hub_id: str) -> Published:
    """A hub id, or a folder named as its last part, gets the overrides of its row."""
    repository = hub_id.partition("@")[0].lower()
    if repository.endswith(".tiatoolbox-kather100k"):
        return Published(hub_id, TIATOOLBOX)
    for row in ENCODERS.values():
        source = row.source.lower()
        if repository in (source, source.partition("/")[2]) and not row.file:
            return Published(hub_id, row.overrides, row.arguments, neck=row.neck)
    return Published(hub_id)
