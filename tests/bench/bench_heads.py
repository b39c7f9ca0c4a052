"""Every head at a usual size and at ten times it, and beside scikit-survival where that has one."""

from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.svm import FastKernelSurvivalSVM
from sksurv.util import Surv

from tests.bench.harness import Row, seconds
from tests.methods.heads.cases import planted, standardised
from wsitools.methods.heads import HEADS, fit_head
from wsitools.methods.heads.svm import PairHinge
from wsitools.methods.heads.trees import tree_settings
from wsitools.methods.options import Options

PATIENTS, COLUMNS = 500, 128
FIXED = Options(penalty=0.05, steps=100)


def _peers(outcomes):
    """The same models as `FIXED` gives."""
    trees, penalty = tree_settings(PATIENTS, COLUMNS, 0), FIXED.penalty
    alpha = PairHinge(outcomes).scale / (PATIENTS * penalty)
    return {
        "ridge-cox": CoxPHSurvivalAnalysis(PATIENTS * penalty),
        "lasso-cox": CoxnetSurvivalAnalysis(alphas=[penalty], l1_ratio=1),
        "enet-cox": CoxnetSurvivalAnalysis(alphas=[penalty], l1_ratio=FIXED.l1_ratio),
        "ssvm": FastKernelSurvivalSVM(alpha, kernel="rbf", max_iter=100, random_state=0),
        "rsf": RandomSurvivalForest(FIXED.trees, low_memory=True, **trees),
        "gbrt": GradientBoostingSurvivalAnalysis(n_estimators=FIXED.steps, **trees),
    }


def _fitting(name, data, repeats=1, options=None):
    return seconds(lambda: fit_head(name, *data, options=options), repeats)


def rows(work):
    x, outcomes = usual = planted(PATIENTS, COLUMNS)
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
