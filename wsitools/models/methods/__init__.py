"""The table of methods and their options. A method's module is imported only when it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsitools.options import Option
from wsitools.stages.cluster import ALGORITHM, K
from wsitools.vision.catalog import find_encoder

if TYPE_CHECKING:
    from wsitools.models.methods.learner import Learner

PERCENTILES = (0, 0.1, 1, 5, 10, 25, 50, 75, 90, 95, 99, 99.9, 100)


@dataclass(frozen=True)
class Method:
    learner: str
    """`module:Class`, within this package."""
    stages: tuple[str, ...] = ("tile", "embed")
    """The stages that its inputs go through, and whose recipes are compared."""
    options: tuple[Option, ...] = ()
    """Each becomes a flag, a keyword, and an attribute of the learner's `options`."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where they differ from those of the options themselves."""
    paper: Mapping[str, Any] = field(default_factory=dict)
    """What `--paper` sets: its options, those of the stages, and `one_slide`."""
    feeds_head: bool = False

    @property
    def has_network(self) -> bool:
        """Each network is from a paper, and scores tiles."""
        return bool(self.paper)

    @property
    def reads_pixels(self) -> bool:
        return self.learner.startswith("pixels.")

    @property
    def can_be_guided(self) -> bool:
        """Whether it has features, for a prior and auxiliary columns to work on."""
        return not self.reads_pixels and self.learner != "tabular:Clinical"

    def load(self) -> "type[Learner]":
        module, name = self.learner.split(":")
        return getattr(import_module(f"{__name__}.{module}"), name)

    def takes(self, name: str) -> bool:
        return any(option.name == name for option in self.options)


_TRAINING = (
    Option(
        "epochs",
        int,
        "Passes over the patients.",
        "N",
        0,  # A network on bags then chooses, by the size of the cohort.
        "on pixels 10; for deepattnmisl, deepmisl and abmil at least 10, and 250 steps; otherwise"
        " at least 4, and 60 steps",
        low=1,
    ),
    Option("learning_rate", float, "Adam's learning rate.", "X", 3e-4, positive=True),
    Option("weight_decay", float, "The L2 penalty.", "X", 5e-4, low=0, high=1000),
    Option("batch_size", int, "Patients a step; for networks on pixels, tiles.", "N", 32, low=2),
    Option(
        "early_stop",
        float,
        "Hold out this share of the patients, and keep the epoch with their lowest loss.",
        "F",
        0.0,
        low=0,
        high=0.5,
    ),
)
_BAGS = (
    *_TRAINING,
    Option(
        "cross_fit",
        bool,
        "Average three networks, each trained without a third of the patients, as by default.",
        default=True,
        flags=("--cross-fit/--no-cross-fit",),
    ),
    Option(
        "linear_path",
        bool,
        "Add ridge Cox regression on the mean feature to the networks' risk, as by default.",
        default=True,
        flags=("--linear-path/--no-linear-path",),
    ),
    Option(
        "step_tiles",
        int,
        "Tiles of a patient that a training step reads; 0 is all. Risks always come from all.",
        "N",
        default_text="5 a cluster; 1024 for abmil, meanpool and --cluster-pool max; all for"
        " deepdismisl, mesonet and maxpool, and for small bags",
        low=0,
    ),
    Option("ensemble", int, "Average N times as many networks.", "N", 1, low=1, high=100),
)
NETWORK_ALONE = {"cross_fit": False, "linear_path": False, "step_tiles": 0}
"""As in the papers, and in the models of version 0.1.0."""

_CLUSTERS = replace(
    K,
    name="clusters",
    help="Phenotype clusters a patient; for wsisa, in the cohort.",
    default_text="as in the tables, else 10",
    flags=("-k", "--clusters"),
)
_LAYERS = Option(
    "layers",
    int,
    "Widths of the layers on each tile, such as 2048,64.",
    "N,...",
    (64,),
    low=1,
    high=8192,
    is_list=True,
)
_PHENOTYPES = (
    *_BAGS,
    _CLUSTERS,
    replace(ALGORITHM, default_text="as in the tables, else kmeans"),
    _LAYERS,
    Option("cluster_pool", str, "Pooling in a cluster.", default="mean", choices=("mean", "max")),
)
_POOL = Option(
    "pool",
    str,
    "Pooling across clusters, or abmil's kind of attention.",
    default="attention",
    choices=("attention", "gated", "mean", "max"),
)
_RANKING = (
    *_BAGS,
    Option(
        "bag_size",
        int,
        "Rank the scores as if every bag were resampled to N tiles; 0 does not.",
        default=0,
        low=0,
        high=10**7,
    ),
)
_TOP = Option(
    "top",
    int,
    "maxpool reads the N highest scores; mesonet the N lowest too.",
    default=10,
    low=1,
    high=10_000,
)
_DICHOTOMIZE = Option(
    "dichotomize",
    bool,
    "Cut each feature in two where survival differs most. On for areas, off for table.",
    default=False,
    flags=("--dichotomize/--no-dichotomize",),
)
_PIXELS = (
    *_TRAINING,
    Option("sample", float, "The share of a slide's tiles to read.", "F", 0.05, low=1e-6, high=1),
    Option("min_sample", int, "But at least N tiles a slide.", "N", 32, low=0),
    Option("max_sample", int, "And at most N; 0 is no limit.", "N", 500, low=0),
)

