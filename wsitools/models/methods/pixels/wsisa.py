"""WSISA (Zhu et al., CVPR 2017): a network for each cohort-wide cluster that predicts survival."""

import logging

import numpy as np

from wsitools.models.methods.learner import Arrays, Fit
from wsitools.models.methods.pixels.groups import GroupLearner, draw_unseen, feature_names
from wsitools.models.methods.pixels.sample import LEFT_OUT
from wsitools.stages.kmeans import cluster_means, kmeans, nearest
from wsitools.survival.metrics import concordance
from wsitools.survival.outcomes import Outcomes

log = logging.getLogger(__name__)

_MOST_VALUES_CLUSTERED = 50_000 * 768
"""50,000 thumbnails of 16 px; fewer of larger ones."""


class Wsisa(GroupLearner):
    score_kind = "selected"

    def fit(self, rows: np.ndarray, outcomes: Outcomes, rng: np.random.Generator) -> Fit:
        tiles = np.flatnonzero(np.isin(self.sample.owners, rows))
        drawn = rng.permutation(tiles)[: _MOST_VALUES_CLUSTERED // self.sample.thumbnails.shape[1]]
        thumbnails = np.asarray(self.sample.thumbnails[drawn], np.float32)
        centres = cluster_means(thumbnails, kmeans(thumbnails, self.options.clusters, rng))
        groups, unseen = self.groups({"centres": centres}, rows), draw_unseen(outcomes, rng)
        trained = self.train_groups(groups, len(centres), rows, outcomes, unseen, rng)

        scores = np.full(len(trained), np.nan)
        for number, group in enumerate(trained):
            if (judged := unseen & ~np.isnan(group.risk)).any():
                scores[number] = concordance(outcomes[judged], group.risk[judged])
        # If none beats chance the best is kept, so that there is still a model to evaluate.
        ranking = np.nan_to_num(scores) + [bool(group.arrays) for group in trained]
        kept = np.flatnonzero(scores > 0.5).tolist() or [int(ranking.argmax())]
        log.info("wsisa: inner C-indices %s; keeping clusters %s", scores.round(2).tolist(), kept)

        names = np.array(feature_names([f"cluster{number}" for number in kept]))
        arrays = self.stored(trained, kept) | {"centres": centres, "names": names}
        return Fit(arrays, np.hstack([trained[number].features for number in kept]), unseen)

    def groups(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        groups = np.full(len(self.sample), LEFT_OUT)
        for tiles in map(self.sample.tiles_of, rows):
            thumbnails = self.sample.thumbnails[tiles].astype(np.float32)
            groups[tiles] = nearest(thumbnails, arrays["centres"])
        return groups

    def shares(self, groups: np.ndarray, group: int, rows: np.ndarray) -> np.ndarray:
        return np.array([np.mean(groups[self.sample.tiles_of(row)] == group) for row in rows])
