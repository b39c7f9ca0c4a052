"""What a network is apart from its weights: its layers, and how it wants its pixels."""

from dataclasses import dataclass, field
from typing import Any

SHORT_RESNET = "resnet18-short"  # ResNet-18 without its last stage
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
DEFAULT_SIZE = 224
DEFAULT_MPP = 0.5
MAX_SIDE = 2048


@dataclass(frozen=True)
class Blueprint:
    architecture: str
    side: int = DEFAULT_SIZE  # pixels of the network's input, to which a whole tile is resized
    interpolation: str = "bicubic"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    levelled: bool = False  # whether each tile's stain is first brought to one strength
    arguments: dict[str, Any] = field(default_factory=dict)  # for timm
    classes: tuple[str, ...] = ()
    size: int = DEFAULT_SIZE  # pixels of the tiles that a classifier is made for
    mpp: float = DEFAULT_MPP  # and their resolution

    def __post_init__(self) -> None:
        # One spelling of each value, whichever file it came from, so that hashes agree.
        object.__setattr__(self, "mean", tuple(map(float, self.mean)))
        object.__setattr__(self, "std", tuple(map(float, self.std)))
        object.__setattr__(self, "classes", tuple(map(str, self.classes)))
        object.__setattr__(self, "mpp", float(self.mpp))
        if len(self.mean) != 3 or len(self.std) != 3 or min(self.std) <= 0:
            raise ValueError("mean and std must be three numbers each, and std above 0")
        if not all(isinstance(n, int) and 16 <= n <= MAX_SIDE for n in (self.side, self.size)):
            raise ValueError(f"its tiles must be 16 to {MAX_SIDE} pixels wide")
        if not 0 < self.mpp < 100:
            raise ValueError(f"its resolution of {self.mpp} µm/px is implausible")
