"""Random draws that depend on the seed and on what they are for, and on nothing else."""

import hashlib

import numpy as np


def generator(seed: int, *purpose: object) -> np.random.Generator:
    """`generator(0, "sample", slide)` draws the same whatever other inputs there are."""
    digest = hashlib.sha256("\0".join(map(str, (seed, *purpose))).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))
