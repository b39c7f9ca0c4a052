"""Finds an encoder or classifier by name, and identifies it without building it."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from wsitools.errors import UsageError, WsitoolsError
from wsitools.vision import hub
from wsitools.vision.blueprint import Blueprint
from wsitools.vision.classifier_file import read_classifier
from wsitools.vision.layouts import from_timm, read_config
from wsitools.vision.published import CLASSIFIERS, ENCODERS, TOLERANT_WEIGHTS, Published, by_hub_id

if TYPE_CHECKING:
    from wsitools.vision.inference import Network

DEFAULT_ENCODER = "resnet50"
DEFAULT_CLASSIFIER = "builtin"
TISSUE_ENCODER = "tissue"
BUILTIN_PATH = Path(__file__).with_name("builtin.npz")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\S+)?")
_FILE_SUFFIXES = (".npz", ".pt", ".pth", ".bin", ".safetensors")


@dataclass(frozen=True)
class NetworkFile:
    """An encoder, or a classifier if it has `classes`."""

    name: str  # for the recipe: never a path
    origin: str  # text that finds it again
    path: Path
    blueprint: Blueprint
    trained_here: bool = False
    neck: int = 0

    @property
    def classes(self) -> tuple[str, ...]:
        return self.blueprint.classes

    @property
    def mpp(self) -> float:
        return self.blueprint.mpp

    @property
    def size(self) -> int:
        return self.blueprint.size

    @cached_property
    def weights(self) -> str:
        """A hash of all that shapes the output: the weights, the layers and the preprocessing."""
        described = json.dumps([self._digest, asdict(self.blueprint)], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    @cached_property
    def _digest(self) -> str:
        stored = self.path.resolve()
        if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
            return stored.name  # The hub's cache names a large file by its SHA-256.
        with stored.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def load(self, device: str | None = None, precision: str | None = None) -> "Network":
        from wsitools.vision.inference import Network
        from wsitools.vision.model import load_model

        tolerant = self.path == BUILTIN_PATH or self._digest in TOLERANT_WEIGHTS
        return Network(load_model(self), self.blueprint, device, precision, tolerant)


@cache
def find_encoder(name: str) -> NetworkFile:
    found = _find(name, "encoder", TISSUE_ENCODER, ENCODERS)
    return replace(found, blueprint=replace(found.blueprint, classes=()))


@cache
def find_classifier(name: str) -> NetworkFile:
    found = _find(name, "classifier", DEFAULT_CLASSIFIER, CLASSIFIERS)
    if len(found.classes) < 2:
        raise WsitoolsError(
            f"classifier {name} does not name its classes; "
            'list them in its config.json as "label_names", in the order of its outputs'
        )
    if len(set(found.classes)) < len(found.classes):
        raise WsitoolsError(f"classifier {name} has two classes of the same name; rename one")
    return found


def _find(name: str, role: str, builtin: str, table: dict[str, Published]) -> NetworkFile:
    if name.lower() == builtin:
        return NetworkFile(builtin, builtin, BUILTIN_PATH, read_classifier(BUILTIN_PATH)[0], True)
    short, equals, place = name.partition("=")
    if row := table.get(short := short.lower()):
        if equals:
            path = Path(place).expanduser().absolute()
            return _assemble(short, f"{short}={path}", row, partial(_on_disk, path))
        return _download(short, row, f"--{role} {short}=PATH")
    path = Path(name).expanduser().absolute()
    if name and path.is_dir():
        folder = path.resolve().name
        row = replace(by_hub_id(folder), source="")
        return _assemble(folder, str(path), row, partial(_on_disk, path))
    if path.is_file():
        if path.suffix in _FILE_SUFFIXES[1:]:
            raise UsageError(
                f"{name} does not say what network it is for; give the folder that holds it and "
                f"its config.json, or name the network: --{role} NAME={name}"
            )
        return NetworkFile(path.stem, str(path), path, read_classifier(path)[0], True)
    hub_id = re.sub("^hf[-_]hub:", "", name)
    mistyped_path = hub_id == name and (path.parent.is_dir() or name.endswith(_FILE_SUFFIXES))
    if _HUB_ID.fullmatch(hub_id) and not mistyped_path:
        return _download(
            f"hf-hub:{hub_id}", by_hub_id(hub_id), f"--{role} FOLDER, named as the model is"
        )
    if role == "encoder" and "/" not in name and _timm_config(name):
        return _download(name, Published(name), f"--{role} FOLDER")
    raise UsageError(
        f"no {role} '{name}'; give {', '.join([builtin, *table])}, "
        f"{'a timm name, ' if role == 'encoder' else ''}hf-hub:OWNER/NAME, a folder or a file"
    )


def _download(name: str, row: Published, local_form: str) -> NetworkFile:
    try:
        fetch = partial(hub.from_hub, row.source) if "/" in row.source else _by_timm(row.source)
        return _assemble(name, name, row, fetch)
    except hub.Unavailable as error:
        raise WsitoolsError(
            f"{name}: {error}; you can download it on another machine and give {local_form}"
        ) from error


def _assemble(
    name: str, origin: str, row: Published, fetch: Callable[[Sequence[str]], Path]
) -> NetworkFile:
    if row.file:
        blueprint = Blueprint(**row.settings)
    elif row.source and "/" not in row.source:
        blueprint = from_timm(_timm_config(row.source))
    else:
        blueprint = replace(read_config(fetch(["config.json"])), **row.settings)
    arguments = blueprint.arguments | row.arguments
    path = fetch([row.file] if row.file else _WEIGHTS)
    return NetworkFile(name, origin, path, replace(blueprint, arguments=arguments), neck=row.neck)


def _on_disk(place: Path, names: Sequence[str]) -> Path:
    """One of these files in a folder. A file in the folder's place is taken as the weights."""
    if not place.exists():
        raise UsageError(f"{place}: no such file or folder")
    if place.is_file():
        return place if names != ["config.json"] else _on_disk(place.parent, names)
    for name in names:
        if (place / name).is_file():
            return place / name
    scripted = (place / "torchscript_model.pt").exists() and names == _WEIGHTS
    raise WsitoolsError(
        f"{place} holds no {' or '.join(names)}"
        f"{', only TorchScript, which could run code' if scripted else ''}; "
        "copy it from the model's page"
    )


def _timm_config(name: str) -> dict:
    """timm's own record of a name, laid out as config.json, or empty if it has no weights."""
    import timm

    try:
        pretrained = timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        return {}
    if not (pretrained and pretrained.has_weights):
        return {}
    return {"architecture": name.partition(".")[0], "pretrained_cfg": pretrained.to_dict()}


def _by_timm(name: str) -> Callable[[Sequence[str]], Path]:
    pretrained = _timm_config(name)["pretrained_cfg"]
    if not pretrained.get("hf_hub_id"):
        return lambda names: hub.from_url(pretrained["url"])
    file = pretrained.get("hf_hub_filename")
    return lambda names: hub.from_hub(pretrained["hf_hub_id"], [file] if file else names)
