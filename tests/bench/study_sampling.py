"""One network trained on samples of each bag, beside the same network trained on all tiles.

python -m tests.bench.study_sampling [METHOD...]
"""

import sys

import numpy as np

from tests.bench.harness import SHARED
from tests.bench.large_cohorts import large_cohort
from tests.bench.study_cohorts import print_table
from tests.support.bag_cohorts import as_cohort, real_cohort
from wsitools.models.methods import NETWORK_ALONE
from wsitools.models.selection import choose_method
from wsitools.survival.metrics import concordance

TRAINING, SEEDS = 150, 3


def planted(distance, seed):
    bags, outcomes, _ = large_cohort(450, 3000, 64, seed, distance)
    return dict(bags), outcomes


def enlarged(name, seed):
    """Real regions and outcomes. A tile is one of the patient's regions, plus the difference
    between any patient's region and that patient's mean."""
    bags, outcomes = real_cohort(SHARED, name)
    bags = {patient: bag.astype(np.float32) for patient, bag in bags.items()}
    rng = np.random.default_rng(seed)
    differences = np.concatenate([bag - bag.mean(axis=0) for bag in bags.values()])
    tiles = {p: rng.choice(bag, 2000) + rng.choice(differences, 2000) for p, bag in bags.items()}
    return tiles, outcomes


def compared(method, bags, outcomes, seed):
    """The C-index with all tiles and with samples, and the correlation of their risks."""
    training, new = np.split(np.random.default_rng(seed).permutation(len(bags)), [TRAINING])
    cohort, risks = as_cohort(bags), []
    for step_tiles in (0, None):
        chosen = choose_method(method, NETWORK_ALONE | {"step_tiles": step_tiles})
        learner = chosen.method.load()(cohort, chosen.options)
        fit = learner.fit(training, outcomes[training], np.random.default_rng(seed))
        risks.append(learner.apply(fit.arrays, new))
    return [*(concordance(outcomes[new], each) for each in risks), np.corrcoef(risks)[0, 1]]


def rows():
    cases = {"faint": (planted, 1.5), "plain": (planted, 3), "KIRC": (enlarged, "KIRC")}
    for method in sys.argv[1:] or ("deepattnmisl", "abmil"):
        for name, (make, setting) in cases.items():
            found = [compared(method, *make(setting, seed), seed) for seed in range(SEEDS)]
            yield [method, name, *(f"{mean:.3f}" for mean in np.mean(found, axis=0))]


if __name__ == "__main__":
    print_table(["method", "risk", "all tiles", "samples", "correlation"], rows())
