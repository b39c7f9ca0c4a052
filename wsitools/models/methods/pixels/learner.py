"""What the methods on pixels share, and the plainest of them: one DeepConvSurv for all tiles."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from wsitools.cohort.cohort import Cohort
from wsitools.errors import WsitoolsError
from wsitools.files.tables import TileTable
from wsitools.models.methods.learner import Arrays, Fit, Learner, nested, part
from wsitools.models.methods.pixels import tile_networks
from wsitools.models.methods.pixels.sample import Sample
from wsitools.models.methods.pixels.tile_networks import FEATURES, TileNetwork
from wsitools.models.methods.training import (
    batches,
    restore,
    train,
    training_device,
    training_dtype,
    weights_of,
)
from wsitools.options import Options
from wsitools.survival.outcomes import Outcomes
from wsitools.vision.devices import computing_in

TileResults = tuple[np.ndarray, np.ndarray]
"""Tiles by their numbers in the sample, and a result for each."""

_CALIBRATION_TILES = 256
_PREDICTION_BATCH = {"cpu": 16, "cuda": 256}


class PixelLearner(Learner):
    def __init__(self, cohort: Cohort, options: Options) -> None:
        super().__init__(cohort, options)
        self.backbone: str | None = vars(options).get("backbone")
        self.device = training_device(cohort.settings)
        self.sample = Sample(cohort, options, self.strata)

    def strata(self, table: TileTable) -> np.ndarray:
        """A number for each tile; each stratum is sampled at the same rate."""
        return np.zeros(len(table), int)

    def profile(self) -> np.ndarray:
        rows = np.full((len(self.cohort), self.sample.colours.shape[1]), np.nan)
        for row in np.unique(self.sample.owners):
            rows[row] = self.sample.colours[self.sample.tiles_of(row)].mean(axis=0)
        return rows

    def score_tiles(self, arrays: Arrays, row: int) -> np.ndarray:
        """Every tile is read, since a map of the sample alone would be mostly gaps."""
        patient = self.cohort.patients[row]
        alone = Cohort([patient], self.cohort.settings, worker=self.cohort.worker)
        scores = np.full(patient.tiles, np.nan, np.float32)
        with closing(type(self)(alone, self.options.replace(sample=1, max_sample=0))) as whole:
            for tiles, risks in whole.tile_risks(arrays, np.array([0])):
                scores[whole.sample.places[tiles]] = risks
        return scores

    @abstractmethod
    def tile_risks(self, arrays: Arrays, rows: np.ndarray) -> Iterator[TileResults]:
        """Those tiles of these patients that a network reads, with their risks."""

    def check_trainable(self) -> None:
        self._build()

    def close(self) -> None:
        self.sample.close()

    def train_network(
        self, chosen: np.ndarray, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """The weights learned from these patients' `chosen` tiles; empty if none of them died."""
        position = np.full(len(self.cohort), -1)
        position[rows] = np.arange(len(rows))
        tiles = np.flatnonzero(chosen & (position[self.sample.owners] >= 0))
        owners = position[self.sample.owners[tiles]]
        if not outcomes.event[owners].any():
            return {}

        dtype = training_dtype(self.cohort.settings, self.device)

        def risks(network: TileNetwork, items: np.ndarray) -> Tensor:
            with computing_in(dtype, self.device):
                return network(self._pixels(tiles[items]))[:, -1]

        with _repeatable():
            network = train(
                self._build, risks, outcomes[owners], self.options, rng, self.device, owners
            )
            # After a short training, the running statistics still recall their first guess.
            drawn = batches(rng.permutation(tiles)[:_CALIBRATION_TILES], self.options.batch_size)
            update_bn(map(self._pixels, drawn), network)
        layout = {"layout": tile_networks.layout_of(self.backbone)} if self.backbone else {}
        return nested("weights", weights_of(network)) | layout

    def outputs(
        self, arrays: Arrays, chosen: np.ndarray, rows: np.ndarray
    ) -> Iterator[TileResults]:
        """For each patient, the `chosen` tiles, and a row of features and risk for each."""
        if "layout" in arrays:
            network = tile_networks.laid_out(arrays["layout"])
        else:
            network = tile_networks.deep_conv_surv(self.sample.side)
        network = restore(network, part("weights", arrays)).to(self.device)
        size = _PREDICTION_BATCH[self.device.type]
        for row in rows:
            # No batch mixes patients, since rounding varies with a batch's shape.
            tiles = self.sample.tiles_of(row)
            tiles = tiles[chosen[tiles]]
            results = np.empty((len(tiles), FEATURES + 1))
            with torch.inference_mode(), _repeatable():
                for start in range(0, len(tiles), size):
                    batch = self._pixels(tiles[start : start + size])
                    results[start : start + size] = network(batch).cpu().numpy()
            if not np.isfinite(results).all():
                raise WsitoolsError("a network's output is not finite; lower --learning-rate")
            yield tiles, results

    def _build(self) -> TileNetwork:
        if self.backbone:
            return tile_networks.pretrained(self.backbone)
        return tile_networks.deep_conv_surv(self.sample.side)

    def _pixels(self, tiles: np.ndarray) -> Tensor:
        return torch.from_numpy(self.sample.pixels(tiles)).to(self.device)


class DeepConvSurv(PixelLearner):
    """Each tile learns its patient's outcome, and a patient's risk is the mean of the tiles'."""

    def fit(self, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator) -> Fit:
        return Fit(self.train_network(self._every_tile, rows, outcomes, rng))

    def apply(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        return np.array([risks.mean() for _, risks in self.tile_risks(arrays, rows)])

    def tile_risks(self, arrays: Arrays, rows: np.ndarray) -> Iterator[TileResults]:
        for tiles, results in self.outputs(arrays, self._every_tile, rows):
            yield tiles, results[:, -1]

    @property
    def _every_tile(self) -> np.ndarray:
        return np.ones(len(self.sample), bool)


def _repeatable() -> AbstractContextManager[None]:
    """cuDNN's quickest algorithms add in a varying order, and TF32 differs from the CPU."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
