"""Cohorts of the size of a real study, with a risk planted in a few tiles."""

import h5py
import numpy as np

from tests.support.bag_cohorts import write_labels
from wsitools.survival.outcomes import Outcomes

TISSUES, FACTORS, NOISE_ROWS = 12, 24, 1 << 15


def large_cohort(patients, tiles, width, seed=0, distance=3):
    """Bags, made as they are asked for; outcomes; and who is at risk.

    Tissues in varying shares, smooth variation within them, and each patient's own stain hide the
    risk from the mean. In half the patients, one tile in a hundred lies `distance` from its tissue,
    in units of a tissue's distance from the centre. Seeds differ only in their patients.
    """
    world, rng = np.random.default_rng(width), np.random.default_rng([seed, patients])
    tissues, factors, (direction,) = (
        world.standard_normal((rows, width), np.float32) for rows in (TISSUES, FACTORS, 1)
    )
    factors *= 0.3 / np.sqrt(np.arange(1, FACTORS + 1, dtype=np.float32))[:, None]
    noise = 0.7 * world.standard_normal((NOISE_ROWS, width), np.float32)
    at_risk = rng.random(patients) < 0.5
    death = rng.exponential(np.exp(-2.0 * at_risk))
    last_seen = rng.exponential(2 * np.median(death), patients)
    outcomes = Outcomes(np.minimum(death, last_seen), death <= last_seen)

    def bags():
        for number, risky in enumerate(at_risk):
            count = rng.integers(tiles // 2, tiles * 3 // 2)
            kinds = rng.choice(TISSUES, count, p=rng.dirichlet([0.7] * TISSUES))
            variation = rng.standard_normal((count, FACTORS)) + rng.standard_normal(FACTORS)
            bag = np.hstack([np.eye(TISSUES)[kinds], variation]).astype(np.float32)
            bag = bag @ np.vstack([tissues, factors])
            bag += noise[rng.integers(NOISE_ROWS, size=count)]
            bag += 0.25 * rng.standard_normal(width, np.float32)
            rare = np.flatnonzero(rng.random(count) < 0.01)
            bag[rare] += tissues[0] - tissues[kinds[rare]] + risky * distance * direction
            yield f"s{seed}p{number:04}", bag

    return bags(), outcomes, at_risk


def write_cohort(folder, patients, tiles, width, dtype, seed=0):
    """`.h5` files in the folder, and the path of their labels."""
    folder.mkdir(parents=True)
    bags, outcomes, _ = large_cohort(patients, tiles, width, seed)
    names = []
    for name, bag in bags:
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"] = bag.astype(dtype)
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(len(bag)), 100))
        names.append(name)
    return write_labels(folder.with_suffix(".csv"), names, outcomes)
