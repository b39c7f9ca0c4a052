"""Random survival forests and gradient-boosted trees, stored as flat arrays of nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from wsitools.models.heads.training import CoxLoss, Head, TrainingSet, cox_weights
from wsitools.models.heads.tuning import STEPS, fit_boosted, loss_scorer
from wsitools.options import Option
from wsitools.seeds import generator
from wsitools.survival.outcomes import Outcomes
from wsitools.threads import usable_cores

MAX_PATIENTS_PER_TREE = 1000
MAX_TIME_STEPS = 50
LEARNING_RATE = 0.1


def tree_parameters(patients: int, columns: int, seed: int) -> dict[str, int]:
    return {
        "min_samples_leaf": int(np.clip(patients // 20, 3, 15)),
        "max_features": int(np.ceil(np.sqrt(columns))),
        "random_state": int(generator(seed, "trees").integers(2**32)),
    }


def fit_rsf(training: TrainingSet) -> dict[str, np.ndarray]:
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    x, unpenalised = training.x, training.unpenalised
    forest = RandomSurvivalForest(
        training.options.trees,
        max_samples=min(len(x), MAX_PATIENTS_PER_TREE),
        low_memory=True,
        n_jobs=_allowed_threads(),
        **tree_parameters(len(x), x.shape[1], training.seed),
    )
    forest.fit(x, Surv.from_arrays(training.outcomes.event, coarse_times(training.outcomes)))
    arrays = _flattened(forest.estimators_, 1 / training.options.trees)
    weights = np.zeros(len(unpenalised))
    if unpenalised.any() and not unpenalised.all():
        weights, share = _combine_with_covariates(training, arrays, forest.estimators_samples_)
        arrays["value"] *= share
    return arrays | {"weights": weights}


def _allowed_threads() -> int:
    """`train` and `crossval` say how many by limiting BLAS. The trees are the same for any."""
    limits = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return min([usable_cores(), *limits])


def coarse_times(outcomes: Outcomes) -> np.ndarray:
    """Times counted in steps, each a death time or, where those are many, a run of them.

    A log-rank split costs time for every distinct time, and only their order matters to it.
    """
    death_times = np.unique(outcomes.time[outcomes.event])
    steps = min(len(death_times), MAX_TIME_STEPS)
    starts = death_times[np.arange(steps) * len(death_times) // steps]
    return 1.0 + np.searchsorted(starts, outcomes.time, side="right")


def _combine_with_covariates(
    training: TrainingSet, trees: dict[str, np.ndarray], samples: Sequence[np.ndarray]
) -> tuple[np.ndarray, float]:
    """Weights for the unpenalised columns and the forest, by Cox regression on out-of-bag risks.

    A forest would seldom draw a few columns from among thousands.
    """
    out_of_bag = np.ones((len(training.x), len(samples)), bool)
    for tree, sample in enumerate(samples):
        out_of_bag[sample, tree] = False
    rows = training.validation_rows[out_of_bag[training.validation_rows].any(axis=1)]
    weights = training.covariate_weights(training.rows)
    if not training.outcomes.event[rows].any():
        return weights, 0.0
    risk = leaf_values(trees, training.x[rows]).mean(axis=1, where=out_of_bag[rows]) * len(samples)
    spread = risk.std() or 1.0
    columns = np.column_stack(
        [training.x[:, training.unpenalised][rows], (risk - risk.mean()) / spread]
    )
    fitted = cox_weights(columns, training.outcomes[rows])
    if fitted[-1] <= 0:
        return weights, 0.0
    weights[training.unpenalised] = fitted[:-1]
    return weights, fitted[-1] / spread


def fit_gbrt(training: TrainingSet) -> dict[str, np.ndarray]:
    """scikit-survival's boosting, tree for tree, with a Cox gradient that is O(n), not O(n²)."""
    from sklearn import config_context
    from sklearn.tree import DecisionTreeRegressor

    x = training.x.astype(np.float32, order="F")
    parameters: dict[str, Any] = tree_parameters(len(x), x.shape[1], training.seed)

    def path(rows: np.ndarray) -> Iterator[tuple[tuple[np.ndarray, list[Any]], np.ndarray]]:
        loss = training.loss_on(rows, CoxLoss)
        state = np.random.RandomState(parameters["random_state"])
        draws = generator(training.seed, "subsample")
        weights, trees = training.covariate_weights(rows), []
        risk = training.x @ weights
        while True:
            sample = np.bincount(draws.permutation(rows)[:MAX_PATIENTS_PER_TREE], minlength=len(x))
            tree = DecisionTreeRegressor(max_depth=3, **parameters | {"random_state": state})
            trees.append(tree.fit(x, -loss(risk)[1], sample.astype(float), check_input=False))
            risk = risk + LEARNING_RATE * tree.predict(x, check_input=False)
            yield (weights, trees), risk

    with config_context(skip_parameter_validation=True):
        weights, trees = fit_boosted(training, path, loss_scorer(training, CoxLoss))
    return _flattened(trees, LEARNING_RATE) | {"weights": weights}


def _flattened(estimators: Sequence[Any], scale: float) -> dict[str, np.ndarray]:
    trees = [estimator.tree_ for estimator in estimators]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
    return {
        "roots": roots,
        "children": np.where(children < 0, -1, children + np.repeat(roots, sizes)[:, None]),
        "column": np.concatenate([tree.feature for tree in trees]).clip(0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": scale * np.concatenate([tree.value[:, 0, 0] for tree in trees]),
    }


def leaf_values(arrays: Mapping[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    """Rows × trees. The nodes of all trees are numbered together; a leaf's children are -1."""
    column, threshold, children = arrays["column"], arrays["threshold"], arrays["children"]
    x = x.astype(np.float32)  # as the trees were grown
    nodes = np.tile(arrays["roots"], (len(x), 1))
    rows = np.arange(len(x))[:, None]
    while True:
        side = x[rows, column[nodes]] > threshold[nodes]
        # Children come after their parent, so a leaf stays put and the walk always ends.
        following = np.maximum(nodes, children[nodes, side.astype(np.intp)])
        if np.array_equal(following, nodes):
            return arrays["value"][nodes]
        nodes = following


TREES = Option("trees", int, "Trees in rsf.", "N", 200, low=1, high=10_000)
RSF = Head(fit_rsf, (TREES,))
GBRT = Head(fit_gbrt, (STEPS,))
