"""Cross-validation of a cohort that is in memory, without the fits that calibration takes."""

from contextlib import closing

import numpy as np

from wsitools.models.fitting import fit
from wsitools.seeds import generator
from wsitools.survival.metrics import concordant_fraction, harrell_pairs


def held_out_c_index(cohort, outcomes, chosen, folds):
    """Over the pairs within each fold. `folds` has each patient's."""
    pairs = 0
    with closing(chosen.method.load()(cohort, chosen.options)) as learner:
        for fold in np.unique(folds):
            training, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            rng = generator(chosen.options.seed, "crossval", 1, fold)
            fitted = fit(learner, chosen.heads, training, outcomes[training], rng, calibrate=False)
            risks = fitted.risks(chosen.heads[0], fitted.outputs(learner, held_out))
            pairs += harrell_pairs(outcomes[held_out], risks)
    return float(concordant_fraction(pairs)[0])
