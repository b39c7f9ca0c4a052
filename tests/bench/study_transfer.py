"""Priors and auxiliary columns on TCGA cancers: the table of man/priors.md.

    python -m tests.bench.study_transfer [reporting|tuning] [DATA_DIR]

Each slide is a bag of one tile, its mean feature. A prior never sees the cancer that it is used on.
"""

import logging
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

import wsitools
from tests.bench.harness import SHARED
from tests.bench.study_cohorts import print_table
from wsitools.errors import Failures
from wsitools.files.tables import TileTable
from wsitools.models.fitting import fit
from wsitools.models.study import read_study
from wsitools.seeds import generator
from wsitools.survival.folds import assign_folds
from wsitools.survival.metrics import harrell_pairs

TUNING = ("GBMLGG", "KIRC", "COADREAD", "SKCM", "PAAD", "OV", "ESCA")
REPORTING = ("LUSC", "BRCA", "LIHC", "SARC", "UCEC", "CESC", "MESO")
"""Of the cancers with 50 deaths: the three that earlier defaults were chosen on, and every third of
the rest by number of deaths, are for tuning. This split was fixed before any experiment."""
METHODS = ("meanfeature", "deepattnmisl")
AUXILIARY = ("age", "stage")
FOLDS, REPEATS, SEED = 5, 2, 2027
SHUFFLES = {"meanfeature": 24, "deepattnmisl": 4}


def read_cancer(tables, labels, cancer):
    options = {"labels": labels, "auxiliary": AUXILIARY, "jobs": 1}
    prior = wsitools.train(
        tables, where=f"cancer!={cancer}", method="meanfeature", strata="cancer", **options
    )
    options |= {"where": (f"cancer={cancer}",), "method": METHODS, "prior": prior, "seed": SEED}
    return read_study(tables, None, options, Failures(None, False))


def teachers(study):
    """By variant, the prior's risks and directions, and the auxiliary columns."""
    cohort, rng = study.cohort, generator(SEED, len(study.cohort))
    features, directions = cohort.mean_features(), cohort.prior_directions
    noise = features @ (rng.normal(size=features.shape[1]) / features.std(axis=0))
    # The features in another order make directions that mean nothing.
    order = rng.permutation(features.shape[1])
    mixed = {name: each if name == "scale" else each[order] for name, each in directions.items()}
    return {
        "alone": (None, {}, {}),
        "auxiliary": (None, {}, study.auxiliary),
        "prior": (cohort.prior_risks, directions, {}),
        "both": (cohort.prior_risks, directions, study.auxiliary),
        "useless prior": (noise, mixed, {}),
        "reversed prior": (-cohort.prior_risks, mixed, {}),
    }


def count_pairs(learner, heads, outcomes, folds, variants):
    """By variant. They differ only after the method's own fit, so a fold's is made once."""
    pairs, own_fit = defaultdict(int), type(learner).fit
    for fold in range(FOLDS):
        training, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        known = outcomes[training]
        if heads == ("",):
            learned = own_fit(learner, training, known, generator(SEED, fold))
            learner.fit = lambda *_, learned=learned: learned
        for name, (risks, directions, auxiliary) in variants.items():
            learner.cohort = replace(learner.cohort, prior_risks=risks, prior_directions=directions)
            taught = {column: values[training] for column, values in auxiliary.items()}
            fitted = fit(learner, heads, training, known, generator(SEED, fold), False, taught)
            risks = fitted.risks(heads[0], fitted.outputs(learner, test))
            pairs[name] += harrell_pairs(outcomes[test], risks)[:, 0]
    return pairs


def c_indices(study):
    """By design, method and variant."""
    names, outcomes = [patient.name for patient in study.cohort.patients], study.outcomes
    pairs, variants = defaultdict(int), teachers(study)
    for chosen in study.methods:
        learner = chosen.method.load()(study.cohort, chosen.options)
        for design, groups in (("random", None), ("site", study.labels.values("site", names))):
            for repeat in range(REPEATS):
                folds = assign_folds(names, outcomes.event, FOLDS, SEED, repeat, groups)
                counted = count_pairs(learner, chosen.heads, outcomes, folds, variants)
                for name, own in counted.items():
                    pairs[design, chosen.name, name] += own
        for shuffle in range(SHUFFLES[chosen.name]):
            order = generator(SEED, "shuffle", shuffle).permutation(len(names))
            mixed = {column: values[order] for column, values in study.auxiliary.items()}
            folds = assign_folds(names, outcomes.event[order], FOLDS, SEED)
            both = {"both": (*variants["both"][:2], mixed)}
            counted = count_pairs(learner, chosen.heads, outcomes[order], folds, both)
            pairs["shuffled", chosen.name, "both"] += counted["both"]
    return {key: concordant / comparable for key, (concordant, comparable) in pairs.items()}


def main(cancers, data):
    logging.disable(logging.WARNING)
    with np.load(data / "cohorts/pancancer_means.npz") as archive:
        slides = zip(archive["slides"].tolist(), archive["means"], strict=True)
        tables = [TileTable(name, {"features": mean[None]}) for name, mean in slides]
    found = []
    for cancer in cancers:
        found.append(c_indices(read_cancer(tables, data / "cohorts/pancancer_labels.csv", cancer)))
        print(cancer, found[-1], file=sys.stderr, flush=True)

    def row(key):
        values = np.array([each[key] for each in found])
        gains = values - [each.get((key[0], METHODS[0], "alone"), 0.5) for each in found]
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        cells = [f"{value:.3f}" for value in (*values, values.mean())]
        return [" ".join(key), *cells, f"{gains.mean():+.4f} ± {error:.4f}"]

    print_table(["", *cancers, "mean", "gain over meanfeature, ± SE"], map(row, sorted(found[0])))


if __name__ == "__main__":
    chosen = {"reporting": REPORTING, "tuning": TUNING}[
        sys.argv[1] if sys.argv[1:] else "reporting"
    ]
    main(chosen, Path(sys.argv[2]) if sys.argv[2:] else SHARED)
