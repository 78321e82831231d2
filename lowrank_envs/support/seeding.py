"""Random streams that stay independent when instance, noise and agent are given the same seed."""

from enum import IntEnum

import numpy as np

from .checks import whole


class Purpose(IntEnum):
    """The spawn key of each stream. Gymnasium's ``reset(seed=...)``, which seeds the noise, has none."""

    INSTANCE = 1
    AGENT = 2
    RESET = 3
    EVALUATION = 4


def stream(seed: int | None, purpose: Purpose) -> np.random.Generator:
    entropy = None if seed is None else whole(seed, "a seed")
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(int(purpose),)))