_PAPER_TRAINING = {
    **NETWORK_ALONE,
    **{"learning_rate": 1e-4, "weight_decay": 5e-4, "epochs": 100, "early_stop": 0.1},
}
_ATTENTION_PAPER = {
    **_PAPER_TRAINING,
    **{"size": 500, "mpp": 0.5, "max_tiles": 600, "encoder": "vgg16", "ensemble": 1},
}
_SCORES_PAPER = {
    **_PAPER_TRAINING,
    **{"size": 224, "mpp": 0.5, "max_tiles": 12_000, "encoder": "tissue", "stain": "macenko"},
    **{"one_slide": True, "bag_size": 12_000, "ensemble": 1},
}
_PIXEL_TRAINING = {"learning_rate": 1e-4, "weight_decay": 0.0, "epochs": 10, "batch_size": 64}
_PIXELS_PAPER = {**_PIXEL_TRAINING, "min_sample": 0, "max_sample": 0}

METHODS: dict[str, Method] = {
    "deepattnmisl": Method(
        "attention:DeepAttnMisl",
        options=(*_PHENOTYPES, _POOL),
        paper={**_ATTENTION_PAPER, "clusters": 6},
    ),
    "deepdismisl": Method(
        "scoring:DeepDisMisl",
        options=(
            *_RANKING,
            Option(
                "percentiles",
                float,
                "Where the sorted tile scores are read.",
                "P,...",
                PERCENTILES,
                low=0,
                high=100,
                is_list=True,
            ),
            Option("neighbours", int, "Scores at each percentile.", "N", 5, low=1, high=101),
            Option("percentile_attention", bool, "Weigh percentiles by attention.", default=False),
        ),
        paper=_SCORES_PAPER,
    ),
    "areas": Method(
        "tabular:Areas",
        stages=("tile", "tissuemap"),
        options=(_DICHOTOMIZE,),
        defaults={"dichotomize": True},
        feeds_head=True,
    ),
    "table": Method("tabular:Table", stages=(), options=(_DICHOTOMIZE,), feeds_head=True),
    "meanfeature": Method("tabular:MeanFeature", feeds_head=True),
    "clinical": Method("tabular:Clinical", stages=(), feeds_head=True),
    "mesonet": Method("scoring:MesoNet", options=(*_RANKING, _TOP), paper=_SCORES_PAPER),
    "meanpool": Method("scoring:MeanPool", options=_BAGS, paper=_SCORES_PAPER),
    "maxpool": Method(
        "scoring:MaxPool", options=(*_RANKING, _TOP), defaults={"top": 1}, paper=_SCORES_PAPER
    ),
    "abmil": Method(
        "attention:AbMil",
        options=(
            *_BAGS,
            _LAYERS,
            replace(_POOL, choices=("attention", "gated")),
            Option(
                "attend_input",
                bool,
                "Attend on the input features, with no --layers before.",
                default=False,
                flags=("--attend-input/--no-attend-input",),
            ),
        ),
        paper={**_ATTENTION_PAPER, "attend_input": True},
    ),
    "deepmisl": Method(
        "attention:DeepMisl", options=_PHENOTYPES, paper={**_ATTENTION_PAPER, "clusters": 6}
    ),
    "tissue-convsurv": Method(
        "pixels.tissues:TissueConvSurv",
        stages=("tile", "tissuemap"),
        options=(
            *_PIXELS,
            Option(
                "tissues",
                str,
                "The tissues that get a network, or all.",
                "CLASS,...",
                ("TUM", "LYM", "STR", "MUC"),
                is_list=True,
            ),
            Option(
                "search_tissues",
                bool,
                "Keep the subset of --tissues that does best within the training patients.",
                default=False,
            ),
            Option(
                "areas",
                bool,
                "Add the five area features, as by default.",
                default=True,
                flags=("--areas/--no-areas",),
            ),
            Option(
                "penalize_areas",
                bool,
                "Penalise the areas like the networks' features.",
                default=False,
            ),
            Option(
                "weighting",
                bool,
                "Weigh each tissue by its share of the tiles, as by default.",
                default=True,
                flags=("--weighting/--no-weighting",),
            ),
            Option(
                "count_glass",
                bool,
                "Take each tissue's share of the whole slide, glass included.",
                default=False,
                flags=("--count-glass/--no-count-glass",),
            ),
        ),
        defaults=_PIXEL_TRAINING,
        paper={**_PIXELS_PAPER, "penalize_areas": True, "count_glass": True},
        feeds_head=True,
    ),
    "deepconvsurv": Method(
        "pixels.learner:DeepConvSurv",
        stages=("tile",),
        options=_PIXELS,
        defaults=_PIXEL_TRAINING,
        paper=_PIXELS_PAPER,
    ),
    "wsisa": Method(
        "pixels.wsisa:Wsisa",
        stages=("tile",),
        options=(
            *_PIXELS,
            _CLUSTERS,
            Option(
                "backbone",
                str,
                "An encoder, such as resnet34, to fine-tune in place of DeepConvSurv.",
                "NAME",
                check=find_encoder,
            ),
            Option("thumbnail", int, "Cluster the tiles at N×N px.", "N", 16, low=1, high=100),
        ),
        defaults=_PIXEL_TRAINING,
        paper={**_PIXELS_PAPER, "thumbnail": 50},
        feeds_head=True,
    ),
}
