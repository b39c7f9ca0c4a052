"""Every head at a usual size and at ten times it, and beside scikit-survival where that has one."""

import subprocess
import sys

from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.svm import FastKernelSurvivalSVM
from sksurv.util import Surv

from tests.bench.bench_growth import write_features
from tests.bench.harness import Row, run_wsitools, seconds
from tests.support.head_cases import planted, standardised
from wsitools.models.heads import HEADS, fit_head
from wsitools.models.heads.svm import PairwiseHingeLoss
from wsitools.models.heads.trees import tree_parameters

PATIENTS, COLUMNS = 500, 128
FIXED = {"penalty": 0.05, "steps": 100, "l1_ratio": 0.5, "trees": 200}
PEER_SCRIPT = """
import sys, pandas
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv
x, labels = (pandas.read_csv(path, index_col=0) for path in sys.argv[1:])
y = Surv.from_arrays(labels.event == 1, labels.time)
CoxnetSurvivalAnalysis(l1_ratio=1, normalize=True, alpha_min_ratio=0.01).fit(x, y)
"""


def _peers(outcomes):
    """The same models as `FIXED` gives."""
    trees, penalty = tree_parameters(PATIENTS, COLUMNS, 0), FIXED["penalty"]
    alpha = PairwiseHingeLoss(outcomes).scale / (PATIENTS * penalty)
    return {
        "ridge-cox": CoxPHSurvivalAnalysis(PATIENTS * penalty),
        "lasso-cox": CoxnetSurvivalAnalysis(alphas=[penalty], l1_ratio=1),
        "enet-cox": CoxnetSurvivalAnalysis(alphas=[penalty], l1_ratio=FIXED["l1_ratio"]),
        "ssvm": FastKernelSurvivalSVM(alpha, kernel="rbf", max_iter=100, random_state=0),
        "rsf": RandomSurvivalForest(FIXED["trees"], low_memory=True, **trees),
        "gbrt": GradientBoostingSurvivalAnalysis(n_estimators=FIXED["steps"], **trees),
    }


def _fitting(name, data, repeats=1, options=None):
    return seconds(lambda: fit_head(name, *data, options=options), repeats)


def _whole_command(work):
    table, labels = write_features(work, PATIENTS, COLUMNS)
    ours = "train", table, "--labels", labels, "--head", "lasso-cox"
    theirs = [sys.executable, "-c", PEER_SCRIPT, table, labels]
    return Row(
        f"train --head lasso-cox, tuned, {PATIENTS} × {COLUMNS}",
        seconds(lambda: run_wsitools(*ours), 2),
        "a scikit-survival script, one path, not tuned",
        seconds(lambda: subprocess.run(theirs, check=True), 2),
        note="start-up included",
    )


def rows(work):
    x, outcomes = usual = planted(PATIENTS, COLUMNS)
    yield _whole_command(work)
    scaled, y = standardised(x, x), Surv.from_arrays(outcomes.event, outcomes.time)
    for name, peer in _peers(outcomes).items():
        yield Row(
            f"{name}, one fit, {PATIENTS} patients × {COLUMNS} columns",
            _fitting(name, usual, 2, FIXED),
            "scikit-survival",
            seconds(lambda peer=peer: peer.fit(scaled, y), 2),
            note="imports left out",
        )
    for name in HEADS:
        small = _fitting(name, usual, 2)
        yield Row(f"{name}, tuned, {PATIENTS} × {COLUMNS}", small)
        for shape in ((10 * PATIENTS, COLUMNS), (PATIENTS, 10 * COLUMNS)):
            large = _fitting(name, planted(*shape))
            work = f"{name}, tuned, {shape[0]:,} × {shape[1]:,}"
            yield Row(work, large, "ten times the usual size's time", 10 * small)
